"""What a pack could get wrong without any sign in a first step. Each such network must be turned away."""

import itertools
import random
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from user_models import Branching, Counting, Lazy, NumpyNoise, Plain, Sampling

from mcm.model.packing.obstacles import CannotPack
from mcm.training.modules.alone import train_alone
from mcm.training.modules.common import Member, Schedule, scores_of
from mcm.training.modules.packed import LEAST_CPU_PACK, ModuleTrainer

TABLE = np.random.default_rng(0).normal(size=(40, 5)).astype(np.float32)
NEVER = 1e9  # A limit that no gradient of these tests reaches, so that all numbers agree.
SEEN = {"calls": 0}
TICKS = itertools.count()


def clipped(gradient):
    return gradient.clamp(-NEVER, NEVER)


def made_with(prepare=lambda self: None, loss=Plain.loss, **attributes):
    def __init__(self, n_features):
        Plain.__init__(self, n_features)
        prepare(self)

    return type("Net", (Plain,), {"__init__": __init__, "loss": loss, **attributes})


def hook_on_accumulator(self):
    self.node = torch.autograd.graph.get_gradient_edge(self.layers[0].weight).node
    self.node.register_prehook(lambda gradients: None)


def hook_on_activation(self, rows):
    rebuilt = self.layers(rows)
    if rebuilt.requires_grad:
        rebuilt.register_hook(clipped)
    return (rebuilt - rows).square().mean()


class Clipping(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda values: values.clone())
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    backward = staticmethod(lambda ctx, upstream: clipped(upstream))


def penalty_on_trained_weights(self, rows):
    return self.score(rows) + 1e-9 * sum(w.square().sum() for w in self.parameters() if w.requires_grad)


def counting_in_a_global(self, rows):
    SEEN["calls"] += 1
    return self.score(rows)


def counting_in_its_class(self, rows):
    type(self).calls += 1
    return self.score(rows)


def counting_in_an_object(self, rows):
    self.clock.steps += 1
    return self.score(rows)


def counting_in_a_closure(self):
    steps = 0

    def count():
        nonlocal steps
        steps += 1

    self.count = count


def then_scoring(act):
    return lambda self, rows: (act(self), self.score(rows))[1]


def catching_an_error(self, rows):
    try:
        return self.score(rows) + 0 * rows.sum().item()
    except RuntimeError:
        return self.score(rows)


def fixed_noise(self, rows):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return self.score(rows + torch.randn_like(rows))


def short_batches_skip_a_layer(self, rows):
    return self.score(rows) if len(rows) == 16 else self.layers[0](rows).square().mean()


SHARED_LAYER = nn.Linear(5, 8)
HOOK, OWN_BACKWARD = "hook on a gradient", "backward pass of its own"
CASES = {
    "hook on a weight": (made_with(lambda self: self.layers[0].weight.register_hook(clipped)), HOOK),
    "hook after accumulating": (
        made_with(lambda self: self.layers[0].weight.register_post_accumulate_grad_hook(lambda weight: None)),
        HOOK,
    ),
    "hook on an accumulator": (made_with(hook_on_accumulator), HOOK),
    "hook on an activation": (made_with(loss=hook_on_activation), HOOK),
    "hook on a layer": (
        made_with(lambda self: self.layers[2].register_full_backward_hook(lambda *gradients: None)),
        f"{HOOK}|{OWN_BACKWARD}",
    ),
    "own function": (made_with(loss=lambda self, rows: Clipping.apply(self.score(rows))), OWN_BACKWARD),
    "recomputing": (
        made_with(loss=lambda self, rows: checkpoint(self.score, rows, use_reentrant=False)),
        f"vmap cannot run it|{HOOK}",  # As the release of PyTorch does it
    ),
    "data": (
        made_with(loss=then_scoring(lambda self: self.layers[0].weight.data.clamp_(-NEVER, NEVER))),
        r"\.data",
    ),
    "grad": (made_with(loss=then_scoring(lambda self: self.layers[0].weight.grad)), r"\.grad"),
    "asking for requires_grad": (made_with(loss=penalty_on_trained_weights), "same calls"),
    "weight in a list": (
        made_with(
            lambda self: setattr(self, "penalised", [self.layers[0].weight]),
            lambda self, rows: self.score(rows) + 1e-9 * self.penalised[0].square().sum(),
        ),
        "through a list",
    ),
    "attribute": (Counting, r"changes self\.steps"),
    "global": (made_with(loss=counting_in_a_global), "changes SEEN"),
    "iterator": (made_with(loss=then_scoring(lambda self: next(TICKS))), "changes .*TICKS"),
    "class attribute": (made_with(loss=counting_in_its_class, calls=0), r"changes Net\.calls"),
    "object": (
        made_with(lambda self: setattr(self, "clock", SimpleNamespace(steps=0)), counting_in_an_object),
        r"changes self\.clock",
    ),
    "closure": (made_with(counting_in_a_closure, then_scoring(lambda self: self.count())), "changes steps"),
    "own generator": (
        made_with(
            lambda self: setattr(self, "generator", np.random.default_rng(0)),
            then_scoring(lambda self: self.generator.random()),
        ),
        r"changes self\.generator",
    ),
    "counting instances": (made_with(lambda self: next(TICKS)), "changes .*TICKS"),
    "shared layer": (made_with(lambda self: self.layers.__setitem__(0, SHARED_LAYER)), "share a parameter"),
    "drawn in Python": (
        made_with(lambda self: setattr(self, "limit", NEVER * random.random())),
        r"self\.limit differs between seeds",
    ),
    "own train": (made_with(train=lambda self, mode=True: Plain.train(self, mode)), r"train\(\) of its own"),
    "catching": (made_with(loss=catching_an_error), "catches an error"),
    "seeding": (made_with(loss=fixed_noise), "other numbers"),
    "short batch": (made_with(loss=short_batches_skip_a_layer), "shorter batch"),
    "branch": (Branching, "reads a tensor's value"),
    "NumPy": (NumpyNoise, "random numbers from Python or NumPy"),
    "lazy": (Lazy, "shape only at the first call"),
    "multinomial": (Sampling, "random function"),
}


def pack_of(kind):
    members = [Member(seed) for seed in range(LEAST_CPU_PACK)]
    return ModuleTrainer(partial(kind, 5), Schedule(16), members, [TABLE])


@pytest.mark.parametrize("case", CASES)
def test_it_is_turned_away_with_its_cause_and_learns_alone(case):
    kind, cause = CASES[case]
    with pytest.raises(CannotPack, match=cause):
        pack_of(kind)
    _, curve = train_alone(partial(kind, 5), Schedule(16), Member(lr=0.03), 5, TABLE)
    assert curve[-1] < 0.8 * curve[0]


def test_state_that_cannot_be_seen_is_caught_in_the_step_in_which_it_acts(tmp_path):
    signal = tmp_path / "warmed-up"
    pack = pack_of(made_with(loss=lambda self, rows: self.score(rows) * (2 if signal.exists() else 1)))
    pack.train_to(1)
    signal.touch()
    with pytest.raises(CannotPack, match="same calls"):
        pack.train_to(2)


def test_a_score_that_changes_shared_state_is_caught():
    pack = pack_of(made_with(loss=lambda self, rows: Plain.score(self, rows), score=then_scoring_globally))
    pack.train_to(1)
    pack.require_independence()
    scores_of(pack.module(0), TABLE, 0, "cpu")
    with pytest.raises(CannotPack, match="changes SEEN"):
        pack.require_independence()


def then_scoring_globally(self, rows):
    SEEN["calls"] += 1
    return Plain.score(self, rows)


def test_a_forward_hook_and_constants_are_packed_and_give_the_loops_numbers():
    def prepare(self):
        self.handle = self.layers[0].register_forward_hook(lambda layer, inputs, output: output * self.gain)
        self.gain, self.widths, self.options = 3.0, [8, 4], {"names": {"a", "b"}, "grid": np.arange(3)}

    kind = made_with(prepare)
    pack = pack_of(kind)
    pack.train_to(2)
    alone, _ = train_alone(partial(kind, 5), Schedule(16), Member(1), 2, TABLE)
    torch.testing.assert_close(pack.module(1).state_dict(), alone.state_dict())
