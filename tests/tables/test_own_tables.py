"""`mcm fit` and `mcm score` on tables as people have them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, TINY_FLAGS, orders, write
from hypothesis import given
from hypothesis import strategies as st

from mcm import MCM, InputError
from mcm.tables import reading
from mcm.tables.numbers import to_numbers
from mcm.tables.options import TableOptions
from mcm.tables.parsing import parse_new_table

FIT = f"fit -m mcm {TINY_FLAGS} --set calibration=training -o m.mcm"
TABLE = orders(40)
CLEAN = TABLE.to_csv(index=False)
SEMICOLONS = TABLE.to_csv(index=False, sep=";", decimal=",")


def scores_of(mcm, name, flags="", model="m.mcm"):
    status, out, err = mcm(f"score {model} {name} {flags}")
    assert status == 0, err
    return pd.read_csv(io.StringIO(out), keep_default_na=False)


@pytest.fixture
def fitted(mcm):
    assert mcm(f"{FIT} --id order", write("clean.csv", CLEAN)).status == 0


def test_explain_names_the_planted_faults_first(mcm):
    orders(600).assign(bad=[0] * 595 + [1] * 5).to_csv("train.csv", index=False)
    status, out, _ = mcm("fit train.csv -o m.mcm --id order --label bad --budget 0.15")
    assert status == 0
    assert "5 anomalies kept out" in out
    assert "3 categories" in out
    fresh = orders(200, seed=1)
    faulty, planted = fresh.copy(), ["weight", "price", "length", "width", "region"]
    for row, column in enumerate(planted[:4]):
        # Towards the other side, so that no value is extreme by itself
        side = np.sign(fresh.loc[row, column] - fresh[column].mean())
        faulty.loc[row, column] -= 4 * fresh[column].std() * side
    faulty.loc[4, "region"] = "atlantis"
    faulty.to_csv("new.csv", index=False)
    scored = scores_of(mcm, "new.csv", "--explain 2")
    assert scored["order"].tolist() == fresh["order"].tolist()
    assert scored["column_1"].head(5).tolist() == planted
    assert scored["anomaly"].head(5).all()
    assert scored["anomaly"].tail(195).mean() < 0.1
    assert scored.loc[4, "observed_1"] == "atlantis"
    for row, column in enumerate(planted[:4]):
        assert float(scored.loc[row, "observed_1"]) == pytest.approx(faulty.loc[row, column])
        assert float(scored.loc[row, "expected_1"]) == pytest.approx(
            fresh.loc[row, column], abs=1.5 * fresh[column].std()
        )


def with_dates(date_format):
    return TABLE.to_csv(index=False, date_format=date_format)


SAVED_FORMS = {
    "semicolons.csv": SEMICOLONS,
    "tabs.tsv": TABLE.to_csv(index=False, sep="\t"),
    "bom-crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank-rows.csv": "\n" + CLEAN.replace("\nA-0003", "\n\n,,,,,,,\nA-0003") + "\n\n",
    "spaces-only.csv": CLEAN.replace("\nA-0003", "\n   \nA-0003"),
    "title.csv": "Orders, May 2024\n\n" + CLEAN,
    "padded-title.csv": "Orders;;;;;;;\n;;;;;;;\n" + SEMICOLONS,
    "upper[1].CSV": TABLE.rename(columns=str.upper).to_csv(index=False),
    "spaces.csv": CLEAN.replace(",", " , "),
    "index.csv": TABLE.to_csv(),
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "money.csv": TABLE.assign(price=TABLE["price"].map("${:,.2f}".format)).to_csv(index=False),
    "brackets.csv": TABLE.assign(length=(-TABLE["length"]).map("({})".format)).to_csv(index=False),
    "trailing-minus.csv": TABLE.assign(length=(-TABLE["length"]).map("{}-".format)).to_csv(index=False),
    "sep-line.csv": "sep=;\n" + SEMICOLONS,
    "yes-no.csv": CLEAN.replace("True", "yes").replace("False", "NO"),
    "german-dates.csv": with_dates("%d.%m.%Y"),
    "us-dates.csv": with_dates("%m/%d/%Y"),
}


def save_in_form(name):
    if name in SAVED_FORMS:
        Path(name).write_bytes(SAVED_FORMS[name].encode())
    elif name == "t.parquet":
        TABLE.to_parquet(name)
    else:
        TABLE.to_excel(name, index=False, startrow=2)


@pytest.mark.parametrize("name", [*SAVED_FORMS, "t.parquet", "t.xlsx"])
def test_saved_forms_give_the_values_of_the_clean_file(name):
    save_in_form(name)
    parsed, _ = parse_new_table(reading.read_table(Path(name), TableOptions()), TableOptions())
    assert parsed.columns.str.lower().tolist() == TABLE.columns.tolist()
    assert parsed.to_numpy().tolist() == TABLE.to_numpy().tolist()


@pytest.mark.slow
def test_a_model_scores_a_table_alike_in_any_form(mcm, fitted):
    clean = scores_of(mcm, "clean.csv")
    for name in ("semicolons.csv", "upper[1].CSV", "money.csv", "us-dates.csv", "t.parquet", "t.xlsx"):
        save_in_form(name)
        pd.testing.assert_frame_equal(scores_of(mcm, name), clean)
    assert mcm(f"{FIT} --id order t.xlsx").status == 0
    assert scores_of(mcm, "clean.csv")["score"].tolist() == clean["score"].tolist()


@pytest.mark.parametrize(
    ("content", "flag", "value"),
    [
        (CLEAN.encode("cp1252"), "--encoding", "cp1252"),
        (CLEAN.encode("utf-16"), "--encoding", "utf-16"),
        (b'a,b\n"1,234",1\n"2,500",2\n', "--decimal", "."),
        (b"a;b\n1.234;1\n987;2\n", "--decimal", ","),
        (b"a,b\n01/02/2024,1\n03/04/2024,2\n", "--date-format", "%d/%m/%Y"),
        (b"a,b\n1,1\n2,2\n3,n.d.\n", "--categorical", "b"),
        (b"Made by,me\na,b,c,d\n1,2,3,4\n5,6,7,8\n".replace(b"me", b"me,today"), "--skip-rows", "1"),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(mcm, refused, content, flag, value):
    Path("t.csv").write_bytes(content)
    assert flag in refused(f"{FIT} t.csv")
    assert mcm(f"{FIT} t.csv {flag} {value}").status == 0


@given(st.floats(-1e9, 1e9), st.sampled_from(["{:.3f}", "{:,.2f}", "{:+.4e}", "{!r}"]), st.booleans())
def test_numbers_read_alike_with_either_mark(number, template, comma):
    text = template.format(number)
    written = text.translate(str.maketrans(".,", ",.")) if comma else text
    assert to_numbers(pd.Series([written]), "," if comma else ".").item() == float(text.replace(",", ""))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n", "at least 2"),
        ("1.5,2\n3,4\n5,6\n", "Add a header"),
        ("a,A\n1,2\n3,4\n", "two columns"),
        ("a,b\n1,2\n3,inf\n", "row 2 has 'inf'"),
        ("a,b\n1,2\n3,4\n5,x7\n", "row 3 has 'x7'"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8,9\n", "without a header"),
        ('a,b\n1,"2\n3,4\n5,6\n', "quote"),
    ],
)
def test_unusable_files_are_refused(refused, text, cause):
    assert cause in refused(FIT, write("t.csv", text))
    assert not Path("m.mcm").exists()


def test_what_is_done_with_each_kind_of_column():
    table = orders(80).assign(
        counter=range(80),
        constant=7,
        empty=np.nan,
        gappy=lambda table: table["width"].where(table.index > 4),
        logged=pd.date_range("2024-01-01", periods=80, freq="7h"),
        shop=[f"s{number % 35}" for number in range(80)],
    )
    model = MCM(**TINY).fit(table)
    expected = {
        "order": "identifier",
        "counter": "identifier",
        "constant": "constant",
        "empty": "empty",
        "gappy": "5 missing",
        "logged": "time of day",
        "shop": "5 rarer",
        "express": "true or false",
    }
    for column, word in expected.items():
        assert word in model.columns_[column]
    later = table.assign(logged=table["logged"] + pd.Timedelta(weeks=500), order="new")
    np.testing.assert_allclose(model.decision_function(later), model.decision_scores_, rtol=1e-4)
    assert set(model.explain(table.assign(constant=70)).features.idxmax(axis=1)) == {"constant"}
    assert np.isfinite(model.decision_function(table.assign(weight=np.nan, region=None, day=pd.NaT))).all()


@pytest.mark.slow
def test_chunks_change_nothing_and_rows_are_numbered_without_an_id(mcm, monkeypatch):
    mcm(FIT, write("t.csv", SEMICOLONS))
    whole = scores_of(mcm, "t.csv", "--explain 1")
    assert whole["row"].tolist() == list(range(1, 41))
    monkeypatch.setattr(reading, "CHUNK_ROWS", 13)
    columns = ["row", "score", "column_1", "observed_1"]
    pd.testing.assert_frame_equal(scores_of(mcm, "t.csv", "--explain 1")[columns], whole[columns], rtol=1e-4)


def test_cells_stay_text_in_the_output(mcm):
    table = TABLE.rename(columns={"region": "@where"})
    table.to_csv("t.csv", index=False)
    mcm(f"{FIT} t.csv --id order")
    table.loc[:2, "order"], table.loc[0, "@where"] = ["=1+1", "007", "-5"], "=cmd()"
    table.to_csv("t.csv", index=False)
    scored = scores_of(mcm, "t.csv", "--explain 99")
    assert scored["order"].head(3).tolist() == ["'=1+1", "007", "-5"]
    assert scored.loc[0, ["column_1", "observed_1"]].tolist() == ["'@where", "'=cmd()"]


def test_an_error_leaves_an_existing_output_whole(mcm, refused, fitted, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_ROWS", 10)
    write("out.csv", "precious")
    TABLE.assign(width=[*TABLE["width"][:-1], "wide"]).to_csv("late.csv", index=False)
    TABLE.drop(columns="price").to_csv("short.csv", index=False)
    Path("cut.mcm").write_bytes(Path("m.mcm").read_bytes()[:-20])
    assert "row 40 has 'wide'" in refused("score m.mcm late.csv -o out.csv")
    assert "lacks 'price'" in refused("score m.mcm short.csv -o out.csv")
    assert "damaged" in refused("score cut.mcm clean.csv -o out.csv")
    assert "overwrite" in refused("score m.mcm out.csv -o out.csv")
    assert Path("out.csv").read_text() == "precious"
    assert not list(Path().glob(".*"))
    assert mcm("score m.mcm late.csv").out == ""


@pytest.mark.parametrize("n_columns", [2, 5])
def test_decimal_commas_are_not_taken_for_the_separator(n_columns):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, n_columns)).round(2)).add_prefix("c")
    table.to_csv("t.csv", sep=";", decimal=",", index=False)
    read = reading.read_table(Path("t.csv"), TableOptions())
    assert read.columns.tolist() == table.columns.tolist()
    assert to_numbers(read["c0"], ",").tolist() == table["c0"].tolist()


def test_a_model_remembers_the_conventions_that_one_row_cannot_show(mcm):
    mcm(
        f"{FIT} --decimal , --date-format %d/%m/%Y",
        write("t.csv", "a;d\n5.400;02/01/2024\n5.600;01/01/2024\n987;03/01/2024\n"),
    )
    scored = scores_of(mcm, write("one.csv", "a;d\n5.500;02/01/2024\n"), "--explain 2").iloc[0]
    assert {scored[f"column_{n}"]: str(scored[f"observed_{n}"]) for n in (1, 2)} == {
        "a": "5500",
        "d": "2024-01-02",
    }


def test_durations_tiny_constants_and_binary_columns():
    table = orders(40).assign(wait=pd.to_timedelta(np.arange(40) % 7, "min"), dose=1e-6)
    model = MCM(**TINY).fit(table)
    assert model.columns_["wait"] == "number"
    assert set(model.explain(table.assign(dose=2e-6)).features.idxmax(axis=1)) == {"dose"}
    with pytest.raises(InputError, match="binary"):
        model.fit(table.assign(blob=b"\xff\xfe"))
