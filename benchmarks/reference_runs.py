"""The runs whose fits ship with the package. reference.py trains and ships them."""

from sweeps.studies.request import Request

UNAVAILABLE = {"census", "fraud"}
SMALLEST = ["breastw", "glass", "ionosphere", "pima", "wbc", "wine"]
TEN_SMALLEST = [*SMALLEST, "arrhythmia", "cardio", "cardiotocography", "thyroid"]
SMALLER = [*TEN_SMALLEST, "mammography", "optdigits", "pendigits", "satellite", "satimage-2"]

# `mcm reference` reports these. The page opens with the last one's subject.
# Where a study runs twice, the later run gives the paper's numbered tables, so the wider one comes later.
RUNS = [
    Request(["leaderboard"], datasets=["glass", "wine"], seeds=[42]),
    Request(["arena", "arena-dirty"]),
    Request(["published"], skip_missing=True),
    Request(["paper-small"]),
    Request(["ablation", "masking"], datasets=SMALLER, published_settings=True),
    Request(["contamination"], seeds=[42], published_settings=True),
    Request(["benchmark", "diversity-weight"], datasets=TEN_SMALLEST, seeds=[42], published_settings=True),
]

# These fill in the claims' untuned column. Their fits are shipped, and their records are not.
_DEFAULTS = {"lr": [0.001], "diversity_weight": [20]}
UNTUNED = [
    Request(["ablation", "masking"], datasets=SMALLEST, methods=["mcm"], seeds=[42], overrides=_DEFAULTS),
    Request(["contamination"], datasets=["breastw"], methods=["mcm"], seeds=[42], overrides=_DEFAULTS),
]
