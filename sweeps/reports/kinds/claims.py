"""Tables of verdicts: a row for each claim, a row for each comparison, and `versus`."""

import math
from collections.abc import Iterator, Sequence

from sweeps.reports.comparison import Comparison, Difference, Verdict, rules
from sweeps.reports.comparison.claims import Judged, strongest
from sweeps.reports.kinds.method import Method
from sweeps.reports.kinds.naming import CLAIMS, VERDICTS
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import difference_values, p_value, table
from sweeps.reports.output import NO_VALUE, Row, Table, Value
from sweeps.reports.results import Results, Study
from sweeps.reports.wording import percent, say, sentences

_HEADER = [
    "claim",
    "column",
    "rival",
    "datasets",
    "difference",
    "low",
    "high",
    "wins",
    "losses",
    "p",
    "verdict",
]


def _comparison_row(study: Study, claim: str, pair: Difference, verdict: Verdict) -> Row:
    names = claim, study.label(pair.column), study.label(pair.rival)
    wins, losses = Value.count(pair.wins), Value.count(pair.losses)
    return [
        *names,
        Value.count(pair.datasets),
        *difference_values(pair),
        wins,
        losses,
        p_value(pair.p),
        verdict,
    ]


def _named(claims: Sequence[Judged]) -> dict[Judged, str]:
    """A claim that several studies make keeps its plain text where it has the most evidence."""
    leading = {judged: text for text, judged in strongest(claims).items()}
    return leading | {
        judged: f"{judged.claim.text} [{judged.results.study.title}]"
        for judged in claims
        if judged not in leading
    }


def _notes_and_basis(claims: Sequence[Judged]) -> tuple[list[str], str]:
    studies: dict[tuple[str, tuple[int, ...]], list[str]] = {}  # By how their numbers were made
    stalled = {}
    for judged in claims:
        results, column = judged.results, judged.claim.column
        studies.setdefault((Method(results).basis, tuple(results.seeds)), []).append(results.study.title)
        cells = zip(results.cells, results.of_cells("warning"), strict=True)
        if count := sum(cell.column == column and bool(warning) for cell, warning in cells):
            stalled[results.study.label(column), results.study.title] = count
    notes = [say("claims.basis", titles, *how) for how, titles in studies.items()]
    return [*notes, *filter(None, [say("claims.stalled", stalled)])], "; ".join(
        dict.fromkeys(basis for basis, _ in studies)
    )


def claim_tables(claims: Sequence[Judged]) -> tuple[Table, Table]:
    """The verdicts, and the comparisons behind them."""
    leading, (notes, basis) = strongest(claims), _notes_and_basis(claims)
    verdicts: list[Row] = []
    comparisons: list[Row] = []
    for judged, text in _named(claims).items():
        evidence = say("claims.reason", judged, rules)
        if (fullest := leading[judged.claim.text]) is not judged:
            evidence = sentences(say("claims.narrower", judged, fullest), evidence)
        places = [
            NO_VALUE if place is None else "{} of {}".format(*place) for place in judged.places.values()
        ]
        verdicts.append([text, judged.verdict, evidence, say("claims.covers", judged), *places])
        for pair in judged.differences or [
            Difference(judged.claim.column, NO_VALUE, 0, math.nan, math.nan, 0, 0)
        ]:
            share = (
                Value(math.nan, text="")
                if pair.share is None
                else Value(pair.share, text=percent(pair.share))
            )
            row = _comparison_row(judged.results.study, text, pair, judged.verdict)
            comparisons.append([*row, share, say("claims.what_is_missing", judged, rules)])
    header = ["Claim", "Verdict", "Evidence", "Covers", "Place here", "Place untuned", "Place published"]
    caption = say("claims.verdicts", claims, rules, has_repeats=len(leading) < len(claims))
    first = Table(
        VERDICTS,
        "The verdict on each claim",
        caption,
        header,
        verdicts[: len(leading)],
        notes,
        verdicts[len(leading) :],
        basis=basis,
        group="verdicts",
    )
    has_shares = any(pair.share is not None for judged in claims for pair in judged.differences)
    hidden = ("to settle",) if has_shares else ("at share", "to settle")
    header, caption = [*_HEADER, "at share", "to settle"], say("claims.comparisons", claims, rules)
    return first, Table(
        CLAIMS,
        "The comparisons behind the verdicts",
        caption,
        header,
        comparisons,
        notes,
        basis=basis,
        csv_only=hidden,
    )


@kind("versus", printed="always")
def versus(results: Results, comparison: Comparison) -> Iterator[Table]:
    """The block's `versus` against each other column. Each row is a claim of its own."""
    study, column = results.study, results.study.block.versus
    if column is None:
        return
    rivals = [name for name in results.columns if name != column] or [NO_VALUE]
    pairs = comparison.against(column, rivals)
    rows = [_comparison_row(study, say("claims.beats", study, pair), pair, pair.verdict) for pair in pairs]
    open_pairs = [pair for pair in pairs if pair.verdict == Verdict.NOT_SETTLED and pair.is_tested]
    notes = [
        say("claims.open_pair", study.label(pair.rival), rules.datasets_to_settle([pair]), rules)
        for pair in open_pairs
    ]
    if column not in comparison.results.columns:
        notes = [say("claims.no_such_column", column, comparison.results.columns)]
    caption = say(
        "claims.versus", study, column, rules, has_control=not set(rivals).isdisjoint(study.block.controls)
    )
    yield table(f"{study.label(column)} against each rival", _HEADER, rows, caption, notes=notes)
