"""OddBench by name."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import train_inline

import sweeps
from mcm import InputError
from mcm.tables.options import TableOptions
from sweeps.data import oddbench
from sweeps.data.download import fetch
from sweeps.data.loading import with_true_size
from sweeps.data.resolving import resolve_datasets


def resolved(*names):
    return resolve_datasets(names, None, TableOptions())


def save_split(path, n_features=3):
    rows = np.random.default_rng(0).normal(size=(70, n_features))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, train=rows[:30], train_labels=np.zeros(30), test=rows[30:], test_labels=np.arange(40) < 4)


def test_the_suites_are_whole_pinned_and_checksummed():
    everything, hundred = resolved("oddbench"), resolved("OddBench-100")
    assert (len(everything), len(hundred)) == (790, 100)
    assert len({source.content_hash for source in everything}) == 790
    for source in everything:
        (file,) = source.files
        assert f"/99aebce03692d1a21a4e9ccaac097fe2cc73eceb/benchmarks/{file.name}" in file.url
        assert len(file.git_blob_sha1) == 40
    assert resolved("allpatientdata") == [oddbench.catalogue()["ALLPatientData"]]


def test_a_folder_of_that_name_is_still_a_folder():
    save_split("oddbench/mine.npz")
    assert [source.name for source in resolved("oddbench")] == ["mine"]


def test_copies_of_the_hundred_match_the_catalogue_and_share_its_fits(shared_data):
    copies = resolved(str(shared_data / "oddbench"))
    for copy, known in zip(copies, resolved("oddbench-100"), strict=True):
        fetch(known.files[0], shared_data)
        assert (copy.name, copy.facts() | {"origin": "catalogue"}) == (known.name, known.facts())
        assert with_true_size(known, shared_data) == known


def test_a_file_with_other_values_is_corrupt(shared_data):
    first, second = (source.files[0] for source in resolved("oddbench-100")[:2])
    Path("data/oddbench").mkdir(parents=True)
    shutil.copy(shared_data / second.name, Path("data", first.name))
    with pytest.raises(InputError, match="corrupt"):
        fetch(first, Path("data"))


def test_a_set_of_unknown_size_is_measured_before_it_is_planned(mcm, monkeypatch):
    source = oddbench.catalogue()["AdRequestFraud"]
    path = Path("data", source.files[0].name)
    save_split(path, n_features=5)
    file = replace(source.files[0], sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setitem(oddbench.catalogue(), source.name, replace(source, files=(file,)))

    assert "are guesses" in mcm("run benchmark -m lof -d AdRequestFraud --protocol given --dry-run").out
    fit = train_inline("benchmark", methods="lof", datasets=source.name, seeds=0, protocol="given").iloc[0]
    assert len(sweeps.load_scores("results", fit["key"]).query("role == 'test'")) == 40
    assert '"rows": 70, "features": 5, "anomalies": 4' in next(Path("results/runs").iterdir()).read_text()
