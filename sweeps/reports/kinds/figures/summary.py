"""The one picture of the first screen: a few bars for whether the paper holds, and a few for what to use."""

from sweeps.reports.comparison import Overview
from sweeps.reports.comparison.overview import Subject
from sweeps.reports.kinds.method import Method
from sweeps.reports.kinds.naming import SUMMARY
from sweeps.reports.output import Figure
from sweeps.reports.output.canvas import GREY, Canvas
from sweeps.reports.output.figure import COLOURS
from sweeps.reports.wording import say

_LEADING_METHODS = 4
_Bars = dict[str, tuple[float, str]]  # By name: the mean and its colour


def _beside_its_controls(subject: Subject) -> _Bars:
    study, standings = subject.comparison.study, subject.standings
    bars = {f"{subject.name}, as published": (float(subject.gaps["published"].mean()), COLOURS[5])}
    bars[f"{subject.name}, rerun"] = standings.means[subject.column], COLOURS[0]
    others = sorted(
        set(standings.means) - {subject.column}, key=lambda name: (standings.place_by_mean(name), name)
    )
    rivals = [name for name in others if name not in study.block.controls]
    for name in others:
        if name in study.block.controls:
            bars[study.block.about.get(name) or study.label(name)] = standings.means[name], GREY
        elif name == rivals[0]:
            bars[f"best of {len(rivals)} rivals ({study.label(name)})"] = standings.means[name], GREY
    return bars


def summary_figure(overview: Overview) -> Figure | None:
    panels = []
    for subject in overview.subjects[:1]:
        used_labels = Method(subject.comparison.results.only([subject.column])).used_test_labels
        panels.append(
            (
                say("figures.summary_title", subject.standings, used_labels),
                subject.standings.metric,
                _beside_its_controls(subject),
            )
        )
    if leaderboard := overview.broadest_leaderboard(dirty=False):
        comparison, standings = leaderboard
        methods = {cell.column: cell.method for cell in comparison.results.cells}
        best: dict[str, str] = {}  # Each method's best column
        for column in comparison.leaders(standings).index:
            best.setdefault(methods[column], column)
        subjects = [subject.column for subject in overview.subjects]
        bars = {
            say("summary.plain_name", comparison.study, column): (
                standings.means[column],
                COLOURS[2] if at == 0 else COLOURS[0] if column in subjects else GREY,
            )
            for at, column in enumerate(best.values())
            if at < _LEADING_METHODS or column in subjects
        }
        panels.append((say("figures.summary_title", standings, None), standings.metric, bars))

    def draw(canvas: Canvas) -> None:
        has_one_metric = len({metric for _, metric, _ in panels}) == 1
        for axes, (title, metric, bars) in zip(
            canvas.panels(len(panels), 1.9, across=1, sharex=has_one_metric), panels, strict=True
        ):
            means, colours = zip(*bars.values(), strict=True)
            axes.bar_label(axes.barh(range(len(bars)), means, 0.7, color=colours), fmt="%.2f", padding=3)
            axes.set_yticks(range(len(bars)), [name if len(name) < 36 else f"{name[:34]}…" for name in bars])
            axes.tick_params(axis="y", left=False)
            axes.set(ylim=(len(bars) - 0.5, -0.5), xlim=(0, max(1, 1.15 * max(means))))
            axes.set_title(title, loc="right")
            if axes is canvas.axes[-1] or not has_one_metric:
                axes.set_xlabel(say("figures.summary_axis", metric), loc="right")

    caption = say("figures.summary", len(panels) > 1)
    return (
        Figure("The answers in one picture", caption, draw, inches=4.8, source=repr(panels), name=SUMMARY)
        if panels
        else None
    )
