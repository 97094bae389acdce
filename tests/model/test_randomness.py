"""In a pack, a member draws the numbers that torch would give it alone."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from mcm.model.packing.obstacles import CannotPack
from mcm.model.packing.pack import Scene
from mcm.model.packing.rehearsal import Rehearsal
from mcm.model.packing.template import Template
from mcm.model.randomness import step_seed

DRAWS = {
    "rand": lambda x: torch.rand(2, 15),
    "rand_like": lambda x: torch.rand_like(x.T, dtype=torch.float64),
    "randn": lambda x: torch.randn((30,)),
    "randn_like": lambda x: torch.randn_like(x),
    "randint": lambda x: torch.randint(-2, 3, size=(30,)),
    "randint_like": lambda x: torch.randint_like(x, 2, 5),
    "randperm": lambda x: torch.randperm(30),
    "bernoulli": lambda x: torch.bernoulli(x),
    "normal": lambda x: torch.normal(x, 2.0),
    "normal of two tensors": lambda x: torch.normal(x, x),
    "normal of a size": lambda x: torch.normal(3.0, 2.0, (30,)),
    "normal_": lambda x: torch.empty(30).normal_(3, 2),
    "uniform_": lambda x: torch.empty(30).uniform_(-1, 4),
    "bernoulli_": lambda x: torch.empty_like(x).bernoulli_(0.2),
    "exponential_": lambda x: torch.empty(30).exponential_(3),
    "dropout": lambda x: functional.dropout(x, 0.2) + functional.dropout(x.T, 0.5).T,
    "dropout1d": lambda x: functional.dropout1d(x[None].expand(4, -1, -1), 0.5),
    "gumbel_softmax": lambda x: functional.gumbel_softmax(x),
    "attention": lambda x: functional.scaled_dot_product_attention(
        x[None], x[None], x[None], attn_mask=torch.ones(6, 6).tril(-1).bool(), dropout_p=0.5
    ),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_member_gets_torchs_own_numbers_for_its_seed_and_step(name):
    seeds, scene = [3, 4, 3], Scene(6, training=True)
    rows = torch.rand(3, 6, 5, generator=torch.Generator().manual_seed(0))
    template = Template(nn.Module, lambda module, x: DRAWS[name](x))
    rehearsal = Rehearsal(template, seeds, {scene: [rows[0]]}, "cpu")
    if name == "gumbel_softmax" and not hasattr(torch.overrides, "redispatch_function"):
        with pytest.raises(CannotPack, match="random function"):
            rehearsal.pack(round_as_alone=True)
        return
    pack = rehearsal.pack(round_as_alone=True)
    by_step = []
    for step in (0, 7):
        pack.draw(scene, step)
        by_step.append(pack([], [rows], scene))
        for got, seed, own in zip(by_step[-1], seeds, rows, strict=True):
            torch.manual_seed(step_seed(seed, step))
            torch.testing.assert_close(got, DRAWS[name](own))
    assert not torch.equal(*by_step)
