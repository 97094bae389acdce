import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from hypothesis import settings

from mcm.hardware import has_bf16, has_usable_gpu
from mcm.training import graphs
from sweeps.cli import main
from sweeps.execution.child import Child
from sweeps.execution.worker import run_pack
from sweeps.reports.output.figure import FIGURE_FORMATS

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
STAND_IN_SITE = Path(__file__).parent / "cuda" / "site"


class Finished(NamedTuple):
    status: int
    out: str
    err: str


def pytest_configure(config):
    # A fallback gives the right numbers, so only its warning shows that a fast path has broken.
    config.addinivalue_line("filterwarnings", "error::mcm.hardware.FallbackWarning")


def pytest_report_header():
    return f"tests marked cuda run on: {torch.cuda.get_device_name() if has_usable_gpu() else 'the stand-in'}"


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "ray" not in item.keywords)  # The slow ones first


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MCM_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture(autouse=True)
def blank_figure_files(request, monkeypatch):
    """Writing figures takes most of a small run's time. They are still put together."""
    if request.path.parent.name != "reports" and not request.node.get_closest_marker("figures"):
        blank = dict.fromkeys(FIGURE_FORMATS, b"blank")
        monkeypatch.setattr("sweeps.reports.output.saving.save", lambda figure: blank)


@pytest.fixture(autouse=True)
def users_code_in_this_process(request, monkeypatch):
    """Starting the child process takes seconds. Tests marked `child` have it for users' code too."""
    in_child = Child.run_pack

    def here_if_possible(child, pack, dataset, seconds):
        if pack.has_user_code and seconds is None:
            return run_pack(pack, dataset)
        return in_child(child, pack, dataset, seconds)

    if not request.node.get_closest_marker("child"):
        monkeypatch.setattr(Child, "run_pack", here_if_possible)


@pytest.fixture
def stand_in(monkeypatch):
    """The CUDA stand-in, in this process and in those that it starts."""
    if has_usable_gpu():
        pytest.skip("is about the stand-in, and this machine has a GPU")
    monkeypatch.syspath_prepend(STAND_IN_SITE)
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN_SITE), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with import_module("stand_in").installed():
        yield
    has_bf16.cache_clear()


@pytest.fixture(autouse=True)
def gpu_where_marked(request, monkeypatch):
    """Tests marked `cuda` get a GPU or else the stand-in, on which no shape has been checked yet."""
    if request.node.get_closest_marker("cuda"):
        monkeypatch.setattr(graphs, "_verdicts", {})
        monkeypatch.setattr(graphs, "_warned", set())
        graphs.compiled_form.cache_clear()
        if not has_usable_gpu():
            request.getfixturevalue("stand_in")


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
