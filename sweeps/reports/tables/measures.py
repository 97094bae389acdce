"""Tables of what a study measures besides accuracy: latency, masks and features' shares."""

import math

import numpy as np

from sweeps.reports.matrix import summarise
from sweeps.reports.published import printed, printed_for
from sweeps.reports.table import Row, Table, Value, some
from sweeps.reports.tables.styling import study_table
from sweeps.reports.view import Artifacts, StudyView

_MOST_FEATURES = 6


def _over_seeds(artifacts: Artifacts, keys: list[str], name: str) -> list[np.ndarray]:
    return [artifacts[key][name] for key in keys if name in artifacts.get(key, {})]


def latency_table(view: StudyView, artifacts: Artifacts) -> Table:
    widths = {item.row: view.record.datasets[item.cell.dataset]["features"] for item in view.measured()}
    rows: list[Row] = []
    for phase, name in (("Training", "train_ms"), ("Testing", "test_ms")):
        for column in view.columns:
            ours = dict.fromkeys(widths, Value(math.nan, problem="not planned"))
            paper = {}
            for item in view.only([column]).measured():
                medians = np.array([np.median(times) for times in _over_seeds(artifacts, item.keys, name)])
                ours[item.row] = Value.formatted(summarise(medians).number, ".2f", item.problem)
                if found := printed_for(view.block, name, item.cell):
                    paper[item.row] = found.value
            heading = phase if len(view.columns) == 1 else f"{phase}, {column}"
            rows.append([heading, *ours.values()])
            if paper:
                values = (Value.formatted(paper.get(row, math.nan), ".2f") for row in widths)
                rows.append([f"{heading}, published", *values])
    fits = [(item, key) for item in view.measured() for key in item.keys]
    devices = some(sorted(filter(None, (view.stored.get(key, "device_name") for _, key in fits))))
    notes = {
        f"{view.label(item.cell.column)}, {widths[item.row]:,} features: {error}.": None
        for item, key in fits
        if (error := view.stored.get(key, "error"))
    }
    caption = f"Median milliseconds per batch, by the number of features, on {devices or 'no device'}. "
    caption += view.text.caption
    distinct = len(set(widths.values())) == len(widths)
    header = ["Features", *(str(n) if distinct else f"{n} ({view.label(row)})" for row, n in widths.items())]
    return study_table(view, "latency", "latency", header, rows, caption=caption, notes=list(notes))


def degeneration_table(view: StudyView, artifacts: Artifacts) -> Table:
    rows: list[Row] = []
    for item in view.measured():
        mean = summarise(np.ravel(_over_seeds(artifacts, item.keys, "degeneration"))).number
        rows.append([item.row, item.cell.column, Value.formatted(mean, ".3g", item.problem)])
    caption = (
        "KL divergence from a flat mask, averaged over masks and 100 normal test rows; "
        f"near 0 is degenerate. {view.text.caption}"
    )
    header = ["Dataset", "Model", "Divergence"]
    return study_table(
        view, "degeneration", "mask degeneration", header, rows, caption=caption, notes=view.text.notes
    )


def feature_share_table(view: StudyView, artifacts: Artifacts) -> Table:
    rows: list[Row] = []
    for item in view.measured():
        shares = np.array(_over_seeds(artifacts, item.keys, "anomaly_feature_shares"))  # (seeds, features)
        names = dict(enumerate(view.block.features.get(item.cell.dataset, [])))
        for at in np.argsort(-shares.mean(axis=0))[:_MOST_FEATURES] if len(shares) else ():
            name = names.get(at, f"feature {at + 1}")
            paper = printed(view.block, "share", name, item.cell.dataset)
            ours = summarise(shares[:, at], item.problem, item.warning)
            rows.append([item.row, name, ours, Value(paper.value if paper else math.nan), item.cell.column])
    caption = f"The {_MOST_FEATURES} largest, averaged over test anomalies. {view.text.caption}"
    header = ["Dataset", "Feature", "Share", "Published", "Model"]
    subject = "features' shares of the anomalies' scores"
    return study_table(view, "feature-shares", subject, header, rows, caption=caption, notes=view.text.notes)
