"""Tables of what a study measures besides accuracy: latency, degeneration and features' shares."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from sweeps.reports.comparison import Comparison
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import over_seeds, table
from sweeps.reports.output import Row, Table, Value
from sweeps.reports.results import Results
from sweeps.reports.results.published import printed, printed_for
from sweeps.reports.wording import say
from sweeps.store.records import Cell

_MOST_FEATURES = 6


def _arrays(results: Results, name: str) -> Iterator[tuple[Cell, str, str, list[np.ndarray]]]:
    """Each cell with its row, its problem, and that array of each seed that has it."""
    for cell, row, problem, keys in zip(
        results.cells, *map(results.of_cells, ("row", "problem")), results.by_seed("key"), strict=True
    ):
        yield (
            cell,
            row,
            problem,
            [results.artifacts[key][name] for key in keys if name in results.artifacts.get(key, {})],
        )


@kind("latency", measure="latency", printed="first")
def latency(results: Results, comparison: Comparison) -> Iterator[Table]:
    study, chosen = results.study, results.chosen
    widths = {row: study.record.datasets[cell.dataset]["features"] for cell, row, *_ in _arrays(results, "")}
    shipped = set(
        chosen.loc[chosen["shipped"] & chosen["status"].eq("ok"), ["row", "column"]].itertuples(index=False)
    )
    rows: list[Row] = []
    for (phase, name), column in product([("Training", "train_ms"), ("Testing", "test_ms")], results.columns):
        ours, paper = {row: Value(math.nan, problem="not planned") for row in widths}, {}
        for cell, row, problem, times in _arrays(results.only([column]), name):
            median = over_seeds(np.array([np.median(own) for own in times])).number
            text = f"{median:.2f}" + " *" * ((row, column) in shipped) if times else None
            ours[row] = Value(median, text=text, problem=problem, lower_is_better=True)
            if found := printed_for(study.block, name, cell):
                paper[row] = found.value
        heading = phase if len(results.columns) == 1 else f"{phase}, {column}"
        rows.append([heading, *ours.values()])
        if paper:
            rows.append(
                [
                    f"{heading}, published",
                    *(Value.formatted(paper.get(row, math.nan), ".2f") for row in widths),
                ]
            )
    skipped = chosen[chosen["status"] == "skipped"].drop_duplicates(["row", "column"]).itertuples()
    notes = [say("tables.shipped_latency")] * bool(shipped)
    notes += [
        say("tables.skipped_latency", study.label(fit.column), widths[fit.row], fit.error) for fit in skipped
    ]
    headings = [str(width) for width in widths.values()]
    if len(set(headings)) < len(headings):
        headings = [f"{width} ({study.label(row)})" for row, width in widths.items()]
    caption = say("tables.latency", sorted(set(chosen["device_name"]) - {""}))
    yield table("latency", ["Features", *headings], rows, caption, notes=notes)


@kind("degeneration", measure="interpretability", printed="first")
def degeneration(results: Results, comparison: Comparison) -> Iterator[Table]:
    rows: list[Row] = [
        [row, cell.column, Value.formatted(over_seeds(np.ravel(found)).number, ".3g", problem)]
        for cell, row, problem, found in _arrays(results, "degeneration")
    ]
    yield table("mask degeneration", ["Dataset", "Model", "Divergence"], rows, say("tables.degeneration"))


@kind("feature-shares", measure="interpretability")
def feature_shares(results: Results, comparison: Comparison) -> Iterator[Table]:
    block = results.study.block
    rows: list[Row] = []
    for (cell, row, problem, found), warning in zip(
        _arrays(results, "anomaly_feature_shares"), results.of_cells("warning"), strict=True
    ):
        shares = np.array(found)  # (seeds, features)
        names = dict(enumerate(block.features.get(cell.dataset, [])))
        for at in np.argsort(-shares.mean(axis=0))[:_MOST_FEATURES] if found else ():
            name = names.get(at, f"feature {at + 1}")
            paper = printed(block, "share", name, cell.dataset)
            ours = over_seeds(shares[:, at], problem=problem, warning=warning)
            rows.append([row, name, ours, Value(paper.value if paper else math.nan), cell.column])
    header = ["Dataset", "Feature", "Share", "Published", "Model"]
    yield table(
        "features' shares of the anomalies' scores",
        header,
        rows,
        say("tables.feature_shares", _MOST_FEATURES),
    )
