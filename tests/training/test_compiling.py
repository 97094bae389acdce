"""The GPU's branches of a step must trace whole, or `torch.compile` would always fall back."""

from functools import partial

import pytest
import torch

from mcm.model import autoencoder, masking, network, products, stack_rounding
from mcm.model.config import WIDE_FEATURES, Recipe
from mcm.training import optimiser


@pytest.mark.slow
@pytest.mark.parametrize(("n_features", "structure"), [(5, "mcm"), (WIDE_FEATURES + 1, "masked-only")])
def test_a_step_traces_without_a_break_and_keeps_its_numbers(monkeypatch, n_features, structure):
    for module in (autoencoder, masking, network, stack_rounding):
        monkeypatch.setattr(module, "on_cpu", lambda tensor: False)
    # As on a GPU. Otherwise only the plain step would emulate bf16, and sum in another order.
    monkeypatch.setattr(products, "has_bf16", lambda device: True)
    recipe = Recipe(n_masks=3, hidden=16, latent=8, precision="bf16", structure=structure)
    rows = torch.randn(2, 45, n_features, generator=torch.Generator().manual_seed(0))

    def stepped(wrap):
        model = network.Network.draw(recipe, [0, 1], list(rows), "cpu")
        adam = optimiser.StackedAdam(model.trainable, [1e-3, 1e-2], recipe.weight_decay)
        losses = wrap(network.Network.losses)(model, rows)
        wrap(optimiser.StackedAdam.step)(adam, torch.autograd.grad(sum(losses).sum(), adam.weights))
        return [*losses, *adam.weights, *adam.moments, adam.steps_taken]

    traced = stepped(partial(torch.compile, fullgraph=True, dynamic=False, backend="aot_eager"))
    torch.testing.assert_close(traced, stepped(lambda function: function))
