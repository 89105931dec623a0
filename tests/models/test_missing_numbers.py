"""A number that is missing when it is scored, where training tells nothing of that."""

import numpy as np
import pandas as pd
import pytest

from lassoflow.datasets.features.categories import number_columns
from lassoflow.models import explain
from support.accounts import shop
from support.pipeline import as_csv, quick_config
from support.trained import linear_model_of, selected


def typical_values(families):
    return {column.name: column.typical for column in number_columns(families)}


def test_it_is_scored_as_the_median_and_still_called_missing(caplog):
    model, rows = shop()
    typical = typical_values(model.featurizer.families)
    assert typical == {"size": pytest.approx(rows["size"].median(), abs=0.1), "age": None}
    expected = model.predict_proba(rows.assign(size=typical["size"]))
    caplog.clear()
    np.testing.assert_array_equal(model.predict_proba(lacking := rows.assign(size=None)), expected)
    assert "'size' is missing in 100% of the rows" in caplog.text
    assert "beyond" not in caplog.text
    assert model.predict_proba(row := lacking.iloc[0].to_dict())[0] == pytest.approx(expected[0])
    assert {reason.feature: reason.value for reason in explain(model, row, 9)[0]}["size"] == (
        "(missing)"
    )


def test_only_enough_gaps_in_rows_that_are_learned_keep_the_cells_missing(tmp_path):
    rng, n = np.random.default_rng(0), 300
    complete = {
        "fraction": rng.normal(50, 9, n),
        "large": rng.integers(10**5, 10**6, n),
        "flag": (rng.random(n) < 0.7).astype(int),
        "coded": np.where(rng.random(n) < 0.8, 999, rng.integers(20, size=n)),
        "mass": [f"{k} kg" for k in rng.integers(40, size=n)],
    }
    # Each has just enough gaps, so the training split lacks some of them.
    are_gaps = sum(np.eye(n, 20, -start) for start in (0, 20, 40))
    gaps = pd.DataFrame(np.where(are_gaps, np.nan, rng.random((n, 20)))).add_prefix("gap")
    rows = gaps.assign(**complete, label=rng.choice(["a", "b"], n))
    rows.loc[50, "fraction"] = np.nan
    blank = rows[-20:].assign(**dict.fromkeys(complete), gap0=0.5)
    training = pd.concat([rows.astype(object), blank.assign(label=None)])
    test = f"data.test={as_csv(blank, tmp_path, 'test.csv')}"
    config = quick_config(as_csv(training, tmp_path), test, "split.validation=0.3", label="label")
    found = typical_values(selected(config)[1].ingested.families)
    assert [found[name] for name in gaps] == [None] * 20
    assert (found["flag"], found["coded"]) == (1, 999)
    assert found["mass"] == pytest.approx(20, abs=3)
    for name in "fraction", "large":
        assert 0.4 < np.mean(complete[name] < found[name]) < 0.6
        assert found[name] not in complete[name]


@pytest.mark.parametrize(
    ("n_gaps", "stands_for", "setting"),
    [
        (1, 50, "discover.rules=true"),
        (12, 50, "features.columns.x.edges=[20, 40, 60, 80]"),
        (200, 95, "features.columns.x.edges=[20, 40, 60, 80]"),
    ],
)
def test_it_scores_like_a_usual_value_unless_the_gaps_say_otherwise(
    tmp_path, n_gaps, stands_for, setting
):
    rng, n = np.random.default_rng(0), 2000
    x = np.append(np.full(n_gaps, stands_for), rng.uniform(0, 100, n - n_gaps))
    y = np.digitize(x, [20, 40, 60, 80]) + rng.normal(0, 0.3, n)
    rows = pd.DataFrame({"x": np.where(np.arange(n) < n_gaps, np.nan, x), "y": y})
    model = linear_model_of(as_csv(rows, tmp_path), setting, "data.family=gaussian", label="y")
    assert ("x=(missing)" in model.feature_names) == (stands_for != 50)
    missing, expected = model.predict(pd.DataFrame({"x": [np.nan, stands_for]}))
    assert missing == pytest.approx(expected, abs=0.1)
    assert model.predict({"x": None})[0] == pytest.approx(missing)
