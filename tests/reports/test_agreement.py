"""All tables, figures and sentences of a study agree on each column's average, its rank and the winner."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest

import sweeps
from sweeps.reports.kinds.registry import EACH_METRIC, KINDS
from sweeps.studies.report_block import FIGURE_KINDS, METRICS, TABLE_KINDS

COLUMNS = ["v", "w", "x", "y", "z"]
BLOCK = """
leaderboard: {leaderboard}
controls: [z]
tables: {{auc_pr: {{number: 1}}, averages: {{columns: [v, w, x]}}, averages-across: , metrics-down: ,
  metrics-across: }}
figures: {{columns: , elo: , critical-difference: }}
"""


def patchy_study(store, seed):
    """Random fits are missing or have failed, and one column ran on few datasets."""
    generator = np.random.default_rng(seed)
    kinds = ["local", "global"] if seed % 3 == 0 else [None]
    sparse, table = generator.choice(COLUMNS), {}
    for (at, column), dataset, kind in product(enumerate(COLUMNS), range(20), kinds):
        if column == sparse and dataset >= 3 + seed:
            continue
        settings = [
            [
                {"auc_pr": value, "probe_auc": generator.random()}
                for value in generator.uniform(0, 0.5, 2) + at / 12
            ]
            for _ in range(1 + at % 2)
        ]
        if generator.random() < 0.04:
            settings[0][generator.integers(2)] = str(generator.choice(["missing", "failed", "diverged"]))
        table[f"d{dataset}", column, store.Fields(anomaly_type=kind)] = settings
    block = BLOCK.format(leaderboard=seed % 2 == 1).replace("True", "true").replace("False", "false")
    store.run("s", table, report=block, protocol="fair", select="label-free", metrics=["auc_pr"])
    return sparse


def drawn(store, x_label):
    """By name: the points of the figure with that axis."""
    for axes in (axes for figure in store.figures for axes in figure.axes):
        if axes.get_xlabel().startswith(x_label):
            names = [label.get_text() for label in axes.get_yticklabels()]
            return pd.Series(axes.collections[-1].get_offsets()[:, 0].tolist(), names)
    return None


@pytest.mark.slow
@pytest.mark.figures
@pytest.mark.parametrize("seed", range(6))
def test_a_study_with_missing_and_failed_fits_gives_one_answer(store, seed):
    sparse = patchy_study(store, seed)
    store.report()

    # Worked out apart from the report: from the chosen fits, on the datasets that no counted column lacks
    ranking = store.table("s-ranking")
    counted = ranking["Average rank"].dropna().index.tolist()
    assert sparse not in counted
    assert len(counted) >= 2
    shown = store.table("table-01")
    problems = shown.reindex(columns=[f"{column} problem" for column in counted]).dropna(how="all")
    fits = sweeps.results("results").query("column in @counted")
    fits = fits[~fits["dataset"].isin([row.split(",")[0] for row in problems.index])]
    by_dataset = fits.pivot_table(index="dataset", columns="column", values="auc_pr")[counted]
    means, ranks = by_dataset.mean(), by_dataset.round(4).rank(axis=1, ascending=False).mean()
    assert len(by_dataset) > 3 + seed  # The sparse column has narrowed nobody's.
    assert ranks.is_monotonic_increasing

    down, across = (
        store.table("s-metrics-down"),
        store.table("s-metrics-across").rename(columns=lambda name: name[:-7]),
    )
    averages = {
        "numbered": shown.loc["Average"],
        "down": down.loc["Average"],
        "across": across.loc["Average"],
        "averages": store.table("s-averages")["AUC-PR"],
        "averages across": store.table("s-averages-across").loc["AUC-PR"],
        "ranking": ranking["AUC-PR"],
        "selection": store.table("s-selection")["Label-free"],
        "figure": drawn(store, "AUC-PR"),
    }
    average_ranks = {
        "numbered": shown.loc["Average rank"],
        "down": down.loc["Average rank"],
        "across": across.loc["Average rank"],
        "averages": store.table("s-averages")["Average rank"],
        "averages across": store.table("s-averages-across").loc["Average rank"],
        "ranking": ranking["Average rank"],
        "figure": drawn(store, "Average rank"),
    }
    orders = [store.table("s-win-rates").index, drawn(store, "Elo").index]
    if seed % 2:
        averages["leaders"] = store.table("s-leaders")["AUC-PR"]
        orders.append(store.table("s-leaders").index)
    for expected, views in ((means, averages), (ranks, average_ranks)):
        for name, values in views.items():
            if values is not None:
                values = values[values.index.isin(COLUMNS)].astype(float)
                assert values.to_dict() == pytest.approx(
                    expected.reindex(values.index).to_dict(), nan_ok=True
                ), name
    assert all(order.tolist() == counted for order in orders)
    assert (ranking["Elo"].dropna().diff().dropna() < 1e-6).all()
    assert drawn(store, "Elo").to_dict() == pytest.approx(ranking["Elo"].dropna().to_dict())

    (sentence,) = store.answers()
    if seed % 2 and len(by_dataset) >= 6:
        assert (
            f"use {counted[0]}, which ranks first of {len(counted)} on {len(by_dataset)} datasets" in sentence
        )
    elif ranks.iloc[0] < ranks.iloc[1]:
        said = re.match(
            r"s: (\w) has the best average rank among (\d) columns on (\d+) .* of ([\d.]+)\.", sentence
        )
        assert said.groups() == (counted[0], str(len(counted)), str(len(by_dataset)), f"{means.iloc[0]:.3f}")
    assert f"{sparse} (" in store.text("tables/table-01.md").split("Standing apart")[1]


@pytest.mark.parametrize(
    ("completed", "apart"),
    [((30, 3), 1), ((30, 3, 3), 2), ((10, 10, 10, 10, 30), 0), ((4, 3), 0), ((30, 27, 26), 1)],
)
def test_who_stands_apart(store, completed, apart):
    store.run("s", {(f"d{at}", f"c{n}"): [[0.5]] for n, count in enumerate(completed) for at in range(count)})
    store.report()
    assert store.table("s-auc-pr").loc["Average"].filter(regex=r"^c\d$").isna().sum() == apart


def test_a_winner_by_rank_that_loses_by_mean_says_so(store):
    table = {(f"d{at}", "steady"): [[0.51 if at else 0.1]] for at in range(6)}
    store.run("s", table | {(f"d{at}", "lucky"): [[0.5]] for at in range(6)})
    store.report()
    assert store.answers() == [
        "s: steady has the best average rank among 2 columns on 6 datasets, with a mean AUC-PR of 0.442. "
        "By the mean alone, lucky would be first, with 0.500. "
        "It is no clear winner, as it is not significantly ahead of lucky."
    ]


def test_the_block_allows_exactly_the_registered_kinds():
    import sweeps.reports.kinds.figures  # noqa: F401

    assert {*KINDS, *METRICS} - {EACH_METRIC} == {*TABLE_KINDS, *FIGURE_KINDS}
