"""AutoMCM as a sweep method."""

from functools import cache

import numpy as np

from mcm.detectors import auto
from mcm.detectors.neighbours import Neighbours
from mcm.parameters import Choice
from sweeps.fits import Params, Setting
from sweeps.methods.base import SCALING, Cost, Fitted, Shape
from sweeps.methods.mcm.development import DEVELOPED_ON
from sweeps.methods.mcm.masked import stack_cost
from sweeps.methods.single import SingleMethod


class AutoMaskedCellModelling(SingleMethod):
    name = "mcm-auto"
    description = "AutoMCM: rebuilds each row from its neighbours, with no tuning"
    version = "3"
    head_start = 8.0  # Without labels, no blend has beaten it on both clean and dirty rows.
    developed_on = DEVELOPED_ON
    own_parameters = {**auto.AUTO_PARAMETERS, "scaling": Choice("none", options=SCALING.options)}

    def setting(self, chosen: Params, protocol: str, precision: str) -> Setting:
        if (self.defaults(protocol) | chosen)["members"] == "neighbours":
            chosen = chosen | {"precision": "fp32"}  # It has no effect without networks.
        return super().setting(chosen, protocol, precision)

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        marks = super().marks(params, protocol, n_features)
        return marks if params["members"] == "neighbours" else (*marks, "ranks among means")

    def cost(self, params: Params, shape: Shape) -> Cost:
        cost = Cost()
        if params["members"] != "neighbours":
            recipe = auto.auto_recipe(auto.BATCH_ROWS, params["budget"], "fp32")
            cost = stack_cost(recipe, shape._replace(train_rows=auto.BATCH_ROWS), auto.N_NETWORKS)
        if params["members"] == "networks":
            return cost
        kept = min(shape.train_rows, auto.most_kept_rows(shape.features, params["budget"]))
        seconds_per_row = 1e-5 + 3e-7 * shape.features + 5e-11 * kept * (shape.features + 15)
        seconds = seconds_per_row * (min(kept, 1_000) + shape.scored_rows)
        if params["clean"] is not True:
            seconds += 0.3 + 1.5e-5 * shape.scored_rows
        if params["clean"] == "auto":
            seconds += 3 * seconds_per_row * min(kept, 2_000)
        return cost._replace(cpu_seconds=seconds)

    def as_member(self, params: Params) -> Params:
        own = {name: params[name] for name in (*auto.AUTO_PARAMETERS, "max_train_rows")}
        return {"method": self.name, "params": own}

    def prepare(self) -> None:
        _compile_loops()

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        own = {name: params[name] for name in auto.AUTO_PARAMETERS}
        ensemble = auto.train_auto(rows, seed=seed, device=device, **own)
        if ensemble.neighbours is None:
            n_kept = auto.most_kept_rows(rows.shape[1], params["budget"])
        else:
            n_kept = len(ensemble.neighbours.rows)
        if n_kept < len(rows):
            return Fitted(ensemble.score, f"learnt from {n_kept:,} of the rows")
        return Fitted(ensemble.score)


@cache
def _compile_loops() -> None:
    Neighbours.fit(np.random.default_rng(0).normal(size=(10, 3)))
