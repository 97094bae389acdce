"""Subtotals are refused, and records that are merely named like them are read."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcm import InputError
from mcm.tables import reading
from mcm.tables.options import TableOptions

pytestmark = pytest.mark.filterwarnings("ignore:Left out a row")


def sales(n_rows=24, seed=0):
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "region": np.repeat(["North", "South", "East"], n_rows // 3),
            "item": generator.choice(["bolt", "nut"], n_rows),
            "year": 2024,
            "units": generator.integers(1, 5, n_rows),
            "amount": generator.lognormal(4, 1, n_rows).round(2),
        }
    )


def with_subtotals(label, columns=("units", "amount"), summary="sum", *, above=False):
    parts = []
    for region, rows in sales().groupby("region", sort=False):
        row = rows[list(columns)].agg([summary]).round(2).assign(region=label.format(region))
        parts += [row, rows] if above else [rows, row]
    return pd.concat(parts)[sales().columns]


def read(table, **saving):
    table.to_csv("t.csv", index=False, **saving)
    return reading.read_table(Path("t.csv"), TableOptions())


@pytest.mark.parametrize(
    "table",
    [
        with_subtotals("Subtotal"),
        with_subtotals("{} Total", ["amount"]),
        with_subtotals("{}"),
        with_subtotals("{} Average", summary="mean"),
        with_subtotals("Zwischensumme {}", above=True),
        with_subtotals("Subtotal").fillna({"item": "all", "year": 2024}),
        pd.concat([sales()[:16], with_subtotals("Subtotal")[17:18], sales()[16:]]),
        pd.concat([sales()[["units", "amount"]].agg(["sum"]).assign(region="Total"), sales()]),
    ],
)
def test_subtotals_are_refused_and_one_is_named(table):
    with pytest.raises(InputError, match="has subtotals among its records, such as the row"):
        read(table, sep=";", decimal=",")


def test_subtotals_are_found_beside_a_grand_total_and_in_a_long_file(monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_ROWS", 12)
    grand = sales()[["units", "amount"]].agg(["sum"]).assign(region="Grand Total")
    with pytest.raises(InputError, match="'North Total, "):
        read(pd.concat([with_subtotals("{} Total"), grand]))


@settings(max_examples=12)
@given(st.sampled_from(["Total loss", "Subtotal", "Average", None]), st.integers(1, 30), st.integers(0, 999))
def test_records_that_are_named_like_subtotals_or_have_blanks_are_read(name, n_named, seed):
    table = sales(90, seed)
    table.loc[np.random.default_rng(seed).permutation(89)[:n_named], "item"] = name
    assert len(read(table)) == 90
