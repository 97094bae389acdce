"""What is made from a private table is as private."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import orders

RUN = "run s.yaml --executor inline --track tensorboard"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes():
    return {path.stat().st_mode & 0o777 for path in Path("results").rglob("*") if path.is_file()}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_every_file_of_a_store_has_its_tables_readers_also_in_a_later_report(mcm, mode):
    orders(60)[["weight", "price"]].assign(bad=np.arange(60) < 12).to_csv("t.csv", index=False)
    Path("t.csv").chmod(mode)
    Path("s.yaml").write_text("datasets: t.csv\nseeds: 0\nmethods: [norm]")
    assert mcm(f"{RUN} --label bad").status == 0
    assert modes() == {mode}
    shutil.rmtree("results/report")
    assert mcm("report results").status == 0
    assert modes() == {mode}
