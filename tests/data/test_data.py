import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import free_port, orders, run_inline, write
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp, spearmanr
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from mcm import InputError
from mcm.detectors.scaling import Scaler
from mcm.tables.options import TableOptions
from mcm.tables.parsing import parse_new_table
from sweeps import fits
from sweeps.data.download import fetch
from sweeps.data.loading import load_dataset, read_arrays
from sweeps.data.resolving import resolve_datasets
from sweeps.data.sources import Dataset, RemoteFile, catalogue
from sweeps.data.splits import make_split
from sweeps.data.synthetic import synthesise
from sweeps.fits import SkipError, SplitSpec

PROTOCOLS = st.sampled_from(["released", "fair"])
PINNED_SCENARIOS = [("released",), ("fair",), ("released", 0.03, 0.05)]


def numbered(n_normals, n_anomalies, seed=0):
    labels = np.random.default_rng(seed).permutation([0] * n_normals + [1] * n_anomalies).astype(np.int8)
    return Dataset(np.arange(len(labels), dtype=float)[:, None].repeat(2, axis=1), labels)


def split_of(dataset, protocol="released", seed=0, *scenario):
    return make_split(dataset, SplitSpec("d", "hash", protocol, seed, *scenario))


def test_released_split_takes_the_first_half_of_the_normals_and_keeps_labels_right():
    split = split_of(Dataset(np.zeros((7, 1)), np.array([1, 0, 0, 0, 1, 0, 0])))
    assert split.train.ids.tolist() == [1, 2]
    assert split.scored["test"].ids.tolist() == [3, 5, 6, 0, 4]
    assert split.scored["test"].labels.tolist() == [0, 0, 0, 1, 1]


@given(st.integers(10, 200), st.integers(2, 40), st.integers(0, 99), PROTOCOLS)
def test_each_row_has_exactly_one_role(n_normals, n_anomalies, seed, protocol):
    dataset = numbered(n_normals, n_anomalies, seed)
    split = split_of(dataset, protocol, seed)
    real = [split.train, *(rows for role, rows in split.scored.items() if role != "probe")]
    assert sorted(np.concatenate([rows.ids for rows in real])) == list(range(n_normals + n_anomalies))
    assert all((rows.features[:, 0] == rows.ids).all() for rows in real)
    assert not split.train.labels.any()
    assert set(split.scored["test"].labels) == {0, 1}
    if protocol == "fair":
        assert split.scored["validation"].labels.all()
        assert not split.scored["held-out"].labels.any()


@given(st.integers(0, 99), PROTOCOLS)
def test_every_contamination_ratio_is_judged_on_the_same_rows(seed, protocol):
    splits = {
        ratio: split_of(numbered(1_000, 60), protocol, seed, ratio, 0.05) for ratio in (0, 0.01, 0.03, 0.05)
    }
    for ratio, split in splits.items():
        assert split.train.labels.mean() == pytest.approx(ratio, abs=0.002)
        assert split.scored["test"].ids.tolist() == splits[0].scored["test"].ids.tolist()
        assert not set(split.train.ids) & {row for rows in split.scored.values() for row in rows.ids}


def test_contamination_without_enough_anomalies_is_skipped():
    with pytest.raises(SkipError, match="needs 26 anomalies"):
        split_of(numbered(1_000, 20), "released", 0, 0.01, 0.05)


def test_a_table_is_encoded_from_its_training_rows_only():
    table = orders(40).drop(columns="order").assign(region=["north"] * 30 + ["later"] * 10)
    split = split_of(Dataset(table, np.array([0] * 36 + [1] * 4)))
    assert split.train.features.shape[1] == 4 + 2 + 1 + 2  # "later" got no feature of its own.


@pytest.fixture(scope="module")
def correlated():
    return np.random.default_rng(0).multivariate_normal([3, 5, -2], 0.2 * np.eye(3) + 0.8, 600)


def classes(rows, anomaly_type, seed=0):
    made = synthesise(rows, anomaly_type, seed)
    return made.features[made.labels == 0], made.features[made.labels == 1]


def test_local_anomalies_keep_the_mean_and_have_five_times_the_covariance(correlated):
    normals, anomalies = classes(correlated, "local")
    np.testing.assert_allclose(anomalies.mean(axis=0), normals.mean(axis=0), atol=0.35)
    np.testing.assert_allclose(np.cov(anomalies.T), 5 * np.cov(normals.T), rtol=0.25)
    assert abs(np.corrcoef(anomalies[:, 0], normals[:500, 0])[0, 1]) < 0.15  # Not the normals, stretched


def test_cluster_anomalies_keep_the_covariance_and_have_five_times_the_mean(correlated):
    normals, anomalies = classes(correlated, "cluster")
    np.testing.assert_allclose(anomalies.mean(axis=0), 5 * normals.mean(axis=0), rtol=0.05)
    np.testing.assert_allclose(np.cov(anomalies.T), np.cov(normals.T), rtol=0.25)


def test_global_anomalies_are_uniform_over_the_widened_range(correlated):
    normals, anomalies = classes(correlated, "global")
    shares = (anomalies - 1.1 * normals.min(axis=0)) / (1.1 * np.ptp(normals, axis=0))
    assert ks_2samp(shares.ravel(), np.linspace(0, 1, 5_000)).pvalue > 0.01


def test_dependency_anomalies_keep_the_marginals_and_lose_the_dependence(correlated):
    skewed = np.column_stack([np.exp(correlated), np.ones(600)])
    normals, anomalies = classes(skewed, "dependency")
    assert all(ks_2samp(normals[:, j], anomalies[:, j]).pvalue > 0.001 for j in range(4))
    pairs = np.triu_indices(3, 1)
    assert spearmanr(normals[:, :3]).statistic[pairs].min() > 0.6
    assert abs(spearmanr(anomalies[:, :3]).statistic[pairs]).max() < 0.15
    np.testing.assert_array_equal(classes(skewed, "dependency")[0], normals)
    assert (classes(skewed, "dependency", seed=1)[0] != normals).any()


@given(st.sampled_from(["none", "standard", "minmax", "quantile"]), st.integers(0, 99))
def test_scalers_invert_also_outside_the_training_range_and_on_constant_columns(kind, seed):
    generator = np.random.default_rng(seed)
    train = np.column_stack([generator.normal(size=50), generator.integers(3, size=50), np.full(50, 0.1)])
    scaler, rows = Scaler.fit(kind, train).normalised(train), generator.normal(size=(9, 3)) * 5
    np.testing.assert_allclose(scaler.inverse(scaler.transform(rows)), rows, atol=1e-3)
    assert scaler.transform(train).var(axis=0).mean() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("name", ["wine", "wbc"])
def test_built_datasets_equal_the_authors_files(shared_data, name):
    ours, theirs = (
        load_dataset(catalogue()[name], Path()),
        read_arrays(shared_data / catalogue()[name].files[0].name),
    )
    np.testing.assert_allclose(ours.features, theirs.features, atol=1e-12)
    np.testing.assert_array_equal(ours.labels, theirs.labels)


def test_files_match_the_catalogue(shared_data):
    assert [sum(suite in s.suites for s in catalogue().values()) for suite in ("paper", "adbench")] == [
        20,
        47,
    ]
    for source in catalogue().values():
        if "paper" in source.suites and (shared_data / source.files[0].name).exists():
            for file in source.files:
                fetch(file, shared_data)
            dataset = load_dataset(source, shared_data)
            assert (*dataset.features.shape, dataset.labels.sum()) == (
                source.rows,
                source.features,
                source.anomalies,
            )


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served").mkdir()
    (tmp_path / "served" / "a.npz").write_bytes(b"hello\n")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    ) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}/a.npz"
        http.shutdown()


@pytest.mark.parametrize("sha256", [hashlib.sha256(b"hello\n").hexdigest(), ""])
def test_download_is_verified_by_either_checksum(server, sha256):
    git_blob = "ce013625030ba8dba906f756967f9e9ca394464a"  # Of `echo hello | git hash-object --stdin`
    assert fetch(RemoteFile("a.npz", server, sha256, git_blob), Path("cache")).read_bytes() == b"hello\n"
    with pytest.raises(InputError, match="checksum"):
        fetch(RemoteFile("b.npz", server, sha256[::-1], git_blob[::-1]), Path("cache"))
    assert [path.name for path in Path("cache").iterdir()] == ["a.npz"]


def test_without_a_network_the_error_gives_the_address_and_the_folder():
    url = f"http://127.0.0.1:{free_port()}/a.npz"
    with pytest.raises(InputError, match=f"not in cache .*{url}"):
        fetch(RemoteFile("a.npz", url, "0", ""), Path("cache"))


def test_a_table_saved_another_way_keeps_its_stored_fits(mcm):
    table = orders(60).assign(fraud=[0] * 52 + [1] * 8)
    table.to_csv("mine.csv", index=False)
    table.rename(columns=str.upper).to_csv("mine.tsv", index=False, sep="\t", decimal=",")
    line = "run benchmark -m lof --seeds 0 --label fraud --executor inline --no-report -d"
    assert "Trained 1 fits" in mcm(line, "mine.csv").out
    assert "Trained 0 fits" in mcm(line, "mine.tsv").out
    assert pd.read_parquet("results/fits")["dataset"].tolist() == ["mine"]


def test_row_counters_and_running_dates_do_not_reveal_that_anomalies_come_last():
    table = pd.DataFrame(
        {"row": range(70), "at": pd.date_range("2024-01-01", periods=70), "x": np.arange(70) % 5}
    )
    split = split_of(Dataset(table, np.array([0] * 60 + [1] * 10)), "fair")
    assert split.scored["test"].features.max() == 4  # Only the weekend flag and x are left.


@given(st.integers(0, 99), st.sampled_from(["released", "fair", "adbench"]))
@pytest.mark.slow
def test_changing_test_rows_changes_nothing_that_was_fitted(seed, protocol):
    table = orders(80, seed).assign(counter=range(80), at=pd.date_range("2024-01-01", periods=80))
    table = parse_new_table(table, TableOptions())[0]
    labels = np.int8([0] * 70 + [1] * 10)
    split = split_of(Dataset(table, labels), protocol, seed)
    changed, test = table.copy(), split.scored["test"].ids
    for name in table:
        changed.loc[test, name] = table.loc[test[::-1], name].array
    changed.loc[test[0], "price"] = np.nan
    other = split_of(Dataset(changed, labels), protocol, seed)
    assert other.encoder == split.encoder
    np.testing.assert_array_equal(other.train.features, split.train.features)


def test_splits_and_synthetic_rows_are_pinned_to_their_versions(correlated):
    """If this fails, the rows have changed: raise their version, or stored fits would pass for current."""
    splits = [split_of(numbered(100, 20), protocol, 1, *scenario) for protocol, *scenario in PINNED_SCENARIOS]
    rows = [np.concatenate([part.features[:, 0] for part in (s.train, *s.scored.values())]) for s in splits]
    assert (fits.SPLIT_VERSION, [int(ids @ np.arange(len(ids))) for ids in rows]) == (
        1,
        [521067, 3541985, 511623],
    )
    sums = [
        synthesise(correlated, kind, 0).features.std()
        for kind in ("local", "cluster", "global", "dependency")
    ]
    assert (fits.SYNTHETIC_VERSION, sums) == (1, pytest.approx([3.1331, 5.826, 3.1972, 3.0975], rel=1e-4))


def test_a_new_version_of_the_split_or_the_synthetic_code_gives_new_keys(monkeypatch):
    def keys():
        return [SplitSpec("d", "hash", "fair", 0, anomaly_type=kind).key for kind in (None, "local")]

    plain, synthetic = keys()
    monkeypatch.setattr(fits, "SYNTHETIC_VERSION", 2)
    assert (keys()[0], keys()[1] != synthetic) == (plain, True)
    monkeypatch.setattr(fits, "SPLIT_VERSION", 2)
    assert keys()[0] != plain


def test_a_name_that_changes_the_encoding_changes_the_key():
    table = pd.DataFrame(
        {"x": np.arange(60) % 7, "n": np.random.default_rng(0).permutation(60), "bad": np.arange(60) // 55}
    )
    hashes = []
    for name in ("amount", "total", "order_id"):
        table.rename(columns={"n": name}).to_csv("t.csv", index=False)
        hashes.append(resolve_datasets(["t.csv"], "bad", TableOptions())[0].content_hash)
    assert (
        hashes[0] == hashes[1] == "1479d140c78f55de3e3a9103f7376452afdf2bcd" != hashes[2]
    )  # Plain numbers keep the first release's hash.


@given(st.integers(20, 15_000), st.floats(0.02, 0.4), st.integers(0, 99))
def test_adbench_splits_at_most_10_000_rows_70_to_30_within_each_class(n_normals, share, seed):
    split = split_of(numbered(n_normals, 2 + int(share * n_normals), seed), "adbench", seed)
    train, test = split.train, split.scored["test"]
    assert (
        len({*train.ids, *test.ids})
        == len(train.ids) + len(test.ids)
        == min(10_000, n_normals + 2 + int(share * n_normals))
    )
    for label in (0, 1):
        n_train, n_test = ((rows.labels == label).sum() for rows in (train, test))
        assert n_test == max(1, round(0.3 * (n_train + n_test)))


def test_knn_under_adbench_agrees_with_scikit_learn(shared_data):
    ours = run_inline(
        "benchmark",
        datasets="cardio",
        methods="knn",
        seeds=range(8),
        protocol="adbench",
        data_dir=shared_data,
    )
    dataset, direct = load_dataset(catalogue()["cardio"], shared_data), []
    for seed in range(8):
        train, test, _, labels = train_test_split(
            dataset.features, dataset.labels, test_size=0.3, stratify=dataset.labels, random_state=seed
        )
        scaler = MinMaxScaler().fit(train)
        distances = (
            NearestNeighbors(n_neighbors=5).fit(scaler.transform(train)).kneighbors(scaler.transform(test))[0]
        )
        direct.append(roc_auc_score(labels, distances.mean(axis=1)))
    assert abs(ours["auc_roc"].mean() - np.mean(direct)) < np.std(direct, ddof=1)


def test_a_folder_of_files_that_hold_their_own_split():
    generator, labels = np.random.default_rng(0), np.arange(30) >= 25
    Path("suite").mkdir()
    for name in ("b", "a"):
        train, test = generator.normal(size=(40, 3)), generator.normal(size=(30, 3)) + labels[:, None]
        np.savez(f"suite/{name}.npz", train=train, train_labels=np.zeros(40), test=test, test_labels=labels)
    for name in ("README.txt", ".hidden.csv", "notes.md"):
        Path("suite", name).write_text("not data")
    study = write(
        "s.yaml",
        "datasets: suite\nprotocol: given\nseeds: 0\nmethods: {knn: {search: {n_neighbors: [1, 5]}}}",
    )
    found = run_inline(study)
    assert found.groupby("dataset")["probe_auc"].count().to_dict() == {"a": 2, "b": 2}
    found = run_inline(study, select="test")  # This rule holds no training row out.
    scaler = StandardScaler().fit(train)
    distances = (
        NearestNeighbors(n_neighbors=1).fit(scaler.transform(train)).kneighbors(scaler.transform(test))[0]
    )
    nearest = found[(found["dataset"] == "a") & found["params"].str.contains('"n_neighbors":1,')]
    assert nearest["auc_roc"].item() == pytest.approx(roc_auc_score(labels, distances[:, 0]))
