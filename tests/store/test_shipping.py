"""The script that trains and ships fits, on a small run of its own."""

import shutil
import time
from pathlib import Path

import pytest
import reference
from helpers import train_inline, write
from reference_runs import Run

from sweeps.store import shipping
from sweeps.store.store import Store
from sweeps.studies.request import Request


def study(n_neighbors):
    entries = f"{{norm: , lof: {{params: {{n_neighbors: {n_neighbors}}}}}}}"
    return write("s.yaml", f"seeds: [0]\nprotocol: stated\nselect: test\nmethods: {entries}")


def shipped():
    """The recorded datasets, and the number of fits."""
    contents = Store("shipped").read()
    return list(contents.runs[0].studies[0].datasets), len(contents.fits)


@pytest.mark.slow
def test_a_growing_run_goes_on_from_what_is_shipped_and_loses_no_cell_unasked(monkeypatch, capsys):
    monkeypatch.setattr(time, "perf_counter", time.perf_counter)  # Training replaces it.
    monkeypatch.setattr(reference, "FOLDER", Path("shipped"))
    monkeypatch.setattr(shipping, "FOLDER", Path("shipped"))
    monkeypatch.setattr(reference, "RUNS", [Run(Request([study(5)], datasets=["wine", "wbc"]), grows=True)])
    monkeypatch.setattr(reference, "UNTUNED", [])
    train_inline("s.yaml", datasets="wine", out="shipped")
    train_inline("s.yaml", datasets="wbc", methods="norm", out="half")
    shutil.rmtree("shipped/runs")

    reference.ship(["half"])
    assert shipped() == (["wine"], 3)
    reference.missing([])
    assert "1 fits" in capsys.readouterr().out

    reference.train("elsewhere", 1, [], [])
    fits = Store("elsewhere").read().fits
    assert fits.loc[~fits["shipped"], ["method", "dataset"]].to_numpy().tolist() == [["lof", "wbc"]]
    reference.ship(["elsewhere"])
    assert shipped() == (["wbc", "wine"], 4)

    study(6)
    reference.train("changed", 1, [], ["wine"])
    with pytest.raises(SystemExit, match="--lose-cells"):
        reference.ship(["changed"])
    assert "s lof wbc" in capsys.readouterr().out
    assert shipped() == (["wbc", "wine"], 4)
    reference.ship(["changed"], may_lose_cells=True)
    assert shipped() == (["wine"], 3)
