"""Runs on three hosts, some of which fail. The driver is on host1, a head with no cores.

    ../shared/bin/test-hosts 3 python benchmarks/hosts.py faults|gpu [FOLDER]

faults: a detector of two files, a cable that is pulled and put back, and a host that is powered off.
gpu: `tuning` on the CUDA stand-in, with one host powered off, against the same study on this CPU.

The wrapper supplies the commands `on`, `start-ray`, `unplug`, `plug` and `power-off`. FOLDER keeps the
stores. It must be outside /tmp, since each host has its own.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

ROOT = Path(__file__).parents[1]
HEAD = "192.0.2.1:6379"
HEAD_FLAGS = "--head --num-cpus=0 --num-gpus=0 --no-monitor"
NODE_FLAGS = "--object-store-memory=100000000 --disable-usage-stats"
N_FITS = 8
_PATIENCE_SECONDS = 300

# A fit tells where it runs, and waits while a file holds its host, or that one fit on its host.
DETECTOR = """
import socket, time
from pathlib import Path
from helper import column_of

class Held:
    def __init__(self, column=0):
        self.column = column

    def fit(self, X):
        signals, host = Path({signals!r}), socket.gethostname()
        with open(signals / "started", "a") as log:
            print(host, self.column, file=log)
        while (signals / host).exists() or (signals / f"{{host}}-{{self.column}}").exists():
            time.sleep(0.1)

    def decision_function(self, X):
        return column_of(X, self.column)
"""
HELPER = "def column_of(X, column): return X[:, column]"
STUDY = f"""
datasets: [rows.npz]
seeds: [0]
methods:
  detector.py:Held: {{search: {{column: {list(range(N_FITS))}}}}}
"""
TUNING = "tuning -d wine -d wbc --seeds 42 --no-report"
FEWER_SETTINGS = (
    "--set lr=0.0005,0.001,0.005 --set diversity_weight=1,20 --set epochs=10 --set precision=fp32"
)


def stored(out: Path) -> pd.DataFrame:
    """The trained fits, straight from the files, where a fit stored twice would show."""
    parts = sorted(out.glob("fits/part-*"))
    return pd.read_parquet(parts, filters=[("method", "!=", "blend")]) if parts else pd.DataFrame()


class Hosts:
    """A Ray whose workers can see neither the user's files nor this project's code."""

    def __init__(self, folder: Path, worker_flags: str, *, takes_jobs: bool = False) -> None:
        self.user_folder = folder / "user"
        self.user_folder.mkdir()
        self._log = folder / "log"
        self._worker_flags = worker_flags
        self._start_ray("host1", f"{HEAD_FLAGS} --include-dashboard={takes_jobs}")
        for host in ("host2", "host3"):
            for hidden in (self.user_folder, ROOT / "mcm", ROOT / "sweeps"):
                self.do("on", host, "mount", "-t", "tmpfs", "none", hidden)
            self.join(host)

    def do(self, *command: object) -> None:
        with self._log.open("a") as log:
            subprocess.run(list(map(str, command)), cwd="/", stdout=log, stderr=log, check=True)

    def join(self, host: str) -> None:
        self._start_ray(host, f"--address={HEAD} {self._worker_flags}")

    def start_run(self, arguments: str) -> None:
        command = [
            "on",
            "host1",
            sys.executable,
            "-m",
            "sweeps",
            "run",
            *arguments.split(),
            "--address",
            HEAD,
        ]
        self._run = psutil.Popen(command, cwd=self.user_folder)

    @contextmanager
    def driver_paused(self) -> Iterator[None]:
        (driver,) = self._run.children()
        driver.suspend()
        yield
        driver.resume()
        self._run.resume()  # `on` stops whenever its command does.

    def seconds_until(self, condition: Callable[[], object]) -> float:
        started = time.monotonic()
        while not condition():
            if self._run.poll() is not None or time.monotonic() - started > _PATIENCE_SECONDS:
                sys.exit(f"The run ended too early, or hangs. Its status is {self._run.poll()}.")
            time.sleep(0.1)
        return time.monotonic() - started

    def stored_fits(self) -> pd.DataFrame:
        """Once the run has ended by itself."""
        status = self._run.wait(_PATIENCE_SECONDS)
        if status != 0:
            sys.exit(f"The run ended with status {status}.")
        return stored(self.user_folder / "results")

    def _start_ray(self, host: str, flags: str) -> None:
        self.do("start-ray", host, *flags.split(), *NODE_FLAGS.split())


def faults(folder: Path) -> None:
    """One fit meets both faults, so it is trained three times and must be stored once."""
    hosts = Hosts(folder, "--num-cpus=1 --num-gpus=0")
    signals = folder / "signals"
    signals.mkdir()
    for name in ("started", "host2", "host3"):
        (signals / name).touch()
    (hosts.user_folder / "detector.py").write_text(DETECTOR.format(signals=str(signals)))
    (hosts.user_folder / "helper.py").write_text(HELPER)
    (hosts.user_folder / "study.yaml").write_text(STUDY)
    # With this many rows, a fit's scores stay in its host's object store until the driver fetches them.
    labels = np.arange(40_000) < 400
    rows = np.random.default_rng(0).normal(size=(len(labels), N_FITS)) + np.outer(labels, range(N_FITS))
    np.savez(hosts.user_folder / "rows.npz", X=rows, y=labels.astype(int))

    def started_on(host: str) -> list[str]:
        lines = (signals / "started").read_text().splitlines()
        return [line.split()[1] for line in lines if line.startswith(host)]

    hosts.start_run("study.yaml --no-report")
    hosts.seconds_until(lambda: started_on("host2") and started_on("host3"))
    unlucky = started_on("host3")[0]
    hosts.do("unplug", "host3")
    (signals / "host3").unlink()  # It finishes the fit, and cannot say so.
    (signals / "host2").rename(signals / f"host2-{unlucky}")
    after_cable = hosts.seconds_until(lambda: unlucky in started_on("host2"))
    hosts.do("plug", "host3")
    n_started = len(started_on("host3"))
    hosts.join("host3")

    # The worst moment: the driver has been told of the result, but has not fetched it.
    with hosts.driver_paused():
        (signals / f"host2-{unlucky}").unlink()
        time.sleep(2)
        hosts.do("power-off", "host2")
    after_power = hosts.seconds_until(lambda: unlucky in started_on("host3")[n_started:])

    fits = hosts.stored_fits()
    n_sound = fits.loc[fits["status"] == "ok", "key"].nunique()
    print(f"{n_sound} of {N_FITS} fits are sound, in {len(fits)} stored rows.")
    print(
        f"A lost fit ran again {after_cable:.0f} s after the cable, and {after_power:.0f} s after the power."
    )


def gpu(folder: Path) -> None:
    plain_environment = dict(os.environ)
    site = str(ROOT / "tests" / "cuda" / "site")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
    hosts = Hosts(folder, "--num-cpus=0 --num-gpus=1")
    hosts.start_run(f"{TUNING} {FEWER_SETTINGS} --device cuda --packs-per-gpu 1")

    def is_training(host: str) -> bool:
        return (
            subprocess.run(["on", host, "pgrep", "-f", r"^ray::.*\.train"], capture_output=True).stdout != b""
        )

    hosts.seconds_until(lambda: is_training("host2"))
    time.sleep(5)  # Into its pack
    print(f"host2 is powered off while it is {'training' if is_training('host2') else 'idle'}.", flush=True)
    hosts.do("power-off", "host2")
    on_gpu = hosts.stored_fits().set_index("key")

    arguments = f"run {TUNING} {FEWER_SETTINGS} --device cpu --executor inline".split()
    subprocess.run(
        [sys.executable, "-m", "sweeps", *arguments], cwd=folder, env=plain_environment, check=True
    )
    on_cpu = stored(folder / "results").set_index("key")
    n_sound = ((on_gpu["status"] == "ok") & (on_gpu["device"] == "cuda")).sum()
    print(f"{n_sound} of {len(on_cpu)} fits are sound and from a GPU, in {len(on_gpu)} stored rows.")
    for metric in ("auc_roc", "auc_pr"):
        largest = (on_gpu[metric] - on_cpu[metric]).abs().max(skipna=False)
        print(f"{metric} differs from the CPU's by at most {largest:.2g}.")


if __name__ == "__main__":
    scenario = {"faults": faults, "gpu": gpu}[sys.argv[1]]
    if len(sys.argv) > 2:
        scenario(Path(sys.argv[2]).absolute())
    else:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            scenario(Path(scratch))
