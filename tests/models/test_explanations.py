import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from lassoflow.core.errors import InputError
from lassoflow.models import explain
from lassoflow.models.predictions import prediction_tables
from lassoflow.models.tables import write_csv
from support.awkward import randomised
from support.pipeline import additive_table, as_csv, pets_table
from support.trained import linear_model_of


@pytest.fixture(scope="module", params=[additive_table, pets_table])
def case(request, tmp_path_factory):
    """A model with a formula among its names, and rows for it."""
    rows = request.param(1000).add_prefix("=")
    return linear_model_of(as_csv(rows, tmp_path_factory.mktemp("data")), label="0"), rows[:60]


@pytest.mark.parametrize("n", [1, 2, 50])
def test_contributions_are_the_largest_terms_of_the_score(case, n):
    model, rows = case
    binary = len(model.classes) == 2
    scored_class = 0 if binary else model.predict_proba(rows).argmax(axis=1)
    terms = model.transform(rows).toarray() * model.weights[scored_class]
    for row, found in zip(terms, explain(model, rows, n), strict=True):
        pairs = [pair for pair in zip(model.feature_names, row, strict=True) if pair[1]]
        assert found == sorted(pairs, key=lambda pair: -abs(pair[1]))[:n]


def test_the_csv_gains_pairs_of_columns_and_is_otherwise_the_same(case):
    model, rows = case
    tables = []
    for n in [None, 8]:
        write_csv(prediction_tables(model, rows, n), text := io.StringIO())
        tables.append(pd.read_csv(io.StringIO(text.getvalue())))
    plain, explained = tables
    pd.testing.assert_frame_equal(explained.iloc[:, :-16], plain)
    assert list(explained)[-16:-12] == [
        "feature_1",
        "contribution_1",
        "feature_2",
        "contribution_2",
    ]
    for (_, line), found in zip(explained.iterrows(), explain(model, rows, 8), strict=True):
        cells = [cell for name, amount in found for cell in (f"'{name}", amount)]
        assert line.iloc[-16:].dropna().tolist() == cells
    assert explained["feature_8"].isna().any()


@pytest.mark.parametrize("n", [0, -1, 1001, 2.5])
def test_a_count_out_of_range_is_refused(case, n):
    with pytest.raises(InputError, match="1 to 1,000"):
        explain(*case, n)


@pytest.mark.parametrize("start", ["scratch", "shrunk"])
def test_with_trees_the_contributions_add_up_to_the_score(tmp_path, start):
    model = linear_model_of(path := as_csv(additive_table(600), tmp_path), label="bought")
    model = randomised(model, path, np.random.default_rng(0), start)
    found = explain(model, path, 1000)
    rest = logit(model.predict_proba(path)[:, 1]) - [sum(c.amount for c in row) for row in found]
    assert np.ptp(rest) < 1e-4
    for colour, row in zip(pd.read_csv(path)["colour"], map(dict, found), strict=True):
        assert "colour=red" not in row or colour == "red"
        assert ("not colour=red" in row) <= (colour != "red")
    assert any(name.startswith("not colour=") for row in found for name, _ in row)
