"""Faults planted in the training step are caught, cost one warning, and change no result."""

import warnings
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mcm.errors import InputError
from mcm.hardware import FallbackWarning
from mcm.model.config import Member, Recipe
from mcm.training import graphs
from mcm.training.memory import flops_per_row
from mcm.training.optimiser import StackedAdam
from mcm.training.trainer import Trainer

pytestmark = pytest.mark.cuda
RECIPE = Recipe(n_masks=3, hidden=16, latent=8, batch_size=16, epochs=5)
MEMBERS = [Member(1, 1e-2), Member(2, 1e30), Member(3, noise=0.3)]  # One diverges, which must hide nothing.
TABLE = np.random.default_rng(0).normal(size=(40, 5))


def train(kind=Trainer, recipe=RECIPE, device="cuda"):
    """The trainer, its scores, and its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        trainer = kind(recipe, MEMBERS, [TABLE], device)
        scores = trainer.train_to(recipe.epochs).score(TABLE)
    return trainer, scores, [str(w.message) for w in caught if w.category is FallbackWarning]


@cache
def scores_on_the_cpu():
    return train(device="cpu")[1]


def assert_right(scores):
    np.testing.assert_allclose(scores, scores_on_the_cpu(), rtol=2e-3)


class WaitsForHost(Trainer):
    def step(self, batch_rows, compiled=False):
        super().step(batch_rows, compiled)
        self.losses.sum().item()


class RebindsRows(Trainer):
    def step(self, batch_rows, compiled=False):
        self._next_rows = self._next_rows.clone()
        super().step(batch_rows, compiled)


class RebindsMoment(Trainer):
    def step(self, batch_rows, compiled=False):
        self._optimizer.means[-1] = self._optimizer.means[-1].clone()
        super().step(batch_rows, compiled)


@pytest.mark.usefixtures("stand_in")  # On a real GPU, a broken capture can spoil the tests after it.
@pytest.mark.parametrize(
    ("faulty", "cause"), [(WaitsForHost, "capturing"), (RebindsRows, "differ"), (RebindsMoment, "differ")]
)
def test_a_planted_fault_is_caught_once_and_training_goes_on_eagerly(faulty, cause):
    trainer, scores, said = train(faulty)
    assert trainer.step_kind == "eager"
    assert len(said) == 1  # Although the short batch fails too
    assert cause in said[0]
    assert_right(scores)
    assert not train(faulty, replace(RECIPE, n_masks=4))[2]


def test_without_the_check_a_rebound_tensor_would_corrupt_the_scores(stand_in, monkeypatch):
    monkeypatch.setattr(graphs, "_agrees", lambda *tensors, tolerance: True)
    with pytest.raises(AssertionError):
        assert_right(train(RebindsRows)[1])


def test_a_sound_step_is_checked_once_per_shape_and_gives_the_eager_numbers(monkeypatch):
    class Counted(Trainer):
        calls = 0

        def step(self, batch_rows, compiled=False):
            self.calls += 1
            super().step(batch_rows, compiled)

    (first, scores, said), (second, again, _) = train(Counted), train(Counted)
    assert (first.step_kind, said) == ("graph", [])
    # For each of two batch sizes: three warm-up steps and a capture, and at first two steps to compare with.
    assert (first.calls, second.calls) == (12, 8)
    monkeypatch.setenv("MCM_CUDA_GRAPHS", "0")
    eager, expected, _ = train(Counted)
    assert (eager.step_kind, eager.calls) == ("eager", 15)
    np.testing.assert_allclose([scores, again], [expected] * 2, rtol=1e-6)
    torch.testing.assert_close(torch.stack(first.history), torch.stack(eager.history), equal_nan=True)


def test_running_out_of_memory_in_a_capture_does_not_condemn_the_shape(monkeypatch):
    def no_room():
        raise torch.OutOfMemoryError("CUDA out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "CUDAGraph", no_room)
        assert train()[0].step_kind == "eager"
    assert train()[0].step_kind == "graph"


def test_a_mistyped_switch_is_refused(monkeypatch):
    monkeypatch.setenv("MCM_CUDA_GRAPHS", "off")
    with pytest.raises(InputError, match="MCM_CUDA_GRAPHS is 'off'"):
        train()


FULL_BATCH_FLOPS = 3 * len(MEMBERS) * flops_per_row(RECIPE, 5) * 32 * 4  # Four epochs lie ahead at the check.


@pytest.mark.parametrize(
    ("switch", "threshold", "speed_up", "kind"),
    [
        ("", FULL_BATCH_FLOPS, 1.4, "compiled"),
        ("", FULL_BATCH_FLOPS + 1, 1.4, "graph"),
        ("", FULL_BATCH_FLOPS, 1.01, "graph"),
        ("0", 0, 1.4, "graph"),
        ("1", graphs.COMPILE_FLOPS, 1.4, "compiled"),
    ],
)
def test_a_step_is_compiled_where_that_repays_and_wins(monkeypatch, switch, threshold, speed_up, kind):
    monkeypatch.setenv("MCM_COMPILE", switch)
    monkeypatch.setattr(graphs, "COMPILE_FLOPS", threshold)
    monkeypatch.setattr(graphs, "_speed_up", lambda *arguments: speed_up)
    trainer, scores, said = train()
    assert (trainer.step_kind, said) == (kind, [])
    assert_right(scores)


def test_a_pack_trains_on_after_an_earlier_packs_graphs_are_destroyed():
    earlier = train()[0]
    later = Trainer(RECIPE, MEMBERS, [TABLE], "cuda")
    later.train_to(RECIPE.epochs - 1)
    assert (earlier.step_kind, later.step_kind) == ("graph", "graph")
    del earlier
    torch.cuda.empty_cache()  # Which unmaps what was freed
    assert_right(later.train_to(RECIPE.epochs).score(TABLE))


def no_compiler(function, **options):
    raise RuntimeError("Failed to find C compiler")


def skips_the_update(function, **options):
    return (lambda *arguments: None) if function is StackedAdam.step else function


@pytest.mark.parametrize(("compiler", "cause"), [(no_compiler, "C compiler"), (skips_the_update, "differ")])
def test_a_bad_compiler_leaves_the_plain_graph(monkeypatch, compiler, cause):
    monkeypatch.setenv("MCM_COMPILE", "1")
    with monkeypatch.context() as patch:
        patch.setattr(torch, "compile", compiler)
        trainer, scores, said = train()
    assert trainer.step_kind == "graph"
    assert [cause in message for message in said] == [True]
    assert_right(scores)


def test_the_speed_up_is_the_rivals_time_over_the_graphs_and_costs_no_training(monkeypatch):
    trainer = Trainer(RECIPE, MEMBERS, [TABLE], "cuda")
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(graphs, "time", SimpleNamespace(perf_counter=lambda: clock.seconds))

    def graph_that_takes(seconds):
        def replay():
            clock.seconds += seconds
            trainer.losses.add_(1)

        return SimpleNamespace(replay=replay)

    assert graphs._speed_up(graph_that_takes(2), graph_that_takes(3), trainer) == 1.5
    assert trainer.losses.tolist() == [0, 0, 0]
