"""The names of a report's files."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping

from sweeps.reports.output.figure import FIGURE_FORMATS
from sweeps.reports.results.study import EDITIONS
from sweeps.store.records import StudyRecord
from sweeps.studies.report_block import FIGURE_KINDS, TABLE_KINDS, FigureStyle, Report, TableStyle

PAGE = "report/index.html"
TABLE_FORMATS = ("csv", "md", "tex")
CLAIMS, VERDICTS, LARGEST_GAPS, SUMMARY = "claims", "verdicts", "largest-gaps", "summary"
_NAMED_AFTER_THE_STUDY = ("chosen", "latency", "columns", "axis", "contamination")  # One of each sort at most
_DRAWN_IN_PARTS = ("grid", "search")


def slug(name: str) -> str:
    """A file name that is safe anywhere and differs for different names."""
    if re.fullmatch(r"[a-z0-9][a-z0-9-]{0,60}", name):
        return name
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return f"{readable or 'x'}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def study_anchor(study: str) -> str:
    """Of its part of the page."""
    return f"study_{slug(study)}"


def file_stem(study: str, kind: str, number: str | None = None) -> str:
    if number:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(2), number)
        return f"figure-{padded}" if kind in FIGURE_KINDS else f"table-{padded}"
    if kind in _NAMED_AFTER_THE_STUDY:
        return slug(study)
    without_file = kind.rpartition(":")[2]  # Of a user's metric
    return f"{slug(study)}-{slug(without_file.replace('_', '-'))}"


def _stem_patterns(
    study: str, kinds: Iterable[str], styles: Mapping[str, TableStyle | FigureStyle]
) -> Iterator[str]:
    for kind in kinds:
        stem = file_stem(study, kind, styles[kind].number if kind in styles else None)
        part = "-.+" if kind in _DRAWN_IN_PARTS else ""
        yield f"({slug(study)}-)?{stem}{part}"


def possible_files(records: Iterable[StudyRecord]) -> re.Pattern[str]:
    """Matches every file that a report on these studies might write, whatever their results."""
    tables: set[str] = set()
    figures: set[str] = set()
    for record in records:
        block = Report.model_validate(record.report)
        if block.all_claims:
            tables |= {CLAIMS, VERDICTS}
        if block.published:
            tables.add(LARGEST_GAPS)
        if block.headline or block.leaderboard:
            figures.add(SUMMARY)
        table_kinds = [*TABLE_KINDS, *(metric.name for metric in record.metrics)]
        for name in [record.name, *(f"{record.name}-{suffix}" for suffix in EDITIONS.values())]:
            tables.update(_stem_patterns(name, table_kinds, block.tables))
            figures.update(_stem_patterns(name, FIGURE_KINDS, block.figures))
    return re.compile(
        rf"{PAGE}|report/tables/({'|'.join(tables)})\.({'|'.join(TABLE_FORMATS)})"
        rf"|report/figures/({'|'.join(figures)})\.({'|'.join(FIGURE_FORMATS)})"
    )
