"""Three hosts with their own addresses, processes and files. benchmarks/hosts.py stages the faults."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from helpers import run_inline

ROOT = Path(__file__).parents[2]
TEST_HOSTS = ROOT.parent / "shared" / "bin" / "test-hosts"
# So that Ray gives a silent host up after seconds, and starts no workers ahead of need
IMPATIENT = {
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "3000",
    "RAY_health_check_failure_threshold": "3",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}


@pytest.mark.ray
def test_a_pulled_cable_and_a_host_powered_off_lose_no_fit_and_store_none_twice():
    if not (TEST_HOSTS.exists() and shutil.which("ip") and os.geteuid() == 0):
        pytest.skip("needs ../shared/bin/test-hosts, iproute2 and root")
    if any(folder.resolve().is_relative_to("/tmp") for folder in (ROOT, Path(sys.prefix))):
        pytest.skip("the hosts have their own /tmp, so they cannot see a checkout or a Python in ours")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # Each host has its own /tmp.
        done = subprocess.run(
            [TEST_HOSTS, "3", sys.executable, ROOT / "benchmarks" / "hosts.py", "faults", folder],
            env=os.environ | IMPATIENT | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr + Path(folder, "log").read_text()
        stored = pd.read_parquet(f"{folder}/user/results/fits")
        undisturbed = run_inline(f"{folder}/user/study.yaml", no_report=True)
    numbers = ["key", "status", "auc_roc", "auc_pr"]
    assert sorted(stored[numbers].to_numpy().tolist()) == sorted(undisturbed[numbers].to_numpy().tolist())
    assert stored["auc_roc"].nunique() > 4
