"""Fits the `mcm` package's own detectors on a task's rows, so that they can be saved."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from sweeps.methods.base import Task

if TYPE_CHECKING:
    from sweeps.data.sources import Dataset


def fit_with_column_names(estimator: Any, task: Task, dataset: "Dataset") -> Any:
    """Where the dataset names its columns, so does the model."""
    if isinstance(dataset.features, pd.DataFrame):
        return estimator.fit(dataset.features.iloc[task.split.train.ids[task.training_sample()]])
    rows = task.training_rows()
    if len(set(dataset.names)) == rows.shape[1]:
        return estimator.fit(pd.DataFrame(rows, columns=dataset.names))
    return estimator.fit(rows)
