"""Gives each figure its files: those that the report's folder holds already, or new ones."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from sweeps.reports.folder import ReportFolder
from sweeps.reports.naming import FIGURE_FORMATS
from sweeps.reports.palette import names_in_legends
from sweeps.reports.picture import Looks, Picture
from sweeps.reports.view import StudyView


@cache
def code_digest() -> str:
    """A report that other code drew is not reused."""
    sources = sorted(path for path in Path(__file__).parent.rglob("*.*") if path.suffix != ".pyc")
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


def picture_files(picture: Picture) -> dict[str, str]:
    return {suffix: f"report/figures/{picture.name}.{suffix}" for suffix in FIGURE_FORMATS}


def _reuse(picture: Picture, folder: ReportFolder) -> bool:
    for suffix, name in picture_files(picture).items():
        if content := folder.made_from(name, picture.source):
            picture.files[suffix] = content
    return len(picture.files) == len(FIGURE_FORMATS)


def draw_pictures(
    pictures: Iterable[tuple[StudyView, list[Picture]]], looks: Looks, folder: ReportFolder, n_jobs: int
) -> dict[StudyView, Exception]:
    """Returns the fault of each study with a figure that could not be drawn.

    Figures are put together here. Writing them takes far longer, and `n_jobs` processes share that.
    They begin on one study's figures while `pictures` is still working out the next study.
    """
    from joblib import Parallel, delayed

    from sweeps.reports.figures import saving

    faults: dict[StudyView, Exception] = {}
    drawn: list[tuple[StudyView, Picture]] = []

    def jobs() -> Iterator[Any]:
        for view, own in pictures:
            own_looks = {name: looks[name] for names in names_in_legends(view) for name in names}
            source_of_looks = hashlib.sha256(repr(own_looks).encode()).hexdigest()[:16]
            for picture in own:
                picture.source += code_digest() + source_of_looks
                if _reuse(picture, folder):
                    continue
                try:
                    figure = picture.draw(own_looks)
                except Exception as error:  # Whatever is wrong with one study, the others are still wanted.
                    faults[view] = error
                    continue
                drawn.append((view, picture))
                yield delayed(saving.files_or_fault)(figure)

    outcomes = Parallel(n_jobs, batch_size=1, pre_dispatch="all")(jobs())
    for (view, picture), outcome in zip(drawn, outcomes, strict=True):
        if isinstance(outcome, Exception):
            faults[view] = outcome
        else:
            picture.files = outcome
    return faults
