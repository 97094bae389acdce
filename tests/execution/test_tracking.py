"""--track, read back as the trackers' own programs read it."""

import json
import signal
import struct
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import TINY, train_inline, write
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData

from sweeps.execution import inline
from sweeps.execution.tracking.tensorboard import TensorBoard

STUDY = """
datasets: wine
seeds: 0
methods:
  mcm: {search: {lr: [0.001, 0.01]}}
  ../near: {method: knn}
"""
NEEDS_A_KEY = """
class D:
    def __init__(self, api_key=""): pass
    def fit(self, X): pass
    def decision_function(self, X): return X[:, 0]
"""
LOGGED = {"val/loss (%)": {"steps": [0, 5], "values": [0.5, 0.25]}}


def events(file):
    """Each record has its length, that length's checksum, its bytes and their checksum."""
    content = file.read_bytes()
    while content:
        (length,) = struct.unpack("<Q", content[:8])
        yield Event.FromString(content[12 : 12 + length])
        content = content[16 + length :]


def tensorboard_runs():
    runs = []
    for file in Path("results/track/tensorboard").rglob("*tfevents*"):
        params, series = {}, {}
        for event in events(file):
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    series.setdefault(value.tag, []).append((event.step, value.simple_value))
                else:
                    start = HParamsPluginData.FromString(
                        value.metadata.plugin_data.content
                    ).session_start_info
                    params |= {
                        name: str(getattr(v, v.WhichOneof("kind"))) for name, v in start.hparams.items()
                    }
        runs.append((params, series))
    return runs


def mlflow_runs(uri=None, experiment="mcm-sweeps"):
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{Path.cwd()}/results/track/mlflow.db")
    runs = []
    for run in client.search_runs([client.get_experiment_by_name(experiment).experiment_id]):
        histories = {name: client.get_metric_history(run.info.run_id, name) for name in run.data.metrics}
        series = {name: sorted((m.step, m.value) for m in history) for name, history in histories.items()}
        runs.append((run.data.params, series))
    return runs


def change_knn(monkeypatch, **changes):
    run_pack = inline.run_pack

    def changed(*arguments):
        for update in run_pack(*arguments):
            results = update.delivery.results
            results[:] = [replace(one, **changes) if one.method == "knn" else one for one in results]
            yield update

    monkeypatch.setattr(inline, "run_pack", changed)


@pytest.mark.slow
@pytest.mark.parametrize(("tracker", "read"), [("tensorboard", tensorboard_runs), ("mlflow", mlflow_runs)])
def test_each_fit_is_one_run_with_its_numbers_also_after_a_failure_and_a_resume(tracker, read, monkeypatch):
    study = write("s.yaml", STUDY)
    train_inline(study, methods="mcm", set=TINY | {"lr": 0.001})  # Before anything was tracked
    with monkeypatch.context() as patch:
        change_knn(patch, status="failed", error="bad luck", auc_pr=None)
        train_inline(study, set=TINY, track=tracker)
    assert sorted(params["status"] for params, _ in read()) == ["failed", "ok", "ok"]
    change_knn(monkeypatch, logged=json.dumps(LOGGED))
    for _ in range(2):
        fits = train_inline(study, set=TINY, track=tracker, name="second").set_index("key")

    runs = read()
    assert sorted(params["key"] for params, _ in runs) == sorted(fits.index)
    for params, series in runs:
        fit = fits.loc[params["key"]]
        assert (params["dataset"], params["status"]) == ("wine", "ok")
        assert series["auc_pr"] == [(0, pytest.approx(fit["auc_pr"]))]
        if fit["method"] == "mcm":
            assert float(params["lr"]) == fit["lr"]
            assert series["train/loss"] == list(zip(fit["loss_epochs"], fit["losses"], strict=True))
        else:
            assert (params["entry"], params["run_name"]) == ("../near", "second")
            (curve,) = (points for name, points in series.items() if name.startswith("train/val/loss"))
            assert curve == [(0, 0.5), (5, 0.25)]


@pytest.mark.slow
def test_mlflow_goes_by_its_own_variables(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{Path.cwd()}/lab")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")  # A new database takes seconds.
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "ours")
    train_inline(write("s.yaml", "datasets: wine\nseeds: 0\nmethods: [norm]"), track="mlflow")
    assert len(mlflow_runs(f"{Path.cwd()}/lab", "ours")) == 1
    assert not Path("results/track").exists()


def test_a_tracker_that_fails_costs_no_fit_and_gets_them_at_the_end(monkeypatch, capsys):
    add = TensorBoard.add

    def fail_once(tracker, run):
        monkeypatch.setattr(TensorBoard, "add", add)
        raise RuntimeError("down")

    monkeypatch.setattr(TensorBoard, "add", fail_once)
    fits = train_inline(
        write("s.yaml", "datasets: wine\nseeds: [0, 1]\nmethods: [norm]"), track="tensorboard"
    )
    assert "--track tensorboard has failed (RuntimeError: down)" in capsys.readouterr().err
    assert len(tensorboard_runs()) == len(fits) == 2


def test_no_file_of_a_tracker_and_no_line_of_an_interrupted_run_holds_a_secret(mcm, monkeypatch):
    write("d.py", NEEDS_A_KEY)
    line = "run quickstart -d wine --seeds 0 -m d.py:D --set D.api_key=hunter2x --executor inline --no-report"
    assert mcm(f"{line} --track tensorboard").status == 0
    ((params, _),) = tensorboard_runs()
    assert params["api_key"].startswith("<hidden")
    for path in Path("results").rglob("*"):
        assert b"hunter2x" not in bytes(path) + (path.read_bytes() if path.is_file() else b"")

    monkeypatch.setattr(inline, "run_inline", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    status, _, said = mcm(f"{line} --out other")
    assert (status, "D.api_key=<hidden" in said, "hunter2x" in said) == (130, True, False)


def test_an_unknown_tracker_is_refused(refused):
    assert "tensorboard" in refused("run quickstart --track tensorbord")
