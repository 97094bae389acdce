"""Tables of verdicts: a row for each claim, a row for each comparison, and `versus`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sweeps.reports.comparison import Comparison, Difference, Verdict, rules
from sweeps.reports.comparison.claims import Judged, strongest
from sweeps.reports.kinds.method import Method
from sweeps.reports.kinds.naming import CLAIMS, VERDICTS
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import Columns, difference_columns, table
from sweeps.reports.output import NO_VALUE, Table, Value
from sweeps.reports.results import Results, Study
from sweeps.reports.wording import percent, say

_Comparison = tuple[str, Study, Difference, Verdict]  # With its claim's text and verdict


def _columns(comparisons: list[_Comparison]) -> Columns:
    return {
        "claim": [text for text, *_ in comparisons],
        "column": [study.label(pair.column) for _, study, pair, _ in comparisons],
        "rival": [study.label(pair.rival) for _, study, pair, _ in comparisons],
        **difference_columns([pair for _, _, pair, _ in comparisons]),
        "verdict": [verdict for *_, verdict in comparisons],
        "typical": [Value(pair.typical, is_signed=True) for _, _, pair, _ in comparisons],
    }


def _named(claims: Sequence[Judged]) -> dict[Judged, str]:
    """A claim that several studies make keeps its plain text where it has the most evidence."""
    leading = {judged: text for text, judged in strongest(claims).items()}
    others = [judged for judged in claims if judged not in leading]
    return leading | {judged: f"{judged.claim.text} [{judged.results.study.title}]" for judged in others}


def _finished(made: Table, name: str, claims: Sequence[Judged]) -> Table:
    """With how the numbers of each study were made."""
    studies: dict[tuple[str, str], list[str]] = {}
    stalled = {}
    for judged in claims:
        results, column = judged.results, judged.claim.column
        how = Method(results).basis, say("method.seeds_behind", results)
        studies.setdefault(how, []).append(results.study.title)
        if count := sum(own.column == column and bool(own.warning) for own in results.by_cell):
            stalled[results.study.label(column), results.study.title] = count
    notes = [
        *(say("claims.basis", titles, *how) for how, titles in studies.items()),
        say("claims.stalled", stalled),
    ]
    basis = "; ".join(dict.fromkeys(basis for basis, _ in studies))
    return replace(made, name=name, notes=list(filter(None, notes)), basis=basis)


def verdicts_table(claims: Sequence[Judged]) -> Table:
    leading, named = strongest(claims), _named(claims)
    columns: Columns = {
        "Claim": named.values(),
        "Verdict": [judged.verdict for judged in named],
        "Evidence": [say("claims.evidence", judged, leading[judged.claim.text], rules) for judged in named],
        "Printed numbers": [say("claims.printed", judged, rules) for judged in named],
        "Covers": [say("claims.covers", judged) for judged in named],
    }
    for view in ("here", "untuned", "published"):
        columns[f"Place {view}"] = [say("claims.place", judged.places[view]) for judged in named]
    caption = say("claims.verdicts", claims, rules, has_repeats=len(leading) < len(claims))
    made = table("The verdict on each claim", columns, caption, group="verdicts")
    made.rows, made.footer = made.rows[: len(leading)], made.rows[len(leading) :]
    return _finished(made, VERDICTS, claims)


def claims_table(claims: Sequence[Judged]) -> Table:
    comparisons, shares, to_settle = [], [], []
    for judged, text in _named(claims).items():
        for pair in judged.differences or [rules.difference({}, judged.claim.column, NO_VALUE)]:
            comparisons.append((text, judged.results.study, pair, judged.verdict))
            share = math.nan if pair.share is None else pair.share
            shares.append(Value(share, text="" if pair.share is None else percent(share)))
            to_settle.append(say("claims.what_is_missing", judged, rules))
    columns = _columns(comparisons)
    columns["at share"], columns["to settle"] = shares, to_settle
    columns["holm p"] = [Value(pair.p_against) for _, _, pair, _ in comparisons]
    hidden = ("to settle", "holm p", *(() if any(share.text for share in shares) else ("at share",)))
    caption = say("claims.comparisons", claims, rules)
    return _finished(
        table("The comparisons behind the verdicts", columns, caption, csv_only=hidden), CLAIMS, claims
    )


@kind("versus", printed="always")
def versus(results: Results, comparison: Comparison) -> Iterator[Table]:
    """The block's `versus` against each other column. Each row is a claim of its own."""
    study, column = results.study, results.study.block.versus
    if column is None:
        return
    rivals = [name for name in results.columns if name != column] or [NO_VALUE]
    pairs = comparison.against(column, rivals)
    columns = _columns([(say("claims.beats", study, pair), study, pair, pair.verdict) for pair in pairs])
    notes = [
        say("claims.open_pair", study.label(pair.rival), rules.datasets_to_settle([pair]), rules)
        for pair in pairs
        if pair.verdict == Verdict.NOT_SETTLED and pair.is_tested
    ]
    if column not in comparison.results.columns:
        notes = [say("claims.no_such_column", column, comparison.results.columns)]
    caption = say("claims.versus", study, column, rules, not set(rivals).isdisjoint(study.block.controls))
    yield table(f"{study.label(column)} against each rival", columns, caption, notes=notes)
