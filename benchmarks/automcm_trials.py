"""The three comparisons of automcm.py on one dataset. Each returns figures by name, mostly AUC-PR."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score

from mcm import AutoMCM
from mcm.detectors.bulk import Bulk, clumped_share
from mcm.detectors.neighbours import Neighbours
from mcm.table_commands import check_file
from mcm.tables.options import TableOptions
from sweeps.data.splits import Split
from sweeps.methods.registry import find_method

DIRT = 0.05
MOST_TRAINING_NORMALS = 1_500
MOST_TABLE_NORMALS = 2_000
MOST_SCORED_ROWS = 6_000

Figures = dict[str, float]


def method_scores(name: str, train: np.ndarray, scored: np.ndarray, **params: int) -> np.ndarray:
    method = find_method(name)
    return method.fit_unscaled(train, method.defaults("fair") | params, 0, "cpu").scorer(scored)


def version_2(train: np.ndarray) -> Neighbours:
    """The method's previous version kept more rows, and scaled flags like numbers."""
    rows = np.random.default_rng(0).permutation(train)[: min(16_000, 2**23 // train.shape[1])]
    members = Neighbours(rows, typical=np.ones(1))
    members.typical = np.maximum(members.scores(rows[:1_000]).mean(axis=0), 1e-6)
    return members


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
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model = AutoMCM(random_state=0, device="cpu").fit(train)
    seconds = {"fit seconds": time.process_time() - started}

    votes = model.ensemble_.votes(test.features)
    scores = {
        "AutoMCM": votes.mean(axis=1),
        "knn": method_scores("knn", train, test.features),
        "knn-scaled": method_scores("knn-scaled", train, test.features),
        "version 2": version_2(train).scores(test.features).mean(axis=1),
        "clean=False": AutoMCM(clean=False, device="cpu").train(train, seed=0).score(test.features),
    }
    for _, kinds in model.members_[["scaling", "source"]].items():
        for kind in kinds.unique():
            scores[f"only {kind}"] = votes[:, kinds == kind].mean(axis=1)
    if with_networks:
        started = time.process_time()
        networks = AutoMCM(members="networks", device="cpu").train(train, seed=0)
        seconds["network seconds"] = time.process_time() - started
        scores["members=networks"] = networks.score(test.features)
        scores["members=both"] = np.column_stack([votes, scores["members=networks"]]).mean(axis=1)
    return precisions(test.labels, scores) | seconds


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


def _most_anomalies(n_normals: int) -> int:
    return int(n_normals * DIRT / (1 - DIRT))


def dirty(split: Split, seed: int) -> Figures:
    """Half the normal rows train, and with them half the anomalies, up to 5%. The other rows are scored."""
    generator = np.random.default_rng(seed)
    normals, anomalies = _shuffled_classes(split, generator)
    n_normals = min(len(normals) // 2, MOST_TRAINING_NORMALS)
    n_anomalies = min(len(anomalies) // 2, _most_anomalies(n_normals))
    train, _ = _mixed(normals[:n_normals], anomalies[:n_anomalies], generator)
    n_scored_normals = min(len(normals) - n_normals, MOST_SCORED_ROWS)
    # Long tables are thinned so that the anomalies keep their share.
    kept_share = n_scored_normals / (len(normals) - n_normals)
    n_scored_anomalies = max(1, round(kept_share * (len(anomalies) - n_anomalies)))
    scored, labels = _mixed(
        normals[n_normals:][:n_scored_normals], anomalies[n_anomalies:][:n_scored_anomalies], generator
    )

    ensemble = AutoMCM(clean=False, device="cpu").train(train, seed)
    bulk_votes = ensemble.bulk.scores(scored)
    scores = {"AutoMCM": ensemble.score(scored), **robust_rivals(train, scored, seed)}
    scores["clean=True"] = ensemble.votes(scored).mean(axis=1)
    scores["only the bulk"] = bulk_votes.mean(axis=1)
    for (_, source), votes in zip(Bulk.members, bulk_votes.T, strict=True):
        scores[f"only {source}"] = votes
    warned = {
        "warned if dirty": float(clumped_share(train) > 0),
        "warned if clean": float(clumped_share(normals[:n_normals]) > 0),
    }
    return precisions(labels, scores) | warned


def checked_scores(table: pd.DataFrame, model: AutoMCM) -> np.ndarray:
    """The scores that `mcm check` gives the table as a CSV file."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "table.csv")
        table.to_csv(path, index=False)
        found = check_file(model, path, TableOptions(), id_column=None, label=None, explain=0)
    return found.rows["score"].to_numpy()


def whole(split: Split, seed: int) -> Figures:
    """One table with up to 5% anomalies, every row of which is scored."""
    generator = np.random.default_rng(seed)
    normals, anomalies = _shuffled_classes(split, generator)
    normals = normals[:MOST_TABLE_NORMALS]
    rows, labels = _mixed(normals, anomalies[: _most_anomalies(len(normals))], generator)
    table = pd.DataFrame(rows).add_prefix("c")
    scores = {
        "AutoMCM": checked_scores(table, AutoMCM(clean=False, random_state=seed)),
        **robust_rivals(rows, rows, seed),
        "clean=True": checked_scores(table, AutoMCM(random_state=seed)),
    }
    return precisions(labels, scores)
