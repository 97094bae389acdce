"""Cells, columns and sheets as they turn up in real tables."""

import datetime
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import FIXTURES, orders, write

from mcm import AutoMCM, InputError
from mcm.tables import reading
from mcm.tables.encoding import TableEncoder
from mcm.tables.options import TableOptions
from mcm.tables.parsing import infer_kinds, parse_labels, parse_table


def parsed(table):
    return parse_table(table, infer_kinds(table, TableOptions()), TableOptions())


def read(name, **options):
    return reading.read_table(Path(name), TableOptions(**options))


def fitted(table):
    return AutoMCM(calibration="training", contamination=0.01).fit(table)


def times(*texts):
    return [pd.Timestamp(text) for text in texts]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12%", "12.3 %", "-0.7%"], [0.12, 0.123, -0.007]),
        (["12 kg", "3kg", "500 g"], [12, 3, 0.5]),
        (["21,5 °C", "-3 °C"], [21.5, -3]),
        (["12 EUR", "1,00,000.5", "１２"], [12, 100_000.5, 12]),
        (["26:30:00", "0:05:00", "1 day, 2:00:00"], [95_400, 300, 93_600]),
        (["1h 30m", "PT2M", "2 hrs 1 min", "1d 1h"], [5_400, 120, 7_260, 90_000]),
        (["5 min", "7 min", "1 h"], [5, 7, 60]),
        (["08:30", "8:05 PM"], times("1970-01-01 08:30", "1970-01-01 20:05")),
        (["31/01/24 8:05 PM", "02/03/24 9:00 AM"], times("2024-01-31 20:05", "2024-03-02 09:00")),
        (["1A", "2B", "3A"], ["1A", "2B", "3A"]),
        (["1st", "3rd", "3rd"], ["1st", "3rd", "3rd"]),
        (["01234", "90210"], ["01234", "90210"]),
    ],
)
def test_cells_mean_what_they_say(cells, values):
    assert parsed(pd.DataFrame({"a": cells}))["a"].tolist() == values


@pytest.mark.parametrize("cells", [["13/01/2024", "14/01/2024", "01/13/2024"], ["1 kg"] * 20 + ["3 km"]])
def test_a_cell_in_another_notation_is_refused(cells):
    with pytest.raises(InputError, match=cells[-1]):
        parsed(pd.DataFrame({"a": cells}))


def test_names_mark_postcodes_and_dates_stored_as_numbers():
    table = pd.DataFrame({"ZIP code": [10115, 90210], "order_date": [45_322, 20240201], "zipper": [10115, 3]})
    assert [*infer_kinds(table, TableOptions()).values()] == ["category", "date", "number"]
    assert parsed(table)["order_date"].tolist() == times("2024-01-31", "2024-02-01")


def test_complete_plain_numbers_are_their_own_features():
    table = orders(30)[["weight", "price"]]
    np.testing.assert_array_equal(TableEncoder.fit(table).transform(table), table)


def test_a_code_is_one_category_however_it_is_written():
    encoder = TableEncoder.fit(pd.DataFrame({"code": pd.Categorical(["1.0", "2.0", "007", "x"])}))
    features = encoder.transform(pd.DataFrame({"code": ["1", "2,0", 7, "X."]}))
    np.testing.assert_array_equal(features, np.eye(4, 5))


def test_later_days_are_ordinary_but_a_frost_in_july_and_a_far_year_are_not():
    days, generator = pd.date_range("2012-01-01", periods=1_460), np.random.default_rng(0)
    warmth = 10 - 10 * np.cos(2 * np.pi * days.day_of_year / 365) + generator.normal(size=len(days))
    table = pd.DataFrame({"date": days, "warmth": warmth})
    model = fitted(table[:730].sample(frac=1, random_state=0))
    assert model.predict(table[730:]).mean() < 0.04
    assert model.predict(pd.DataFrame({"date": ["2015-07-01", "1900-01-01"], "warmth": 0})).tolist() == [1, 1]


def test_columns_may_be_named_by_numbers():
    table = orders(30)[["weight", "price", "region"]].set_axis([2020, 2010, "region"], axis=1)
    model = fitted(table)
    assert model.explain(table.iloc[:, ::-1]).features.columns.tolist() == [2020, 2010, "region"]
    table.to_csv("t.csv", index=False)
    np.testing.assert_allclose(model.decision_function(read("t.csv")), model.decision_scores_)


@pytest.mark.parametrize("marks", [["", "1", ""], [None, "x", None], ["", "TRUE", ""], ["0", "yes", "no"]])
def test_a_label_may_mark_the_anomalies_only(marks):
    assert parse_labels(pd.Series(marks)).tolist() == [0, 1, 0]


def test_a_blank_label_among_normal_ones_is_unknown():
    assert parse_labels(pd.Series(["0", "1", ""]), allow_unknown=True).tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="a blank in row 2"):
        parse_labels(pd.Series(["0", "1", ""]))


RECORDS = "name,a,b\n" + "".join(f"n{at},{at},{at * at}.5\n" for at in range(1, 7))


@pytest.mark.parametrize(
    "text",
    [
        RECORDS + "TOTAL 2024,21,94\n",
        RECORDS + "Gesamt,,90\n",
        RECORDS + ",21,94\n",
        RECORDS + "Total,21,94\nAverage,3.5,15.67\n\nSource: our own books\n",
        RECORDS.replace("b\n", "b\n,kg,[m/s]\n"),
    ],
)
def test_rows_that_are_no_records_are_left_out_with_a_warning(text):
    with pytest.warns(UserWarning, match="Left out a row"):
        table = read(write("t.csv", text))
    pd.testing.assert_frame_equal(table, read(write("clean.csv", RECORDS)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("last", ["Total Recall,2,3", "n7,,", "n7,21,3", "name,a,b\nn7,1,1"])
def test_a_last_record_stays(last):
    assert len(read(write("t.csv", RECORDS + last))) == 7


def test_a_workbook_reads_as_its_csv_export_and_from_its_visible_sheet():
    book = openpyxl.Workbook()
    book.active.append(["secret"])
    book.active.append([1])
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet("Sales")
    for row in (["rate", "size", "at"], [0.12, 5.125, datetime.time(8, 30)], [0.5, 987, datetime.time(17)]):
        sheet.append(row)
    book.active = sheet
    book.save("t.xlsx")
    export = write("t.csv", "rate,size,at\n12.0%,5.125,8:30\n50%,987,17:00\n")
    pd.testing.assert_frame_equal(parsed(read("t.xlsx")), parsed(read(export)))
    assert read("t.xlsx", sheet="SHEET").columns.tolist() == ["secret"]
    with pytest.raises(InputError, match="Unknown sheet"):
        read("t.xlsx", sheet="Costs")


def test_a_model_remembers_what_its_table_showed_unasked(mcm):
    rows = [f'"{1_000 + day:,}.5",{day}/02/2024,{day % 5} kg\n' for day in range(1, 29)]
    assert (
        "holds 28 of the training rows" in mcm("fit -o m.mcm", write("t.csv", "a,d,w\n" + "".join(rows))).out
    )
    out = mcm("score m.mcm --explain 3", write("one.csv", 'a,d,w\n"1,500",03/02/2024,90000 g\n')).out
    assert all(f",{cell}," in out for cell in ("1500", "2024-02-03", "90"))


def test_a_file_is_not_read_in_two_ways(mcm, refused, monkeypatch):
    mcm("fit -o m.mcm", write("t.csv", "d\n" + "13/02/2024\n14/03/2024\n" * 6))
    monkeypatch.setattr(reading, "CHUNK_ROWS", 13)
    assert "02/20/2024" in refused(
        "score m.mcm", write("t.csv", "d\n" + "01/02/2024\n" * 12 + "02/20/2024\n" * 12)
    )


def test_score_moves_the_threshold_without_a_refit(mcm):
    orders(300).to_csv("t.csv", index=False)
    orders(500, seed=1).to_csv("new.csv", index=False)
    mcm("fit t.csv -o m.mcm")
    usual, more = (
        pd.read_csv(io.StringIO(mcm(f"score m.mcm new.csv {flag}").out))
        for flag in ("", "--contamination 0.2")
    )
    assert usual["score"].equals(more["score"])
    assert usual["anomaly"].mean() <= 0.02
    assert 0.1 < more["anomaly"].mean() < 0.3
    old = mcm("score --contamination 0.2", FIXTURES / "model-1-auto.mcm", FIXTURES / "model-1-rows.csv")
    assert (old.status, "no held-out scores" in old.err) == (0, True)


def test_a_model_fitted_on_an_array_takes_numbers_by_position(mcm, refused):
    table = orders(30)[["order", "weight", "price"]]
    model = fitted(table[["weight", "price"]].to_numpy())
    model.save("m.mcm")
    table.to_csv("t.csv", index=False)
    scored = pd.read_csv(io.StringIO(mcm("score m.mcm t.csv --id order --explain 1").out))
    np.testing.assert_allclose(scored["score"], model.decision_scores_, rtol=1e-5)
    assert "has 1 columns of numbers" in refused("score m.mcm", write("t.csv", "a\n1\n"))
    assert "Row 2 has a blank" in refused("score m.mcm", write("t.csv", "a,b\n1,2\n,3\n"))
