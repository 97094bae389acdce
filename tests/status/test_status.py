"""`mcm status` on runs that are going, killed and done. test_job.py does the same across hosts."""

import re
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import train_inline, wait_until, write

import sweeps
from sweeps.execution import inline, pulse, showing
from sweeps.execution.preparation import Preparation
from sweeps.execution.progress import Progress
from sweeps.execution.results import identified
from sweeps.status import watching
from sweeps.store import heartbeat, writer
from sweeps.store.heartbeat import Activity, Beat, read_beats, write_beat
from sweeps.store.schema import Delivery, results_of
from sweeps.store.store import Store
from sweeps.studies.request import Request

STUDY = """
datasets: wine
seeds: 0
methods: {near: {method: knn, search: {n_neighbors: [1, 2, 30]}}}
"""


@pytest.fixture(autouse=True)
def quick_clocks(monkeypatch):
    for module in (pulse, heartbeat):
        monkeypatch.setattr(module, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(writer, "_SECONDS_PER_PART", 0.05)
    monkeypatch.setattr(watching, "_LOOK_SECONDS", 0.05)
    monkeypatch.setattr(showing, "_LEAST_LINE_SECONDS", 0.05)


@pytest.fixture
def held_run(monkeypatch):
    """A run in a thread, which stays in its second fit until the event is set."""
    may_go_on = threading.Event()
    run_pack = inline.run_pack

    def held(*arguments):
        for update in run_pack(*arguments):
            yield update
            if update.delivery.results:
                may_go_on.wait(120)

    monkeypatch.setattr(inline, "run_pack", held)
    monkeypatch.setattr("sweeps.execution.progress.Progress._price", lambda progress, fit: 600)
    thread = threading.Thread(target=train_inline, args=[write("s.yaml", STUDY)], kwargs={"name": "[b]first"})
    thread.start()
    location = Store("results").location
    wait_until(lambda: any(beat.activity.n_done for beat in read_beats(location)[0]))
    wait_until(lambda: list(Path("results").glob("fits/part-*")))
    yield may_go_on, thread
    may_go_on.set()
    thread.join()


def test_a_live_run_shows_what_trains_and_its_best_so_far_and_is_watched_to_its_end(mcm, held_run, capsys):
    wait_until(lambda: re.search(r"1/3 fits, .*left.* Training near on wine", capsys.readouterr().err))
    status, said, _ = mcm("status results")
    assert status == 1
    assert re.search(r"\[b\]first +running on", said)
    assert re.search(r"1/3 fits, about [\d.]+ (s|min) left. Training near on wine \(2 fits", said)
    assert "again" not in said
    assert re.search(rf"near +1/3 +{sweeps.load('results')['auc_pr'].item():.4f}", said)

    may_go_on, thread = held_run
    threading.Timer(0.5, may_go_on.set).start()
    status, said, _ = mcm("status results --watch")
    thread.join()
    assert status == 0
    assert "running on" in said
    assert re.search(r"\[b\]first +ended", said)
    assert not list(Path("results/live").iterdir())


def stopped_half_way():
    train_inline(write("s.yaml", STUDY))
    for part in Path("results/fits").iterdir():
        part.unlink()
    store = Store("results")
    return store, store.read().runs[0].id


def test_a_run_that_was_killed_on_this_machine_is_dead_at_once(mcm):
    store, run = stopped_half_way()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as driver:
        write_beat(store.location, Beat(run, Activity(), pid=driver.pid, written_at=time.time() + 2))
        assert "running on" in mcm("status results").out
        write_beat(store.location, Beat(run, Activity(), pid=driver.pid, written_at=time.time() - 60))
        assert "killed on" in mcm("status results").out  # Its id has gone to a newer process.
        write_beat(store.location, Beat(run, Activity(), pid=driver.pid, written_at=time.time() + 2))
        driver.kill()
    said = mcm("status results").out
    assert "killed on" in said
    assert "Run the same command again" in said


def test_a_run_on_another_machine_lives_while_it_beats_even_if_its_clock_is_wrong(mcm):
    store, run = stopped_half_way()

    def beat(seconds_ago):
        moment = time.time() - seconds_ago
        write_beat(store.location, Beat(run, Activity(1, 4, 7_200), "far", "elsewhere", written_at=moment))

    beat(5)
    assert re.search(r"running on far\s+1/4 fits, about 2.0 h left", mcm("status results").out)
    beat(120)
    assert "killed on far, last seen 2.0 min ago" in mcm("status results").out
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(heartbeat.time, "sleep", lambda seconds: beat(119))
        assert "running on far" in mcm("status results").out


def test_a_watch_gives_a_run_time_to_start_and_then_says_what_is_wrong(mcm, monkeypatch):
    monkeypatch.setattr(watching, "_START_SECONDS", 0.2)
    status, said, error = mcm("status nowhere --watch")
    assert (status, "Waiting up to" in said, "holds no results" in error) == (2, True, True)
    stopped_half_way()
    assert mcm("status results --watch").status == 1


def test_a_failed_fit_shows_the_end_of_what_it_printed_and_with_its_traceback_all_of_it(mcm):
    first = results_of(train_inline(write("s.yaml", STUDY)))[0]
    store, _ = stopped_half_way()
    printed = "".join(f"epoch {epoch} [red]\n" for epoch in range(20))
    failure = {"status": "failed", "error": "E", "traceback": "File d.py", "auc_pr": None, "printed": printed}
    store.add(Delivery([replace(first, **failure)]))
    brief, whole = mcm("status results").out, mcm("status results --traceback").out
    assert "epoch 19 [red]" in brief
    assert "epoch 0 " not in brief
    assert re.search(r"File d.py\nIt printed:\n +epoch 0 ", whole)


def test_the_best_so_far_is_what_the_rule_picks_and_not_the_best_on_the_test_rows(mcm):
    first, second, _ = results_of(train_inline(write("s.yaml", STUDY)))
    store, _ = stopped_half_way()
    store.add(Delivery([replace(first, auc_pr=0.9, probe_auc=0.5, shipped=True)]))
    assert re.search(r"near +1/3 +0.9000", mcm("status results").out)
    store.add(Delivery([replace(second, auc_pr=0.4, probe_auc=0.6, shipped=True)]))
    assert re.search(r"near +2/3 +0.4000", mcm("status results").out)


@pytest.mark.parametrize("slowness", [1, 3])
def test_the_time_left_starts_from_the_estimates_and_follows_the_real_speed(monkeypatch, slowness):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("sweeps.execution.progress.time", clock)
    monkeypatch.setattr(Progress, "_price", lambda progress, fit: 100)
    now = 0
    dispatcher = SimpleNamespace(began_at=0, training={})
    ready = Preparation(Request(["tuning"], datasets=["wine"], seeds=[0], executor="inline"), print)
    plan = ready.planner(ready.hardware()).plan
    progress = Progress(plan, ready.time_model("cpu"), set(), dispatcher)
    assert progress.activity().seconds_left == pytest.approx(3_600)
    now = 1_800 * slowness
    progress.count([identified(fit, "ok") for fit in list(plan.fits.values())[:18]])
    assert progress.activity().seconds_left == pytest.approx(1_800 * slowness, rel=0.03)
