"""The first screen's answers, the statistics behind them, and the lines that a run ends with."""

from collections.abc import Iterator

import pandas as pd

from sweeps.reports.comparison import Comparison, Overview, Verdict, rules, transfer
from sweeps.reports.comparison.claims import Judged
from sweeps.reports.comparison.compared import SIZE_BANDS
from sweeps.reports.kinds.background import about_method, fit_counts
from sweeps.reports.kinds.method import Method
from sweeps.reports.kinds.naming import LARGEST_GAPS, VERDICTS, file_stem, study_anchor
from sweeps.reports.kinds.reproduction import agreement
from sweeps.reports.output.page import Finding
from sweeps.reports.wording import say

_MOST_STUDIES = 4
_MOST_SPELT_OUT_CLAIMS = 4
_CLOSE = 0.02  # To a published value


def _anchor(comparison: Comparison, kind: str) -> str:
    """A numbered table's name may have gone to another study, so that leads to the study."""
    name, style = comparison.study.name, comparison.study.block.tables.get(kind)
    return study_anchor(name) if style and style.number else file_stem(name, kind)


def _winners(comparisons: list[Comparison]) -> Iterator[Finding]:
    """Of the studies that compare methods, or else of any. Those on the most datasets come first."""
    decided = [own for own in comparisons if own.main.ranks and not own.study.record.measure]
    shown = [own for own in decided if own.study.compares_methods] or decided
    for own in sorted(shown, key=lambda own: -len(own.main.datasets))[:_MOST_STUDIES]:
        for standings in filter(lambda standings: standings.ranks, own.by_share().values()):
            leads = own.leads([*standings.ranks], standings.share) if own.can_rank else []
            text = say("summary.winner", own.study, standings, leads)
            yield Finding(text, study_anchor(own.study.name), f"{own.study.title}:")


def _claims(claims: list[Judged]) -> list[Finding]:
    if len(claims) > _MOST_SPELT_OUT_CLAIMS:
        return [Finding(say("summary.claims", claims), VERDICTS)]
    return [
        Finding(say("summary.claim", own, rules), VERDICTS, f"{own.verdict.capitalize()}:") for own in claims
    ]


def reproduction(overview: Overview) -> Iterator[Finding]:
    if not overview.subjects:
        yield from _claims(overview.leading_claims)
        if not overview.largest_gaps.empty:
            yield Finding(agreement(overview.largest_gaps), LARGEST_GAPS)
        return
    subject = overview.subjects[0]
    results = subject.comparison.results.only([subject.column])
    text = say("summary.mean", subject, Method(results).basis, results)
    yield Finding(text, study_anchor(results.study.name))
    for control, (own, pair) in overview.controls.items():
        tried = max(cell.tried for cell in own.results.cells if cell.column == control)
        text = say("summary.control", subject, own, own.main.among([pair.column, control]), pair, tried)
        yield Finding(text, study_anchor(own.study.name))
    if overview.claims:
        yield Finding(say("summary.claims", overview.leading_claims), VERDICTS)
    n_close = (subject.gaps["difference"].abs() <= _CLOSE).sum()
    text = say("summary.gaps", subject, list(subject.gaps.itertuples()), n_close, _CLOSE)
    yield Finding(text, _anchor(subject.comparison, "reproduction"))


def advice(overview: Overview) -> Iterator[Finding]:
    for comparison, standings in filter(
        None, (overview.broadest_leaderboard(dirty=own) for own in (False, True))
    ):
        study, leaders, anchor = (
            comparison.study,
            comparison.leaders(standings),
            _anchor(comparison, "leaders"),
        )
        leads = comparison.leads([*leaders.index], standings.share)
        text = say("summary.leaders", study, standings, list(leaders.itertuples()), leads)
        yield Finding(text, anchor, say("summary.training_rows", standings.share))
        if standings.share:
            continue
        first, trade_offs = leaders.index[0], leaders.loc[leaders["is_trade_off"], "seconds"][::-1]
        yield Finding(
            say("summary.how_to_run", study, first, comparison.results.methods[first]), "", "To run it:"
        )
        yield Finding(say("summary.trade_offs", study, trade_offs.to_dict()), anchor, "For the time:")
        if standings is comparison.main:  # The tables that these lead to are at the main share.
            yield from _other_views(comparison)


def _other_views(comparison: Comparison) -> Iterator[Finding]:
    study, unseen = comparison.study, comparison.unseen
    for columns, n_datasets in study.developed_together:
        text = say("summary.unseen", study, columns, n_datasets, unseen)
        yield Finding(text, _anchor(comparison, "unseen") if unseen else "")
    by_rows = {band: own for band, own in comparison.by_size.items() if band in SIZE_BANDS["rows"]}
    if len(by_rows) > 1:
        bands = {band: comparison.leaders(own).head(2).itertuples() for band, own in by_rows.items()}
        yield Finding(say("summary.by_size", study, bands), _anchor(comparison, "by-size"), "By size:")
    if names := transfer.searches(comparison):
        text = say("rankings.transfer_leads", comparison.main, len(names), transfer.leads(comparison, names))
        yield Finding(text, _anchor(comparison, "transfer"), "Settings:")


def _plain_answers(overview: Overview) -> Iterator[Finding]:
    """What the reproduced method is, whether its paper holds, and which detector to use."""
    for subject in overview.subjects[:1]:
        results = subject.comparison.results
        if about := about_method(results.study, results.methods[subject.column]):
            yield Finding(say("summary.what_it_is", subject.name, about), "", f"What is {subject.name}?")
        controls = [(name, own.study.block, pair.verdict) for name, (own, pair) in overview.controls.items()]
        unbeaten = [block.about.get(name, name) for name, block, own in controls if own != Verdict.SUPPORTED]
        text = say("summary.does_it_hold", subject, overview.leading_claims, unbeaten, _CLOSE)
        yield Finding(text, "the_statistics", "Does its paper hold?")
    if leaderboard := overview.broadest_leaderboard(dirty=False):
        own, standings = leaderboard
        leads = own.leads([*own.leaders(standings).index], standings.share)
        text = say(
            "summary.which_detector", own.study, standings, own.results.methods[leads[0].column], leads
        )
        yield Finding(text, "the_statistics", "Which detector should I use?")


def answers(overview: Overview) -> list[Finding]:
    """The first screen. What the reader has just run comes first."""
    plain = list(_plain_answers(overview))
    answered = [subject.comparison for subject in overview.subjects]
    answered += [own for own, _ in filter(None, [overview.broadest_leaderboard(dirty=False)])]
    others = [own for own in (overview.just_run if plain else overview.comparisons) if own not in answered]
    newcomers = [
        Finding(text, study_anchor(own.study.name), f"{own.study.title}:")
        for own in overview.just_run
        if own.study.block.leaderboard
        for text in standings_of_challengers(own)
    ]
    claims = [
        judged for judged in overview.leading_claims if judged.results in [own.results for own in others]
    ]
    return [*newcomers, *_winners(others), *_claims(claims), *plain]


def evidence(overview: Overview, fits: pd.DataFrame, has_left_out: bool) -> dict[str, list[Finding]]:
    """By question. `fits` are the stored ones behind the studies."""
    studies = [comparison.results for comparison in overview.comparisons]
    scored = fits[fits["measure"].isna()]  # Timings and case studies may use made-up data.
    problems = [own.problem for results in studies for own in results.by_cell]
    what_ran = say(
        "summary.what_ran",
        [results.study for results in studies],
        n_methods=fits["method"].nunique(),
        n_datasets=(scored if len(scored) else fits)["dataset"].nunique(),
        protocols=[results.study.protocol_of(cell) for results in studies for cell in results.cells],
        precisions=sorted(fits["precision"].dropna().unique()),
    )
    missing = [name for results in studies for name in results.study.record.missing_datasets]
    counts = problems.count(""), len(problems), fit_counts(studies), fits["shipped"].sum()
    completeness = say("summary.completeness", *counts, missing, has_left_out)
    return {
        "What reproduces": list(reproduction(overview)),
        "Which detector": list(advice(overview)),
        "Who wins": list(
            _winners([own.comparison for own in overview.subjects if own.comparison in overview.just_run])
        ),
        "What ran": [Finding(what_ran, "part_provenance")],
        "How complete": [Finding(completeness, "part_provenance")],
    }


def standings_of_challengers(comparison: Comparison) -> Iterator[str]:
    """Such as `Mine ranks 3 of 20 on 132 datasets`. One that stands apart is ranked on its own datasets."""
    study, main = comparison.study, comparison.main
    for column in comparison.challengers:
        if column not in comparison.results.columns or study.record.measure:
            continue
        standings = main.among([*main.columns, column])
        if column not in standings.ranks or len(standings.ranks) < 2:
            yield say("summary.no_rank", study, column)
        else:
            pairs = comparison.leads(list(dict.fromkeys([column, *main.all_columns])), main.share)
            yield say("summary.standing", study, column, standings, pairs, rules.FEWEST_DATASETS)
