"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def run_mcm(*arguments: object, **environment: str) -> tuple[float, float]:
    """Run the command line. Returns its seconds and its own peak memory in GiB."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "sweeps", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    peak_kib = 0
    # Not getrusage, whose peak a child inherits from the process that started it.
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            peak_kib = int(line.split()[1]) if line.startswith("VmHWM") else peak_kib
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"{' '.join(command)} ended with status {process.returncode}")
    return time.perf_counter() - started, peak_kib / 2**20


def random_table(n_rows: int, n_features: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n_rows, n_features))
