"""A study's `report:` block, and the file names that follow from it."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache

from sweeps.store.records import StudyRecord
from sweeps.studies.loading import built_in_studies, load_study
from sweeps.studies.report_block import FIGURE_KINDS, TABLE_KINDS, Report

PAGE = "report/index.html"
TABLE_FORMATS = ("csv", "md", "tex")
FIGURE_FORMATS = ("png", "pdf", "svg")
CLAIMS, LARGEST_GAPS = "claims", "largest-gaps"
_NAMED_AFTER_THE_STUDY = ("chosen", "latency", "columns", "axis", "contamination")  # One of each sort at most


@cache
def _built_in_block(name: str) -> Report:
    return load_study(name)[1].report if name in built_in_studies() else Report()


def block_of(record: StudyRecord) -> Report:
    """Runs of release 0.1 recorded no block. Only a built-in study can bear a built-in's name."""
    if "report" not in record.definition:
        return _built_in_block(record.name)
    return Report.model_validate(record.definition["report"])


def slug(name: str) -> str:
    """A file name that is safe anywhere and differs for different names."""
    if re.fullmatch(r"[a-z0-9][a-z0-9-]{0,60}", name):
        return name
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return f"{readable or 'x'}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def file_stem(study: str, kind: str, number: str | None = None) -> str:
    if number:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(2), number)
        return f"{'table' if kind in TABLE_KINDS else 'figure'}-{padded}"
    return slug(study) if kind in _NAMED_AFTER_THE_STUDY else f"{slug(study)}-{kind.replace('_', '-')}"


def possible_files(records: Iterable[StudyRecord]) -> re.Pattern[str]:
    """Matches every file that a report on these studies might write, whatever their results."""
    tables: set[str] = set()
    figures: set[str] = set()
    for record in records:
        block = block_of(record)
        tables |= {*[CLAIMS] * bool(block.claim), *[LARGEST_GAPS] * bool(block.published)}
        for stems, kinds, styles in (
            (tables, TABLE_KINDS, block.tables),
            (figures, FIGURE_KINDS, block.figures),
        ):
            for kind in kinds:
                stem = file_stem(record.name, kind, styles[kind].number if kind in styles else None)
                stems.add(f"({slug(record.name)}-)?{stem}" + "-.+" * (kind == "grid"))
    return re.compile(
        rf"{PAGE}|report/tables/({'|'.join(tables)})\.({'|'.join(TABLE_FORMATS)})"
        rf"|report/figures/({'|'.join(figures)})\.({'|'.join(FIGURE_FORMATS)})"
    )
