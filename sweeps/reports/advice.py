"""Answers "which detector should I use?" from a leaderboard, and says where a newcomer stands."""

from collections.abc import Iterator, Sequence

from sweeps.reports import standings as ranking
from sweeps.reports.differences import FEWEST_DATASETS, Verdict
from sweeps.reports.finding import Finding
from sweeps.reports.naming import capitalised, study_anchor
from sweeps.reports.pair_tests import PairTests
from sweeps.reports.standings import Standing, Standings, standings_of, widely_run
from sweeps.reports.table import counted, duration, percent, sentences, some
from sweeps.reports.tables.leaderboard import rating_in_words, transfer_in_words, were_developed
from sweeps.reports.transfer import transfers
from sweeps.reports.view import StudyView

_NAMED_LEADERS = 3


def _with_cost(view: StudyView, standing: Standing) -> str:
    return f"{view.label(standing.column)}, Elo {rating_in_words(standing)}, {duration(standing.seconds)}"


def _leaders(standings: Standings, tests: PairTests) -> str:
    view, listed = standings.view, standings.without_labels
    first = "; ".join(_with_cost(view, standing) for standing in listed[:_NAMED_LEADERS])
    text = (
        f"{first} a dataset. They lead {len(listed)} choices on {counted(standings.n_datasets, 'dataset')}."
    )
    pairs = [tests.between(listed[0].column, other.column, view.share) for other in listed[1:]]
    close = [view.label(pair.rival) for pair in pairs if pair.verdict != Verdict.SUPPORTED]
    if close:
        return f"{text} The first is not significantly ahead of {some(close, 4)}."
    return f"{text} The first is significantly ahead of all others."


def _by_size(standings: Standings) -> str:
    texts = []
    for band, own in ranking.by_size(standings.view, "rows").items():
        leaders = [f"{own.view.label(one.column)}, {rating_in_words(one)}" for one in own.without_labels[:2]]
        texts.append(f"{capitalised(band)}: {', then '.join(leaders)}.")
    return sentences(*texts) if len(texts) > 1 else ""


def _unseen(part: StudyView) -> Iterator[str]:
    unseen = ranking.on_unseen_datasets(part)
    for columns, n_datasets in ranking.developed_together(part):
        text = f"{were_developed(part, columns)} on {n_datasets} of the datasets."
        if unseen and (standing := unseen.of(columns[0])):
            text += (
                f" On the {unseen.n_datasets} that no method was developed on, {part.label(columns[0])} "
                f"ranks {unseen.place_of(standing)} of {len(unseen.best_first)}, "
                f"Elo {rating_in_words(standing)}."
            )
        yield text


def _broadest(views: Sequence[StudyView], *, dirty: bool) -> tuple[StudyView, Standings] | None:
    """The leaderboard with the most datasets, and its standings with clean or with dirty training rows."""
    found = []
    for view in views:
        parts = [part for share, part in view.by_share.items() if bool(share) == dirty]
        for part in reversed(parts):  # On a tie, the highest share
            standings = standings_of(widely_run(part))
            if standings and standings.n_datasets >= FEWEST_DATASETS and len(standings.without_labels) > 1:
                found.append((view, standings))
    return max(found, key=lambda entry: entry[1].n_datasets, default=None)


def best_choices(views: Sequence[StudyView]) -> list[Finding]:
    leaderboards = [view for view in views if view.block.leaderboard and not view.record.measure]
    findings = []
    if clean := _broadest(leaderboards, dirty=False):
        view, standings = clean
        part, anchor = view.by_share[standings.view.share], study_anchor(view.record.name)
        findings.append(Finding(_leaders(standings, PairTests(view)), anchor, "Without labels"))
        findings += [Finding(text, anchor) for text in _unseen(part)]
        costs = [f"{view.label(own.column)} ({duration(own.seconds)})" for own in standings.best_trade_offs]
        findings.append(
            Finding(f"{some(costs)}; each rates higher than the one before.", anchor, "For the time")
        )
        if sizes := _by_size(standings):
            findings.append(Finding(sizes, anchor, "By size"))
        if found := transfers(part):
            findings.append(Finding(transfer_in_words(part, found), anchor, "Settings"))
    if dirty := _broadest(leaderboards, dirty=True):
        view, standings = dirty
        lead = f"With {percent(standings.view.share or 0)} anomalies among the training rows"
        findings.append(Finding(_leaders(standings, PairTests(view)), study_anchor(view.record.name), lead))
    return findings


def standing_in_words(whole: StudyView, column: str) -> str:
    """Such as `Mine ranks 3 of 20 on 132 datasets, Elo 1100 (1050 to 1150); beats ...; loses to ...`."""
    part, name = whole.at_highest_share, whole.label(column)
    standings = standings_of(part.only([*widely_run(part).columns, column]))
    standing = standings.of(column) if standings else None
    if standings is None or standing is None:
        return f"{name} has no rank: it has no complete result on a dataset that its rivals have."
    text = (
        f"{name} ranks {standings.place_of(standing)} of {len(standings.best_first)} on "
        f"{counted(standings.n_datasets, 'dataset')}"
    )
    if part.share is not None:
        text += f" at {percent(part.share)} contamination"
    text += f", Elo {rating_in_words(standing)}"
    tests = PairTests(whole)
    pairs = [tests.between(column, rival, part.share) for rival in part.columns if rival != column]
    if not any(pair.is_tested for pair in pairs):
        return f"{text}. A test of who is ahead needs {FEWEST_DATASETS} datasets."

    def rivals(verdict: Verdict) -> str:
        names = [whole.label(pair.rival) for pair in pairs if pair.verdict == verdict]
        return ", ".join(names) or "none"

    return (
        f"{text}; beats {rivals(Verdict.SUPPORTED)}; loses to {rivals(Verdict.CONTRADICTED)} "
        f"(significantly, by mean {whole.metric.label} on the datasets in common)."
    )
