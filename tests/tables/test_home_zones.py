"""The same instant gives the same features in whatever zone it is written, or is refused with the cause."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from mcm import AutoMCM, InputError
from mcm.tables.encoding import TableEncoder
from mcm.tables.zones import clock_times

ZONES = ["America/Denver", "Europe/London", "Asia/Kolkata", "Australia/Lord_Howe", "America/Phoenix", "UTC"]
FORMS = {
    "zoned": lambda times: times,
    "text": lambda times: times.astype("str"),
    "objects": lambda times: times.astype(object),
    "arrow": lambda times: times.convert_dtypes(dtype_backend="pyarrow"),
    "unix": lambda times: times.dt.as_unit("s").astype("int64"),
}


def office_hours(zone, n_rows=60, start="2023-01-01", days=365, seed=0):
    generator = np.random.default_rng(seed)
    hours = 24 * generator.integers(days, size=n_rows) + generator.integers(9, 17, size=n_rows)
    return pd.Series(pd.Timestamp(start) + pd.to_timedelta(hours, "h")).dt.tz_localize(zone)


def encoder_of(cells):
    return TableEncoder.fit(pd.DataFrame({"timestamp": cells}))


def clocks(encoder, cells):
    parsed = encoder.parse(pd.DataFrame({"timestamp": cells}))
    pd.testing.assert_frame_equal(encoder.parse(parsed), parsed, check_dtype=False)
    return clock_times(parsed["timestamp"]).tolist()


@settings(max_examples=16, phases=[Phase.generate])
@given(*[st.sampled_from(choices) for choices in (ZONES, ZONES, [*FORMS][:-1], [*FORMS])])
def test_an_instant_is_read_on_the_clock_of_training(home, elsewhere, trained_as, arrives_as):
    encoder = encoder_of(FORMS[trained_as](office_hours(home)))
    encoder = TableEncoder.from_json(encoder.to_json())
    later = office_hours(home, 20, "2024-01-01", seed=1)
    assert clocks(encoder, FORMS[arrives_as](later.dt.tz_convert(elsewhere))) == clock_times(later).tolist()


def test_office_hours_in_denver_are_ordinary_in_utc_and_its_nights_are_not():
    table = pd.DataFrame({"at": office_hours("America/Denver", 200)})
    model = AutoMCM(clean=True, contamination=0.01).fit(table)
    fresh = pd.DataFrame({"at": office_hours("America/Denver", 100, seed=1)})
    in_utc = fresh.assign(at=fresh["at"].dt.tz_convert("UTC"))
    np.testing.assert_array_equal(model.decision_function(in_utc), model.decision_function(fresh))
    assert model.predict(in_utc).mean() < 0.05
    assert model.predict(pd.DataFrame({"at": ["2023-06-06T09:00Z"]})).item() == 1


def test_rows_in_utc_among_local_ones_are_converted_for_training_too():
    local = office_hours("America/Denver")
    mixed = local.astype("str").mask(local.index % 3 == 0, local.dt.tz_convert("UTC").astype("str"))
    assert encoder_of(mixed).columns == encoder_of(local).columns
    assert clocks(encoder_of(mixed), mixed) == clock_times(local).tolist()


def test_training_on_unix_seconds_is_training_in_utc():
    encoder = encoder_of(FORMS["unix"](office_hours("UTC")))
    assert clocks(encoder, ["2024-01-25 09:00-07:00"]) == [pd.Timestamp("2024-01-25 16:00")]


def test_one_winter_does_not_show_what_summer_time_is():
    encoder = encoder_of(office_hours("America/Denver", days=50).astype("str"))
    same = ["2024-01-25 09:00-07:00", "2024-01-25 16:00Z", "2024-01-25 10:00-06:00", "2024-01-25 09:00"]
    assert set(clocks(encoder, same)) == {pd.Timestamp("2024-01-25 09:00")}
    assert clocks(encoder, ["2024-07-25 09:00-06:00"]) == [pd.Timestamp("2024-07-25 09:00")]
    with pytest.raises(InputError, match="do not show whether their clocks have changed"):
        clocks(encoder, ["2024-07-25 15:00Z"])


def test_times_from_many_places_count_by_their_own_clocks_and_not_in_utc():
    places = ["America/Denver", "Europe/Paris", "Asia/Tokyo"]
    encoder = encoder_of(pd.concat([office_hours(zone, 10).astype("str") for zone in places]))
    local = ["2024-01-25 09:00+09:00", "2024-01-25 09:00+11:00"]
    assert set(clocks(encoder, local)) == {pd.Timestamp("2024-01-25 09:00")}
    with pytest.raises(InputError, match="are in no one zone"):
        clocks(encoder, ["2024-01-25 00:00Z"])


def test_utc_is_refused_where_training_had_times_of_day_and_no_zone():
    times = clock_times(office_hours("UTC"))
    with pytest.raises(InputError, match="name no zone"):
        clocks(encoder_of(times), ["2024-01-25 16:00Z"])
    assert clocks(encoder_of(times.dt.normalize()), ["2024-01-25 00:00Z"]) == [pd.Timestamp("2024-01-25")]


def test_a_named_zone_needs_no_year_of_training():
    encoder = encoder_of(office_hours("US/Mountain", days=50))
    assert clocks(encoder, ["2024-07-25 15:00Z"]) == [pd.Timestamp("2024-07-25 09:00")]


@pytest.mark.parametrize(
    "far", ["9999-12-31 23:59:59-07:00", "0001-01-01 00:00:00+01:00", "1500-01-01 10:00"]
)
def test_a_far_date_stays_as_it_is(far):
    encoder = encoder_of([*office_hours("America/Denver").astype("str"), far])
    assert clocks(encoder, [far, "2024-07-25 15:00Z"]) == [
        pd.Timestamp(far[:19]),
        pd.Timestamp("2024-07-25 09:00"),
    ]


def test_a_time_of_day_is_converted_across_midnight():
    encoder = encoder_of(["09:00+09:00", "10:00+09:00"])
    assert clocks(encoder, ["23:00Z"]) == [pd.Timestamp("1970-01-01 08:00")]


def test_times_that_lost_their_offsets_keep_the_time_between_them():
    left = office_hours("America/New_York")
    table = pd.DataFrame({"left": left, "arrived": (left + datetime.timedelta(hours=14))})
    table["arrived"] = table["arrived"].dt.tz_convert("Asia/Tokyo")
    encoder = TableEncoder.fit(table)
    np.testing.assert_array_equal(encoder.transform(table.apply(clock_times)), encoder.transform(table))


@pytest.mark.parametrize(
    ("trained", "later"),
    [("IST", "UTC"), ("UTC", "IST"), ("IST", "PKT"), ("CST", "UTC"), ("+08:00", "CST"), ("CET", "+25:00")],
)
def test_a_name_of_several_zones_is_refused_beside_any_other(trained, later):
    def cells(zone):
        return [f"2024-01-25 09:00 {zone}", f"2024-01-26 10:00 {zone}"]

    with pytest.raises(InputError, match="may mean several offsets"):
        clocks(encoder_of(cells(trained)), cells(later))
    with pytest.raises(InputError, match="may mean several offsets"):
        TableEncoder.fit(pd.DataFrame({"left": cells(trained), "arrived": cells(later)}))


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (["2024-01-25 09:00 IST", "2024-01-26 10:00 IST"], "IST"),
        (["2024-01-25 09:00 CST", "2024-07-26 10:00 CDT"], "CST"),
        (office_hours("Asia/Kolkata"), "IST"),
        (office_hours("America/Chicago"), "CST"),
    ],
)
def test_such_a_name_is_read_where_it_leaves_no_doubt(trained, later):
    assert clocks(encoder_of(trained), [f"2024-01-29 09:00 {later}"]) == [pd.Timestamp("2024-01-29 09:00")]
