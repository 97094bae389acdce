"""Makes and checks the fits that ship with the package.

python benchmarks/reference.py missing       # list what is not shipped yet, with its estimated time
python benchmarks/reference.py train STORE   # train that; it can be stopped and resumed
python benchmarks/reference.py ship STORE    # add the store's fits to the shipped ones
python benchmarks/reference.py check STUDY   # train ten of a study's shipped fits again, picked at random

Training starts from the shipped fits, so any machine can go on where another one stopped.
"""

import argparse
import hashlib
import random
import shlex
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import joblib
import pandas as pd
from reference_runs import RUNS, UNTUNED, Run
from rich.console import Console

from sweeps.data.download import data_folder, fetch, needed_files
from sweeps.data.loading import load_dataset
from sweeps.data.sources import Source
from sweeps.execution.preparation import Preparation
from sweeps.execution.runner import run_request
from sweeps.execution.versions import versions
from sweeps.execution.worker import run_pack
from sweeps.methods.base import Method
from sweeps.planning.designing import design_studies
from sweeps.planning.estimates import TimeModel
from sweeps.planning.packing import Pack
from sweeps.planning.plan import Plan
from sweeps.planning.planner import Hardware, Planner
from sweeps.store.records import RunRecord, StudyRecord
from sweeps.store.schema import Delivery, results_of
from sweeps.store.selection import DONE, results_by_key
from sweeps.store.shipping import FOLDER, copy_shipped, shipped_fits
from sweeps.store.store import Store, new_id
from sweeps.studies.request import Request

PRECISION = "bf16"


def command(request: Request) -> str:
    words = ["mcm", "run", *request.studies]
    for flag, names in (("-d", request.datasets), ("-m", request.methods)):
        for name in names:
            words += [flag, name]
    if request.seeds:
        words += ["--seeds", ",".join(map(str, request.seeds))]
    if request.published_settings:
        words.append("--published-settings")
    return shlex.join(words)


def plan_of(request: Request, fits: pd.DataFrame) -> Plan:
    """What today's code plans, given these fits."""
    timed_on = fits.loc[fits["measure"] == "latency-cpu", "device_name"].dropna().tolist()
    hardware = Hardware("cpu", PRECISION, {"cpu": timed_on[-1]} if timed_on else {})
    return Planner(design_studies(request), hardware, results_by_key(fits)).plan


def _methods_and_sources(request: Request) -> tuple[dict[str, Method], dict[str, Source]]:
    designs = design_studies(request)
    methods = {arm.method.name: arm.method for design in designs for arm in design.arms}
    return methods, {name: source for design in designs for name, source in design.sources.items()}


def _as_far_as_complete(run: Run, fits: pd.DataFrame) -> Request | None:
    if not run.grows:
        return run.request
    stored = set(fits["key"])
    unfinished = {
        fit.split.dataset for key, fit in plan_of(run.request, fits).fits.items() if key not in stored
    }
    complete = sorted(set(run.request.datasets) - unfinished)
    return replace(run.request, datasets=complete) if complete else None


def planned_runs(fits: pd.DataFrame) -> Iterator[RunRecord]:
    for run in RUNS:
        if request := _as_far_as_complete(run, fits):
            yield RunRecord(new_id(), command(request), versions(), plan_of(request, fits).studies)


def missing(outs: list[str]) -> None:
    """A fit that several runs need is counted in the first."""
    fits = _with_shipped(outs)
    counted = set(fits["key"])
    rows = []
    for run in RUNS:
        model = TimeModel(*_methods_and_sources(run.request), "cpu")
        for key, fit in plan_of(run.request, fits).fits.items():
            if key not in counted and (price := model.price(fit)):
                counted.add(key)
                rows.append((" ".join(run.request.studies), fit.split.dataset, price.of(1) / 60))
    table = pd.DataFrame(rows, columns=["studies", "dataset", "minutes"])
    totals = table.groupby(["studies", "dataset"], sort=False)["minutes"].agg(fits="size", minutes="sum")
    print(totals.round(1).to_string() if rows else "Nothing is missing.")
    print(f"{len(table):,} fits, about {table['minutes'].sum() / 60:.1f} hours on one core")


def train(out: str, n_processes: int, studies: list[str], datasets: list[str]) -> None:
    """With `studies` or `datasets`, only what concerns those."""
    copy_shipped(Store(out))
    requests = [
        request for request in _training_order() if not studies or set(studies) & set(request.studies)
    ]
    share = joblib.delayed(_train_share)
    joblib.Parallel(n_processes)(
        share(out, requests, datasets, position, n_processes) for position in range(n_processes)
    )


def _training_order() -> Iterator[Request]:
    """First what must be whole for anything to ship, and then the growing runs, dataset by dataset."""
    yield from (run.request for run in RUNS if not run.grows)
    yield from UNTUNED
    for run in RUNS:
        if run.grows:
            yield from (replace(run.request, datasets=[name]) for name in run.request.datasets)


def _train_share(out: str, requests: list[Request], only: list[str], position: int, n_processes: int) -> None:
    """The processes take the datasets in turns. Each keeps its datasets, as runs share fits."""
    time.perf_counter = time.process_time  # Other work on the machine must not lengthen the stored times.
    console = Console(stderr=True)
    sources = [_methods_and_sources(request)[1] for request in requests]
    rows = {
        name: source.rows for found in sources for name, source in found.items() if not only or name in only
    }
    own = set(sorted(rows, key=lambda name: (rows[name], name))[position::n_processes])
    for request, found in zip(requests, sources, strict=True):
        if own.isdisjoint(found):
            continue
        console.print(command(request), markup=False)
        ready = Preparation(
            replace(request, out=out, executor="inline", device="cpu", no_report=True), console.print
        )
        # Timings belong to one machine, so the shipped ones stay.
        accuracy = [design for design in ready.designs if design.study.measure != "latency"]
        ready.designs = [design.without(found.keys() - own) for design in accuracy]
        run_request(ready, console)


def ship(outs: list[str], *, may_lose_cells: bool = False) -> None:
    fits = _with_shipped(outs)
    runs = list(planned_runs(fits))
    _refuse_gaps(runs, fits)
    lost = _cells(Store(FOLDER).read().runs) - _cells(runs)
    if lost:
        print("Shipped cells that go:", *(" ".join(cell) for cell in lost), sep="\n  ")
        if not may_lose_cells:
            sys.exit("Nothing was shipped. Train them again, or add --lose-cells and say so in CHANGELOG.md.")

    # The fits of an unfinished dataset ship too, so that nobody trains them twice.
    studies = [study for run in RUNS for study in plan_of(run.request, fits).studies]
    planned = set().union(*(_keys_to_ship(study) for study in studies))
    untuned = {key for study in studies for cell in study.cells for key in cell.untuned_keys}
    fits = fits[fits["key"].isin(planned | untuned)].assign(shipped=True)
    fits = fits.sort_values(["method", "dataset", "key"])
    keys = set(fits["key"])
    arrays = {}
    for store in [*map(Store, reversed(outs)), Store(FOLDER)]:
        arrays |= store.artifacts(keys)

    shutil.rmtree(FOLDER)
    shipped = Store(FOLDER)
    for run in runs:
        shipped.write_run(run)
    digest = hashlib.sha256(fits[["key", "finished_at"]].to_csv(index=False).encode()).hexdigest()
    shipped.add(Delivery(results_of(fits), artifacts=arrays), f"shipped-{digest[:12]}")

    megabytes = sum(path.stat().st_size for path in FOLDER.rglob("*.*")) / 1e6
    print(f"Shipped {len(fits):,} fits in {megabytes:.2f} MB. {len(planned - keys):,} are still missing.")


def _keys_to_ship(study: StudyRecord) -> set[str]:
    """Its fits and their blends. Transfer needs no blend, and may use shipped fits, which have no scores."""
    cells = [cell for cell in study.cells if cell.rule != "transfer"]
    return study.keys() | {key for cell in cells for by_seed in cell.blends.values() for key in by_seed}


def _refuse_gaps(runs: list[RunRecord], fits: pd.DataFrame) -> None:
    stored = set(fits["key"])
    studies = [study for run in runs for study in run.studies]
    lacking = [study for study in studies if study.waiting or not _keys_to_ship(study) <= stored]
    if unfinished := [study.name for study in lacking]:
        sys.exit(f"Nothing was shipped, as fits of {', '.join(unfinished)} are missing. Train them first.")


def _cells(runs: Iterable[RunRecord]) -> Counter[tuple[str, str, str]]:
    """How often each study has a column on a dataset, over its runs and scenarios."""
    studies = [study for run in runs for study in run.studies]
    return Counter((study.name, cell.column, cell.dataset) for study in studies for cell in study.cells)


def _with_shipped(outs: list[str]) -> pd.DataFrame:
    """The shipped numbers stand. A later fit with the same ones takes over, for its new columns."""
    fits = pd.concat([shipped_fits(), *(Store(out).read().fits for out in outs)], ignore_index=True)
    fits = fits[fits["status"].isin(DONE)]
    metrics = ["auc_pr", "auc_roc"]
    first = fits.groupby("key")[metrics].transform("first")
    agrees = (fits[metrics] == first).all(axis=1) & ~fits["shipped"]
    return fits[agrees | ~fits.duplicated("key")].drop_duplicates("key", keep="last")


def check(study: str, seed: int, since: str) -> None:
    """Five networks and five other fits, of those that took under a minute. It fails if one differs."""
    fits = shipped_fits()
    requests = [run.request for run in RUNS if study in run.request.studies]
    methods, sources = _methods_and_sources(requests[0])
    planned = {key: fit for request in requests for key, fit in plan_of(request, fits).fits.items()}
    is_sound = fits["key"].isin(planned) & fits["auc_pr"].notna() & fits["dataset"].isin(sources)
    stored = fits[is_sound & (fits["fit_seconds"] < 60) & (fits["finished_at"] >= since)].set_index("key")
    is_deep = stored["method"].map(lambda name: methods[name].uses_gpu)
    draw = random.Random(seed)
    keys = [key for kind in (is_deep, ~is_deep) for key in draw.sample(sorted(stored.index[kind]), 5)]

    folder, gaps = data_folder(None), []
    print(f"{'method':12}{'dataset':36}{'shipped':>10}{'again':>10}")
    for key in keys:
        fit, shipped = planned[key], stored.loc[key, "auc_pr"]
        source = sources[fit.split.dataset]
        for file in needed_files(source):
            fetch(file, folder)
        pack = Pack(methods[fit.setting.method], [fit], "cpu", seconds=None, host_bytes=0)
        updates = run_pack(pack, load_dataset(source, folder))
        (result,) = [result for update in updates for result in update.delivery.results]
        print(f"{result.method:12}{source.name:36}{shipped:10.6f}{result.auc_pr:10.6f}")
        gaps.append(abs(result.auc_pr - shipped))
    if max(gaps) > 1e-4:
        sys.exit(f"The furthest is {max(gaps):.4f} off. Another processor rounds differently.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("missing").add_argument("stores", nargs="*", help="whose fits count as done")
    training = actions.add_parser("train")
    training.add_argument("store")
    training.add_argument("--processes", type=int, default=joblib.cpu_count())
    training.add_argument("--study", action="append", default=[], help="only the runs of this study")
    training.add_argument("-d", "--dataset", action="append", default=[], help="only this dataset")
    shipping = actions.add_parser("ship")
    shipping.add_argument("stores", nargs="*", help="without any, only the records are written anew")
    shipping.add_argument("--lose-cells", action="store_true", help="even if shipped cells go")
    checking = actions.add_parser("check")
    checking.add_argument("study")
    checking.add_argument("--seed", type=int, default=0)
    checking.add_argument(
        "--since", default="2000-01-01", help="only fits that were trained from that day on"
    )
    arguments = parser.parse_args()
    if arguments.action == "missing":
        missing(arguments.stores)
    elif arguments.action == "train":
        train(arguments.store, arguments.processes, arguments.study, arguments.dataset)
    elif arguments.action == "ship":
        ship(arguments.stores, may_lose_cells=arguments.lose_cells)
    else:
        check(arguments.study, arguments.seed, arguments.since)
