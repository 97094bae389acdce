"""Gets the datasets that a run needs."""

from rich.console import Console

from mcm.errors import InputError
from sweeps.data.download import UnavailableError, fetch, needed_files
from sweeps.data.sources import Dataset
from sweeps.execution.preparation import Preparation
from sweeps.fits import Fit

_MOST_FILES_NAMED = 20


def size_datasets(ready: Preparation, console: Console) -> None:
    """A key may depend on a dataset's size, so those of unknown size are fetched before planning."""
    unsized = [name for name, source in ready.sources.items() if not source.is_sized]
    if unsized:
        missing = fetch_datasets(ready, unsized, console)
        ready.designs = [design.without(missing) for design in ready.designs]
        ready.take_sizes([name for name in unsized if name not in missing])


def datasets_of(fits: list[Fit]) -> list[str]:
    return list(dict.fromkeys(fit.split.dataset for fit in fits))


def fetch_datasets(ready: Preparation, names: list[str], console: Console) -> set[str]:
    """Get every file of these datasets. Returns those to go without."""
    problems: dict[str, list[str]] = {}
    for position, name in enumerate(names, 1):
        for file in needed_files(ready.sources[name]):
            try:
                with console.status(f"Fetching {file.name} ({position} of {len(names)})"):
                    fetch(file, ready.folder)
            except UnavailableError as error:
                problems.setdefault(name, []).append(str(error))
    lines = [line for found in problems.values() for line in found]
    if len(lines) > _MOST_FILES_NAMED:
        lines[_MOST_FILES_NAMED:] = [f"{len(lines) - _MOST_FILES_NAMED} more files could not be had."]
    others = len(problems) < len(ready.sources)
    if problems and not (ready.request.skip_missing and others):
        way_out = " (or add --skip-missing to run the other datasets)" if others else ""
        raise InputError("\n".join(lines) + way_out)
    for line in lines:
        ready.say(f"Skipping: {line}")
    return set(problems)


def load_named(ready: Preparation, name: str) -> Dataset:
    from sweeps.data.loading import load_dataset

    return load_dataset(ready.sources[name], ready.folder)
