"""Stores whose every number is chosen by the test, so that the answers can be worked out by hand."""

import html
import json
import re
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
from sweeps.reports.output import drawing, saving
from sweeps.store.records import BUILT_IN_METRICS, Cell, RunRecord, StudyRecord
from sweeps.store.schema import Delivery, Result
from sweeps.store.store import Store, new_id
from sweeps.studies.loading import built_in_studies, load_study
from sweeps.studies.plain_yaml import parse_yaml
from sweeps.values import to_json


class MadeUp:
    PAPER = [source.name for source in catalogue().values() if "paper" in source.suites]
    AWKWARD = ["<b>a_b&c%</b>", "=1+1", "[x]|$y^{2}$\\z"]

    class Fields(dict):
        """Of a cell. It can stand in a table's index."""

        def __hash__(self):
            return hash(repr(self))

    def __init__(self, out="results"):
        self.out = Path(out)

    def run(self, name, table, *, report=None, version="1", cell=(), definition=(), sizes=(), **facts):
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
            fields |= {
                "untuned_keys": [found[0] for found in keys],
                "searched": ["k"] if len(settings) > 1 else [],
            }
            cells.append(Cell(dataset, column, **fields | dict(cell) | dict(*more)))
            rows += [
                self.fit(
                    keys[seed][at], dataset, cells[-1].method, facts["seeds"][seed], at, version, outcome
                )
                for at, outcomes in enumerate(settings)
                for seed, outcome in enumerate(outcomes)
                if outcome != "missing"
            ]
        shapes = {
            dataset: {"rows": dict(sizes).get(dataset, 9), "features": 2, "anomalies": 1}
            for dataset, *_ in table
        }
        if report is not None:
            facts["report"] = parse_yaml(report)
        elif name in built_in_studies():
            facts["report"] = load_study(name)[1].report.model_dump(mode="json", exclude_defaults=True)
        if "metrics" in facts:
            facts["metrics"] = [BUILT_IN_METRICS.get(metric, metric) for metric in facts["metrics"]]
        record = StudyRecord(
            name, "", datasets=shapes, cells=cells, definition=dict(definition), source=name, **facts
        )
        for cell in cells:
            cell.overrides = [key for key in record.overrides if key.rpartition(".")[0] in ("", cell.entry)]
            cell.setup = record.setup_of(cell)
        known = [run.id for run in Store(self.out).read(must_exist=False).runs]
        run = RunRecord(new_id(), "mcm run <script>alert(1)</script>", {}, [record], follows=known)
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
        row |= {"params": to_json({"k": setting}), "versions": "{}", "finished_at": datetime.now(UTC)}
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

    def answers(self, question=None):
        """The sentences of the page's first screen, or those under one heading of the statistics."""
        start, end = (f"<dt>{question}</dt>", "</dd>") if question else ('id="first_screen"', "</div>")
        part = self.text("index.html").split(start)[1].split(end)[0]
        texts = [
            re.sub("<a .*</a>|<[^>]+>", "", text) for text in re.findall("<p>(.*?)</p>", part, re.DOTALL)
        ]
        return [" ".join(html.unescape(text).split()) for text in texts]

    def command(self, study, row, column):
        """The one that a cell's pop-up shows."""
        pop_ups = json.loads(self.text("index.html").split('id="pop_ups">')[1].split("</script>")[0])
        texts = pop_ups["texts"]
        (words,) = [
            words
            for at, facts, words, *_ in pop_ups["cells"]
            if (pop_ups["studies"][at]["title"], texts[facts[0]], texts[facts[1]]) == (study, row, column)
        ]
        return " ".join(texts[word] for word in words)

    def text(self, name):
        return (self.out / "report" / name).read_text("utf-8")


@pytest.fixture
def store(request, monkeypatch):
    """Figures are slow. They are put together only in tests marked `figures`, and never rendered."""
    made_up = MadeUp()
    made_up.figures = []

    def keep(figure):
        made_up.figures.append(figure)
        return dict.fromkeys(("png", "pdf", "svg"), str(len(made_up.figures)).encode())

    def leave_blank(figure):
        return dict.fromkeys(("png", "pdf", "svg"), b"blank")

    monkeypatch.setattr(saving, "save", keep)
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr(drawing, "_files_or_fault", leave_blank)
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
    """A cut-down `paper` in store format 1, less Markdown, most figures and the page's body."""
    shutil.unpack_archive(
        Path(__file__).parents[1] / "fixtures" / "store-1-paper.tar.xz", "results", filter="data"
    )
    return store
