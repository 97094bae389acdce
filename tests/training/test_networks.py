"""The trainer of users' networks."""

import pickle
import platform
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
import user_models
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from user_models import Centred, Normalised, Plain, Regularised

from mcm import InputError
from mcm.training.modules import packed
from mcm.training.modules.alone import train_alone
from mcm.training.modules.common import Member, Schedule, scores_of, shuffled_order
from mcm.training.modules.packed import ModuleTrainer

TABLES = list(np.random.default_rng(0).normal(size=(2, 40, 5)).astype(np.float32))
QUERY = np.random.default_rng(1).normal(size=(20, 5)).astype(np.float32)
SCHEDULE = Schedule(batch_size=16)

members = st.builds(
    Member,
    seed=st.integers(0, 2**32 - 1),
    lr=st.floats(1e-4, 3e-2),
    weight_decay=st.sampled_from([0.0, 0.1]),
    table=st.integers(0, 1),
    lr_decay=st.sampled_from([1.0, 0.5]),
)


@pytest.fixture(autouse=True, scope="module")
def small_packs_are_packed_too():
    with mock.patch.object(packed, "LEAST_CPU_PACK", 2):
        yield


def trained(kind, pack, epochs=3, schedule=SCHEDULE, stopping=()):
    trainer = ModuleTrainer(partial(kind, 5), schedule, pack, TABLES, stopping)
    trainer.train_to(epochs)
    return trainer


def scores(module):
    return scores_of(module, QUERY, 0, "cpu")


@pytest.mark.parametrize(
    "name",
    [
        "Regularised",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("Variational", "Hiding", "Centred", "Attending")
        ),
    ],
)
@settings(max_examples=6)
@given(
    pack=st.lists(members, min_size=2, max_size=5), batch_size=st.sampled_from([13, 16, 64]), data=st.data()
)
def test_packed_equals_alone_even_beside_a_member_that_diverges(name, pack, batch_size, data):
    if name == "Attending" and not hasattr(torch.overrides, "redispatch_function"):
        pytest.skip("this PyTorch trains attention with dropout alone")
    kind, schedule = getattr(user_models, name), Schedule(batch_size)
    index = data.draw(st.integers(0, len(pack) - 1))
    together = trained(kind, [*pack, Member(lr=1e30)], 2, schedule)
    alone, curve = train_alone(partial(kind, 5), schedule, pack[index], 2, TABLES[pack[index].table])
    np.testing.assert_allclose(scores(together.module(index)), scores(alone), rtol=1e-4)
    np.testing.assert_allclose(together.progress[index].curve, curve, rtol=1e-4)
    assert np.isfinite(curve).all()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors have other kernels")
@pytest.mark.parametrize("hidden", [32, 20])
def test_common_layers_round_alike_so_that_even_chaotic_training_does_not_depend_on_the_pack(hidden):
    class Deep(Plain):
        def __init__(self, n_features):
            super().__init__(n_features)
            norms = [nn.BatchNorm1d(hidden), nn.ReLU(), nn.Dropout(0.1), nn.LayerNorm(hidden), nn.Sigmoid()]
            self.layers = nn.Sequential(nn.Linear(5, hidden), *norms, nn.Linear(hidden, 5))

    member, schedule = Member(5, lr=0.1, weight_decay=0.01, lr_decay=0.9), Schedule(32)
    together = trained(Deep, [Member(), member, Member(1)], 10, schedule).module(1)
    alone, _ = train_alone(partial(Deep, 5), schedule, member, 10, TABLES[0])
    np.testing.assert_array_equal(scores(together), scores(alone))


@pytest.mark.parametrize("kind", [Plain, Normalised, Centred])
def test_both_trainers_follow_an_ordinary_loop(kind):
    member = Member(seed=7, lr=0.02, weight_decay=0.1, table=1, lr_decay=0.7)
    torch.manual_seed(7)
    module = kind(5)
    optimizer = torch.optim.Adam(module.parameters(), lr=0.02, weight_decay=0.1)
    decay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)
    losses = []
    for epoch in range(3):
        for batch in torch.from_numpy(TABLES[1][shuffled_order(7, epoch, 40)]).split(16):
            loss = module.loss(batch).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        decay.step()
    curve = [losses[0], *np.average(np.reshape(losses, (3, 3)), axis=1, weights=[16, 16, 8])]

    pack = trained(kind, [Member(), member])
    alone = train_alone(partial(kind, 5), SCHEDULE, member, 3, TABLES[1])
    for ours, our_curve in [(pack.module(1), pack.progress[1].curve), alone]:
        torch.testing.assert_close(ours.state_dict(), module.state_dict(), rtol=1e-4, atol=1e-5)
        assert scores(ours) == pytest.approx(scores(module.eval()), rel=1e-4)
        assert our_curve == pytest.approx(curve, rel=1e-4)


def test_dropout_is_fresh_each_step_and_differs_between_seeds():
    class Watching(torch.nn.Module):
        def __init__(self, n_features):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))
            self.register_buffer("kept", torch.zeros(200))

        def loss(self, rows):
            self.kept += torch.nn.functional.dropout(torch.ones(200), 0.25) > 0
            return self.weight * rows.mean()

    pack = trained(Watching, [Member(0), Member(1), Member(0, lr=0.1)], epochs=20)
    first, second, third = (pack.module(index).kept for index in range(3))
    # Over 60 steps, each unit's count is binomial.
    assert first.mean().item() == pytest.approx(60 * 0.75, abs=1)
    assert first.var().item() == pytest.approx(60 * 0.75 * 0.25, rel=0.3)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.25
    assert torch.equal(first, third)


@pytest.mark.parametrize("patience", [0, 2])
def test_survivors_of_different_packs_carry_on_as_if_never_stopped(patience):
    schedule, stopping = Schedule(16, patience), [QUERY, QUERY]
    survivors = [Member(1, 0.3), Member(2, 3e-3, table=1, lr_decay=0.8)]
    states = []
    for pack in ([Member(3), survivors[0]], [survivors[1]]):  # The second trains in the loop.
        first_rung = trained(Regularised, pack, 2, schedule, stopping)
        states.append(first_rung.member_state(len(pack) - 1))
        first_rung.train_to(3)  # A state is a copy.
    resumed = ModuleTrainer(partial(Regularised, 5), schedule, survivors, TABLES, stopping)
    resumed.resume(pickle.loads(pickle.dumps(states)))
    resumed.train_to(6)
    straight = trained(Regularised, survivors, 6, schedule, stopping)
    for index in range(2):
        assert scores(resumed.module(index)) == pytest.approx(scores(straight.module(index)), rel=1e-4)
        assert resumed.progress[index].curve == pytest.approx(straight.progress[index].curve, rel=1e-4)


def test_early_stopping_gives_back_each_members_best_epoch():
    pack = [Member(0, lr=0.5), Member(0, lr=1e-3)]
    unstopped = ModuleTrainer(partial(Plain, 5), SCHEDULE, pack, TABLES)
    by_epoch = []
    for epoch in range(1, 21):
        unstopped.train_to(epoch)
        by_epoch.append([scores(unstopped.module(index)) for index in range(2)])
    stopping_losses = np.mean(by_epoch, axis=2)[:, 0]
    best = next(at for at in range(20) if stopping_losses[: at + 3].argmin() == at)  # Two worse ones follow.
    assert best < 17

    schedule = Schedule(16, patience=2)
    stopped = trained(Plain, pack, 20, schedule, [QUERY, QUERY])
    alone = train_alone(partial(Plain, 5), schedule, pack[0], 20, TABLES[0], QUERY)
    for module, curve in [(stopped.module(0), stopped.progress[0].curve), alone]:
        assert len(curve) == 1 + best + 1
        assert scores(module) == pytest.approx(by_epoch[best][0], rel=1e-3)
    assert scores(stopped.module(1)) == pytest.approx(by_epoch[-1][1], rel=1e-4)  # It kept improving.


def test_a_last_batch_of_one_row_is_left_out_since_batch_norm_refuses_it():
    assert [Schedule(13).batch_sizes(n_rows) for n_rows in (5, 26, 27, 28)] == [
        [5],
        [13, 13],
        [13, 13],
        [13, 13, 2],
    ]


def test_wrong_shapes_and_a_loss_without_parameters_name_their_cause():
    class PerCell(Plain):
        def score(self, rows):
            return self.layers(rows) - rows

    class Detached(Plain):
        def loss(self, rows):
            return self.score(rows).detach()

    with pytest.raises(InputError, match=r"PerCell\.loss must give .* the shape \(16, 5\)"):
        trained(PerCell, [Member()])
    with pytest.raises(InputError, match=r"PerCell\.score must give one value per row"):
        scores(PerCell(5))
    with pytest.raises(InputError, match="depends on no parameter"):
        train_alone(partial(Detached, 5), SCHEDULE, Member(), 1, TABLES[0])
