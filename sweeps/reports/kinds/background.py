"""The end of the page: what its words mean, and what ran where."""

import json
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from sweeps.reports.output import NO_VALUE, Row, Table, Value
from sweeps.reports.results import Results, Study
from sweeps.reports.wording import say, some, template

_STATES = ("ok", "diverged", "skipped", "failed", "missing")


def about_method(study: Study, method: str) -> str:
    plain_words = template("background").METHODS.get(method)
    return study.block.about.get(method) or plain_words or study.record.descriptions.get(method, "")


def glossary(studies: Sequence[Results]) -> dict[str, dict[str, str]]:
    """The terms, methods and datasets, each with its description."""
    words = template("background")
    terms, methods, datasets = dict(words.TERMS), {}, {}  # type: ignore[var-annotated]
    developers: dict[str, list[str]] = {}
    for study in (results.study for results in studies):
        for column, names in study.development_sets.items():
            for name in names:
                developers.setdefault(name, []).append(study.label(column))
    for results in studies:
        study = results.study
        terms |= {
            f"Protocol {name}": words.PROTOCOLS.get(name, "")
            for name in map(study.protocol_of, results.cells)
        }
        for method in dict.fromkeys(cell.method for cell in results.cells):
            methods[method] = methods.get(method) or say("background.sentence", about_method(study, method))
        for name in (name for name in results.datasets if name not in datasets):
            facts = study.record.datasets[name]
            datasets[name] = say(
                "background.dataset", name, facts, study.block.about.get(name), developers.get(name)
            )
    return {"terms": terms, "method": methods, "dataset": datasets}


def fit_counts(studies: Sequence[Results]) -> Counter[str]:
    """By status. A fit that studies share counts once."""
    statuses = {key: status for results in studies for key, status in results.statuses.items()}
    return Counter(statuses.values()) + Counter(
        missing=sum(results.study.record.waiting for results in studies)
    )


def provenance(studies: Sequence[Results], fits: pd.DataFrame) -> list[Table]:
    """`fits` are the stored ones behind the studies."""
    counts = {results.study.name: fit_counts([results]) for results in studies}
    if len(counts) > 1:
        counts["All (each fit once)"] = fit_counts(studies)
    rows: list[Row] = [
        [name, Value.count(own.total()), *(Value.count(own[state]) for state in _STATES)]
        for name, own in counts.items()
    ]
    failed = fits[fits["status"] == "failed"].groupby("method")["dataset"].agg(list).to_dict()
    notes = [say("background.failed", failed)] if failed else []
    trained = fits[fits["device_name"].notna()].fillna({"versions": "{}"})
    machines: list[Row] = [
        [
            "shipped" if shipped else "trained",
            Value.count(len(group)),
            some(sorted(group["method"].unique()), 20),
            device,
            some(sorted(group["precision"].dropna().unique())) or NO_VALUE,
            ", ".join(f"{name} {version}" for name, version in json.loads(versions).items()),
        ]
        for (shipped, device, versions), group in trained.groupby(["shipped", "device_name", "versions"])
    ]
    header = ["Origin", "Fits", "Methods", "Hardware", "Precision", "Versions"]
    return [
        Table("", "Fits", "", ["Study", "planned", *_STATES], rows, notes),
        Table("", "Hardware and versions", "", header, machines),
    ]


def runs_shown(studies: Sequence[Results]) -> list[tuple[str, str, list[str]]]:
    """Each run's heading and command, and the studies that it gave cells to."""
    runs: dict[str, tuple[str, str, list[str]]] = {}
    for results in studies:
        for run in results.study.runs:
            runs.setdefault(run.id, (say("background.run", run), run.command, []))[2].append(
                results.study.title
            )
    return [runs[run_id] for run_id in sorted(runs)]
