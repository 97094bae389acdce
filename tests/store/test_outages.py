"""A store that fails for a while. benchmarks/outage.py does the same for five minutes."""

import re
import shutil
import signal
import tempfile
from pathlib import Path

import outage
import pandas as pd
import pytest
from helpers import train_inline, wait_until, write

import sweeps
from mcm import InputError
from sweeps.execution import inline
from sweeps.store import location, patience, writer
from sweeps.store.patience import Patience

STUDY = "datasets: wine\nseeds: 0\nmethods: {knn: {search: {n_neighbors: [1, 2, 3]}}}"


@pytest.fixture(autouse=True)
def quick_clocks(monkeypatch, tmp_path):
    monkeypatch.setattr(writer, "_SECONDS_PER_PART", 0.05)
    monkeypatch.setattr(patience, "_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def after_each_fit(monkeypatch, *actions):
    run_pack, waiting = inline.run_pack, list(actions)

    def interleaved(*arguments):
        for update in run_pack(*arguments):
            yield update
            if update.delivery.results and waiting:
                waiting.pop(0)()

    monkeypatch.setattr(inline, "run_pack", interleaved)


@pytest.mark.slow
def test_a_paused_s3_server_costs_no_fit_and_holds_none_up(monkeypatch):
    for name, value in outage.s3_settings().items():
        monkeypatch.setenv(name, value)
    complaints = []
    monkeypatch.setattr(Patience, "_tell", lambda self, error, seconds_left: complaints.append(seconds_left))
    with outage.s3_server() as server:

        def resume_once_arrow_has_given_up():
            wait_until(lambda: complaints)
            server.send_signal(signal.SIGCONT)

        steps = (lambda: server.send_signal(signal.SIGSTOP), lambda: None, resume_once_arrow_has_given_up)
        after_each_fit(monkeypatch, *steps)
        train_inline(write("s.yaml", STUDY), out="s3://lab/one")
        stored = pd.read_parquet("s3://lab/one/fits")
        assert stored["method"].tolist() == ["knn"] * 3 + ["blend"] * 2
        assert set(stored["status"]) == {"ok"}
    assert complaints[0] > 300


def block_scores():
    shutil.rmtree("results/scores", ignore_errors=True)
    Path("results/scores").touch()


def test_a_write_that_fails_once_is_tried_again(monkeypatch):
    monkeypatch.setattr(Patience, "_tell", lambda *_, **__: Path("results/scores").unlink())
    monkeypatch.setattr(writer, "_SECONDS_PER_PART", 60)
    after_each_fit(monkeypatch, block_scores)
    assert train_inline(write("s.yaml", STUDY))["status"].tolist() == ["ok"] * 3


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(("seconds", "last_step"), [(0.1, lambda: None), (3_600, interrupt)])
def test_fits_that_the_store_never_takes_are_put_aside_also_at_ctrl_c(monkeypatch, seconds, last_step):
    monkeypatch.setattr(location, "_LOCAL_OUTAGE_SECONDS", seconds)
    monkeypatch.setattr(writer, "_SECONDS_PER_PART", 60)
    after_each_fit(monkeypatch, block_scores, lambda: None, last_step)
    with pytest.raises(InputError, match=r"could not be stored \(3\)") as refusal:
        train_inline(write("s.yaml", STUDY))
    Path("results/scores").unlink()
    shutil.copytree(re.search(r"are in (\S+)\. Copy", str(refusal.value))[1], "results", dirs_exist_ok=True)
    assert sweeps.results("results")["status"].tolist() == ["ok"]
    assert [len(sweeps.load_scores("results", key)) > 0 for key in sweeps.load("results")["key"]] == [
        True
    ] * 3
