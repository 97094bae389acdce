"""MCM as a sweep method."""

import math
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

import mcm
from mcm.detectors.ensemble import Ensemble, NetworkScorer
from mcm.hardware import free_bytes
from mcm.model.config import PARAMETERS, Member, Recipe, has_learned_masks
from mcm.training.memory import (
    autoencoder_weights,
    flops_per_row,
    mask_weights,
    require_memory,
    stack_size,
    training_bytes,
)
from mcm.training.trainer import Trainer
from sweeps.fits import PAPER_PROTOCOLS, Fit, Setting
from sweeps.methods.base import Checkpoint, Cost, Fitted, Method, Outcome, Shape, Task
from sweeps.methods.capabilities import CaseStudies, Timing
from sweeps.methods.isolation import STOCK_ARITHMETIC
from sweeps.methods.lockstep import Lockstep, Run, Tables, outcomes_of, starting_checkpoints
from sweeps.methods.mcm import latency
from sweeps.methods.mcm.interpretability import check_masks, interpret
from sweeps.methods.mcm.settings import (
    COLUMNS,
    AuthorsSettings,
    has_bf16_masks,
    key_marks,
    without_idle_values,
)
from sweeps.values import Params


def stack_cost(recipe: Recipe, shape: Shape, n_members: int = 1) -> Cost:
    rows_forward = n_members * (3 * recipe.epochs * shape.train_rows + shape.scored_rows)
    steps = n_members * recipe.epochs * math.ceil(shape.train_rows / recipe.batch_size)
    in_masks = mask_weights(recipe, shape.features)
    masks_are_reduced = has_bf16_masks(recipe.masking, recipe.precision, shape.features)
    return Cost(
        flops=flops_per_row(recipe, shape.features) * rows_forward,
        steps=steps,
        mask_flops=0 if masks_are_reduced else 2 * in_masks * rows_forward,
        updates=steps * (in_masks + autoencoder_weights(recipe, shape.features)),
        model_bytes=training_bytes(recipe, shape.train_rows, shape.features),
    )


class StackedNetwork(Method, Lockstep, Timing):
    """MCM's network on its stacked trainer, whichever of its parameters a subclass offers."""

    uses_gpu = True
    columns = COLUMNS

    def defaults(self, protocol: str) -> Params:
        defaults = super().defaults(protocol)
        if protocol in PAPER_PROTOCOLS:
            defaults["scaling"] = "none"
        return defaults

    def setting(self, chosen: Params, protocol: str, precision: str) -> Setting:
        return super().setting(without_idle_values(self.defaults(protocol) | chosen), protocol, precision)

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        return key_marks(params, n_features)

    def stack_key(self, fit: Fit) -> Hashable:
        return replace(Recipe.from_params(fit.params), epochs=1), fit.params["max_train_rows"]

    def lineage(self, fit: Fit) -> Hashable:
        # A long run passes through every shorter one.
        others = tuple(value for name, value in fit.params.items() if name != "epochs")
        return fit.split.key, fit.split.seed, others

    def cost(self, params: Params, shape: Shape) -> Cost:
        return stack_cost(Recipe.from_params(params), shape)

    def time(self, task: Task, device: str) -> Outcome:
        with STOCK_ARITHMETIC.in_force():
            return latency.measure_latency(task, device)

    def timing_cost(self, params: Params, shape: Shape) -> Cost:
        return stack_cost(replace(Recipe.from_params(params), epochs=2 * latency.TIMED_STEPS), shape)

    def has_room_to_time(self, params: Params, n_features: int, device: str) -> bool:
        recipe = Recipe.from_params(params)
        return training_bytes(recipe, recipe.batch_size, n_features) <= latency.free_bytes(device) / 2

    def stack_limit(self, params: Params, shape: Shape, device: str, n_bytes: int) -> int:
        return stack_size(Recipe.from_params(params), shape.train_rows, shape.features, device, n_bytes)

    def as_member(self, params: Params) -> Params:
        return {"method": "mcm", "params": {name: params[name] for name in (*PARAMETERS, "max_train_rows")}}

    def fit_alone(self, task: Task, device: str) -> Fitted:
        own = {name: task.fit.params[name] for name in PARAMETERS}
        estimator = mcm.MCM(**own, calibration="training", random_state=task.fit.split.seed, device=device)
        with STOCK_ARITHMETIC.in_force():
            estimator.fit(task.training_rows())
        return Fitted(estimator.decision_function, model=estimator)

    def train(self, tasks: Sequence[Task], device: str) -> Iterator[Outcome]:
        runs = self.runs(tasks)
        tables = Tables(runs)
        started = time.perf_counter()
        with STOCK_ARITHMETIC.in_force():
            yield from outcomes_of(_Stack(runs, tables, device), runs, device, started)


class MaskedCellModelling(StackedNetwork, CaseStudies, AuthorsSettings):
    name = "mcm"
    description = "Masked cell modelling (Yin et al., 2024) and its variants"
    own_parameters = PARAMETERS
    takes_bare_keys = True


class _Stack:
    def __init__(self, runs: Sequence[Run], tables: Tables, device: str) -> None:
        self._tables = tables
        recipe = Recipe.from_params(runs[0][-1].fit.params)
        n_rows, n_features = tables.scaled[0].shape
        require_memory(recipe, n_rows, n_features, free_bytes(device))
        firsts = [run[0] for run in runs]
        members = [Member.from_params(t.fit.params, t.fit.split.seed, tables.position(t)) for t in firsts]
        states = [start.state for start in starting_checkpoints(runs)]
        if states:
            self._trainer = Trainer.resume(recipe, members, tables.scaled, states, device)
        else:
            self._trainer = Trainer(recipe, members, tables.scaled, device)

    def train_to(self, epoch: int) -> None:
        self._trainer.train_to(epoch)
        self._losses = torch.stack(self._trainer.history, dim=1).cpu().numpy()  # (members, 1 + epochs)

    def outcome(self, index: int, task: Task, seconds: float) -> Outcome:
        model = Ensemble([NetworkScorer(self._tables.scaler(task), self._trainer.network.member(index))])
        outcome = task.outcome(model.score, seconds)
        outcome.losses = self._losses[index]
        if has_learned_masks(task.fit.params["masking"]) and "test" in outcome.scores:
            outcome.mask_check = check_masks(model, task.split)
        if task.fit.measure and np.isfinite(outcome.scores["test"]).all():
            outcome.artifact = interpret(model, task.split, outcome.scores["test"])
        if task.keeps_checkpoint:
            state = self._trainer.member_state(index)
            outcome.checkpoint = Checkpoint(state, seconds, state.n_bytes)
        return outcome
