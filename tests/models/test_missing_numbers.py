"""A number that training never lacked, and that is missing when it is scored."""

import numpy as np
import pandas as pd
import pytest

from lassoflow.datasets.features.categories import number_columns
from lassoflow.models import explain
from support.accounts import shop
from support.pipeline import as_csv, quick_config
from support.trained import selected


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


def test_only_a_gap_in_a_row_that_is_learned_keeps_the_cells_missing(tmp_path):
    rng, n = np.random.default_rng(0), 300
    complete = {
        "fraction": rng.normal(50, 9, n),
        "large": rng.integers(10**5, 10**6, n),
        "flag": (rng.random(n) < 0.7).astype(int),
        "coded": np.where(rng.random(n) < 0.8, 999, rng.integers(20, size=n)),
        "mass": [f"{k} kg" for k in rng.integers(40, size=n)],
    }
    # With one gap in each, the training split lacks some of them.
    gaps = pd.DataFrame(np.where(np.eye(n, 20), np.nan, rng.random((n, 20)))).add_prefix("gap")
    rows = gaps.assign(**complete, label=rng.choice(["a", "b"], n))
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
