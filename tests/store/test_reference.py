"""The shipped fits."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
import reference_page
from helpers import train_inline, write

import sweeps
from mcm import InputError
from sweeps.execution import run_hardware
from sweeps.reports.build import write_report
from sweeps.store.shipping import FOLDER, copy_shipped
from sweeps.store.store import Store


def test_no_shipped_key_is_stale():
    """If this fails, ship the fits again, as docs/architecture.md says."""
    shipped = Store(FOLDER).read()
    planned = [study for run in reference.planned_runs(shipped.fits) for study in run.studies]
    recorded = [study for run in shipped.runs for study in run.studies]
    assert [(study.name, study.cells) for study in planned] == [
        (study.name, study.cells) for study in recorded
    ]
    assert [study.definition for study in planned] == [study.definition for study in recorded]
    assert set().union(*(study.keys() for study in recorded)) <= set(shipped.fits["key"])
    assert not any(study.waiting for study in recorded)


@pytest.mark.slow
def test_the_command_gives_every_table_and_the_docs_show_them(mcm):
    assert mcm("reference").status == 0
    assert len(list(Path("results/report/tables").glob("table-??.csv"))) == 18
    assert reference_page.page(Path("results")) == (reference_page.DOCS / "reproduction.md").read_text(
        "utf-8"
    )
    passages = reference_page.Shipped(Path("results")).passages()
    for name in ("README.md", "docs/arena.md", "docs/tuning.md"):
        text = (reference_page.ROOT / name).read_text("utf-8")
        assert reference_page.PASSAGE.search(text)
        assert reference_page.with_passages(text, passages) == text
    with pytest.raises(InputError, match="shipped"):
        sweeps.load_scores("results", sweeps.load("results").dropna(subset="auc_pr")["key"].iloc[0])


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.5, 1])
def test_every_study_is_still_reported_when_fits_fail(share):
    copy_shipped(Store("results"))
    (part,) = Path("results/fits").iterdir()
    fits = pq.read_table(part).to_pandas()
    failed = fits.sample(frac=share, random_state=0).index
    fits.loc[failed, ["status", "error"]] = "failed", "RuntimeError: bad luck"
    fits.loc[failed, ["auc_roc", "auc_pr", "f1", "validation_auc_pr", "probe_auc", "anomaly_rate"]] = None
    pq.write_table(pa.Table.from_pandas(fits, pq.read_schema(part), preserve_index=False), part)
    store = Store("results")
    assert write_report(store, store.read()) == []


def test_a_users_detector_meets_the_shipped_rivals_on_a_processor_without_bf16(monkeypatch):
    monkeypatch.setattr(run_hardware, "resolve_precision", lambda name, device: "fp32")
    copy_shipped(Store("results"))
    write("d.py", "class D:\n def fit(self, X): pass\n def decision_function(self, X): return X[:, 0]")
    fits = train_inline("benchmark", datasets="wine", seeds=42, methods=["all", "d.py:D"])
    assert fits["method"].nunique() == 13
    assert fits.loc[~fits["shipped"], "method"].tolist() == ["d.py:D"]


@pytest.mark.slow
def test_the_readmes_detector_joins_the_arena_in_a_fresh_folder_and_alone_is_trained(mcm):
    readme = (reference_page.ROOT / "README.md").read_text("utf-8")
    write("mine.py", re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])
    command = re.search(r"^mcm (run arena .*)", readme, re.MULTILINE)[1]
    status, out, err = mcm(f"{command} -d wine -d wbc --executor inline --no-report")
    assert status == 0, err
    fits = sweeps.load("results")
    assert fits.loc[~fits["shipped"], "method"].tolist() == ["mine.py:Mine"] * 2
    assert re.search(r"Mine ranks \d+ of \d+ on 2 datasets", out)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "dataset"), [("mcm", "wine"), ("lof", "wbc"), ("goad", "wine")])
def test_a_shipped_fit_comes_out_again_from_its_stored_parameters(method, dataset):
    fits = sweeps.load(FOLDER).query("method == @method and dataset == @dataset and protocol == 'released'")
    # High learning rates are chaotic, as is NeuTraL AD on Wine: another processor's rounding moves them.
    fits = fits.query("contamination_reserve == 0 and not (lr > 0.001 or epochs > 200 or batch_size < 512)")
    shipped = fits.sort_values("key").iloc[0]
    study = {
        "datasets": dataset,
        "seeds": int(shipped["seed"]),
        "protocol": "released",
        "methods": {method: {"params": json.loads(shipped["params"])}},
    }
    again = train_inline(write("s.yaml", json.dumps(study))).iloc[0]
    assert again["key"] == shipped["key"]
    assert again["auc_pr"] == pytest.approx(shipped["auc_pr"], abs=0.02)
