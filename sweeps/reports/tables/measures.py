"""Tables of what a study measures besides accuracy: latency, degeneration and features' shares."""

import math

import numpy as np

from sweeps.reports.matrix import summarise
from sweeps.reports.published import printed, printed_for
from sweeps.reports.table import Row, Table, Value, some
from sweeps.reports.tables.styling import study_table
from sweeps.reports.times import SHIPPED_TIMES
from sweeps.reports.view import Artifacts, StudyView

_MOST_FEATURES = 6


def _over_seeds(artifacts: Artifacts, keys: list[str], name: str) -> list[np.ndarray]:
    return [artifacts[key][name] for key in keys if name in artifacts.get(key, {})]


def _latency_rows(
    view: StudyView, artifacts: Artifacts, heading: str, name: str, scenes: list[str]
) -> list[Row]:
    """One column's times, and under them the published ones if there are any."""
    ours = dict.fromkeys(scenes, Value(math.nan, problem="not planned"))
    paper = {}
    for item in view.measured():
        medians = np.array([np.median(times) for times in _over_seeds(artifacts, item.keys, name)])
        median = summarise(medians).number
        text = None if math.isnan(median) else f"{median:.2f}"
        if text and any(view.stored.get(key, "shipped") for key in item.keys):
            text += " *"
        ours[item.row] = Value(median, text=text, problem=item.problem, lower_is_better=True)
        if found := printed_for(view.block, name, item.cell):
            paper[item.row] = found.value
    rows: list[Row] = [[heading, *ours.values()]]
    if paper:
        values = [Value.formatted(paper.get(scene, math.nan), ".2f") for scene in scenes]
        rows.append([f"{heading}, published", *values])
    return rows


def latency_table(view: StudyView, artifacts: Artifacts) -> Table:
    widths = {item.row: view.record.datasets[item.cell.dataset]["features"] for item in view.measured()}
    rows: list[Row] = []
    for phase, name in (("Training", "train_ms"), ("Testing", "test_ms")):
        for column in view.columns:
            heading = phase if len(view.columns) == 1 else f"{phase}, {column}"
            rows += _latency_rows(view.only([column]), artifacts, heading, name, list(widths))
    notes, devices = [], set()
    for item in view.measured():
        for key in item.keys:
            devices.add(view.stored.get(key, "device_name"))
            if view.stored.get(key, "shipped") and view.stored.status(key) == "ok":
                notes.append(f"* {SHIPPED_TIMES} `mcm run latency --out NEW` measures yours.")
            if error := view.stored.get(key, "error"):
                notes.append(f"{view.label(item.cell.column)}, {widths[item.row]:,} features: {error}.")
    device_names = some(sorted(devices - {None})) or "no device"
    caption = f"Median milliseconds per batch, by the number of features, on {device_names}."
    headings = [str(width) for width in widths.values()]
    if len(set(headings)) < len(headings):
        headings = [f"{width} ({view.label(row)})" for row, width in widths.items()]
    notes = list(dict.fromkeys(notes))
    return study_table(
        view, "latency", "latency", ["Features", *headings], rows, caption=caption, notes=notes
    )


def degeneration_table(view: StudyView, artifacts: Artifacts) -> Table:
    rows: list[Row] = []
    for item in view.measured():
        mean = summarise(np.ravel(_over_seeds(artifacts, item.keys, "degeneration"))).number
        rows.append([item.row, item.cell.column, Value.formatted(mean, ".3g", item.problem)])
    caption = (
        "KL divergence from a flat mask, averaged over masks and 100 normal test rows; near 0 is degenerate."
    )
    header = ["Dataset", "Model", "Divergence"]
    return study_table(view, "degeneration", "mask degeneration", header, rows, caption=caption)


def feature_share_table(view: StudyView, artifacts: Artifacts) -> Table:
    rows: list[Row] = []
    for item in view.measured():
        shares = np.array(_over_seeds(artifacts, item.keys, "anomaly_feature_shares"))  # (seeds, features)
        if not len(shares):
            continue
        names = dict(enumerate(view.block.features.get(item.cell.dataset, [])))
        for at in np.argsort(-shares.mean(axis=0))[:_MOST_FEATURES]:
            name = names.get(at, f"feature {at + 1}")
            paper = printed(view.block, "share", name, item.cell.dataset)
            ours = summarise(shares[:, at], item.problem, item.warning)
            rows.append([item.row, name, ours, Value(paper.value if paper else math.nan), item.cell.column])
    caption = f"The {_MOST_FEATURES} largest, averaged over test anomalies."
    header = ["Dataset", "Feature", "Share", "Published", "Model"]
    subject = "features' shares of the anomalies' scores"
    return study_table(view, "feature-shares", subject, header, rows, caption=caption)
