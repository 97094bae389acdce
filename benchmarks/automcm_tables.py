"""AutoMCM on mixed tables: accuracy on stroke and seismic, and the time of `mcm check`.

python benchmarks/automcm_tables.py FOLDER_WITH_STROKE_AND_SEISMIC
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from common import random_table
from sklearn.metrics import average_precision_score, roc_auc_score

from mcm import AutoMCM
from mcm.table_commands import check_file
from mcm.tables.options import TableOptions
from sweeps.data.loading import read_user_file
from sweeps.data.splits import make_split
from sweeps.fits import SplitSpec
from sweeps.methods.registry import find_method


def accuracy(folder: Path) -> None:
    results = []
    for name, label in (("stroke", "stroke"), ("seismic", "class")):
        dataset = read_user_file(folder / f"{name}.csv", label, TableOptions())
        for seed in range(3):
            split = make_split(dataset, SplitSpec(name, "", "fair", seed))
            test = split.scored["test"]
            for method in map(find_method, ("mcm-auto", "knn", "knn-scaled", "iforest")):
                fitted = method.fit_unscaled(split.train.features, method.defaults("fair"), seed, "cpu")
                scores = fitted.scorer(test.features)
                metrics = average_precision_score(test.labels, scores), roc_auc_score(test.labels, scores)
                results.append((name, method.name, *metrics, test.labels.mean()))
    table = pd.DataFrame(results, columns=["table", "method", "AUC-PR", "AUC-ROC", "chance"])
    print(table.groupby(["table", "method"]).mean().round(3), flush=True)


def check_time() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        pd.DataFrame(random_table(10_000, 20).round(4)).add_prefix("c").to_csv(path, index=False)
        started = time.process_time()
        check_file(AutoMCM(clean=False), path, TableOptions(), id_column=None, label=None, explain=3)
    print(f"check on 10,000 × 20: {time.process_time() - started:.1f} CPU seconds")


if __name__ == "__main__":
    accuracy(Path(sys.argv[1]))
    check_time()
