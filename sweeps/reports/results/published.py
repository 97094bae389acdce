"""Printed cells: the MCM paper's (Yin et al., 2024), or those that a study's `report:` block lists."""

import csv
import math
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from sweeps.store.records import Cell
from sweeps.studies.report_block import PUBLISHED_SETS, Report

MAIN_TABLES = Report(published=PUBLISHED_SETS[0])  # Tables 1 and 5


class Printed(NamedTuple):
    value: float
    table: int | None = None
    doubt: str = ""  # What is known to be doubtful about it


@cache
def _papers_cells() -> dict[tuple[str, ...], Printed]:
    rows = csv.DictReader(files(__package__).joinpath("published.csv").read_text("utf-8").splitlines())
    return {
        (r["study"], r["metric"], r["column"], r["dataset"]): Printed(
            float(r["value"]), int(r["table"]), r["doubt"]
        )
        for r in rows
    }


def printed(block: Report, metric: str, column: str, dataset: str) -> Printed | None:
    if isinstance(block.published, str):
        return _papers_cells().get((block.published, metric, column, dataset))
    value = (block.published or {}).get(metric, {}).get(column, {}).get(dataset)
    return None if value is None else Printed(value)


def printed_for(block: Report, metric: str, cell: Cell) -> Printed | None:
    if cell.train_contamination is not None:  # Even at 0%, its test set is another one.
        return None
    return printed(block, metric, cell.column, "-".join(filter(None, [cell.dataset, cell.anomaly_type])))


def printed_values(block: Report, metric: str, cells: list[Cell]) -> list[float]:
    found = [printed_for(block, metric, cell) if block.published else None for cell in cells]
    return [one.value if one else math.nan for one in found]
