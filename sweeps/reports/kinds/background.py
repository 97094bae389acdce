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
    found: dict[str, dict[str, str]] = {"terms": dict(words.TERMS), "method": {}, "dataset": {}}
    developed = [
        (own.study.label(name), sets) for own in studies for name, sets in own.study.development_sets.items()
    ]
    for results in studies:
        study = results.study
        for protocol in sorted({*map(study.protocol_of, results.cells)}):
            found["terms"][f"Protocol {protocol}"] = words.PROTOCOLS.get(protocol, "")
        for method in results.methods.values():
            about = say("background.sentence", about_method(study, method))
            found["method"][method] = found["method"].get(method) or about
        for name in (name for name in results.datasets if name not in found["dataset"]):
            facts, developers = (
                study.record.datasets[name],
                [column for column, sets in developed if name in sets],
            )
            found["dataset"][name] = say(
                "background.dataset", name, facts, study.block.about.get(name), developers
            )
    return found


def fit_counts(studies: Sequence[Results]) -> Counter[str]:
    """By status. A fit that studies share counts once."""
    statuses = {key: status for results in studies for key, status in results.statuses.items()}
    return Counter(statuses.values()) + Counter(missing=sum(own.study.record.waiting for own in studies))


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
    shown = [(run, results.study.title) for results in studies for run in results.study.runs]
    return [
        (say("background.run", run), run.command, [title for own, title in shown if own.id == run_id])
        for run_id, run in sorted({run.id: run for run, _ in shown}.items())
    ]
