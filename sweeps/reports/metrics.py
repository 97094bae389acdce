"""The metrics that a report can show."""

from collections.abc import Iterable

from sweeps.store.records import BUILT_IN_METRICS, Metric, StudyRecord


def sign_of(metric: Metric) -> int:
    """Times this, a higher value is a better one."""
    return -1 if metric.lower_is_better else 1


def metrics_of(record: StudyRecord) -> dict[str, Metric]:
    """By name: the built-in ones, which every fit has, and then the study's own."""
    return BUILT_IN_METRICS | {metric.name: metric for metric in record.metrics}


def metrics_named(names: Iterable[str], record: StudyRecord) -> list[Metric]:
    """Those that the study has. A user's metric may be named with its folder, or without its file."""
    known = metrics_of(record)
    by_function = {name.rpartition(":")[2]: metric for name, metric in known.items()}
    found = [known.get(name.rpartition("/")[2]) or by_function.get(name) for name in names]
    return [metric for metric in dict.fromkeys(found) if metric]
