"""AutoMCM as a sweep method."""

from typing import Any

import numpy as np

import mcm
from mcm.detectors import auto
from mcm.parameters import Choice
from sweeps.fits import Params
from sweeps.methods.base import SCALING, Cost, Shape
from sweeps.methods.mcm.masked import stack_cost
from sweeps.methods.single import Fitted, SingleMethod


class AutoMaskedCellModelling(SingleMethod):
    name = "mcm-auto"
    description = "AutoMCM: rebuilds each row from its neighbours, with no tuning"
    version = "2"
    own_parameters = {**auto.AUTO_PARAMETERS, "scaling": Choice("none", options=SCALING.options)}

    def simplify(self, params: Params) -> Params:
        return params | ({"precision": "fp32"} if params["members"] == "neighbours" else {})

    def cost(self, params: Params, shape: Shape) -> Cost:
        cost = Cost()
        if params["members"] != "neighbours":
            recipe = auto.auto_recipe(auto.BATCH_ROWS, params["budget"], "fp32")
            cost = stack_cost(recipe, shape._replace(train_rows=auto.BATCH_ROWS), auto.N_NETWORKS)
        if params["members"] == "networks":
            return cost
        kept = min(shape.train_rows, auto.most_kept_rows(shape.features, params["budget"]))
        per_row = 3e-5 + 1e-6 * shape.features + 1.5e-10 * kept * (shape.features + 20)
        return cost._replace(cpu_seconds=per_row * (min(kept, 1_000) + shape.scored_rows))

    def estimator(self, params: Params, seed: int, device: str) -> Any:
        own = {name: params[name] for name in auto.AUTO_PARAMETERS}
        return mcm.AutoMCM(**own, random_state=seed, device=device)

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        own = {name: params[name] for name in auto.AUTO_PARAMETERS}
        ensemble = auto.train_auto(rows, seed=seed, device=device, **own)
        kept = auto.most_kept_rows(rows.shape[1], params["budget"])
        return Fitted(ensemble.score, f"learnt from {kept:,} of the rows" if kept < len(rows) else None)
