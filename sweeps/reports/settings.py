"""The settings behind a cell: the chosen one, and all that its search tried."""

import math
from dataclasses import dataclass
from statistics import fmean

from sweeps.reports.matrix import Measured
from sweeps.reports.table import NO_VALUE
from sweeps.reports.view import StudyView
from sweeps.values import Params, to_json, value_text


@dataclass(frozen=True)
class Trial:
    """One setting of a search, over the seeds that tried it."""

    params: Params  # Only the searched ones. One that depends on another may be absent.
    keys: list[str]
    value: float  # The mean of the main metric over the sound fits, or NaN


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def trials_of(view: StudyView, item: Measured) -> list[Trial]:
    """In the order in which they were planned. A setting without any stored fit is left out."""
    stored = view.stored
    settings: dict[str, Params] = {}
    keys: dict[str, list[str]] = {}
    for of_one_seed in item.cell.keys:
        for key in dict.fromkeys(of_one_seed):
            if key in stored.results:
                params = stored.params(key)
                searched = {name: params[name] for name in item.cell.searched if name in params}
                settings.setdefault(to_json(searched), searched)
                keys.setdefault(to_json(searched), []).append(key)
    trials = []
    for text, params in settings.items():
        sound = [stored.metric(key, view.metric.column) for key in keys[text] if stored.status(key) == "ok"]
        trials.append(Trial(params, keys[text], fmean(sound) if sound else math.nan))
    return trials


def searches_of(view: StudyView) -> dict[str, list[Measured]]:
    """By column: the cells that chose among several settings."""
    found: dict[str, list[Measured]] = {}
    for item in view.measured():
        if item.cell.searched:
            found.setdefault(item.cell.column, []).append(item)
    return found


def decided_parameters(item: Measured) -> list[str]:
    """Those that a search or the cell's start set for this dataset."""
    return item.cell.searched or item.cell.start_sets


def chosen_text(view: StudyView, item: Measured, parameter: str) -> str | None:
    """One value, or one for each seed where they differ. None if no chosen fit has the parameter."""
    stored = view.stored
    chosen = [stored.params(key) for key in item.keys]
    if not any(parameter in params for params in chosen):
        return None
    tried = [stored.params(key).get(parameter) for of_one_seed in item.cell.keys[:1] for key in of_one_seed]
    texts = [value_text(params[parameter], tried) if parameter in params else NO_VALUE for params in chosen]
    return texts[0] if len(set(texts)) == 1 else " / ".join(texts)
