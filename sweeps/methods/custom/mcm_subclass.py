"""A user's subclass of `mcm.MCM`. It has MCM's parameters, so it can take MCM's place in a study."""

from copy import copy
from dataclasses import replace

import numpy as np

import mcm
from mcm.errors import InputError
from mcm.model.config import PARAMETERS
from sweeps.fits import PAPER_PROTOCOLS, Setting
from sweeps.methods.base import Fitted, Outcome, Shape, Task
from sweeps.methods.capabilities import CaseStudies
from sweeps.methods.custom.arguments import REQUIRED
from sweeps.methods.custom.source import ClassSource
from sweeps.methods.custom.user_method import UserMethod
from sweeps.methods.mcm.interpretability import interpret
from sweeps.methods.mcm.settings import COLUMNS, AuthorsSettings, key_marks, without_idle_values
from sweeps.methods.single import OneAtATime
from sweeps.values import Params


def is_mcm_subclass(maker: object) -> bool:
    return isinstance(maker, type) and issubclass(maker, mcm.MCM)


class McmSubclass(UserMethod, OneAtATime, CaseStudies, AuthorsSettings):
    """It trains one fit at a time, through its own `fit`, since it may have overridden anything."""

    description = "Your own subclass of mcm.MCM"
    stands_in_for = "mcm"
    uses_gpu = True
    takes_bare_keys = True
    columns = COLUMNS
    _needs_threshold = False  # A study only ranks scores, and a threshold costs up to five more trainings.

    def __init__(self, source: ClassSource) -> None:
        super().__init__(source, reserved=["max_train_rows"])
        # Only an instance shows the values that its constructor hands on to MCM's.
        required = {name: None for name, argument in self.arguments.items() if argument.default == REQUIRED}
        example = self.construct(required, seed=0, n_features=1, device="cpu")
        parameters = dict(self.arguments)
        for name, parameter in PARAMETERS.items():
            default = parameter.default if name in required else getattr(example, name)
            parameters[name] = replace(parameter, default=parameter.check(name, default))
        self.own_parameters = parameters

    def defaults(self, protocol: str) -> Params:
        defaults = super().defaults(protocol)
        if self.parameters["scaling"].default != PARAMETERS["scaling"].default:
            defaults["scaling"] = self.parameters["scaling"].default
        elif protocol in PAPER_PROTOCOLS:  # As for MCM itself
            defaults["scaling"] = "none"
        return defaults

    def setting(self, chosen: Params, protocol: str, precision: str) -> Setting:
        params = without_idle_values(self.defaults(protocol) | chosen)
        if params["precision"] == "auto":
            params["precision"] = precision
        return super().setting(params, protocol, precision)

    def given_arguments(self, params: Params) -> Params:
        """Those of MCM's parameters that its constructor does not name are set afterwards."""
        given = super().given_arguments(params)
        return {
            name: value for name, value in given.items() if name in self.arguments or name not in PARAMETERS
        }

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        return (*key_marks(params, n_features), *super().marks(params, protocol, n_features))

    def cost(self, params: Params, shape: Shape) -> None:
        return None

    def refit(self, task: Task, device: str) -> Fitted:
        keeper = copy(self)
        keeper._needs_threshold = True
        return keeper.fit_alone(task, device)

    def fit_task(self, task: Task, device: str) -> Fitted:
        rows, params, seed = task.training_rows(), task.fit.params, task.fit.split.seed
        detector = self.construct(params, seed, rows.shape[1], device)
        values = {name: params[name] for name in PARAMETERS} | {"random_state": seed, "device": device}
        for name, value in values.items():
            if name not in self.arguments:
                setattr(detector, name, value)
        if not self._needs_threshold:
            detector.calibration = "training"
        try:
            detector.fit(rows.copy())
        except InputError as error:
            if not str(error).startswith("Training diverged"):
                raise
            return Fitted(lambda scored: np.full(len(scored), np.nan))  # In a search, that is no failure.
        return Fitted(lambda scored: detector.decision_function(scored.copy()), model=detector)

    def outcome(self, fitted: Fitted, task: Task, seconds: float) -> Outcome:
        outcome = super().outcome(fitted, task, seconds)
        if task.fit.measure and np.isfinite(outcome.scores["test"]).all():
            outcome.artifact = interpret(fitted.model.ensemble_, task.split, outcome.scores["test"])
        return outcome
