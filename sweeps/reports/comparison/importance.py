"""How much each parameter of a search matters, by Optuna's PED-ANOVA (Watanabe et al., IJCAI 2023)."""

import math
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from sweeps.reports.results import Results
from sweeps.values import distinct, to_json

BEST_SHARE = 0.25  # Of the settings. Optuna's tenth would be a single one in a small search.
FEWEST_SETTINGS = 6
MOST_SEARCHES = 30  # Per column, so that 800 datasets do not take minutes
_MOST_CATEGORIES = 8


class Importance(NamedTuple):
    shares: dict[str, float]  # By parameter, the largest first. They add up to 1.
    searches: int  # How many were averaged


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_a_range(values: list[Any]) -> bool:
    """Whether these distinct values are better seen as points on a line than as choices."""
    return len(values) > _MOST_CATEGORIES and all(is_number(value) for value in values)


def spans_magnitudes(values: list[float]) -> bool:
    return min(values) > 0 and max(values) / min(values) > 15


def _of_one_search(settings: list[dict[str, Any]], merits: pd.Series) -> dict[str, float]:
    import optuna  # Slow to import
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    space: dict[str, BaseDistribution] = {}
    for name in dict.fromkeys(name for setting in settings for name in setting):
        values = distinct(setting[name] for setting in settings if name in setting)
        if is_a_range(values):
            space[name] = FloatDistribution(min(values), max(values), log=spans_magnitudes(values))
        else:
            space[name] = CategoricalDistribution([to_json(value) for value in values])
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    for setting, merit in zip(settings, merits, strict=True):
        params = {
            name: value if isinstance(space[name], FloatDistribution) else to_json(value)
            for name, value in setting.items()
        }
        own_space = {name: space[name] for name in params}
        study.add_trial(optuna.create_trial(params=params, distributions=own_space, value=merit))
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=BEST_SHARE)
    return optuna.importance.get_param_importances(study, evaluator=evaluator)


def importance_in(results: Results, column: str) -> Importance | None:
    """The mean over one column's searches. None where none has two parameters and enough sound settings."""
    own = results.only([column])
    parameters = list(dict.fromkeys(name for cell in own.cells for name in cell.searched))
    if len(parameters) < 2:
        return None
    searches, found = [search for _, search in own.tried.groupby("row", sort=False)], []
    for search in searches[:: max(1, math.ceil(len(searches) / MOST_SEARCHES))]:
        sound = search.dropna(subset="value")
        merits = -sound["value"] if results.study.metric.lower_is_better else sound["value"]
        # If every setting is among the best, Optuna calls all parameters equally important.
        if (
            len(merits) >= FEWEST_SETTINGS
            and merits.nlargest(math.ceil(BEST_SHARE * len(merits))).min() > merits.min()
        ):
            found.append(_of_one_search(sound["setting"].tolist(), merits))
    if not found:
        return None
    shares = {name: fmean(search.get(name, 0.0) for search in found) for name in parameters}
    return Importance(dict(sorted(shares.items(), key=lambda entry: -entry[1])), len(found))
