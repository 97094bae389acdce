"""What is wrong with a design as a whole, found before any training."""

import math
import warnings

from mcm.errors import InputError
from sweeps.data.contamination import n_validation
from sweeps.fits import FIXED_PROTOCOLS, KNOWN_ANOMALIES, PAPER_PROTOCOLS
from sweeps.planning.arms import Arm, Design
from sweeps.store.selection import needs_held_out_rows
from sweeps.studies.request import Request

MOST_FITS = 1_000_000


def check_design(design: Design) -> None:
    protocols = {design.protocol_of(source) for source in design.sources.values()}
    for protocol in sorted(protocols):
        for rule in {design.rule, *(arm.rule for arm in design.arms if arm.rule)}:
            check_rule(rule, protocol)
    if design.study.train_contamination and "adbench" in protocols:
        raise InputError(
            f"{design.name} adds anomalies to the training rows, which the adbench protocol fixes. "
            "Use --protocol fair or released."
        )
    _check_given_splits(design)
    _warn_of_fewer_known_anomalies(design)
    for arm in design.arms:
        if (arm.rule or design.rule) == "transfer":
            _check_transfer(arm)


def check_rule(rule: str, protocol: str) -> None:
    lacks_normal_rows = protocol in PAPER_PROTOCOLS and needs_held_out_rows(rule)
    if lacks_normal_rows or (rule == "validation" and protocol in FIXED_PROTOCOLS):
        name = rule.partition("@")[0]
        raise InputError(
            f"The {protocol} protocol sets no rows aside for {name} selection. Add --protocol fair."
        )


def _check_given_splits(design: Design) -> None:
    for source in design.sources.values():
        if design.protocol_of(source) != "given":
            continue
        if source.train_rows is None:
            raise InputError(
                f"{source.name} holds no split of its own. The given protocol needs an .npz or .mat file "
                "with the arrays train, train_labels, test and test_labels."
            )
        test_anomalies = source.anomalies - source.train_anomalies
        if source.train_rows < 2 or not 0 < test_anomalies < source.rows - source.train_rows:
            raise InputError(
                f"The split in {source.name} needs two training rows, and test rows of both classes. "
                "Correct it, or use --protocol fair."
            )


def _warn_of_fewer_known_anomalies(design: Design) -> None:
    wanted = design.study.known_anomalies
    if wanted == KNOWN_ANOMALIES or design.study.anomaly_types:
        return
    fair = [source for source in design.sources.values() if design.protocol_of(source) == "fair"]
    counts = {source.name: n_validation(source.anomalies, wanted) for source in fair}
    if not fair:
        warnings.warn(
            "known_anomalies has no effect, as only the fair protocol sets any aside.", stacklevel=1
        )
    elif fewer := [f"{name} has {count}" for name, count in counts.items() if count < wanted]:
        message = (
            f"So that enough anomalies stay to test on, fewer than {wanted} are known: {', '.join(fewer)}."
        )
        warnings.warn(message, stacklevel=1)


def _check_transfer(arm: Arm) -> None:
    if arm.tuning.sampling.most_settings(arm.tuning.space) == 1:
        return
    if arm.start != "defaults" or arm.tuning.sampling.sampler in ("optuna", "halving"):
        raise InputError(
            f"`select: transfer` compares the same settings of {arm.label} on all datasets. "
            "Use `sampler: grid` or `random`, and no `start`."
        )
    if len(arm.sources) < 2:
        raise InputError(
            f"`select: transfer` chooses the setting of {arm.label} on other datasets, and there are none. "
            "Add datasets, or use --select auto."
        )


def refuse_oversized(designs: list[Design]) -> None:
    total = 0
    starts: dict[tuple[str, str], int] = {}  # Shared by the arms of all studies
    for design in designs:
        study = design.study
        n_scenarios = max(1, len(study.train_contamination)) * max(1, len(study.anomaly_types))
        for arm in design.arms:
            n_cells = len(arm.sources) * n_scenarios * math.prod(map(len, arm.axes.values()))
            n_searched = len(study.seeds) * arm.tuning.sampling.most_settings(arm.tuning.space)
            if arm.start == "defaults":
                total += n_cells * n_searched
            else:
                total += n_cells * len(study.seeds)
                starts |= {(arm.method.name, source.name): n_searched for source in arm.sources}
    total += sum(starts.values())
    if total > MOST_FITS:
        raise InputError(
            f"This run would plan {total:,} fits, and the limit is {MOST_FITS:,}. "
            "Use fewer values, seeds or datasets, or `sampler: random` with a budget."
        )


def warn_of_idle_flags(request: Request, designs: list[Design]) -> None:
    arms = [arm for design in designs for arm in design.arms]
    reads_a_table = any(source.is_table for arm in arms for source in arm.sources)
    searches = [arm for arm in arms if arm.tuning.sampling.most_settings(arm.tuning.space) > 1]
    idle = []
    if request.published_settings and not any(arm.start == "published" for arm in arms):
        idle.append("--published-settings has no effect, as no entry of this run starts from MCM's tuning.")
    if request.select and not any(arm.rule is None for arm in searches):
        idle.append("--select has no effect, as this run has no search that goes by it.")
    if request.workers and request.executor == "inline":
        idle.append("--workers has no effect, as the inline executor trains one pack at a time.")
    if not reads_a_table:
        flags = [f"--{name.replace('_', '-')}" for name in request.table_flags()]
        idle += [f"{flag} has no effect, as no dataset of this run is a table of your own." for flag in flags]

    applied = {key for design in designs for key in _applied_overrides(design)}
    for key in request.overrides:
        if key not in applied:
            idle.append(f"--set {key} has no effect, as the study's own columns decide that value.")
    for message in idle:
        warnings.warn(message, stacklevel=1)


def _applied_overrides(design: Design) -> set[str]:
    return {key for arm in design.arms for key in arm.tuning.overrides}
