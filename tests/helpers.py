import socket
import time
from pathlib import Path

import numpy as np
import pandas as pd

import sweeps

FIXTURES = Path(__file__).parent / "fixtures"
TINY = {"epochs": 2, "hidden": 16, "latent": 8, "n_masks": 3, "precision": "fp32"}
TINY_FLAGS = " ".join(f"--set {name}={value}" for name, value in TINY.items())


def run_inline(*studies, **options):
    return sweeps.run(*studies, executor="inline", device="cpu", **options)


def train_inline(*studies, **options):
    """For a test that reads no report."""
    return run_inline(*studies, no_report=True, **options)


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def report_table(name, out="results"):
    return pd.read_csv(f"{out}/report/tables/{name}.csv", index_col=0)


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def orders(n_rows, seed=0):
    """A table with every kind of column, in which the numbers depend on each other."""
    generator = np.random.default_rng(seed)
    size = generator.normal(size=n_rows)

    def follower(centre, spread):
        return (centre + spread * (size + 0.15 * generator.normal(size=n_rows))).round(2)

    return pd.DataFrame(
        {
            "order": [f"A-{number:04}" for number in range(n_rows)],
            "weight": follower(50, 8),
            "price": follower(2_000, 300),
            "length": follower(-3, 0.5),
            "width": follower(12, 2),
            "region": generator.choice(["north", "süd", "east"], n_rows),
            "express": generator.random(n_rows) < 0.4,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(300, size=n_rows), "D"),
        }
    )
