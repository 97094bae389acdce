"""How much each parameter of a search matters, by Optuna's PED-ANOVA (Watanabe et al., IJCAI 2023)."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from sweeps.reports.matrix import Measured
from sweeps.reports.metrics import sign_of
from sweeps.reports.settings import Trial, is_number, trials_of
from sweeps.reports.view import StudyView
from sweeps.values import distinct, to_json

BEST_SHARE = 0.25  # Of the settings. Optuna's tenth would be a single one in a small search.
FEWEST_SETTINGS = 6
MOST_SEARCHES = 30  # Per column, so that 800 datasets do not take minutes
_MOST_CATEGORIES = 8


@dataclass(frozen=True)
class Importance:
    shares: dict[str, float]  # By parameter, the largest first. They add up to 1.
    searches: int  # How many were averaged


def is_a_range(values: list[Any]) -> bool:
    """Whether these distinct values are better seen as points on a line than as choices."""
    return len(values) > _MOST_CATEGORIES and all(is_number(value) for value in values)


def spans_magnitudes(values: list[float]) -> bool:
    return min(values) > 0 and max(values) / min(values) > 15


def _of_one_search(trials: list[Trial], sign: int) -> dict[str, float]:
    import optuna  # Slow to import
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    space: dict[str, BaseDistribution] = {}
    for name in dict.fromkeys(name for trial in trials for name in trial.params):
        values = distinct(trial.params[name] for trial in trials if name in trial.params)
        if is_a_range(values):
            space[name] = FloatDistribution(min(values), max(values), log=spans_magnitudes(values))
        else:
            space[name] = CategoricalDistribution([to_json(value) for value in values])
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    for trial in trials:
        params = {
            name: value if isinstance(space[name], FloatDistribution) else to_json(value)
            for name, value in trial.params.items()
        }
        own_space = {name: space[name] for name in params}
        study.add_trial(optuna.create_trial(params=params, distributions=own_space, value=sign * trial.value))
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=BEST_SHARE)
    return optuna.importance.get_param_importances(study, evaluator=evaluator)


def _tells_settings_apart(trials: list[Trial], sign: int) -> bool:
    """Otherwise every setting is among the best, and Optuna calls all parameters equally important."""
    merits = sorted((sign * trial.value for trial in trials), reverse=True)
    return len(merits) >= FEWEST_SETTINGS and merits[math.ceil(BEST_SHARE * len(merits)) - 1] > merits[-1]


def importance_in(view: StudyView, searches: list[Measured]) -> Importance | None:
    """The mean over one column's searches. None where none has two parameters and enough sound settings."""
    parameters = list(dict.fromkeys(name for item in searches for name in item.cell.searched))
    if len(parameters) < 2:
        return None
    sign, found = sign_of(view.metric), []
    for item in searches[:: math.ceil(len(searches) / MOST_SEARCHES)]:
        trials = [trial for trial in trials_of(view, item) if not math.isnan(trial.value)]
        if _tells_settings_apart(trials, sign):
            found.append(_of_one_search(trials, sign))
    if not found:
        return None
    shares = {name: fmean(search.get(name, 0.0) for search in found) for name in parameters}
    return Importance(dict(sorted(shares.items(), key=lambda entry: -entry[1])), len(found))
