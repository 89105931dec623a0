"""Each row of a file gets a prediction, and none gets it from a value that the file lacks."""

import json
import zipfile

import numpy as np
import openpyxl
import pytest

from lassoflow.configs import load_config
from lassoflow.core.errors import InputError
from lassoflow.flows import pipeline
from lassoflow.models.folder import save_model
from support.tables import fit, labelled, rows_at

WHOLE = {"c": "a", "x": 0.5}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Training had `c` missing in some rows, and `x` in none."""
    path = tmp_path_factory.mktemp("training") / "rows.csv"
    labelled(["a", None, "b"]).to_csv(path, index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LASSOFLOW_HOME", str(path.with_name("home")))
        return fit(path).model


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (as_lines([{"c": "a", "value": 3}]), 1),
        (as_lines([WHOLE, {"c": "a"}]), 2),
        (as_lines([WHOLE, {}, WHOLE]), 2),
        (json.dumps([WHOLE, {"c": "a"}], indent=1), 6),
    ],
)
def test_a_row_of_json_that_lacks_a_key_is_refused(model, tmp_path, text, line):
    (path := tmp_path / "new.json").write_text(text)
    with pytest.raises(InputError, match=f"new.json, line {line}: the row has no column 'x'"):
        model.predict(path)


def test_json_may_say_null_or_leave_out_what_training_had_missing(model, tmp_path):
    (path := tmp_path / "new.jsonl").write_text(
        as_lines([{"x": 0.5}, {"c": "a", "x": None}, {"c": "b", "X": 2}])
    )
    expected = model.predict_proba({"c": [None, "a", "b"], "x": [0.5, None, 2]})
    np.testing.assert_allclose(model.predict_proba(path), expected)


@pytest.mark.parametrize("lacking", ["0.csv", "2.csv"])
def test_one_file_of_several_that_lacks_a_column(model, tmp_path, lacking):
    (folder := tmp_path / "new").mkdir()
    (folder / "1.csv").write_text("c,x\na,0.5\n")
    (folder / lacking).write_text("c,value\na,0.5\n")
    with pytest.raises(InputError, match=f"{lacking} has no column 'x'"):
        model.predict(folder)
    (folder / lacking).write_text("id,x\n7,0.5\n")
    expected = model.predict_proba({"c": ["a", None], "x": [0.5, 0.5]})
    np.testing.assert_allclose(np.sort(model.predict_proba(folder), 0), np.sort(expected, 0))


def test_evaluate_refuses_the_same_rows(model, tmp_path, home):
    save_model(model, tmp_path / "model")
    (path := tmp_path / "new.jsonl").write_text(as_lines([WHOLE | {"label": 1}, {"label": 0}]))
    with pytest.raises(InputError, match="line 2: the row has no column 'x'"):
        pipeline.evaluate_saved(load_config(None, str(path)), str(tmp_path / "model"))


def workbook(path, stored=None, is_stale=True):
    """With a formula for `x` in cell D4, whose XML `stored` replaces."""
    book = openpyxl.Workbook()
    for row in [], ["label", "c", "x", "note"], [1, "a", 1, "two\nlines"], [0, "b", "=1+1", "=2"]:
        book.active.append([None, *row])
    book.calculation.fullCalcOnLoad = is_stale or None
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            start, cell, rest = xml.partition('<c r="D4"')
            changed = stored + rest[rest.index("</c>") :] if cell and stored else rest
            archive.writestr(name, start + cell + changed)
    return path


@pytest.mark.parametrize("stored", [None, "><f>1+1</f><v>0</v>"], ids=["openpyxl", "xlsxwriter"])
def test_a_formula_that_was_never_computed_is_refused(model, tmp_path, stored):
    path = workbook(tmp_path / "new.xlsx", stored)
    for read in model.predict, rows_at:
        with pytest.raises(InputError, match="cell D4: the formula in column 'x' has no stored"):
            read(path)


@pytest.mark.parametrize(
    ("stored", "x"), [("><f>1-1</f><v>0</v>", 0), (' t="str"><f>""</f><v></v>', None)]
)
def test_a_computed_formula_gives_its_value_and_unused_ones_do_no_harm(model, tmp_path, stored, x):
    path = workbook(tmp_path / "new.xlsx", stored, is_stale=False)
    expected = model.predict_proba({"c": ["a", "b"], "x": [1, x]})
    np.testing.assert_allclose(model.predict_proba(path), expected)


def test_rows_that_training_would_skip_are_scored(model, tmp_path):
    (path := tmp_path / "new.csv").write_text("c,x,label\na,1,1\n,,\nb,2,0\nTotal,3,1\n")
    expected = model.predict_proba({"c": ["a", None, "b", "Total"], "x": [1, None, 2, 3]})
    np.testing.assert_allclose(model.predict_proba(path), expected)
    assert rows_at(path)[1:] == [["a", "1", "1"], ["b", "0", "2"]]
