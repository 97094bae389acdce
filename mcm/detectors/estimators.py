"""The two public detectors."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mcm.detectors.auto import AUTO_PARAMETERS, train_auto
from mcm.detectors.base import Detector
from mcm.detectors.bulk import clumped_share
from mcm.detectors.ensemble import Ensemble, NetworkScorer
from mcm.detectors.probe import probe_auc, probe_rows
from mcm.detectors.progress import OnProgress, progress
from mcm.detectors.scaling import RankScaler, fit_scaler
from mcm.detectors.thresholds import batch_size_of_fold
from mcm.hardware import free_bytes, resolve_device, resolve_precision
from mcm.model.config import PARAMETERS, Member, Recipe
from mcm.parameters import Parameter
from mcm.training.memory import require_memory
from mcm.training.trainer import Trainer

_JUDGED_ROWS = 500


def _scaling_shows_rows(scaling: str, table: np.ndarray) -> bool:
    """If the columns rise together, their quantiles are rows, and their ends may be."""
    if scaling == "minmax":
        return any((table == ends).all(axis=1).any() for ends in (table.min(axis=0), table.max(axis=0)))
    return scaling in ("quantile", "ranks")


class _Estimator(Detector):
    """A detector with one recipe, whose parameters are checked when it trains."""

    _parameters: ClassVar[Mapping[str, Parameter]]

    @abstractmethod
    def _train(
        self, table: np.ndarray, params: dict[str, Any], seed: int, device: str, on_progress: OnProgress
    ) -> Ensemble: ...

    def train(self, table: np.ndarray, seed: int, *, fold_of: int | None = None) -> Ensemble:
        params = {name: rule.check(name, getattr(self, name)) for name, rule in self._parameters.items()}
        device = resolve_device(self.device)
        params["precision"] = resolve_precision(params["precision"], device)
        if fold_of is not None and "batch_size" in params:
            params["batch_size"] = batch_size_of_fold(params["batch_size"], fold_of, len(table))
        with progress(
            "Training" if fold_of is None else "Setting the threshold", self.verbose
        ) as on_progress:
            return self._train(table, params, seed, device, on_progress)


class MCM(_Estimator):
    """The paper's detector (Yin et al., ICLR 2024) at one setting. It z-scores by default.

    It learns `n_masks` soft masks per row and an autoencoder that rebuilds the row from each masked
    view. The score is the mean reconstruction error.

    Args:
        lr: Adam's learning rate.
        diversity_weight: The paper's λ: the weight of the loss that makes the masks differ.
        n_masks: The number of masks per row.
        epochs: The number of passes over the training rows.
        batch_size: The rows per step, taken in order.
        masking: `learned`, or a variant from docs/methods.md: `none`, `matrix`, `zero`, `transformation`,
            `shuffle` or `gumbel`. Or your own module, as `file.py:Name`: see docs/your-network.md.
        diversity: The loss that makes masks differ: `log-sum-exp`, `euclidean`, `cosine`, `dot` or `no-log`.
            Or your own function of the masks, as `file.py:name`.
        structure: `mcm`, or a variant from docs/methods.md: `masked-only` or `light-decoder`.
        scaling: How each feature is scaled: `standard`, `minmax`, `quantile`, `ranks` or `none`.
        hidden: The width of the autoencoder's hidden layers.
        latent: The width of its code.
        temperature: The paper's τ, in the diversity loss.
        lr_decay: The factor on the learning rate after each epoch.
        weight_decay: The L2 penalty on the weights.
        noise: The size of the noise that is added to training inputs. The paper adds none.
        bias: Whether the autoencoder's layers have a bias. The paper's have none.
        extra_loss: `none`, or `file.py:name` for your own function of rows, masks and reconstructions.
        extra_weight: The weight of that loss.
        precision: `fp32` or `bf16` for training networks. `auto` is `bf16` where the hardware has it.
        contamination: The share of ordinary rows that the threshold flags.
        calibration: Whose scores set the threshold: `held-out` rows', which costs up to five more trainings,
            or the `training` rows' own, as in PyOD. Take the latter only if you will not flag new rows.
        random_state: Seeds every random choice. With None, each fit differs.
        device: Where networks run: `auto`, `cpu` or `cuda`.
        verbose: Whether to show a progress bar. With None, it shows on long fits that a person watches.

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
        extra_loss: str = "none",
        extra_weight: float = 1.0,
        contamination: float = 0.1,
        calibration: str = "held-out",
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
        self.extra_loss = extra_loss
        self.extra_weight = extra_weight
        self.contamination = contamination
        self.calibration = calibration
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def _train(
        self, table: np.ndarray, params: dict[str, Any], seed: int, device: str, on_progress: OnProgress
    ) -> Ensemble:
        recipe = Recipe.from_params(params)
        require_memory(recipe, len(table), table.shape[1], free_bytes(device))
        scaler = fit_scaler(params["scaling"], table)
        member = Member.from_params(params, seed)
        trainer = Trainer(recipe, [member], [scaler.transform(table)], device)
        judged = scaler.transform(table[:: max(1, len(table) // _JUDGED_ROWS)])
        untrained_error = trainer.network.score(judged).mean()
        for epoch in range(1, recipe.epochs + 1):
            trainer.train_to(epoch)
            on_progress(epoch / recipe.epochs)
        ratio = trainer.network.score(judged).mean() / untrained_error
        # A run may also blow up and settle again, with units that have died and learn nothing more.
        blew_up = max(trainer.history).item() > 10 * untrained_error
        if np.isfinite(ratio) and ratio > (0.9 if blew_up else 1.5):
            warnings.warn(
                f"Training diverged: the model's error is {ratio:.3g} times that of an untrained one, so its "
                "scores mean little. Lower lr, or keep scaling='standard'.",
                stacklevel=2,
            )
        shows_rows = _scaling_shows_rows(params["scaling"], table)
        return Ensemble([NetworkScorer(scaler, trainer.network.member(0), scaler_shows_rows=shows_rows)])


class AutoMCM(_Estimator):
    """An ensemble that rebuilds each row from its neighbours, and needs neither tuning nor labels.

    The model needs up to 16,000 × `budget` training rows, which `save` writes to a file of their own. With
    `members="networks"` it needs none, and is less accurate. A typical normal row scores about 1.

    Args:
        budget: Scales the rows that are kept and the networks' steps, and so the time.
        clean: What you know of the training rows. `auto` suits clean rows and dirty ones. True is more
            accurate if all are normal, and much less so if not. False counts any far, small group as odd.
        members: What rebuilds a row: `neighbours`, `networks` or `both`.
        precision: `fp32` or `bf16` for training networks. `auto` is `bf16` where the hardware has it.
        contamination: The share of ordinary rows that the threshold flags.
        calibration: Whose scores set the threshold: `held-out` rows', which costs up to five more trainings,
            or the `training` rows' own, as in PyOD. Take the latter only if you will not flag new rows.
        random_state: Seeds every random choice. With None, each fit differs.
        device: Where networks run: `auto`, `cpu` or `cuda`.
        verbose: Whether to show a progress bar. With None, it shows on long fits that a person watches.

    After `fit`: the attributes of `MCM`, and `members_`.
    """

    _parameters = AUTO_PARAMETERS

    def __init__(
        self,
        *,
        budget: float = 1.0,
        clean: bool | str = "auto",
        members: str = "neighbours",
        precision: str = "auto",
        contamination: float = 0.1,
        calibration: str = "held-out",
        random_state: int | np.random.RandomState | None = 42,
        device: str = "auto",
        verbose: bool | None = None,
    ) -> None:
        self.budget = budget
        self.clean = clean
        self.members = members
        self.precision = precision
        self.contamination = contamination
        self.calibration = calibration
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    @property
    def members_(self) -> pd.DataFrame:
        """Each member's scaling, what it rebuilds from, and its probe AUC."""
        return pd.DataFrame(self.extras_["members"])

    def _train(
        self, table: np.ndarray, params: dict[str, Any], seed: int, device: str, on_progress: OnProgress
    ) -> Ensemble:
        return train_auto(table, seed=seed, device=device, on_progress=on_progress, **params)

    def _describe(self, table: np.ndarray, seed: int) -> dict[str, Any]:
        generator = np.random.default_rng(seed)
        rows = table[generator.permutation(len(table))[:_JUDGED_ROWS]]
        both = np.vstack([rows, probe_rows(rows, table, generator)])

        def described(scaling: str, source: str, scores: np.ndarray) -> dict[str, Any]:
            auc = probe_auc(scores[: len(rows)], scores[len(rows) :])
            return {"scaling": scaling, "source": source, "probe_auc": auc}

        members = []
        for group in (self.ensemble_.neighbours, self.ensemble_.bulk):
            if group is not None:
                for (scaling, source), scores in zip(group.members, group.scores(both).T, strict=True):
                    members.append(described(scaling, source, scores))
        for part in self.ensemble_.parts:
            scaling = "ranks" if isinstance(part.scaler, RankScaler) else "minmax"
            members.append(described(scaling, "network", part.score(both)))
        return {"members": members}

    def _warn_of_rows(self) -> None:
        neighbours = self.ensemble_.neighbours
        if neighbours is None or self.ensemble_.bulk is not None:
            return
        share = clumped_share(neighbours.rows)
        if share > 0:
            warnings.warn(
                f"The training rows look dirty: about {share:.0%} of them lie in clumps far from the rest, "
                "and new rows like those will pass as normal. If they are anomalies, remove them, or fit "
                "with the default clean='auto' or with clean=False (--set clean=false).",
                stacklevel=4,
            )
