"""What a run would train, and the time and memory that it would take. It writes and downloads nothing."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import joblib
import torch

from mcm.hardware import free_bytes
from mcm.training.memory import GIB
from sweeps.data.download import needed_files
from sweeps.execution.cluster import PACKS_PER_GPU
from sweeps.execution.preparation import Preparation
from sweeps.fits import Fit
from sweeps.planning.estimates import PROCESS_BYTES, TYPICAL_RATES, Rates, TimeModel, measure_rates
from sweeps.planning.packing import Pack, PackQueue
from sweeps.planning.plan import Plan
from sweeps.planning.planner import Hardware
from sweeps.reports.output import Row, Table, Value
from sweeps.reports.wording import duration, some
from sweeps.studies.request import Request


@dataclass(frozen=True)
class _Stage:
    name: str
    n_fits: int
    n_stored: int
    new: list[Fit]  # Those that it is the first to need


class _Forecast:
    """Gives each fit its share of the pack that it would really be in."""

    def __init__(
        self, fits: list[Fit], model: TimeModel, plan: Plan, units: dict[str, int], packs_per_gpu: int
    ) -> None:
        """`units` counts the cores and the GPUs."""
        self._units = units
        self._shares: dict[str, tuple[str, float]] = {}  # By key: the device and the seconds, if known
        self.packs: list[Pack] = []
        queue = PackQueue(model, plan)
        queue.add(fits)
        for pack in queue.drain({"cpu": units["cpu"], "cuda": packs_per_gpu * units["cuda"]}):
            self.packs.append(pack)
            if pack.seconds is not None:
                self._shares |= {fit.key: (pack.device, pack.seconds / len(pack.fits)) for fit in pack.fits}

    def knows_all(self, fits: list[Fit]) -> bool:
        return all(fit.key in self._shares for fit in fits)

    def time(self, fits: list[Fit]) -> Value:
        shares = [self._shares[fit.key] for fit in fits if fit.key in self._shares]
        work = dict.fromkeys(self._units, 0.0)
        for device, share in shares:
            work[device] += share
        seconds = max(work[device] / count for device, count in self._units.items())
        if self.knows_all(fits):
            return Value(seconds, text=duration(seconds))
        return Value(seconds, text=f"{duration(seconds)} + unknown" if shares else "unknown")


def dry_run(ready: Preparation) -> list[Table]:
    hardware = ready.hardware(ask_cluster=False)
    plan = ready.planner(hardware).plan
    model = ready.time_model(hardware.device)
    if not ready.request.address:
        model.rates = _measured_rates(hardware.device)
    units = _units(ready.request)

    stages = _stages(plan, set(ready.known.results))
    fits = [fit for stage in stages for fit in stage.new]
    n_stored = len(plan.fits.keys() & ready.known.results.keys())
    stages.append(_Stage("All", n_stored + len(fits), n_stored, fits))
    forecast = _Forecast(fits, model, plan, units, ready.request.packs_per_gpu or PACKS_PER_GPU)

    rows: list[Row] = []
    for stage in stages:
        counts = [Value.count(count) for count in (stage.n_fits, stage.n_stored, len(stage.new))]
        rows.append([stage.name, *counts, forecast.time(stage.new)])
    caption = (
        f"Times are rough estimates for {_machine(ready.request, hardware, units)}, in {hardware.precision}."
    )
    header = ["Stage", "Fits", "Stored", "To train", "Time"]
    notes = _notes(ready, fits, forecast)
    if fits:
        notes.insert(0, _peak_memory(forecast.packs, model, ready.request, units["cpu"]))
    summary = Table("plan", "Dry run", caption, header, rows, notes)
    if not fits:
        return [summary]
    return [
        _breakdown("dataset", lambda fit: fit.split.dataset, fits, forecast),
        _breakdown("method", lambda fit: fit.setting.method, fits, forecast),
        summary,
    ]


def _measured_rates(device: str) -> dict[str, Rates]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return TYPICAL_RATES | {device: measure_rates(device)}
    finally:
        torch.set_num_threads(threads)


def _units(request: Request) -> dict[str, int]:
    units = {"cpu": joblib.cpu_count(), "cuda": 1}
    if request.workers:
        units["cpu"] = min(units["cpu"], request.workers)
    if request.executor == "ray" and not request.address:
        units["cuda"] = max(1, torch.cuda.device_count())
    return units


def _machine(request: Request, hardware: Hardware, units: dict[str, int]) -> str:
    if hardware.device == "cuda":
        return "one H200" if request.address else f"{units['cuda']} × {hardware.names['cuda']}"
    if request.address:
        return f"{units['cpu']} typical cores"
    return f"{units['cpu']} × {hardware.names['cpu']} core"


def _stages(plan: Plan, stored: set[str]) -> list[_Stage]:
    tuning = {key for study in plan.studies for key in study.tuning_keys}
    keys_by_stage = {"tuning": tuning} if tuning else {}
    for study in plan.studies:
        own = study.keys().difference(study.tuning_keys, plan.ensembles)
        keys_by_stage[study.name] = keys_by_stage.get(study.name, set()) | own

    stages = []
    seen = set(stored)
    for name, keys in keys_by_stage.items():
        later = _told_apart(plan.waiting(name), name) if name in plan.later else []
        fits = [plan.fits[key] for key in sorted(keys)] + later
        new = {fit.key: fit for fit in fits if fit.key not in seen}
        seen.update(new)
        stages.append(_Stage(name, len(fits), len(keys & stored), list(new.values())))
    return stages


def _told_apart(stand_ins: list[Fit], stage: str) -> list[Fit]:
    """A search repeats one stand-in, which must count each time. Each copy gets a split of its own."""
    fits = []
    for fit, count in Counter(stand_ins).items():
        fits.append(fit)
        for copy in range(1, count):
            fits.append(replace(fit, split=replace(fit.split, dataset_hash=f"{stage}{copy}")))
    return fits


def _peak_memory(packs: list[Pack], model: TimeModel, request: Request, n_cores: int) -> str:
    largest_first = sorted(packs, key=lambda pack: -pack.host_bytes)
    largest = largest_first[0]
    table_bytes = model.table_bytes(largest.fits[0])
    one_fit = largest.host_bytes + table_bytes
    text = (
        f"Peak memory: about {one_fit / GIB:.1f} GiB for one fit ({largest.method.name} on {largest.dataset})"
    )
    if request.address:
        return f"{text}, on one of the cluster's machines."
    if request.executor == "ray":
        # The driver loads a dataset, and Ray's store holds it for the workers.
        at_once = PROCESS_BYTES + 2 * table_bytes + sum(pack.host_bytes for pack in largest_first[:n_cores])
        text += f", and up to {at_once / GIB:.1f} GiB with Ray's workers, of which fewer start if it is short"
    return f"{text}. This machine has {free_bytes('cpu') / GIB:.1f} GiB free."


def _notes(ready: Preparation, fits: list[Fit], forecast: _Forecast) -> list[str]:
    notes = ["A fit that stages share is trained once. Counts after tuning depend a little on what it picks."]
    if not forecast.knows_all(fits):
        notes.append("A method of your own has a time only on datasets where this store holds a fit of it.")
    datasets = dict.fromkeys(fit.split.dataset for fit in fits)
    if unsized := [name for name in datasets if not ready.sources[name].is_sized]:
        notes.append(f"The sizes of {some(unsized)} are guesses until a run has fetched them.")
    needed = [file.name for name in datasets for file in needed_files(ready.sources[name])]
    if absent := [name for name in needed if not (ready.folder / name).is_file()]:
        notes.append(f"To be downloaded into {ready.folder}: {some(absent)}.")
    return notes


def _breakdown(label: str, name_of: Callable[[Fit], str], fits: list[Fit], forecast: _Forecast) -> Table:
    groups: dict[str, list[Fit]] = {}
    for fit in fits:
        groups.setdefault(name_of(fit), []).append(fit)
    times = {name: forecast.time(group) for name, group in groups.items()}
    longest_first = sorted(groups, key=lambda name: -times[name].number)
    rows: list[Row] = [[name, Value.count(len(groups[name])), times[name]] for name in longest_first]
    return Table(f"plan-by-{label}", f"By {label}", "", [label.title(), "To train", "Time"], rows)
