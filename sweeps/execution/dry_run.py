"""What a run would train, and about how long that would take. It writes and downloads nothing."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import joblib
import torch

from sweeps.data.download import needed_files
from sweeps.execution.preparation import Preparation
from sweeps.execution.ray.cluster import PACKS_PER_GPU
from sweeps.fits import Fit
from sweeps.planning.estimates import TYPICAL_RATES, Rates, TimeModel, measure_rates
from sweeps.planning.packing import Pack, PackQueue
from sweeps.planning.plan import Plan
from sweeps.reports.table import Row, Table, Value, duration


@dataclass
class _Forecast:
    """Each fit's share of the pack that it would really be in."""

    units: dict[str, int]  # Cores and GPUs
    shares: dict[str, tuple[Pack, float | None]]  # By key

    @classmethod
    def of(cls, fits: list[Fit], model: TimeModel, plan: Plan, units: dict[str, int]) -> "_Forecast":
        queue = PackQueue(model, plan)
        queue.add(fits)
        packs = queue.drain({"cpu": units["cpu"], "cuda": PACKS_PER_GPU * units["cuda"]})
        return cls(
            units,
            {
                f.key: (pack, pack.seconds and pack.seconds / len(pack.fits))
                for pack in packs
                for f in pack.fits
            },
        )

    def time(self, fits: list[Fit]) -> Value:
        work, n_unknown = dict.fromkeys(self.units, 0.0), 0
        for pack, seconds in (self.shares[fit.key] for fit in fits):
            work[pack.device] += seconds or 0
            n_unknown += seconds is None
        seconds = max(work[device] / units for device, units in self.units.items())
        unknown = "unknown" if n_unknown == len(fits) else f"{duration(seconds)} + unknown"
        return Value(seconds, text=unknown if n_unknown else duration(seconds))


def _measured_rates(device: str) -> dict[str, Rates]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return TYPICAL_RATES | {device: measure_rates(device)}
    finally:
        torch.set_num_threads(threads)


def _stages(plan: Plan, stored: set[str]) -> dict[str, tuple[int, int, list[Fit]]]:
    """By stage: its fits, those of them that are stored, and those that it is the first to need."""
    tuning = {key for study in plan.studies for key in study.tuning_keys}
    planned: dict[str, tuple[set[str], list[Fit]]] = {"tuning": (tuning, [])} if tuning else {}
    for study in plan.studies:
        own = study.keys() - set(study.tuning_keys)
        planned[study.name] = own | planned.get(study.name, (set(), []))[0], plan.waiting(study.name)
    stages, seen = {}, set(stored)
    for name, (keys, later) in planned.items():
        # Search rounds repeat one stand-in, which must count each time: each copy gets a split of its own.
        copies = [
            replace(fit, split=replace(fit.split, dataset_hash=f"{name}{at}"))
            for fit, n in Counter(later).items()
            for at in range(1, n)
        ]
        new = {
            fit.key: fit
            for fit in [*(plan.fits[key] for key in sorted(keys)), *later, *copies]
            if fit.key not in seen
        }
        seen |= new.keys()
        stages[name] = len(keys) + len(later), len(keys & stored), list(new.values())
    return stages


def dry_run(ready: Preparation) -> list[Table]:
    request, hardware = ready.request, ready.hardware(ask_cluster=False)
    plan, model = ready.planner(hardware).plan, ready.time_model(hardware.device)
    units = {"cpu": min(joblib.cpu_count(), request.workers or 2**20), "cuda": 1}
    if request.address:
        machine = (
            "one H200 at the prototype's rates"
            if hardware.device == "cuda"
            else f"{units['cpu']} typical cores"
        )
    else:
        model.rates = _measured_rates(hardware.device)
        units["cuda"] = max(1, torch.cuda.device_count()) if request.executor == "ray" else 1
        device = hardware.device
        machine = f"{units[device]} × {hardware.names[device]}{' core' * (device == 'cpu')}"

    stages = _stages(plan, set(ready.results))
    fits = [fit for *_, new in stages.values() for fit in new]
    n_stored = len(plan.fits.keys() & ready.results.keys())
    stages["All"] = n_stored + len(fits), n_stored, fits
    forecast = _Forecast.of(fits, model, plan, units)
    rows: list[Row] = [
        [name, *map(Value.count, (n_fits, stored, len(new))), forecast.time(new)]
        for name, (n_fits, stored, new) in stages.items()
    ]
    notes = ["A fit that stages share is trained once. Counts after tuning depend a little on what it picks."]
    if any(seconds is None for _, seconds in forecast.shares.values()):
        notes.append("A method of your own has a time only on datasets where this store holds a fit of it.")
    needed = (
        f.name
        for name in dict.fromkeys(fit.split.dataset for fit in fits)
        for f in needed_files(ready.sources[name])
    )
    if absent := [name for name in needed if not (ready.folder / name).is_file()]:
        notes.append(f"To be downloaded into {ready.folder}: {', '.join(absent)}.")

    def breakdown(label: str, name_of: Callable[[Fit], str]) -> Table:
        groups: dict[str, list[Fit]] = {}
        for fit in fits:
            groups.setdefault(name_of(fit), []).append(fit)
        times = {name: forecast.time(group) for name, group in groups.items()}
        longest_first = sorted(groups, key=lambda name: -times[name].number)
        body: list[Row] = [[name, Value.count(len(groups[name])), times[name]] for name in longest_first]
        return Table(f"plan-by-{label}", f"By {label}", "", [label.title(), "To train", "Time"], body)

    parts = [
        breakdown("dataset", lambda fit: fit.split.dataset),
        breakdown("method", lambda fit: fit.setting.method),
    ]
    caption = f"Times are rough estimates for {machine}, in {hardware.precision}."
    return [
        *parts * bool(fits),
        Table("plan", "Dry run", caption, ["Stage", "Fits", "Stored", "To train", "Time"], rows, notes),
    ]
