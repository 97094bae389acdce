"""MCM as a sweep method."""

import csv
import math
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

import mcm
from mcm.detectors.ensemble import Ensemble, NetworkScorer
from mcm.detectors.scaling import Scaler
from mcm.errors import InputError
from mcm.hardware import free_bytes
from mcm.model.config import LEARNED_MASKINGS, PARAMETERS, WIDE_FEATURES, Member, Recipe
from mcm.training.memory import (
    autoencoder_weights,
    flops_per_row,
    mask_weights,
    require_memory,
    stack_size,
    training_bytes,
)
from mcm.training.trainer import Trainer
from sweeps.fits import Fit, Params, Setting
from sweeps.methods.base import Checkpoint, Cost, Method, Outcome, Shape, Task, elapsed
from sweeps.methods.capabilities import CaseStudies, PublishedSettings, Stacking, Timing
from sweeps.methods.mcm import latency
from sweeps.methods.mcm.interpretability import check_masks, interpret
from sweeps.methods.mcm.refitting import fit_with_column_names

if TYPE_CHECKING:
    from sweeps.data.sources import Dataset

MEMORY_SHARE = 0.4  # Of what is free; two packs share a GPU.


def stack_cost(recipe: Recipe, shape: Shape, n_members: int = 1) -> Cost:
    rows_forward = n_members * (3 * recipe.epochs * shape.train_rows + shape.scored_rows)
    steps = n_members * recipe.epochs * math.ceil(shape.train_rows / recipe.batch_size)
    in_masks = mask_weights(recipe, shape.features)
    return Cost(
        flops=flops_per_row(recipe, shape.features) * rows_forward,
        steps=steps,
        mask_flops=0 if _has_bf16_masks(recipe.precision, shape.features) else 2 * in_masks * rows_forward,
        updates=steps * (in_masks + autoencoder_weights(recipe, shape.features)),
    )


def _has_bf16_masks(precision: str, n_features: int) -> bool:
    return precision == "bf16" and n_features >= WIDE_FEATURES


@cache
def _published_settings() -> dict[str, Params]:
    lines = files(__package__).joinpath("published-settings.csv").read_text("utf-8").splitlines()
    return {
        row.pop("dataset"): {name: float(text) for name, text in row.items()} for row in csv.DictReader(lines)
    }


def _data_key(fit: Fit) -> Hashable:
    cap = fit.params["max_train_rows"]
    return fit.split.key, fit.params["scaling"], cap and (cap, fit.split.seed)


class StackedNetwork(Method, Stacking, Timing):
    """MCM's network on its stacked trainer, whichever of its parameters a subclass offers."""

    uses_gpu = True
    has_model_file = True
    columns = (
        "lr", "diversity_weight", "n_masks", "epochs", "batch_size", "masking", "diversity", "structure",
        "precision",
    )  # fmt: skip

    def defaults(self, protocol: str) -> Params:
        defaults = super().defaults(protocol)
        if protocol == "released":
            defaults["scaling"] = "none"
        return defaults

    def setting(self, chosen: Params, protocol: str, precision: str) -> Setting:
        # Parameters that have no effect get one fixed value, so that equal fits share a key.
        params = self.defaults(protocol) | chosen
        if params["masking"] == "none":
            params["n_masks"] = 1
        if params["masking"] not in LEARNED_MASKINGS or params["n_masks"] == 1:
            params["diversity_weight"] = 0.0
        return super().setting(params, protocol, precision)

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        learned = params["masking"] in LEARNED_MASKINGS
        return ("bf16-masks",) if learned and _has_bf16_masks(params["precision"], n_features) else ()

    def stack_key(self, fit: Fit) -> Hashable:
        return replace(Recipe.from_params(fit.params), epochs=1), fit.params["max_train_rows"]

    def lineage(self, fit: Fit) -> Hashable:
        # A long run passes through every shorter one.
        others = tuple(value for name, value in fit.params.items() if name != "epochs")
        return fit.split.key, fit.split.seed, others

    def cost(self, params: Params, shape: Shape) -> Cost:
        return stack_cost(Recipe.from_params(params), shape)

    def time(self, task: Task, device: str) -> Outcome:
        return latency.measure_latency(task, device)

    def timing_cost(self, params: Params, shape: Shape) -> Cost:
        return stack_cost(replace(Recipe.from_params(params), epochs=2 * latency.TIMED_STEPS), shape)

    def has_room_to_time(self, params: Params, n_features: int, device: str) -> bool:
        recipe = Recipe.from_params(params)
        return training_bytes(recipe, recipe.batch_size, n_features) <= latency.free_bytes(device) / 2

    def stack_limit(self, params: Params, shape: Shape, device: str, n_bytes: int) -> int:
        return stack_size(Recipe.from_params(params), shape.train_rows, shape.features, device, n_bytes)

    def refit(self, task: Task, dataset: "Dataset", device: str) -> Any:
        own = {name: task.fit.params[name] for name in PARAMETERS}
        estimator = mcm.MCM(**own, random_state=task.fit.split.seed, device=device)
        return fit_with_column_names(estimator, task, dataset)

    def stacks(self, tasks: Sequence[Task], device: str) -> list[list[Task]]:
        alike: dict[tuple[Shape, Recipe, int], list[list[Task]]] = {}
        for run in self._runs(tasks):
            fit, start = run[-1].fit, run[0].start
            rows, n_features = run[0].split.train.features.shape
            shape = Shape(min(rows, fit.params["max_train_rows"] or rows), 0, n_features)
            epochs_done = start.state.epochs_done if start else 0
            alike.setdefault((shape, Recipe.from_params(fit.params), epochs_done), []).append(run)
        batches = []
        available = int(MEMORY_SHARE * free_bytes(device))
        for (shape, *_), runs in alike.items():
            size = self.stack_limit(runs[0][0].fit.params, shape, device, available)
            size = math.ceil(len(runs) / math.ceil(len(runs) / size))  # Evenly, to leave no runt
            batches += [list(chain(*runs[at : at + size])) for at in range(0, len(runs), size)]
        return batches

    def train(self, tasks: Sequence[Task], device: str) -> Iterator[Outcome]:
        return _train_stack(self._runs(tasks), device)

    def _runs(self, tasks: Sequence[Task]) -> list[list[Task]]:
        """The tasks that come out of each training run, the shortest first."""
        runs: dict[Hashable, list[Task]] = {}
        for task in sorted(tasks, key=lambda task: task.fit.params["epochs"]):
            runs.setdefault(self.lineage(task.fit), []).append(task)
        return list(runs.values())


class MaskedCellModelling(StackedNetwork, CaseStudies, PublishedSettings):
    name = "mcm"
    description = "Masked cell modelling (Yin et al., 2024) and its variants"
    own_parameters = PARAMETERS
    takes_bare_keys = True
    tuning_study = "tuning"

    def published_setting(self, dataset: str) -> Params:
        if dataset not in _published_settings():
            raise InputError(f"{dataset} has no published settings. Drop --published-settings to tune it.")
        return _published_settings()[dataset]


def _train_stack(runs: list[list[Task]], device: str) -> Iterator[Outcome]:
    """Train one member per run, and score it at each epoch that one of the run's tasks asks for."""
    firsts = [run[0] for run in runs]
    scalers: dict[Hashable, Scaler] = {}
    tables = []
    for data_key, task in {_data_key(task.fit): task for task in firsts}.items():
        rows = task.training_rows()
        scalers[data_key] = Scaler.fit(task.fit.params["scaling"], rows)
        tables.append(scalers[data_key].transform(rows))
    recipe = Recipe.from_params(runs[0][-1].fit.params)
    require_memory(recipe, len(tables[0]), tables[0].shape[1], free_bytes(device))
    members = [
        Member.from_params(task.fit.params, task.fit.split.seed, list(scalers).index(_data_key(task.fit)))
        for task in firsts
    ]

    starts = [task.start for task in firsts if task.start]
    started = time.perf_counter()
    if len(starts) == len(runs):
        trainer = Trainer.resume(recipe, members, tables, [start.state for start in starts], device)
        seconds = sum(start.seconds for start in starts)
    else:
        trainer, seconds = Trainer(recipe, members, tables, device), 0.0
    for epoch in sorted({task.fit.params["epochs"] for run in runs for task in run}):
        network = trainer.train_to(epoch)
        seconds += elapsed(started, device)
        losses = torch.stack(trainer.history, dim=1).cpu().numpy()  # (members, 1 + epochs)
        for index, run in enumerate(runs):
            for task in (task for task in run if task.fit.params["epochs"] == epoch):
                model = Ensemble([NetworkScorer(scalers[_data_key(task.fit)], network.member(index))])
                outcome = task.outcome(model.score, seconds / len(runs))
                outcome.pack_size, outcome.losses = len(runs), losses[index]
                if recipe.masking in LEARNED_MASKINGS:
                    outcome.mask_check = check_masks(model, task.split)
                if task.fit.measure and np.isfinite(outcome.scores["test"]).all():
                    outcome.artifact = interpret(model, task.split, outcome.scores["test"])
                if task.keeps_checkpoint:
                    state = trainer.member_state(index)
                    n_bytes = 3 * sum(moment.nbytes for moment in state.moments) // 2  # With the weights
                    outcome.checkpoint = Checkpoint(state, outcome.seconds, n_bytes)
                yield outcome
        started = time.perf_counter()
