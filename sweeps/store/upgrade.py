"""Turns what older formats stored into the current form, on reading. The files stay as they are.

Format 1 has no F1 and no `report:` block, and a timing's key does not name its hardware.
Formats 1 and 2 write 1.0 as 1, and their run records leave a reader to work the plan out from the study.
Formats 1 to 3 hold the values of secrets, and their detectors saw the test rows sorted by label.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mcm.errors import InputError
from sweeps.fits import Fit
from sweeps.secrets import command_without_secrets, scrubbed, without_secrets
from sweeps.store.f1 import f1_at_n
from sweeps.store.records import BUILT_IN_METRICS, DEFAULT_METRICS, Cell, Metric, RunRecord, StudyRecord
from sweeps.studies.loading import built_in_studies, load_study
from sweeps.values import Params, from_json, has_hidden_type, to_json, untyped_json

FIRST_TYPED_FORMAT = 3
_FIRST_FORMAT_WITHOUT_SECRETS = 4
# The built-in methods' parameters that take real numbers, as they were in formats 1 and 2
_REAL_PARAMETERS = (
    *("lr", "lr_decay", "weight_decay", "diversity_weight", "temperature", "noise", "budget"),
    *("max_features", "nu", "gamma_factor", "epsilon", "alignment_weight", "separation_weight"),
)
_NOT_GIVEN = "<not given>"
_SAW_SORTED_ROWS = "saw the test rows sorted by label, in an older release, and may have gained by that"


def _is_built_in(method: str) -> bool:
    return "." not in method  # A user's is named by its file or its import path.


def upgraded_part(table: pa.Table, version: int) -> pa.Table:
    """A part of `fits/`, with the built-in methods' parameters in their types."""
    if version < _FIRST_FORMAT_WITHOUT_SECRETS:
        table = _with_users_fits_made_safe(table)
    if version >= FIRST_TYPED_FORMAT:
        return table
    methods, texts = table["method"].to_pylist(), table["params"].to_pylist()
    typed = [
        _with_real_numbers(text) if text and _is_built_in(method) else text
        for method, text in zip(methods, texts, strict=True)
    ]
    return table.set_column(table.column_names.index("params"), "params", pa.array(typed, pa.string()))


def _with_users_fits_made_safe(table: pa.Table) -> pa.Table:
    if all(map(_is_built_in, table["method"].unique().to_pylist())):
        return table
    rows = table.to_pylist()
    for row in rows:
        params = without_secrets(from_json(row["params"]))
        row["params"] = to_json(params)
        for name in ("error", "traceback"):
            if row.get(name):
                row[name] = scrubbed(row[name], params)
        if not _is_built_in(row["method"]) and row["auc_pr"] is not None:
            row["note"] = "; ".join(filter(None, [row["note"], _SAW_SORTED_ROWS]))
    return pa.Table.from_pylist(rows, table.schema)


def hide_secrets(run: RunRecord, version: int) -> None:
    """In place."""
    if version >= _FIRST_FORMAT_WITHOUT_SECRETS:
        return
    for record in run.studies:
        run.command = command_without_secrets(run.command, record.overrides)
        record.overrides = without_secrets(record.overrides)
        for entry in record.definition.get("methods", {}).values():
            for role in entry.keys() & {"params", "search", "axes", "variant"}:
                entry[role] = without_secrets(entry[role])
        for cell in record.cells:
            if not _is_built_in(cell.method):
                cell.axes, cell.variant = without_secrets(cell.axes), without_secrets(cell.variant)
                cell.column = scrubbed(cell.column, cell.axes)


@cache
def _with_real_numbers(text: str) -> str:
    params = from_json(text)
    return to_json(params | {name: float(params[name]) for name in _REAL_PARAMETERS if name in params})


def upgrade_contents(
    fits: pd.DataFrame,
    old_runs: list[RunRecord],
    former: "FormerKeys",
    read: Callable[[str], pa.Table | None],
) -> None:
    """Complete the fits and the old runs in place. `read` gives a file of the store, if it is sound."""
    _derive_missing_metrics(fits, read)
    params_by_key = dict(zip(fits["key"].tolist(), fits["params"].tolist(), strict=True))
    for run in old_runs:
        for record in run.studies:
            _upgrade_study(record, params_by_key)
    for row, key in enumerate(params_by_key):
        readings = former.readings(key)
        if len(readings) == 1:  # The run records leave no doubt about its types.
            fits.loc[row, "params"] = to_json(from_json(params_by_key[key]) | readings[0])


def _derive_missing_metrics(fits: pd.DataFrame, read: Callable[[str], pa.Table | None]) -> None:
    """Parts of format 1 hold neither F1 nor the anomaly rate, but their scores give both."""

    @cache
    def test_labels(split_key: str) -> np.ndarray | None:
        split = read(f"splits/{split_key}.parquet")
        return None if split is None else split.filter(pc.field("role") == "test")["label"].to_numpy()

    lacking = fits[fits["auc_pr"].notna() & fits["anomaly_rate"].isna() & fits["split_key"].notna()]
    derived = {}
    for part, group in lacking.groupby("part"):
        table = read(f"scores/{part}.parquet")
        if table is None:
            continue
        vectors = dict(zip(table["key"].to_pylist(), table["scores"], strict=True))
        for row, key, split_key in group[["key", "split_key"]].itertuples():
            labels = test_labels(split_key)
            if labels is not None:
                test_scores = vectors[key].values.to_numpy()[: len(labels)]
                derived[row] = f1_at_n(labels, test_scores), labels.mean()
    if derived:
        fits.loc[list(derived), ["f1", "anomaly_rate"]] = list(derived.values())


def _upgrade_study(record: StudyRecord, params_by_key: dict[str, str]) -> None:
    """Fill in what the planner now writes down itself."""
    definition = record.definition
    record.source = record.name if record.name in built_in_studies() else f"{record.name}.yaml"
    names = definition.get("metrics", DEFAULT_METRICS)
    record.metrics = [BUILT_IN_METRICS.get(name, Metric(name, name, name)) for name in names]
    if "report" in definition:
        record.report = definition["report"]
    elif record.name in built_in_studies():  # Only a built-in study can bear a built-in's name.
        record.report = _built_in_report(record.name)
    for cell in record.cells:
        _upgrade_cell(cell, record, params_by_key)


@cache
def _built_in_report(name: str) -> dict[str, Any]:
    return load_study(name)[1].report.model_dump(mode="json", exclude_defaults=True)


def _upgrade_cell(cell: Cell, record: StudyRecord, params_by_key: dict[str, str]) -> None:
    cell.variant = record.definition.get("methods", {}).get(cell.entry, {}).get("variant", {})
    if cell.tuned_by and not cell.searched:  # The count was its start's.
        cell.tried, cell.start_tried = 1, cell.tried
    elif cell.keys and len(cell.keys[0]) == cell.tried:  # Optuna could suggest a setting twice.
        cell.tried = max(len(set(by_seed)) for by_seed in cell.keys)
    if cell.searched and not cell.tuned_by:
        cell.sampler = record.definition.get("sampler", "grid")
    if cell.tuned_by == "published":
        cell.start_sets = ["lr", "diversity_weight", "n_masks", "epochs", "batch_size"]
    elif cell.tuned_by and cell.method == "mcm":
        cell.start_sets = ["lr", "diversity_weight"]
    cell.overrides = [key for key in record.overrides if _took_effect(key, cell, record, params_by_key)]
    cell.setup = record.setup_of(cell)


def _took_effect(override: str, cell: Cell, record: StudyRecord, params_by_key: dict[str, str]) -> bool:
    """An axis or a variant outranks `--set`, and a bare key is not for every method."""
    owner, _, name = override.rpartition(".")
    if name in cell.axes or name in cell.variant:
        return False
    if owner:
        class_name = cell.method.replace(":", ".").rpartition(".")[2]
        return owner.lower() in (cell.entry.lower(), cell.method.lower(), class_name.lower())
    stored = [params_by_key[key] for by_seed in cell.keys for key in by_seed if params_by_key.get(key)]
    values = [params[name] for params in map(from_json, set(stored)) if name in params]
    return bool(values) and all(value in record.overrides[override] for value in values)


class FormerKeys:
    """Finds the fits that an older format stored under another key than they would get today."""

    def __init__(self, fits: pd.DataFrame, untyped_keys: set[str], old_runs: list[RunRecord]) -> None:
        self._fits, self._untyped_keys, self._old_runs = fits, untyped_keys, old_runs

    def stored_as(self, fit: Fit) -> Fit:
        """The fit under its former key, if what is stored there is certainly this fit. Otherwise itself."""
        if fit.timed_on:
            *others, hardware = fit.marks
            unnamed = replace(fit, marks=tuple(others))
            if self._timed_on.get(unnamed.key) == hardware:
                return unnamed
        return fit

    def retyped(self, key: str, params: Params, defaults: Params) -> Params:
        """A fit's stored parameters, in the types that its detector got."""
        readings = self.readings(key)
        if not readings:
            return params
        if len(readings) > 1:
            raise InputError(
                "This fit was stored in a format that wrote 1.0 as 1, and its study tried both. "
                "Run that study again."
            )
        at_default = {
            name: value for name, value in defaults.items() if params.get(name, _NOT_GIVEN) == value
        }
        return params | at_default | readings[0]

    def readings(self, key: str) -> list[Params]:
        """Each way in which the values of an old fit of a user's method may have been typed.

        The run records kept the types. A value that was not given is left out, as it was the default.
        """
        if key not in self._untyped_params:
            return []
        stored = from_json(self._untyped_params[key])
        choices = {}
        for name, value in stored.items():
            if not has_hidden_type(value):
                choices[name] = {to_json(value)}
                continue
            choices[name] = set()
            for given in self._given_by_key.get(key, ()):
                choices[name] |= set(_spellings(value, given.get(name, []))) or {_NOT_GIVEN}
        return [
            {name: from_json(text) for name, text in zip(choices, texts, strict=True) if text != _NOT_GIVEN}
            for texts in product(*map(sorted, choices.values()))
        ]

    @cached_property
    def _timed_on(self) -> dict[str, str]:
        fits = self._fits
        timings = fits[fits["measure"].notna() & (fits["status"] == "ok")]
        return dict(zip(timings["key"], timings["device_name"], strict=True))

    @cached_property
    def _untyped_params(self) -> dict[str, str]:
        fits = self._fits
        old = fits[fits["key"].isin(self._untyped_keys) & (fits["status"] != "failed")]
        return {
            key: params
            for key, method, params in zip(old["key"], old["method"], old["params"], strict=True)
            if not _is_built_in(method)
        }

    @cached_property
    def _given_by_key(self) -> dict[str, list[dict[str, list[Any]]]]:
        """For each cell that planned a key: the values that were typed for it, by parameter."""
        found: dict[str, list[dict[str, list[Any]]]] = {}
        for run in self._old_runs:
            everywhere = [(record, cell) for record in run.studies for cell in record.cells]
            anywhere_in_run = _given(everywhere)
            for record in run.studies:
                for key in record.tuning_keys:
                    found.setdefault(key, []).append(anywhere_in_run)
                for cell in record.cells:
                    given = anywhere_in_run if cell.tuned_by else _given([(record, cell)])
                    for key in {key for by_seed in cell.keys for key in by_seed}:
                        found.setdefault(key, []).append(given)
        return found


def _given(cells: list[tuple[StudyRecord, Cell]]) -> dict[str, list[Any]]:
    """By parameter: the values and ranges that the cells of users' methods were given."""
    given: dict[str, list[Any]] = {}
    for record, cell in cells:
        if _is_built_in(cell.method):
            continue
        entry = record.definition.get("methods", {}).get(cell.entry, {})
        own = {name: [value] for name, value in entry.get("params", {}).items()}
        for name, values in entry.get("search", {}).items():
            own[name] = values if isinstance(values, list) else [_OldRange(values.get("whole", False))]
        for key in cell.overrides:
            own[key.rpartition(".")[2]] = record.overrides[key]
        own |= {name: [value] for name, value in (cell.variant | cell.axes).items()}
        for name, values in own.items():
            given.setdefault(name, []).extend(values)
    return given


class _OldRange:
    def __init__(self, whole: bool) -> None:
        self.number_type = int if whole else float


def _spellings(stored: Any, given: list[Any]) -> Iterator[str]:
    for value in given:
        if isinstance(value, _OldRange):
            if isinstance(stored, int):
                yield to_json(value.number_type(stored))
        elif untyped_json(value) == untyped_json(stored):
            yield to_json(value)
