"""The protocol that the paper's text states."""

import json

import numpy as np
from helpers import TINY, train_inline, write

from sweeps.data.sources import Dataset
from sweeps.data.splits import make_split
from sweeps.fits import SplitSpec


def test_a_seeded_random_half_of_the_normal_rows_trains_and_all_other_rows_are_tested():
    labels = np.int8(np.arange(211) % 21 == 20)
    dataset = Dataset(np.arange(422.0).reshape(-1, 2), labels)
    first, again, other = (make_split(dataset, SplitSpec("d", "hash", "stated", seed)) for seed in (0, 0, 1))
    assert list(first.scored) == ["test"]
    assert (len(first.train.ids), first.train.labels.sum()) == (100, 0)
    assert sorted([*first.train.ids, *first.scored["test"].ids]) == list(range(211))
    assert first.train.ids.tolist() == again.train.ids.tolist()
    assert 30 < len(np.intersect1d(first.train.ids, other.train.ids)) < 70
    assert first.key != other.key


def test_methods_get_the_settings_that_they_get_under_the_released_protocol():
    study = write("s.yaml", "datasets: [wine]\nseeds: [0]\nselect: test\nmethods: [mcm, lof]")
    released, stated = (
        train_inline(study, protocol=protocol, set=TINY, out=protocol).set_index("method").sort_index()
        for protocol in ("released", "stated")
    )
    assert stated["params"].map(json.loads).tolist() == released["params"].map(json.loads).tolist()
    # Wine is ordered by cultivar, so only a random half shows LOF both normal ones.
    assert stated.loc["lof", "auc_roc"] > released.loc["lof", "auc_roc"] + 0.3
