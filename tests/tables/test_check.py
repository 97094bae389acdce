"""`mcm check`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import orders, write

from mcm.detectors.checking import wild_cells, wild_in_category


def checked(mcm, table, flags=""):
    table.to_csv("t.csv", index=False)
    status, out, err = mcm(f"check t.csv -o found.csv {flags}")
    assert status == 0, err
    return pd.read_csv("found.csv"), out


def test_slips_head_the_list_even_when_they_repeat(mcm):
    table = orders(300).assign(score=1)
    table.loc[[5, 6, 7, 8], "price"] = 999_999
    table.loc[20, "price"] *= 10
    table.loc[30, "weight"] *= -1
    table.loc[40, "day"] = pd.Timestamp("2204-05-01")
    found, out = checked(mcm, table, "--id order --top 7")
    top = found.nlargest(7, "score").sort_index()
    assert top.index.tolist() == [5, 6, 7, 8, 20, 30, 40]
    assert top["column_1"].tolist() == ["price"] * 5 + ["weight", "day"]
    assert float(top.loc[20, "expected_1"]) == pytest.approx(table.loc[20, "price"] / 10, rel=0.1)
    assert found["anomaly"].sum() == 3
    assert out.count("price is 999999, where") == 4
    assert out.count("order A-") == 7
    assert found.columns[:4].tolist() == ["order", "score", "anomaly", "column_1"]
    assert (
        found[["order", "price", "score (table)"]].values.tolist()
        == table[["order", "price", "score"]].values.tolist()
    )
    assert not (found["observed_1"] == found["expected_1"]).any()


def test_a_row_that_is_odd_only_as_a_whole_is_found_and_known_anomalies_are_scored(mcm):
    table = orders(300).drop(columns="day").assign(known=[""] * 296 + ["x"] * 4)
    table.loc[[0, 296, 297, 298, 299], ["weight", "price", "length", "width"]] = [64, 1_500, -3.8, 8.6]
    found, _ = checked(mcm, table, "--label known")
    assert set(found.nlargest(10, "score").index) > {0, 296, 297, 298, 299}  # Beside true extremes
    assert found.loc[0, "reason"].startswith("weight is 64, where")


def test_cells_that_cannot_be_read_are_findings(mcm):
    table = orders(100).astype("str")
    table.loc[:9, "width"] = ""
    odd = {20: ("width", "1O.5"), 30: ("width", "#DIV/0!"), 40: ("day", "2024-02-30"), 50: ("price", "inf")}
    for row, (column, cell) in (odd | {60: ("express", "maybe")}).items():
        table.loc[row, column] = cell
    found, out = checked(mcm, table)
    assert found.loc[list(odd), "anomaly"].all()
    assert set(odd) <= set(found.nlargest(5, "score").index)
    assert found.loc[20, "reason"] == "width is '1O.5', which is not a number"
    assert found.loc[40, "reason"].startswith("day is '2024-02-30', which is not a date")
    assert "2, such as '1O.5' in row 21" in out


def test_long_tails_frosts_and_rare_flags_are_not_wild():
    assert not wild_cells(np.random.default_rng(0).exponential(size=2_000)).any()
    assert not wild_cells(np.linspace(-0.2, 30, 500)).any()
    assert not wild_cells(np.array([0.0] * 99 + [1])).any()
    assert np.flatnonzero(wild_cells(np.array([-999, np.nan, *range(50), 500]))).tolist() == [0, 52]


def test_too_few_rows_are_refused(refused):
    assert "at least 10 rows" in refused("check", write("t.csv", "a,b\n1,2\n3,5\n"))


@pytest.mark.slow
def test_no_command_touches_a_file_but_its_output(mcm, refused):
    orders(30).to_csv("t.csv", index=False)
    for name in ("t.mcm", "m.mcm.tmp", ".m.mcm", "out.csv.tmp", "t.csv.bak", "table.csv", "scores.csv"):
        write(name, "precious")
    Path("link.csv").symlink_to("t.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line in (
        "fit t.csv -o m.mcm",
        "score m.mcm t.csv -o out.csv",
        "check t.csv -o out.csv",
        "check t.csv",
    ):
        assert mcm(line).status == 0
    for output in ("t.csv", "link.csv"):
        assert "overwrite" in refused("check t.csv -o", output)
    assert {path: path.read_bytes() for path in before} == before
    assert set(Path().iterdir()) - set(before) == {
        Path("m.mcm"),
        Path("m.mcm.training-rows"),
        Path("out.csv"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "wrong_unit", "wrong_sign", "sentinel"),
    [
        ("penguins", "body_mass_g", "bill_length_mm", "flipper_length_mm"),
        ("mpg", "weight", "acceleration", "horsepower"),
        ("weather", "temp_max", "wind", "precipitation"),
    ],
)
def test_slips_planted_in_real_tables_head_the_list(mcm, shared_data, name, wrong_unit, wrong_sign, sentinel):
    table = pd.read_csv(shared_data / "tables" / f"{name}.csv")
    table.loc[100, wrong_unit] *= 10
    table.loc[200, wrong_sign] *= -1
    table.loc[300, sentinel] = 999_999
    top = checked(mcm, table)[0].nlargest(3, "score")
    assert top["column_1"].to_dict() == {100: wrong_unit, 200: wrong_sign, 300: sentinel}


def test_a_value_that_belongs_to_another_category_leads(mcm):
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"line": np.repeat(["rolls", "loaves", "buns"], 30)})
    table["grams"] = (np.repeat([60, 500, 90], 30) + generator.normal(0, 2, 90)).round(1)
    table["seconds"] = generator.normal(30, 2.5, 90).round(1)
    table.loc[12, "grams"] = 90
    found, _ = checked(mcm, table)
    assert found["score"].idxmax() == 12
    assert found.loc[12, "reason"].startswith("grams is 90, where")


def test_long_tails_within_categories_are_not_wild():
    generator = np.random.default_rng(0)
    zones = pd.Series(generator.integers(30, size=900)).astype("category")
    fares = pd.DataFrame(generator.lognormal(zones.to_numpy()[:, None] / 30, size=(900, 5)))
    assert not wild_in_category(fares, zones).any()


def test_reasons_use_the_units_of_the_table(mcm):
    minutes = np.arange(40) % 5 + 43
    left = pd.date_range("2024-01-01", periods=40, freq="31h")
    table = pd.DataFrame({"left": left, "arrived": left + pd.to_timedelta(minutes, "min")})
    table = table.assign(rate=[f"{rate}%" for rate in minutes], dose=[f"{dose} oz." for dose in minutes])
    table.loc[1, "rate"], table.loc[2, "dose"] = "320%", "450 ounces"
    table.loc[3, "arrived"] = left[3] - pd.Timedelta(hours=5)
    reasons = checked(mcm, table)[0]["reason"]
    assert re.fullmatch(r"rate is 320%, where 4\d% was expected", reasons[1])
    assert re.fullmatch(r"dose is 450 oz, where 4\d oz was expected", reasons[2])
    assert re.search(r"\(5.0 h before left\), where 4\d min after left was expected", reasons[3])


def test_a_mixture_of_percentages_is_named(mcm):
    table = pd.DataFrame({"rate": [f"0.0{at % 5 + 3}%" for at in range(30)], "size": np.arange(30) % 7})
    table.loc[[4, 9], "rate"] = "0.05"
    table.to_csv("t.csv", index=False)
    _, out, err = mcm("check t.csv --top 2")
    assert out.count("rate is '0.05', which is not a percentage like most of its column") == 2
    assert "mixes percentages (28, such as '0.03%' in row 1) with plain numbers (2, such as '0.05'" in err


@pytest.mark.parametrize(
    ("name", "leaders", "n_rows"),
    [
        ("merged.xlsx", [13], 90),
        ("offsets.csv", [122], 122),
        ("last-row.csv", [41], 41),
        ("ids-times-units.csv", [15, 10], 80),
    ],
)
def test_the_odd_rows_of_untidy_tables_lead(mcm, shared_data, name, leaders, n_rows):
    assert mcm("check -o found.csv", shared_data.parent / "cases" / name).status == 0
    found = pd.read_csv("found.csv")
    assert (found.nlargest(len(leaders), "score")["row"].tolist(), len(found)) == (leaders, n_rows)
