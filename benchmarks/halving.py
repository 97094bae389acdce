"""What successive halving saves and loses against the full grid. Give it a store to train into."""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

import sweeps
from sweeps.planning.samplers import rungs
from sweeps.studies.loading import load_study

# The six of paper-small, and four of ADBench's smallest.
DATASETS = [
    "breastw",
    "glass",
    "hepatitis",
    "ionosphere",
    "pima",
    "stamps",
    "wbc",
    "wbc-adbench",
    "wine",
    "wpbc",
]

if __name__ == "__main__":
    out, study = sys.argv[1], {"datasets": DATASETS, "seeds": 42, "protocol": "released"}
    study["methods"] = {"mcm": {"search": load_study("tuning")[1].methods["mcm"].search}}
    chosen = {}
    with tempfile.TemporaryDirectory() as folder:
        for sampler in ("grid", "halving"):
            path = Path(folder, f"{sampler}.yaml")
            path.write_text(json.dumps(study | {"sampler": sampler}))
            sweeps.run(path, out=out, executor="inline")
            chosen[sampler] = sweeps.results(out, sampler).set_index("dataset")["auc_pr"]
    table = pd.DataFrame(chosen).eval("regret = grid - halving")
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(4))
    counts, lengths = map(pd.Series, zip(*rungs(36, 200), strict=True))
    print(f"Epochs trained: {(counts * lengths.diff().fillna(lengths)).sum() / (36 * 200):.1%} of the grid's")
