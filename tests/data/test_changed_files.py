"""A dataset is trained on only under the hash of the very values that were read."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import train_inline

from mcm import InputError
from mcm.tables.options import TableOptions
from sweeps.data import loading, oddbench
from sweeps.data.content import content_hash
from sweeps.data.resolving import resolve_datasets
from sweeps.data.sources import catalogue
from sweeps.store.store import Store

LABELS = np.repeat([0, 1], [50, 10])


def rows(seed):
    return np.random.default_rng(seed).normal(size=(60, 3)) + 4 * LABELS[:, None]


def save(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npz":
        np.savez(path, X=rows(seed), y=LABELS)
    else:
        pd.DataFrame(rows(seed), columns=list("abc")).assign(bad=LABELS).to_csv(path, index=False)


@pytest.fixture(params=["sha256", "git_blob_sha1", "content_hash"])
def pinned(request, monkeypatch):
    """A set of the catalogue, whose file is in the data folder and is pinned in one of the three ways."""
    source = oddbench.catalogue()["AdRequestFraud"]
    path = Path("data", source.files[0].name)
    save(path, seed=0)
    content = path.read_bytes()
    pins = {
        "sha256": hashlib.sha256(content).hexdigest(),
        "git_blob_sha1": hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest(),
        "content_hash": content_hash(loading.read_arrays(path)),
    }
    file = replace(source.files[0], **dict.fromkeys(pins, "") | {request.param: pins[request.param]})
    sizes = {"rows": 60, "features": 3, "anomalies": 10, "train_rows": None, "is_sized": True}
    source = replace(source, files=(file,), **sizes)
    monkeypatch.setitem(oddbench.catalogue(), source.name, source)
    return source, path


def test_a_catalogue_file_that_is_overwritten_during_a_run_is_not_trained_on(pinned, monkeypatch):
    source, path = pinned
    write_run = Store.write_run

    def overwrite_once_the_run_has_begun(*arguments):
        save(path, seed=1)
        write_run(*arguments)

    monkeypatch.setattr(Store, "write_run", overwrite_once_the_run_has_begun)
    with pytest.raises(InputError, match=r"AdRequestFraud\.npz is corrupt"):
        train_inline("benchmark", methods="lof", datasets=source.name, seeds=0)
    assert Store("results").read().fits.empty


def test_the_bytes_that_were_checked_are_the_ones_that_are_used(pinned, monkeypatch):
    source, path = pinned
    read_bytes = Path.read_bytes

    def read_and_overwrite(self):
        content = read_bytes(self)
        save(path, seed=1)
        return content

    monkeypatch.setattr(Path, "read_bytes", read_and_overwrite)
    np.testing.assert_array_equal(loading.load_dataset(source, Path("data")).features, rows(0))


@pytest.mark.parametrize("name", ["pima", "nslkdd"])
def test_a_catalogue_file_that_is_gone_or_replaced_is_named(name):
    source = catalogue()[name]
    with pytest.raises(InputError, match="Cannot read"):
        loading.load_dataset(source, Path())
    Path(source.files[0].name).write_text("1,tcp,http,SF,normal,20\n")
    with pytest.raises(InputError, match="is corrupt"):
        loading.load_dataset(source, Path())


def test_a_table_of_scikit_learn_is_pinned_too(monkeypatch):
    monkeypatch.setitem(loading._SKLEARN_DIGESTS, loading.load_wine, "0" * 16)
    with pytest.raises(InputError, match="load_wine gives other values"):
        loading.load_dataset(catalogue()["wine"], Path())


@pytest.mark.parametrize("name", ["mine.npz", "mine.csv"])
def test_a_users_file_is_trained_on_as_it_was_hashed(name):
    save(Path(name), seed=0)
    (source,) = resolve_datasets([name], "bad", TableOptions())
    save(Path(name), seed=1)
    dataset = loading.load_dataset(source, Path())
    np.testing.assert_array_equal(dataset.features, rows(0))
    assert content_hash(dataset) == source.content_hash
