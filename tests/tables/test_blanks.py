"""Blanks and categories that training never saw."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, orders

from mcm import MCM, AutoMCM

TABLE = orders(300).assign(shop=[f"s{number % 40}" for number in range(300)])
FRESH = orders(20, seed=1).assign(shop="s39")


@pytest.fixture(scope="module")
def model():
    return AutoMCM(calibration="training", contamination=0.01).fit(TABLE)


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("price", None),
        ("price", "#DIV/0!"),
        ("express", None),
        ("day", None),
        ("region", ""),
        ("shop", "new"),
    ],
)
def test_what_a_column_never_had_stands_out(model, column, cell):
    assert model.predict(FRESH).mean() <= 0.1
    assert model.predict(FRESH.assign(**{column: cell})).all()
    assert set(model.explain(FRESH.assign(**{column: cell})).features.idxmax(axis=1)) == {column}


@pytest.mark.parametrize("detector", [AutoMCM(), MCM(**TINY)], ids=["AutoMCM", "MCM"])
def test_a_new_blank_is_flagged_even_among_many_long_tailed_columns(detector, mcm):
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(150, 40))).add_prefix("c")
    table.loc[:9, "c1"] = np.nan
    detector.set_params(contamination=0.01).fit(table[:120]).save("m.mcm")
    blanked = table[120:].assign(c0=np.nan)
    assert detector.predict(blanked).all()
    assert detector.predict(table[120:].assign(c1=np.nan)).mean() < 0.5

    scores, why = detector.decision_function(blanked), detector.explain(blanked)
    for total in (why.scores, why.features.sum(axis=1), why.masks.sum(axis=1)):
        np.testing.assert_allclose(total, scores, rtol=1e-4)
    blanked.to_csv("new.csv", index=False)
    for flags in ("", "--explain 1"):
        scored = pd.read_csv(io.StringIO(mcm(f"score m.mcm new.csv {flags}").out))
        np.testing.assert_allclose(scored["score"], scores, rtol=1e-4)
        assert scored["anomaly"].all()


def test_a_reason_is_plain_where_similar_rows_have_pooled_categories(mcm):
    small_shops = pd.DataFrame({"shop": [f"small {number % 10}" for number in range(30)], "size": 1})
    large_shops = pd.DataFrame({"shop": [f"large {number % 30}" for number in range(150)], "size": 9})
    table = pd.concat([small_shops, large_shops, large_shops[:1].assign(size=1)])
    table.assign(area=table["size"], staff=table["size"]).to_csv("t.csv", index=False)
    out = mcm("check t.csv --top 1 --set clean=true").out  # Or else the few small shops are the oddity.
    assert "shop is large 0, which is unusual for rows like this one" in out
