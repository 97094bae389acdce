"""Permissions and symbolic links of the files that are written."""

import os
import stat
from pathlib import Path

import pytest

from mcm.errors import InputError
from mcm.writing import EVERYONE, OWNER, Readers, readers_of, replacing


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def made(name, mode):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text("old")
    path.chmod(mode)
    return path


def written(name, readers=EVERYONE):
    """The mode of the new file."""
    with replacing(Path(name), readers) as scratch:
        scratch.write_text("new")
    return stat.S_IMODE(Path(name).stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o400])
def test_a_file_that_is_written_over_keeps_its_mode(mode):
    assert written(made("out", mode)) == mode


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (0o644, None, 0o644),
        (0o600, None, 0o600),
        (0o640, None, 0o640),
        (0o600, 0o666, 0o600),
        (0o640, 0o644, 0o640),
        (0o640, 0o600, 0o600),
    ],
)
def test_a_file_is_as_private_as_what_it_is_made_from(source, old, new):
    if old is not None:
        made("out", old)
    sources = [made("open", 0o644), made("table", source)]
    assert written("out", readers_of(sources, Path("out"))) == new


def test_a_closed_folder_counts_unless_it_guards_the_new_file_too():
    table = made("closed/table", 0o644)
    table.parent.chmod(0o700)
    Path("link").symlink_to(table)
    assert readers_of([Path("link")], Path("out")) == OWNER
    assert readers_of([table], Path("closed/out")) == EVERYONE


def test_a_file_of_one_group_is_not_opened_to_another():
    others = Readers(group=os.getegid() + 1)
    assert written(made("out", 0o664), others) == 0o600
    assert others & Readers(group=os.getegid()) == OWNER


def test_a_private_file_is_private_while_it_is_written():
    with replacing(made("out", 0o600)) as scratch:
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o600


@pytest.mark.parametrize("exists", [True, False])
def test_a_symbolic_link_is_written_through(exists):
    target = made("elsewhere/target", 0o600)
    if not exists:
        target.unlink()
    Path("link").symlink_to(target)
    written("link")
    assert (Path("link").is_symlink(), target.read_text()) == (True, "new")


def test_a_link_to_itself_is_refused():
    Path("link").symlink_to("link")
    with pytest.raises(InputError, match="symbolic links"):
        written("link")
