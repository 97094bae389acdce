"""A user's network: a `torch.nn.Module` with `loss(rows)` and `score(rows)`, on the packed trainer."""

import math
import time
import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import torch
from torch import nn

from mcm.detectors.scaling import AnyScaler
from mcm.errors import InputError
from mcm.hardware import FallbackWarning
from mcm.model.packing.obstacles import CannotPack, DiffersBySeed
from mcm.model.packing.template import Build
from mcm.parameters import Number, Parameter, count, positive
from mcm.training.modules.alone import train_alone
from mcm.training.modules.common import Member, Schedule, scores_of
from mcm.training.modules.packed import ModuleTrainer
from mcm.training.modules.sizing import Size
from sweeps.fits import Fit
from sweeps.methods.base import SHARED_PARAMETERS, Checkpoint, Cost, Fitted, Outcome, Shape, Task
from sweeps.methods.custom.source import ClassSource
from sweeps.methods.custom.user_method import UserMethod
from sweeps.methods.isolation import isolated
from sweeps.methods.lockstep import Lockstep, Tables, outcomes_of, starting_checkpoints
from sweeps.methods.single import OneAtATime
from sweeps.values import Params, to_json

TRAINER_VERSION = 2  # Raise it when the trainer gives other results, so that stored fits are trained again.
TRAINER_PARAMETERS: dict[str, Parameter] = {
    "lr": positive(Member.lr, high=100),
    "lr_decay": positive(Member.lr_decay, high=1),
    "epochs": count(100),
    "batch_size": count(Schedule.batch_size),
    "weight_decay": Number(Member.weight_decay),
    "patience": count(Schedule.patience, low=0),
}


def is_network(maker: object) -> bool:
    """A module that has `fit` and `decision_function` trains itself, and is a detector."""
    if not (isinstance(maker, type) and issubclass(maker, nn.Module)):
        return False
    return not (hasattr(maker, "fit") and hasattr(maker, "decision_function"))


class UserNetwork(UserMethod, OneAtATime, Lockstep):
    description = "Your own network"
    uses_gpu = True
    takes_bare_keys = True
    columns = ("lr", "epochs", "batch_size")

    def __init__(self, source: ClassSource) -> None:
        for needed in ("loss", "score"):
            if not hasattr(source.load(), needed):
                raise InputError(
                    f"{source.name} has no {needed}(rows) method. Give it loss(rows) and score(rows) to have "
                    "it trained for you, or fit(X) and decision_function(X) to train it yourself."
                )
        super().__init__(source, reserved=[*SHARED_PARAMETERS, *TRAINER_PARAMETERS])
        self.own_parameters = TRAINER_PARAMETERS | self.arguments
        self._sizes: dict[tuple[str, int], Size | None] = {}

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        return (f"trainer-{TRAINER_VERSION}", *super().marks(params, protocol, n_features))

    def stack_key(self, fit: Fit) -> Hashable:
        return to_json(self.given_arguments(fit.params)), _schedule(fit.params), fit.params["max_train_rows"]

    def lineage(self, fit: Fit) -> Hashable:
        return fit.split.key, fit.split.seed, to_json(fit.params | {"epochs": None})

    def cost(self, params: Params, shape: Shape) -> Cost | None:
        size = self._size(params, shape.features)
        if size is None:
            return None
        steps = params["epochs"] * math.ceil(shape.train_rows / params["batch_size"])
        rows_forward = 3 * params["epochs"] * shape.train_rows + shape.scored_rows
        return Cost(flops=size.flops_per_row * rows_forward, steps=steps, updates=steps * size.weights)

    def stack_limit(self, params: Params, shape: Shape, device: str, n_bytes: int) -> int:
        size = self._size(params, shape.features)
        if size is None:
            return 1
        return size.stack_limit(min(params["batch_size"], shape.train_rows), device, n_bytes)

    def train(self, tasks: Sequence[Task], device: str) -> Iterator[Outcome]:
        first = tasks[0]
        if len(tasks) == 1 and device == "cpu" and not (first.start or first.keeps_checkpoint):
            yield from super().train(tasks, device)  # A rehearsal could only cost it time.
            return
        try:
            outcomes = self._packed(tasks, device)
        except CannotPack as obstacle:
            self.renew()
            yield from self._despite(obstacle, tasks, device)
        else:
            yield from outcomes

    def _packed(self, tasks: Sequence[Task], device: str) -> list[Outcome]:
        """No outcome is given before the last step has shown that the pack was sound."""
        runs, params = self.runs(tasks), tasks[0].fit.params
        tables = Tables(runs, stops_early=params["patience"] > 0)
        with isolated(0, device):
            started = time.perf_counter()
            build = self._build(params, tables.scaled[0].shape[1], device)
            members = [_member(run[0], tables) for run in runs]
            trainer = ModuleTrainer(build, _schedule(params), members, tables.scaled, tables.stopping, device)
            if starts := starting_checkpoints(runs):
                trainer.resume([start.state for start in starts])
            outcomes = list(outcomes_of(_Stack(trainer, tables, device), runs, device, started))
            trainer.require_independence()
        return outcomes

    def _despite(self, obstacle: CannotPack, tasks: Sequence[Task], device: str) -> Iterator[Outcome]:
        if isinstance(obstacle, DiffersBySeed):
            for seed in dict.fromkeys(task.fit.split.seed for task in tasks):
                yield from self.train([task for task in tasks if task.fit.split.seed == seed], device)
                self.renew()
            return
        for outcome in super().train(tasks, device):
            # Only after a fit has worked: an error of the network's own is no reason to give.
            outcome.note = f"trains one fit at a time, since {obstacle}"
            warnings.warn(f"{self.name} {outcome.note}.", FallbackWarning, stacklevel=1)
            yield outcome

    def fit_task(self, task: Task, device: str) -> Fitted:
        params = task.fit.params
        tables = Tables([[task]], stops_early=params["patience"] > 0)
        (table,), (scaler,) = tables.scaled, tables.scalers
        module, losses = train_alone(
            self._build(params, table.shape[1], device),
            _schedule(params),
            _member(task, tables),
            params["epochs"],
            table,
            tables.stopping[0] if tables.stopping else None,
            device,
        )
        return _fitted(module, losses, scaler, task, device)

    def _build(self, params: Params, n_features: int, device: str) -> Build:
        # It is called with the global generators seeded for the member.
        return lambda: self.construct(params, torch.initial_seed(), n_features, device)

    def _size(self, params: Params, n_features: int) -> Size | None:
        """None if it cannot be built here. Its fits then meet the same error, and store it."""
        key = to_json(self.given_arguments(params)), n_features
        if key not in self._sizes:
            try:
                with isolated(0, "cpu"):
                    self._sizes[key] = Size.of(self._build(params, n_features, "cpu")())
            except (Exception, SystemExit):
                self._sizes[key] = None
        return self._sizes[key]


class _Stack:
    def __init__(self, trainer: ModuleTrainer, tables: Tables, device: str) -> None:
        self._trainer, self._tables, self._device = trainer, tables, device

    def train_to(self, epoch: int) -> None:
        self._trainer.train_to(epoch)

    def outcome(self, index: int, task: Task, seconds: float) -> Outcome:
        module, losses = self._trainer.module(index), self._trainer.progress[index].curve
        fitted = _fitted(module, losses, self._tables.scaler(task), task, self._device)
        outcome = fitted.outcome(task, seconds)
        if task.keeps_checkpoint:
            state = self._trainer.member_state(index)
            outcome.checkpoint = Checkpoint(state, seconds, state.n_bytes)
        return outcome


def _schedule(params: Params) -> Schedule:
    return Schedule(params["batch_size"], params["patience"])


def _member(task: Task, tables: Tables) -> Member:
    params = task.fit.params
    table = tables.position(task)
    return Member(task.fit.split.seed, params["lr"], params["weight_decay"], table, params["lr_decay"])


def _fitted(module: nn.Module, losses: list[float], scaler: AnyScaler, task: Task, device: str) -> Fitted:
    seed = task.fit.split.seed
    return Fitted(
        lambda rows: scores_of(module, scaler.transform(rows), seed, device),
        model=module,
        losses=np.array(losses),
    )
