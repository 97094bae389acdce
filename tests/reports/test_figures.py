"""Pictures of searches, colours, and the figures that are left undrawn."""

import json
from itertools import product

import pytest


def search(values):
    """`values` gives the AUC-PR of each setting, which is a tuple of pairs."""
    return [[{"auc_pr": value, "params": json.dumps(dict(setting))}] for setting, value in values.items()]


@pytest.mark.slow
@pytest.mark.figures
def test_a_search_of_three_parameters_is_drawn_with_their_importance(store):
    grid = product(
        [("idle", v) for v in (1, 2, 3)], [("key", v) for v in "abcd"], [("slight", v) for v in (0, 1)]
    )
    values = {setting: 0.3 + 0.5 * (setting[1][1] == "c") + setting[2][1] / 1_000 for setting in grid}
    store.run("s", {("a", "x"): search(values)}, cell={"searched": ["idle", "key", "slight"]})
    store.report()
    importance = store.table("s-importance", "Parameter")["Importance"]
    assert importance.idxmax() == "key"
    assert importance.sum() == pytest.approx(1)
    first = store.figures[-1].axes[0]
    assert (first.get_xlabel(), first.get_title()) == ("key", f"importance {importance['key']:.0%}")
    tried, chosen = first.get_lines()
    assert (len(tried.get_xdata()), round(chosen.get_xdata()[0]), chosen.get_ydata()[0]) == (23, 2, 0.801)


@pytest.mark.figures
def test_a_parameter_that_depends_on_another_is_shown_as_unused(store):
    settings = [{"kind": "ae"}, {"kind": "vae", "beta": 1}, {"kind": "vae", "beta": 1.0}]
    fits = [[{"auc_pr": 0.5, "params": json.dumps(setting)}] for setting in settings]
    store.run("s", {("a", "x"): fits}, cell={"searched": ["kind", "beta"], "sampler": "random"})
    store.report()
    assert [label.get_text() for label in store.figures[-1].axes[1].get_xticklabels()] == [
        "1",
        "1.0",
        "unused",
    ]


@pytest.mark.figures
def test_a_method_has_one_colour_in_all_figures(store):
    store.run("s", store.field("a", "xyz", seeds=1, settings=1))
    store.run("t", store.field("a", "zwx", seeds=1, settings=1))
    store.report()
    colours = {}
    for axes in (
        axes for figure in store.figures for axes in figure.axes[:1] if axes.get_xlabel() == "AUC-ROC"
    ):
        for label, colour in zip(axes.get_yticklabels(), axes.collections[-1].get_facecolors(), strict=True):
            colours.setdefault(label.get_text(), []).append(tuple(colour))
    assert [len(colours[name]) for name in "xzyw"] == [2, 2, 1, 1]
    assert all(len(set(found)) == 1 for found in colours.values())
    assert len({colours[name][0] for name in "zwx"}) == 3
    assert "standard deviation over seeds" not in store.text("index.html")  # There is one seed.
    assert "‡" not in store.text("index.html")


@pytest.mark.parametrize(("n_datasets", "is_drawn"), [(6, False), (12, True)])
@pytest.mark.figures
def test_critical_differences_are_drawn_only_where_they_can_part_columns(store, n_datasets, is_drawn):
    table = {
        (f"d{at}", name): [[0.1 * rank + at * rank / 1_000]]
        for at in range(n_datasets)
        for rank, name in enumerate("wxyz")
    }
    store.run("s", table)
    store.report()
    assert bool(store.files("figures/s-critical-difference.*")) == is_drawn


@pytest.mark.parametrize(
    ("datasets", "y_label", "values"),
    [
        (["breastw"], "Change in AUC-PR", [0, -0.1]),
        (["breastw", "cardiotocography"], "AUC-PR", [0.5, 0.4]),
        (["glass", "breastw", "cardiotocography"], "AUC-PR", [0.5, 0.4]),
    ],
)
@pytest.mark.figures
def test_the_second_figure_of_contamination_never_repeats_the_first(store, datasets, y_label, values):
    shares = {store.Fields(train_contamination=0): 0.5, store.Fields(train_contamination=0.05): 0.4}
    store.run(
        "contamination", {(name, "mcm", share): [[shares[share]]] for name in datasets for share in shares}
    )
    store.report()
    first, second = (figure.axes[1] for figure in store.figures)
    assert (first.get_title(), first.get_ylabel()) == (datasets[-1], "AUC-PR")
    assert (second.get_title(), second.get_ylabel()) == ("breastw", y_label)
    assert second.get_lines()[0].get_ydata() == pytest.approx(values)


@pytest.mark.figures
def test_logged_values_are_drawn_with_a_panel_for_each_name(store):
    logged = {"loss": {"steps": [0, 5], "values": [2.0, 0.5]}, "gap": {"steps": [3], "values": [-1.0]}}
    fits = [[0.1], [{"auc_pr": 0.9, "logged": json.dumps(logged)}]]
    store.run("s", {("a", "ours"): fits, ("a", "quiet"): [[0.5]]})
    store.report()
    drawn = {
        (axes.get_title(), axes.get_ylabel()): axes.get_lines()[0].get_xydata().tolist()
        for figure in store.figures
        for axes in figure.axes
        if axes.get_xlabel() == "Step"
    }
    assert drawn == {("ours", "loss"): [[0, 2], [5, 0.5]], ("ours", "gap"): [[3, -1]]}
    assert store.files("figures/s-logged.png")
