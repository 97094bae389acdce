"""Gives each figure its files: those that the report's folder holds already, or new ones."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from pathlib import Path

from sweeps.reports.output.figure import FIGURE_FORMATS, Figure
from sweeps.reports.output.folder import ReportFolder

_to_draw: list[Figure] = []  # Set in each helper process


@cache
def code_digest() -> str:
    """A report that other code drew is not reused."""
    sources = sorted(path for path in Path(__file__).parents[1].rglob("*.*") if path.suffix != ".pyc")
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


def file_name(figure: Figure, suffix: str) -> str:
    return f"report/figures/{figure.name}.{suffix}"


def _files_or_fault(figure: Figure | int) -> dict[str, bytes] | Exception:
    from sweeps.reports.output import canvas, saving

    try:
        return saving.save(canvas.drawn(_to_draw[figure] if isinstance(figure, int) else figure))
    except Exception as error:  # Whatever is wrong with one figure, the others are still wanted.
        return error


@contextmanager
def drawing(figures: list[Figure], folder: ReportFolder, n_jobs: int) -> Iterator[dict[str, Exception]]:
    """The figures have their files once the block ends. Until then `n_jobs` processes draw beside it.

    It yields the faults by the figures' names, which are also known only then.
    """
    for figure in figures:
        inputs = figure.source, figure.inches, figure.footer, figure.axis_labels, figure.names, figure.looks
        figure.source = hashlib.sha256(repr([inputs, code_digest()]).encode()).hexdigest()
        kept = {
            suffix: folder.made_from(file_name(figure, suffix), figure.source) for suffix in FIGURE_FORMATS
        }
        figure.files = kept if all(kept.values()) else {}
    lacking = [figure for figure in figures if not figure.files]
    faults: dict[str, Exception] = {}
    if n_jobs > 1:
        import scipy.stats  # noqa: F401 (figures and tables both need it)

        from sweeps.reports.output.saving import small_font

        small_font()
    # Forked helpers inherit the figures' data and the libraries, so nothing is pickled or imported twice.
    with ProcessPoolExecutor(n_jobs, get_context("fork"), _to_draw.extend, (lacking,)) as pool:
        outcomes = (
            pool.map(_files_or_fault, range(len(lacking))) if n_jobs > 1 else map(_files_or_fault, lacking)
        )
        yield faults
        for figure, outcome in zip(lacking, outcomes, strict=True):
            if isinstance(outcome, Exception):
                faults[figure.name] = outcome
            else:
                figure.files = outcome
