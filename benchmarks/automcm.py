"""AutoMCM against its rivals on clean rows, on dirty rows and on whole tables; its threshold and speed.

python benchmarks/automcm.py ODDBENCH_FOLDER [--only clean dirty whole threshold speed] [--part development]

The other datasets are read from MCM_DATA_DIR. By default only those that were set aside are scored.
"""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path

import automcm_trials as trials
import numpy as np
import pandas as pd
from common import random_table
from scipy.stats import bootstrap, wilcoxon

from mcm import AutoMCM
from mcm.tables.options import TableOptions
from sweeps.data.loading import load_dataset
from sweeps.data.resolving import resolve_datasets
from sweeps.data.splits import Split, make_split
from sweeps.fits import SplitSpec
from sweeps.methods.mcm.development import DEVELOPED_ON

TITLES = {
    "clean": "Clean training rows",
    "dirty": "Anomalies among the training rows",
    "whole": "`mcm check` on a whole table, with clean=False",
}
MEASURES = [*TITLES, "threshold", "speed"]


def splits(names: list[str], protocol: str, part: str) -> Iterator[tuple[str, Split]]:
    for source in resolve_datasets(names, None, TableOptions()):
        own_part = "development" if source.name in DEVELOPED_ON else "set-aside"
        if part in (own_part, "all"):
            dataset = load_dataset(source, Path(os.environ["MCM_DATA_DIR"]))
            yield source.name, make_split(dataset, SplitSpec(source.name, "", protocol, seed=0))


def oddbench_splits(arguments: argparse.Namespace) -> Iterator[tuple[str, Split]]:
    return splits([str(path) for path in sorted(arguments.oddbench.glob("*.npz"))], "given", arguments.part)


def measure(comparison: str, arguments: argparse.Namespace) -> pd.DataFrame:
    """A row of figures per suite and dataset. Only the clean comparison also runs on `classic-32`."""
    suites = {"OddBench": oddbench_splits(arguments)}
    if comparison == "clean":
        suites["classic-32"] = splits(["classic-32"], "fair", arguments.part)
    rows = {}
    for suite, named_splits in suites.items():
        for name, split in named_splits:
            if comparison == "clean":
                rows[suite, name] = pd.Series(trials.clean(split, arguments.networks))
            else:
                trial = trials.dirty if comparison == "dirty" else trials.whole
                draws = [trial(split, arguments.dirt, seed) for seed in range(arguments.seeds)]
                rows[suite, name] = pd.DataFrame(draws).mean()
    return pd.DataFrame(rows).T.rename_axis(["suite", "dataset"])


def summary(precisions: pd.DataFrame) -> pd.DataFrame:
    """Mean AUC-PR, and AutoMCM's lead with a 95% bootstrap interval over the datasets."""
    rows = {}
    for name, own in precisions.items():
        rows[name] = {"AUC-PR": own.mean()}
        leads = precisions["AutoMCM"] - own
        if leads.any():
            low, high = bootstrap((leads,), np.mean, rng=0).confidence_interval
            rows[name] |= {"lead": leads.mean(), "low": low, "high": high}
            rows[name] |= {"wins": (leads > 0).sum(), "losses": (leads < 0).sum()}
            rows[name]["Wilcoxon p"] = wilcoxon(leads).pvalue
    return pd.DataFrame.from_dict(rows, orient="index")


def report(title: str, precisions: pd.DataFrame) -> None:
    groups = dict(list(precisions.groupby("suite")))
    if len(groups) > 1:
        groups["both suites"] = precisions
    for suite, group in groups.items():
        print(f"\n{title}: {suite}, {len(group)} datasets")
        print(summary(group).to_string(float_format="{:.3g}".format, na_rep=""), flush=True)


def speed() -> None:
    rows = random_table(120_000, 30)
    AutoMCM().fit(rows[:50])  # Compiles the inner loops
    for clean in ("auto", True):
        started = time.process_time()
        model = AutoMCM(clean=clean).fit(rows[:20_000], max_scored=100)
        fitted = time.process_time()
        model.decision_function(rows[20_000:])
        print(
            f"clean={clean}, 30 features: {fitted - started:.1f} CPU seconds to fit 20,000 rows, "
            f"{time.process_time() - fitted:.1f} to score 100,000"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("oddbench", type=Path)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument("--part", choices=["set-aside", "development", "all"], default="set-aside")
    parser.add_argument("--seeds", type=int, default=3, help="draws of the dirty rows and the whole tables")
    parser.add_argument("--dirt", type=float, default=0.05, help="the largest share of anomalies")
    parser.add_argument("--networks", action="store_true", help="also train the networks, which is slow")
    parser.add_argument("--csv", type=Path, help="where to write each dataset's figures")
    arguments = parser.parse_args()
    results = {}
    for comparison, title in TITLES.items():
        if comparison in arguments.only:
            results[comparison] = measure(comparison, arguments)
            report(title, results[comparison])
            if arguments.csv:
                pd.concat(results, names=["comparison"]).to_csv(arguments.csv)
    if "threshold" in arguments.only:
        shares = pd.DataFrame(trials.flagged(split) for _, split in oddbench_splits(arguments))
        print(f"\nThe share of fresh normal rows that is flagged\n{shares.describe().round(4)}")
    if "speed" in arguments.only:
        speed()


if __name__ == "__main__":
    main()
