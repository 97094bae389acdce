"""A row's score does not depend on how its cells are written, or on the type that they arrive in."""

from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, train_inline
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import sweeps
from mcm import MCM, AutoMCM, InputError
from mcm.tables.encoding import TableEncoder


def parcels(n_rows, seed=0):
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "weight": generator.normal(2, 0.2, n_rows).round(1),
            "wait": generator.integers(1, 9, n_rows) / 2,  # In minutes
            "rate": generator.choice([0.05, 0.125, 0.3], n_rows),
            "price": generator.normal(2_000, 300, n_rows).round(2),
        }
    )


def written(template, factor=1):
    return lambda cells: (cells * factor).round(9).map(template.format)


TYPES = [
    lambda cells: cells,
    lambda cells: cells.astype("float32"),
    lambda cells: cells.astype("float32").astype(float),
    lambda cells: cells.astype("Float32"),
    lambda cells: cells.astype("float32[pyarrow]"),
    lambda cells: cells.astype("category"),
    lambda cells: cells.astype(object),
    lambda cells: cells.map(lambda number: Decimal(str(number))),
    lambda cells: cells * 3 / 10 / 0.3,
    written("{}"),
]
SPELLINGS = {
    "weight": [written("{} kg"), written("{:.0f} g", 1_000), written("{:g}KG"), *TYPES],
    "wait": [
        written("{} min"),
        written("{:.0f} s", 60),
        lambda cells: cells.map(lambda minutes: f"0:{int(minutes):02}:{int(minutes % 1 * 60):02}"),
        lambda cells: pd.to_timedelta(cells, "min"),
        lambda cells: pd.to_timedelta(cells, "min").astype(object),
        lambda cells: pd.to_timedelta(cells, "min").astype("duration[ms][pyarrow]"),
        *TYPES,
    ],
    "rate": [written("{:g}%", 100), *TYPES],
    "price": [written("${:,.2f}"), written("{} USD"), *TYPES],
}


def as_first_spelt(table):
    return table.apply(lambda cells: SPELLINGS[cells.name][0](cells))


@cache
def trained(name):
    model = {"auto": AutoMCM(), "mcm": MCM(**TINY, scaling="quantile")}[name]
    return model.set_params(calibration="training").fit(as_first_spelt(parcels(80)))


@settings(max_examples=16, phases=[Phase.generate])
@given(st.fixed_dictionaries({name: st.sampled_from(ways) for name, ways in SPELLINGS.items()}))
def test_a_rows_score_does_not_depend_on_its_notation(spellings):
    table = pd.concat([parcels(80)[:10], parcels(10, seed=1)], ignore_index=True)
    respelt = pd.DataFrame({name: spell(table[name]) for name, spell in spellings.items()})
    for model in (trained("auto"), trained("mcm")):
        np.testing.assert_allclose(
            model.decision_function(respelt), model.decision_function(table), rtol=1e-4
        )


def values(training, later):
    encoder = TableEncoder.fit(pd.DataFrame({"a": training}))
    return TableEncoder.from_json(encoder.to_json()).parse(pd.DataFrame({"a": later}))["a"].tolist()


@pytest.mark.parametrize(
    ("training", "later", "read"),
    [
        (pd.to_timedelta([4, 5], "min"), ["5 min", "0:04:00"], [300, 240]),
        (["1,5", "2,25"], [Decimal("1.125")], [1.125]),
        (["1,5", "2,25"], pd.Series([1.125], dtype=object), [1.125]),
        (["1,5", "2,25"], pd.Categorical([1.125]), [1.125]),
        (["1,5 kg", "2,25 kg"], [1.125, "2 kg"], [1.125, 2]),
        (["€5", "€6"], ["7 EUR", "8"], [7, 8]),
        ([5, 6], ["$7", "8 USD"], [7, 8]),
        (["5%", "6%"], [0.9], [0.9]),
    ],
)
def test_what_training_showed_holds_for_every_type(training, later, read):
    assert values(training, later) == read


@pytest.mark.parametrize(
    ("training", "later", "cause"),
    [
        ([2.0, 2.1], ["2000 g"], "without a unit"),
        ([2.0, 2.1], pd.to_timedelta([2], "min"), "without a unit"),
        (["2 kg", "3 kg"], pd.to_timedelta([2], "min"), "a number in kg"),
        (["2 kg", "3 kg"], ["200%"], "a number in kg"),
        (["$5", "$6"], ["¥5"], r"an amount in \$, but row 0 has '¥5'"),
        (["5 USD", "$6"], ["5 CAD"], "an amount in USD"),
        ([5, 6], ["$5", "$6", "€5"], "Convert the column to one currency"),
        (["$5", "$6", "£5"], ["$5"], "row 2 has '£5'"),
        (["5%", "6%"], [5, 6], "holds plain numbers near 5.5"),
        ([5, 6], ["5%", "6%"], "holds percentages near 0.055"),
        (1e9 + np.arange(5.0), np.float32([1e9]), "too few digits"),
        (["2024-05-30", "2024-05-31"], np.float32([20240531]), "too few digits"),
        ([f"{degrees} °{'CF'[degrees % 2]}" for degrees in range(30)], ["5 °C"], "mixes units"),
    ],
)
def test_cells_that_could_mean_something_else_are_refused(training, later, cause):
    with pytest.raises(InputError, match=cause):
        values(training, later)


def test_check_reports_an_amount_in_another_currency(mcm):
    table = as_first_spelt(parcels(30))
    table.loc[6, "price"] = "¥2,000.00"
    table.to_csv("t.csv", index=False)
    assert "price is '¥2,000.00', which is not an amount in $" in mcm("check t.csv --top 1").out


@pytest.mark.parametrize(
    ("training", "later"),
    [
        (["NA", "x"], [None, "x"]),
        ([None, "x"], ["N/A", "x"]),
        (["1,50", "0,1"], np.float32([1.5, 0.1]).astype(float)),
        (["1.1", "1.10"], ["1.1", "1.10"]),
    ],
)
def test_a_category_is_known_as_another_program_hands_it_on(training, later):
    table = pd.DataFrame({"a": pd.Categorical(training)})
    encoder = TableEncoder.fit(table)
    parsed = encoder.parse(pd.DataFrame({"a": later}))
    np.testing.assert_array_equal(encoder.encode(parsed), encoder.transform(table))
    assert len(np.unique(encoder.encode(parsed), axis=0)) == 2
    assert not encoder.new_blanks(parsed).any()


@pytest.mark.parametrize("method", ["mcm-auto", "ecod"])
def test_a_refitted_model_reads_cells_as_its_study_did(method):
    days = pd.date_range("2023-01-01 09:00", periods=60, freq="6D", tz="America/Denver")
    table = as_first_spelt(parcels(60)).assign(at=days.astype("str"), day=days.strftime("%d/%m/%Y"))
    table.assign(bad=table.index >= 55).to_csv("t.csv", index=False)
    train_inline("benchmark", methods=method, datasets="t.csv", label="bad", seeds=0)
    model = sweeps.refit("results", "benchmark")

    row = table[1:2].assign(weight="2 kg")
    respelt = row.assign(
        weight="2000 g", at=days[1].tz_convert("UTC"), rate=parcels(60)["rate"][1:2].astype("f4")
    )
    assert model.decision_function(respelt) == model.decision_function(row)
    assert model.decision_function(row.assign(weight="2 g")) > model.decision_function(row)
    with pytest.raises(InputError, match="an amount in"):
        model.decision_function(row.assign(price="€2,000.00"))
