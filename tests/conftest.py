import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from hypothesis import settings

from sweeps.cli import main

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


class Finished(NamedTuple):
    status: int
    out: str
    err: str


def pytest_collection_modifyitems(items):
    for item in items:
        if "cuda" in item.keywords and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))
    items.sort(key=lambda item: "ray" not in item.keywords)  # The slow ones first


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MCM_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the benchmark datasets in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def mcm(capsys, monkeypatch):
    """Runs the command line in this process."""

    def call(line, *more):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["mcm", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Finished(stopped.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture
def refused(mcm):
    """Runs a command that must end with status 2 and one line, and returns that line."""

    def call(line, *more):
        status, _, err = mcm(line, *more)
        assert status == 2, err
        assert len(err.strip().splitlines()) == 1, err
        return err

    return call


@pytest.fixture
def start_mcm():
    """Starts the command line as a process of its own."""
    started = []

    def start(line, **environment):
        process = subprocess.Popen(
            [sys.executable, "-m", "sweeps", *line.split()],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | environment,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()
