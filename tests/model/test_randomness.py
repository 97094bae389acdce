"""The random functions that are answered from a member's own numbers, against torch's own."""

import pytest
import torch
from scipy.stats import ks_2samp
from torch.func import vmap
from torch.nn import functional

from mcm.model.randomness import SuppliedRandomness

N = 4_000
DRAWS = {
    "rand": lambda: torch.rand(2, N // 2),
    "rand_like": lambda: torch.rand_like(torch.ones(N, dtype=torch.float64)),
    "randn": lambda: torch.randn((N,)),
    "randn_like": lambda: torch.randn_like(torch.ones(N)),
    "randint": lambda: torch.randint(3, (N,)),
    "randint from": lambda: torch.randint(-2, 3, size=(N,)),
    "randint_like": lambda: torch.randint_like(torch.ones(N), 2, 5),
    "randperm": lambda: torch.randperm(N).diff(),
    "bernoulli": lambda: torch.bernoulli(torch.full((N,), 0.2)),
    "normal": lambda: torch.normal(torch.full((N,), 3.0), 2.0),
    "normal of a size": lambda: torch.normal(3.0, 2.0, (N,)),
    "normal_": lambda: torch.empty(N).normal_(3, 2),
    "uniform_": lambda: torch.empty(N).uniform_(-1, 4),
    "bernoulli_": lambda: torch.empty_like(torch.ones(N)).bernoulli_(0.2),
    "exponential_": lambda: torch.empty(N).exponential_(3),
    "dropout": lambda: functional.dropout(torch.ones(N), 0.2),
    "gumbel_softmax": lambda: functional.gumbel_softmax(torch.tensor([0.0, 1.0]).repeat(N // 2, 1))[:, 0],
    "attention": lambda: functional.scaled_dot_product_attention(
        *[torch.ones(N // 4, 2, 1)] * 3, dropout_p=0.5, is_causal=True
    ),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_has_torchs_distribution_and_depends_on_its_members_numbers_alone(name):
    def draw(uniform):
        with SuppliedRandomness(uniform):
            return DRAWS[name]()

    torch.manual_seed(0)
    expected, uniform = DRAWS[name](), torch.rand(2, N)
    first, second, first_again = vmap(draw)(uniform[[0, 1, 0]])
    assert (first.shape, first.dtype) == (expected.shape, expected.dtype)
    assert ks_2samp(first.flatten(), expected.flatten()).pvalue > 1e-3
    torch.testing.assert_close(first, first_again)
    assert not torch.equal(first, second)
