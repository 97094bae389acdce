"""A report is made to be passed on."""

import base64
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import run_inline, write

from sweeps.store.schema import VERSION_KEY

DETECTOR = """
class D:
    def __init__(self, api_key="", weights=""): self.weights = weights
    def fit(self, X):
        if self.weights.endswith("bad/w.bin"): raise ValueError("cannot take patient Zebedee")
    def decision_function(self, X): return X[:, 0]
"""


def everything_in(store):
    """The names and contents of the report's files, the downloads in its page, and its figures' texts."""
    paths = [path for path in (store.out / "report").rglob("*") if path.is_file()]
    texts = [f"{path.name} {path.read_text('utf-8')}" for path in paths]
    downloads = re.findall(r"base64,([^\"]*)", store.text("index.html"))
    texts += [base64.b64decode(download).decode() for download in downloads]
    texts += [
        text.get_text()
        for figure in store.figures
        for text in figure.findobj(lambda one: hasattr(one, "get_text"))
    ]
    return "\n".join(texts)


@pytest.mark.slow
@pytest.mark.figures
def test_no_path_and_no_error_text_reaches_a_report(store, mcm, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("alices folder")
    np.savez(elsewhere / "t.npz", X=np.random.default_rng(0).normal(size=(60, 2)), y=np.arange(60) < 12)
    shutil.copy(write("d.py", DETECTOR), elsewhere)
    study = Path(write("s.yaml", "methods: [ecod]")).absolute()
    weights = f"D.weights={elsewhere}/good/w.bin,{elsewhere}/bad/w.bin"
    flags = ["-d", elsewhere / "t.npz", "-m", "all", "-m", elsewhere / "d.py:D", "--set", weights]
    assert mcm("run --seeds 0 --executor inline --out", Path("results").absolute(), study, *flags).status == 1
    report = everything_in(store)
    for private in ("alices", str(Path.cwd().parent), "Zebedee"):
        assert private not in report
    assert "D.weights=w.bin,bad/w.bin" in report
    assert "Zebedee" in mcm("status results").out


@pytest.mark.figures
@pytest.mark.parametrize(
    "command",
    [
        "mcm run s --set D.api_key=sk-given --out s3://me:hunter2@lab/one",
        "sweeps.run('/home/alice/s.yaml', set={'D.api_key': ['sk-given']})",
    ],
)
def test_an_old_store_that_holds_secrets_gives_a_report_without_them(store, command):
    def column(token):
        params = f'{{"api_key": "sk-given", "token": "{token}", "more": {{"password": 271828}}}}'
        note = "trains alone, since torch.vmap cannot run it (Zebedee)"
        fields = store.Fields(entry="D", method="d.py:D", axes={"token": token})
        return {("a", token, fields): [[{"auc_pr": 0.5, "params": params, "note": note, "key": token[-1]}]]}

    store.run("s", column("sk-first") | column("sk-second"), overrides={"D.api_key": ["sk-given"]})
    (record,), (part,) = Path("results/runs").iterdir(), Path("results/fits").iterdir()
    content = json.loads(record.read_text()) | {"command": command, "format_version": 3}
    for cell in content["studies"][0]["cells"]:
        cell["keys"] = [[cell["column"][-1]]]
    record.write_text(json.dumps(content))
    pq.write_table(pq.read_table(part).replace_schema_metadata({VERSION_KEY: "3"}), part)
    store.report()
    assert not re.findall("sk-[gfs]|271828|hunter2|alice|Zebedee", everything_in(store))
    assert store.table("s-auc-pr").loc["a"].tolist()[:2] == [0.5, 0.5]


@pytest.mark.slow
def test_a_report_of_a_private_table_is_as_private(store):
    np.savez("t.npz", X=np.random.default_rng(0).normal(size=(60, 2)), y=np.arange(60) < 12)
    Path("t.npz").chmod(0o600)
    run_inline(write("s.yaml", "methods: [ecod]"), datasets="t.npz", seeds=0)
    for _ in range(2):
        modes = {path.stat().st_mode & 0o777 for path in Path("results/report").rglob("*.*")}
        assert modes == {0o600}
        shutil.rmtree("results/report")
        store.report()
