"""Ids, phone numbers and row counters are no quantities."""

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, orders, run_inline

import sweeps
from mcm.tables.encoding import TableEncoder

GENERATOR = np.random.default_rng(0)
LONG = GENERATOR.integers(2 * 10**9, 3 * 10**9, size=100)
OF_ANY_LENGTH = (10 ** GENERATOR.uniform(4, 9, size=100)).astype(int)
REPEATED = GENERATOR.integers(1_000, 1_060, size=100)
FEW = GENERATOR.integers(1, 5, size=100)


def note_on(name, cells):
    table = pd.DataFrame({name: cells, "x": np.linspace(0, 1, len(cells))})
    return TableEncoder.fit(table).columns[0].note


@pytest.mark.parametrize("dtype", [int, "str"])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("phone", LONG),
        ("phone", LONG[:12]),
        ("Tel.", OF_ANY_LENGTH),
        ("HomePhone2", LONG),
        ("contact", LONG),
        ("provider_number", REPEATED),
        ("brewery_id", REPEATED),
        ("CUSTOMERID", REPEATED),
        ("Order #", OF_ANY_LENGTH),
        ("Invoice No.", REPEATED),
        ("id", LONG[:12]),
        ("index", GENERATOR.permutation(100)),
    ],
)
def test_codes_with_many_values_are_left_out(name, cells, dtype):
    assert note_on(name, pd.Series(cells).astype(dtype)) == "left out: looks like an identifier"


def test_phone_numbers_may_be_written_in_several_ways():
    assert "identifier" in note_on("phone", [*map(str, LONG), "(555) 010-4477"])


@pytest.mark.parametrize("name", ["store_id", "status code"])
def test_codes_with_few_values_are_categories(name):
    assert note_on(name, FEW) == "4 categories, one-hot"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("revenue", LONG),
        ("phone_sales", LONG),
        ("Reynolds number", OF_ANY_LENGTH),
        ("account", OF_ANY_LENGTH),
        ("lines_of_code", REPEATED),
        ("number of phones", FEW),
        ("phone", FEW),
        ("NO", REPEATED),
        ("index", REPEATED),
        ("paid", REPEATED),
        ("has_id", FEW % 2),
        ("pipe ID", REPEATED / 7),
    ],
)
def test_quantities_with_such_names_stay(name, cells):
    assert note_on(name, cells) == "number"


def test_a_row_counter_is_known_in_a_shuffled_sample():
    sample = orders(100).assign(line=range(100)).sample(40, random_state=0)
    assert "line" not in TableEncoder.fit(sample).kinds


@pytest.mark.slow
def test_a_refit_leaves_out_the_row_counter_that_the_sweep_left_out():
    table = orders(120).drop(columns="order").assign(line=range(120), bad=[0] * 110 + [1] * 10)
    table.to_csv("t.csv", index=False)
    run_inline("quickstart", datasets=["t.csv"], label="bad", methods=["mcm"], set=TINY, no_report=True)
    assert sweeps.refit("results", "quickstart").columns_["line"] == "left out: looks like an identifier"
