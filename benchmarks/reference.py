"""Makes the fits that ship with the package.

mcm reference --out STORE                      # start from what is shipped
python benchmarks/reference.py commands STORE  # the commands that train the rest
python benchmarks/reference.py ship STORE      # replace the shipped fits with the store's
"""

import hashlib
import shlex
import shutil
import sys
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from sweeps.execution.versions import versions
from sweeps.planning.designing import design_studies
from sweeps.planning.planner import Hardware, Planner
from sweeps.store import schema
from sweeps.store.records import RunRecord
from sweeps.store.reference import FOLDER
from sweeps.store.selection import DONE, results_by_key
from sweeps.store.store import Store, new_id
from sweeps.studies.request import Request

PRECISION = "bf16"
UNAVAILABLE = {"census", "fraud"}
RUNS = [
    Request(["published"], seeds=[42], skip_missing=True),
    Request(["paper-small"]),
    Request(["leaderboard"], datasets=["glass", "wine"], seeds=[42]),
]
# These fill in the claims' untuned column. Their fits are shipped, and their records are not.
UNTUNED = [
    f"mcm run {studies} --seeds 42 --set lr=0.001 --set diversity_weight=20 -m mcm"
    for studies in (
        "ablation masking -d breastw -d glass -d ionosphere -d pima -d wbc -d wine",
        "contamination -d breastw",
    )
]


def command(request: Request) -> str:
    datasets = [word for name in request.datasets for word in ("-d", name)]
    seeds = ["--seeds", ",".join(map(str, request.seeds))] * bool(request.seeds)
    return shlex.join(
        ["mcm", "run", *request.studies, *datasets, *seeds, *["--skip-missing"] * request.skip_missing]
    )


def planned_runs(fits: pd.DataFrame) -> Iterator[RunRecord]:
    """What today's code plans, given these fits."""
    results = {key: result for key, result in results_by_key(fits).items() if result.status in DONE}
    timed_on = fits.loc[fits["measure"] == "latency-cpu", "device_name"].dropna().tolist()
    hardware = Hardware("cpu", PRECISION, {"cpu": timed_on[-1]} if timed_on else {})
    for request in RUNS:
        designs = [design.without(UNAVAILABLE) for design in design_studies(request)]
        yield RunRecord(
            new_id(), command(request), versions(), Planner(designs, hardware, results).plan.studies
        )


def ship(store: Store) -> None:
    fits = store.read().fits
    runs = list(planned_runs(fits))
    studies = [study for run in runs for study in run.studies]
    planned = {key for study in studies for key in study.keys()}  # noqa: SIM118 (not a dict)
    untuned = {key for study in studies for cell in study.cells for key in cell.untuned_keys}
    fits = fits[fits["key"].isin(planned | untuned) & fits["status"].isin(DONE)].assign(shipped=True)
    fits = fits.sort_values(["method", "dataset", "key"])
    arrays = store.artifacts(set(fits["key"]))

    shutil.rmtree(FOLDER, ignore_errors=True)
    shipped, part = (
        Store(FOLDER),
        f"shipped-{hashlib.sha256(' '.join(fits['key']).encode()).hexdigest()[:12]}",
    )
    for run in runs:
        shipped.write_run(run)
    table = pa.Table.from_pandas(fits, schema.FITS, preserve_index=False)
    shipped.add(schema.Delivery([schema.Result(**row) for row in table.to_pylist()], artifacts=arrays), part)
    size = sum(path.stat().st_size for path in FOLDER.rglob("*.*"))
    n_missing = len(planned - set(fits["key"])) + sum(study.waiting for study in studies)
    print(f"Shipped {len(fits):,} fits in {size / 1e6:.2f} MB; {n_missing:,} are missing.")


if __name__ == "__main__":
    action, out = sys.argv[1:]
    if action == "ship":
        ship(Store(out))
    else:
        for line in [*map(command, RUNS), *UNTUNED]:
            print(f"{line} --out {shlex.quote(out)}")
