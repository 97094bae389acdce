import json
import shutil
import tempfile
from pathlib import Path

import boto3
import outage
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import FIXTURES, report_table, train_inline
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sweeps

RUN = "run benchmark -m lof -m ecod -d wine --seeds 0 --executor inline"
QUIET = f"{RUN} --no-report"
# What wrote tests/fixtures/store-1 to store-4. Never regenerate them: add the next format's beside them.
FIXTURE_RUN = (
    "run quickstart interpretability -d wine --seeds 0 --protocol fair --executor inline --set epochs=2 "
    "--set hidden=16 --set latent=8 --set lr=0.001,0.01 --set diversity_weight=5 --set precision=fp32"
)


@pytest.mark.parametrize("fixture", ["store-1", "store-2", "store-3", "store-4"])
def test_a_store_of_each_format_opens_whole_and_resumes(mcm, fixture):
    shutil.copytree(FIXTURES / fixture, "results")
    fits = sweeps.load("results")
    assert fits["status"].tolist() == ["ok"] * 6
    assert all(sweeps.load_scores("results", key)["score"].gt(0).all() for key in fits["key"])
    for fit in fits.itertuples():
        test = sweeps.load_scores("results", fit.key).query("role == 'test'")
        assert fit.f1 == test.nlargest(test["label"].sum(), "score")["label"].mean()
        assert fit.anomaly_rate == test["label"].mean()
    assert mcm("report results").status == 0
    searched = fits[fits["measure"].isna()]
    assert report_table("quickstart").loc["wine", "AUC-PR"] == pytest.approx(
        searched.loc[searched["probe_auc"].idxmax(), "auc_pr"]
    )
    assert Path("results/report/figures/figure-10.png").exists()
    assert "Trained 0 fits" in mcm(FIXTURE_RUN).out


@pytest.mark.parametrize("folder", ["runs", "fits"])
def test_a_newer_format_is_refused(refused, folder):
    shutil.copytree(FIXTURES / "store-1", "results")
    path = next(Path("results", folder).iterdir())
    if folder == "runs":
        path.write_text(json.dumps({"format_version": 99}))
    else:
        pq.write_table(pq.read_table(path).replace_schema_metadata({"mcm_store_format": "99"}), path)
    for command in ("status results", "report results", RUN):
        assert "Upgrade mcm-sweeps" in refused(command)


def test_stores_copied_together_and_moved_give_one_row_per_key(mcm):
    first = train_inline("benchmark", methods="lof", datasets="wine", seeds=[0, 1], out="a")
    train_inline("benchmark", methods="lof", datasets="wine", seeds=[0, 1, 2], out="b")
    shutil.copytree("b", "a", dirs_exist_ok=True)
    Path("a").rename("moved")
    assert len(pd.read_parquet("moved/fits")) == 5
    fits = sweeps.load("moved").set_index("seed")
    assert sorted(fits.index) == [0, 1, 2]
    assert fits.loc[0, "finished_at"] == first.set_index("seed").loc[0, "finished_at"]
    assert mcm("status moved").out.split("benchmark")[1].split()[:6] == ["3", "3", "0", "0", "0", "0"]
    assert mcm("report moved").status == 0


@pytest.mark.slow
def test_two_runs_at_once(start_mcm):
    for process in [start_mcm(RUN), start_mcm(RUN)]:
        assert process.wait(240) == 0, process.stdout.read()
    assert sorted(sweeps.load("results")["method"]) == ["ecod", "lof"]
    assert report_table("table-01").loc["wine", ["lof", "ecod"]].notna().all()


@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.parametrize(("folder", "n_lost"), [("fits", 2), ("scores", 2), ("splits", 0)])
def test_a_truncated_or_deleted_file_is_named_and_restored(mcm, folder, n_lost, deleted):
    for method in ("lof", "ecod"):  # Two parts each
        mcm(f"run benchmark -m {method} -d wine --seeds 0,1 --executor inline --no-report")
    line = QUIET.replace("--seeds 0", "--seeds 0,1")
    mcm(line)
    before = {key: sweeps.load_scores("results", key) for key in sweeps.load("results")["key"]}
    part = min(Path("results", folder).iterdir())
    n_lost = n_lost and len(pd.read_parquet(part))
    part.unlink() if deleted else part.write_bytes(part.read_bytes()[:100])
    noticed = not (deleted and folder == "fits")  # Nothing says that it was there, but its fits are missing.
    if noticed:
        with pytest.warns(UserWarning, match=part.name):
            assert len(sweeps.load("results")) == 4 - n_lost
        assert part.name in mcm("status results").out
    _, out, err = mcm(line)
    assert (part.name in err) == noticed
    assert f"Trained {n_lost} fits" in out
    assert len(pd.read_parquet("results/fits")) == 4
    assert Path("results/damaged", folder, part.name).exists() != deleted
    for key, scores in before.items():
        pd.testing.assert_frame_equal(sweeps.load_scores("results", key), scores)


def test_a_deleted_folder_gets_one_warning(mcm):
    for method in ("lof", "ecod", "norm"):
        mcm(f"run benchmark -m {method} -d wine --seeds 0 --executor inline --no-report")
    n_parts = len(list(Path("results/scores").iterdir()))
    shutil.rmtree("results/scores")
    with pytest.warns(UserWarning, match=f"and so are {n_parts - 1} more files there") as caught:
        assert sweeps.load("results").empty
    assert len(caught) == 1


def test_an_unreadable_run_record_stops_no_later_report(mcm):
    mcm(RUN)
    (path,) = Path("results/runs").iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"studies": [{"name": 1}]}))
    assert mcm(RUN).status == 0
    assert report_table("table-01").loc["wine", ["lof", "ecod"]].notna().all()


FOREIGN_NAMES = st.builds(
    "{}{}{}".format,
    st.sampled_from(
        [
            "",
            "runs/",
            "fits/",
            "scores/",
            "splits/",
            "artifacts/",
            "damaged/",
            "tune/",
            "report/",
            "report/tables/",
            "report/figures/",
        ]
    ),
    st.sampled_from(["notes", "index", "table-01", "part-0", "benchmark"]),
    st.sampled_from([".json", ".parquet", ".csv", ".html", ".png"]),
)


@pytest.mark.slow
@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(FOREIGN_NAMES, min_size=12, max_size=25), st.sampled_from([b"", b"{}", b"PAR1 mine PAR1"]))
def test_no_command_removes_or_alters_a_file_that_it_did_not_write(mcm, names, content):
    out = Path(tempfile.mkdtemp(dir="."))
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(content)
    status = mcm(f"{RUN} --out {out}").status
    assert (status, bool(list(out.glob("fits/part-2*")))) in (
        (0, True),
        (2, False),
    )  # Refused before training
    mcm(f"report {out}")
    mcm(f"status {out}")
    assert {(out / name).read_bytes() for name in names} == {content}


def test_a_file_in_the_place_of_a_folder_is_refused_before_training(refused):
    Path("scores").write_text("mine")
    assert "needs a folder" in refused(f"{RUN} --out .")
    assert [path.name for path in Path().iterdir()] == ["scores"]


def test_a_full_disk_gets_a_clear_error_and_damages_nothing(mcm, refused, monkeypatch):
    mcm(QUIET)
    before = sweeps.load("results")
    write_bytes = Path.write_bytes

    def fill_up(path, content):
        if path.parent.name != "fits":
            return write_bytes(path, content)
        write_bytes(path, bytes(content)[:50])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        status, _, err = mcm(f"{QUIET} -m knn")
    assert status == 2
    assert "No space left" in err
    pd.testing.assert_frame_equal(sweeps.load("results"), before)
    assert not list(Path("results").rglob("*.tmp"))
    assert "Trained 1 fits" in mcm(f"{QUIET} -m knn").out


def test_the_report_shows_all_runs_or_the_one_asked_for(mcm, refused):
    mcm(RUN)
    (first,) = Path("results/runs").iterdir()
    mcm(RUN.replace("-m ecod", "-m knn"))
    assert {"knn", "ecod"} <= {*report_table("table-01")}
    mcm("report results --run", first.stem)
    assert {"knn", "ecod"} & {*report_table("table-01")} == {"ecod"}
    assert first.stem in refused("report results --run nonsense")


@pytest.fixture
def bucket(monkeypatch):
    for name, value in outage.s3_settings().items():
        monkeypatch.setenv(name, value)
    with outage.s3_server():
        yield boto3.Session().resource("s3").Bucket("lab")


@pytest.mark.slow
def test_run_status_and_report_on_s3(mcm, refused, bucket):
    assert mcm(f"{RUN} --out s3://lab/one").status == 0
    assert "Trained 0 fits" in mcm(f"{RUN} --out s3://lab/one").out
    assert mcm("status s3://lab/one").status == 0
    bucket.Object("one/report/index.html").delete()
    assert mcm("report s3://lab/one").status == 0
    assert b"Table 1" in bucket.Object("one/report/index.html").get()["Body"].read()
    for part in bucket.objects.filter(Prefix="one/fits/part"):
        part.put(Body=b"cut")
    assert "Trained 2 fits" in mcm(f"{RUN} --out s3://lab/one").out
    assert len(sweeps.load("s3://lab/one")) == 2
    assert "bucket" in refused(f"{RUN} --out s3://absent/one")
    assert not list(Path().iterdir())
