"""What cells mean: amounts, units, percentages, times and dates."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcm import InputError
from mcm.tables.options import TableOptions
from mcm.tables.parsing import parse_new_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def values_of(cells, **options):
    return parse_new_table(pd.DataFrame({"a": cells}), TableOptions(**options))[0]["a"].tolist()


def times(*texts):
    return [pd.Timestamp(text) for text in texts]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12%", "12.3 %", "-0.7%", "0"], [0.12, 0.123, -0.007, 0]),
        (["12 kg", "3kg", "500 g", "2 KG", "4 Kgs"], [12, 3, 0.5, 2, 4]),
        (["12.0 oz", "16.0 oz.", "12 ounce", "8 OZ", "1 lb.", "2 Ounces"], [12, 16, 12, 8, 16, 2]),
        (["12 fl oz", "16 fl. oz.", "8 FL OZ"], [12, 16, 8]),
        (["5 MW", "6 MW", "5 mW", "500 kw", "2 megawatts"], [5, 6, 5e-9, 0.5, 2]),
        (["5 mPa", "6 mPa", "1 MPa"], [5, 6, 1e9]),
        (["7 ml", "7 ml", "7 ML", "5 mL", "1 L", "2 litres"], [7, 7, 7, 5, 1_000, 2_000]),
        (["30 mph", "40 MPH"], [30, 40]),
        (["90 mg/dL", "80 mg/dl"], [90, 80]),
        (["36 months", "60 months", "1 year"], [36, 60, 12]),
        (["1 visit", "2 visits"], [1, 2]),
        (["21,5 °C", "-3 °C"], [21.5, -3]),
        (["12 EUR", "1,00,000.5", "１２"], [12, 100_000.5, 12]),
        (["26:30:00", "0:05:00", "1 day, 2:00:00"], [95_400, 300, 93_600]),
        (["1h 30m", "PT2M", "2 hrs 1 min", "1d 1h", "1 hr. 1 min."], [5_400, 120, 7_260, 90_000, 3_660]),
        (["5 min", "7 min", "1 h"], [5, 7, 60]),
    ],
)
def test_amounts(cells, values):
    assert values_of(cells) == pytest.approx(values, rel=1e-12, abs=0)


@pytest.mark.parametrize("cells", [["1A", "2B", "3A"], ["1st", "3rd", "3rd"], ["01234", "90210"]])
def test_codes_stay_text(cells):
    assert values_of(cells) == cells


@pytest.mark.parametrize(
    ("usual", "other"),
    [("kg", "km"), ("mg", "Mg"), ("MW", "mw"), ("MB", "Mb"), ("GB", "Gb"), ("meV", "MeV"), ("m", "M")],
)
def test_units_that_may_differ_are_never_taken_for_one(usual, other):
    with pytest.raises(InputError, match=f"a number in {usual}.* has '3 {other}'"):
        values_of([f"1 {usual}"] * 20 + [f"3 {other}"])


@pytest.mark.parametrize("units", [("kg", "km"), ("MB", "Mb"), ("m", "M"), ("°C", "°F")])
def test_an_even_mixture_of_units_is_named(units):
    cells = [f"5 {unit}" for unit in units]
    with pytest.warns(UserWarning, match="mixes units that do not convert"):
        assert values_of(cells) == cells


def test_percentages_beside_fractions_are_read_alike_and_named():
    with pytest.warns(UserWarning, match=r"mixes percentages \(2, such as '5%'.*such as '0.05'"):
        assert values_of(["5%", "0.05", "6 %"]) == [0.05, 0.05, 0.06]


@pytest.mark.parametrize("cells", [["5%", "6%", "5"], ["0.05%", "0.05", "0.06"]])
def test_percentages_beside_numbers_of_another_size_are_refused(cells):
    with pytest.raises(InputError, match="mixes percentages"):
        values_of(cells)


@pytest.mark.parametrize(
    ("cell", "clock"),
    [
        ("08:30", "08:30"),
        ("8:05 PM", "20:05"),
        ("10:45 a.m.", "10:45"),
        ("10:45 P. M.", "22:45"),
        ("12:10 a.m.", "00:10"),
        ("7:10p", "19:10"),
        ("9am", "09:00"),
        ("9.30 pm", "21:30"),
        ("Noon", "12:00"),
    ],
)
def test_times_of_day_alone_and_after_a_date(cell, clock):
    assert values_of([cell]) == times(f"1970-01-01 {clock}")
    assert values_of([cell], date_format="%d/%m/%Y") == times(f"1970-01-01 {clock}")
    if cell != "Noon":
        assert values_of([f"31/01/24 {cell}"]) == times(f"2024-01-31 {clock}")
        assert values_of([f"01/02/2024 {cell}"], date_format="%d/%m/%Y") == times(f"2024-02-01 {clock}")


FORMATS = ["%Y/%d/%m", "%Y-%d-%m", "%Y.%d.%m", "%Y%d%m", "%d%m%Y", "%y-%d-%m", "%m.%d.%Y", "%Y-%d-%m %I:%M%p"]


@given(st.lists(st.dates(pd.Timestamp("1990").date(), pd.Timestamp("2060").date()), min_size=1, max_size=4))
@pytest.mark.slow
def test_a_stated_format_always_wins(days):
    for date_format in FORMATS:
        assert values_of([day.strftime(date_format) for day in days], date_format=date_format) == times(*days)


def test_a_stated_format_holds_for_numbers_and_for_times():
    assert values_of([1022024, 13022024], date_format="%d%m%Y") == times("2024-02-01", "2024-02-13")
    assert values_of([3750, 20240101], date_format="%Y%m%d") == [3750, 20240101]
    assert values_of(["2024-01-02"], date_format="ISO8601") == times("2024-01-02")
    assert values_of(["08h30"], date_format="%Hh%M") == times("1970-01-01 08:30")


def test_iso_dates_may_stand_beside_a_stated_format():
    cells = ["2024/01/02", "2024-01-02 00:00:00"]
    assert values_of(cells, date_format="%Y/%d/%m") == times("2024-02-01", "2024-01-02")


@pytest.mark.parametrize(
    ("cells", "date_format"),
    [
        (["13/01/2024", "14/01/2024", "01/13/2024"], None),
        (["2024/01/02", "2024/13/01", "2024/01/13"], "%Y/%d/%m"),
        (["2024-01-02", "2024-01-13 10:00"], "%Y-%d-%m"),
        (["2024-01-02", "2024/01/02"], "%Y-%d-%m"),
        (["2024-01-02 10:00", "2024-01-02"], "%Y-%d-%m %H:%M"),
    ],
)
def test_a_date_in_another_order_is_refused(cells, date_format):
    with pytest.raises(InputError, match=cells[-1]):
        values_of(cells, date_format=date_format)
