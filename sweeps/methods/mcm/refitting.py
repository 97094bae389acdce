"""Fits the `mcm` package's own detectors on a task's rows, so that they can be saved."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcm.tables.options import TableOptions
from mcm.tables.parsing import parse_new_table
from sweeps.methods.base import Task
from sweeps.methods.isolation import STOCK_ARITHMETIC

if TYPE_CHECKING:
    from sweeps.data.sources import Dataset


def fit_with_column_names(estimator: Any, task: Task, dataset: "Dataset") -> Any:
    """Where the dataset names its columns, so does the model. It reads cells as the study read them."""
    with STOCK_ARITHMETIC.in_force():
        if not isinstance(dataset.features, pd.DataFrame):
            return estimator.fit(_named(task.training_rows(), dataset.names))
        rows = dataset.features.iloc[task.split.train.ids[task.training_sample()]]
        return estimator.fit_parsed(*parse_new_table(rows, TableOptions(), dataset.notation))


def _named(rows: np.ndarray, names: tuple[str, ...]) -> pd.DataFrame | np.ndarray:
    return pd.DataFrame(rows, columns=names) if len(set(names)) == rows.shape[1] else rows
