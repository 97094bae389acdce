"""Running studies from Python."""

import os
import shlex
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console

from mcm.tables.options import TableOptions
from sweeps.reports.build import (
    closing_lines,
    has_report,
    headline_tables,
    refuse_foreign_files,
    write_report,
)
from sweeps.reports.output.terminal import print_table
from sweeps.status.counts import counts_table
from sweeps.store.shipping import FOLDER, copy_shipped
from sweeps.store.store import Store
from sweeps.studies.request import DEFAULT_WAIT_SECONDS, Request

PathText = str | os.PathLike[str]


def run(
    *studies: PathText | Iterable[PathText],
    datasets: PathText | Iterable[PathText] = (),
    methods: str | Iterable[str] = (),
    seeds: int | Iterable[int] = (),
    set: Mapping[str, Any] | None = None,
    protocol: str | None = None,
    select: str | None = None,
    published_settings: bool = False,
    label: str | None = None,
    out: PathText = "results",
    data_dir: PathText | None = None,
    skip_missing: bool = False,
    device: str = "auto",
    address: str | None = None,
    executor: str = "ray",
    wait: float = DEFAULT_WAIT_SECONDS,
    dry_run: bool = False,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    skip_rows: int = 0,
    date_format: str | None = None,
    categorical: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    sheet: str | None = None,
    timeout: float | None = None,
    workers: int | None = None,
    callbacks: Iterable[Any] = (),
    packs_per_gpu: int | None = None,
    no_report: bool = False,
    name: str = "",
    track: str | Iterable[str] = (),
) -> pd.DataFrame:
    """`mcm run`, with an argument for each flag. docs/running.md says more about each.

    Args:
        studies: Names of built-in studies, or YAML files.
        datasets: Names, suites, files or folders, in place of the studies' own.
        methods: Names, `file.py:Class` or import paths. `all` keeps the studies' own.
        seeds: In place of the studies' own.
        set: Maps `KEY` or `METHOD.KEY` to a value, or to a list of values to search.
        protocol: How rows are split: `released`, `stated`, `fair`, `adbench` or `given`.
        select: The rule: `auto`, `label-free`, `validation`, `test`, `transfer` or `file.py:name`.
        published_settings: Whether to start from MCM's published settings, and skip its tuning.
        label: The column that marks anomalies in your tables.
        out: The store: a folder or an s3:// address.
        data_dir: Where datasets are kept. The default is $MCM_DATA_DIR, or else your cache.
        skip_missing: Whether to run without the datasets that cannot be had.
        device: Where networks train: `auto`, `cpu` or `cuda`.
        address: The Ray cluster to join. Without one, a private Ray is started.
        executor: `ray`, or `inline` to train in this process.
        wait: How many seconds to wait for a cluster to supply a worker.
        dry_run: Whether only to print the number of fits and their estimated time.
        sep, decimal, encoding, skip_rows, date_format, categorical, ignore, sheet: How to read your tables,
            as in docs/your-table.md.
        timeout: After how many seconds a fit is ended and stored as failed.
        workers: The most packs to train at once. The default is one for each usable core.
        callbacks: Ray Tune's, to which a pack is one trial. They write to the store's folder `tune`.
        packs_per_gpu: How many packs share a GPU. The default is two, where the card allows it.
        no_report: Whether to print the tables without writing report files.
        name: Text that `mcm status` and `mcm compare` show for this run.
        track: `tensorboard`, `mlflow` or both. Each fit becomes one run there.

    Returns:
        The stored rows of the planned fits. Their `status` shows any failures.

    Raises:
        mcm.InputError: For bad input, before any training.
    """
    names = [text for study in studies for text in _texts(study)]
    overrides = {key: _items(values) for key, values in (set or {}).items()}
    flags: dict[str, Any] = {"datasets": _texts(datasets), "methods": _texts(methods), "seeds": _items(seeds)}
    given = {
        **flags,
        "set": overrides,
        "protocol": protocol,
        "select": select,
        "published_settings": published_settings,
    }
    arguments = [*map(repr, names), *(f"{flag}={value!r}" for flag, value in given.items() if value)]
    request = Request(
        names,
        **flags,
        overrides=overrides,
        protocol=protocol,
        select=select,
        published_settings=published_settings,
        label=label,
        table_options=TableOptions(
            sep=sep,
            decimal=decimal,
            encoding=encoding,
            skip_rows=skip_rows,
            date_format=date_format,
            categorical=tuple(_texts(categorical)),
            ignore=tuple(_texts(ignore)),
            sheet=sheet,
        ),
        out=os.fspath(out),
        data_dir=None if data_dir is None else os.fspath(data_dir),
        skip_missing=skip_missing,
        device=device,
        address=address,
        executor=executor,
        wait=wait,
        timeout=timeout,
        workers=workers,
        packs_per_gpu=packs_per_gpu,
        no_report=no_report,
        callbacks=list(callbacks),
        name=name,
        track=_texts(track),
        command=f"sweeps.run({', '.join(arguments)})",
    )
    return carry_out(request, dry_run=dry_run)[0]


def carry_out(request: Request, *, dry_run: bool) -> tuple[pd.DataFrame, bool]:
    """Run, print the outcome and build the report. Returns the planned fits, and whether all are done."""
    # These import torch.
    from sweeps.execution.preparation import Preparation
    from sweeps.execution.runner import run_request

    console, errors = Console(), Console(stderr=True)
    say = partial(errors.print, markup=False, highlight=False, soft_wrap=True)
    ready = Preparation(request, say)
    if dry_run:
        from sweeps.execution.dry_run import dry_run as describe_plan

        for table in describe_plan(ready):
            print_table(table, console)
        return ready.contents.fits.iloc[:0], True
    store = ready.store
    try:
        summary = run_request(ready, errors)
        contents = store.read() if summary.changed else ready.contents
        # The report comes first, so that a closed pipe cannot prevent it.
        if not request.no_report and (summary.changed or not has_report(store, contents)):
            for warning in write_report(store, contents):
                say(warning)
    except BaseException:
        store.location.patience.end()  # Or threads that wait out an outage would keep the process alive.
        raise
    counts, complete = counts_table(summary.run.studies, contents.fits)
    for table in (*headline_tables(store, contents, summary.run), counts):
        print_table(table, console)
    tell = partial(console.print, markup=False, highlight=False, soft_wrap=True)
    if request.no_report:
        where = f"For the report: mcm report {shlex.quote(store.location.text)}"
    else:
        where = f"Report: {store.location.describe('report/index.html')}"
    tell(f"Trained {summary.trained:,} fits. {where}")
    for line in closing_lines(store, contents, summary.run):
        tell(line)
    planned = frozenset().union(*(study.keys() for study in summary.run.studies))
    return contents.fits[contents.fits["key"].isin(planned)].reset_index(drop=True), complete


def refit(
    out: PathText,
    study: str,
    *,
    dataset: str | None = None,
    column: str | None = None,
    seed: int | None = None,
    data_dir: PathText | None = None,
    device: str = "auto",
) -> Any:
    """Train the setting or blend that a study chose again, on the same rows, and return the detector.

    Args:
        out: The store that the study ran in.
        study: The study's name.
        dataset: Needed if the study has several.
        column: The table's column. It is needed if the study has several.
        seed: Whose setting and rows to take. The default is the study's first.
        data_dir: Where datasets are kept.
        device: Where networks train: `auto`, `cpu` or `cuda`.

    Returns:
        An `mcm.MCM`, an `mcm.AutoMCM` or an `mcm.Blend` of those. For any other method it is an object with
        `decision_function`, `threshold_`, `predict` and `members`, and the heaviest's `model` and `params`.
    """
    from sweeps.execution import refit as refitting
    from sweeps.execution.winner import find_winner

    winner = find_winner(Store(out).read(), study, dataset, column, seed)
    return refitting.refit(winner, None if data_dir is None else os.fspath(data_dir), device)


def reference(out: PathText = "results") -> str:
    """`mcm reference`: copy the shipped fits into the store `out`, and return the address of its report."""
    store = Store(out)
    refuse_foreign_files(store, [study for run in Store(FOLDER).read().runs for study in run.studies])
    copy_shipped(store)
    contents = store.read()
    if not has_report(store, contents):
        from joblib import cpu_count

        write_report(store, contents, n_jobs=min(cpu_count(), 8))  # Its figures take nearly all of the time.
    return store.location.describe("report/index.html")


def _items(value: Any) -> list[Any]:
    """One value or several, as a list of Python's own types."""
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        value = [value]
    return [item.item() if isinstance(item, np.generic) else item for item in value]


def _texts(value: PathText | Iterable[PathText]) -> list[str]:
    return [os.fspath(item) for item in _items(value)]
