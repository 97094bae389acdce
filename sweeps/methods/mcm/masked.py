"""MCM as a sweep method."""

import math
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from mcm.detectors.ensemble import Ensemble, NetworkScorer
from mcm.detectors.scaling import Scaler
from mcm.hardware import free_bytes
from mcm.model.config import LEARNED_MASKINGS, PARAMETERS, Member, Recipe
from mcm.training.memory import flops_per_row, mask_weights, require_memory, stack_size
from mcm.training.trainer import Trainer
from sweeps.fits import Fit, Params
from sweeps.methods.base import Cost, Method, Outcome, Shape, Task, elapsed
from sweeps.methods.mcm.interpretability import interpret
from sweeps.methods.mcm.latency import TIMED_STEPS, measure_latency

MEMORY_SHARE = 0.4  # Of what is free; two packs share a GPU.


def stack_cost(recipe: Recipe, shape: Shape, n_members: int = 1) -> Cost:
    rows_forward = 3 * recipe.epochs * shape.train_rows + shape.scored_rows
    return Cost(
        flops=n_members * flops_per_row(recipe, shape.features) * rows_forward,
        steps=n_members * recipe.epochs * math.ceil(shape.train_rows / recipe.batch_size),
        mask_flops=n_members * 2 * mask_weights(recipe, shape.features) * rows_forward,
    )


def _data_key(fit: Fit) -> Hashable:
    cap = fit.params["max_train_rows"]
    return fit.split.key, fit.params["scaling"], cap and (cap, fit.split.seed)


class MaskedCellModelling(Method):
    name = "mcm"
    description = "Masked cell modelling (Yin et al., 2024) and its variants"
    own_parameters = PARAMETERS
    uses_gpu = True
    packs = True

    def defaults(self, protocol: str) -> Params:
        return super().defaults(protocol) | ({"scaling": "none"} if protocol == "released" else {})

    def simplify(self, params: Params) -> Params:
        if params["masking"] == "none":
            params["n_masks"] = 1
        if params["masking"] not in LEARNED_MASKINGS or params["n_masks"] == 1:
            params["diversity_weight"] = 0.0
        return params

    def stack_key(self, fit: Fit) -> Hashable:
        return replace(Recipe.from_params(fit.params), epochs=1), fit.params["max_train_rows"]

    def lineage(self, fit: Fit) -> Hashable:
        # A long run passes through every shorter one.
        others = tuple(value for name, value in fit.params.items() if name != "epochs")
        return fit.split.key, fit.split.seed, others, fit.times_latency

    def cost(self, params: Params, shape: Shape) -> Cost:
        return stack_cost(Recipe.from_params(params), shape)

    def latency_cost(self, params: Params, shape: Shape) -> Cost:
        return stack_cost(replace(Recipe.from_params(params), epochs=2 * TIMED_STEPS), shape)

    def train(self, tasks: Sequence[Task], device: str) -> Iterator[Outcome]:
        runs: dict[Hashable, list[Task]] = {}
        data: dict[Hashable, tuple[Scaler, np.ndarray]] = {}
        for task in tasks:
            if task.fit.times_latency:
                yield measure_latency(task, device)
                continue
            runs.setdefault(self.lineage(task.fit), []).append(task)
            if _data_key(task.fit) not in data:
                rows = task.training_rows()
                scaler = Scaler.fit(task.fit.params["scaling"], rows)
                data[_data_key(task.fit)] = scaler, scaler.transform(rows)

        packs: dict[tuple[Recipe, tuple[int, ...]], list[list[Task]]] = {}
        for run in runs.values():
            longest = max((task.fit for task in run), key=lambda fit: fit.params["epochs"])
            shape = data[_data_key(longest)][1].shape
            packs.setdefault((Recipe.from_params(longest.params), shape), []).append(run)
        for (recipe, (n_rows, n_features)), pack in packs.items():
            free = free_bytes(device)
            require_memory(recipe, n_rows, n_features, free)
            size = stack_size(recipe, n_rows, n_features, device, int(MEMORY_SHARE * free))
            for start in range(0, len(pack), size):
                yield from _train_stack(recipe, pack[start : start + size], data, device)


def _train_stack(
    recipe: Recipe,
    runs: list[list[Task]],
    data: dict[Hashable, tuple[Scaler, np.ndarray]],
    device: str,
) -> Iterator[Outcome]:
    """Train one member per run, and score it at each epoch that one of the run's tasks asks for."""
    data_keys = list(data)
    fits = [run[0].fit for run in runs]
    members = [
        Member.from_params(fit.params, fit.split.seed, data_keys.index(_data_key(fit))) for fit in fits
    ]
    started, seconds = time.perf_counter(), 0.0
    trainer = Trainer(recipe, members, [table for _, table in data.values()], device)
    for epoch in sorted({task.fit.params["epochs"] for run in runs for task in run}):
        network = trainer.train_to(epoch)
        seconds += elapsed(started, device)
        losses = torch.stack(trainer.history, dim=1).cpu().numpy()  # (members, 1 + epochs)
        for index, run in enumerate(runs):
            for task in run:
                if task.fit.params["epochs"] == epoch:
                    model = Ensemble([NetworkScorer(data[_data_key(task.fit)][0], network.member(index))])
                    outcome = task.outcome(model.score, seconds / len(runs))
                    outcome.pack_size, outcome.losses = len(runs), losses[index]
                    if task.fit.measure and np.isfinite(outcome.scores["test"]).all():
                        outcome.artifact = interpret(model, task.split, outcome.scores["test"])
                    yield outcome
        started = time.perf_counter()
