"""What a run and a dry run both start from: the designs, the store, the hardware and the plan."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack

from mcm.hardware import device_name, has_usable_gpu, resolve_device, resolve_precision, unusable_gpu_reason
from sweeps.data.download import data_folder
from sweeps.execution.ray.cluster import Cluster
from sweeps.execution.ray.connection import is_connected, ray_connection
from sweeps.fits import Fit
from sweeps.methods.capabilities import Timing
from sweeps.planning.designing import design_studies
from sweeps.planning.estimates import TimeModel
from sweeps.planning.planner import Hardware, Planner
from sweeps.store.selection import DONE, results_by_key
from sweeps.store.store import Store
from sweeps.studies.request import Request


class Preparation(ExitStack):
    """Leaving it closes the connection to Ray, if one was made."""

    def __init__(self, request: Request, say: Callable[[str], None]) -> None:
        super().__init__()
        self.request, self.say = request, say
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            self.designs = design_studies(request)
        for message in dict.fromkeys(str(warning.message) for warning in caught):
            say(f"Warning: {message}")
        self.store = Store(request.out)
        self.store.refuse_obstacles()
        self.contents = self.store.read(must_exist=False)
        # Failed fits are left out, so that they are tried again.
        self.results = {key: r for key, r in results_by_key(self.contents.fits).items() if r.status in DONE}
        self.folder = data_folder(request.data_dir)
        self.sources = {name: source for design in self.designs for name, source in design.sources.items()}
        self.methods = {arm.method.name: arm.method for design in self.designs for arm in design.arms}
        self._connected = False

    def connect(self) -> None:
        if not self._connected:
            self.enter_context(ray_connection(self.request.address, self.request.workers))
            self._connected = True

    def hardware(self, *, ask_cluster: bool = True) -> Hardware:
        request, fits = self.request, self.contents.fits
        if request.address and ask_cluster:
            self.connect()
        cluster = Cluster.now() if request.executor == "ray" and is_connected() else Cluster([])
        # A Ray that the caller started on this one machine has this machine's hardware.
        if request.address or len(cluster.nodes) > 1 or (cluster.total("GPU") and not has_usable_gpu()):
            device = request.device if request.device != "auto" else "cuda" if cluster.total("GPU") else "cpu"
            precision = "bf16" if device == "cuda" else "fp32"  # Remote processors may lack bf16.
            names = {"cpu": "a cluster's CPU", "cuda": " or ".join(cluster.gpu_kinds()) or "a cluster's GPU"}
        else:
            no_gpu_in_ray = request.device == "auto" and bool(cluster.nodes) and not cluster.total("GPU")
            device = resolve_device("cpu" if no_gpu_in_ray else request.device)
            if request.device == "auto" and device == "cpu" and (reason := unusable_gpu_reason()):
                self.say(f"Training on the CPU. {reason}")
            precision, names = resolve_precision("auto", device), {d: device_name(d) for d in ("cpu", device)}
        shipped = fits.loc[fits["shipped"], "precision"].mode().tolist()
        if shipped and shipped[0] != precision:
            precision = shipped[0]
            self.say(f"Using {precision}, as the shipped fits in this store did, so that they can be reused.")
        timings = fits[fits["measure"].str.startswith("latency", na=False) & (fits["status"] == "ok")]
        return Hardware(
            device, precision, names, dict(zip(timings["key"], timings["device_name"], strict=True))
        )

    def planner(self, hardware: Hardware) -> Planner:
        planner = Planner(self.designs, hardware, self.results)
        for key, fit in planner.plan.fits.items() if not self.request.address else ():
            skipped = fit.timed_on and key in self.results and self.results[key].status == "skipped"
            method, source = self.methods[fit.setting.method], self.sources[fit.split.dataset]
            if (
                skipped
                and isinstance(method, Timing)
                and method.has_room_to_time(fit.params, source.features, hardware.device)
            ):
                del self.results[key]
        return planner

    def pending(self, planner: Planner) -> list[Fit]:
        return [fit for key, fit in planner.plan.fits.items() if key not in self.results]

    def time_model(self, device: str) -> TimeModel:
        model = TimeModel(self.methods, self.sources, device)
        timed = self.contents.fits.dropna(subset="fit_seconds").query("measure.isna()")
        seconds = timed["fit_seconds"] + timed["score_seconds"].fillna(0)
        model.observe(zip(timed["method"].tolist(), timed["dataset"].tolist(), seconds.tolist(), strict=True))
        return model
