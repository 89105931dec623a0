"""Every way to score a model of a number gives one prediction, whatever the number's size."""

import re
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.rules import Check, Rule
from lassoflow.models import export_model
from lassoflow.models.export import formats
from lassoflow.models.export.check import RUNNERS
from lassoflow.models.export.databases import open_database
from lassoflow.models.export.formats import standalone_source
from lassoflow.models.standalone.runtime import as_text
from support.amounts import policies, policy_models
from support.awkward import EXPOSURE, as_number
from support.postgres import PROGRAMS
from support.rules import checks_for, with_rules

# The kind of model, and then the arguments of `as_number`.
NUMBERS = {
    "tiny counts": ("table", "poisson", 1e-9, EXPOSURE),
    "huge amounts, trees": ("table", "gaussian", 1e90, EXPOSURE, "shrunk"),
    "costs, trees": ("table", "gamma", 1e12, None, "scratch"),
    "tiny amounts, sparse": ("ids classes linear", "gaussian", 1e-90),
    "bytes": ("bytes scratch", "gamma"),
}
TABLES = [*NUMBERS][:3]
UNUSABLE = [0, -1, "0.0", "soon", 1e-31, 1e31]
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


@pytest.fixture(scope="module")
def number(case):
    """By name: a model, awkward rows, and the predictions that a batch gives them."""

    @cache
    def made(name):
        kind, *arguments = NUMBERS[name]
        model, rows = as_number(*case(kind)[:2], *arguments)
        return model, rows, model.predict(rows)

    return made


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def queried(request, tmp_path_factory):
    """The predictions of a model's query for rows that an engine holds as text."""
    if request.param == "postgres" and not PROGRAMS:
        pytest.skip("PostgreSQL is not installed")

    def run(model, rows, dialect=request.param):
        texts = {n: [as_text(row[n]) for row in rows] for n in model.description["columns"]}
        table = pa.table({"id": range(len(rows))} | texts)
        found = database.run(standalone_source(model, "sql", dialect), table)
        return np.array([row[-1] for row in sorted(found)], float)

    with ExitStack() as stack:
        database = stack.enter_context(open_database(request.param, tmp_path_factory.mktemp("db")))
        yield run


def assert_close(found, expected):
    np.testing.assert_allclose(np.ravel(found), expected, rtol=1e-9, equal_nan=True)


def with_unusable(model, rows, expected):
    bad = [rows[0] | {EXPOSURE: cell} for cell in UNUSABLE if model.exposure]
    return rows + bad, [*expected, *[np.nan] * len(bad)]


@pytest.mark.parametrize("name", NUMBERS)
def test_a_row_scores_alike_alone_and_among_others(number, name):
    model, rows, expected = number(name)
    assert_close([model.predict(row) for row in rows[:40]], expected[:40])
    assert sum(model.single_row(row) is not None for row in rows) > len(rows) / 4


@pytest.mark.parametrize("name", NUMBERS)
@pytest.mark.parametrize("format", ["python", pytest.param("c", marks=needs_compiler)])
def test_code(number, name, format, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "cc -Wall -Wextra -pedantic -Werror")
    model = number(name)[0]
    rows, expected = with_unusable(*number(name))
    assert_close(RUNNERS[format](model, standalone_source(model, format), tmp_path)(rows), expected)


@pytest.mark.parametrize("name", TABLES)
def test_sql(number, name, queried):
    """So tight a tolerance holds only if the trees are added in single precision."""
    rows, expected = with_unusable(*number(name))
    assert_close(queried(number(name)[0], rows, None), expected)


@pytest.mark.parametrize("intercept", [-1e4, 1e4])
def test_no_score_overflows(queried, intercept):
    model = replace(policy_models("poisson")["linear"], intercepts=np.array([intercept]))
    rows = policies("poisson", 3).assign(years=[1e-30, 1, 1e30]).to_dict("records")
    expected = model.predict(rows)
    assert np.isfinite(np.log(expected)).all()
    assert_close(queried(model, rows), expected)
    assert_close([model.predict(row) for row in rows], expected)


@needs_compiler
def test_a_scanner_prints_the_prediction(number, tmp_path):
    model, rows, expected = number("bytes")
    export_model(model, "c", tmp_path / "model.c")
    subprocess.run(["cc", "-DLASSOFLOW_MAIN", "model.c", "-lm"], cwd=tmp_path, check=True)
    (tmp_path / "file").write_bytes(rows[0]["body"])
    printed = subprocess.check_output(["./a.out", "file"], cwd=tmp_path, text=True)
    assert float(printed.removeprefix("file,")) == pytest.approx(expected[0], rel=1e-8)


@pytest.mark.parametrize("name", TABLES[:2])
@pytest.mark.parametrize(("format", "dialect"), [("python", None), ("sql", "sqlite")])
def test_the_check_judges_by_the_predictions_size(
    number, name, format, dialect, tmp_path, monkeypatch
):
    model, rows, _ = number(name)
    export_model(model, format, tmp_path / "true", check=rows, dialect=dialect)
    other = replace(model, intercepts=model.intercepts + 1e-3 * model.target.units.margin)
    source = standalone_source(other, format, dialect)
    monkeypatch.setattr(formats, "standalone_source", lambda *_: source)
    with pytest.raises(InputError, match=r"differs from predict by .* on row 1; nothing"):
        export_model(model, format, tmp_path / "other", check=rows, dialect=dialect)


def test_the_check_says_that_the_query_needs_the_exposure(tmp_path):
    model, rows = policy_models("poisson")["linear"], policies("poisson", 9).drop(columns="years")
    (note,) = export_model(model, "sql", tmp_path / "model.sql", check=rows, dialect="sqlite")
    assert "no column 'years'" in note


def test_a_rule_has_a_line_of_the_tariff():
    model = policy_models("poisson")["linear"]
    fields = {field.column: field for field in checks_for(model.featurizer)}
    young = Check(field=fields["age"], edge=26.5, negated=True)
    rule = Rule(checks=(young, Check(field=fields["region"], value="north", negated=True)))
    weights = np.append(model.weights, [[0.25]], axis=1)
    model = replace(model, featurizer=with_rules(model.featurizer, [rule]), weights=weights)
    line = """CASE WHEN "age" < 26.5e0 AND "region" <> 'north' THEN 0.25e0 ELSE 0 END"""
    assert f" + {line} /* x 1.28403 */\n" in standalone_source(model, "sql", "sqlite")


def test_the_tariffs_comments_give_the_multipliers():
    model = policy_models("poisson")["linear"]
    query, row = standalone_source(model, "sql", "sqlite"), {"age": 40, "fuel": "petrol"}
    (north,) = re.findall(r"CASE \"region\"[^+]*WHEN 'north' THEN \S+ /\* x (\S+) ", query)
    ratio = model.predict(row | {"region": "north"}) / model.predict(row | {"region": "new"})
    assert float(north) == pytest.approx(ratio[0], rel=1e-5)
