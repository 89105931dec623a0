import io
import pickle
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.rules import Check, Rule
from lassoflow.models import TableClassifier, explain
from lassoflow.models.predictions import prediction_tables
from lassoflow.models.tables import write_csv
from support.accounts import awkward_case, remeasured, scores_of, shop
from support.rules import with_rules

KINDS = ["table steps rules classes shrunk", "odd", "text scratch", "table online", "lists"]


@pytest.mark.parametrize("kind", KINDS)
def test_with_the_base_the_contributions_add_up_to_the_score(kind):
    model, _, rows = awkward_case(kind)
    scores = scores_of(model, rows)
    totals = [row.base + sum(c.amount for c in row) for row in explain(model, rows, 1000)]
    np.testing.assert_allclose(totals, scores.max(axis=1), atol=2e-5)


@pytest.mark.parametrize("kind", ["odd", "table rules scratch"])
def test_they_are_measured_from_the_average_row_and_give_the_importances(kind):
    model, rows, _ = awkward_case(kind)
    found = explain(model, rows, 1000)
    amounts = pd.DataFrame(map(dict, found)).fillna(0)
    assert found[0].base == pytest.approx(scores_of(model, rows).mean(), abs=1e-4)
    assert found[0].base == pytest.approx(model.account.base[0], abs=1e-4)
    assert amounts.mean().abs().max() < 1e-3
    for column in model.account.columns:
        size = amounts[column.name].abs().mean() if column.name in amounts else 0
        assert column.importance == pytest.approx(size, abs=1e-3)


def test_a_rule_is_shared_by_the_shapley_values_of_its_columns():
    model, rows = shop()
    fields = {
        f.title: f for family in model.featurizer.families for f in getattr(family, "fields", ())
    }
    checks = (
        Check(field=fields["size"], edge=0.5),
        Check(field=fields["colour"], value="red"),
        Check(field=fields["plan"], value="basic", negated=True),
    )
    featurizer = with_rules(model.featurizer, [Rule(checks=checks)])
    only = featurizer.select([featurizer.n_features - 1])
    model = remeasured(replace(model, featurizer=only, weights=np.array([[2.0]])), rows)
    passed = {
        "size": rows["size"] >= 0.5,
        "colour": rows.colour == "red",
        "plan": rows.plan != "basic",
    }
    passed = pd.DataFrame(passed)
    cases = passed.drop_duplicates()
    assert len(cases) == 8
    for (_, own), found in zip(
        cases.iterrows(), explain(model, rows.loc[cases.index]), strict=True
    ):
        expected = dict.fromkeys(passed, 0.0)
        for order in permutations(passed):
            mixed = passed.copy()
            for name in order:
                before, mixed[name] = mixed.all(axis=1).mean(), own[name]
                expected[name] += 2 * (mixed.all(axis=1).mean() - before) / 6
        assert dict(found) == pytest.approx(expected, abs=1e-3)
        assert all((amount > 0) == own[name] for name, amount in found if amount)


def test_the_largest_come_first_with_the_rows_own_values():
    model, rows = shop()
    rows = rows[:60]
    every = explain(model, rows, 1000)
    for (_, row), found in zip(rows.iterrows(), every, strict=True):
        assert found == sorted(found, key=lambda own: -abs(own.amount))
        for own in (own for own in found if own.feature in row):
            assert own.value == ("(missing)" if pd.isna(row[own.feature]) else row[own.feature])
        words = {own.feature.removeprefix("note:") for own in found if own.feature not in row}
        assert all(word in row["note"] for word in words)
    assert any(own.feature == "note:great" for row in every for own in row)
    assert explain(model, rows, 2) == [row[:2] for row in every]
    raising = [[own for own in row if own.amount > 0][:2] for row in every]
    assert explain(model, rows, 2, adverse=True) == raising
    again = pickle.loads(pickle.dumps(every[0]))
    assert (again, again.base, again[0].value) == (every[0], every[0].base, every[0][0].value)


def test_an_item_that_most_rows_have_is_measured_from_its_mean():
    model, rows, _ = awkward_case("lists")
    vectors = np.array(pd.read_json(rows, lines=True)["vector"].tolist())
    found = [{own.feature: own for own in row}["vector[1]"] for row in explain(model, rows, 1000)]
    weight = model.weights[0, model.feature_names.index("vector[1]")]
    expected = weight * (vectors[:, 1] - vectors[:, 1].mean())
    np.testing.assert_allclose([own.amount for own in found], expected, atol=1e-5)
    np.testing.assert_allclose([own.value for own in found], vectors[:, 1])


def test_a_fitted_estimator_is_explained_even_after_pickling():
    X = np.random.default_rng(0).normal(3, size=(200, 2))
    settings = {"search.Cs": [1], "search.plain": True}
    fitted = TableClassifier(settings=settings).fit(X, X[:, 1] > 3)
    fitted = pickle.loads(pickle.dumps(fitted))
    assert fitted.model_.account.seen.rows == 200
    assert [(row[0].feature, row[0].value) for row in explain(fitted, X[:1] * [0, 9])] == [
        ("1", 9 * X[0, 1])
    ]
    with pytest.raises(InputError, match="no such model folder"):
        explain("model", X)


def test_the_csv_gains_the_reasons_and_is_otherwise_the_same():
    model, rows = shop()
    tables = []
    for n in [None, 8]:
        write_csv(prediction_tables(model, rows[:60], n), text := io.StringIO())
        tables.append(pd.read_csv(io.StringIO(text.getvalue())))
    plain, explained = tables
    pd.testing.assert_frame_equal(explained.iloc[:, :2], plain)
    assert list(explained)[2:6] == ["feature_1", "contribution_1", "value_1", "feature_2"]
    for (_, line), found in zip(explained.iterrows(), explain(model, rows[:60], 8), strict=True):
        pairs = line.filter(regex="feature|contribution").dropna().tolist()
        assert pairs == pytest.approx([cell for pair in found for cell in pair])
        assert line["base"] == pytest.approx(found.base)
    sizes = explained["feature_1"] == "size"
    assert explained["value_1"][sizes].astype(float).tolist() == rows["size"][:60][sizes].tolist()
    assert explained["feature_8"].isna().any()


@pytest.mark.parametrize("n", [0, -1, 1001, 2.5])
def test_a_count_out_of_range_is_refused(n):
    with pytest.raises(InputError, match="1 to 1,000"):
        explain(*shop(), n)


def test_a_value_that_looks_personal_is_masked():
    model, _ = shop()
    row = {"size": 5550104477, "age": 3_000_000, "colour": "ann@example.com", "plan": "plus"}
    values = {own.feature: own.value for own in explain(model, row | {"note": ""}, 9)[0]}
    assert values["size"].startswith("(masked ")
    assert values["colour"].startswith("(masked ")
    assert values["age"] == 3_000_000
