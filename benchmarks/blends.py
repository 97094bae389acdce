"""What blending gains, with no labels and with a few. It prints the tables of docs/tuning.md.

python benchmarks/blends.py searches STORE    # the arena's searches; about 50 minutes on one core
python benchmarks/blends.py portfolio STORE   # the portfolio of `mcm tune` against AutoMCM; about 10

Known anomalies are drawn from the test rows, and every column is then scored on the remaining ones.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy import stats
from sklearn.metrics import average_precision_score

import sweeps
from mcm.detectors.tails import Tail
from sweeps.data.resolving import names_in
from sweeps.execution.weights import head_start, member_merits, weights_of
from sweeps.methods.mcm.development import DEVELOPED_ON
from sweeps.methods.registry import find_method
from sweeps.store.records import Cell
from sweeps.store.store import Store

SEARCHED = ["knn", "lof", "ocsvm", "mcm-small", "iforest", "knn-scaled"]
Scores = dict[str, np.ndarray]  # By role


class Stored:
    """The scores of the latest run of a study that is given as the content of its file."""

    def __init__(self, out: str, study: dict[str, object], methods: list[str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "blends.yaml")
            file.write_text(yaml.safe_dump(study))
            sweeps.run(file, methods=methods, out=out, executor="inline", no_report=True)
        self._store = Store(out)
        contents = self._store.read()
        self._parts, self._fits = contents.parts, contents.fits.set_index("key")
        self._vectors = lru_cache(maxsize=8)(self._store.score_vectors)
        self.cells = max(contents.runs, key=lambda run: run.id).studies[0].cells

    def members(self, cells: list[Cell]) -> tuple[list[Scores], np.ndarray]:
        """The sound candidates' scores, and the test labels."""
        keys = [key for cell in cells for key in cell.keys[0] if self._fits.loc[key, "status"] == "ok"]
        if not keys:
            return [], np.array([])
        split = self._store.split_rows(self._fits.loc[keys[0], "split_key"])
        return [split.scores_by_role(self._vectors(self._parts[key])[key]) for key in keys], split.labels(
            "test"
        )


def with_known(members: list[Scores], labels: np.ndarray, count: int) -> tuple[list[Scores], np.ndarray]:
    anomalies = np.random.default_rng(0).permutation(np.flatnonzero(labels))
    known = anomalies[: min(count, len(anomalies) // 2)]
    moved = [
        own | {"validation": own["test"][known], "test": np.delete(own["test"], known)} for own in members
    ]
    return moved, np.delete(labels, known)


def blend_precision(
    members: list[Scores], labels: np.ndarray, n_known: int, first_ahead_by: float = 0
) -> float:
    merits = member_merits(members, with_labels=n_known > 0)
    merits[0] += first_ahead_by
    pairs = zip(members, weights_of(merits), strict=True)
    blend = sum(weight * Tail.fit(own["held-out"])(own["test"]) for own, weight in pairs if weight)
    return average_precision_score(labels, blend)


def with_interval(gaps: pd.Series) -> str:
    low, high = stats.t.interval(0.95, len(gaps) - 1, gaps.mean(), gaps.sem() or 1e-12)
    return f"{gaps.mean():+.3f} ({low:+.3f} to {high:+.3f})"


def search_gains(out: str) -> Iterator[dict[str, object]]:
    """Over the search's own default setting, which trained on the same rows as the others."""
    arena = {"extends": "arena", "reuse_shipped": False}
    stored = Stored(out, arena, [f"{name}-auto" for name in SEARCHED])
    for cell in stored.cells:
        members, labels = with_known(*stored.members([cell]), count=10)
        alone = [average_precision_score(labels, own["test"]) for own in members]
        found = {"auto": blend_precision(members, labels, 0), "test-picked": max(alone)}
        for count in (3, 10):
            fewer = [own | {"validation": own["validation"][:count]} for own in members]
            found[f"{count} known"] = blend_precision(fewer, labels, count)
        gains = {name: value - alone[0] for name, value in found.items()}
        yield {"column": cell.column, "developed on": cell.dataset in DEVELOPED_ON, **gains}


def searches(out: str) -> None:
    gains = pd.DataFrame(search_gains(out)).groupby(["developed on", "column"], sort=False)
    print(gains.agg(with_interval).sort_index().to_string())
    means = gains.mean().sort_index()
    print(means.div(means["test-picked"], axis=0).round(2).to_string())


def portfolio_gains(out: str, share: float) -> Iterator[dict[str, object]]:
    """Over AutoMCM's default, on the OddBench sets that shaped neither it nor the blend."""
    study = {"extends": "portfolio", "protocol": "given", "max_train_rows": 2_000}
    study |= {
        "datasets": sorted(names_in("oddbench-100") - DEVELOPED_ON),
        "train_contamination": [share] * (share > 0),
    }
    # A second setting makes a search of the forest, and so gives it held-out rows.
    stored = Stored(out, study | {"methods": {"iforest": {"search": {"n_estimators": [100, 1]}}}}, [])
    for dataset in dict.fromkeys(cell.dataset for cell in stored.cells):
        members, labels = stored.members([cell for cell in stored.cells if cell.dataset == dataset])
        if not members:
            continue
        members, labels = with_known(members[:-1], labels, 10)
        found = {"no head start": blend_precision(members, labels, 0)}
        for count in (0, 1, 3, 10):
            fewer = [own | {"validation": own["validation"][:count]} for own in members]
            ahead_by = head_start(find_method("mcm-auto").head_start, count)
            found[f"{count} known"] = blend_precision(fewer, labels, count, ahead_by)
        yield {
            name: value - average_precision_score(labels, members[0]["test"]) for name, value in found.items()
        }


def portfolio(out: str) -> None:
    for share in (0.0, 0.05):
        gains = pd.DataFrame(portfolio_gains(out, share))
        print(f"{share:.0%} anomalies among the training rows, {len(gains)} datasets")
        print(gains.apply(with_interval).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["searches", "portfolio"])
    parser.add_argument("store")
    arguments = parser.parse_args()
    {"searches": searches, "portfolio": portfolio}[arguments.part](arguments.store)
