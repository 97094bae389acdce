"""Which commit a user's folder is at."""

import subprocess
from pathlib import Path

# Other untracked files, such as a store or a log, say nothing about what was run.
_SOURCE_FILES = (":/*.py", ":/*.yaml", ":/*.yml")


def git_state(studies: list[str]) -> tuple[str, bool]:
    """The commit, and whether the files differ from it. Without a repository, the commit is empty.

    The repository is that of the first study file that lies in one, or else that of the current folder.
    """
    files = [Path(study).expanduser() for study in studies]
    for folder in [*(file.parent for file in files if file.is_file()), Path()]:
        if commit := _git(folder, "rev-parse", "--verify", "HEAD"):
            changed = _git(folder, "status", "--porcelain", "--untracked-files=no")
            added = _git(folder, "ls-files", "--others", "--exclude-standard", "--", *_SOURCE_FILES)
            return commit, bool(changed or added)
    return "", False


def _git(folder: Path, *arguments: str) -> str:
    """What it prints. That is nothing if it fails or is not installed."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    except OSError:
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""
