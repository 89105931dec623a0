"""Workbooks, the odd types of Parquet, and text formats that look like others."""

import uuid
from datetime import datetime

import duckdb
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lassoflow.core.errors import InputError
from support.reading import source_of
from support.tables import as_text_rows, fit, labelled, rows_at

ROWS = labelled(["007", 'a, "b"']).assign(day=pd.Timestamp("2024-03-05").date())


def test_a_sheet_is_read_as_its_table_whatever_stands_around_it(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        ROWS.to_excel(writer, sheet_name="Sales", index=False, startrow=2, startcol=1)
        writer.book["Sales"]["B1"] = "Sales in March"
        writer.book.create_sheet("Empty")
    assert rows_at(path) == as_text_rows(ROWS)
    book = openpyxl.load_workbook(path)
    book["Empty"].append(["a note"])
    book["Sales"]["E9"] = None
    book.save(path)
    with pytest.raises(InputError, match=r"'Sales', 'Empty'; set data\.sheet"):
        rows_at(path)
    assert len(rows_at(path, "data.sheet=sales")) == 301


def test_numbers_that_a_sheet_holds_as_text_may_have_a_decimal_comma(tmp_path):
    rows = pd.DataFrame({"label": [0, 1], "own": [1.234, 5], "typed": ["1.234,5", "0,25"]})
    rows.to_excel(path := tmp_path / "book.xlsx", index=False)
    assert rows_at(path)[1:] == [["0", "1.234", "1234.5"], ["1", "5", "0.25"]]


def test_uuids_intervals_and_far_dates(tmp_path):
    key = uuid.uuid5(uuid.NAMESPACE_DNS, "a")
    columns = f"1 AS label, '{key}'::UUID AS id, INTERVAL '1 day 90 seconds' AS wait"
    duckdb.sql(f"COPY (SELECT {columns}) TO '{tmp_path}/duck.parquet'")
    assert rows_at(tmp_path / "duck.parquet")[1] == [str(key), "1", "86490"]
    far = pa.table({"label": [1], "at": pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))})
    pq.write_table(far, tmp_path / "far.parquet", use_deprecated_int96_timestamps=True)
    assert rows_at(tmp_path / "far.parquet")[1][0].startswith("9999-12-31")


def test_a_duration_scores_alike_in_any_unit(tmp_path):
    rows = labelled([60, 3600]).assign(c=lambda rows: pd.to_timedelta(rows["c"], unit="s"))
    rows.to_parquet(tmp_path / "rows.parquet")
    model = fit(tmp_path / "rows.parquet").model
    finer = rows.astype({"c": "timedelta64[ns]"})
    assert "c" in model.feature_names
    assert (model.predict_proba(finer) == model.predict_proba(tmp_path / "rows.parquet")).all()


def test_a_second_header_is_no_row(tmp_path):
    body = "".join(
        f"{k},{k * 700 % 9000},{'mf'[k % 2]},{['paid', 'late'][k % 3 > 0]}\n" for k in range(120)
    )
    (path := tmp_path / "rows.csv").write_text(
        ",X1,X2,Y\nID,LIMIT,SEX,defaulted next month\n" + body
    )
    for label in "Y", "defaulted next month":
        assert len(rows_at(path, label=label)) == 121


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1 | a:5.7 | b:7.8\n-1 | a:1.1 | b:1\n", ["a", "b"]),
        ("1 | :0.5 :2 |n :3\n-1 | :1\n", ["0", "1", "n^0"]),
    ],
)
def test_vowpal_wabbit_without_names(tmp_path, text, names):
    (path := tmp_path / "rows.dat").write_text(text * 10)
    assert next(source_of(path).batches())["__lassoflow_names"][0].as_py() == names


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("%%MatrixMarket matrix coordinate real general\n3 4 1\n1 1 0.5\n", "Matrix Market"),
        ("__label__good warm soup\n__label__bad cold fries\n", "fastText"),
        ("% a long description\n" * 500 + "@RELATION iris\n", "ARFF"),
    ],
    ids=["mtx", "fasttext", "arff"],
)
def test_other_formats_are_named(tmp_path, text, name):
    (tmp_path / "rows").write_text(text)
    with pytest.raises(InputError, match=name):
        source_of(tmp_path / "rows")
