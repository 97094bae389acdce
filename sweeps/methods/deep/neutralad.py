"""NeuTraL AD (Qiu et al., 2021): learned views should resemble their row and not each other.

Axes: B rows, K views, D features, E embedding units.
"""

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn

from mcm.parameters import Choice, Number, Switch, count, positive
from sweeps.methods.base import SCALING, Cost, Fitted, Shape
from sweeps.methods.deep.base import DeepMethod, block_scorer, perceptron, shuffled_batches, train_epoch
from sweeps.values import Params

TEMPERATURE = 0.1
_FIRST_KEPT_EPOCH, _PATIENCE = 6, 100
_LARGE_TABLE_ROWS = 20_000


def _schedule(params: Params, n_rows: int) -> tuple[int, int]:
    epochs, batch_size = (30, 1_000) if n_rows > _LARGE_TABLE_ROWS else (200, 128)
    return params["epochs"] or epochs, params["batch_size"] or batch_size


def _widths(n_features: int) -> tuple[int, int, int]:
    """Of the transformations, the encoder and the embedding."""
    if n_features < 32:
        hidden = embedding = 2 * n_features
    elif n_features <= 300:
        hidden, embedding = 64, 32
    else:
        hidden, embedding = 256, 64
    return max(24, n_features), max(24, hidden), max(24, embedding)


def contrastive_scores(embeddings: Tensor) -> Tensor:
    """(B, 1 + K, E) -> (B,). Position 0 holds the row itself."""
    n_views = embeddings.shape[1] - 1
    unit = nn.functional.normalize(embeddings, dim=-1)
    similarities = unit[:, 1:] @ unit.mT / TEMPERATURE  # (B, K, 1 + K)
    itself = torch.eye(n_views + 1, dtype=torch.bool, device=unit.device)[1:]
    per_view = similarities.masked_fill(itself, -math.inf).logsumexp(dim=-1) - similarities[..., 0]
    return per_view.sum(dim=1) / (n_views * math.log(n_views))


class NeutralNetwork(nn.Module):
    def __init__(self, n_features: int, n_views: int, form: str, batch_norm: bool) -> None:
        super().__init__()
        inner, hidden, embedding = _widths(n_features)

        def stacked(n_in: int, n_out: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(n_views, n_in, n_out).uniform_(-(n_in**-0.5), n_in**-0.5))

        def activation() -> nn.Module:
            return nn.Sequential(nn.BatchNorm1d(hidden, affine=False), nn.ReLU()) if batch_norm else nn.ReLU()

        self.form = form
        self.first, self.second = stacked(n_features, inner), stacked(inner, n_features)
        widths = [n_features, hidden, hidden, hidden, hidden, embedding]
        self.encoder = perceptron(widths, activation, bias=False)

    def forward(self, rows: Tensor) -> Tensor:
        changes = ((rows @ self.first).relu() @ self.second).transpose(0, 1)  # (B, K, D)
        rows = rows[:, None]
        views = rows + changes if self.form == "residual" else rows * changes.sigmoid()
        together = torch.cat([rows, views], dim=1)
        return contrastive_scores(self.encoder(together.flatten(0, 1)).unflatten(0, together.shape[:2]))


class NeutralAd(DeepMethod):
    name = "neutralad"
    developed_on = frozenset({"breastw", "glass", "pima", "wbc", "wine"})
    description = "NeuTraL AD (Qiu et al., 2021); epochs and batch size of 0 follow the number of rows"
    own_parameters = {
        # Its authors give it unscaled rows. Centred, and in residual form, it sees only a row's direction.
        "scaling": Choice("none", options=SCALING.options),
        "form": Choice("multiplicative", options=("residual", "multiplicative")),
        "n_views": count(11, 1_000, low=2),
        "batch_norm": Switch(False),
        "lr": positive(1e-3),
        "weight_decay": Number(1e-5),
        "epochs": count(0, low=0),
        "batch_size": count(0, low=0),
    }

    def cost(self, params: Params, shape: Shape) -> Cost:
        epochs, batch_size = _schedule(params, shape.train_rows)
        inner, hidden, _ = _widths(shape.features)
        per_view = shape.features * (2 * inner + hidden) + 4 * hidden**2 + 3_000
        flops = 2 * (params["n_views"] + 1) * per_view * (3 * epochs * shape.train_rows + shape.scored_rows)
        return Cost(flops, epochs * max(1, shape.train_rows // batch_size))

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        epochs, batch_size = _schedule(params, len(rows))
        table = torch.from_numpy(rows).to(device)
        network = NeutralNetwork(rows.shape[1], params["n_views"], params["form"], params["batch_norm"])
        network.to(device)
        optimizer = torch.optim.Adam(
            network.parameters(), params["lr"], weight_decay=params["weight_decay"], fused=True
        )
        best_loss = math.inf
        best_epoch = _FIRST_KEPT_EPOCH
        best_state = None
        for epoch in range(1, epochs + 1):
            batches = shuffled_batches(table, batch_size)[: max(1, len(rows) // batch_size)]
            loss = float(train_epoch(batches, lambda batch: network(batch).mean(), optimizer))
            if epoch >= _FIRST_KEPT_EPOCH and loss < best_loss:  # The training loss: no test row is seen.
                best_loss, best_epoch = loss, epoch
                best_state = copy.deepcopy(network.state_dict())
            if epoch - best_epoch >= _PATIENCE:
                break
        if best_state is not None:
            network.load_state_dict(best_state)
        return Fitted(block_scorer(network.eval(), device))
