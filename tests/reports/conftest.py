"""Stores whose every number is chosen by the test, so that the answers can be worked out by hand."""

import shutil
import warnings
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sweeps
from sweeps.data.sources import catalogue
from sweeps.fits import canonical_json
from sweeps.reports.figures import canvas
from sweeps.store.records import Cell, RunRecord, StudyRecord
from sweeps.store.schema import Delivery, Result
from sweeps.store.store import Store, new_id
from sweeps.studies.loading import parse_yaml


class MadeUp:
    PAPER = [source.name for source in catalogue().values() if "paper" in source.suites]
    AWKWARD = ["<b>a_b&c%</b>", "=1+1", "[x]|$y^{2}$\\z"]

    class Fields(dict):
        """Of a cell. It can stand in a table's index."""

        def __hash__(self):
            return hash(repr(self))

    def __init__(self, out="results"):
        self.out = Path(out)

    def run(self, name, table, *, report=None, version="1", cell=(), definition=(), **facts):
        """Stores a run of one study and returns its id.

        `table[dataset, column]` lists, per setting, each seed's AUC-PR, its status, or fields of its row.
        AUC-ROC is 0.5 + AUC-PR / 2, and F1 is AUC-PR / 2. A third index holds `Fields`.
        """
        n_seeds = len(next(iter(table.values()))[0])
        facts = {
            "protocol": "released",
            "select": "test",
            "seeds": [*range(n_seeds)],
            "overrides": {},
        } | facts
        rows, cells = [], []
        for (dataset, column, *more), settings in table.items():
            keys = [
                [
                    f"{dataset}|{column}|{more}|{version}|{facts['protocol']}|{seed}|{at}"
                    for at in range(len(settings))
                ]
                for seed in facts["seeds"]
            ]
            fields = {"entry": column, "method": column, "keys": keys, "tried": len(settings)}
            fields |= {"untuned_keys": [found[0] for found in keys], "searched": ["k"] * (len(settings) > 1)}
            cells.append(Cell(dataset, column, **fields | dict(cell) | dict(*more)))
            rows += [
                self.fit(
                    keys[seed][at], dataset, cells[-1].method, facts["seeds"][seed], at, version, outcome
                )
                for at, outcomes in enumerate(settings)
                for seed, outcome in enumerate(outcomes)
                if outcome != "missing"
            ]
        shapes = {dataset: {"rows": 9, "features": 2, "anomalies": 1} for dataset, *_ in table}
        definition = dict(definition) | ({} if report is None else {"report": parse_yaml(report)})
        record = StudyRecord(name, "", datasets=shapes, cells=cells, definition=definition, **facts)
        run = RunRecord(new_id(), "mcm run <script>alert(1)</script>", {}, [record])
        Store(self.out).add(Delivery([Result(**row) for row in rows]))
        Store(self.out).write_run(run)
        return run.id

    @staticmethod
    def fit(key, dataset, method, seed=0, setting=0, version="1", outcome=0.5):
        if not isinstance(outcome, dict):
            outcome = (
                {"status": outcome, "error": "boom"} if isinstance(outcome, str) else {"auc_pr": outcome}
            )
        row = {"key": key, "dataset": dataset, "method": method, "method_version": version, "seed": seed}
        row |= {"params": canonical_json({"k": setting}), "versions": "{}", "finished_at": datetime.now(UTC)}
        if (value := outcome.get("auc_pr")) is not None:
            row |= {"status": "ok", "auc_roc": 0.5 + value / 2, "f1": value / 2, "anomaly_rate": 0.125}
            row |= {"fit_seconds": 1.0, "score_seconds": 0.25, "device_name": "Some CPU"}
        return row | outcome

    @staticmethod
    def field(datasets, methods, seeds=3, settings=2):
        """Later methods are better and slower, give or take noise."""
        generator = np.random.default_rng(0)
        levels = dict(zip(datasets, generator.uniform(0.2, 0.6, len(datasets)), strict=True))

        def fit(level, at):
            pr, validation, probe = (level + generator.normal(0, 0.02, 3)).clip(0, 1).tolist()
            times = {
                "fit_seconds": generator.uniform(0.01, 0.05) * 1.7**at,
                "score_seconds": 0.002 * (1 + at),
            }
            return {"auc_pr": pr, "validation_auc_pr": validation, "probe_auc": probe, **times}

        table = {}
        for (at, method), dataset in product(enumerate(methods), datasets):
            level = levels[dataset] + 0.2 * at / len(methods) + generator.normal(0, 0.05)
            table[dataset, method] = [[fit(level, at) for _ in range(seeds)] for _ in range(settings)]
        return table

    def table(self, name, *index):
        table = pd.read_csv(self.out / "report" / "tables" / f"{name}.csv")
        return table.set_index(list(index) or table.columns[0])

    def files(self, pattern):
        return sorted(path.name for path in (self.out / "report").glob(pattern))

    def report(self, **options):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".* left out of the report")
            sweeps.report(self.out, **options)

    def text(self, name):
        return (self.out / "report" / name).read_text("utf-8")


@pytest.fixture
def store(monkeypatch):
    """Its figures are laid out but not rendered, which takes most of a report's time."""
    made_up = MadeUp()
    made_up.figures = []

    def keep(figure):
        made_up.figures.append(figure)
        return dict.fromkeys(("png", "pdf", "svg"), str(len(made_up.figures)).encode())

    monkeypatch.setattr(canvas, "_save", keep)
    return made_up


@pytest.fixture(scope="session")
def full_store(tmp_path_factory):
    """Twenty datasets and three seeds: fifteen methods under `fair` with failed fits, and the benchmark."""
    full = MadeUp(tmp_path_factory.mktemp("full") / "results")
    methods = [*(f"method-{at}" for at in range(14)), "my_detector.py:MyDetector"]
    table = full.field([*full.PAPER[:17], *full.AWKWARD], methods)
    table["glass", "method-3"] = [[0.5, "failed", "failed"]] * 2
    full.run("field", table, protocol="fair", select="label-free")
    full.run("benchmark", full.field(full.PAPER, ["lof", "ecod", "mcm"], settings=1))
    full.report()
    return full


@pytest.fixture
def release_store(store):
    """A cut-down `paper` as release 0.1 wrote it, less Markdown, most figures and the page's body."""
    shutil.unpack_archive(
        Path(__file__).parents[1] / "fixtures" / "store-1-paper.tar.xz", "results", filter="data"
    )
    return store
