import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.reading import source_of

DIGITS, LABELS = ["1", "2", "2", "3"], [0, 1, 0, 1]


def declared(path):
    return source_of(path).layout.category_columns


@pytest.mark.parametrize("values", [DIGITS, [1, 2, 2, 3], [1.5, 2.0, 2.0, 3.0]])
def test_a_pandas_category_is_declared_and_dictionary_pages_are_not(tmp_path, values):
    frame = pd.DataFrame({"code": pd.Categorical(values), "plain": values, "label": LABELS})
    frame.to_parquet(tmp_path / "a.parquet", use_dictionary=True)
    assert declared(tmp_path / "a.parquet") == ("code",)


def test_polars_categoricals_and_enums_are_declared(tmp_path):
    types = {"a": pl.Categorical, "b": pl.Enum(["1", "2", "3"])}
    columns = {"a": DIGITS, "b": DIGITS, "plain": DIGITS, "label": LABELS}
    pl.DataFrame(columns, schema_overrides=types).write_parquet(tmp_path / "a.parquet")
    assert declared(tmp_path / "a.parquet") == ("a", "b")


def test_an_arrow_dictionary_of_integers_is_declared_even_in_a_struct(tmp_path):
    codes = pa.array([1, 2, 2, 3]).dictionary_encode()
    user = pa.StructArray.from_arrays([codes, pa.array(DIGITS)], ["zip", "age"])
    pq.write_table(pa.table({"code": codes, "user": user, "label": LABELS}), tmp_path / "a.parquet")
    assert declared(tmp_path / "a.parquet") == ("code", "user.zip")


@pytest.mark.parametrize(("dtype", "expected"), [("int64", ()), ("category", ("shop",))])
def test_a_partition_column_is_declared_only_if_its_writer_did(tmp_path, dtype, expected):
    frame = pd.DataFrame({"shop": pd.Series([1, 1, 2, 2], dtype=dtype), "x": DIGITS})
    frame.assign(label=LABELS).to_parquet(tmp_path / "parts", partition_cols=["shop"])
    assert declared(tmp_path / "parts") == expected
