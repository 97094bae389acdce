"""Hosts with their own addresses, processes and files. Scripts in benchmarks/ stage the events."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import job
import pandas as pd
import pytest
from helpers import train_inline

ROOT = Path(__file__).parents[2]
TEST_HOSTS = ROOT.parent / "shared" / "bin" / "test-hosts"
# So that Ray gives a silent host up after seconds
IMPATIENT = {
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "3000",
    "RAY_health_check_failure_threshold": "3",
}
# So that it starts no workers ahead of need
FRUGAL = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


pytestmark = pytest.mark.ray


@pytest.fixture
def folder():
    if not (TEST_HOSTS.exists() and shutil.which("ip") and os.geteuid() == 0):
        pytest.skip("needs ../shared/bin/test-hosts, iproute2 and root")
    if any(place.resolve().is_relative_to("/tmp") for place in (ROOT, Path(sys.prefix))):
        pytest.skip("the hosts have their own /tmp, so they cannot see a checkout or a Python in ours")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:  # Each host has its own /tmp.
        yield Path(name)


def on_hosts(n_hosts, script, scenario, folder, settings):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [TEST_HOSTS, str(n_hosts), sys.executable, ROOT / "benchmarks" / script, scenario, folder],
        env=os.environ | settings | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr + (folder / "log").read_text()


def numbers(fits):
    return sorted(fits[["key", "status", "auc_roc", "auc_pr"]].to_numpy().tolist())


def test_a_pulled_cable_and_a_host_powered_off_lose_no_fit_and_store_none_twice(folder):
    on_hosts(3, "hosts.py", "faults", folder, IMPATIENT | FRUGAL)
    stored = pd.read_parquet(folder / "user/results/fits")
    train_inline(folder / "user/study.yaml")
    assert numbers(stored) == numbers(pd.read_parquet("results/fits"))  # The blends too
    assert stored["auc_roc"].nunique() > 4


def test_a_job_that_is_watched_stopped_and_submitted_again_gives_the_numbers_of_a_local_run(
    folder, mcm, monkeypatch
):
    on_hosts(4, "job.py", "small", folder, FRUGAL)
    first, second, watched = ((folder / f"{name}.log").read_text() for name in ("first", "second", "watch"))
    assert re.search(r"Results go to /\S+/mcm-results/results on host1", first)
    assert len(re.findall(r"\d/9 fits", first)) > 1
    assert 0 < int(re.search(r"Trained (\d) fits", second)[1]) < 9
    while_going, _, after_stop = watched.rpartition("running on host1")
    assert re.search(r"Training .* on wine", watched)
    assert "again" not in while_going
    assert "No run is going" in after_stop

    stored = pd.read_parquet(folder / "from-job/fits")
    trained = stored[stored["method"] != "blend"]
    assert trained.loc[trained["method"] != "held.py:Held", "pack_size"].min() > 1
    assert len(list(folder.glob("from-job/track/tensorboard/**/*tfevents*"))) == len(trained)
    monkeypatch.chdir(folder / "user")
    assert mcm(f"{job.SMALL.removeprefix('mcm')} {job.AS_ON_A_CLUSTER} --executor inline").status == 0
    assert numbers(stored) == numbers(pd.read_parquet("results/fits"))
