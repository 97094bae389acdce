"""Times with offsets from UTC, and the time between two columns."""

import numpy as np
import pandas as pd
import pytest
from helpers import orders

from mcm import AutoMCM
from mcm.tables.encoding import TableEncoder
from mcm.tables.zones import clock_times, utc_offsets

ACROSS_CLOCK_CHANGES = pd.DataFrame(
    {
        "left": ["2023-03-12T01:40:00-05:00", "2023-11-05T01:05:00-04:00"],
        "arrived": ["2023-03-12T03:25:00-04:00", "2023-11-05T01:50:00-05:00"],
    }
)


def trips(n_rows):
    generator = np.random.default_rng(0)
    minutes = pd.to_timedelta(generator.integers(365 * 24 * 60, size=n_rows), "min")
    left = (pd.Timestamp("2023-01-01", tz="UTC") + minutes).tz_convert("America/New_York")
    arrived = left + pd.to_timedelta(generator.integers(40, 51, size=n_rows), "min")
    return pd.DataFrame({"left": left, "arrived": arrived})


def minutes_between(encoder, table):
    return (encoder.transform(table)[:, encoder.starts[1]] * 24 * 60).round(6).tolist()


@pytest.mark.parametrize(
    ("cell", "minutes"),
    [
        ("2024-01-25T09:00+01:00", 60),
        ("2024-01-25 09:00:00-0330", -210),
        ("2024-01-25 09:00:00.000+02", 120),
        ("2024-01-25T09:00:00Z", 0),
        ("25.01.2024 09:00 CET", 60),
        ("1/25/2024 9:00 AM GMT-5", -300),
        ("2024-01-25 09:00 IST", np.nan),
        ("2024-01-25 09:00", np.nan),
    ],
)
def test_a_time_keeps_its_clock_and_its_offset(cell, minutes):
    table = pd.DataFrame({"at": [cell, None]})
    times = TableEncoder.fit(table).parse(table)["at"]
    assert clock_times(times)[0] == pd.Timestamp("2024-01-25 09:00")
    np.testing.assert_equal(utc_offsets(times)[0], minutes)
    assert times.isna().tolist() == [False, True]


@pytest.mark.parametrize("form", ["text", "zoned", "objects"])
def test_the_time_between_two_columns_is_the_time_that_passed(form):
    def in_form(table):
        zoned = table.apply(lambda cells: pd.to_datetime(cells, utc=True).dt.tz_convert("America/New_York"))
        return {"text": zoned.astype("str"), "zoned": zoned, "objects": zoned.astype(object)}[form]

    encoder = TableEncoder.fit(in_form(trips(60)))
    assert minutes_between(encoder, in_form(ACROSS_CLOCK_CHANGES)) == [45, 105]
    np.testing.assert_array_equal(
        encoder.transform(in_form(trips(60)))[:, : encoder.starts[1]],
        encoder.transform(trips(60).apply(clock_times))[:, : encoder.starts[1]],
    )


def test_two_zones_and_blanks():
    flights = trips(60).assign(arrived=lambda table: table["arrived"].dt.tz_convert("Asia/Tokyo"))
    encoder = TableEncoder.fit(flights.astype("str"))
    assert all(40 <= minutes <= 50 for minutes in minutes_between(encoder, flights.astype("str")))
    parsed = encoder.parse(pd.concat([ACROSS_CLOCK_CHANGES, pd.DataFrame({"left": [None]})]))
    assert np.isfinite(encoder.encode(parsed[2:])).all()


def test_only_the_trip_that_took_long_is_flagged_across_a_clock_change():
    model = AutoMCM(contamination=0.01).fit(trips(200).astype("str"))
    assert model.predict(ACROSS_CLOCK_CHANGES).tolist() == [0, 1]


def test_a_date_that_follows_another_is_learnt_as_the_time_between():
    table = orders(200)[["day"]]
    table["delivered"] = table["day"] + pd.to_timedelta(2 + table.index % 2, "D")
    model = AutoMCM(calibration="training").fit(table)
    why = model.explain(table[:1].assign(delivered=table["day"] - pd.Timedelta(days=9)))
    assert why.features.idxmax(axis=1).item() == "delivered"
    assert why.expected["delivered"].item() in ("2 days after day", "3 days after day")
