"""`mcm tune`: sweeps the portfolio on a table that needs no labels, and says what to train on all of it."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Console

from mcm.detectors.thresholds import N_FOLDS
from mcm.errors import InputError
from mcm.table_commands import Table, parse_for_sweeping
from mcm.tables.options import TableOptions
from sweeps.data.content import content_hash
from sweeps.data.sources import Dataset, Source
from sweeps.execution.preparation import Preparation
from sweeps.execution.runner import run_request
from sweeps.execution.weights import head_start, member_merits, weights_of
from sweeps.fits import Fit
from sweeps.methods.base import Method
from sweeps.planning.plan import Plan
from sweeps.planning.planner import Hardware
from sweeps.store.records import Cell
from sweeps.studies.request import Request
from sweeps.values import Params, value_text

STUDY = "portfolio"
FEWEST_ROWS = 10
_MOST_SWEPT_ROWS = 4_000
_MOST_FINAL_ROWS = 20_000
_SWEEP_SHARE = 0.5  # Of the time that is left when the table has been read
_GROWTH = 1.3  # A fit's time grows about with this power of its rows.
_ROWS_OF_ONE_FOLD = 25_000  # From here on, the threshold needs only one fold.


@dataclass
class Candidate:
    method: Method
    fit: Fit
    label: str  # Its method, and the values that set it apart
    is_leading: bool  # The first entry's default, which is kept if nothing is known
    result: pd.Series | None = None  # Its stored fit. None if there was no time for it.
    weight: float = 0.0
    most_rows: int = 0  # Of its last training. 0 stands for all.

    @property
    def is_sound(self) -> bool:
        return self.result is not None and self.result["status"] == "ok"

    def as_member(self) -> Params:
        params = self.fit.params | {"max_train_rows": self.most_rows}
        return (self.method.as_member(params) or {}) | {"weight": self.weight}


def swept_source(path: Path, table: Table, options: TableOptions, seed: int) -> Source:
    """A sample of the normal rows, and every known anomaly."""
    parsed, notation, n_features = parse_for_sweeping(table, options)
    is_known = table.is_known_anomaly
    normals = np.random.default_rng(seed).permutation(np.flatnonzero(~is_known))[:_MOST_SWEPT_ROWS]
    rows = np.concatenate([np.sort(normals), np.flatnonzero(is_known)])
    dataset = Dataset(
        parsed.iloc[rows].reset_index(drop=True), is_known[rows].astype(np.int8), notation=notation
    )
    counts = len(rows), n_features, int(is_known.sum())
    return Source(
        path.name, "file", content_hash(dataset), *counts, loaded=dataset, path=str(path.absolute())
    )


def sweep(request: Request, n_normal_rows: int, deadline: float) -> list[Candidate]:
    """Every setting of the portfolio, with its result and its weight. `deadline` is by `time.monotonic`."""
    console = Console(stderr=True)
    now = time.monotonic()
    request = replace(request, deadline=now + _SWEEP_SHARE * (deadline - now))
    ready = Preparation(request, partial(console.print, markup=False, highlight=False, soft_wrap=True))
    for method in ready.methods.values():
        if method.as_member(method.setting({}, "fair", "fp32").params) is None:
            raise InputError(
                f"A model file cannot hold {method.name}. Take it out of -m, or give it to `mcm run` with "
                "labels, and get the detector from sweeps.refit."
            )
    hardware = ready.hardware()
    plan = ready.planner(hardware).plan
    candidates = [found for cell in plan.studies[0].cells for found in _candidates(cell, plan, ready)]
    _keep_what_fits(ready, plan, hardware)
    run_request(ready, console)
    _weigh(candidates, ready)
    _fit_into_the_time(candidates, ready, n_normal_rows, deadline)
    return candidates


def _candidates(cell: Cell, plan: Plan, ready: Preparation) -> list[Candidate]:
    found = []
    for at, key in enumerate(cell.keys[0]):
        fit = plan.fits[key]
        label = " ".join([cell.method, *(f"{name}={value_text(fit.params[name])}" for name in cell.searched)])
        is_leading = cell is plan.studies[0].cells[0] and at == cell.default
        found.append(Candidate(ready.methods[cell.method], fit, label, is_leading))
    return found


def _keep_what_fits(ready: Preparation, plan: Plan, hardware: Hardware) -> None:
    """Entries in their order, by estimated time. A cluster's workers share the work, so there all stay."""
    assert ready.request.deadline is not None
    if ready.request.address:
        return
    (design,), model = ready.designs, ready.time_model(hardware.device)
    seconds = dict.fromkeys((arm.label for arm in design.arms), 0.0)
    for fit in ready.known.pending(plan):
        price = model.price(fit)
        seconds[plan.entries[fit.key]] += price.of(1) if price else 0
    left = ready.request.deadline - time.monotonic()
    n_in_time = sum(total <= left for total in accumulate(seconds.values()))
    ready.designs = [replace(design, arms=design.arms[: max(1, n_in_time)])]


def _weigh(candidates: list[Candidate], ready: Preparation) -> None:
    store = ready.store
    contents = store.read()
    stored = contents.fits.set_index("key")
    for candidate in candidates:
        if candidate.fit.key in stored.index:
            candidate.result = stored.loc[candidate.fit.key]
    leading = next(candidate for candidate in candidates if candidate.is_leading)
    sound = [candidate for candidate in candidates if candidate.is_sound]
    if leading.result is not None and not sound:
        raise InputError(f"No setting could be trained. {leading.label}: {leading.result['error']}")
    if not sound or (leading.result is None and leading.method.head_start):
        leading.weight = 1.0
        return

    keys, split = [candidate.fit.key for candidate in sound], store.split_rows(leading.fit.split.key)
    by_role = [split.scores_by_role(store.score_vectors(contents.parts[key])[key]) for key in keys]
    n_known = len(by_role[0].get("validation", ()))
    merits = member_merits(by_role, with_labels=n_known > 0)
    merits += [head_start(own.method.head_start, n_known) if own.is_leading else 0 for own in sound]
    for candidate, weight in zip(sound, weights_of(merits), strict=True):
        candidate.weight = float(weight)


def _fit_into_the_time(candidates: list[Candidate], ready: Preparation, n_rows: int, deadline: float) -> None:
    """Members learn from fewer rows, and then the lightest go, until the last training should end in time."""
    kept = sorted((own for own in candidates if own.weight), key=lambda own: -own.weight)
    (source,) = ready.sources.values()
    n_swept = source.rows - source.anomalies
    n_trainings = 1 + min(N_FOLDS, math.ceil(_ROWS_OF_ONE_FOLD / n_rows))

    def seconds(most_rows: int) -> float:
        results = [own.result for own in kept if own.result is not None]
        in_the_sweep = sum(result["fit_seconds"] + result["choice_seconds"] for result in results)
        return in_the_sweep * n_trainings * (min(most_rows, n_rows) / n_swept) ** _GROWTH

    most_rows = _MOST_FINAL_ROWS
    while seconds(most_rows) > deadline - time.monotonic():
        if min(most_rows, n_rows) > n_swept:
            most_rows = max(n_swept, min(most_rows, n_rows) // 2)
        elif len(kept) > 1:
            kept.pop().weight = 0.0
        else:
            break
    total = sum(own.weight for own in kept)
    for own in kept:
        own.weight /= total
        cap = min(most_rows, own.fit.params["max_train_rows"] or most_rows)
        bounds_itself = len(kept) == 1 and own.method.head_start
        own.most_rows = cap if cap < n_rows and not bounds_itself else 0
