"""What a run and a dry run both start from: the designs, the results so far, and the plan."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from sweeps.data.download import data_folder
from sweeps.execution.known_fits import KnownFits
from sweeps.execution.ray.connection import ray_connection
from sweeps.execution.run_hardware import find_hardware
from sweeps.fits import Fit
from sweeps.methods.capabilities import Timing
from sweeps.planning.designing import design_studies
from sweeps.planning.estimates import TimeModel
from sweeps.planning.planner import Hardware, Planner
from sweeps.store.store import Store
from sweeps.studies.request import Request


class Preparation(ExitStack):
    """It writes nothing. Leaving it closes the connection to Ray, if one was made."""

    def __init__(self, request: Request, say: Callable[[str], None]) -> None:
        super().__init__()
        self.request = request
        self.say = say
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            self.designs = design_studies(request)
        for message in dict.fromkeys(str(warning.message) for warning in caught):
            say(f"Warning: {message}")
        self.folder = data_folder(request.data_dir)
        self.sources = {name: source for design in self.designs for name, source in design.sources.items()}
        self.methods = {arm.method.name: arm.method for design in self.designs for arm in design.arms}
        self._connected = False

        self.store = Store(request.out)
        self.store.refuse_obstacles()
        self.contents = self.store.read(must_exist=False)
        self.known = KnownFits(self.designs, self.store, self.contents)

    def take_sizes(self, names: list[str]) -> None:
        """From the files of these datasets, whose sizes the catalogue does not know."""
        from sweeps.data.loading import with_true_size  # Slow to import

        sized = {name: with_true_size(self.sources[name], self.folder) for name in names}
        self.sources |= sized
        self.designs = [design.with_sources(sized) for design in self.designs]

    def connect(self) -> None:
        if not self._connected:
            self.enter_context(ray_connection(self.request.address, self._most_cores()))
            self._connected = True

    def _most_cores(self) -> int | None:
        """What `--workers` packs can use at once."""
        if self.request.workers is None:
            return None
        stated = [arm.resources for design in self.designs for arm in design.arms if arm.resources]
        return self.request.workers * max((resources.cpus or 1 for resources in stated), default=1)

    def hardware(self, *, ask_cluster: bool = True) -> Hardware:
        if self.request.address and ask_cluster:
            self.connect()
        hardware = find_hardware(self.request, self.say)
        if self.request.packs_per_gpu and (hardware.device, self.request.executor) != ("cuda", "ray"):
            self.say("Warning: --packs-per-gpu has no effect, as this run trains on no GPU through Ray.")
        precision = self.known.shipped_precision()
        if precision is None or precision == hardware.precision:
            return hardware
        self.say(f"Using {precision}, as the shipped fits did, so that they can be reused.")
        return replace(hardware, precision=precision)

    def planner(self, hardware: Hardware) -> Planner:
        known = self.known
        planner = Planner(self.designs, hardware, known.results, self.contents.former_keys.stored_as)
        known.forget_members_without_scores(planner.plan)
        if not self.request.address:
            skipped = known.skipped(planner.plan)
            known.forget({fit.key for fit in skipped if self._could_be_timed_now(fit, hardware.device)})
        return planner

    def _could_be_timed_now(self, fit: Fit, device: str) -> bool:
        method = self.methods[fit.setting.method]
        if not (fit.timed_on and isinstance(method, Timing)):
            return False
        return method.has_room_to_time(fit.params, self.sources[fit.split.dataset].features, device)

    def time_model(self, device: str) -> TimeModel:
        model = TimeModel(self.methods, self.sources, device)
        model.observe(self.known.timings())
        return model
