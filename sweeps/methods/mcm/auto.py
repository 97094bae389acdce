"""AutoMCM as a sweep method."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from mcm.detectors import auto
from mcm.detectors.scaling import Scaler
from mcm.parameters import Choice
from sweeps.fits import Params
from sweeps.methods.base import SCALING, Cost, Method, Outcome, Shape, Task, elapsed
from sweeps.methods.mcm.masked import stack_cost


class AutoMaskedCellModelling(Method):
    name = "mcm-auto"
    description = "AutoMCM: small denoising members, ranked without labels"
    own_parameters = {**auto.AUTO_PARAMETERS, "scaling": Choice("none", options=SCALING.options)}
    uses_gpu = True
    packs = True

    def cost(self, params: Params, shape: Shape) -> Cost:
        shape = shape._replace(train_rows=auto.BATCH_ROWS)
        return stack_cost(auto.auto_recipe(shape.train_rows, params["budget"], "fp32"), shape, auto.N_MEMBERS)

    def train(self, tasks: Sequence[Task], device: str) -> Iterator[Outcome]:
        for task in tasks:
            yield self._train_one(task, device)

    def _train_one(self, task: Task, device: str) -> Outcome:
        rows, params, held_out = task.training_rows(), task.fit.params, task.split.scored.get("held-out")
        scaler = Scaler.fit(params["scaling"], rows)
        scale = scaler.transform if params["scaling"] != "none" else np.asarray  # Its members scale.
        started = time.perf_counter()
        ensemble, _ = auto.train_auto(
            scale(rows),
            None if held_out is None else scale(held_out.features),
            budget=params["budget"],
            seed=task.fit.split.seed,
            device=device,
            precision=params["precision"],
        )
        seconds = elapsed(started, device)
        return task.outcome(lambda scored: ensemble.score(scale(scored)), seconds)
