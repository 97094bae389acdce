"""Cells, columns and sheets as they turn up in real tables."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, orders, write

from mcm import AutoMCM, InputError
from mcm.tables import reading
from mcm.tables.encoding import TableEncoder
from mcm.tables.kinds import infer_kinds
from mcm.tables.options import TableOptions
from mcm.tables.parsing import parse_labels, parse_new_table


def parsed(table):
    return parse_new_table(table, TableOptions())[0]


def read(name, **options):
    return reading.read_table(Path(name), TableOptions(**options))


def fitted(table):
    return AutoMCM(calibration="training", contamination=0.01).fit(table)


def times(*texts):
    return [pd.Timestamp(text) for text in texts]


def test_names_mark_postcodes_and_dates_stored_as_numbers():
    table = pd.DataFrame({"ZIP code": [10115, 90210], "order_date": [45_322, 20240201], "zipper": [10115, 3]})
    assert [*infer_kinds(table, TableOptions()).values()] == ["category", "date", "number"]
    assert parsed(table)["order_date"].tolist() == times("2024-01-31", "2024-02-01")


@pytest.mark.parametrize(
    ("name", "kind"), [("Day", "date"), ("created_at", "date"), ("sales per day", "number")]
)
def test_serial_days_are_known_under_other_names_for_dates(name, kind):
    assert infer_kinds(pd.DataFrame({name: [45_322, 45_400]}), TableOptions()) == {name: kind}
    assert infer_kinds(pd.DataFrame({name: [1, 31]}), TableOptions()) == {name: "number"}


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


@pytest.mark.slow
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
