"""Frames, dicts and files of the same rows pass the same checks, and score alike."""

import subprocess
import sys
import uuid
from dataclasses import replace
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers.layout import Layout
from lassoflow.models import TableClassifier
from lassoflow.models.frames import as_table
from support.pipeline import as_csv
from support.trained import linear_model_of

N = 200
RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _same_draws():
    """So that no test depends on those that ran before it."""
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def drawn(values):
    return [values[at] for at in RANDOM.integers(len(values), size=N)]


def pandas_columns():
    words, gappy = ["a", "b", "c"], [1, 2, 30, None]
    months = [*pd.period_range("2024-01", periods=3, freq="M"), None]
    return {
        "cut": pd.cut(drawn([1, 15, 25]), [0, 10, 20, 30]),
        "cut with gaps": pd.cut(drawn([1, 5, 99]), [0, 2.5, 10]),
        "qcut": pd.qcut(RANDOM.normal(size=N), 3),
        "interval": pd.array(drawn([*pd.interval_range(0, 3, closed="left")])),
        "month": pd.array(drawn(months), "period[M]"),
        "day": pd.array(drawn([*pd.period_range("2024-01-01", periods=3, freq="D")])),
        "month category": pd.Categorical(drawn(months)),
        "time": drawn([time(9, 30), time(18), time(1, 2, 3, 500_000), None]),
        "date": drawn([date(2024, 1, 1), date(2024, 2, 3), None]),
        "integer category": pd.Categorical(drawn([1, 2, 30])),
        "mixed category": pd.Categorical(drawn([1, "x", None])),
        "mixed": drawn([7, "7a", 2.5, None]),
        "huge": drawn([2**70, 2**70 + 2**69, 1]),
        "decimal": drawn([Decimal("1.50"), Decimal("20.25"), None]),
        "uuid": drawn([uuid.UUID(int=k) for k in range(3)]),
        "nullable": pd.array(drawn(gappy), "Int64"),
        "boolean": pd.array(drawn([True, False, None]), "boolean"),
        "arrow text": pd.array(drawn([*words, None]), pd.ArrowDtype(pa.string())),
        "arrow integer": pd.array(drawn(gappy), pd.ArrowDtype(pa.int8())),
        "half": np.array(drawn([0.5, 1.25, 3]), np.float16),
        "sparse": pd.arrays.SparseArray(drawn([0, 0, 1, 5])),
        "complex": drawn([1 + 2j, 3j]),
    }


def polars_columns():
    words = ["a", "b", "c", None]
    return {
        "categorical": pl.Series(drawn(words), dtype=pl.Categorical),
        "enum": pl.Series(drawn(["1", "2", "30"]), dtype=pl.Enum(["1", "2", "30"])),
        "wide": pl.Series(drawn([1, -20, 2**70, None]), dtype=pl.Int128),
        "time": pl.Series(drawn([time(9, 30), time(18), None])),
        "decimal": pl.Series(drawn([Decimal("1.50"), Decimal("20.25")])),
        "span": pl.Series(drawn([1000, 60_000, None]), dtype=pl.Duration("ms")),
        "tags": pl.Series(drawn([["a"], ["b", "c"], []])),
        "coded tags": pl.Series(drawn([["a"], ["b", "c"], []]), dtype=pl.List(pl.Categorical)),
        "array": pl.Series(
            drawn([[0.5, 1], [2, 0.25]]), dtype=pl.Array(pl.Float32, 2), strict=False
        ),
        "struct": pl.Series(drawn([{"k": "a"}, {"k": "b"}])),
        "object": pl.Series(drawn([uuid.UUID(int=k) for k in range(3)]), dtype=pl.Object),
    }


def arrow_columns():
    words = pa.array(drawn(["a", "b", None]), pa.string_view())
    return {
        "view": words,
        "coded view": pc.dictionary_encode(words),
        "runs": pc.run_end_encode(pa.array(drawn([1, 2, 30]))),
        "list view": pa.array(drawn([["a"], ["b", "c"]]), pa.list_view(pa.string())),
        "view list": pa.array(drawn([["a"], ["b", "c"]]), pa.list_(pa.string_view())),
        "seconds": pa.array(drawn([time(9, 30), time(18)]), pa.time32("s")),
    }


def using_every_feature(model):
    """With random weights, so that any cell which is read otherwise changes a score."""
    return replace(model, weights=RANDOM.normal(0, 0.2, model.weights.shape))


def fitted(X):
    settings = {"search.Cs": [1e3], "search.l1_ratio": 0.01, "discover.crosses": 0}
    settings["split.random"] = True  # so that every part of a date gives features
    return using_every_feature(TableClassifier(settings=settings).fit(X, drawn([0, 1])).model_)


def assert_score_alike(model, first, *others):
    expected = model.predict_proba(first)
    for rows in others:
        found = model.predict_proba(rows)
        np.testing.assert_allclose(found, expected[: len(found)], atol=1e-6)


def test_pandas_types_score_as_their_csv_file_does_whichever_was_learned(tmp_path):
    frame = pd.DataFrame(pandas_columns())
    file = as_csv(frame.assign(label=drawn([0, 1])), tmp_path)
    from_file = linear_model_of(
        file, "split.random=true", "search.Cs=[1e3]", "search.l1_ratio=0.01"
    )
    for model in fitted(frame), using_every_feature(from_file):
        assert {*model.featurizer.input_columns} == {*frame}
        dicts = frame.to_dict("records")
        assert_score_alike(model, file, frame, dicts, dicts[0], frame.iloc[0], dict(frame))
        assert_score_alike(model, frame, frame.to_dict("list"))


def test_parquet_gives_periods_intervals_and_times_as_text_in_any_process(tmp_path):
    frame = pd.DataFrame(pandas_columns())[["interval", "month", "time"]]
    frame.assign(label=0).to_parquet(file := tmp_path / "rows.parquet")
    assert_score_alike(fitted(frame), frame, file)
    script = (
        "import sys; from lassoflow.configs import DataConfig\n"
        "from lassoflow.datasets.source import open_data\n"
        "with open_data(DataConfig(path=sys.argv[1])) as data:\n"
        "    print(next(data.source().batches()).to_pylist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, file], text=True)
    assert all(repr(str(cell)) in printed for cell in frame.dropna().iloc[0])


def test_a_released_model_of_parquet_reads_those_types_as_it_did():
    frame = pd.DataFrame({"month": [pd.Period("2020-01", "M")], "time": [time(9, 30)]})
    (row,) = as_table(frame, Layout(format="parquet"), None).to_pylist()
    assert row == {"month": 600, "time": time(9, 30)}


def test_polars_types_are_learned_and_score_as_dicts_and_files_do(tmp_path):
    frame = pl.DataFrame(polars_columns())
    model = fitted(frame)
    assert {*model.featurizer.input_columns} == {*frame.columns, "struct.k"} - {"struct"}
    assert model.origin.layout.category_columns == ("categorical", "enum")
    ids = pl.Series("object", [*map(str, frame["object"])])
    frame.with_columns(ids, pl.col("wide").cast(str)).write_parquet(tmp_path / "rows.parquet")
    dicts = frame.to_dicts()
    assert_score_alike(model, frame, frame.lazy(), dicts, dicts[0], tmp_path / "rows.parquet")
    frame.drop("object").write_parquet(tmp_path / "wide.parquet")
    with pytest.raises(InputError, match="as 64-bit numbers or as text"):
        model.predict(tmp_path / "wide.parquet")


def test_arrow_types_are_learned_and_score_as_dicts_do():
    table = pa.table(arrow_columns())
    model = fitted(table)
    assert {*model.featurizer.input_columns} == {*table.column_names}
    assert_score_alike(model, table, table.to_pylist(), table.to_batches()[0])
    assert fitted(table.to_pylist()).featurizer.input_columns.keys() == {*table.column_names}


@pytest.mark.parametrize("names", [[0, 1], [2019, 2020], [("a", 1), ("a", 2)]])
def test_columns_named_by_numbers_or_levels_are_those_of_their_file(tmp_path, names):
    frame = pd.DataFrame(dict(zip(names, RANDOM.normal(size=(2, N)), strict=True)))
    pq.write_table(pa.Table.from_pandas(frame), file := tmp_path / "rows.parquet")
    assert_score_alike(fitted(frame), frame, file, frame.to_dict("records"), frame.iloc[0])


def test_numbers_are_positions_for_a_model_of_a_file_without_a_header(tmp_path):
    frame = pd.DataFrame({0: drawn([0, 1]), 1: RANDOM.normal(size=N), 2: RANDOM.normal(size=N)})
    frame.to_csv(file := tmp_path / "rows.csv", index=False, header=False)
    model = linear_model_of(file, "search.Cs=[1e3]", label="0")
    assert_score_alike(model, file, frame, frame.to_dict("records"))


def test_dicts_of_plain_values_score_as_their_frame_does_with_nan_as_missing():
    frame = pd.DataFrame({"shop": drawn(["a", "b"]), "x": RANDOM.normal(size=N)})
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    dicts = frame.to_dict("records")
    respelt = [*dicts[:-1], {name.upper(): value for name, value in dicts[-1].items()}]
    assert_score_alike(fitted(frame), frame, dicts, respelt)


def test_a_named_index_is_the_column_that_it_was():
    frame = pd.DataFrame({"shop": drawn(["a", "b"]), "x": RANDOM.normal(size=N)})
    assert_score_alike(fitted(frame), frame, frame.set_index("shop"))


@pytest.mark.parametrize("names", [["x", "x"], [1, "1"]])
def test_a_repeated_name_is_refused_as_in_a_file(names):
    columns = RANDOM.normal(size=(2, N))
    model = fitted({names[0]: columns[0]})
    table = pa.table([*columns], [*map(str, names)])
    for rows in pd.DataFrame(columns.T, columns=names), table:
        for call in fitted, model.predict:
            with pytest.raises(InputError, match=f"two columns named '{names[0]}'"):
                call(rows)
