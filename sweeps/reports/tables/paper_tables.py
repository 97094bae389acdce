"""The paper's numbered tables, in its layout."""

import math
from collections.abc import Callable

import numpy as np

from sweeps.reports import published
from sweeps.reports.table import NO_VALUE, Row, Table, Value
from sweeps.reports.tables.study_tables import (
    PLACES,
    averages,
    coverage_notes,
    metric_table,
    rank_values,
    row_values,
)
from sweeps.reports.view import METRICS, StudyView, summarise

Artifacts = dict[str, dict[str, np.ndarray]]

# By study: what the columns compare, and the numbers of its AUC-ROC and AUC-PR tables.
_PER_DATASET = {
    "benchmark": ("MCM and the baselines", 5, 1),
    "ablation": ("the ablations", 6, 7),
    "masking": ("the masking strategies", 8, 9),
    "diversity-weight": ("each λ", 10, 11),
    "batch-size": ("each batch size", 12, 13),
    "diversity-loss": ("the diversity losses", 14, 15),
}
_ABLATION_PARTS = {"A": "---", "B": "-+-", "C": "+--", "D": "++-", "E": "+++"}


def _numbered(view: StudyView, number: int, title: str, header: list[str], rows: list[Row]) -> Table:
    notes = view.notes + coverage_notes(view.matrix("auc_pr"))
    caption = f"{view.caption} {PLACES}"
    return Table(
        f"table-{number:02}", f"Table {number}: {title}", caption, header, rows, notes, basis=view.basis
    )


def _ablation_summary(view: StudyView) -> Table:
    roc, pr = (view.matrix(metric) for metric in METRICS)
    rows: list[Row] = [
        [
            task,
            *({"+": "yes", "-": "no"}.get(part, NO_VALUE) for part in _ABLATION_PARTS.get(task, "???")),
            *values,
        ]
        for task, *values in zip(pr.columns, averages(roc), averages(pr), rank_values(pr), strict=True)
    ]
    header = ["Task", "Learnable", "Ensemble", "Diversity loss", *METRICS.values(), "Average rank"]
    return _numbered(view, 2, "Ablations, averaged over datasets", header, rows)


def _masking_summary(view: StudyView) -> Table:
    rows: list[Row] = [[label, *averages(view.matrix(metric))] for metric, label in METRICS.items()]
    table = _numbered(
        view,
        3,
        "Masking strategies, averaged over datasets",
        ["Metric", *view.matrix("auc_pr").columns],
        rows,
    )
    table.footer = [["Average rank", *rank_values(view.matrix("auc_pr"))]]
    return table


def _anomaly_types(view: StudyView) -> Table:
    matrices = {label: view.matrix(metric) for metric, label in METRICS.items()}
    some = matrices["AUC-PR"]
    rows: list[Row] = [
        [row, label, *row_values(m, at)] for at, row in enumerate(some.rows) for label, m in matrices.items()
    ]
    table = _numbered(view, 4, "Types of synthetic anomaly", ["Type", "Metric", *some.columns], rows)
    for name, values in (("Average", averages), ("Average rank", rank_values)):
        table.footer += [[name, label, *values(matrix)] for label, matrix in matrices.items()]
    return table


def _structure(view: StudyView) -> Table:
    roc, pr = (view.matrix(metric) for metric in METRICS)

    def paired(label: str, first: list[Value], second: list[Value]) -> Row:
        return [label, *(value for pair in zip(first, second, strict=True) for value in pair)]

    header = ["Dataset", *(f"{column} {label}" for column in pr.columns for label in METRICS.values())]
    rows = [paired(row, row_values(roc, at), row_values(pr, at)) for at, row in enumerate(pr.rows)]
    table = _numbered(view, 17, "Two altered structures", header, rows)
    table.footer = [
        paired("Average", averages(roc), averages(pr)),
        paired("Average rank", rank_values(roc), rank_values(pr)),
    ]
    return table


def _datasets(view: StudyView) -> Table:
    rows: list[Row] = [
        [name, *(Value.count(facts[fact]) for fact in ("rows", "features", "anomalies"))]
        for name, facts in view.record.datasets.items()
    ]
    caption = "As in the data files. The paper prints 279 columns for Arrhythmia and 278 rows for Wbc."
    return Table(
        "table-18",
        "Table 18: Datasets",
        caption,
        ["Dataset", "Samples", "Dims", "Anomalies"],
        rows,
        view.notes[:1] * bool(view.record.missing_datasets),
    )


_SUMMARIES: dict[str, Callable[[StudyView], Table]] = {
    "benchmark": _datasets,
    "ablation": _ablation_summary,
    "masking": _masking_summary,
    "anomaly-types": _anomaly_types,
    "structure": _structure,
}


def accuracy_tables(view: StudyView) -> list[Table]:
    """A study's AUC tables, under the paper's numbers where it has them. The first is the one to print."""
    study = view.record.name
    summary = [_SUMMARIES[study](view)] if study in _SUMMARIES else []
    if study in _PER_DATASET:
        subject, roc, pr = _PER_DATASET[study]
        numbered = (("auc_pr", pr), ("auc_roc", roc))
        return [
            *(
                metric_table(view, m, f"table-{n:02}", f"Table {n}: {METRICS[m]} of {subject}")
                for m, n in numbered
            ),
            *summary,
        ]
    metrics = reversed(METRICS.items())
    return summary or [
        metric_table(view, m, f"{view.name}-{label.lower()}", f"{study}: {label}") for m, label in metrics
    ]


def latency_table(view: StudyView, artifacts: Artifacts) -> Table:
    measured = view.measured()
    widths = [view.record.datasets[item.cell.dataset]["features"] for item in measured]
    rows: list[Row] = []
    for phase, (label, name) in enumerate((("Training", "train_ms"), ("Testing", "test_ms"))):
        ours: Row = [label]
        for item in measured:
            value = summarise(
                np.array([np.median(artifacts[key][name]) for key in item.keys if key in artifacts])
            )
            ours.append(
                Value(
                    value.number,
                    text=None if math.isnan(value.number) else f"{value.number:.2f}",
                    problem=item.problem,
                )
            )
        rows.append(ours)
        if view.record.name == "latency":
            paper = [published.LATENCY_MS[width][phase] for width in widths]
            rows.append([f"{label}, published (V100)", *(Value(ms, text=f"{ms:.2f}") for ms in paper)])
    keys = [(width, key) for width, item in zip(widths, measured, strict=True) for key in item.keys]
    devices = sorted({name for _, key in keys if (name := view.stored.get(key, "device_name"))})
    reasons = {width: error for width, key in keys if (error := view.stored.get(key, "error"))}
    caption = (
        "Median milliseconds per batch, by the number of features, "
        f"on {', '.join(devices) or 'no device'}. {view.caption}"
    )
    name, title = (
        ("table-16", "Table 16: Latency") if view.record.name == "latency" else (view.name, view.record.name)
    )
    notes = [f"{width:,} features: {reason}." for width, reason in reasons.items()]
    return Table(name, title, caption, ["Features", *map(str, widths)], rows, notes)


def interpretability_tables(view: StudyView, artifacts: Artifacts) -> list[Table]:
    def over_seeds(keys: list[str], name: str) -> np.ndarray:
        return np.array([artifacts[key][name] for key in keys if key in artifacts])

    degeneration: list[Row] = []
    shares: list[Row] = []
    for item in view.measured():
        value = summarise(over_seeds(item.keys, "degeneration").ravel(), item.problem)
        shown = (
            value
            if math.isnan(value.number)
            else Value(value.number, text=f"{value.number:.3g}", problem=value.problem)
        )
        degeneration.append([item.row, item.cell.column, shown])
        by_feature = over_seeds(item.keys, "anomaly_feature_shares")
        if item.cell.column == "no-diversity" or not len(by_feature):
            continue
        thyroid = item.cell.dataset == "thyroid"
        paper = (
            list(published.THYROID_SHARES.items())
            if thyroid
            else [(f"feature {at + 1}", math.nan) for at in range(by_feature.shape[1])]
        )
        for at in np.argsort(-by_feature.mean(axis=0))[:6]:
            shares.append(
                [item.row, paper[at][0], summarise(by_feature[:, at], item.problem), Value(paper[at][1])]
            )
    return [
        Table(
            f"{view.name}-degeneration",
            "Mask degeneration (Eq. 6)",
            "KL divergence from a flat mask, averaged over masks and 100 normal test rows; "
            f"near 0 is degenerate. {view.caption}",
            ["Dataset", "Model", "Divergence"],
            degeneration,
            view.notes,
            basis=view.basis,
        ),
        Table(
            f"{view.name}-feature-shares",
            "Features' shares of the anomalies' scores",
            "The six largest, averaged over test anomalies. "
            f"The published shares are from Section 5. {view.caption}",
            ["Dataset", "Feature", "Share", "Published"],
            shares,
            view.notes,
            basis=view.basis,
        ),
    ]
