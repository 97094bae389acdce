"""What a run and a dry run both start from: the designs, the results so far, and the plan."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import pandas as pd

from sweeps.data.download import data_folder
from sweeps.execution.own_values import OwnValues
from sweeps.execution.ray.connection import ray_connection
from sweeps.execution.run_hardware import find_hardware
from sweeps.fits import Fit
from sweeps.methods.capabilities import Timing
from sweeps.planning import ensembles
from sweeps.planning.designing import design_studies
from sweeps.planning.estimates import TimeModel
from sweeps.planning.plan import Plan
from sweeps.planning.planner import Hardware, Planner
from sweeps.store.reference import shipped_fits
from sweeps.store.schema import Delivery, results_of
from sweeps.store.selection import DONE, results_by_key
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
        # Failed fits are left out, so that they are tried again.
        stored = self.contents.fits[self.contents.fits["status"].isin(DONE)]
        self._borrowed = self._shipped_besides(stored)
        self._fits = pd.concat([stored, self._borrowed], ignore_index=True)
        self.results = results_by_key(self._fits)
        self._without_scores = set(self._fits.loc[self._fits["shipped"], "key"])
        self._skipped = set(stored.loc[stored["status"] == "skipped", "key"])

        measures = [measure for design in self.designs for measure in design.own_measures]
        self.own_values = OwnValues(measures, self.store)
        self._new_own_values = self._apply_own_measures()

    def _shipped_besides(self, stored: pd.DataFrame) -> pd.DataFrame:
        """For a study with `reuse_shipped`, the package's fits count as stored."""
        datasets = [name for design in self.designs if design.study.reuse_shipped for name in design.sources]
        if not datasets:
            return stored.iloc[:0]
        shipped = shipped_fits()
        return shipped[shipped["dataset"].isin(datasets) & ~shipped["key"].isin(stored["key"])]

    def _apply_own_measures(self) -> dict[str, dict[str, float]]:
        """Before planning, since a search may go by a user's rule. Returns the values that are new."""
        fits = self._fits
        measured = pd.Series(False, index=fits.index)
        for design in self.designs:
            if design.own_measures:
                methods = {arm.method.name for arm in design.arms} | {ensembles.METHOD}
                measured |= fits["dataset"].isin(design.sources) & fits["method"].isin(methods)
        self._forget(self._without_scores.intersection(fits.loc[measured, "key"]))

        with_splits = measured & ~fits["split_key"].isin(self.contents.lost_splits)
        new = self.own_values.lacking_in(fits[with_splits], self.contents.parts)
        for key, values in new.items():
            self.results[key] = self.results[key]._replace(own={**self.results[key].own, **values})
        return new

    def _forget(self, keys: set[str]) -> None:
        """These fits are trained again, once."""
        for key in keys:
            del self.results[key]
        self._without_scores -= keys
        self._skipped -= keys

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
        precisions = self._fits.loc[self._fits["shipped"], "precision"].mode()
        if precisions.empty or precisions[0] == hardware.precision:
            return hardware
        self.say(f"Using {precisions[0]}, as the shipped fits did, so that they can be reused.")
        return replace(hardware, precision=precisions[0])

    def planner(self, hardware: Hardware) -> Planner:
        planner = Planner(self.designs, hardware, self.results, self.contents.former_keys.stored_as)
        members = {key for fit in self.pending_ensembles(planner.plan) for key in fit.params["members"]}
        self._forget(self._without_scores & members)
        if not self.request.address:
            skipped = [planner.plan.fits[key] for key in self._skipped if key in planner.plan.fits]
            self._forget({fit.key for fit in skipped if self._could_be_timed_now(fit, hardware.device)})
        return planner

    def _could_be_timed_now(self, fit: Fit, device: str) -> bool:
        method = self.methods[fit.setting.method]
        if not (fit.timed_on and isinstance(method, Timing)):
            return False
        return method.has_room_to_time(fit.params, self.sources[fit.split.dataset].features, device)

    def pending(self, plan: Plan) -> list[Fit]:
        return [fit for key, fit in plan.fits.items() if key not in self.results]

    def pending_ensembles(self, plan: Plan) -> list[Fit]:
        return [fit for key, fit in plan.ensembles.items() if key not in self.results]

    def take_unsaved(self, plan: Plan) -> Delivery:
        """What the plan builds on and the store lacks: borrowed fits, and new values of users' metrics."""
        is_planned = self._borrowed["key"].isin({*plan.fits, *plan.ensembles})
        unsaved = Delivery(results_of(self._borrowed[is_planned]), own=self._new_own_values)
        self._borrowed = self._borrowed[~is_planned]
        self._new_own_values = {}
        return unsaved

    def time_model(self, device: str) -> TimeModel:
        model = TimeModel(self.methods, self.sources, device)
        timed = self._fits[self._fits["fit_seconds"].notna() & self._fits["measure"].isna()]
        seconds = timed["fit_seconds"] + timed["score_seconds"].fillna(0)
        model.observe(zip(timed["method"].tolist(), timed["dataset"].tolist(), seconds.tolist(), strict=True))
        return model
