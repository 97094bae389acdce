"""Submits examples/own-network as a Ray job on three hosts, watches it, stops it and submits it again.

    ../shared/bin/test-hosts 4 python benchmarks/job.py small|full|kubernetes [FOLDER]

small: a few short fits on Wine. A test runs this one, and checks what it leaves.
full: `tuning` and `compare.yaml` on Wine and Cardio, with six settings and 20 epochs.
kubernetes: the entrypoint of kubernetes/rayjob.yaml, with tiny networks, on the CUDA stand-in.
    Workers come once the job waits for them. The cluster is powered off half way, and a new one resumes.

The last two need Cardio in $MCM_DATA_DIR, and set their results beside those of a local run.
hosts.py explains the hosts and FOLDER.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from hosts import HEAD_FLAGS, NODE_FLAGS, ROOT, Hosts, stored
from ruamel.yaml import YAML

EXAMPLE = ROOT / "examples" / "own-network"
TRACKED = "--track tensorboard --name own-network"
TINY = "--set epochs=5 --set hidden=16 --set latent=8 --set n_masks=3"
SMALL = f"mcm run compare.yaml -d wine --seeds 42 -m sharp -m denoiser -m held.py:Held --no-report {TINY}"
SIX_SETTINGS = "--set lr=0.001,0.005,0.01 --set diversity_weight=1,20"
FULL = f"mcm run tuning compare.yaml -d wine -d cardio --seeds 42 {SIX_SETTINGS} --set epochs=20"
# A cluster's processors train in fp32, where this machine's may choose bf16.
AS_ON_A_CLUSTER = "--set precision=fp32"
# So that a short run cannot end before it is stopped
HELD = """
import os, time

class Held:
    def decision_function(self, X): return X[:, 0]
    def fit(self, X):
        while os.path.exists({signal!r}):
            time.sleep(0.1)
"""
_PATIENCE_SECONDS = 3_000


class Job:
    """One submission, from the head. Its log is what `ray job submit` prints."""

    def __init__(
        self, name: str, command: str, folder: Path, working_dir: Path | None = None, head: str = "host1"
    ) -> None:
        self.name = name
        self._head = head
        self._log = folder / f"{name}.log"
        flags = ["--submission-id", name, *(["--working-dir", str(working_dir)] if working_dir else [])]
        self._process = _start(["ray", "job", "submit", *flags, "--", *shlex.split(command)], head, self._log)

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if self._process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The job ended too early, or hangs:\n{self.log}")
            time.sleep(0.2)

    def out(self) -> Path:
        self.wait_until(lambda: "Results go to" in self.log)
        return Path(re.findall(r"Results go to (\S+)", self.log)[0])

    def stop(self) -> None:
        subprocess.run(["on", self._head, "ray", "job", "stop", self.name], check=True, capture_output=True)
        self._process.wait(_PATIENCE_SECONDS)

    def n_trained(self) -> int:
        """Once it has ended by itself."""
        if self._process.wait(_PATIENCE_SECONDS) != 0:
            sys.exit(f"The job failed:\n{self.log}")
        return int(re.findall(r"Trained (\d+) fits", self.log)[0])


def _start(command: list[str], host: str, log: Path) -> subprocess.Popen[bytes]:
    with log.open("w") as file:
        return subprocess.Popen(["on", host, *command], stdout=file, stderr=file, cwd="/")


def stop_and_resume(folder: Path, command: str, n_before_stop: int) -> None:
    """Leaves a copy of the job's store in `from-job`, and the logs beside it."""
    hosts = Hosts(folder, "--num-cpus=1 --num-gpus=0", takes_jobs=True)
    shutil.copytree(EXAMPLE, hosts.user_folder, dirs_exist_ok=True)
    signal = folder / "held"
    signal.touch()
    (hosts.user_folder / "held.py").write_text(HELD.format(signal=str(signal)))

    first = Job("first", f"{command} {TRACKED}", folder, hosts.user_folder)
    out = first.out()
    watch_log = folder / "watch.log"
    watch = _start(["mcm", "status", str(out), "--watch"], "host4", watch_log)
    first.wait_until(lambda: len(stored(out)) >= n_before_stop)
    first.wait_until(lambda: all(text in watch_log.read_text() for text in ("Best so far", "Training ")))
    first.stop()
    watch.wait(_PATIENCE_SECONDS)
    n_kept = len(stored(out))
    print(f"The job was stopped with {n_kept} fits stored in {out}.", flush=True)

    signal.unlink()
    second = Job("second", f"{command} {TRACKED}", folder, hosts.user_folder)
    print(f"Submitted again, it trained {second.n_trained()} fits.", flush=True)
    shutil.copytree(out, folder / "from-job")


def full(folder: Path) -> None:
    stop_and_resume(folder, FULL, n_before_stop=24)
    compare_with_local_run(folder / "from-job", f"{FULL} {AS_ON_A_CLUSTER}", folder / "user")


def kubernetes(folder: Path) -> None:
    study, out = shutil.copytree(EXAMPLE, folder / "study"), folder / "results"
    entrypoint = YAML(typ="safe").load(ROOT / "kubernetes" / "rayjob.yaml")["spec"]["entrypoint"]
    command = re.sub(r"--out \S+", f"--out {out}", f"{entrypoint} {SIX_SETTINGS} {TINY} {AS_ON_A_CLUSTER}")
    search_path = os.pathsep.join(filter(None, [str(ROOT / "tests/cuda/site"), os.environ.get("PYTHONPATH")]))

    def start_pod(host: str, flags: str) -> None:
        """A job without --working-dir starts in the folder that the head was started in."""
        words = ["start-ray", host, *flags.split(), *NODE_FLAGS.split()]
        environment = os.environ | {"PYTHONPATH": search_path}
        with (folder / "log").open("a") as log:
            subprocess.run(words, cwd=study, env=environment, stdout=log, stderr=log, check=True)

    def start_cluster(head: str, gpu_host: str, n_cpus: int) -> Job:
        start_pod(head, HEAD_FLAGS)
        job = Job(head, command, folder, head=head)
        job.wait_until(lambda: "no GPU yet" in job.log)
        start_pod(gpu_host, f"--address={head}:6379 --num-cpus={n_cpus} --num-gpus=1")
        return job

    first = start_cluster("host1", "host2", n_cpus=0)  # It cannot finish, as kNN gets no CPU.
    first.wait_until(lambda: len(stored(out)) >= 6)
    for host in ("host1", "host2"):
        subprocess.run(["power-off", host], check=True)
    print(f"The cluster was powered off with {len(stored(out))} fits stored.", flush=True)
    retry = start_cluster("host3", "host4", n_cpus=1)
    print(f"On a new cluster, the job trained {retry.n_trained()} fits.", flush=True)
    print(f"Fits by device: {stored(out)['device'].value_counts().to_dict()}")
    subprocess.run(["mcm", "status", str(out)], check=True)
    compare_with_local_run(out, command, study)


def compare_with_local_run(out: Path, command: str, folder: Path) -> None:
    local = folder / "local"
    arguments = [*shlex.split(command), "--out", str(local), "--executor", "inline", "--device", "cpu"]
    subprocess.run(arguments, cwd=folder, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    ours, theirs = (stored(store).set_index("key").sort_index() for store in (out, local))
    if not ours.index.equals(theirs.index) or set(ours["status"]) != {"ok"}:
        sys.exit(f"The job's {len(ours)} stored fits are not the {len(theirs)} sound ones of the local run.")
    largest = (ours[["auc_pr", "auc_roc"]] - theirs[["auc_pr", "auc_roc"]]).abs().max(axis=None)
    print(
        f"All {len(ours)} fits are stored once. An AUC differs from a local run's by at most {largest:.2g}."
    )
    print(f"The largest pack of each method: {ours.groupby('method')['pack_size'].max().to_dict()}")
    print(f"TensorBoard has {len(list(out.glob('track/tensorboard/**/*tfevents*')))} runs.")
    tables = [path.relative_to(local) for path in sorted(local.glob("report/tables/*.csv"))]
    differing = [table.name for table in tables if _table_text(out / table) != _table_text(local / table)]
    print(f"{len(tables) - len(differing)} of {len(tables)} tables are the same. Not these:", *differing)


def _table_text(path: Path) -> str:
    """Without the flag that only the local run may have, which each row's caption names."""
    return path.read_text().replace(" precision=fp32", "")


SCENARIOS: dict[str, Callable[[Path], None]] = {
    "small": lambda folder: stop_and_resume(folder, SMALL, n_before_stop=1),
    "full": full,
    "kubernetes": kubernetes,
}

if __name__ == "__main__":
    if len(sys.argv) > 2:
        SCENARIOS[sys.argv[1]](Path(sys.argv[2]).absolute())
    else:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            SCENARIOS[sys.argv[1]](Path(scratch))
