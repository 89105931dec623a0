"""A model reads, watches, saves and explains the columns that only its rules test."""

import logging
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.categories import Categories
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.quantities import Quantity
from lassoflow.datasets.features.rules import Check, Rule
from lassoflow.models import explain, load_model
from lassoflow.models.folder import save_model
from lassoflow.tracking.registry.drift import comparable_features
from lassoflow.training.discovery import coded
from support.awkward import odd_table, randomised
from support.homes import home as home
from support.online import Updated
from support.pipeline import as_csv
from support.rules import checks_for, random_rules, with_rules
from support.stores import Workshop
from support.trained import linear_model_of

N = 600
ID = "1234567890123456789"
RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "label": RANDOM.integers(2, size=N),
        "plan": RANDOM.choice(["basic", "G", "g", None], N),
        "account": RANDOM.choice([ID, "7"], N),
        "minutes": RANDOM.choice([*range(40), np.nan], N),
        "day": RANDOM.choice([f"2024-03-0{day}T10:00:00" for day in range(1, 8)], N),
    }
)
ROW = {"plan": "basic", "account": ID, "minutes": 20, "day": "2024-03-01T10:00:00"}
NAMES = [
    "minutes ≥ 12.5 & plan≠basic",
    "minutes < 12.5 & day.weekday=Fri",
    f"minutes=(missing) & account={ID}",
    "minutes≠(missing) & plan=(missing)",
]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    kinds = "{plan: categorical, account: categorical, minutes: numeric, day: date}"
    settings = f"features.columns={kinds}", "features.mask_personal=false", "split.random=true"
    path = as_csv(ROWS, tmp_path_factory.mktemp("rows"))
    return linear_model_of(path, *settings, "search.Cs=[30]", "search.penalty=l2")


def of_rules(plain, rules):
    """A model of these rules alone."""
    featurizer = with_rules(plain.featurizer, rules).select(plain.nnz + np.arange(len(rules)))
    return replace(plain, featurizer=featurizer, weights=np.linspace(-1, 2, len(rules))[None])


@pytest.fixture(scope="module")
def model(plain):
    fields = {field.title: field for field in checks_for(plain.featurizer)}

    def check(title, **test):
        return Check(field=fields[title], **test)

    rules = [
        [check("minutes", edge=12.5), check("plan", value="basic", negated=True)],
        [check("minutes", edge=12.5, negated=True), check("day.weekday", value="Fri")],
        [check("minutes"), check("account", value=ID)],
        [check("minutes", negated=True), check("plan")],
    ]
    return of_rules(plain, [Rule(checks=checks) for checks in rules])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({}, []),
        ({"plan": "never seen", "minutes": 12.5}, [0]),
        ({"plan": None}, [0, 3]),
        ({"minutes": 12.499}, [1]),
        ({"minutes": 3, "day": None}, []),
        ({"minutes": None, "plan": None}, [2]),
        ({"minutes": None, "account": ID[:-1] + "8"}, []),
    ],
)
def test_a_rule_holds_where_its_name_says(model, cells, expected):
    assert model.feature_names == NAMES
    assert sorted(model.transform([ROW | cells]).indices) == expected
    margin = model.intercepts[0] + model.weights[0, expected].sum()
    assert model.single_proba(ROW | cells)[1] == pytest.approx(1 / (1 + np.exp(-margin)))


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ({"plan": "new"}, "column 'plan' has values that training never saw"),
        ({"plan": "Basic"}, "which the training data spelt differently"),
        ({"minutes": 400}, "beyond training's range"),
        ({"minutes": None}, "column 'minutes' is missing in 100%"),
        ({"day": "2024-03-01T10:00:00+05:00"}, "column 'day' has a different time zone"),
    ],
)
def test_unusual_rows_are_warned_of(model, caplog, cells, warning):
    with caplog.at_level(logging.WARNING, "lassoflow"):
        model.predict_proba([ROW | cells] * 50)
    assert warning in caplog.text


def test_an_id_that_a_float_has_rounded_is_refused(model):
    with pytest.raises(InputError, match="lost its last digits"):
        model.predict_proba(ROW | {"account": float(ID)})


def test_a_saved_model_holds_each_field_once(model, tmp_path):
    save_model(model, tmp_path)
    assert (tmp_path / "featurizer/featurizer.json").read_text().count('"binned"') == 1
    for again in load_model(tmp_path), pickle.loads(pickle.dumps(model)):
        assert again.featurizer.families == model.featurizer.families
        np.testing.assert_array_equal(again.predict_proba(ROWS), model.predict_proba(ROWS))


def test_the_reasons_are_the_columns_of_the_rules(model):
    boosted = randomised(model, ROWS, np.random.default_rng(0), "scratch")
    (row,) = explain(boosted, ROW)
    assert row
    assert {name for name, _ in row} <= {*ROWS, "day.weekday"}


def test_an_online_model_starts_from_the_rules(model, tmp_path):
    save_model(model, tmp_path / "batch")
    settings = f"online.start={tmp_path / 'batch'}", "online.start_rows=1000000000"
    online = Updated(as_csv(ROWS[:2], tmp_path), tmp_path / "online", *settings).model
    assert {*NAMES} - {NAMES[1]} <= {*online.feature_names}  # whose weight is 0
    np.testing.assert_allclose(online.predict_proba(ROWS), model.predict_proba(ROWS), atol=1e-4)


def test_other_rules_on_the_same_columns_are_no_drift(plain):
    rules = random_rules(plain.featurizer, 120, np.random.default_rng(0))
    first, second = (comparable_features(of_rules(plain, own)) for own in (rules[:60], rules[60:]))
    assert first == second
    without = [rule for rule in rules if "plan" not in rule.inputs]
    assert first - comparable_features(of_rules(plain, without)) == {"plan (in rules)"}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A featurizer with every kind of field, and the cells that it was made from."""
    rows = odd_table(np.random.default_rng(0), 1200, [0, 1])
    rows["spelt"] = RANDOM.choice([".0", "007", "É", "a.", " NA", "x\t.", "ann@example.com"], 1200)
    table = pa.table({n: [None if c is None else str(c) for c in own] for n, own in rows.items()})
    crosses = {"crosses": [["few", "coded"], ["level", "spelt"]]}
    features = crosses | {"columns": {"spelt": "categorical"}}
    store = Workshop(tmp_path_factory.mktemp("odd")).store(table.to_pydict(), features)
    return store.featurizer, Cells(table)


def test_a_checks_key_is_that_of_the_rows_with_its_value(odd):
    featurizer, cells = odd
    fields = {f for own in featurizer.families if isinstance(own, Categories) for f in own.fields}
    assert {(f.kind, f.decimals is None) for f in fields} == {
        *(("categorical", True), ("date", True), ("numeric", True), ("numeric", False))
    }
    for field in fields:
        values = field.operand(cells, np.arange(cells.n_rows)).to_pylist()
        keys = {value: Check(field=field, value=value.decode()).key for value in {*values}}
        assert [*map(keys.get, values)] == field.hashes(cells).tolist()


def test_rules_hold_on_the_rows_that_the_search_took_them_to(odd):
    featurizer, cells = odd
    tested = (f for f in featurizer.families if isinstance(f, Quantity) or not f.fields[1:])
    rows, tests = coded.Coded.of(tested, cells), []
    for at, column in enumerate(rows.columns):
        equal = [coded.OTHER] if isinstance(column.family, Quantity) else range(len(column.values))
        codes = [(True, code) for code in equal]
        codes += [(False, 1 + code) for code in range(len(column.edges))]
        tests += [coded.Test(at, how, no, code) for how, code in codes for no in (False, True)]
    rules, expected = [rows.rule((test,)) for test in tests], [*map(rows.holds, tests)]
    np.testing.assert_array_equal([rule.checks[0].holds(cells) for rule in rules], expected)
    together = with_rules(featurizer, rules).transform(cells)[:, featurizer.n_features :]
    np.testing.assert_array_equal(together.toarray().T, expected)
    names = " ".join(rule.title for rule in rules)
    assert ("spelt=007" in names, "ann@" in names) == (True, False)
