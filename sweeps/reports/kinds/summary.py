"""The first screen's answers, the statistics behind them, and the lines that a run ends with."""

from collections.abc import Iterator

import pandas as pd

from sweeps.reports.comparison import Comparison, Difference, Overview, Standings, Verdict, rules, transfer
from sweeps.reports.comparison.claims import strongest
from sweeps.reports.comparison.compared import SIZE_BANDS
from sweeps.reports.kinds.background import about_method, fit_counts
from sweeps.reports.kinds.leaderboard import developed_together
from sweeps.reports.kinds.method import Method
from sweeps.reports.kinds.naming import LARGEST_GAPS, VERDICTS, file_stem, study_anchor
from sweeps.reports.kinds.reproduction import agreement
from sweeps.reports.output.page import Finding
from sweeps.reports.wording import say

_MOST_STUDIES = 4
_MOST_SPELT_OUT_CLAIMS = 4
_CLOSE = 0.02  # To a published value


def _anchor(comparison: Comparison, kind: str) -> str:
    style = comparison.study.block.tables.get(kind)
    return (
        study_anchor(comparison.study.name)
        if style and style.number
        else file_stem(comparison.study.name, kind)
    )


def _leads(comparison: Comparison, standings: Standings, columns: list[str]) -> list[Difference]:
    """Of the first of these columns over each other one."""
    return [comparison.between(columns[0], rival, standings.share) for rival in columns[1:]]


def _winners(comparisons: list[Comparison]) -> list[Finding]:
    """Of the studies that compare methods, or else of any. Those on the most datasets come first."""
    decided = [own for own in comparisons if own.main.ranks and not own.study.record.measure]
    shown = sorted(
        [own for own in decided if own.study.compares_methods] or decided,
        key=lambda own: -len(own.main.datasets),
    )
    return [
        Finding(
            say(
                "summary.winner",
                own.study,
                standings,
                _leads(own, standings, [*standings.ranks]) if own.can_rank else [],
            ),
            study_anchor(own.study.name),
            f"{own.study.title}:",
        )
        for own in shown[:_MOST_STUDIES]
        for standings in own.by_share().values()
        if standings.ranks
    ]


def _claims(overview: Overview, comparisons: list[Comparison]) -> list[Finding]:
    studies = [own.results for own in comparisons]
    claims = [judged for judged in strongest(overview.claims).values() if judged.results in studies]
    if len(claims) > _MOST_SPELT_OUT_CLAIMS:
        return [Finding(say("summary.claims", claims), VERDICTS)]
    return [
        Finding(
            f"“{judged.claim.text}”. {say('claims.reason', judged, rules)}",
            VERDICTS,
            f"{judged.verdict.capitalize()}:",
        )
        for judged in claims
    ]


def reproduction(overview: Overview) -> list[Finding]:
    if not overview.subjects:
        gaps = overview.largest_gaps
        return _claims(overview, overview.comparisons) + (
            [] if gaps.empty else [Finding(agreement(gaps), LARGEST_GAPS)]
        )
    subject = overview.subjects[0]
    results = subject.comparison.results.only([subject.column])
    found = [
        Finding(
            say("summary.mean", subject, Method(results).basis, results.seeds),
            study_anchor(results.study.name),
        )
    ]
    for control, (own, pair) in overview.controls.items():
        tried = max(cell.tried for cell in own.results.cells if cell.column == control)
        text = say("summary.control", subject, own, own.main.among([subject.column, control]), pair, tried)
        found.append(Finding(text, study_anchor(own.study.name)))
    found += [Finding(say("summary.claims", [*strongest(overview.claims).values()]), VERDICTS)] * bool(
        overview.claims
    )
    n_close = (subject.gaps["difference"].abs() <= _CLOSE).sum()
    text = say("summary.gaps", subject, list(subject.gaps.itertuples()), n_close, _CLOSE)
    return [*found, Finding(text, _anchor(subject.comparison, "reproduction"))]


def _leaders(comparison: Comparison, standings: Standings) -> Finding:
    leaders = comparison.leaders(standings)
    text = say(
        "summary.leaders",
        comparison.study,
        standings,
        list(leaders.itertuples()),
        _leads(comparison, standings, [*leaders.index]),
    )
    return Finding(text, _anchor(comparison, "leaders"), say("summary.training_rows", standings.share))


def advice(overview: Overview) -> Iterator[Finding]:
    if clean := overview.broadest_leaderboard(dirty=False):
        comparison, standings = clean
        study, leaders = comparison.study, comparison.leaders(standings)
        yield _leaders(comparison, standings)
        method = next(cell.method for cell in comparison.results.cells if cell.column == leaders.index[0])
        yield Finding(say("summary.how_to_run", study, leaders.index[0], method), "", "To run it:")
        trade_offs = leaders.loc[leaders["is_trade_off"], "seconds"][::-1]
        yield Finding(
            say("summary.trade_offs", study, trade_offs.to_dict()),
            _anchor(comparison, "leaders"),
            "For the time:",
        )
        if standings is comparison.main:  # The tables that these lead to are at the main share.
            yield from _other_views(comparison)
    if dirty := overview.broadest_leaderboard(dirty=True):
        yield _leaders(*dirty)


def _other_views(comparison: Comparison) -> Iterator[Finding]:
    study, unseen = comparison.study, comparison.unseen
    for columns, n_datasets in developed_together(study):
        rating = unseen.elo.loc[columns[0]] if unseen and columns[0] in unseen.ranks else None
        yield Finding(
            say("summary.unseen", study, columns, n_datasets, unseen, rating),
            _anchor(comparison, "unseen") if unseen else "",
        )
    bands = {
        band: comparison.leaders(own).head(2).itertuples()
        for band, own in comparison.by_size.items()
        if band in SIZE_BANDS["rows"]
    }
    if len(bands) > 1:
        yield Finding(say("summary.by_size", study, bands), _anchor(comparison, "by-size"), "By size:")
    if columns := transfer.searches(comparison):
        text = say(
            "rankings.transfer_leads", comparison.main, len(columns), transfer.leads(comparison, columns)
        )
        yield Finding(text, _anchor(comparison, "transfer"), "Settings:")


def answers(overview: Overview) -> list[Finding]:
    """In plain words: what the reproduced method is, whether its paper holds, and which detector to use."""
    found = []
    for subject in overview.subjects[:1]:
        study = subject.comparison.study
        method = next(cell.method for cell in study.record.cells if cell.column == subject.column)
        if about := about_method(study, method):
            found.append(
                Finding(say("summary.what_it_is", subject.name, about), "", f"What is {subject.name}?")
            )
        unbeaten = [
            own.study.block.about.get(name, name)
            for name, (own, pair) in overview.controls.items()
            if pair.verdict != Verdict.SUPPORTED
        ]
        text = say("summary.does_it_hold", subject, [*strongest(overview.claims).values()], unbeaten, _CLOSE)
        found.append(Finding(text, "the_statistics", "Does its paper hold?"))
    if leaderboard := overview.broadest_leaderboard(dirty=False):
        comparison, standings = leaderboard
        columns = [*comparison.leaders(standings).index]
        method = next(cell.method for cell in comparison.results.cells if cell.column == columns[0])
        text = say(
            "summary.which_detector",
            comparison.study,
            standings,
            method,
            _leads(comparison, standings, columns),
        )
        found.append(Finding(text, "the_statistics", "Which detector should I use?"))
    answered = [subject.comparison for subject in overview.subjects] + [*(leaderboard or ())][:1]
    own = [one for one in (overview.just_run if found else overview.comparisons) if one not in answered]
    return _winners(own) + _claims(overview, own) + found


def evidence(overview: Overview, fits: pd.DataFrame, has_left_out: bool) -> dict[str, list[Finding]]:
    """By question. `fits` are the stored ones behind the studies."""
    studies = [comparison.results for comparison in overview.comparisons]
    scored = fits[fits["measure"].isna()]  # Timings and case studies may use made-up data.
    problems = [problem for results in studies for problem in results.of_cells("problem")]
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
    return {
        "What reproduces": reproduction(overview),
        "Which detector": list(advice(overview)),
        "Who wins": _winners(
            [one for one in overview.just_run if one in (own.comparison for own in overview.subjects)]
        ),
        "What ran": [Finding(what_ran, "part_provenance")],
        "How complete": [
            Finding(say("summary.completeness", *counts, missing, has_left_out), "part_provenance")
        ],
    }


def standing_of(comparison: Comparison, column: str) -> str:
    """Such as `Mine ranks 3 of 20 on 132 datasets`. One that stands apart is ranked on its own datasets."""
    standings = comparison.main.among([*comparison.main.columns, column])
    if column not in standings.ranks or len(standings.ranks) < 2:
        return say("summary.no_rank", comparison.study, column)
    pairs = _leads(
        comparison, standings, [column, *(name for name in standings.all_columns if name != column)]
    )
    return say(
        "summary.standing",
        comparison.study,
        column,
        standings,
        standings.elo.loc[column],
        pairs,
        rules.FEWEST_DATASETS,
    )
