"""Gives an ensemble its result, from the stored scores of its members."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from sweeps.execution.metrics import with_metrics
from sweeps.execution.results import identified
from sweeps.fits import Fit
from sweeps.store.schema import Delivery, Result
from sweeps.store.store import Store


def averaged(ensembles: Iterable[Fit], store: Store) -> Delivery:
    contents = store.read()
    stored = contents.fits.set_index("key")
    score_vectors = lru_cache(maxsize=16)(store.score_vectors)  # One part holds the scores of many fits.
    delivery = Delivery()
    for fit in ensembles:
        members = stored.loc[fit.params["members"]]
        if (members["status"] != "ok").any():
            delivery.results.append(_without_scores(fit, members))
            continue
        split = store.split_rows(fit.split.key)
        n_test = len(split.labels("test"))
        vectors = [score_vectors(contents.parts[key])[key] for key in members.index]
        mean = np.mean([_standardised(vector, n_test) for vector in vectors], axis=0)
        result = replace(
            identified(fit, "ok"),
            fit_seconds=members["fit_seconds"].sum(),
            score_seconds=members["score_seconds"].sum(),
        )
        delivery.results.append(with_metrics(result, split.labels("test"), split.scores_by_role(mean)))
        delivery.scores[fit.key] = mean
    return delivery


def _standardised(vector: np.ndarray, n_test: int) -> np.ndarray:
    """To a mean of 0 and a standard deviation of 1 on the test rows, which come first. It needs no label."""
    vector = vector / (np.abs(vector).max() or 1)  # Or the squares of huge scores would overflow
    test_scores = vector[:n_test]
    return (vector - test_scores.mean()) / (test_scores.std() or 1)


def _without_scores(fit: Fit, members: pd.DataFrame) -> Result:
    unsound = members[members["status"] != "ok"].iloc[0]
    error = f"its member {unsound['method']} has no scores: {unsound['error']}"
    return replace(identified(fit, unsound["status"]), error=error)
