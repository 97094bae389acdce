"""Makes and checks the fits that ship with the package.

python benchmarks/reference.py train STORE   # train what is not shipped yet; it can be stopped and resumed
python benchmarks/reference.py ship STORE    # add the store's fits to the shipped ones
python benchmarks/reference.py check STUDY   # train ten of a study's shipped fits again, picked at random
"""

import argparse
import hashlib
import random
import shlex
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace

import joblib
import pandas as pd
from reference_runs import RUNS, UNAVAILABLE, UNTUNED
from rich.console import Console

from sweeps.data.download import data_folder, fetch, needed_files
from sweeps.data.loading import load_dataset
from sweeps.execution.preparation import Preparation
from sweeps.execution.runner import run_request
from sweeps.execution.versions import versions
from sweeps.execution.worker import run_pack
from sweeps.planning.arms import Design
from sweeps.planning.designing import design_studies
from sweeps.planning.packing import Pack
from sweeps.planning.plan import Plan
from sweeps.planning.planner import Hardware, Planner
from sweeps.store.records import RunRecord
from sweeps.store.reference import FOLDER, copy_reference, shipped_fits
from sweeps.store.schema import Delivery, results_of
from sweeps.store.selection import DONE, results_by_key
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
    if request.skip_missing:
        words.append("--skip-missing")
    return shlex.join(words)


def designs_of(request: Request) -> list[Design]:
    return [design.without(UNAVAILABLE) for design in design_studies(request)]


def plan_of(request: Request, fits: pd.DataFrame) -> Plan:
    """What today's code plans, given these fits."""
    timed_on = fits.loc[fits["measure"] == "latency-cpu", "device_name"].dropna().tolist()
    hardware = Hardware("cpu", PRECISION, {"cpu": timed_on[-1]} if timed_on else {})
    return Planner(designs_of(request), hardware, results_by_key(fits)).plan


def planned_runs(fits: pd.DataFrame) -> Iterator[RunRecord]:
    for request in RUNS:
        yield RunRecord(new_id(), command(request), versions(), plan_of(request, fits).studies)


def train(out: str, n_processes: int) -> None:
    copy_reference(Store(out))
    share = joblib.delayed(_train_share)
    joblib.Parallel(n_processes)(share(out, position, n_processes) for position in range(n_processes))


def _train_share(out: str, position: int, n_processes: int) -> None:
    """Each process takes its share of every run's datasets."""
    time.perf_counter = time.process_time  # Other work on the machine must not lengthen the stored times.
    console = Console(stderr=True)
    for request in [*RUNS, *UNTUNED]:
        console.print(command(request), markup=False)
        request = replace(request, out=out, executor="inline", device="cpu", no_report=True)
        ready = Preparation(request, console.print)
        by_size = sorted(
            ready.sources.keys() - UNAVAILABLE, key=lambda name: (ready.sources[name].rows, name)
        )
        others = ready.sources.keys() - by_size[position::n_processes]
        # Timings belong to one machine, so the shipped ones stay.
        accuracy = [design for design in ready.designs if design.study.measure != "latency"]
        ready.designs = [design.without(others) for design in accuracy]
        run_request(ready, console)


def ship(outs: list[str]) -> None:
    stores = [Store(FOLDER), *map(Store, outs)]
    fits = _merged([store.read().fits for store in stores])
    runs = list(planned_runs(fits))
    studies = [study for run in runs for study in run.studies]
    recorded = set().union(*(study.keys() for study in studies))
    untuned = {key for study in studies for cell in study.cells for key in cell.untuned_keys}

    fits = fits[fits["key"].isin(recorded | untuned)].assign(shipped=True)
    fits = fits.sort_values(["method", "dataset", "key"])
    keys = set(fits["key"])
    arrays = {}
    for store in reversed(stores):
        arrays |= store.artifacts(keys)

    shutil.rmtree(FOLDER)
    shipped = Store(FOLDER)
    for run in runs:
        shipped.write_run(run)
    digest = hashlib.sha256(fits[["key", "finished_at"]].to_csv(index=False).encode()).hexdigest()
    shipped.add(Delivery(results_of(fits), artifacts=arrays), f"shipped-{digest[:12]}")

    megabytes = sum(path.stat().st_size for path in FOLDER.rglob("*.*")) / 1e6
    n_missing = len(recorded - keys) + sum(study.waiting for study in studies)
    print(f"Shipped {len(fits):,} fits in {megabytes:.2f} MB. The recorded runs lack {n_missing:,}.")


def _merged(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """The first frame's numbers stand. A later fit with the same ones takes over, for its new columns."""
    fits = pd.concat(frames, ignore_index=True)
    fits = fits[fits["status"].isin(DONE)]
    metrics = ["auc_pr", "auc_roc"]
    first = fits.groupby("key")[metrics].transform("first")
    agrees = (fits[metrics] == first).all(axis=1) & ~fits["shipped"]
    return fits[agrees | ~fits.duplicated("key")].drop_duplicates("key", keep="last")


def check(study: str, count: int, seed: int) -> None:
    fits = shipped_fits()
    request = next(request for request in RUNS if study in request.studies)
    designs = designs_of(request)
    methods = {arm.method.name: arm.method for design in designs for arm in design.arms}
    sources = {name: source for design in designs for name, source in design.sources.items()}
    planned = plan_of(request, fits).fits
    stored = fits[fits["key"].isin(planned)].dropna(subset="auc_pr").set_index("key")["auc_pr"]

    folder = data_folder(None)
    print(f"{'method':12}{'dataset':36}{'shipped':>9}{'again':>9}")
    for key in random.Random(seed).sample(sorted(stored.index), count):
        fit = planned[key]
        source = sources[fit.split.dataset]
        for file in needed_files(source):
            fetch(file, folder)
        pack = Pack(methods[fit.setting.method], [fit], "cpu", seconds=None, host_bytes=0)
        updates = run_pack(pack, load_dataset(source, folder))
        (result,) = [result for update in updates for result in update.delivery.results]
        print(f"{result.method:12}{source.name:36}{stored[key]:9.4f}{result.auc_pr:9.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["train", "ship", "check"])
    parser.add_argument("names", nargs="+", metavar="STORE|STUDY")
    parser.add_argument("--processes", type=int, default=joblib.cpu_count(), help="for train")
    parser.add_argument("--seed", type=int, default=0, help="for check")
    arguments = parser.parse_args()
    if arguments.action == "train":
        train(arguments.names[0], arguments.processes)
    elif arguments.action == "ship":
        ship(arguments.names)
    else:
        check(arguments.names[0], 10, arguments.seed)
