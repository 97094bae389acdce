"""Each fit is a folder with one event file."""

import re
import shlex
import tempfile
from pathlib import Path

from tensorboardX import FileWriter
from tensorboardX.summary import hparams, scalar

from sweeps.execution.tracking.fit_run import FitRun
from sweeps.store.location import Location

_FOLDER = "track/tensorboard"
_FILE_NAME = re.compile(r"/events\.out\.tfevents\.\d+\.(?P<key>\w+)\.(?P<status>\w+)$")
_MOST_NAME_CHARACTERS = 50  # Of up to four bytes each, where a file's name has 255


class TensorBoard:
    def __init__(self, location: Location) -> None:
        self._location = location
        self.where = f"tensorboard --logdir {shlex.quote(location.describe(_FOLDER))}"
        self._files: dict[str, str] = {}  # By key

    def statuses(self) -> dict[str, str]:
        found = list(filter(None, map(_FILE_NAME.search, self._location.names(_FOLDER, recursive=True))))
        self._files = {match["key"]: match.string for match in found}
        return {match["key"]: match["status"] for match in found}

    def add(self, run: FitRun) -> None:
        folder = "/".join(map(_folder_name, run.name)) + f",{run.key[:8]}"
        name = f"{_FOLDER}/{folder}/events.out.tfevents.{int(run.finished_at)}.{run.key}.{run.status}"
        if run.key in self._files:
            self._location.delete(self._files[run.key])
        # Through the store, so that the file appears whole, as private as the results, and also on S3.
        self._location.write(name, _events(run))
        self._files[run.key] = name


def _folder_name(text: str) -> str:
    return re.sub(r"[^\w.,=+-]+", "-", text).strip(".")[:_MOST_NAME_CHARACTERS] or "-"


def _events(run: FitRun) -> bytes:
    # Without an experiment's summary, TensorBoard takes its table's columns from all runs, not the first.
    _, session_start, session_end = hparams(run.params, run.metrics)
    with tempfile.TemporaryDirectory() as scratch:
        writer = FileWriter(scratch)
        writer.add_summary(session_start, walltime=run.started_at)
        for name, points in run.curves.items():
            for step, value in points:
                writer.add_summary(scalar(name, value), step, run.finished_at)
        for name, value in run.metrics.items():
            writer.add_summary(scalar(name, value), 0, run.finished_at)
        writer.add_summary(session_end, walltime=run.finished_at)
        writer.close()
        (file,) = Path(scratch).iterdir()
        return file.read_bytes()
