"""Trains what a study chose again, this time to keep it. The rows are the same, so its metrics still hold."""

from typing import Any

import numpy as np
import pandas as pd

from mcm.detectors.base import Detector
from mcm.detectors.blend import ESTIMATORS, Blend, detector_of
from mcm.errors import InputError
from mcm.hardware import resolve_device
from mcm.tables.options import TableOptions
from mcm.tables.parsing import parse_new_table
from sweeps.data.sources import Dataset
from sweeps.data.splits import make_split
from sweeps.execution.winner import Winner
from sweeps.fits import Fit
from sweeps.methods.base import Task
from sweeps.methods.isolation import STOCK_ARITHMETIC
from sweeps.methods.refitted import Chosen, RefittedDetector, refitted
from sweeps.values import Params

_ENOUGH_HELD_OUT = 500  # With fewer, folds of the training rows help to set a blend's threshold.


def refit(winner: Winner, data_dir: str | None, device: str) -> Detector | RefittedDetector:
    """MCM and AutoMCM come as themselves. Any other method keeps the object that its library fitted."""
    described = [member.method.as_member(member.setting.params) for member in winner.members]
    if all(own and own["method"] in ESTIMATORS for own in described):
        return refit_to_save(winner, data_dir, device)
    split = make_split(winner.load(data_dir), winner.split)
    chosen = [
        Chosen(own.method, Task(Fit(winner.split, own.setting), split), own.weight) for own in winner.members
    ]
    return refitted(chosen, _device(winner, device))


def refit_to_save(winner: Winner, data_dir: str | None, device: str) -> Detector:
    members: list[Params] = []
    for member in winner.members:
        described = member.method.as_member(member.setting.params)
        if described is None:
            raise InputError(
                f"{member.method.name} has no model file. In Python, sweeps.refit gives you the detector."
            )
        members.append(described | {"weight": member.weight})
    dataset = winner.load(data_dir)
    split = make_split(dataset, winner.split)
    options: dict[str, Any] = {"random_state": winner.split.seed, "device": _device(winner, device)}
    if len(members) == 1:
        sample = Task(Fit(winner.split, winner.members[0].setting), split).training_sample()
        members[0]["params"]["max_train_rows"] = 0
        return _fitted(detector_of(members, **options), dataset, split.train.ids[sample])
    held_out = split.scored["held-out"].ids
    calibration = "training" if len(held_out) >= _ENOUGH_HELD_OUT else "held-out"
    model = Blend(members=members, calibration=calibration, **options)
    _fitted(model, dataset, split.train.ids)
    return model.calibrate(_rows(dataset, held_out))


def _device(winner: Winner, asked: str) -> str:
    return resolve_device(asked if any(member.method.uses_gpu for member in winner.members) else "cpu")


def _fitted(model: Detector, dataset: Dataset, ids: np.ndarray) -> Detector:
    """It reads cells as the study read them."""
    rows = _rows(dataset, ids)
    with STOCK_ARITHMETIC.in_force():
        if isinstance(dataset.features, pd.DataFrame):
            return model.fit_parsed(*parse_new_table(rows, TableOptions(), dataset.notation))
        return model.fit(rows)


def _rows(dataset: Dataset, ids: np.ndarray) -> pd.DataFrame | np.ndarray:
    """Where the dataset names its columns, so does the model."""
    if isinstance(dataset.features, pd.DataFrame):
        return dataset.features.iloc[ids]
    rows = dataset.features[ids]
    return pd.DataFrame(rows, columns=dataset.names) if len(set(dataset.names)) == rows.shape[1] else rows
