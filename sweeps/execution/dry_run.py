"""What a run would train, and about how long that would take. It writes and downloads nothing."""

from collections import Counter, defaultdict

import psutil
import torch

from mcm.hardware import device_name
from sweeps.data.download import needed_files
from sweeps.execution.runner import Runner
from sweeps.fits import Fit
from sweeps.planning.estimates import TYPICAL_RATES, TimeModel, measure_rates
from sweeps.reports.table import Table, Value, duration


def _estimator(runner: Runner, device: str) -> TimeModel:
    if runner.request.address:
        return TimeModel(runner.methods, runner.sources, device, TYPICAL_RATES[device])
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return TimeModel(runner.methods, runner.sources, device, measure_rates(device))
    finally:
        torch.set_num_threads(threads)


def dry_run(runner: Runner) -> Table:
    device, precision = runner.device(ask_cluster=False)
    plan = runner.planner(device, precision).plan(runner.results)
    estimator = _estimator(runner, device)
    cores = psutil.cpu_count() or 1
    gpus = (
        1
        if runner.request.address or runner.request.executor == "inline"
        else max(1, torch.cuda.device_count())
    )

    def wall_seconds(fits: list[Fit]) -> float:
        runs = estimator.runs(fits)
        on_gpu = sum(seconds for run, seconds in runs if estimator.on_gpu(run[0]))
        return max(on_gpu / gpus, (sum(seconds for _, seconds in runs) - on_gpu) / cores)

    stages: dict[str, tuple[set[str], list[Fit]]] = {}
    tuning = {key for study in plan.studies for key in study.tuning_keys}
    if tuning:
        stages["tuning"] = tuning, []
    for study in plan.studies:
        own = study.keys() - set(study.tuning_keys)
        stages[study.name] = own | stages.get(study.name, (set(), []))[0], plan.later[study.name]

    rows, seen, to_train = [], set(), {}
    for name, (keys, later) in stages.items():
        stored = keys & runner.results.keys()
        new = {
            fit.key: fit
            for fit in [*(plan.fits[key] for key in keys - stored), *later]
            if fit.key not in seen
        }
        # Search rounds repeat one stand-in, which must count each time.
        repeats = [fit for fit, n in Counter(later).items() for _ in range(n - 1)]
        fits = [*new.values(), *repeats]
        seen |= keys | set(new)
        to_train[name] = fits
        rows.append((name, len(keys) + len(later), len(stored), len(fits), wall_seconds(fits)))
    everything = [fit for fits in to_train.values() for fit in fits]
    n_stored = len(plan.fits.keys() & runner.results.keys())
    rows.append(("All", n_stored + len(everything), n_stored, len(everything), wall_seconds(everything)))

    if runner.request.address:
        hardware = "one H200 at the prototype's rate" if device == "cuda" else f"{cores} typical cores"
    else:
        hardware = (
            f"{gpus if device == 'cuda' else cores} × {device_name(device)}{' core' * (device == 'cpu')}"
        )
    notes = ["A fit that stages share is trained once. Counts after tuning depend a little on what it picks."]
    by_method: defaultdict[str, float] = defaultdict(float)
    for run, seconds in estimator.runs(everything):
        by_method[run[0].setting.method] += seconds
    if len(by_method) > 1:
        shares = (
            f"{method} {seconds / sum(by_method.values()):.1%}"
            for method, seconds in sorted(by_method.items(), key=lambda item: -item[1])
        )
        notes.append(f"Shares of the estimated work: {', '.join(shares)}.")
    datasets = [runner.sources[name] for name in dict.fromkeys(fit.split.dataset for fit in everything)]
    if absent := [
        f.name for source in datasets for f in needed_files(source) if not (runner.folder / f.name).is_file()
    ]:
        notes.append(f"To be downloaded into {runner.folder}: {', '.join(absent)}.")
    return Table(
        name="plan",
        title="Dry run",
        caption=f"Times are rough estimates for {hardware}, in {precision}.",
        header=["Stage", "Fits", "Stored", "To train", "Time"],
        rows=[
            [name, *map(Value.count, counts), Value(seconds, text=duration(seconds))]
            for name, *counts, seconds in rows
        ],
        notes=notes,
    )
