"""Under report/, nothing is lost and nothing is drawn twice."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import run_inline

from mcm.errors import InputError
from sweeps.reports.build import has_report, refuse_foreign_files
from sweeps.reports.kinds.naming import possible_files
from sweeps.store.location import Location
from sweeps.store.store import Store

PAIR = {("a", "x"): [[0.1]], ("a", "y"): [[0.2]]}


def plant(*names):
    paths = [Path("results/report", name) for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return paths


def test_stale_files_go_and_foreign_ones_stay(store):
    mine = plant(
        "tables/mine.csv", "tables/table-01.tex", "figures/plot.png", "built-from.txt", "written/a.json"
    )
    store.run("s", PAIR)
    refuse_foreign_files(Store("results"))
    store.report()
    mine += plant("tables/s-auc-roc.md")  # Edited since
    store.report(metrics="auc_pr")
    assert store.files("tables/s-auc-roc.*") == ["s-auc-roc.md"]
    assert [path.read_text() for path in mine] == ["mine"] * 6


@pytest.mark.parametrize(
    "name", ["index.html", "tables/s-ranking.tex", "figures/s.svg", "tables", "index.html/a"]
)
def test_a_foreign_file_in_the_way_is_refused(store, refused, name):
    (mine,) = plant(name)
    store.run("s", PAIR)
    with pytest.raises(InputError, match="in the report's way"):
        refuse_foreign_files(Store("results"))
    assert name.removesuffix("/a") in refused("report results")
    assert [path for path in Path("results/report").rglob("*") if path.is_file()] == [mine]
    assert mine.read_text() == "mine"


@pytest.mark.slow
def test_every_file_of_a_report_is_foreseen_before_training(release_store):
    shutil.rmtree("results/report")
    release_store.run("s", release_store.field("abcdef", "xyz"), protocol="fair", select="label-free")
    release_store.report()
    foreseen = possible_files(record for run in Store("results").read().runs for record in run.studies)
    written = [path.relative_to("results").as_posix() for path in Path("results/report").glob("[tf]*/*")]
    assert len(written) > 200
    assert [name for name in written if not foreseen.fullmatch(name)] == []


def test_a_report_that_kept_no_list_of_its_files_is_never_written_over(release_store, refused):
    before = release_store.text("index.html")
    assert "Move or delete it" in refused("report results")
    assert release_store.text("index.html") == before


def test_a_build_that_was_cut_short_leaves_nothing_in_the_way(store, monkeypatch):
    store.run("s", PAIR)
    store.report()
    store.run("s", {("b", "x"): [[0.3]]})
    write = Location.write

    def failing(location, name, content):
        write(location, name, content)
        if name.endswith("s-ranking.md"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Location, "write", failing)
        store.report()
    assert not has_report(Store("results"), Store("results").read())
    store.report()
    assert has_report(Store("results"), Store("results").read())


@pytest.mark.figures
@pytest.mark.slow
def test_only_what_changed_is_drawn_again(store):
    def drawn():
        store.figures.clear()
        store.report()
        return len(store.figures)

    store.run("s", PAIR)
    assert (drawn(), drawn()) == (2, 0)
    store.run("t", {("a", "z"): [[0.3]]})
    assert drawn() == 1
    Path("results/report/figures/s.svg").unlink()
    assert drawn() == 1
    store.run("s", PAIR, report="digits: 2")
    assert drawn() == 0
    store.run("s", PAIR, report="footer: false")
    assert drawn() == 2
    store.run("s", {("a", "x"): [[0.5]]}, report="footer: false", version="2")
    assert drawn() == 2


@pytest.mark.slow
def test_printing_an_unchanged_report_imports_no_heavy_library(store):
    run_inline("benchmark", datasets="wine", methods=["lof", "ecod"], seeds=0)
    store.run("wide", store.field("abcdefg", "xyz"), protocol="fair", select="label-free")
    store.report()
    code = """
import sys
from sweeps.reports.build import Store, has_report, headline_tables, refuse_foreign_files
store = Store("results")
contents = store.read()
refuse_foreign_files(store)
names = [table.name for run in contents.runs for table in headline_tables(store, contents, run)]
print(has_report(store, contents), *names, *{"matplotlib", "scipy", "torch"} & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == "True table-01 benchmark-ranking wide-auc-pr wide-selection wide-ranking\n"
