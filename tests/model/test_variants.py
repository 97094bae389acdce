"""Each variant of MCM against its formula, worked out in NumPy one row and one mask at a time."""

import math
from itertools import permutations

import numpy as np
import pytest
import torch
from scipy.special import expit
from scipy.stats import entropy

from mcm.detectors.explanations import degeneration
from mcm.model.config import DIVERSITIES, MASKINGS, Recipe
from mcm.model.diversity import DIVERSITY_LOSSES
from mcm.model.masking import MASKING_CLASSES, Randomness
from mcm.model.network import Network

TRAIN = torch.randn(30, 5, generator=torch.Generator().manual_seed(0))
ROW = np.array([0.5, -1.0, 2.0, 0.3, -0.7], dtype=np.float32)


def network(n_masks=4, **variant):
    return Network.draw(Recipe(n_masks=n_masks, hidden=7, latent=3, **variant), [1], [TRAIN], "cpu")


def logits_of(model, mask):
    first, second, third = (layer[0, mask].numpy() for layer in model.mask_tensors)
    return third @ np.maximum(second @ np.maximum(first @ ROW, 0), 0)


def rebuilt(model, view):
    for at, layer in enumerate(model.layers):
        view = layer[0].numpy() @ view
        if at not in (2, len(model.layers) - 1):
            view = np.where(view > 0, view, 0.2 * view)
    return view


def own(model, mask, position=0):
    return model.mask_tensors[position][0, mask].numpy().squeeze()


VIEWS = {
    "none": lambda model, mask: ROW,
    "matrix": lambda model, mask: ROW * own(model, mask),
    "zero": lambda model, mask: np.where(own(model, mask) == 0, 0, ROW),
    "transformation": lambda model, mask: ROW @ own(model, mask),
    "shuffle": lambda model, mask: np.where(own(model, mask) == 0, own(model, mask, 1), ROW),
    "gumbel": lambda model, mask: ROW * (logits_of(model, mask) > 0),
    "learned": lambda model, mask: ROW * expit(logits_of(model, mask)),
}


def assert_scores(model, errors):
    assert model.score(ROW[None]).item() == pytest.approx(np.mean(errors), rel=1e-5)
    assert model.losses(torch.tensor(ROW)[None, None])[0].item() == pytest.approx(np.mean(errors), rel=1e-5)


def test_every_named_variant_exists():
    assert set(MASKINGS) == set(MASKING_CLASSES)
    assert set(DIVERSITIES) == set(DIVERSITY_LOSSES)


@pytest.mark.parametrize("masking", MASKINGS)
def test_masking(masking):
    model = network(masking=masking)
    model.layers[0] *= 30  # So that the view, and not only the row, decides the error
    assert_scores(model, [np.linalg.norm(rebuilt(model, VIEWS[masking](model, k)) - ROW) for k in range(4)])


def test_fixed_masks_have_their_distributions():
    matrix, zero, turned = (
        network(1_000, masking=m).mask_tensors[0] for m in ("matrix", "zero", "transformation")
    )
    assert (matrix.mean().item(), matrix.var().item()) == pytest.approx((1 / 2, 1 / 12), abs=0.02)
    assert set(zero.unique().tolist()) == {0, 1}
    assert (zero == 0).float().mean().item() == pytest.approx(0.4, abs=0.02)
    assert (turned.mean().item(), turned.std().item()) == pytest.approx((0, 1), abs=0.02)


def fresh_views(model, n_rows):
    uniform = torch.rand(1, 4, n_rows, 5, generator=torch.Generator().manual_seed(1))
    rows = torch.tensor(ROW).expand(1, 1, n_rows, 5)
    return model.masking.apply(model.mask_tensors, rows, Randomness(uniform, TRAIN[None], torch.tensor([0])))


def test_shuffle_draws_from_the_same_column_of_the_training_rows():
    model = network(masking="shuffle")
    views = fresh_views(model, 600)
    for mask, column in np.ndindex(4, 5):
        expected = TRAIN[:, column].tolist() if own(model, mask)[column] == 0 else [ROW[column]]
        assert set(views.inputs[0, mask, :, column].tolist()) == set(expected)
        assert own(model, mask, 1)[column] in TRAIN[:, column].numpy()


def test_gumbel_masks_are_binary_with_the_sigmoid_as_their_chance_and_pass_gradients():
    model = network(masking="gumbel")
    model.mask_tensors[2].mul_(10)
    chances = expit([logits_of(model, mask) for mask in range(4)])
    last = model.mask_tensors[2].requires_grad_()
    masks = fresh_views(model, 4_000).masks
    assert set(masks.unique().tolist()) == {0, 1}
    np.testing.assert_allclose(masks[0].mean(dim=1).detach(), chances, atol=0.03)
    assert torch.autograd.grad(masks.sum(), last)[0].abs().sum() > 0


def test_masked_only_weights_each_error_by_how_hidden_its_feature_is():
    model = network(structure="masked-only")
    masks = [expit(logits_of(model, mask)) for mask in range(4)]
    assert_scores(model, [np.linalg.norm((1 - m) * (rebuilt(model, m * ROW) - ROW)) for m in masks])


def test_light_decoder_is_one_linear_layer():
    model = network(structure="light-decoder")
    assert [tuple(layer.shape[1:]) for layer in model.layers] == [(7, 5), (7, 7), (3, 7), (5, 3)]
    assert_scores(model, [np.linalg.norm(rebuilt(model, VIEWS["learned"](model, k)) - ROW) for k in range(4)])


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("n_masks", [2, 4])
@pytest.mark.parametrize("name", DIVERSITIES)
def test_diversity_loss(name, n_masks):
    model = network(n_masks, diversity=name)
    model.mask_tensors[2] *= 10
    logits = [logits_of(model, mask) for mask in range(n_masks)]
    pairs = list(permutations(map(expit, logits), 2))
    sums = [sum(math.exp(cosine(a, b) / 0.1) for b in logits if b is not a) for a in logits]
    factor = 1 / (3 * math.log(3)) if n_masks == 4 else 1
    expected = {
        "log-sum-exp": factor * sum(map(math.log, sums)),
        "no-log": factor * sum(sums),
        "euclidean": np.mean([-np.linalg.norm(a - b) for a, b in pairs]),
        "cosine": np.mean([cosine(a, b) for a, b in pairs]),
        "dot": np.mean([a @ b for a, b in pairs]),
    }
    assert model.losses(torch.tensor(ROW)[None, None])[1].item() == pytest.approx(expected[name], rel=1e-4)


def test_one_mask_has_no_diversity_term():
    assert network(1).losses(TRAIN[None])[1].item() == 0


def test_degeneration_is_the_divergence_from_a_flat_mask():
    masks = np.array([[0.5, 0.5, 0.5], [0.9, 0.1, 0.4]])
    assert degeneration(masks) == pytest.approx([0, entropy([1, 1, 1], masks[1])])
