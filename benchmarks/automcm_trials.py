"""What automcm.py measures on one dataset. The comparisons return AUC-PR by detector."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score

from mcm import MCM, AutoMCM
from mcm.detectors.bulk import Bulk
from mcm.table_commands import check_file
from mcm.tables.options import TableOptions
from sweeps.data.splits import Split
from sweeps.methods.registry import find_method

MOST_TRAINING_NORMALS = 1_500
MOST_TABLE_NORMALS = 2_000
MOST_SCORED_ROWS = 6_000

Figures = dict[str, float]


def method_scores(name: str, train: np.ndarray, scored: np.ndarray, **params: int) -> np.ndarray:
    method = find_method(name)
    return method.fit_unscaled(train, method.defaults("fair") | params, 0, "cpu").scorer(scored)


def by_choice_of_clean(train: np.ndarray, scored: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """The three choices share their neighbours and their bulk, so one training gives them all."""
    ensemble = AutoMCM(device="cpu").train(train, seed)
    local, remote = ensemble.votes(scored).mean(axis=1), ensemble.bulk.scores(scored)
    plain_bulk = Bulk(**{name: values for name, values in ensemble.bulk.arrays.items() if name != "reliance"})
    return {
        "AutoMCM": ensemble.bulk.blend(local, remote).sum(axis=1),
        "clean=True": local,
        "clean=False": plain_bulk.blend(local, remote[:, : len(Bulk.members)]).sum(axis=1),
    }


def robust_rivals(train: np.ndarray, scored: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """The detectors to beat when the training rows hold anomalies."""
    tenth = max(1, len(train) // 10)
    return {
        "iforest": -IsolationForest(random_state=seed).fit(train).score_samples(scored),
        "wide knn-scaled": method_scores("knn-scaled", train, scored, n_neighbors=tenth),
        "wide knn": method_scores("knn", train, scored, n_neighbors=tenth),
    }


def precisions(labels: np.ndarray, scores: dict[str, np.ndarray]) -> Figures:
    return {name: average_precision_score(labels, each) for name, each in scores.items()}


def clean(split: Split, with_networks: bool) -> Figures:
    """The dataset's own split, with all its training rows."""
    train, test = split.train.features, split.scored["test"]
    scores = by_choice_of_clean(train, test.features, seed=0)
    for rival in ("knn", "knn-scaled"):
        scores[rival] = method_scores(rival, train, test.features)
    if with_networks:
        networks = AutoMCM(members="networks", device="cpu").train(train, seed=0)
        scores["members=networks"] = networks.score(test.features)
    return precisions(test.labels, scores)


def _shuffled_classes(split: Split, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The normal rows and the anomalies, from both sides of the split."""
    test = split.scored["test"]
    normals = np.vstack([split.train.features, test.features[test.labels == 0]])
    return generator.permutation(normals), generator.permutation(test.features[test.labels == 1])


def _mixed(
    normals: np.ndarray, anomalies: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows in random order, and their labels."""
    labels = np.repeat([0, 1], [len(normals), len(anomalies)])
    order = generator.permutation(len(labels))
    return np.vstack([normals, anomalies])[order], labels[order]


def _most_anomalies(n_normals: int, dirt: float) -> int:
    return int(n_normals * dirt / (1 - dirt))


def dirty(split: Split, dirt: float, seed: int) -> Figures:
    """Half the normal rows train, and with them half the anomalies, up to `dirt`. The rest is scored."""
    generator = np.random.default_rng(seed)
    normals, anomalies = _shuffled_classes(split, generator)
    n_normals = min(len(normals) // 2, MOST_TRAINING_NORMALS)
    n_anomalies = min(len(anomalies) // 2, _most_anomalies(n_normals, dirt))
    train, _ = _mixed(normals[:n_normals], anomalies[:n_anomalies], generator)
    n_scored_normals = min(len(normals) - n_normals, MOST_SCORED_ROWS)
    # Long tables are thinned so that the anomalies keep their share.
    kept_share = n_scored_normals / (len(normals) - n_normals)
    n_scored_anomalies = max(1, round(kept_share * (len(anomalies) - n_anomalies)))
    scored, labels = _mixed(
        normals[n_normals:][:n_scored_normals], anomalies[n_anomalies:][:n_scored_anomalies], generator
    )
    return precisions(labels, by_choice_of_clean(train, scored, seed) | robust_rivals(train, scored, seed))


def flagged(split: Split) -> Figures:
    """The share of up to 1,000 fresh normal rows that each detector flags, after a fit on up to 300."""
    normals, _ = _shuffled_classes(split, np.random.default_rng(0))
    train, fresh = np.split(normals[:1_300], [min(300, len(normals) // 2)])
    small_mcm = MCM(n_masks=3, hidden=64, latent=32, epochs=100, lr=0.005, precision="fp32", device="cpu")
    shares = {}
    for model in (AutoMCM(), small_mcm):
        with warnings.catch_warnings(action="ignore"):
            scores = model.fit(train).decision_function(fresh)
            for asked in (0.01, 0.1):
                threshold = model.set_contamination(asked).threshold_
                shares[f"{type(model).__name__} {asked:.0%}"] = np.mean(scores > threshold)
    return shares


def checked_scores(table: pd.DataFrame, model: AutoMCM) -> np.ndarray:
    """The scores that `mcm check` gives the table as a CSV file."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "table.csv")
        table.to_csv(path, index=False)
        found = check_file(model, path, TableOptions(), id_column=None, label=None, explain=0)
    return found.rows["score"].to_numpy()


def whole(split: Split, dirt: float, seed: int) -> Figures:
    """One table with up to `dirt` anomalies, every row of which is scored."""
    generator = np.random.default_rng(seed)
    normals, anomalies = _shuffled_classes(split, generator)
    normals = normals[:MOST_TABLE_NORMALS]
    rows, labels = _mixed(normals, anomalies[: _most_anomalies(len(normals), dirt)], generator)
    table = pd.DataFrame(rows).add_prefix("c")
    scores = {
        "AutoMCM": checked_scores(table, AutoMCM(clean=False, random_state=seed)),
        **robust_rivals(rows, rows, seed),
    }
    return precisions(labels, scores)
