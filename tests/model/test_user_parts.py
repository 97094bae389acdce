"""A user's masking, diversity loss and extra loss, in the trainer and in `mcm.MCM`."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import user_models
from helpers import TINY, write

from mcm import MCM, InputError
from mcm.hardware import FallbackWarning
from mcm.model.config import Member, Recipe
from mcm.training.trainer import Trainer
from mcm.user_code import UserCode

SMALL = Recipe(n_masks=4, hidden=16, latent=8, batch_size=16)
TABLES = list(np.random.default_rng(0).normal(size=(2, 40, 5)).astype(np.float32))
MEMBERS = [Member(1, 1e-2, 5, table=1), Member(2, 3e-3, 0, noise=0.3, extra_weight=3)]


def part(name):
    return UserCode.read(f"{user_models.__file__}:{name}")


def scores(members=MEMBERS, epochs=3, **changes):
    return Trainer(replace(SMALL, **changes), members, TABLES).train_to(epochs).score(TABLES[0])


@pytest.mark.parametrize(
    "parts",
    [{"masking": "PapersMasking"}, {"diversity": "papers_diversity"}],
    ids=str,
)
def test_the_papers_own_part_written_for_one_member_gives_the_built_in_result(parts):
    own = {parameter: part(name) for parameter, name in parts.items()}
    np.testing.assert_allclose(scores(**own), scores(), rtol=1e-3)


def test_an_extra_loss_gets_rows_masks_and_reconstructions_and_each_members_weight():
    # The error twice beside the diversity loss is the error once beside half of it, to Adam.
    doubled = [Member(1, 1e-2, 2e-4, extra_weight=1), Member(1, 1e-2, 2e-4, extra_weight=0)]
    halved = [Member(1, 1e-2, 1e-4), Member(1, 1e-2, 2e-4)]
    for structure in ("mcm", "light-decoder"):
        same = {"weight_decay": 0.0, "structure": structure}
        got = scores(doubled, extra_loss=part("error_again"), **same)
        np.testing.assert_allclose(got, scores(halved, **same), rtol=1e-3)
        assert not np.allclose(got[0], got[1], rtol=1e-3)

    pack = [Member(1, 3e-2, 0, extra_weight=weight) for weight in (0, 100)]
    network = Trainer(replace(SMALL, extra_loss=part("mask_size")), pack, TABLES).train_to(5)
    free, pressed = network.reconstruct(TABLES[0]).masks.mean(dim=(1, 2, 3))
    assert pressed < 0.3 < free


def test_with_dropout_and_batch_norm_packed_equals_alone_and_resumes():
    own = {"masking": part("NoisyMasking"), "extra_loss": part("mask_size")}
    together = scores([*MEMBERS, Member(3, 1e30)], **own)
    states = []
    for index, member in enumerate(MEMBERS):
        alone = Trainer(replace(SMALL, **own), [member], TABLES)
        alone.train_to(1)
        states.append(alone.member_state(0))
        np.testing.assert_allclose(alone.train_to(3).score(TABLES[0])[0], together[index], rtol=1e-3)
    resumed = Trainer.resume(replace(SMALL, **own), MEMBERS, TABLES, pickle.loads(pickle.dumps(states)))
    np.testing.assert_allclose(resumed.train_to(3).score(TABLES[0]), together[:2], rtol=1e-3)
    running_variances = resumed.network.mask_tensors[-2]
    assert (running_variances != 1).all()


def test_a_part_that_cannot_be_packed_takes_turns_gives_the_same_result_and_resumes():
    recipe = replace(SMALL, masking=part("BranchingMasking"))  # NoisyMasking, with a branch never taken
    with pytest.warns(FallbackWarning, match="BranchingMasking runs for one member at a time.*'s value"):
        first_rung = Trainer(recipe, MEMBERS, TABLES)
        first_rung.train_to(1)
        resumed = Trainer.resume(recipe, MEMBERS[1:], TABLES, [first_rung.member_state(1)])
    packed = scores(masking=part("NoisyMasking"))
    np.testing.assert_allclose(first_rung.train_to(3).score(TABLES[0]), packed, rtol=1e-3)
    np.testing.assert_allclose(resumed.train_to(3).score(TABLES[0]), packed[1:], rtol=1e-3)


HOOKED = """
import torch
class Free(torch.nn.Module):
    def __init__(self, n_features, n_masks):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.ones(n_masks, 1, n_features))
    def forward(self, rows): return self.logits.expand(-1, len(rows), -1).sigmoid()
class Hooked(Free):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.logits.register_hook(torch.zeros_like)
class HookedAfter(Free):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        def drop(weight): weight.grad = None
        self.logits.register_post_accumulate_grad_hook(drop)
class OnlyForNegativeRows(Free):
    def forward(self, rows): return super().forward(rows) if rows.min() < 0 else super().forward(rows).data
def hooked_size(rows, masks, rebuilt):
    size = masks.mean()
    if size.requires_grad: size.register_hook(torch.zeros_like)
    return size
"""


@pytest.mark.parametrize(
    ("name", "learns"), [("Hooked", False), ("HookedAfter", False), ("OnlyForNegativeRows", True)]
)
def test_a_masking_gets_the_gradients_that_it_would_get_in_a_plain_loop(name, learns):
    recipe = replace(SMALL, masking=UserCode.read(f"{write('h.py', HOOKED)}:{name}"), weight_decay=0)
    with pytest.warns(FallbackWarning, match="one member at a time"):
        (logits,) = Trainer(recipe, MEMBERS, TABLES).train_to(1).mask_tensors
    assert ((logits != 1) == learns).all()


def test_a_hook_in_a_loss_is_kept():
    with pytest.warns(FallbackWarning, match="hook on a gradient"):
        hooked = scores(extra_loss=UserCode.read(f"{write('h.py', HOOKED)}:hooked_size"))
    np.testing.assert_allclose(hooked, scores(), rtol=1e-4)


FAULTY = """
import torch
class Unbounded(torch.nn.Module):
    def __init__(self, n_features, n_masks):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.randn(n_masks, 1, n_features))
    def forward(self, rows): return self.logits.expand(-1, len(rows), -1)
class RowsFirst(Unbounded):
    def forward(self, rows): return super().forward(rows).sigmoid().transpose(0, 1)
class Annealed(Unbounded):
    heat = 1.0
    def forward(self, rows):
        self.heat *= 0.99
        return (super().forward(rows) / self.heat).sigmoid()
class Latching(Unbounded):
    def forward(self, rows):
        if rows.min() < 0: self.has_seen_negative = True
        return super().forward(rows).sigmoid()
STEPS = [0]
def warming_up(masks):
    STEPS[0] += 1
    return masks.mean() * (STEPS[0] > 100)
def per_row(masks): return masks.mean(dim=(0, 2))
"""


@pytest.mark.parametrize(
    ("parameter", "value", "message"),
    [
        ("masking", "f.py:Unbounded", "between 0 and 1"),
        ("masking", "f.py:RowsFirst", r"\(masks, rows, features\)"),
        ("masking", "f.py:Annealed", r"changes self\.heat.*register_buffer"),
        ("masking", "f.py:per_row", r"is called as per_row\(n_features, n_masks\)"),
        ("masking", "f.py:Latching", r"changes self\.has_seen_negative"),
        ("diversity", "f.py:warming_up", "changes STEPS"),
        ("masking", "f.py", "Unknown masking"),
        ("diversity", "f.py:per_row", "must give a scalar"),
        ("extra_loss", "f.py:per_row", r"per_row\(rows, masks, rebuilt\)"),
    ],
)
@pytest.mark.filterwarnings("ignore::mcm.hardware.FallbackWarning")
def test_a_faulty_part_is_refused_with_its_cause(parameter, value, message):
    write("f.py", FAULTY)
    with pytest.raises(InputError, match=message):
        MCM(**TINY, **{parameter: value}, device="cpu").fit(TABLES[0])
