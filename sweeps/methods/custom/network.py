"""A user's network: a `torch.nn.Module` with `loss(rows)` and `score(rows)`, on the packed trainer."""

import math
import time
import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import torch
from torch import nn

from mcm.detectors.scaling import Scaler
from mcm.errors import InputError
from mcm.hardware import FallbackWarning
from mcm.model.stacking import Build
from mcm.parameters import Number, Parameter, count, positive
from mcm.training.modules.alone import train_alone
from mcm.training.modules.common import Member, Schedule, scores_of
from mcm.training.modules.packed import Blueprint, ModuleTrainer
from mcm.training.modules.sizing import Size
from sweeps.fits import Fit, Setting
from sweeps.methods.base import SHARED_PARAMETERS, Checkpoint, Cost, Outcome, Shape, Task
from sweeps.methods.custom.source import ClassSource
from sweeps.methods.custom.user_method import UserMethod
from sweeps.methods.isolation import isolated
from sweeps.methods.lockstep import Lockstep, Run, Tables, outcomes_of, starting_checkpoints
from sweeps.methods.single import Fitted, OneAtATime
from sweeps.values import Params, to_json

TRAINER_VERSION = 1  # Raise it when the trainer gives other results, so that stored fits are trained again.
TRAINER_PARAMETERS: dict[str, Parameter] = {
    "lr": positive(Member.lr, high=100),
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

    def setting(self, chosen: Params, protocol: str, precision: str) -> Setting:
        if chosen.get("patience") and protocol != "fair":
            raise InputError(
                f"{self.name} has a patience, but the {protocol} protocol holds no rows out to stop on. "
                "Add --protocol fair, or leave patience at 0."
            )
        return super().setting(chosen, protocol, precision)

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
        with isolated(0, device):
            runs = self.runs(tasks)
            tables = Tables(runs)
            blueprint = self._blueprint(tables, device)
            if blueprint.obstacle is None:
                started = time.perf_counter()
                stack = _Stack(blueprint, runs, tables, starting_checkpoints(runs), device)
                outcomes = list(outcomes_of(stack, runs, device, started))
        if blueprint.obstacle is None:
            yield from outcomes
            return
        for outcome in super().train(tasks, device):
            # Only after a fit has worked: an error of the network's own is no reason to give.
            warnings.warn(f"{self.name} {outcome.note}.", FallbackWarning, stacklevel=1)
            yield outcome

    def fit_task(self, task: Task, device: str) -> Fitted:
        tables, params = Tables([[task]]), task.fit.params
        blueprint = self._blueprint(tables, device)
        if blueprint.obstacle is None:
            stack = _Stack(blueprint, [[task]], tables, [], device)
            stack.train_to(params["epochs"])
            return stack.fitted(0, task)
        (table,), (scaler,) = tables.scaled, tables.scalers
        module, losses = train_alone(
            self._build(params, table.shape[1], device),
            blueprint.schedule,
            _member(task, tables),
            params["epochs"],
            table,
            _held_out(task, scaler) if params["patience"] else None,
            device,
        )
        note = f"trains one fit at a time, since {blueprint.obstacle}"
        return _fitted(module, losses, scaler, task, device)._replace(note=note)

    def _build(self, params: Params, n_features: int, device: str) -> Build:
        # It is called with the global generators seeded for the member.
        return lambda: self.construct(params, torch.initial_seed(), n_features, device)

    def _blueprint(self, tables: Tables, device: str) -> Blueprint:
        params = tables.tasks[0].fit.params
        n_rows, n_features = tables.scaled[0].shape
        return Blueprint(self._build(params, n_features, device), _schedule(params), n_rows, n_features)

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
    def __init__(
        self, blueprint: Blueprint, runs: Sequence[Run], tables: Tables, starts: list[Checkpoint], device: str
    ) -> None:
        self._tables, self._device = tables, device
        held_out = []
        if blueprint.schedule.patience:
            held_out = [_held_out(task, tables.scaler(task)) for task in tables.tasks]
        members = [_member(run[0], tables) for run in runs]
        self._trainer = ModuleTrainer(blueprint, members, tables.scaled, held_out, device)
        if starts:
            self._trainer.resume([start.state for start in starts])

    def train_to(self, epoch: int) -> None:
        self._trainer.train_to(epoch)

    def fitted(self, index: int, task: Task) -> Fitted:
        module, losses = self._trainer.module(index), self._trainer.progress[index].curve
        return _fitted(module, losses, self._tables.scaler(task), task, self._device)

    def outcome(self, index: int, task: Task, seconds: float) -> Outcome:
        outcome = self.fitted(index, task).outcome(task, seconds)
        if task.keeps_checkpoint:
            state = self._trainer.member_state(index)
            outcome.checkpoint = Checkpoint(state, seconds, state.n_bytes)
        return outcome


def _schedule(params: Params) -> Schedule:
    return Schedule(params["batch_size"], params["patience"])


def _member(task: Task, tables: Tables) -> Member:
    params = task.fit.params
    return Member(task.fit.split.seed, params["lr"], params["weight_decay"], tables.position(task))


def _held_out(task: Task, scaler: Scaler) -> np.ndarray:
    return scaler.transform(task.split.scored["held-out"].features)


def _fitted(module: nn.Module, losses: list[float], scaler: Scaler, task: Task, device: str) -> Fitted:
    seed = task.fit.split.seed
    return Fitted(
        lambda rows: scores_of(module, scaler.transform(rows), seed, device),
        model=module,
        losses=np.array(losses),
    )
