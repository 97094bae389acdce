"""Whether each study's claim holds, and on how much evidence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from sweeps.data.sources import catalogue
from sweeps.reports.matrix import Measured
from sweeps.reports.naming import CLAIMS
from sweeps.reports.published import printed_for
from sweeps.reports.statistics import FEWEST_DATASETS, Pair, compare_pair
from sweeps.reports.table import DECIMALS, NO_VALUE, Row, Table, Value, counted, positions
from sweeps.reports.tables.reproduction import Controls
from sweeps.reports.view import UNTUNED, StudyView
from sweeps.studies.report_block import METRICS, Claim

NOT_RUN, TOO_FEW = "not run", "too few datasets"
_OUTCOMES = {1: ("holds", "ahead"), 0: ("tie", "level"), -1: ("fails", "behind")}


@dataclass(frozen=True)
class Standing:
    """The claimed column against its closest rival, by their means."""

    verdict: str = NOT_RUN
    text: str = NOT_RUN
    own: float = math.nan
    rival: str = ""
    rivals_mean: float = math.nan


@dataclass(frozen=True)
class Judged:
    view: StudyView
    claim: Claim
    values: pd.DataFrame  # Rows by columns: what the claim compares
    coverage: str
    claimed_datasets: int
    as_run: Standing
    untuned: Standing
    published: Standing
    control: float

    @property
    def pair(self) -> Pair | None:
        """Against the closest rival. Scenarios on one dataset are not independent, so they get no p-value."""
        if not self.as_run.rival:
            return None
        pair = compare_pair(self.values, self.claim.column, self.as_run.rival)
        return pair if len(self.values) <= len(self.view.record.datasets) else replace(pair, p=math.nan)


def _standing(view: StudyView, values: pd.DataFrame, leader: str, *, enough: bool) -> Standing:
    means = values.mean(skipna=False).round(DECIMALS)
    rivals = means.drop(leader, errors="ignore")
    if leader not in means or rivals.empty or means.isna().any():
        return Standing()
    own, best, rival = means[leader], rivals.max(), rivals.idxmax()
    verdict, side = _OUTCOMES[int(own > best) - int(own < best)]
    text = (
        f"{verdict if enough else f'{TOO_FEW}, {side}'}: {own:z.4f} against {best:z.4f} ({view.label(rival)})"
    )
    return Standing(verdict if enough else TOO_FEW, text, own, rival, best)


def _compared(
    view: StudyView, claim: Claim, rule: str | None, number: Callable[[Measured], float]
) -> pd.DataFrame:
    """By row and column; NaN where incomplete."""
    items = view.measured(rule)

    def grid(chosen: list[Measured], row: Callable[[Measured], str]) -> pd.DataFrame:
        cells = {(row(item), item.cell.column): math.nan if item.problem else number(item) for item in chosen}
        return pd.Series(cells, dtype=float).unstack(sort=False)

    if claim.by == "mean":
        return grid(items, lambda item: item.row)
    ratios = sorted(item.cell.train_contamination or 0 for item in items)
    lowest, highest = (
        grid(
            [item for item in items if (item.cell.train_contamination or 0) == ratio], lambda item: item.scene
        )
        for ratio in (ratios[0], ratios[-1])
    )
    return highest - lowest if ratios[0] < ratios[-1] else highest * math.nan


def _claimed_datasets(view: StudyView, claim: Claim) -> set[str]:
    names = set()
    for name in claim.datasets or [*view.record.datasets, *view.record.missing_datasets]:
        names |= {source.name for source in catalogue().values() if name in source.suites} or {name}
    return names


def judge(whole: StudyView, claim: Claim, controls: Controls) -> Judged:
    view, metric = whole.without_controls(), whole.main_metric

    def published(item: Measured) -> float:
        found = printed_for(view.block, metric, item.cell)
        return found.value if found else math.nan

    def ours(item: Measured) -> float:
        return item.value(metric).number

    values = _compared(view, claim, None, ours).dropna(axis=1, how="all").dropna()
    values = values if len(values.columns) else values.iloc[:0]  # Rows without a result do not count.
    untuned, paper, control = (
        _compared(view, claim, rule, number).reindex_like(values)
        for rule, number in (
            (UNTUNED, ours),
            (None, published),
            (None, lambda item: controls.beside(whole, item, metric).number),
        )
    )
    paper = paper.dropna(axis=1, how="all")  # A user's own method has no published cells.
    ran = {item.cell.dataset for item in view.measured() if {item.row, item.scene} & set(values.index)}
    claimed = _claimed_datasets(view, claim)
    n_rivals = len(values.columns.difference([claim.column]))
    coverage = (
        f"{len(ran & claimed)} of {counted(len(claimed), 'dataset')}"
        + f" and {counted(len(ran - claimed), 'other')}" * bool(ran - claimed)
        + (
            f", {n_rivals} of " + counted(claim.rivals, "rival")
            if claim.rivals and n_rivals < claim.rivals
            else ""
        )
    )
    enough = len(ran & claimed) >= min(FEWEST_DATASETS, len(claimed))
    as_run, one_setting, in_print = (
        _standing(view, found, claim.column, enough=enough) for found in (values, untuned, paper)
    )
    control_mean = control[claim.column].mean(skipna=False) if claim.column in control else math.nan
    return Judged(view, claim, values, coverage, len(claimed), as_run, one_setting, in_print, control_mean)


def _untuned_note(judged: Judged) -> str:
    """Names the one setting by the values in which it differs from the chosen ones."""
    view = judged.view
    differing: dict[str, None] = {}
    if judged.untuned.verdict == NOT_RUN:
        return "The untuned fits are not all in the store."
    for item in view.measured():
        for chosen, untuned in zip(item.keys, item.cell.untuned_keys, strict=False):
            params = view.stored.params(chosen)
            differing |= {
                f"{name}={value}": None
                for name, value in view.stored.params(untuned).items()
                if item.cell.column == judged.claim.column and params.get(name) != value
            }
    return f"Untuned, {view.label(judged.claim.column)} has {', '.join(differing) or 'the same setting'}."


def _row(judged: Judged) -> dict[str, str | Value]:
    view, claim, run = judged.view, judged.claim, judged.as_run
    pair = judged.pair
    counts = (pair.wins, pair.ties, pair.losses) if pair else (0, 0, 0)
    return {
        "Claim": claim.text,
        "Verdict": run.verdict,
        "Coverage": judged.coverage,
        "Datasets": Value.count(len(judged.values)),
        "Rivals": Value.count(len(judged.values.columns.difference([claim.column]))),
        "As run": run.text,
        "Wins, ties, losses": ", ".join(map(str, counts)) if pair else NO_VALUE,
        "Wilcoxon p": Value.formatted(pair.p if pair else math.nan, ".2g"),
        "Untuned": judged.untuned.text,
        "MCM at one fixed setting": judged.untuned.text,  # The name under which release 0.1 wrote it
        "Published cells": judged.published.text.replace(NOT_RUN, NO_VALUE),
        "Control": Value(judged.control),
        "Study": view.record.name,
        "Metric": METRICS[view.main_metric],
        "Claimed datasets": Value.count(judged.claimed_datasets),
        "Closest rival": run.rival,
        **dict(zip(("Wins", "Ties", "Losses"), map(Value.count, counts), strict=True)),
        "Mean": Value(run.own),
        "Rival's mean": Value(run.rivals_mean),
        "Untuned verdict": judged.untuned.verdict,
        "Untuned mean": Value(judged.untuned.own),
        "Published verdict": judged.published.verdict.replace(NOT_RUN, NO_VALUE),
        "Published mean": Value(judged.published.own),
        "Not learned": Value.count(_stalled(judged)),
    }


def _stalled(judged: Judged) -> int:
    return sum(
        bool(item.warning) for item in judged.view.measured() if item.cell.column == judged.claim.column
    )


def claims_table(claims: Sequence[Judged]) -> Table:
    named_rows = [_row(judged) for judged in claims]
    header = list(named_rows[0])
    rows: list[Row] = [list(row.values()) for row in named_rows]
    for_programs = ("Datasets", "Rivals", "MCM at one fixed setting", *header[header.index("Study") :])
    metrics = " or ".join(dict.fromkeys(METRICS[judged.view.main_metric] for judged in claims))
    change = " (for contamination, its change)" * any(judged.claim.by == "change" for judged in claims)
    caption = (
        f"By mean {metrics}{change} against the closest rival, over the same datasets in every column. "
        f"A verdict needs {FEWEST_DATASETS} of the datasets that the claim was made about, or all if they "
        "are fewer. Wins, ties and losses count datasets. The p-value is not corrected for the choice of "
        "the rival, and a claim that holds need not be significant. Untuned is one setting for all datasets. "
        "Control is the mean of a method that trains nothing."
    )
    notes = [
        f"{judged.view.record.name}: {judged.view.text.caption} {_untuned_note(judged)}"
        + f" In {counted(_stalled(judged), 'cell')} a chosen fit did not learn." * bool(_stalled(judged))
        for judged in claims
    ]
    basis = "; ".join(dict.fromkeys(judged.view.text.basis for judged in claims))
    return Table(
        CLAIMS, "Claims", caption, header, rows, notes, basis=basis, csv_only=positions(header, *for_programs)
    )
