"""The runs whose fits ship with the package. reference.py trains and ships them."""

from typing import NamedTuple

from sweeps.studies.request import Request


class Run(NamedTuple):
    request: Request
    # It may be unfinished. Its datasets are trained in their order, and it is recorded on the complete ones.
    grows: bool = False


# Cheapest first
SMALLEST = ["breastw", "glass", "ionosphere", "pima", "wbc", "wine"]
TEN_SMALLEST = [*SMALLEST, "arrhythmia", "cardio", "cardiotocography", "thyroid"]
SMALLER = [*TEN_SMALLEST, "mammography", "optdigits", "pendigits", "satellite", "satimage-2"]
LARGEST = ["fraud", "census"]
ALL = [*SMALLER, "shuttle", "campaign", "nslkdd", *LARGEST]

# `mcm reference` reports these.
# Where a study runs twice, the later run gives the paper's numbered tables, so the wider one comes later.
# A run with one seed comes before one with three, to which it adds its other datasets.
RUNS = [
    Run(Request(["leaderboard"], datasets=["glass", "wine"], seeds=[42])),
    Run(Request(["arena", "arena-dirty"])),
    Run(Request(["paper-small"])),
    Run(Request(["ablation", "masking"], datasets=SMALLER, published_settings=True)),
    Run(Request(["contamination"], seeds=[42], published_settings=True)),
    Run(Request(["anomaly-types"], seeds=[42])),
    Run(Request(["diversity-weight"], datasets=TEN_SMALLEST, seeds=[42], published_settings=True)),
    Run(Request(["benchmark"], datasets=ALL, seeds=[42], published_settings=True), grows=True),
    Run(Request(["benchmark"], datasets=SMALLER, published_settings=True), grows=True),
    Run(Request(["benchmark-stated"], datasets=SMALLER, seeds=[42]), grows=True),
    Run(Request(["published"], datasets=LARGEST, seeds=[42]), grows=True),
    Run(Request(["published"], datasets=[name for name in ALL if name not in LARGEST]), grows=True),
]

# These fill in the claims' untuned column. Their fits are shipped, and their records are not.
_DEFAULTS = {"lr": [0.001], "diversity_weight": [20]}
UNTUNED = [
    Request(["ablation", "masking"], datasets=SMALLEST, methods=["mcm"], seeds=[42], overrides=_DEFAULTS),
    Request(["contamination"], datasets=["breastw"], methods=["mcm"], seeds=[42], overrides=_DEFAULTS),
]
