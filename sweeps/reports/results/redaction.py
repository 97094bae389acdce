"""What a report may know of a store. It is made to be passed on, so it gets no path and no error text."""

import re
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from sweeps.store.records import Cell, RunRecord, StudyRecord
from sweeps.store.store import Contents
from sweeps.values import from_json, to_json

_ABSOLUTE_PATH = re.compile(
    r"""
    (?: ^ | (?<=['"]) ) / [^'"\n]+                        # A whole value, which may hold spaces
    | (?: (?<=[\s=,(\[{]) | (?<=\s-[dm]) ) / [^\s'",;)\]}]+  # A word of a command or a sentence
    | \w+:///+ [^\s'"]+                                   # A local address, such as file:///
    """,
    re.VERBOSE,
)
_LOGIN = re.compile(r"(?<=://)[^/\s'\"]+@")  # As in s3://key:secret@bucket
_QUOTED_ERROR = re.compile(r"(?<=torch\.vmap cannot run it) \(.*", re.DOTALL)  # In notes of format 3
# The fields that may hold a user's text
_OF_A_STUDY = ("definition", "overrides", "origins", "source", "report", "description", "descriptions")
_OF_A_CELL = ("axes", "column", "entry", "members")


def redacted(contents: Contents) -> Contents:
    redactor = _Redactor()
    runs = [redactor.run(run) for run in contents.runs]
    return replace(contents, runs=runs, fits=redactor.fits(contents.fits))


def without_paths(text: str) -> str:
    return _Redactor().text(text)


class _Redactor:
    def __init__(self) -> None:
        self._short_paths: dict[str, str] = {}

    def text(self, text: str) -> str:
        for path, short in self._short_paths.items():
            if " " in path:  # Only its use as a whole value has shown where it ends.
                text = text.replace(path, short)
        return _LOGIN.sub("", _ABSOLUTE_PATH.sub(lambda found: self._short_path(found[0]), text))

    def _short_path(self, text: str) -> str:
        """From the current folder. Of a file elsewhere, as little as tells it from the others."""
        if text not in self._short_paths:
            path, here = PurePath(text), Path.cwd()
            endings = [PurePath(*path.parts[start:]) for start in range(len(path.parts) - 1, 0, -1)]
            if path.is_relative_to(here) and here != here.parent:
                endings.insert(0, path.relative_to(here))
            free = (str(ending) for ending in endings if str(ending) not in self._short_paths.values())
            self._short_paths[text] = next(free, text.lstrip("/"))
        return self._short_paths[text]

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self._value(item) for item in value]
        if isinstance(value, dict):
            return {self._value(key): self._value(item) for key, item in value.items()}
        return value

    def run(self, run: RunRecord) -> RunRecord:
        studies = [self._study(study) for study in run.studies]
        return replace(run, command=self.text(run.command), name=self.text(run.name), studies=studies)

    def _study(self, study: StudyRecord) -> StudyRecord:
        texts = {name: self._value(getattr(study, name)) for name in _OF_A_STUDY}
        return replace(study, cells=[self._cell(cell) for cell in study.cells], **texts)

    def _cell(self, cell: Cell) -> Cell:
        if not (cell.axes or "/" in cell.entry):
            return cell
        return replace(cell, **{name: self._value(getattr(cell, name)) for name in _OF_A_CELL})

    def fits(self, fits: pd.DataFrame) -> pd.DataFrame:
        params = {text: to_json(self._value(from_json(text))) for text in fits["params"].dropna().unique()}
        notes = {note: self.text(_QUOTED_ERROR.sub("", note)) for note in fits["note"].dropna().unique()}
        is_our_own_text = fits["status"] == "skipped"  # Any other error may quote a user's rows.
        return fits.assign(
            params=fits["params"].map(params),
            note=fits["note"].map(notes),
            error=fits["error"].where(is_our_own_text),
            traceback=None,
            printed=None,
        )
