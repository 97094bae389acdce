"""How a search spends its budget: the rungs of successive halving, and Optuna's rounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from sweeps.planning.space import Space, Values, position, tidied
from sweeps.studies.schema import Range
from sweeps.values import Params

# Shares of the settings and of the epochs. The last cut is mild, as late epochs still change the order.
_LADDER = ((1, 1 / 9), (1 / 3, 1 / 3), (2 / 9, 1))
_MOST_REPEATS = 3  # In a row, before a random new setting takes the place of Optuna's


@dataclass(frozen=True)
class Sampling:
    sampler: str = "grid"
    budget: int | None = None  # Of settings; None takes them all.
    round_size: int = 1

    def most_settings(self, space: Space) -> int:
        return int(min(space.size, self.budget or math.inf))


class Rung(NamedTuple):
    settings: int
    epochs: int


def rungs(n_settings: int, epochs: int) -> list[Rung]:
    counts = {}
    for kept, trained in reversed(_LADDER):  # Where rungs round to one length, the lower one stands.
        counts[max(1, round(trained * epochs))] = max(1, round(kept * n_settings))
    ladder = [Rung(count, length) for length, count in sorted(counts.items())]
    that_drop_some = [rung for rung, above in pairwise(ladder) if rung.settings > above.settings]
    return [*that_drop_some, ladder[-1]]


class OptunaSampler:
    """Suggests settings round by round, and never one twice.

    It is seeded and is told results in the order of asking, so a rerun suggests the same again.
    """

    def __init__(
        self, space: Space, spares: list[Params], identity: Callable[[Params], str], round_size: int
    ) -> None:
        """`spares` are distinct settings, enough for the whole budget. The first is tried first."""
        import optuna  # Slow to import

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=0, constant_liar=True, n_startup_trials=round_size)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._distributions = {name: _distribution(values) for name, values in space.values.items()}
        self._space, self._spares, self._identity = space, iter(spares), identity
        self._suggested: set[str] = set()
        self._open_trials: list[Any] = []
        self._enqueue_spare()

    def ask(self, count: int) -> list[Params]:
        self._open_trials = [self._new_trial() for _ in range(count)]
        return [self._decoded(trial.params) for trial in self._open_trials]

    def tell(self, merits: list[float], worst: float) -> None:
        """Of the settings last asked for. One that is not sound has NaN, and counts as `worst`."""
        for trial, merit in zip(self._open_trials, merits, strict=True):
            self._study.tell(trial, worst if math.isnan(merit) else merit)

    def _new_trial(self) -> Any:
        from optuna.trial import TrialState

        repeats = 0
        while True:
            trial = self._study.ask(self._distributions)
            identity = self._identity(self._decoded(trial.params))
            if identity not in self._suggested:
                self._suggested.add(identity)
                return trial
            self._study.tell(trial, state=TrialState.FAIL)  # The sampler ignores failed trials.
            repeats += 1
            if repeats >= _MOST_REPEATS:
                self._enqueue_spare()

    def _enqueue_spare(self) -> None:
        spare = next(spare for spare in self._spares if self._identity(spare) not in self._suggested)
        encoded = {
            name: spare[name] if isinstance(values, Range) else position(spare[name], values)
            for name, values in self._space.values.items()
        }
        self._study.enqueue_trial(encoded)

    def _decoded(self, drawn: Params) -> Params:
        return {
            name: tidied(drawn[name], values) if isinstance(values, Range) else values[drawn[name]]
            for name, values in self._space.values.items()
        }


def _distribution(values: Values) -> Any:
    from optuna import distributions

    if not isinstance(values, Range):  # By position, since Optuna takes only simple values
        return distributions.CategoricalDistribution(range(len(values)))
    if values.whole:
        return distributions.IntDistribution(math.ceil(values.low), math.floor(values.high), log=values.log)
    return distributions.FloatDistribution(values.low, values.high, log=values.log)
