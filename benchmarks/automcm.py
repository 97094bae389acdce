"""AutoMCM against kNN, and what each kind of member adds.

python benchmarks/automcm.py ODDBENCH_FOLDER [--part set-aside|development|all] [--networks] [--csv FILE]

The catalogue's files are read from MCM_DATA_DIR. In each suite, every third dataset in alphabetical order
was set aside before the recipe was developed.
"""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon
from sklearn.metrics import average_precision_score

from mcm import AutoMCM
from mcm.tables.options import TableOptions
from sweeps.data.loading import load_dataset
from sweeps.data.resolving import resolve_datasets
from sweeps.data.splits import Split, make_split
from sweeps.fits import SplitSpec
from sweeps.methods.registry import find_method

ADBENCH = [
    "annthyroid", "arrhythmia", "breastw", "campaign", "cardio", "cardiotocography", "cover", "donors",
    "glass", "hepatitis", "http", "ionosphere", "letter", "magic-gamma", "mammography", "musk", "optdigits",
    "pendigits", "pima", "satellite", "satimage-2", "shuttle", "skin", "smtp", "stamps", "thyroid", "vowels",
    "wbc", "wbc-adbench", "wdbc", "wine", "wpbc",
]  # fmt: skip
PARTS = {"set-aside": {2}, "development": {0, 1}, "all": {0, 1, 2}}
BASELINES = ("knn", "knn-scaled")


def splits(oddbench: Path, part: str) -> Iterator[tuple[str, str, Split]]:
    files = [str(path) for path in sorted(oddbench.glob("*.npz"), key=lambda path: path.stem.lower())]
    for suite, protocol, names in (("OddBench", "given", files), ("ADBench", "fair", ADBENCH)):
        chosen = [name for position, name in enumerate(names) if position % 3 in PARTS[part]]
        for source in resolve_datasets(chosen, None, TableOptions()):
            dataset = load_dataset(source, Path(os.environ["MCM_DATA_DIR"]))
            yield suite, source.name, make_split(dataset, SplitSpec(source.name, "", protocol, seed=0))


def measure(split: Split, with_networks: bool) -> dict[str, float]:
    """Test AUC-PR by detector, and CPU seconds."""
    train, test = split.train.features, split.scored["test"]
    scores, seconds = {}, {}
    for name in BASELINES:
        method = find_method(name)
        scores[name] = method.fit_unscaled(train, method.defaults("fair"), 0, "cpu").scorer(test.features)

    started = time.process_time()
    model = AutoMCM(random_state=0, device="cpu").fit(train)
    seconds["fit seconds"] = time.process_time() - started
    votes = model.ensemble_.votes(test.features)  # Their mean is `decision_function`.
    scores["AutoMCM"] = votes.mean(axis=1)
    for _, values in model.members_[["scaling", "source"]].items():
        for value in values.unique():
            scores[f"only {value}"] = votes[:, values == value].mean(axis=1)

    if with_networks:
        started = time.process_time()
        networks = AutoMCM(members="networks", device="cpu").train(train, seed=0)
        seconds["network seconds"] = time.process_time() - started
        scores["members=networks"] = networks.score(test.features)
        scores["members=both"] = np.column_stack([votes, scores["members=networks"]]).mean(axis=1)
    return {name: average_precision_score(test.labels, each) for name, each in scores.items()} | seconds


def summary(results: pd.DataFrame) -> pd.DataFrame:
    table = results.groupby("suite").mean().T.assign(all=results.mean())
    for name in (*BASELINES, "AutoMCM"):
        leads = results.sub(results[name], axis=0)
        table[f"lead over {name}"] = leads.mean()
        table[f"wins, {name}"] = (leads > 0).sum()
        table[f"p, {name}"] = leads.apply(lambda lead: wilcoxon(lead).pvalue if lead.any() else np.nan)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("oddbench", type=Path)
    parser.add_argument("--part", choices=PARTS, default="set-aside")
    parser.add_argument("--networks", action="store_true", help="also train the networks, which is slow")
    parser.add_argument("--csv", type=Path, help="where to write each dataset's figures")
    arguments = parser.parse_args()
    rows = {}
    for suite, name, split in splits(arguments.oddbench, arguments.part):
        rows[suite, name] = row = measure(split, arguments.networks)
        print(f"{name}: AutoMCM {row['AutoMCM']:.3f}, kNN {row['knn']:.3f}", flush=True)
    results = pd.DataFrame(rows).T.rename_axis(["suite", "dataset"])
    if arguments.csv:
        results.to_csv(arguments.csv)
    seconds = results.filter(like="seconds")
    print(summary(results.drop(columns=seconds.columns)).to_string(float_format="{:.3g}".format))
    print(seconds.agg(["median", "max"]).round(1))


if __name__ == "__main__":
    main()
