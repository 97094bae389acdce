"""Writing files without ever leaving half of one, or letting more people read them than before."""

import os
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mcm.errors import InputError


@dataclass(frozen=True)
class Readers:
    """Who may read a file besides its owner: everyone, one group, or nobody."""

    everyone: bool = False
    group: int | None = None

    def __and__(self, other: "Readers") -> "Readers":
        """Those who are among both."""
        if self.everyone or self == other:
            return other
        return self if other.everyone else OWNER


EVERYONE, OWNER = Readers(everyone=True), Readers()


def readers_of(sources: Iterable[Path], destination: Path) -> Readers:
    """Who can read all of `sources`, and so may read what is made from them at `destination`.

    A closed folder guards the files in it. One that also holds `destination` needs no copying.
    """
    guards_destination = set(Path(os.path.realpath(destination)).parents)
    readers = EVERYONE
    for source in sources:
        file = Path(os.path.realpath(source))
        with suppress(FileNotFoundError):
            readers &= _allowed(file, group_bit=stat.S_IRGRP, others_bit=stat.S_IROTH)
            for folder in set(file.parents) - guards_destination:
                readers &= _allowed(folder, group_bit=stat.S_IXGRP, others_bit=stat.S_IXOTH)
    return readers


def _allowed(path: Path, *, group_bit: int, others_bit: int) -> Readers:
    facts = path.stat()
    if facts.st_mode & others_bit:
        return EVERYONE
    return Readers(group=facts.st_gid) if facts.st_mode & group_bit else OWNER


@contextmanager
def replacing(path: Path, readers: Readers = EVERYONE) -> Iterator[Path]:
    """Yield an empty scratch file that takes the place of `path` once the block has succeeded.

    A symbolic link stays, and the file that it names is replaced. The new file has the permissions of the
    old one, or else the usual ones, without those that would open it to more than `readers`.
    """
    target = Path(os.path.realpath(path))
    # The dot hides it from Parquet readers that list the folder meanwhile.
    scratch = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        old = target.stat() if os.path.lexists(target) else None
        is_usual = old is None and readers.everyone
        scratch.touch(0o666 if is_usual else 0o600, exist_ok=False)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if old is not None:
            _permit(scratch, stat.S_IMODE(old.st_mode), old.st_gid, readers)
        elif readers.group is not None:
            _permit(scratch, 0o640, readers.group, readers)
        scratch.replace(target)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(
            f"Cannot write {path}: {reason}. Nothing stored before was changed. "
            "Free some space or choose a writable place, then run the command again."
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def _permit(file: Path, mode: int, group: int, readers: Readers) -> None:
    """Give a file of its owner's alone that mode and group, as far as `readers` allows."""
    if not readers.everyone:
        mode &= 0o770 if group == readers.group else 0o700
    try:
        if file.stat().st_gid != group:
            os.chown(file, -1, group)
    except OSError:  # We are not in that group, so ours gets what everyone gets.
        as_everyone = (mode & stat.S_IRWXO) << 3
        mode = (mode & ~stat.S_IRWXG) | as_everyone
    with suppress(PermissionError):  # Some file systems have no permissions.
        file.chmod(mode)


def csv_text(text: str) -> str:
    """Text that a spreadsheet will show and not run: a leading formula sign gets an apostrophe."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r") else text
