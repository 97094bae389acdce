"""Verdicts, their intervals and p-values, and `versus`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wilcoxon

import sweeps
from sweeps.reports.comparison.rules import (
    Verdict,
    as_one_claim,
    corrected,
    datasets_to_settle,
    difference,
    joint_verdict,
)

DESIGNED_COLUMNS = [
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
WOBBLE = np.array([-1, 1, -2, 2, 0, 0, 1, -1])


def holm(p_values):
    order = np.argsort(p_values)
    return np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)[
        np.argsort(order)
    ]


def behind(**gaps):
    """A table in which each rival is behind `ours` by these amounts, dataset by dataset."""
    table = {}
    for rival, amounts in gaps.items():
        for at, amount in enumerate(amounts):
            table[f"d{at}", "ours"] = [[0.5]]
            table[f"d{at}", rival] = [[0.5 - amount]]
    return table


def family_of(gaps, joined=as_one_claim):
    """`gaps` is datasets by rivals."""
    merits = pd.DataFrame(-gaps).assign(ours=0.0)
    return joined([difference(merits, "ours", rival) for rival in range(gaps.shape[1])])


@pytest.mark.parametrize(
    ("gaps", "verdict"),
    [
        (0.1 + WOBBLE / 100, "supported"),
        (-0.1 + WOBBLE / 100, "contradicted"),
        (0.004 + WOBBLE / 1_000, "no real difference"),  # Significant, but negligible
        (0 * WOBBLE, "no real difference"),
        (0.02 + WOBBLE / 20, "not settled"),
        (0.3 + WOBBLE[:5] / 100, "not settled"),
    ],
)
def test_the_weakest_comparison_decides(store, gaps, verdict):
    store.run(
        "s",
        behind(weak=0.2 + WOBBLE / 100, close=gaps),
        report="claim: {text: Each part helps, column: ours}",
    )
    store.report()
    claims = store.table("claims", "rival")
    assert pd.read_csv("results/report/tables/claims.csv").columns[:11].tolist() == DESIGNED_COLUMNS
    assert claims["verdict"].tolist() == [verdict, verdict]
    counts = [len(gaps), gaps.mean(), (gaps > 0).sum(), (gaps < 0).sum()]
    assert claims.loc["close", ["datasets", "difference", "wins", "losses"]].tolist() == pytest.approx(counts)
    (sentence,) = store.answers("What reproduces")
    assert sentence.startswith(f"{verdict.capitalize()}: “Each part helps”")
    assert ("datasets would settle it" in sentence) == (verdict == "not settled" and len(gaps) >= 6)
    assert ("A test needs at least 6 datasets" in sentence) == (len(gaps) < 6)


def test_a_pair_has_one_p_value_wherever_it_appears_and_a_claim_needs_no_correction(store):
    gaps = {"x": 0.03 + WOBBLE / 50, "y": 0.02 + WOBBLE / 50, "z": 0.05 + WOBBLE / 30}
    store.run("s", behind(**gaps), report="{versus: ours, claim: {text: Ours wins, column: ours}}")
    store.report()
    plain = np.array([wilcoxon(amounts.round(9)).pvalue for amounts in gaps.values()])
    expected = holm(plain)
    assert store.table("claims", "rival")["p"].tolist() == pytest.approx(plain)
    assert store.table("claims", "rival")["holm p"].tolist() == pytest.approx(expected)
    assert store.table("s-versus", "rival")["p"].tolist() == pytest.approx(expected)
    assert store.table("s-statistics", "Column", "Against").loc["ours", "p"][
        list(gaps)
    ].tolist() == pytest.approx(expected)
    assert sweeps.compare("results", columns=["x", "ours"])["p"][0] == pytest.approx(expected[0])


def test_versus_corrects_over_its_own_comparisons_and_uses_each_pairs_datasets(store, mcm):
    gaps = 0.03 + WOBBLE / 50
    store.run("s", behind(x=gaps, control=gaps, rare=gaps[:3]), report="{versus: ours, controls: [control]}")
    store.report()
    versus = store.table("s-versus", "rival")
    assert pd.read_csv("results/report/tables/s-versus.csv").columns[:11].tolist() == DESIGNED_COLUMNS
    expected = [8, 0.01, 0.05, wilcoxon(gaps.round(9)).pvalue]  # The fourth mean of two gaps from each end
    assert versus.loc["x", ["datasets", "low", "high", "p"]].tolist() == pytest.approx(expected)
    assert versus.loc["rare", ["datasets", "verdict"]].tolist() == [3, "not settled"]


def test_a_claim_is_not_supported_while_a_rival_is_missing(store):
    store.run("s", behind(x=0.1 + WOBBLE / 100), report="claim: {text: Best, column: ours, against: [x, y]}")
    store.report()
    verdict = store.table("verdicts").loc["Best"]
    assert verdict[["Verdict", "Covers"]].tolist() == ["not settled", "8 of 8 datasets, 1 of 2 rivals, in s"]


def test_the_interval_is_that_of_the_textbook():
    """Hollander and Wolfe's depression scores, for which R's wilcox.test prints these."""
    before = [1.83, 0.50, 1.62, 2.48, 1.68, 1.88, 1.55, 3.06, 1.30]
    after = [0.878, 0.647, 0.598, 2.05, 1.06, 1.29, 1.06, 3.14, 1.29]
    pair = difference({"before": before, "after": after}, "before", "after")
    assert [pair.typical, pair.low, pair.high, pair.p] == pytest.approx(
        [0.46, 0.01, 0.786, 0.03906], abs=1e-4
    )


@given(st.integers(0, 9_999), st.integers(6, 70), st.integers(1, 6))
def test_an_interval_excludes_zero_exactly_when_p_is_small(seed, n_datasets, n_rivals):
    gaps = np.random.default_rng(seed).normal(0.03, 0.06, (n_datasets, n_rivals))
    gaps = np.where(abs(gaps) < 1e-3, gaps + 2e-3, gaps)  # No ties
    family = family_of(gaps, corrected)
    assert [pair.p for pair in family] == pytest.approx(holm(wilcoxon(gaps).pvalue))
    assert [pair.low > 0 or pair.high < 0 for pair in family] == [pair.p < 0.05 for pair in family]


def test_the_datasets_that_would_settle_a_claim_do_settle_it():
    def evenly_spread(count):
        return family_of(np.linspace(-0.08, 0.12, count)[:, None])

    needed = datasets_to_settle(evenly_spread(12))
    assert joint_verdict(evenly_spread(needed // 2)) == Verdict.NOT_SETTLED
    assert joint_verdict(evenly_spread(needed)) == Verdict.SUPPORTED


NOISES = {
    "normal": lambda generator, shape: generator.normal(0, 0.05, shape),
    "heavy tails": lambda generator, shape: 0.02 * generator.standard_t(2, shape),
    "rare collapses": lambda generator, shape: -(generator.exponential(0.2, shape) ** 2),
    "many ties": lambda generator, shape: 0.1 * (generator.random(shape) < 0.3),
}


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
def test_a_claim_with_no_true_effect_is_supported_or_contradicted_in_at_most_five_percent_of_trials(noise):
    """One rival is truly equal. In the hardest case for the rule, all the others are truly beaten."""
    generator = np.random.default_rng(0)

    def share_with_verdict(n_datasets, true_leads, trials, verdict=Verdict.SUPPORTED):
        verdicts = []
        for _ in range(trials):
            results = NOISES[noise](generator, (n_datasets, 1 + len(true_leads)))
            verdicts.append(joint_verdict(family_of(results[:, :1] - results[:, 1:] + true_leads)))
        return verdicts.count(verdict) / trials

    assert share_with_verdict(6, [0], 200) <= 0.05
    assert share_with_verdict(18, [0, 0.5, 0.5], 300) <= 0.05
    assert share_with_verdict(18, [0] * 5, 200, Verdict.CONTRADICTED) <= 0.05
    assert share_with_verdict(18, [0.25, 0.5, 0.5], 50) >= 0.8  # The rule can say yes.


def contaminated(store, values, datasets):
    """`values` gives each column's result at each share."""
    return {
        (name, column, store.Fields(train_contamination=share)): [[value + at / 1_000 * (column == "x")]]
        for at, name in enumerate(datasets)
        for column, by_share in values.items()
        for share, value in by_share.items()
    }


def test_a_claim_on_stability_compares_the_change(store):
    table = contaminated(store, {"x": {0: 0.5, 0.05: 0.45}, "y": {0: 0.9, 0.05: 0.7}}, "abcdef")
    store.run("s", table, report="claim: {text: X suffers least, column: x, by: change}")
    store.report()
    assert store.table("claims").iloc[0][["difference", "verdict"]].tolist() == [
        pytest.approx(0.15),
        "supported",
    ]


@pytest.mark.figures
def test_nothing_is_averaged_over_shares_and_a_dataset_keeps_those_that_it_reaches(store):
    table = contaminated(store, {"x": {0: 0.9, 0.1: 0.3}, "y": {0: 0.6, 0.1: 0.5}}, "abcdefg")
    for column in "xy":
        table["g", column, store.Fields(train_contamination=0.1)] = [["skipped"]]
    store.run("s", table, report="{versus: x, tables: {averages: }}")
    store.report()
    shown = store.table("s-auc-pr")
    assert "Average" not in shown.index
    assert shown.loc["Average, 0% contaminated", ["x", "y"]].tolist() == pytest.approx([0.903, 0.6])
    assert shown.loc["Average, 10% contaminated", ["x", "y"]].tolist() == pytest.approx([0.3025, 0.5])
    assert store.table("s-versus")[["datasets", "verdict"]].to_numpy().tolist() == [
        [7, "supported"],
        [6, "contradicted"],
    ]
    assert "ranking at 10% contamination" in store.text("tables/s-ranking.md")
    clean, dirty = store.answers()
    assert "x has the best average rank among 2 columns on 7 datasets at 0% contamination" in clean
    assert "y has the best average rank among 2 columns on 6 datasets at 10% contamination" in dirty
