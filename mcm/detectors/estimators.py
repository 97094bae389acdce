"""The two public detectors."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from mcm.detectors.auto import AUTO_PARAMETERS, train_auto
from mcm.detectors.base import Detector, OnProgress
from mcm.detectors.ensemble import Ensemble, NetworkScorer
from mcm.detectors.scaling import Scaler
from mcm.hardware import free_bytes
from mcm.model.config import PARAMETERS, Member, Recipe
from mcm.training.memory import require_memory
from mcm.training.trainer import Trainer


class MCM(Detector):
    """The paper's detector (Yin et al., ICLR 2024) at one setting. It z-scores by default.

    It learns `n_masks` soft masks per row and an autoencoder that rebuilds the row from each masked
    view. The score is the mean reconstruction error. docs/python.md describes every parameter.

    After `fit`: `decision_scores_`, `threshold_` and `labels_` as in PyOD, and `columns_`.
    """

    _parameters = PARAMETERS

    def __init__(
        self,
        *,
        lr: float = 1e-3,
        diversity_weight: float = 20.0,
        n_masks: int = 15,
        epochs: int = 200,
        batch_size: int = 512,
        masking: str = "learned",
        diversity: str = "log-sum-exp",
        structure: str = "mcm",
        precision: str = "auto",
        scaling: str = "standard",
        hidden: int = 256,
        latent: int = 128,
        temperature: float = 0.1,
        lr_decay: float = 0.98,
        weight_decay: float = 1e-5,
        noise: float = 0.0,
        bias: bool = False,
        contamination: float = 0.1,
        random_state: int | np.random.RandomState | None = 42,
        device: str = "auto",
        verbose: bool | None = None,
    ) -> None:
        self.lr = lr
        self.diversity_weight = diversity_weight
        self.n_masks = n_masks
        self.epochs = epochs
        self.batch_size = batch_size
        self.masking = masking
        self.diversity = diversity
        self.structure = structure
        self.precision = precision
        self.scaling = scaling
        self.hidden = hidden
        self.latent = latent
        self.temperature = temperature
        self.lr_decay = lr_decay
        self.weight_decay = weight_decay
        self.noise = noise
        self.bias = bias
        self.contamination = contamination
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def _train(
        self, table: np.ndarray, params: dict[str, Any], seed: int, device: str, on_progress: OnProgress
    ) -> Ensemble:
        recipe = Recipe.from_params(params)
        require_memory(recipe, len(table), table.shape[1], free_bytes(device))
        scaler = Scaler.fit(params["scaling"], table)
        member = Member.from_params(params, seed)
        trainer = Trainer(recipe, [member], [scaler.transform(table)], device)
        for epoch in range(1, recipe.epochs + 1):
            trainer.train_to(epoch)
            on_progress(epoch / recipe.epochs)
        return Ensemble([NetworkScorer(scaler, trainer.network.member(0))])


class AutoMCM(Detector):
    """An ensemble of small denoising MCMs that needs neither tuning nor labels.

    `budget` scales the number of training steps, and so the time. A typical normal row scores about 1.

    After `fit`: the attributes of `MCM`, and `members_`.
    """

    _parameters = AUTO_PARAMETERS

    def __init__(
        self,
        *,
        budget: float = 1.0,
        precision: str = "auto",
        contamination: float = 0.1,
        random_state: int | np.random.RandomState | None = 42,
        device: str = "auto",
        verbose: bool | None = None,
    ) -> None:
        self.budget = budget
        self.precision = precision
        self.contamination = contamination
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    @property
    def members_(self) -> pd.DataFrame:
        """Each member's scaling, noise and probe AUC, and whether it was kept."""
        return pd.DataFrame(self.extras_["members"])

    def _train(
        self, table: np.ndarray, params: dict[str, Any], seed: int, device: str, on_progress: OnProgress
    ) -> Ensemble:
        ensemble, rankings = train_auto(
            table, None, seed=seed, device=device, on_progress=on_progress, **params
        )
        self.extras_ = {"members": [asdict(ranking) for ranking in rankings]}
        return ensemble
