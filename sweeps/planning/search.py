"""The settings to try: a whole grid, a random sample, Optuna's rounds, or the rungs of halving."""

import math
import random
from collections.abc import Generator
from itertools import pairwise, product
from typing import Any, NamedTuple, Self

from sweeps.fits import Params, canonical_json
from sweeps.studies.schema import Range, Study

Space = dict[str, Range | list[Any]]

_MOST_DRAWS_PER_SETTING = 200
# Shares of the settings and of the epochs. The last cut is mild, as late epochs still change the order.
_LADDER = ((1, 1 / 9), (1 / 3, 1 / 3), (2 / 9, 1))


class Sampling(NamedTuple):
    sampler: str = "grid"
    budget: int | None = None  # Of settings; None takes them all.
    round_size: int = 1

    @classmethod
    def of(cls, study: Study, space: Space) -> Self:
        unbounded = "budget" not in study.model_fields_set and not any(
            isinstance(v, Range) for v in space.values()
        )
        everything = study.sampler == "grid" or (study.sampler == "halving" and unbounded)
        return cls(study.sampler, None if everything else study.budget, study.round_size)

    def n_settings(self, space: Space) -> int:
        return int(min(math.prod(_n_values(values) for values in space.values()), self.budget or math.inf))


def rungs(n_settings: int, epochs: int) -> list[tuple[int, int]]:
    """Successive halving's settings and epochs on each rung."""
    counts = {}
    for kept, trained in reversed(_LADDER):  # Where rungs round to one length, the lower one stands.
        counts[max(1, round(trained * epochs))] = max(1, round(kept * n_settings))
    ladder = [(count, length) for length, count in sorted(counts.items())]
    return [rung for rung, above in pairwise(ladder) if rung[0] > above[0]] + ladder[-1:]


def _n_values(values: Range | list[Any]) -> float:
    if not isinstance(values, Range):
        return len(values)
    return math.floor(values.high) - math.ceil(values.low) + 1 if values.whole else math.inf


def default_setting(space: Space, defaults: Params) -> Params:
    """The method's default wherever the space admits it, and otherwise the space's first value."""
    setting = {}
    for name, values in space.items():
        default = defaults.get(name)
        if not isinstance(values, Range):
            setting[name] = values[values.index(default) if default in values else 0]
        elif isinstance(default, int | float) and values.low <= default <= values.high:
            setting[name] = default
        else:
            setting[name] = math.ceil(values.low) if values.whole else values.low
    return setting


def grid(space: Space) -> list[Params]:
    return [dict(zip(space, values, strict=True)) for values in product(*space.values())]


def _draw(values: Range | list[Any], generator: random.Random) -> Any:
    # Only `random()` is promised to stay the same across Python versions, and keys depend on it.
    share = generator.random()
    if not isinstance(values, Range):
        return values[int(share * len(values))]
    low, high = values.low, values.high
    value = low * (high / low) ** share if values.log else low + share * (high - low)
    return _tidy(value, values)


def _tidy(value: float, within: Range) -> float:
    if within.whole:
        return min(max(round(value), math.ceil(within.low)), math.floor(within.high))
    return min(max(float(f"{value:.4g}"), within.low), within.high)


def sample(space: Space, default: Params, count: int) -> list[Params]:
    """The default, then distinct random settings. A larger count only adds to a smaller one's."""
    generator = random.Random(0)
    settings = {canonical_json(default): default}
    for _ in range(count * _MOST_DRAWS_PER_SETTING):
        if len(settings) >= count:
            break
        setting = {name: _draw(values, generator) for name, values in space.items()}
        settings.setdefault(canonical_json(setting), setting)
    return list(settings.values())


def suggest(
    space: Space, default: Params, count: int, round_size: int
) -> Generator[list[Params], list[float], None]:
    """Yields each round's settings, and is sent their values: NaN for a fit that is not sound.

    The sampler is seeded and is told results in the order of asking, so a rerun suggests the same again.
    """
    import optuna
    from optuna import distributions

    def distribution(values: Range | list[Any]) -> distributions.BaseDistribution:
        if not isinstance(values, Range):  # By position, since Optuna takes only simple values
            return distributions.CategoricalDistribution(range(len(values)))
        if values.whole:
            return distributions.IntDistribution(
                math.ceil(values.low), math.floor(values.high), log=values.log
            )
        return distributions.FloatDistribution(values.low, values.high, log=values.log)

    def decoded(drawn: Params) -> Params:
        return {n: _tidy(drawn[n], v) if isinstance(v, Range) else v[drawn[n]] for n, v in space.items()}

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=0, constant_liar=True, n_startup_trials=round_size)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial(
        {n: default[n] if isinstance(v, Range) else v.index(default[n]) for n, v in space.items()}
    )
    optuna_space = {name: distribution(values) for name, values in space.items()}
    for asked in range(0, count, round_size):
        trials = [study.ask(optuna_space) for _ in range(min(round_size, count - asked))]
        values = yield [decoded(trial.params) for trial in trials]
        for trial, value in zip(trials, values, strict=True):
            study.tell(trial, 0.0 if math.isnan(value) else value)
