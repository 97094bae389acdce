"""What a run writes down about where it comes from."""

import shutil
import subprocess
from pathlib import Path

from helpers import train_inline, write

from sweeps.store.store import Store

STUDY = "datasets: wine\nseeds: 0\nmethods: [norm]"


def git(*arguments):
    command = ["git", "-C", "project", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.check_output([*command, *arguments], text=True).strip()


def runs(out="results"):
    return Store(out).read().runs


def test_a_run_records_its_name_and_the_state_of_the_studys_repository():
    def recorded(**options):
        train_inline("project/s.yaml", out="project/results", **options)
        return [(run.name, run.commit, run.dirty) for run in runs("project/results")]

    Path("project").mkdir()
    write("project/s.yaml", STUDY)
    assert recorded() == [("", "", False)]
    git("init", "-q")
    git("add", "s.yaml")
    git("commit", "-qm", "Add a study")
    commit = git("rev-parse", "HEAD")
    assert recorded(name="[first] try")[1:] == [("[first] try", commit, False)]  # The store does not count.
    assert len(recorded()) == 2  # Nothing is new.
    write("project/helper.py", "")
    assert recorded()[2:] == [("", commit, True)]
    Path("project/helper.py").unlink()
    assert recorded()[3:] == [("", commit, False)]
    write("project/s.yaml", f"{STUDY}\n# A comment")
    assert recorded()[4:] == [("", commit, True)]


def test_a_run_after_copying_in_another_store_records_that_it_knew_both():
    for out in ("results", "theirs"):
        train_inline(write("s.yaml", STUDY), out=out)
    shutil.copytree("theirs", "results", dirs_exist_ok=True)
    mine, theirs = runs()
    assert not theirs.knew(mine)
    for _ in range(2):
        train_inline("s.yaml")
        assert [run.follows for run in runs()] == [[], [], [mine.id, theirs.id]]


def test_a_built_in_study_is_printed_as_a_file_to_start_from(mcm, refused):
    assert "methods:" in mcm("list studies masking").out
    assert "mcm list methods" in refused("list methods knn")
