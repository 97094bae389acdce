"""Words the verdicts: a row for each claim, a row for each comparison, and `versus`."""

import math
from collections.abc import Sequence

from sweeps.reports.differences import (
    FEWEST_DATASETS,
    MOST_PROJECTED_DATASETS,
    NEGLIGIBLE,
    Difference,
    Verdict,
    datasets_to_settle,
)
from sweeps.reports.metrics import sign_of
from sweeps.reports.naming import CLAIMS, VERDICTS
from sweeps.reports.pair_tests import PairTests
from sweeps.reports.statistics import wilcoxon_p
from sweeps.reports.table import NO_VALUE, Table, Value, counted, percent, some
from sweeps.reports.tables.styling import study_table
from sweeps.reports.verdicts import Coverage, Evidence, Judged, strongest
from sweeps.reports.view import StudyView

_NamedRow = dict[str, str | Value]
_NOT_RUN = "not run"
TEST_IN_WORDS = (
    "Low and high bound the 95% interval of a paired t-test over the datasets that both columns have "
    "completed. It is widened by the same Holm correction as p, so it excludes zero exactly when p is below "
    f"0.05. Both need {FEWEST_DATASETS} datasets."
)
_VERDICTS_IN_WORDS = (
    "A claim is supported if every one of its intervals lies above zero, and contradicted if one lies "
    f"below zero. If one lies within ±{NEGLIGIBLE}, there is no real difference. Otherwise it is not settled."
)


def p_value(p: float) -> Value:
    """Rounding never carries it across 0.05."""
    if p < 0.0001:
        return Value(p, text="< 0.0001", lower_is_better=True)
    if p < 0.05 and f"{p:.2g}" == "0.05":
        return Value(p, text="< 0.05", lower_is_better=True)
    return Value.formatted(p, ".2g", lower_is_better=True)


def difference_in_words(pair: Difference) -> str:
    """Such as `+0.012 (95% interval -0.003 to +0.027, p = 0.11)`."""
    if not pair.is_tested:
        return f"{pair.mean:+z.3f}"
    p = p_value(pair.p).main
    relation = "" if p.startswith("<") else "= "
    return f"{pair.mean:+z.3f} (95% interval {pair.low:+.3f} to {pair.high:+.3f}, p {relation}{p})"


def lead_in_words(pair: Difference) -> str:
    """The difference, and what follows from it."""
    if not pair.is_tested:
        return f"{difference_in_words(pair)}, on too few datasets for a test"
    outcome = {
        Verdict.SUPPORTED: "which is significant",
        Verdict.CONTRADICTED: "so it is significantly behind",
        Verdict.NO_REAL_DIFFERENCE: "which is too small to matter",
        Verdict.NOT_SETTLED: "which is not significant",
    }
    return f"{difference_in_words(pair)}, {outcome[pair.verdict]}"


def difference_values(pair: Difference) -> list[Value]:
    """The mean and the ends of its interval."""
    return [Value(number, is_signed=True) for number in (pair.mean, pair.low, pair.high)]


def _to_settle(family: Sequence[Difference]) -> list[str]:
    sentences = []
    if not all(pair.is_tested for pair in family):
        sentences.append(f"A test needs at least {FEWEST_DATASETS} datasets.")
    needed = datasets_to_settle(family)
    if math.isinf(needed):
        sentences.append(f"More than {MOST_PROJECTED_DATASETS:,} datasets would be needed to settle it.")
    elif not math.isnan(needed):
        sentences.append(f"About {needed:,} datasets would settle it.")
    return sentences


def _what_is_missing(judged: Judged) -> str:
    coverage = judged.coverage
    if judged.verdict != Verdict.NOT_SETTLED:
        return ""
    if judged.deciding is None:
        return "Its columns have no complete result on the same dataset."
    compared = [pair for pair in judged.here.differences if pair.datasets]
    sentences = []
    if any(pair.verdict == Verdict.NOT_SETTLED for pair in compared):
        sentences += _to_settle(compared)
    elif not coverage.speaks_to_the_claim:
        sentences.append("Too few of the datasets that it was made about have run.")
    if coverage.rivals < coverage.claimed_rivals:
        sentences.append(f"{coverage.claimed_rivals - coverage.rivals} of its rivals did not run.")
    return " ".join(sentences)


def reason(judged: Judged) -> str:
    """The comparison that decides the verdict, and what would settle an open one."""
    pair = judged.deciding
    if pair is None:
        return _what_is_missing(judged)
    rival = judged.view.label(pair.rival)
    if pair.share is not None:
        rival += f" at {percent(pair.share)}"
    record = f"{counted(pair.wins, 'win')} and {counted(pair.losses, 'loss', 'losses')}"
    text = f"Against {rival}: {difference_in_words(pair)}, {record}."
    compared = [other for other in judged.here.differences if other.datasets]
    if len(compared) > 1 and pair.is_tested:
        passed = sum(other.verdict == Verdict.SUPPORTED for other in compared)
        text = f"Comparisons passed: {passed} of {len(compared)}. {text}"
    return f"{text} {_what_is_missing(judged)}".strip()


def coverage_in_words(coverage: Coverage) -> str:
    text = f"{coverage.datasets} of {counted(coverage.claimed_datasets, 'dataset')}"
    if coverage.other_datasets:
        text += f" and {counted(coverage.other_datasets, 'other')}"
    if coverage.rivals < coverage.claimed_rivals:
        text += f", {coverage.rivals} of {counted(coverage.claimed_rivals, 'rival')}"
    return text


def _place(evidence: Evidence) -> str:
    return NO_VALUE if evidence.place is None else f"{evidence.place} of {evidence.merits.shape[1]}"


def _measure_in_words(claims: Sequence[Judged]) -> str:
    metrics = " or ".join(dict.fromkeys(judged.view.metric.label for judged in claims))
    text = f"Differences are in mean {metrics}, and a positive one favours the claim."
    if any(judged.claim.by == "change" for judged in claims):
        text += " A claim on stability compares the change from the lowest contamination to the highest."
    return text


def _study_notes(claims: Sequence[Judged]) -> list[str]:
    studies: dict[str, list[str]] = {}  # By how their numbers were made
    stalled: dict[str, None] = {}
    for judged in claims:
        view = judged.view
        studies.setdefault(f"{view.text.basis}; {view.text.seeds}", []).append(view.title)
        if judged.stalled_cells:
            stalled[f"{judged.stalled_cells} of {view.label(judged.claim.column)} in {view.title}"] = None
    notes = [f"{some(titles, 20)}: {basis}." for basis, titles in studies.items()]
    if stalled:
        notes.append(f"Cells in which a chosen fit did not learn: {some(stalled, 20)}.")
    return notes


def _table(name: str, title: str, caption: str, rows: list[_NamedRow], claims: Sequence[Judged]) -> Table:
    basis = "; ".join(dict.fromkeys(judged.view.text.basis for judged in claims))
    cells = [list(row.values()) for row in rows]
    return Table(name, title, caption, list(rows[0]), cells, _study_notes(claims), basis=basis)


def _named(claims: Sequence[Judged]) -> list[tuple[str, Judged]]:
    """A claim that several studies make keeps its plain text where it has the most evidence."""
    leading = strongest(claims)
    others = [judged for judged in claims if judged not in leading]
    named = [(judged.claim.text, judged) for judged in leading]
    return named + [(f"{judged.claim.text} [{judged.view.title}]", judged) for judged in others]


def verdicts_table(claims: Sequence[Judged]) -> Table:
    rows: list[_NamedRow] = [
        {
            "Claim": text,
            "Verdict": judged.verdict,
            "Evidence": reason(judged),
            "Covers": f"{coverage_in_words(judged.coverage)}, in {judged.view.title}",
            "Place here": _place(judged.here),
            "Place untuned": _place(judged.untuned),
            "Place published": _place(judged.published),
        }
        for text, judged in _named(claims)
    ]
    caption = (
        f"{_VERDICTS_IN_WORDS} {_measure_in_words(claims)} Places are by mean and prove nothing: as run, "
        "with one setting for all datasets, and in the published cells of the same datasets."
    )
    if len(strongest(claims)) < len(claims):
        caption += " A claim with a study in brackets stands further up too, with more evidence."
    return _table(VERDICTS, "The verdict on each claim", caption, rows, claims)


def _comparison_row(view: StudyView, claim: str, pair: Difference, verdict: Verdict) -> _NamedRow:
    mean, low, high = difference_values(pair)
    return {
        "claim": claim,
        "column": view.label(pair.column),
        "rival": view.label(pair.rival),
        "datasets": Value.count(pair.datasets),
        "difference": mean,
        "low": low,
        "high": high,
        "wins": Value.count(pair.wins),
        "losses": Value.count(pair.losses),
        "p": p_value(pair.p),
        "verdict": verdict,
    }


def _closest_rival_columns(judged: Judged) -> _NamedRow:
    """For programs that read one row per claim. They are the same in all of a claim's rows."""
    view, column, here = judged.view, judged.claim.column, judged.here

    def mean(evidence: Evidence, name: str | None) -> Value:
        if evidence.closest_rival is None:
            return Value(math.nan)
        return Value(sign_of(view.metric) * evidence.merits[name].mean())

    def verdict(evidence: Evidence, absent: str) -> str:
        return absent if evidence.closest_rival is None else judged.verdict_on(evidence)

    def standing(evidence: Evidence, absent: str) -> str:
        rival = evidence.closest_rival
        if rival is None:
            return absent
        means = f"{mean(evidence, column).main} against {mean(evidence, rival).main}"
        return f"{judged.verdict_on(evidence)}: {means} ({view.label(rival)})"

    pair = {pair.rival: pair for pair in here.differences}.get(here.closest_rival or "")
    counts = (pair.wins, pair.ties, pair.losses) if pair else (0, 0, 0)
    return {
        "Claim": judged.claim.text,
        "Verdict": judged.verdict,
        "Coverage": coverage_in_words(judged.coverage),
        "Datasets": Value.count(len(here.merits)),
        "Rivals": Value.count(judged.coverage.rivals),
        "As run": standing(here, _NOT_RUN),
        "Wins, ties, losses": ", ".join(map(str, counts)) if pair else NO_VALUE,
        "Wilcoxon p": Value(wilcoxon_p(here.merits, column, pair.rival) if pair else math.nan),
        "Untuned": standing(judged.untuned, _NOT_RUN),
        "MCM at one fixed setting": standing(judged.untuned, _NOT_RUN),
        "Published cells": standing(judged.published, NO_VALUE),
        "Control": Value(sign_of(view.metric) * judged.control_merit),
        "Study": view.record.name,
        "Metric": view.metric.label,
        "Claimed datasets": Value.count(judged.coverage.claimed_datasets),
        "Closest rival": here.closest_rival or "",
        "Wins": Value.count(counts[0]),
        "Ties": Value.count(counts[1]),
        "Losses": Value.count(counts[2]),
        "Mean": mean(here, column),
        "Rival's mean": mean(here, here.closest_rival),
        "Untuned verdict": verdict(judged.untuned, _NOT_RUN),
        "Untuned mean": mean(judged.untuned, column),
        "Published verdict": verdict(judged.published, NO_VALUE),
        "Published mean": mean(judged.published, column),
        "Not learned": Value.count(judged.stalled_cells),
    }


def _share_value(pair: Difference) -> Value:
    return Value(math.nan, text="") if pair.share is None else Value(pair.share, text=percent(pair.share))


def claims_table(claims: Sequence[Judged]) -> Table:
    rows: list[_NamedRow] = []
    for text, judged in _named(claims):
        for_programs = _closest_rival_columns(judged)
        no_rival = Difference(judged.claim.column, NO_VALUE, 0, math.nan, math.nan, 0, 0)
        for pair in judged.here.differences or [no_rival]:
            row = _comparison_row(judged.view, text, pair, judged.verdict)
            row["at share"] = _share_value(pair)
            row["to settle"] = _what_is_missing(judged)
            rows.append(row | for_programs)
    caption = (
        f"{_measure_in_words(claims)} {TEST_IN_WORDS} The correction is within each claim. Wins and losses "
        f"count datasets. The verdict is the whole claim's. {_VERDICTS_IN_WORDS}"
    )
    table = _table(CLAIMS, "The comparisons behind the verdicts", caption, rows, claims)
    has_shares = any(pair.share is not None for judged in claims for pair in judged.here.differences)
    first_hidden = table.header.index("to settle" if has_shares else "at share")
    table.csv_only = frozenset(range(first_hidden, len(table.header)))
    return table


def versus_table(view: StudyView, column: str, tests: PairTests) -> Table:
    """`column` against each other one. Each row is a claim of its own."""
    rivals = [name for name in view.narrowed("versus").columns if name != column] or [NO_VALUE]
    rows: list[_NamedRow] = []
    notes = []
    for pair in tests.against(column, rivals):
        claim = f"{view.label(column)} beats {view.label(pair.rival)}"
        if pair.share is not None:
            claim += f" at {percent(pair.share)} contamination"
        rows.append(_comparison_row(view, claim, pair, pair.verdict))
        if pair.verdict == Verdict.NOT_SETTLED and pair.is_tested:
            notes.append(f"Against {view.label(pair.rival)}: {_to_settle([pair])}")
    if column not in view.columns:
        notes = [f"`versus` names {column}, but the columns that ran are {some(view.columns, 20)}."]
    caption = (
        f"Differences are in mean {view.metric.label}, and a positive one favours {view.label(column)}. "
        f"{TEST_IN_WORDS} The correction is over these rivals only."
    )
    if not set(rivals).isdisjoint(view.block.controls):
        caption += " A control is tested on its own."
    subject = f"{view.label(column)} against each rival"
    cells = [list(row.values()) for row in rows]
    return study_table(view, "versus", subject, list(rows[0]), cells, caption=caption, notes=notes)
