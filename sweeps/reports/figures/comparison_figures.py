"""Figures that set a study's columns against each other."""

import numpy as np
import pandas as pd

from sweeps.reports.figures.canvas import COLOURS, Picture, finish, line_style, panels
from sweeps.reports.tables.statistics import Pair, average_ranks
from sweeps.reports.tables.study_tables import search_seconds
from sweeps.reports.view import METRICS, StudyView

SIGNIFICANCE = 0.05


def columns_figure(view: StudyView) -> Picture:
    """Each column's average, over a dot for each dataset."""
    names = view.matrix("auc_pr").columns
    figure, grid = panels(1, 2, (8.5, 1.3 + 0.28 * len(names)), sharey=True)
    for axes, (metric, label) in zip(grid[0], METRICS.items(), strict=True):
        matrix = view.matrix(metric)
        for at in range(len(names)):
            dots = matrix.values[matrix.shared_rows, at].mean(axis=1)
            axes.plot(dots, np.full(len(dots), at), "o", color="#aaaaaa", markersize=3)
            average = matrix.average(at)
            axes.errorbar(
                average.number, at, xerr=np.nan_to_num(average.spread), fmt="D", color=COLOURS[0], capsize=3
            )
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
    caption = (
        "Dots are datasets. Diamonds are their average, with one standard deviation over seeds. "
        f"{view.caption}"
    )
    return finish(figure, view.name, f"{view.record.name}: columns compared", caption, view.basis)


def critical_difference_figure(view: StudyView, means: pd.DataFrame, pairs: list[Pair]) -> Picture:
    from scikit_posthocs import critical_difference_diagram  # Takes seconds to import.

    p_values = pd.DataFrame(1.0, means.columns, means.columns)
    for pair in pairs:
        p_values.loc[pair.first, pair.second] = p_values.loc[pair.second, pair.first] = pair.holm_p
    figure, grid = panels(1, 1, (8.5, 1.6 + 0.2 * means.shape[1]))
    critical_difference_diagram(
        average_ranks(means),
        p_values,
        alpha=SIGNIFICANCE,
        ax=grid[0, 0],
        color_palette=dict.fromkeys(means.columns, COLOURS[0]),
    )
    grid[0, 0].set_title(f"Average rank by AUC-PR over {len(means)} datasets (1 is best)", pad=24)
    caption = (
        "A bar joins columns that Wilcoxon's test with Holm's correction cannot tell apart at "
        f"{SIGNIFICANCE}. {view.caption}"
    )
    return finish(
        figure,
        f"{view.name}-critical-difference",
        f"{view.record.name}: critical differences",
        caption,
        view.basis,
    )


def time_figure(view: StudyView) -> Picture:
    matrix, seconds = view.matrix("auc_pr"), search_seconds(view)
    n_searches = len(matrix.rows) * len(view.record.seeds)
    figure, grid = panels(1, 1, (7, 4))
    axes, handles = grid[0, 0], []
    for at, name in enumerate(matrix.columns):
        average, style = matrix.average(at), line_style(at) | {"linestyle": "", "markersize": 7}
        spent = max(seconds[name] / n_searches, 1e-3)
        handles.append(axes.errorbar(spent, average.number, yerr=np.nan_to_num(average.spread), **style)[0])
    axes.set(
        xscale="log",
        xlabel="Seconds of training per dataset and seed, all settings together",
        ylabel="Mean AUC-PR",
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    low, high = axes.get_xlim()
    axes.set_xlim(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high)))
    figure.legend(handles, [f" {name}" for name in matrix.columns], loc="outside right upper")
    caption = (
        "Up and to the left is better. Bars are one standard deviation over seeds. "
        f"Scoring time is not counted. {view.caption}"
    )
    return finish(
        figure, f"{view.name}-time", f"{view.record.name}: accuracy against time", caption, view.basis
    )
