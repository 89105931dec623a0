"""Each export gives the model's own scores, on random models and awkward rows."""

import csv
import ctypes
import json
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

from lassoflow.cli.servers.service import HOST
from lassoflow.core.errors import InputError
from lassoflow.flows.pipeline import train
from lassoflow.models import export_model, load_model
from lassoflow.models.export import formats
from lassoflow.models.export.check import RUNNERS, Cell, c_row, check_export
from lassoflow.models.export.formats import standalone_source
from lassoflow.models.export.sql_check import check_query
from lassoflow.models.standalone.runtime import as_text, sparse_terms
from lassoflow.models.standalone.sql import outputs_of
from lassoflow.models.standalone.sql_syntax import identifier
from support.pipeline import quick_config
from support.postgres import PASSWORD
from support.postgres import postgres as postgres
from support.shared_data import shared_path

SQL = ["table", "table steps shrunk", "table classes scratch", "table rules alone"]
SQL += ["odd", "odd classes rules shrunk"]
C = [*SQL, "table hashed", "table online", "table rules online"]
C += ["ids classes linear", "vw", "lists scratch"]
C += ["bytes scratch", "bytes tfidf", "bytes sublinear normalized", "bytes count online"]
PYTHON = [*C, "text classes", "text sublinear scratch", "text count normalized online"]
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g"]
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("kind", PYTHON)
def test_python_needs_nothing_installed(case, kind, tmp_path):
    model, rows, expected = case(kind)
    export_model(model, "python", tmp_path / "model.py")
    script = "import runpy, json; m = runpy.run_path('model.py'); rows = eval(input()); print(json."
    script += "dumps([m['CLASSES'], [*map(m['predict_proba'], rows)], [*map(m['predict'], rows)]]))"
    command = [sys.executable, "-I", "-S", "-c", script]
    printed = subprocess.check_output(command, input=ascii(rows), text=True, cwd=tmp_path)
    classes, probabilities, labels = json.loads(printed)
    assert_close(probabilities, expected)
    assert classes == model.classes.tolist()
    assert labels == model.predict(rows).tolist()


@pytest.mark.parametrize("kind", PYTHON)
def test_a_row_scores_alike_alone_and_among_others(case, kind):
    model, rows, expected = case(kind)
    assert_close([model.predict_proba(row)[0] for row in rows], expected)
    assert_close(model.predict_proba(rows), expected)
    assert sum(model.single_proba(row) is not None for row in rows) > len(rows) / 4
    assert_close(pickle.loads(pickle.dumps(model)).predict_proba(rows[0]), expected[:1])


def test_python_does_not_disclose_the_values_that_rules_test(case):
    model = case("table rules alone")[0]
    assert "DROP TABLE" in " ".join(model.feature_names)
    assert "DROP TABLE" not in standalone_source(model, "python").replace("'\n    '", "")


def c_cells(cells, count):
    """The cells of `c_row` as source code."""

    def written(cell):
        text = ctypes.string_at(text_of(cell), cell.size) if cell.type == 3 else b""
        spelt = "".join(f"\\{byte:03o}" for byte in text)
        lists = (c_cells(own, cell.size) if own else "0" for own in (cell.items, cell.labels))
        members = [cell.type, cell.number, cell.integer, f'"{spelt}"', cell.size, *lists]
        return f"{{{', '.join(map(str, members))}}}"

    def text_of(cell):
        return ctypes.c_void_p.from_buffer(cell, Cell.text.offset)

    return f"(lassoflow_cell[]){{{', '.join(written(cells[at]) for at in range(count)) or '{0}'}}}"


def c_call(model, row):
    if not model.origin.layout.is_sparse:
        return f"lassoflow_predict_proba({c_cells(own := c_row(model, row), len(own))}, p)"
    terms = sparse_terms(row, model.origin.layout.format)
    ids = "(uint64_t[]){" + "".join(f"{key}u, " for key, _ in terms) + "0}"
    values = "(double[]){" + "".join(f"{value!r}, " for _, value in terms) + "0}"
    return f"lassoflow_predict_proba_sparse({ids}, {values}, {len(terms)}, p)"


@needs_compiler
@pytest.mark.parametrize("kind", C)
def test_c_has_no_warning_and_is_clean_under_the_sanitizers(case, kind, tmp_path):
    model, rows, expected = case(kind)
    export_model(model, "c", tmp_path / "model.c")
    calls = "".join(f"if ({c_call(model, row)}) return 1; show(p);\n" for row in rows)
    (tmp_path / "main.c").write_text(
        '#define LASSOFLOW_DECLARATIONS_ONLY\n#include "model.c"\n#include <stdio.h>\n'
        "static void show(double *p) {\n"
        '  for (int k = 0; k < lassoflow_n_classes; k++) printf("%.12f ", p[k]);\n'
        "  puts(lassoflow_classes[lassoflow_predict(p)]); }\n"
        f"int main(void) {{ double p[3];\n{calls}return 0; }}\n"
    )
    subprocess.run(["cc", *STRICT, *SANITIZED, "-c", "model.c"], cwd=tmp_path, check=True)
    subprocess.run(["cc", "-c", "main.c"], cwd=tmp_path, check=True)
    subprocess.run(["cc", *SANITIZED, "model.o", "main.o", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"], encoding="utf-8")
    lines = [line.split() for line in printed.splitlines()]
    assert_close([[*map(float, line[:-1])] for line in lines], expected)
    assert [line[-1] for line in lines] == [*map(str, model.predict(rows))]


@needs_compiler
def test_a_model_of_bytes_builds_as_a_scanner(case, tmp_path):
    model, rows, expected = case("bytes scratch")
    export_model(model, "c", tmp_path / "model.c")
    command = ["cc", *STRICT, *SANITIZED, "-O2", "-DLASSOFLOW_MAIN", "model.c", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    names = ["plain", 'a,"b"', "=1+1", *map(str, range(20))]
    for name, row in zip(names, rows, strict=False):
        (tmp_path / name).write_bytes(row["body"])
    done = subprocess.run(["./a.out", "gone", *names], cwd=tmp_path, capture_output=True, text=True)
    paths, probabilities = zip(*csv.reader(done.stdout.splitlines()), strict=True)
    assert list(paths) == [name.replace("=", "./=") for name in names]
    assert_close([*map(float, probabilities)], [chances[1] for chances in expected[: len(names)]])
    assert (done.returncode, done.stderr) == (1, "gone: No such file or directory\n")


def queried(database, model, rows, mark="?"):
    """Numbers in a numeric column, and the rest as text."""
    frame = pd.DataFrame(rows, dtype=object).drop(columns="label")
    types = [f"{identifier(n)} {'DOUBLE PRECISION' if n == 'size' else 'TEXT'}" for n in frame]
    cells = [
        [at, *(v if v is None or n == "size" else as_text(v) for n, v in row.items())]
        for at, row in frame.iterrows()
    ]
    cursor = database.cursor()
    cursor.execute("DROP TABLE IF EXISTS input")
    cursor.execute(f"CREATE TABLE input (id INTEGER, {', '.join(types)})")
    cursor.executemany(f"INSERT INTO input VALUES ({', '.join([mark] * len(cells[0]))})", cells)
    cursor.execute(standalone_source(model, "sql"))
    assert [column[0] for column in cursor.description] == [
        "id",
        *frame,
        *outputs_of(model.description),
    ]
    return [row[-2:] for row in sorted(cursor.fetchall())]


def assert_query_agrees(database, case, mark="?"):
    model, rows, expected = case
    cells = {"size": 1e31, "count": "1,2", "when": "soon", "mass": "9 lb", "noted": ">90"}
    cells |= {"digits": 20230229, "stamp": 202401012460, "created_at": 1e17, "ticket": "5-"}
    refused = [
        rows[0] | {n: cell} for n, cell in cells.items() if n in model.description["columns"]
    ]
    scored = queried(database, model, rows + refused, mark)
    found = scored[: len(rows)]
    assert_close([p for p, _ in found], [p[1] if len(p) == 2 else max(p) for p in expected])
    assert [label for _, label in found] == model.predict(rows).tolist()
    assert scored[len(rows) :] == [(None, None)] * len(refused)


@pytest.mark.parametrize("kind", SQL)
@pytest.mark.parametrize("library", [sqlite3, duckdb], ids=["SQLite", "DuckDB"])
def test_sql(case, kind, library):
    with closing(library.connect(":memory:")) as database:
        assert_query_agrees(database, case(kind))


def test_sql_on_postgresql(case, postgres):
    with psycopg.connect(f"postgresql://lassoflow:{PASSWORD}@{HOST}:{postgres}/postgres") as own:
        for kind in SQL:
            assert_query_agrees(own, case(kind), "%s")


@pytest.mark.parametrize("format", ["python", pytest.param("c", marks=needs_compiler)])
def test_a_cell_that_the_model_refuses_is_not_scored(case, format, tmp_path):
    model, (row, *_), _ = case("table")
    rows = [row | {"size": "1,2"}, row | {"count": np.inf}, row | {"when": "2024-13-01"}]
    for own in rows:
        with pytest.raises(InputError, match="is expected"):
            model.predict_proba(own)
    run = RUNNERS[format](model, standalone_source(model, format), tmp_path)
    assert np.isnan(run(rows)).all()


@pytest.mark.parametrize(
    ("kind", "format", "reason"),
    [
        ("text classes", "c", "cannot split column 'body' into words"),
        ("text classes", "sql", "column 'body' as n-grams"),
        ("lists scratch", "sql", "as lists or maps"),
        ("table online", "sql", "hashed"),
        ("vw", "sql", "numbered features"),
    ],
)
def test_what_a_target_cannot_score_is_refused(case, kind, format, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        export_model(case(kind)[0], format, tmp_path / "model")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("format", ["python", pytest.param("c", marks=needs_compiler), "sql"])
def test_the_check_passes_a_true_export_and_stops_another(case, format, tmp_path, monkeypatch):
    model, rows, _ = case("table steps shrunk")
    export_model(model, format, tmp_path / "true", check=rows)
    other = standalone_source(replace(model, intercepts=model.intercepts + 1e-4), format)
    monkeypatch.setattr(formats, "standalone_source", lambda *_: other)
    with pytest.raises(InputError, match=r"differs from predict by .* on row 1; nothing"):
        export_model(model, format, tmp_path / "other", check=rows)
    assert [file.name for file in tmp_path.iterdir()] == ["true"]


@needs_compiler
@pytest.mark.parametrize(
    ("file", "targets"),
    [("adult/test.csv.gz", ["python", "c", "sql"]), ("sms-spam/SMSSpamCollection", ["python"])],
)
def test_real_rows(file, targets):
    path = str(shared_path(file))
    model = load_model(train(quick_config(path, "registry.enabled=false")).folders["xgboost"])
    for format in targets:
        source = standalone_source(model, format)
        if format == "sql":
            count, difference, _, notes = check_query(model, source, path, "sqlite")
            assert notes == []
        else:
            count, difference = check_export(model, format, source, path)
        assert (count > 5000, difference < 1e-6) == (True, True)
