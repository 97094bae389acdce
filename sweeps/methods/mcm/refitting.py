"""Fits the `mcm` package's own detectors on a task's rows, so that they can be saved."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sweeps.methods.base import Task
from sweeps.methods.isolation import STOCK_ARITHMETIC

if TYPE_CHECKING:
    from sweeps.data.sources import Dataset


def fit_with_column_names(estimator: Any, task: Task, dataset: "Dataset") -> Any:
    """Where the dataset names its columns, so does the model."""
    with STOCK_ARITHMETIC.in_force():
        return estimator.fit(_named_rows(task, dataset))


def _named_rows(task: Task, dataset: "Dataset") -> pd.DataFrame | np.ndarray:
    if isinstance(dataset.features, pd.DataFrame):
        return dataset.features.iloc[task.split.train.ids[task.training_sample()]]
    rows = task.training_rows()
    if len(set(dataset.names)) == rows.shape[1]:
        return pd.DataFrame(rows, columns=dataset.names)
    return rows
