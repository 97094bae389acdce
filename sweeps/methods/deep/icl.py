"""ICL (Shenkar and Wolf, 2022): can each window of a row be matched with the rest of that row?

Axes: B rows, M window positions, U embedding units.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mcm.parameters import Choice, count, positive
from sweeps.fits import PAPER_PROTOCOLS, SkipError
from sweeps.methods.base import SCALING, Cost, Fitted, Shape
from sweeps.methods.deep.base import (
    DEVELOPMENT_SETS,
    DeepMethod,
    block_scorer,
    leaky,
    shuffled_batches,
    train_epoch,
)
from sweeps.methods.single import lowered
from sweeps.values import Params

_AUTHORS_EPOCHS = 2_000
_MOST_WINDOWS_PER_BATCH = 80_000  # Keeps one activation under 130 MB.


def window_length(params: Params, n_features: int) -> int:
    return max(1, min(params["window"] or _default_window(n_features), n_features - 1))


def _default_window(n_features: int) -> int:
    """The authors', except on the narrowest tables, where theirs leaves too few windows to tell apart."""
    if n_features <= 4:
        return 1
    if n_features <= 40:
        return 2
    if n_features <= 160:
        return 10
    return n_features - 150


def _authors_n_models(n_rows: int, n_features: int) -> int:
    return int(100 / (math.log(n_rows) + n_features)) + 1


def _n_models(params: Params, n_rows: int, n_features: int) -> int:
    return params["n_models"] or min(params["max_models"], _authors_n_models(n_rows, n_features))


def _batch_size(params: Params, n_positions: int) -> int:
    return params["batch_size"] or min(3_000, _MOST_WINDOWS_PER_BATCH // n_positions)


def _norms(embeddings: Tensor) -> tuple[Tensor, Tensor]:
    """The factors (B, 1, U) that normalise along M, and the lengths (B, M, 1) that are left after them."""
    squares = embeddings * embeddings
    inverse = squares.sum(dim=1, keepdim=True).clamp_min(1e-12).reciprocal()
    return inverse.sqrt(), (squares @ inverse.mT).clamp_min(1e-12).sqrt()


def matching_scores(rests: Tensor, windows: Tensor, temperature: float) -> Tensor:
    """(B, M, U), (B, M, U) -> (B,). Both are normalised along M, and then along U.

    Doing that to the embeddings would take as long as the networks do, so the factors are gathered first.
    """
    rest_factors, rest_lengths = _norms(rests)
    window_factors, window_lengths = _norms(windows)
    products = (rests * (rest_factors * window_factors)) @ windows.mT
    logits = products / (temperature * rest_lengths * window_lengths.mT)
    return -logits.log_softmax(dim=-1).diagonal(dim1=1, dim2=2).mean(dim=1)


class IclNetwork(nn.Module):
    window_columns: Tensor
    rest_columns: Tensor

    def __init__(self, order: Tensor, window: int, units: int, temperature: float) -> None:
        super().__init__()
        n_positions = len(order) - window + 1
        self.temperature = temperature
        self.register_buffer("window_columns", order.unfold(0, window, 1).clone())
        rests = [torch.cat([order[:at], order[at + window :]]) for at in range(n_positions)]
        self.register_buffer("rest_columns", torch.stack(rests))
        # Batch norm has one channel per position.
        self.embed_rest = nn.Sequential(
            *(nn.Linear(len(order) - window, units), nn.Tanh(), nn.BatchNorm1d(n_positions)),
            *(nn.Linear(units, 2 * units), leaky(), nn.BatchNorm1d(n_positions)),
            *(nn.Linear(2 * units, units), leaky()),
        )
        self.embed_window = nn.Sequential(
            *(nn.Linear(window, units // 4), leaky(), nn.BatchNorm1d(n_positions)),
            *(nn.Linear(units // 4, units // 2), leaky()),
            *(nn.Linear(units // 2, units), leaky()),
        )

    def forward(self, rows: Tensor) -> Tensor:
        rests = self.embed_rest(rows[:, self.rest_columns])
        windows = self.embed_window(rows[:, self.window_columns])
        return matching_scores(rests, windows, self.temperature)

    def loss(self, rows: Tensor) -> Tensor:
        return self(rows).mean()


class Icl(DeepMethod):
    name = "icl"
    description = (
        "Internal contrastive learning (Shenkar and Wolf, 2022); sizes of 0 follow the table's shape"
    )
    developed_on = DEVELOPMENT_SETS
    own_parameters = {
        "scaling": Choice("minmax", options=SCALING.options),
        "temperature": positive(0.01),
        "units": count(200, 16_384, low=8),
        "window": count(0, low=0),
        "n_models": count(0, 1_000, low=0),
        "max_models": count(1, 1_000),  # Where n_models is 0
        "lr": positive(1e-3),
        "batch_size": count(64, low=0),  # The authors' 3,000 cost up to 47 times as much a step.
        "epochs": count(_AUTHORS_EPOCHS),
        "max_steps": count(250, 10**9),  # Twice as many did no better on the development sets.
    }

    def defaults(self, protocol: str) -> Params:
        defaults = super().defaults(protocol)
        if protocol in PAPER_PROTOCOLS:
            defaults["scaling"] = "none"  # As in its authors' code
        return defaults

    def cost(self, params: Params, shape: Shape) -> Cost:
        n_positions = shape.features - window_length(params, shape.features) + 1
        batch_rows = min(shape.train_rows, _batch_size(params, n_positions))
        steps = min(params["max_steps"], params["epochs"] * math.ceil(shape.train_rows / batch_rows))
        per_row = 2 * n_positions * params["units"] * (min(shape.features, 150) + 7 * params["units"])
        n_models = _n_models(params, shape.train_rows, shape.features)
        return Cost(n_models * per_row * (3 * steps * batch_rows + shape.scored_rows), 2 * n_models * steps)

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        n_rows, n_features = rows.shape
        if n_features < 2:
            raise SkipError("ICL needs at least two features")
        table = torch.from_numpy(rows).to(device)
        window = window_length(params, n_features)
        n_models = _n_models(params, n_rows, n_features)
        notes = [lowered(params, {"window": window})]
        if not params["n_models"] and n_models < _authors_n_models(n_rows, n_features):
            notes.append(f"capped at {n_models} models (max_models)")
        networks = []
        for _ in range(n_models):
            order = torch.randperm(n_features) if n_models > 1 else torch.arange(n_features)
            network = IclNetwork(order, window, params["units"], params["temperature"]).to(device)
            notes += _train(network, table, params)
            networks.append(network.eval())

        def score(block: Tensor) -> Tensor:
            return torch.stack([network(block) for network in networks]).sum(dim=0)

        distinct_notes = dict.fromkeys(note for note in notes if note)
        return Fitted(block_scorer(score, device, 256), "; ".join(distinct_notes) or None)


def _train(network: IclNetwork, table: Tensor, params: Params) -> list[str]:
    """Until the loss is as low as the authors ask. Returns a note for each cap that took effect."""
    batch_size = _batch_size(params, len(network.window_columns))
    good_enough = 0.001 if table.shape[1] <= 40 else 0.01
    optimizer = torch.optim.Adam(network.parameters(), params["lr"], fused=True)
    steps_left = params["max_steps"]
    notes = []
    for _ in range(params["epochs"]):
        batches = shuffled_batches(table, batch_size)
        if len(batches) > steps_left:
            notes.append(f"capped at {params['max_steps']:,} steps per model (max_steps)")
        if steps_left == 0:
            return notes
        if train_epoch(batches[:steps_left], network.loss, optimizer) < good_enough:
            return notes
        steps_left = max(0, steps_left - len(batches))
    if params["epochs"] < _AUTHORS_EPOCHS:
        notes.append(f"capped at {params['epochs']:,} epochs (epochs)")
    return notes
