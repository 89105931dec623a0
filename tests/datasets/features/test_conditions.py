"""A featurizer says what each feature tests, and can recover that from an old model's names."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lassoflow.datasets.features.names import recovered
from lassoflow.datasets.features.operands import Condition
from support.stores import Workshop, alternating

N = 1200
RANDOM = np.random.default_rng(0)
# Values that look like the marks in names.
ODD = ["x & b=y", "x", "y & b=z", "(missing)", '"(missing)"', "(masked abcdefghijkl)", "é", None]
ROWS = {
    "a": RANDOM.choice(ODD, N).tolist(),
    "b": RANDOM.choice([*ODD, "z"], N).tolist(),
    "size": [None if row % 10 == 0 else RANDOM.normal() for row in range(N)],
    "tags": [["new", "a=b"][: row % 3] for row in range(N)],
    "vector": [[0.5 * (row % 3), 2.5] for row in range(N)],
    "note": RANDOM.choice(["very good", "not good", "très bien"], N).tolist(),
    "content": [[b"\xff\x00] \\x", b"MZ\x90\x00\\x41"][row % 2] for row in range(N)],
}
FEATURES = {
    "crosses": [["a", "b"], ["a", "size"]],
    "columns": {
        "a": "categorical",
        "b": "categorical",
        "tags": "tags",
        "vector": "vector",
        "note": "text",
        "content": "bytes",
    },
}


def featurizer_of(folder, rows, **features):
    pq.write_table(pa.table({"label": alternating(N), **rows}), path := folder / "rows.parquet")
    return Workshop(folder).store(path, features).featurizer


@pytest.fixture(scope="module", params=[None, 24], ids=["exact", "hashed"])
def featurizer(request, tmp_path_factory):
    return featurizer_of(tmp_path_factory.mktemp("store"), ROWS, **FEATURES, hashing=request.param)


def holds(condition, cell):
    value = condition.value
    if cell is None:
        return condition.test == "missing"
    return {
        "missing": lambda: False,
        "number": lambda: True,
        "equals": lambda: cell == value,
        "within": lambda: value[0] <= cell < value[1],
        "contains": lambda: value in cell,
        "item": lambda: cell[int(value)] != 0,
    }[condition.test]()


def test_a_row_has_a_feature_just_where_its_conditions_hold(featurizer):
    rows = pa.table(ROWS)[:200]
    found, conditions = featurizer.transform(rows).toarray() != 0, featurizer.conditions()
    expected = [
        [all(holds(c, row[c.column]) for c in tested) for tested in conditions]
        for row in rows.to_pylist()
    ]
    np.testing.assert_array_equal(found, expected)
    assert not any(condition.masked for tested in conditions for condition in tested)


def test_old_names_give_back_every_operand_even_where_two_are_spelt_alike(featurizer):
    names = featurizer.names()
    assert names.count("a=x & b=y & b=z") == 2
    old = pa.table({"column": np.arange(len(names)), "name": pa.array(names, pa.large_string())})
    definitions = recovered(old, featurizer.families, featurizer.vocabulary.key)
    assert definitions.conditions(featurizer.families) == featurizer.conditions()


def test_an_old_name_that_does_not_give_its_key_is_kept_and_tests_nothing_known(featurizer):
    columns = [featurizer.names().index(name) for name in ("a=x", "note:good")]
    old = pa.table({"column": columns, "name": pa.array(["a=é", "note:bien"], pa.large_string())})
    definitions = recovered(old, featurizer.families, featurizer.vocabulary.key)
    assert definitions.conditions(featurizer.families) == [(), ()]
    assert definitions.names(featurizer.families).to_pylist() == ["a=é", "note:bien"]


def test_dates_levels_and_presence_are_given_in_the_columns_own_terms(tmp_path):
    rows = {
        "day": [f"2024-03-{1 + row % 28:02}" for row in range(N)],
        "rooms": [1 + row % 4 for row in range(N)],
        "times": [[1.7e9 + row if row % 3 else 0.0, 0.5] for row in range(N)],
    }
    settings = {"crosses": [["day.weekday", "rooms"]], "columns": {"rooms": "numeric"}}
    featurizer = featurizer_of(tmp_path, rows, **settings)
    tested = dict(zip(featurizer.names(), featurizer.conditions(), strict=True))
    assert tested["day.weekday=Fri & rooms=1"] == (
        Condition("day", "equals", "Fri", part="weekday"),
        Condition("rooms", "equals", 1.0),
    )
    assert tested["times[0] is present"] == (Condition("times", "has_item", "0"),)
    assert tested["times[0]"] == (Condition("times", "item", "0"),)
