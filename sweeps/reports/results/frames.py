"""A study's results as frames. Every table and figure is a function of these."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from sweeps.reports.results.fits import Fits
from sweeps.reports.results.published import printed_values
from sweeps.reports.results.study import Study, keys_of, scene_of, with_share
from sweeps.store.records import Cell
from sweeps.store.selection import CRITERIA, Selection, merit, needs_held_out_rows
from sweeps.values import from_json, to_json, value_text

UNTUNED = "untuned"  # Like a rule: one setting for all datasets
Artifacts = dict[str, dict[str, np.ndarray]]  # By key and name
_OF_A_STAGE = ["method", "dataset", "anomaly_type", "train_contamination", "setting"]


@dataclass(frozen=True, eq=False)
class Results:
    """`chosen` has a row for each cell and seed, in the order of `cells`, also where the fit is missing.

    A cell of an earlier run may have only the first seeds. Its other rows are empty, and not `is_planned`.
    """

    study: Study
    cells: list[Cell]
    chosen: pd.DataFrame
    artifacts: Artifacts
    _fits: Fits
    other_seeds: dict[str, list[int]] = field(default_factory=dict)  # Of studies that share fits with it

    @property
    def seeds(self) -> list[int]:
        return self.study.record.seeds

    def seeds_of(self, cell: Cell) -> list[int]:
        return self.seeds[: len(cell.keys) or None]

    @cached_property
    def fewer_seeds(self) -> dict[tuple[int, ...], list[str]]:
        """By their seeds: the datasets that have fewer than the study."""
        found = defaultdict(list)
        for dataset, seeds in {cell.dataset: self.seeds_of(cell) for cell in self.cells if cell.keys}.items():
            if seeds != self.seeds:
                found[tuple(seeds)].append(self.study.label(dataset))
        return dict(found)

    @cached_property
    def columns(self) -> list[str]:
        return list(self.methods)

    @cached_property
    def datasets(self) -> list[str]:
        used = {cell.dataset for cell in self.cells}
        return [name for name in self.study.record.datasets if name in used]

    @cached_property
    def rows(self) -> list[str]:
        """The names of a table's rows: each dataset under each scenario."""
        datasets = dict(zip(self.of_cells("row"), self.of_cells("dataset"), strict=True))
        return sorted(datasets, key=lambda row: self.datasets.index(datasets[row]))

    @cached_property
    def by_cell(self) -> list[Any]:
        """A row for each cell, with what its seeds have in common and the facts of its first."""
        names = ["dataset", "row", "column", "problem", "warning", "cap", "key", "precision", "split_key"]
        firsts = self.chosen[names].iloc[:: len(self.seeds)].reset_index(drop=True)
        return list(firsts.assign(cell=self.cells).itertuples())

    @cached_property
    def methods(self) -> dict[str, str]:
        """By column."""
        return {cell.column: cell.method for cell in self.cells}

    def if_complete(self, name: str) -> np.ndarray:
        """As `by_seed`, with NaN for all seeds of a cell that is incomplete or lacks one value.

        A cell's mean stands in for the seeds that it was not run with, so that every dataset weighs the same.
        """
        values, is_planned = self.by_seed(name), self.by_seed("is_planned")
        values = np.where(is_planned, values, values.mean(axis=1, where=is_planned, keepdims=True))
        is_complete = np.isfinite(values).all(axis=1) & [not own.problem for own in self.by_cell]
        return np.where(is_complete[:, None], values, np.nan)

    def lacks(self, name: str) -> pd.DataFrame:
        """As (cells, seeds): where a planned fit has no such value."""
        return pd.DataFrame(np.isnan(self.by_seed(name)) & self.by_seed("is_planned"))

    def by_seed(self, name: str) -> np.ndarray:
        """A column of `chosen` as (cells, seeds)."""
        return self.chosen[name].to_numpy().reshape(len(self.cells), len(self.seeds))

    def of_cells(self, name: str) -> list[Any]:
        """A column of `chosen` that is the same for all seeds."""
        return self.chosen[name].tolist()[:: len(self.seeds)]

    def where(self, is_kept: Callable[[Cell], bool]) -> "Results":
        kept = [is_kept(cell) for cell in self.cells]
        if all(kept):
            return self
        cells = [cell for cell, keep in zip(self.cells, kept, strict=True) if keep]
        return replace(self, cells=cells, chosen=self.chosen[np.repeat(kept, len(self.seeds))])

    def only(self, columns: Collection[str]) -> "Results":
        """With just these columns, if any of them ran."""
        return (
            self if set(columns).isdisjoint(self.columns) else self.where(lambda cell: cell.column in columns)
        )

    @cached_property
    def by_share(self) -> dict[float | None, "Results"]:
        """For each share of contamination, lowest first. A study without any has the share None."""
        shares = sorted({cell.train_contamination for cell in self.cells}, key=lambda share: share or 0)
        return {share: self._at(share) for share in shares}

    def _at(self, share: float | None) -> "Results":
        return self.where(lambda cell: cell.train_contamination == share)

    def under(self, rule: str) -> "Results":
        """The same cells, had another rule chosen their fits."""
        return replace(self, chosen=_chosen(self.study, self.cells, self._fits, rule))

    def best_setting(self, column: str) -> dict[str, Any]:
        """The searched values with the best mean on all datasets: what `transfer` takes to a new one."""
        cells = [cell for cell in self.cells if cell.column == column and cell.keys]
        pick = Selection(self.study.whole, self._fits.scorecards).best_elsewhere(cells[0], without=None)
        setting: dict[str, Any] = next(
            filter(None, (self._fits.setting.get(cell.keys[0][pick]) for cell in cells)), {}
        )
        return {name: setting[name] for name in cells[0].searched if name in setting}

    def blend_text(self, cell: Cell, keys: Sequence[str]) -> str:
        """Each member's mean weight in these fits, and what sets it apart. Empty if none is a blend."""
        fits = self._fits
        if not any(key in fits.weights for key in keys):
            return ""
        searched = {name for own in self.study.trained_cells(cell) for name in own.searched}
        totals: dict[str, float] = defaultdict(float)
        for key in keys:
            for member, weight in fits.weights.get(key, {key: 1.0}).items():
                values = fits.setting.get(member, {}).items()
                words = [f"{name}={value_text(value)}" for name, value in values if name in searched]
                method = [fits.method.get(member, "")] if cell.members else []
                totals[" ".join(method + words)] += weight / len(keys)
        heaviest_first = sorted(totals, key=totals.__getitem__, reverse=True)
        return "; ".join(f"{totals[name]:.0%} {name}" for name in heaviest_first)

    def went_by_old_probes(self, cell: Cell) -> bool:
        rule = self.study.rule_of(cell)
        by_probes = needs_held_out_rows(rule) and (rule != "validation" or rule in cell.blends)
        return by_probes and cell.tried > 1 and self._fits.have_old_probes(keys_of(cell))

    @cached_property
    def statuses(self) -> dict[str, str]:
        """Of every fit behind these cells, chosen or not."""
        keys = {key for cell in self.cells for key in keys_of(cell)}.union(self.study.record.tuning_keys)
        return {key: self._fits.status.get(key, "missing") for key in keys}

    @cached_property
    def settings_tried(self) -> dict[str, list[dict[str, Any]]]:
        """By column: the distinct stored settings of its searches."""
        found: dict[str, dict[int, dict[str, Any]]] = {column: {} for column in self.columns}
        for cell in filter(lambda cell: cell.searched, self.cells):
            settings = filter(None, map(self._fits.setting.get, keys_of(cell)))
            found[cell.column] |= {id(setting): setting for setting in settings}  # Equal ones are one object.
        return {column: list(settings.values()) for column, settings in found.items()}

    @cached_property
    def tried(self) -> pd.DataFrame:
        """A row for each stored setting of a search, with the main metric's mean over its sound seeds."""
        fits, metric, rows = self._fits, self.study.metric.column, []
        stalled = set(fits.frame.index[fits.frame["learned"] == 0])
        for own, chosen in zip(self.by_cell, self.by_seed("key"), strict=True):
            searched, by_setting = own.cell.searched, defaultdict(set)
            chosen = [member for key in chosen for member in fits.weights.get(key, [key])]
            for key in filter(fits.scorecards.get, keys_of(own.cell) if searched else ()):
                setting = {name: value for name, value in fits.setting[key].items() if name in searched}
                by_setting[to_json(setting)].add(key)
            for text, keys in by_setting.items():
                sound = [fits.scorecards[key].value(metric) for key in keys if fits.status[key] == "ok"]
                marks = len(sound) == len(own.cell.keys), bool(keys & stalled), not keys.isdisjoint(chosen)
                rows.append((own.row, own.column, from_json(text), fmean(sound or [math.nan]), *marks))
        names = ["row", "column", "setting", "value", "is_whole", "is_stalled", "is_chosen"]
        return pd.DataFrame(rows, columns=names)

    @cached_property
    def costs(self) -> pd.DataFrame:
        """Seconds of fitting, tuning and scoring by dataset and column, summed over scenarios and seeds.

        An ensemble costs what its members do, and a blend's fitting covers all that it weighed. `transfer`
        costs no tuning, which the other datasets have done.
        """
        study, fits = self.study, self._fits
        selection, stages = Selection(study.whole, fits.scorecards), defaultdict(list)
        stored = [key for key in study.record.tuning_keys if key in fits.status]
        for fit in fits.frame.loc[stored, _OF_A_STAGE].itertuples():
            stages[fit.method, fit.dataset].append(fit)
        chosen: dict[tuple[str, str], set[str]] = defaultdict(set)
        tried: dict[tuple[str, str], set[str]] = defaultdict(set)
        judged: dict[tuple[str, str], set[str]] = defaultdict(set)  # Whose held-out rows were needed
        for cell, keys in zip(self.cells, self.by_seed("key"), strict=True):
            at, is_plain_mean = (cell.dataset, cell.column), cell.members and not cell.blends
            for own in study.trained_cells(cell):
                own_keys = selection.keys(own) if is_plain_mean else keys
                chosen[at].update(own_keys)
                if study.rule_of(own) == "transfer" or (cell.members and own.tried == 1 and not own.tuned_by):
                    continue
                earlier = [fit.Index for fit in stages[own.method, own.dataset] if _led_to(own, fit)]
                weighed = {member for key in own_keys for member in fits.blended(key)}
                tried[at] |= {*keys_of(own), *earlier} - weighed
                if study.was_chosen(own) and needs_held_out_rows(study.rule_of(own)):
                    judged[at] |= {*keys_of(own), *earlier} - weighed

        def total(seconds: dict[str, float], keys: set[str]) -> float:
            return math.fsum(seconds[key] for key in keys if fits.fitting.get(key, math.nan) >= 0)

        rows = []
        for at, keys in chosen.items():
            tuning = total(fits.fitting, tried[at] - keys) + total(fits.choosing, judged[at])
            rows.append((*at, total(fits.fitting, keys), tuning, total(fits.scoring, keys)))
        return pd.DataFrame(rows, columns=["dataset", "column", "fitting", "tuning", "scoring"])


def _led_to(cell: Cell, fit: Any) -> bool:
    """A tuning stage serves all its variants, but a lower rung of halving only its own cell."""
    if cell.tuned_by:
        return cell.tuned_by == "tuning"
    same_type = fit.anomaly_type == cell.anomaly_type or (pd.isna(fit.anomaly_type) and not cell.anomaly_type)
    same_share = np.nan_to_num(fit.train_contamination) == (cell.train_contamination or 0)
    same_axes = all(fit.setting.get(name) == value for name, value in cell.axes.items())
    return cell.tried > 1 and same_type and same_share and same_axes


def _of_the_seeds(count: int, n_seeds: int, state: str) -> str:
    return state if count == n_seeds else f"{count} of {n_seeds} {state}"


def _problem(cell: Cell, keys: list[str], fits: Fits, own_rule: str, rule: str | None) -> str:
    """Why the cell is incomplete, if it is. `rule` is the one that chose, if that is not its own."""
    statuses = [fits.status.get(key, "missing") for key in keys]
    if unsound := [status for status in statuses if status != "ok"]:
        return ", ".join(_of_the_seeds(n, len(keys), status) for status, n in Counter(unsound).items())
    # A choice among too few candidates is provisional, even if the chosen fits are sound.
    is_open = cell.waiting or any(fits.status.get(key, "failed") == "failed" for key in keys_of(cell))
    if (is_open and rule != UNTUNED) or (rule is None and cell.blends.get(own_rule) == []):
        return "search unfinished"
    if rule in ("auto", "label-free", *cell.blends) and cell.tried > 1 and not _can_judge(cell, fits, rule):
        return f"no {rule} choice from these fits"
    # A rule that finds nothing to judge by falls back on the default, which is no choice of its own.
    if (
        rule in CRITERIA
        and cell.tried > 1
        and all(math.isnan(merit(rule, key, fits.scorecards)) for key in keys)
    ):
        return f"no {rule} choice under this protocol"
    return ""


def _can_judge(cell: Cell, fits: Fits, rule: str) -> bool:
    if rule != "label-free":
        return bool(cell.blends.get(rule) or (cell.tuned_by and not cell.blends))
    sound = [fits.scorecards[key] for key in keys_of(cell) if fits.status.get(key) == "ok"]
    return len({fit.has_old_probes for fit in sound}) < 2


def _tighter_caps(rows: np.ndarray, settings: np.ndarray, notes: np.ndarray) -> np.ndarray:
    """Each fit's `max_train_rows` if it got fewer rows than another fit of its table row, and else NaN."""
    caps = pd.Series([setting.get("max_train_rows") for setting in settings], dtype=float)
    caps = caps.replace(0, math.inf)
    is_tighter = caps < caps.groupby(rows).transform("max")
    took_effect = np.array(["(max_train_rows)" in note for note in notes], bool)
    return caps.where(is_tighter & took_effect).to_numpy()


def _chosen(study: Study, cells: list[Cell], fits: Fits, rule: str | None = None) -> pd.DataFrame:
    selection, seeds = Selection(study.whole, fits.scorecards), study.record.seeds
    rows, n_seeds = [], []
    for cell in cells:
        keys = (cell.untuned_keys if rule == UNTUNED else selection.keys(cell, rule)) or [""] * len(seeds)
        row = with_share(scene_of(cell), cell.train_contamination)
        of_the_cell = study.name, cell.dataset, cell.anomaly_type, row, cell.column, cell.entry, cell.method
        problem = _problem(cell, keys, fits, study.rule_of(cell), rule)
        rows += [(*of_the_cell, problem, seed, key) for seed, key in zip_longest(seeds, keys, fillvalue="")]
        n_seeds.append(len(keys))
    names = ["study", "dataset", "anomaly_type", "row", "column", "entry", "method", "problem", "seed", "key"]
    columns = dict(zip(names, np.array(rows, object).reshape(len(rows), len(names)).T, strict=True))
    columns |= fits.rows(columns["key"].tolist(), study.known_metrics.values())
    columns["is_planned"] = np.greater.outer(n_seeds, range(len(seeds))).ravel()
    columns["cap"] = _tighter_caps(columns["row"], columns["setting"], columns["note"])
    stalled = ((columns["learned"] == 0) & (columns["status"] == "ok")).reshape(len(cells), len(seeds))
    counts = zip(stalled.sum(axis=1), n_seeds, strict=True)
    warnings = [_of_the_seeds(n, of_all, "did not learn") if n else "" for n, of_all in counts]
    columns["warning"] = np.repeat(np.array(warnings, object), len(seeds))
    for name in study.known_metrics:
        columns[f"published {name}"] = np.repeat(printed_values(study.block, name, cells), len(seeds))
    # With its type stated, text stays plain objects, which are far quicker to read back than Arrow's.
    return pd.DataFrame({name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()})


def results_of(
    studies: Iterable[Study], fits: pd.DataFrame, artifacts: Callable[[set[str]], Artifacts] = lambda keys: {}
) -> list[Results]:
    """`artifacts` reads the arrays that were stored with these fits."""
    prepared, found = Fits(fits), []
    for study in studies:
        record = study.record
        arrays = artifacts(record.keys()) if record.measure else {}
        found.append(Results(study, record.cells, _chosen(study, record.cells, prepared), arrays, prepared))
    keys = {results: set(results.chosen["key"]) - {""} for results in found}
    for results in found:
        for other in found:
            if set(other.seeds) != set(results.seeds) and not keys[other].isdisjoint(keys[results]):
                results.other_seeds[other.study.title] = other.seeds
    return found


def as_frame(results: Results) -> pd.DataFrame:
    """What `sweeps.results` returns: the stored fits of `chosen`, with a column for each parameter."""
    chosen = results.chosen[results.chosen["status"] != "missing"].reset_index(drop=True)
    first = ["column", "dataset", "seed", "train_contamination", "anomaly_type"]
    first += ["key", "method", "method_version", "status"]
    last = [*results.study.known_metrics, "anomaly_rate", "validation_auc_pr", "probe_auc"]
    last += ["fit_seconds", "score_seconds", "study", "shipped", "device_name", "weights"]
    params = pd.DataFrame(chosen["setting"].tolist())
    params = params.rename(columns=lambda name: f"param_{name}" if name in first + last else name)
    return pd.concat([chosen[first], params, chosen[last]], axis=1).infer_objects()
