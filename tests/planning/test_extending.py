"""A study that starts from another."""

from pathlib import Path

import pytest
from helpers import train_inline, write

from mcm import InputError
from sweeps.studies.loading import expand, load_study, study_text


def test_methods_and_report_add_and_other_keys_replace():
    write(
        "mine.yaml",
        """
extends: ablation
seeds: [7]
methods: {A: {method: lof}, knn: , both: {ensemble: [A, knn]}}
report:
  claim: {text: Mine, column: knn}
  tables: {chosen: }
  digits: 2
""",
    )
    base, (name, study) = load_study("ablation")[1], load_study("mine.yaml")
    assert (name, study.seeds, study.protocol, study.datasets) == ("mine", [7], "released", ["paper"])
    assert list(study.methods) == [*"ABCDE", "knn", "both"]
    assert (study.methods["A"].method, study.methods["B"]) == ("lof", base.methods["B"])
    assert {claim.text for claim in study.report.all_claims} == {"Mine", "Each ablated part helps"}
    assert list(study.report.tables) == [*base.report.tables, "chosen"]
    assert (study.report.digits, study.report.published) == (2, "ablation")


def test_a_study_that_changes_nothing_equals_its_base_and_so_does_its_printed_text():
    for name in ("arena", "paper-small"):
        assert load_study(write("same.yaml", f"extends: {name}"))[1] == load_study(name)[1]
        assert load_study(write("copy.yaml", study_text(name)))[1] == load_study(name)[1]
    assert {tuple(one.study.seeds) for one in expand([write("s.yaml", "extends: paper\nseeds: 3")])} == {(3,)}


def test_each_file_in_a_chain_finds_its_files_in_its_own_folder():
    Path("a/b").mkdir(parents=True)
    write("a/b/first.yaml", "datasets: [one.csv]\nmethods: {one: {method: 'one.py:One'}}")
    write("a/second.yaml", "extends: b/first.yaml\nmethods: ['two.py:Two']")
    study = load_study(write("a/third.yaml", "extends: second.yaml\nmethods: [knn]"))[1]
    assert study.datasets == ["a/b/one.csv"]
    assert [entry.method for entry in study.methods.values()] == ["a/b/one.py:One", "a/two.py:Two", "knn"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: s.yaml", "leads back to it"),
        ("extends: arnea", "arena"),
        ("extend: arena", "extends"),
        ("extends: [arena, published]", "one study's name or file"),
        ("extends: paper\nmethods: [knn]", "only includes others"),
        ("extends: arena\nreport: {tabels: {}}", "s.yaml: report.*tables"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=message):
        load_study(write("s.yaml", text))


@pytest.mark.slow
def test_extending_the_arena_trains_only_what_it_adds():
    text = "extends: arena\nmethods: {far: {method: lof, params: {n_neighbors: 31}}}"
    fits = train_inline(write("s.yaml", text), datasets=["wine", "wbc"])
    assert fits.loc[~fits["shipped"], "method"].tolist() == ["lof"] * 2
    assert fits.loc[fits["shipped"], "method"].nunique() > 15
