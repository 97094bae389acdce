"""Users' networks and parts of MCM on the device: they replay as graphs, and give the loop's numbers."""

from functools import partial

import numpy as np
import pytest
import user_models
from helpers import TINY, write

import sweeps
from mcm.hardware import FallbackWarning
from mcm.model import config
from mcm.training.modules.alone import train_alone
from mcm.training.modules.common import Member, Schedule, scores_of
from mcm.training.modules.packed import ModuleTrainer
from mcm.training.trainer import Trainer
from mcm.user_code import UserCode

pytestmark = [pytest.mark.cuda, pytest.mark.slow]
TABLE = np.random.default_rng(0).normal(size=(40, 5)).astype(np.float32)


@pytest.mark.parametrize(("name", "patience"), [("Regularised", 3), ("Variational", 0), ("Centred", 0)])
def test_a_pack_of_a_users_network_replays_as_a_graph_and_equals_each_member_alone(name, patience):
    build, schedule = partial(getattr(user_models, name), 5), Schedule(16, patience)
    members = [Member(1, 1e-2, 0.1), Member(2, 1e30), Member(3)]
    pack = ModuleTrainer(build, schedule, members, [TABLE], [TABLE[:9]], "cuda")
    pack.train_to(5)
    assert pack.step_kind == "graph"
    for index in (0, 2):
        alone, curve = train_alone(build, schedule, members[index], 5, TABLE, TABLE[:9], "cuda")
        assert pack.progress[index].curve == pytest.approx(curve, rel=1e-3)
        expected = scores_of(alone, TABLE, 0, "cuda")
        np.testing.assert_allclose(scores_of(pack.module(index), TABLE, 0, "cuda"), expected, rtol=1e-3)


def test_a_network_that_cannot_be_packed_trains_alone_on_the_device():
    def scores(device):
        module, _ = train_alone(
            partial(user_models.Branching, 5), Schedule(16), Member(), 2, TABLE, None, device
        )
        return scores_of(module, TABLE, 0, device)

    np.testing.assert_allclose(scores("cuda"), scores("cpu"), rtol=1e-3)


def trained_with_parts(masking, device):
    names = {"masking": masking, "diversity": "papers_diversity", "extra_loss": "mask_size"}
    parts = {parameter: UserCode.read(f"{user_models.__file__}:{name}") for parameter, name in names.items()}
    recipe = config.Recipe(n_masks=3, hidden=16, latent=8, batch_size=16, **parts)
    trainer = Trainer(recipe, [config.Member(1, 1e-2), config.Member(2, extra_weight=5)], [TABLE], device)
    return trainer, trainer.train_to(4).score(TABLE)


def test_a_users_parts_replay_as_a_graph_and_give_the_numbers_of_taking_turns():
    trainer, scores = trained_with_parts("NoisyMasking", "cuda")
    assert trainer.step_kind == "graph"
    with pytest.warns(FallbackWarning, match="one member at a time"):
        trainer, in_turn = trained_with_parts("BranchingMasking", "cuda")  # Its branch is never taken.
    assert trainer.step_kind == "eager"
    np.testing.assert_allclose(scores, in_turn, rtol=2e-3)


def test_a_sweep_trains_both_on_the_device():
    file = user_models.__file__
    methods = f"methods: {{mcm: {{params: {{masking: '{file}:NoisyMasking'}}}}, '{file}:Regularised': }}"
    study = write("s.yaml", f"datasets: wine\nseeds: [0, 1]\n{methods}")
    brief = {f"mcm.{name}": value for name, value in TINY.items()} | {"Regularised.epochs": 5}
    fits = sweeps.run(study, set=brief, device="cuda", executor="inline", no_report=True)
    assert set(zip(fits.status, fits.device, strict=True)) == {("ok", "cuda")}, fits.error.dropna().tolist()
    assert fits.pack_size.tolist() == [2] * 4
