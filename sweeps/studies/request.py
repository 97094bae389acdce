"""What a user asks of a run, from the command line or from Python."""

from dataclasses import dataclass, field
from typing import Any

from mcm.errors import InputError, unknown_name
from mcm.parameters import count, positive
from mcm.tables.options import TableOptions
from sweeps.data.sources import Source
from sweeps.fits import PROTOCOLS
from sweeps.ray_job import job_address
from sweeps.studies.schema import checked_rule

EXECUTORS = ("ray", "inline")
TRACKERS = ("tensorboard", "mlflow")
DEFAULT_WAIT_SECONDS = 900


@dataclass(frozen=True)
class Request:
    studies: list[str]
    datasets: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)
    overrides: dict[str, list[Any]] = field(default_factory=dict)
    protocol: str | None = None
    select: str | None = None
    published_settings: bool = False
    label: str | None = None
    table_options: TableOptions = field(default_factory=TableOptions)
    out: str = "results"
    data_dir: str | None = None
    skip_missing: bool = False
    device: str = "auto"
    address: str | None = None
    executor: str = "ray"
    wait: float = DEFAULT_WAIT_SECONDS
    timeout: float | None = None
    workers: int | None = None
    packs_per_gpu: int | None = None
    no_report: bool = False
    callbacks: list[Any] = field(default_factory=list)
    track: list[str] = field(default_factory=list)
    name: str = ""
    command: str = ""
    # For `mcm tune`
    table: Source | None = None  # In place of the datasets. It is split without test rows.
    deadline: float | None = None  # By `time.monotonic`. No pack begins after it.

    def table_flags(self) -> list[str]:
        """The options for reading a user's table that were given."""
        unset = vars(TableOptions()) | {"label": None}
        given = vars(self.table_options) | {"label": self.label}
        return [name for name, value in given.items() if value != unset[name]]

    def __post_init__(self) -> None:
        for kind, value, known in (
            ("protocol", self.protocol, PROTOCOLS),
            ("executor", self.executor, EXECUTORS),
            ("device", self.device, ("auto", "cpu", "cuda")),
            *(("tracker", tracker, TRACKERS) for tracker in self.track),
        ):
            if value is not None and value not in known:
                raise unknown_name(kind, value, known)
        if self.select is not None:
            checked_rule(self.select)
        if not self.studies:
            raise InputError("No study was named. See `mcm list studies`.")
        if self.address is None and self.executor == "ray":
            object.__setattr__(self, "address", job_address())  # A job trains on its own cluster.
        if self.address and self.executor != "ray":
            raise InputError(
                "--address names a Ray cluster, which the inline executor cannot use. Drop one of them."
            )
        if self.callbacks and self.executor != "ray":
            raise InputError(
                "Callbacks are Ray Tune's, which the inline executor does not use. Drop one of them."
            )
        if self.timeout is not None:
            positive(1).check("--timeout", self.timeout)
        if self.workers is not None:
            count(1).check("--workers", self.workers)
        if self.packs_per_gpu is not None:
            count(1, high=16).check("--packs-per-gpu", self.packs_per_gpu)
        for seed in self.seeds:
            if not isinstance(seed, int) or not 0 <= seed < 2**31:
                raise InputError(
                    f"The seed {seed!r} is not a whole number from 0 to 2147483647. Try --seeds 0,1,2."
                )
        for key, values in self.overrides.items():
            if not values:
                raise InputError(f"--set {key} has no value. Write it as --set {key}=V1,V2.")
