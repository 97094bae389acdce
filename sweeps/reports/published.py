"""The paper's printed cells (Yin et al., 2024), and what is known to be doubtful about them."""

import csv
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from sweeps.store.records import Cell

CLASSICAL = ("iforest", "lof", "ocsvm", "ecod")
DEEP = ("deepsvdd", "dagmm", "goad", "neutralad", "icl")
_CONFIRMED_CLASSICAL = ("wine", "cardiotocography", "optdigits", "pendigits")

# Table 16: milliseconds on a V100 for training and for testing, by the number of features.
LATENCY_MS = {
    10: (8.49, 3.58),
    50: (8.91, 4.06),
    100: (9.55, 4.44),
    500: (17.69, 12.94),
    1_000: (29.21, 26.96),
    5_000: (224.12, 211.43),
    10_000: (785.98, 755.69),
}
THYROID_SHARES = {"TSH": 0.16, "T3": 0.43, "TT4": 0.01, "T4U": 0.09, "FTI": 0.11, "TBG": 0.09}


class Printed(NamedTuple):
    table: int
    value: float


@cache
def _cells() -> dict[tuple[str, str, str, str], Printed]:
    rows = csv.DictReader(files("sweeps.reports").joinpath("published.csv").read_text("utf-8").splitlines())
    return {
        (r["study"], r["dataset"], r["column"], r["metric"]): Printed(int(r["table"]), float(r["value"]))
        for r in rows
    }


def printed(study: str, cell: Cell, metric: str) -> Printed | None:
    dataset = "-".join(filter(None, [cell.dataset, cell.anomaly_type]))
    return _cells().get((study, dataset, cell.column, metric))


def doubt(study: str, cell: Cell) -> str:
    if cell.anomaly_type == "dependency":
        return "seems to rest on 2 anomalies"
    if study == "structure" and cell.dataset in ("pima", "pendigits") and cell.column != "mcm":
        return "Pima and Pendigits look swapped"
    if cell.dataset == "nslkdd":
        return "the authors' file is not public"
    if study == "benchmark" and cell.column in CLASSICAL and cell.dataset not in _CONFIRMED_CLASSICAL:
        return "classical columns may be displaced"
    return "scaling unknown" if cell.column in DEEP else ""
