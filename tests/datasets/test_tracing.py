"""A cell that cannot be read is reported with its file and line."""

import json
import pickle
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lassoflow.cli.models import write_matrix
from lassoflow.configs.data import DataConfig
from lassoflow.datasets.features.cells import CellError, Cells
from lassoflow.datasets.ingestion import split_writer
from lassoflow.datasets.inspection import inspect_data
from lassoflow.datasets.readers import limits
from lassoflow.datasets.source import open_data
from lassoflow.models.predictions import save_predictions
from lassoflow.solvers import InputError
from support.homes import home as home
from support.stores import alternating
from support.trained import linear_model_of

N = 600
ROWS = {
    "label": alternating(N),
    "age": [str(18 + row % 60) for row in range(N)],
    "day": [f"2024-03-{1 + row % 28:02}" for row in range(N)],
}


def spoiled(name, cell, row=500):
    return ROWS | {name: [*ROWS[name][:row], cell, *ROWS[name][row + 1 :]]}


def refusal(path, place, cause):
    return pytest.raises(InputError, match=f"^{re.escape(f'{path}, {place}: column {cause}')}")


def read_ages(path, **config):
    with open_data(DataConfig(path=path, **config)) as data:
        for batch in data.source().batches():
            Cells(batch).numbers("age")


@pytest.fixture(autouse=True)
def many_batches(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_BYTES", 1024)


def test_odd_cells_among_dates_outside_the_sample(shop, monkeypatch, home):
    monkeypatch.setattr(split_writer, "SAMPLE_ROWS", 30)
    path = shop.file(spoiled("day", "soon"))
    assert "'soon'" in " ".join(inspect_data(DataConfig(path=path))["warnings"])
    assert linear_model_of(path).nnz
    path = shop.file(spoiled("day", "03/04/2024"))
    with refusal(path, "line 502", "'day' holds '03/04/2024'"):
        inspect_data(DataConfig(path=path))
    with refusal(path, "line 502", "'day' holds '03/04/2024'"):
        linear_model_of(path)


def test_a_word_among_numbers_to_be_scored(shop, home):
    labels = [int(int(age) > 45) for age in ROWS["age"]]
    model = linear_model_of(shop.file(ROWS | {"label": labels}), "features.columns.age=numeric")
    path = shop.file(spoiled("age", "old"))

    def saving(save, suffix):
        def run(at):
            with open_data(DataConfig(path=at)) as data:
                save(model, data, shop.path(suffix))

        return run

    saves = saving(save_predictions, ".csv"), saving(write_matrix, ".npz")
    for score in model.predict, model.transform, *saves:
        with refusal(path, "line 502", "'age' holds 'old' where a finite number"):
            score(str(path))
    with pytest.raises(InputError, match=r"^column 'age' holds 'old'"):
        model.predict(pa.table(spoiled("age", "old")))


def test_a_missing_column_names_the_file(shop):
    path = shop.file({"label": ROWS["label"], "day": ROWS["day"]})
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}: .* no column 'age'"):
        read_ages(path)


def test_a_word_among_the_times_of_a_split(shop):
    path = shop.file(spoiled("day", "soon"))
    with refusal(path, "line 502", "'day' holds 'soon'"):
        shop.ingest(path, split={"time": "day"})


def test_the_cell_is_found_in_a_test_file(shop):
    path = shop.file(spoiled("age", "1e99"))
    with refusal(path, "line 502", "'age' holds '1e99' where a finite number"):
        shop.ingest(ROWS, test=path)


def test_lines_count_blank_skipped_and_broken_ones_in_the_right_part(shop):
    shop.file("label,note,age\n1,old,5\n0,b,6\n")
    path = shop.file('label,note,age\n1,"two\nlines",5\n\n0,short\n0,old,6\n1,c,old\n0,d,old\n')
    with refusal(path, "line 7", "'age' holds 'old'"):
        read_ages(shop.folder, on_bad_rows="skip", max_bad_share=0.5)


def test_json_lines(shop):
    records = pa.table(spoiled("age", "old" * 100)).to_pylist()
    path = shop.file("\n" + "\n".join(map(json.dumps, records)), ".jsonl")
    with refusal(path, "line 502", "'age' holds 'oldold"):
        read_ages(path)


@pytest.mark.parametrize(
    "ages",
    [
        pa.array(spoiled("age", "old")["age"]).dictionary_encode(),
        pa.array(spoiled("age", "inf")["age"]).cast("float32"),
    ],
)
def test_parquet_gives_the_row(shop, ages):
    pq.write_table(pa.table(ROWS | {"age": ages}), path := shop.path(".parquet"))
    with refusal(path, "row 501", "'age' holds"):
        read_ages(path)


def test_the_cause_stands_if_the_file_is_gone(shop):
    gone = DataConfig(path=shop.path(".csv"))
    with pytest.raises(InputError, match=r"^column 'age' holds 'old'"), open_data(gone):
        Cells(pa.table({"age": ["old"]})).numbers("age")


def test_an_error_from_a_worker_can_still_be_traced():
    error = pickle.loads(pickle.dumps(CellError("age", b"old", "a number")))
    assert str(error) == "column 'age' holds 'old' where a number is expected"
    assert error.row_in(pa.table({"age": ["1", None, "old"]})) == 2
