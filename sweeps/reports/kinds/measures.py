"""Tables of what a study measures besides accuracy: latency, degeneration and features' shares."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sweeps.reports.comparison import Comparison
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import over_seeds
from sweeps.reports.output import Row, Table, Value
from sweeps.reports.results import Results
from sweeps.reports.results.published import printed, printed_for
from sweeps.reports.wording import say

_MOST_FEATURES = 6


def _arrays(results: Results, name: str) -> Iterator[tuple[Any, list[np.ndarray]]]:
    """Each cell, with that array of each seed that has it."""
    for own, keys in zip(results.by_cell, results.by_seed("key"), strict=True):
        yield own, [results.artifacts[key][name] for key in keys if name in results.artifacts.get(key, {})]


@kind("latency", measure="latency", printed="first")
def latency(results: Results, comparison: Comparison) -> Iterator[Table]:
    study, chosen = results.study, results.chosen
    widths = {own.row: study.record.datasets[own.dataset]["features"] for own in results.by_cell}
    is_shipped = (results.by_seed("shipped") & (results.by_seed("status") == "ok")).any(axis=1)
    rows: dict[str, dict[str, Value]] = {}
    for phase, name in (("Training", "train_ms"), ("Testing", "test_ms")):
        for own, times in _arrays(results, name):
            heading = phase if len(results.columns) == 1 else f"{phase}, {own.column}"
            median = over_seeds(np.array([np.median(of_a_seed) for of_a_seed in times])).number
            value = Value.formatted(median, ".2f", own.problem, lower_is_better=True)
            value.text = f"{value.text} *" if times and is_shipped[own.Index] else value.text
            rows.setdefault(heading, dict.fromkeys(widths, Value(math.nan, problem="not planned")))[
                own.row
            ] = value
            if found := printed_for(study.block, name, own.cell):
                paper = rows.setdefault(f"{heading}, published", dict.fromkeys(widths, Value(math.nan)))
                paper[own.row] = Value.formatted(found.value, ".2f")
    skipped = chosen[chosen["status"] == "skipped"].drop_duplicates(["row", "column"]).itertuples()
    notes = [say("tables.shipped_latency") if is_shipped.any() else ""]
    notes += [
        say("tables.skipped_latency", study.label(own.column), widths[own.row], own.error) for own in skipped
    ]
    headings = [str(width) for width in widths.values()]
    if len(set(headings)) < len(headings):
        headings = [f"{width} ({study.label(row)})" for row, width in widths.items()]
    caption = say("tables.latency", sorted(set(chosen["device_name"]) - {""}))
    body: list[Row] = [[heading, *values.values()] for heading, values in rows.items()]
    yield Table("", "latency", caption, ["Features", *headings], body, notes)


@kind("degeneration", measure="interpretability", printed="first")
def degeneration(results: Results, comparison: Comparison) -> Iterator[Table]:
    rows: list[Row] = [
        [own.row, own.column, Value.formatted(over_seeds(np.ravel(found)).number, ".3g", own.problem)]
        for own, found in _arrays(results, "degeneration")
    ]
    yield Table("", "mask degeneration", say("tables.degeneration"), ["Dataset", "Model", "Divergence"], rows)


@kind("feature-shares", measure="interpretability")
def feature_shares(results: Results, comparison: Comparison) -> Iterator[Table]:
    block = results.study.block
    rows: list[Row] = []
    for own, found in _arrays(results, "anomaly_feature_shares"):
        shares = np.array(found)  # (seeds, features)
        names = dict(enumerate(block.features.get(own.dataset, [])))
        for at in np.argsort(-shares.mean(axis=0))[:_MOST_FEATURES] if found else ():
            name = names.get(at, f"feature {at + 1}")
            paper = printed(block, "share", name, own.dataset)
            ours = over_seeds(shares[:, at], problem=own.problem, warning=own.warning)
            rows.append([own.row, name, ours, Value(paper.value if paper else math.nan), own.column])
    header = ["Dataset", "Feature", "Share", "Published", "Model"]
    caption = say("tables.feature_shares", _MOST_FEATURES)
    yield Table("", "features' shares of the anomalies' scores", caption, header, rows)
