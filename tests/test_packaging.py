"""An editable install finds every file, so only a real wheel shows what a user's install would lack."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("mcm", "sweeps")


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_stays_under_ten_megabytes():
    for package in PACKAGES:
        shutil.copytree(ROOT / package, Path("source", package), ignore=shutil.ignore_patterns("__pycache__"))
    expected = {path.relative_to("source").as_posix() for path in Path("source").rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", "source"]
    subprocess.run(build, check=True, capture_output=True)

    (wheel,) = Path("dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if name.startswith(("mcm/", "sweeps/"))}
    assert {"sweeps/data/oddbench.csv", "sweeps/reports/wording/summary.jinja"} <= packed == expected
    assert wheel.stat().st_size < 10_000_000
