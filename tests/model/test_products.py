"""The fast products against the plain formulas, and what happens when one of them breaks."""

import warnings

import numpy as np
import pytest
import torch

from mcm.hardware import FallbackWarning
from mcm.model import products
from mcm.model.config import WIDE_FEATURES, Member, Recipe
from mcm.model.diversity import DIVERSITY_LOSSES
from mcm.model.network import Network
from mcm.training.plain import PlainMCM
from mcm.training.trainer import Trainer

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def rows_of(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def relative_error(ours, theirs):
    return ((ours.cpu() - theirs).norm() / theirs.norm()).item()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("n_features", [WIDE_FEATURES - 1, WIDE_FEATURES, WIDE_FEATURES + 3])
def test_mask_networks_are_as_exact_as_their_documented_arithmetic(n_features, precision, device):
    recipe, rows = Recipe(n_masks=3, hidden=16, latent=8, precision=precision), rows_of(45, n_features)
    plain = PlainMCM(recipe, Member(seed=1, diversity_weight=1e6), n_features)
    scores, loss = plain(rows)
    loss.backward()
    network = Network.draw(recipe, [0, 1], [rows] * 2, device)
    layers = [layer.requires_grad_() for layer in network.mask_tensors]
    # So heavy a diversity loss leaves the autoencoder's rounding no part in the gradients.
    reconstruction, diversity, _ = network.losses(rows.expand(2, -1, -1).to(device))
    gradients = torch.autograd.grad((reconstruction + 1e6 * diversity).sum(), layers)

    wide, reduced = n_features >= WIDE_FEATURES, precision == "bf16"
    tf32 = device == "cuda" and (wide or reduced) and torch.cuda.get_device_capability() >= (8, 0)
    low, high = (3e-3, 0.15) if wide and reduced else (1e-4, 0.05) if tf32 else (0, 1e-5)
    for position, gradient in enumerate(gradients):
        expected = torch.stack([masker[2 * position].weight.grad for masker in plain.maskers])
        assert low <= relative_error(gradient[1], expected) < high
    assert relative_error(torch.tensor(network.score(rows.numpy())[1]), scores) < 1e-6
    assert torch.backends.cuda.matmul.fp32_precision != "tf32"


@pytest.mark.parametrize("name", DIVERSITY_LOSSES)
def test_diversity_gradients_match_finite_differences(name):
    logits = rows_of(2, 3, 4, 5).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda z: DIVERSITY_LOSSES[name](z.sigmoid(), z, 0.5), [logits])


def test_intel_processors_keep_to_the_public_product(monkeypatch):
    monkeypatch.setattr(products, "device_name", lambda device: "Intel Xeon Platinum 8488C")
    monkeypatch.setattr(torch.backends.mkl, "is_available", lambda: True)
    assert not products.onednn_works.__wrapped__()


def gone(*arguments):
    raise RuntimeError("no such operator")


def without_activation(left, right, activate):
    return torch.bmm(left, right)


@pytest.mark.parametrize("broken", [gone, without_activation])
def test_a_broken_onednn_call_gives_one_warning_and_the_same_scores(broken, monkeypatch, request):
    def scores():
        trainer = Trainer(Recipe(n_masks=3, hidden=16, latent=8), [Member()], [rows_of(40, 5).numpy()])
        return trainer.train_to(3).score(rows_of(9, 5).numpy())

    if not products.onednn_works():
        pytest.skip("needs oneDNN")
    expected = scores()
    monkeypatch.setattr(products, "_onednn_product", broken)
    products.onednn_works.cache_clear()
    request.addfinalizer(products.onednn_works.cache_clear)
    with warnings.catch_warnings(record=True, action="always") as caught:
        np.testing.assert_allclose(scores(), expected, rtol=1e-5)
    assert [warning.category for warning in caught] == [FallbackWarning]
