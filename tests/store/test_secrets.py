"""The value of a parameter that is named like a secret reaches the detector, and no file."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import FIXTURES, write

import sweeps
from mcm import InputError
from sweeps import secrets

DETECTOR = """
class D:
    def __init__(self, api_key=None, client=None, password="hunter-default", at=0):
        self.given, self.at = (api_key, client, password), at
    def fit(self, X):
        print("connecting with", self.given[:2])
        if self.at:
            raise ValueError(f"refused {self.given[:2]}")
    def decision_function(self, X): return X[:, len(self.given[0]) % 2]
"""
STUDY = """
datasets: wine
seeds: 0
methods:
  d.py:D: {params: {client: {url: here, accessToken: hunter-nested}}}
  two: {method: 'd.py:D', axes: {api_key: [hunter-one, hunter-four]}}
"""


def everything_in(folder):
    for path in Path(folder).rglob("*.*"):
        yield pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else path.read_bytes()


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        *[(name, "abc", True) for name in ("api_key", "D.apiKey", "OPENAI_KEY", "hf_token", "client_secret")],
        *[(name, 1234, True) for name in ("password", "db_passwd", "pin")],
        *[(name, "abc", False) for name in ("keys", "monkey", "tokenizer", "kernel", "author")],
        *[("d_token", 64, False), ("use_token", "no", False), ("api_key", None, False)],
    ],
)
def test_what_counts_as_a_secret(name, value, is_secret):
    stand_in = secrets.hidden(name, value)
    assert (stand_in != value) == is_secret
    assert secrets.revealed(name, stand_in) == value


def test_no_file_holds_a_secret_and_the_detector_still_gets_it(mcm, monkeypatch):
    write("d.py", DETECTOR)
    line = f"run {write('s.yaml', STUDY)} --executor inline --set"
    assert mcm(line, 'D.api_key="hunter\'s"', "--set", "D.at=1", "--no-report").status == 1
    assert mcm(line, 'D.api_key="hunter\'s"').status == 0
    assert not any(b"hunter" in content for content in everything_in("results"))
    fits = sweeps.load("results")
    assert fits["error"].dropna().str.contains("refused ..<hidden-").tolist() == [True] * 3
    assert sweeps.results("results", "s")["auc_pr"].nunique() == 2  # Two secrets are still two settings.

    given = ("hunter's", {"url": "here", "accessToken": "hunter-nested"}, "hunter-default")
    assert sweeps.refit("results", "s", column="d.py:D").model.given == given
    monkeypatch.setattr(secrets, "_seen", {})  # As in another process
    monkeypatch.setenv("MCM_SECRET_ACCESS_TOKEN", "hunter-nested")
    with pytest.raises(InputError, match="Set MCM_SECRET_API_KEY"):
        sweeps.refit("results", "s", column="d.py:D")
    monkeypatch.setenv("MCM_SECRET_API_KEY", "hunter's")
    assert sweeps.refit("results", "s", column="d.py:D").model.given == given


def test_the_secrets_of_an_older_store_stay_out_of_its_report(mcm):
    shutil.unpack_archive(FIXTURES / "store-3-secrets.tar.xz", "results")
    assert any(b"hunter" in content for content in everything_in("results"))
    assert mcm("report results").status == 0
    assert not any(b"hunter" in content for content in everything_in("results/report"))
    assert len(sweeps.results("results", "s")) == 3
    assert "saw the test rows sorted by label" in Path("results/report/index.html").read_text()
