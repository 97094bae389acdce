import re

import pytest


@pytest.mark.parametrize(
    ("choice", "low", "high"),
    [
        ("-d census -m norm", 4, 5),  # Measured: 4.5 GiB
        ("-d wine -m norm", 0.3, 0.6),
        ("-d internetads -m mcm", 2, 4),  # The mask networks
    ],
)
def test_a_dry_run_gives_the_peak_memory(mcm, choice, low, high):
    out = mcm(f"run tuning {choice} --seeds 0 --executor inline --dry-run").out
    assert low < float(re.search(r"Peak memory: about ([\d.]+) GiB", out)[1]) < high
