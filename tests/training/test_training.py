import json
import pickle
import random
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import FIXTURES
from torch.nn import functional

from mcm.model import autoencoder, products
from mcm.model.config import DIVERSITIES, MASKINGS, STRUCTURES, Member, Recipe
from mcm.model.network import Network
from mcm.training.noise import NoisePool
from mcm.training.plain import train_plain
from mcm.training.trainer import Trainer

DEVICES = ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, pytest.mark.slow])]
SMALL = Recipe(n_masks=3, hidden=16, latent=8, batch_size=16)
VARIANTS = [
    {},
    *({"masking": name} for name in MASKINGS[1:]),
    *({"diversity": name} for name in DIVERSITIES[1:]),
    *({"structure": name} for name in STRUCTURES[1:]),
    {"bias": True},
    {"n_masks": 1},
    {"n_masks": 2},
]


def table(seed=0, shape=(40, 5)):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("device", DEVICES)
def test_reproduces_the_authors_losses_and_scores(device):
    golden = json.loads((FIXTURES / "golden.json").read_text())
    settings = golden["settings"]
    member = Member(lr=settings.pop("lr"), diversity_weight=settings.pop("diversity_weight"))
    recipe = Recipe(**settings)
    masks = torch.tensor(golden["mask_weights"], device=device).transpose(0, 1)  # (layer, K, out, in)
    layers = [torch.tensor([w], device=device) for w in golden["encoder_weights"] + golden["decoder_weights"]]
    network = Network(recipe, [layer[None].contiguous() for layer in masks], layers)
    train, query = np.array(golden["train"]), np.array(golden["query"])

    reconstruction, diversity, _ = network.losses(
        torch.tensor(train[None], dtype=torch.float32, device=device)
    )
    assert reconstruction.item() == pytest.approx(golden["before"]["reconstruction"], rel=1e-5)
    assert diversity.item() == pytest.approx(golden["before"]["diversity"], rel=1e-5)
    assert network.score(query)[0] == pytest.approx(golden["before"]["scores"], rel=1e-5)

    trainer = Trainer(recipe, [member], [train], device, network)
    losses = [trainer.losses.item() for _ in range(recipe.epochs) for _ in trainer.steps()]
    assert losses == pytest.approx(golden["after"]["step_losses"], rel=1e-4)
    assert network.score(query)[0] == pytest.approx(golden["after"]["scores"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 3e-2)])
def test_full_size_model_follows_a_plain_pytorch_loop_from_the_same_seed(device, precision, tolerance):
    rows = table(shape=(530, 6))
    plain = train_plain(Recipe(epochs=2), Member(seed=7), rows)
    ours = Trainer(Recipe(precision=precision), [Member(seed=7)], [rows], device).train_to(2)
    assert ours.score(rows[:50])[0] == pytest.approx(
        plain(torch.tensor(rows[:50]))[0].tolist(), rel=tolerance
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_member_matches_itself_trained_alone_on_a_cpu_even_beside_one_that_diverges(variant, device):
    recipe, tables = replace(SMALL, **variant), [table(0), table(1)]
    members = [
        Member(1, 1e-2, 5, table=1),
        Member(2, 1e30, 1),
        Member(3, 1e-3, 0, noise=0.3),
        Member(1, 1e-3, 50),
    ]
    pack = Trainer(recipe, members, tables, device)
    epochs = 3 if variant else 5  # After four, the short last batch has a graph too.
    together = pack.train_to(epochs)
    assert pack.step_kind == ("graph" if device == "cuda" else "eager")
    assert not np.isfinite(together.score(table(2))[1]).any()
    for index in (0, 2, 3):
        alone = Trainer(recipe, [members[index]], tables, "cpu").train_to(epochs).score(table(2))
        tolerance = 0 if device == "cpu" else 2e-3
        np.testing.assert_allclose(together.member(index).score(table(2)), alone, tolerance, equal_nan=False)


@pytest.mark.parametrize("seed", range(30))
def test_on_a_cpu_a_member_of_any_shape_has_the_same_bits_in_a_stack_as_alone(seed):
    draw = random.Random(seed)
    recipe = Recipe(
        n_masks=draw.choice([1, 2, 3, 5]),
        hidden=draw.choice([3, 15, 16, 64]),
        latent=draw.choice([1, 7, 32]),
        batch_size=draw.choice([1, 16, 61, 256]),
        masking=draw.choice([*MASKINGS, "learned", "learned"]),
        diversity=draw.choice(DIVERSITIES),
        structure=draw.choice(STRUCTURES),
        bias=draw.choice([False, True]),
        precision=draw.choice(["fp32", "bf16"]),
    )
    rows = table(seed, (draw.randint(1, 2 * recipe.batch_size), draw.choice([1, 2, 9, 10, 13, 36, 57])))
    members = [Member(member_seed, lr=0.01, noise=0.1 * member_seed) for member_seed in range(3)]
    together = Trainer(recipe, members, [rows]).train_to(3)
    for index, member in enumerate(members):
        alone = Trainer(recipe, [member], [rows]).train_to(3)
        np.testing.assert_allclose(together.member(index).score(rows), alone.score(rows), 0, equal_nan=False)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1), ("emulated", 0.1)])
@pytest.mark.parametrize(
    ("n_members", "align", "emphasised", "n_rows"),  # From 128 rows up, the code layer is folded.
    [(1, False, False, 101), (3, True, True, 101), (1, True, True, 131), (3, False, False, 131)],
)
def test_blocked_autoencoder_has_the_gradients_of_the_plain_formula(
    monkeypatch, device, precision, tolerance, n_members, align, emphasised, n_rows
):
    monkeypatch.setattr(autoencoder, "CPU_BLOCK_CELLS", 700)
    if precision == "emulated":
        monkeypatch.setattr(products, "has_bf16", lambda device: False)
    torch.manual_seed(0)
    weights = Network.draw(SMALL, range(n_members), [torch.zeros(1, 5)] * n_members, device).layers
    inputs, targets, emphasis = torch.randn(3, n_members, n_rows, 5, device=device).unbind()
    targets = targets + inputs + 2  # Pure noise would leave gradients that nearly cancel.
    leaves = [tensor.requires_grad_() for tensor in [inputs, *weights]]
    if emphasised:
        leaves.append(emphasis.requires_grad_())

    values = inputs
    for layer, weight in enumerate(weights):
        values = values @ weight.mT
        values = values if layer in (2, 5) else functional.leaky_relu(values, 0.2)
    plain = ((values - targets) * (emphasis if emphasised else 1)).norm(dim=-1).mean(dim=1)
    fast = autoencoder.mean_error(
        inputs, targets, emphasis if emphasised else None, weights,
        precision="fp32" if precision == "fp32" else "bf16", align=align,
    )  # fmt: skip
    upstream = torch.arange(1.0, n_members + 1, device=device)
    torch.testing.assert_close(fast, plain, rtol=tolerance / 10, atol=0)
    for ours, theirs in zip(
        *(torch.autograd.grad(loss, leaves, upstream) for loss in (fast, plain)), strict=True
    ):
        assert (ours - theirs).norm() <= tolerance * theirs.norm()


def test_pausing_to_score_changes_nothing():
    paused, straight = (Trainer(SMALL, [Member(noise=0.2)], [table()]) for _ in range(2))
    paused.train_to(2).score(table(1))
    np.testing.assert_array_equal(paused.train_to(4).score(table(1)), straight.train_to(4).score(table(1)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("masking", ["learned", "gumbel", "shuffle"])
def test_survivors_of_different_packs_carry_on_as_if_never_stopped(masking, device):
    recipe, tables = replace(SMALL, masking=masking, lr_decay=0.8), [table(0), table(1)]
    survivors, dropped = [Member(1, 1e-2, noise=0.3), Member(2, 3e-3, table=1)], Member(3)
    states = []
    for survivor in survivors:
        first_rung = Trainer(recipe, [dropped, survivor], tables, device)
        first_rung.train_to(2)
        states.append(first_rung.member_state(1))
        first_rung.train_to(3)  # A state is a copy.
    resumed = Trainer.resume(recipe, survivors, tables, pickle.loads(pickle.dumps(states)), device)
    straight = Trainer(recipe, survivors, tables, device)
    np.testing.assert_allclose(*(t.train_to(5).score(table(2)) for t in (resumed, straight)), rtol=1e-5)
    torch.testing.assert_close(torch.stack(resumed.history), torch.stack(straight.history))


def test_states_of_different_epochs_are_refused():
    trainer = Trainer(SMALL, [Member()], [table()])
    untrained = trainer.member_state(0)
    trainer.train_to(1)
    with pytest.raises(ValueError, match="from one epoch"):
        Trainer.resume(SMALL, [Member()] * 2, [table()], [untrained, trainer.member_state(0)])


def test_a_row_of_zeros_does_not_poison_training():
    rows = table()
    rows[3] = 0
    assert np.isfinite(Trainer(SMALL, [Member()], [rows]).train_to(3).score(rows)).all()


def test_noise_is_fresh_each_step():
    pool = NoisePool([0], 10, "cpu", normal=True)
    draws = torch.stack([pool.window(torch.tensor(step), 10)[0] for step in range(2_000)])
    assert draws.mean(dim=0).abs().max() < 0.1
    assert (draws.std(dim=0) - 1).abs().max() < 0.1


def test_the_command_line_imports_no_heavy_library():
    command = [sys.executable, "-c", "import sys, sweeps.cli; print(*sys.modules)"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "sweeps.cli" in loaded
    assert not loaded & {"torch", "numpy", "pandas", "ray", "pydantic"}


@pytest.mark.parametrize("device", DEVICES)
def test_a_finished_trainer_is_freed_at_once(device):
    trainer = Trainer(SMALL, [Member()], [table()], device)
    trainer.train_to(3)
    watcher = weakref.ref(trainer)
    del trainer
    assert watcher() is None
