"""Gives blends and ensembles their results, from the stored scores of their members."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from mcm.detectors.tails import Tail
from sweeps.execution.metrics import with_metrics
from sweeps.execution.results import identified
from sweeps.execution.weights import member_merits, weights_of
from sweeps.fits import Fit
from sweeps.store.schema import Delivery, Result, SplitRows
from sweeps.store.store import Store


def combined(fits: Iterable[Fit], store: Store) -> Delivery:
    contents = store.read()
    stored = contents.fits.set_index("key")
    score_vectors = lru_cache(maxsize=16)(store.score_vectors)  # One part holds the scores of many fits.
    split_rows = lru_cache(maxsize=16)(store.split_rows)
    delivery = Delivery()
    for fit in fits:
        members = stored.loc[fit.params["members"]]
        if (members["status"] != "ok").any():
            delivery.results.append(_without_scores(fit, members))
            continue
        split = split_rows(fit.split.key)
        vectors = [score_vectors(contents.parts[key])[key] for key in members.index]
        combine = _blend if "rule" in fit.params else _mean
        result, vector = combine(fit, members, vectors, split)
        test_labels = split.labels("test") if "test" in split.by_role else None
        delivery.results.append(with_metrics(result, test_labels, split.scores_by_role(vector)))
        delivery.scores[fit.key] = vector
    return delivery


def _blend(
    fit: Fit, members: pd.DataFrame, vectors: list[np.ndarray], split: SplitRows
) -> tuple[Result, np.ndarray]:
    by_role = [split.scores_by_role(vector) for vector in vectors]
    weights = weights_of(member_merits(by_role, with_labels=fit.params["rule"] == "validation"))

    kept = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    vector = np.sum([weights[at] * Tail.fit(by_role[at]["held-out"])(vectors[at]) for at in kept], axis=0)
    counted = members.iloc[kept]
    result = replace(
        identified(fit, "ok"),
        weights=json.dumps(dict(zip(counted.index, weights[kept], strict=True))),
        fit_seconds=members["fit_seconds"].sum() + members["choice_seconds"].sum(),  # Of those left out too
        score_seconds=counted["score_seconds"].sum(),
        note="; ".join(counted["note"].dropna().str.split("; ").explode().unique()) or None,
        device=counted["device"].iloc[0],
        device_name=counted["device_name"].iloc[0],
    )
    return result, vector


def _mean(
    fit: Fit, members: pd.DataFrame, vectors: list[np.ndarray], split: SplitRows
) -> tuple[Result, np.ndarray]:
    """Of the test rows alone, which come first. The members need not have any other rows in common."""
    n_test = len(split.labels("test"))
    result = replace(
        identified(fit, "ok"),
        fit_seconds=members["fit_seconds"].sum(),
        score_seconds=members["score_seconds"].sum(),
    )
    return result, np.mean([_standardised(vector[:n_test]) for vector in vectors], axis=0)


def _standardised(scores: np.ndarray) -> np.ndarray:
    scores = scores / (np.abs(scores).max() or 1)  # Or the squares of huge scores would overflow
    return (scores - scores.mean()) / (scores.std() or 1)


def _without_scores(fit: Fit, members: pd.DataFrame) -> Result:
    unsound = members[members["status"] != "ok"].iloc[0]
    error = f"its member {unsound['method']} has no scores: {unsound['error']}"
    return replace(identified(fit, unsound["status"]), error=error)
