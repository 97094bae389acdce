"""slurm.sh under a real slurmd. Scripts that note their arguments take the places of `ray` and `mcm`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write

ROOT = Path(__file__).parents[2]
LOOPBACK_ONLY = ROOT.parent / "shared" / "bin" / "loopback-only"
OWN_PROCESSES = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]

RAY = f"""#!{sys.executable} -S
import os, signal, socket, sys
with open("ray-starts", "a") as starts:
    print(os.environ["SLURM_STEP_ID"], os.environ["RAY_TMPDIR"], *sys.argv[1:], file=starts)
with socket.create_server(("127.0.0.1", int(os.environ["HEAD_PORT"]))):
    signal.pause()
"""
# It is interrupted in its first run, and finishes in its second.
MCM = """#!/bin/bash
[[ -e interrupted ]] && exit 0
trap 'touch interrupted; exit 130' TERM
touch training
while :; do sleep 0.2; done
"""
# SLURM 22.05 numbers a requeued job's steps from 0 again. This uses up that number, as if they went on.
EARLIER_STEP = """
if [[ $SLURM_RESTART_COUNT && ! -e earlier-step ]]; then
    touch earlier-step
    srun true
fi
"""
SCENARIO = """
set -e
export BASH_ENV=$PWD/earlier-step.sh
state() { squeue --noheader --states=all --jobs="$job" --format=%T; }
job=$(sbatch --parsable --mem 4G --output log "$0" quickstart)
until [[ -e training ]]; do sleep 0.5; done
scancel --batch --signal=USR1 "$job"  # As two minutes before the time limit
until [[ $(state) == PENDING ]]; do sleep 0.5; done
scontrol update JobId="$job" StartTime=now
until [[ $(state) =~ COMPLETED|FAILED ]]; do sleep 0.5; done
state
cat log >&2
"""


@pytest.mark.slow
def test_a_requeued_job_ends_by_itself_and_its_ray_keeps_to_the_jobs_cores_and_memory(tmp_path):
    if not (shutil.which("slurmd") and shutil.which("slurmctld") and LOOPBACK_ONLY.exists()):
        pytest.skip("needs SLURM's daemons, and ../shared/bin/loopback-only to confine them")
    if subprocess.run([LOOPBACK_ONLY, *OWN_PROCESSES, "ip", "link"], capture_output=True).returncode:
        pytest.skip("needs iproute2 and the right to make namespaces")
    Path(write("ray", RAY)).chmod(0o755)
    Path(write("mcm", MCM)).chmod(0o755)
    write("earlier-step.sh", EARLIER_STEP)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    site = Path(__file__).with_name("slurm_site.sh")
    done = subprocess.run(
        [LOOPBACK_ONLY, *OWN_PROCESSES, "timeout", "400", site, "bash", "-c", SCENARIO, ROOT / "slurm.sh"],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["COMPLETED"], done.stderr

    starts = Path("ray-starts").read_text().splitlines()
    assert [start.split()[0] for start in starts] == ["0", "1"]  # The steps' numbers
    for start in starts:
        flags = dict(re.findall(r"--([\w-]+)=(\d+)", start))
        assert flags["num-cpus"] == "8"
        assert 3 * 2**30 < int(flags["memory"]) + int(flags["object-store-memory"]) < 4 * 2**30
        assert not Path(start.split()[1]).exists()
