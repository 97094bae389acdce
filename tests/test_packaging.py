"""An editable install finds every file, so only this shows what a wheel would lack."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_data_file_goes_into_the_wheel():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    patterns = settings["tool"]["setuptools"]["package-data"]["*"]
    files = [path for package in ("mcm", "sweeps") for path in (ROOT / package).rglob("[!.]*.*")]
    data = [path for path in files if path.suffix not in (".py", ".pyc")]
    assert "page.css" in {path.name for path in data}
    assert [path for path in data if not any(map(path.match, patterns))] == []
