"""What `scaled`, `edges`, `special` and `monotone` make of a column."""

import numpy as np
import pytest

from lassoflow.configs.features import ColumnConfig
from lassoflow.core.errors import InputError
from support.stores import alternating, named_rows

N = 600
RANDOM = np.random.default_rng(0)
LATE = RANDOM.choice([0, 1, 2, 3, 98, ""], N)  # 98 is found to be a code


def featurizer_of(shop, cells=LATE, name="late", **options):
    table = {"label": alternating(N), name: cells, "row_noise": RANDOM.random(N)}
    features = {"columns": {name: options}, "other_columns": "ignore"}
    return shop.store(table, features).featurizer


def signs_of(featurizer):
    return dict(zip(featurizer.names(), featurizer.signs().tolist(), strict=True))


def test_without_slopes_a_number_has_steps_unless_it_asks_for_one(shop):
    table = {"label": alternating(N), "a": RANDOM.integers(3, size=N), "b": RANDOM.random(N)}
    store = shop.store(table, {"scaled": False, "columns": {"b": {"scaled": True}}})
    assert store.featurizer.names() == ["a ≥ 0.5", "a ≥ 1.5", "b"]
    assert store.featurizer.signs() is None


def test_given_edges_are_the_only_cuts_for_trees_too(shop):
    featurizer = featurizer_of(shop, edges=[3, 1], special=[])
    assert featurizer.names() == ["late=(missing)", "late ≥ 1", "late ≥ 3"]
    assert featurizer.for_trees().names() == featurizer.names()
    assert named_rows(featurizer, {"late": [0.9, 1]}) == [{}, {"late ≥ 1": 1}]
    assert "late" in featurizer_of(shop, edges=[1], scaled=True).names()
    with pytest.raises(ValueError, match="either bins or edges"):
        ColumnConfig(edges=[1], bins=4)


@pytest.mark.parametrize(("given", "codes"), [(None, [98]), ([], []), ([2, 7], [2])])
def test_given_codes_replace_those_that_are_found(shop, given, codes):
    names = featurizer_of(shop, special=given).names()
    assert [name for name in names if "special" in name] == [f"late={c} (special)" for c in codes]


def test_only_missing_cells_and_given_codes_stand_outside_the_order(shop):
    signs = signs_of(featurizer_of(shop, monotone="decreasing", bins=8))
    assert signs.pop("late=(missing)") == 0
    assert signs == dict.fromkeys(["late", *(f"late ≥ {t}" for t in (0.5, 1.5, 2.5, 49.5))], -1)
    signs = signs_of(featurizer_of(shop, monotone="increasing", special=[98]))
    assert signs == {"late": 1, "late=(missing)": 0, "late=98 (special)": 0}


@pytest.mark.parametrize(
    ("name", "values"), [("user_id", range(50)), ("day", range(20240101, 20240129))]
)
def test_a_monotone_column_is_read_as_numbers_alone(shop, name, values):
    featurizer = featurizer_of(shop, RANDOM.choice(values, N), name, monotone="increasing")
    assert signs_of(featurizer) == {name: 1}


def test_true_and_false_count_as_numbers_and_other_words_do_not(shop):
    table = {"label": alternating(N), "late": RANDOM.choice(["TRUE", "false", ""], N)}
    ingested = shop.ingest(table, {"columns": {"late": {"monotone": "increasing"}}})
    assert not any("'late'" in warning for warning in ingested.warnings)
    featurizer = shop.build(ingested).featurizer
    assert signs_of(featurizer) == {"late": 1, "late=(missing)": 0}
    no, yes = (row.get("late", 0) for row in named_rows(featurizer, {"late": [False, True]}))
    assert no < yes
    with pytest.raises(InputError, match="'often', though it is monotone, where a finite"):
        featurizer_of(shop, ["often", "never"] * (N // 2), monotone="increasing")


def test_a_cross_with_monotone_numbers_is_made_of_rules_that_name_nobody(shop):
    table = {"label": alternating(N), "to": RANDOM.choice(["shop", "ann@example.com"], N)}
    table |= {name: RANDOM.integers(2, size=N) for name in ("up", "down")}
    columns = {"up": {"monotone": "increasing"}, "down": {"monotone": "decreasing"}}
    features = {"columns": columns, "crosses": [["to", "down"], ["up", "down"]], "hashing": 4}
    signs = signs_of(shop.store(table, features).featurizer)
    crossed = {name: sign for name, sign in signs.items() if " & " in name}
    assert crossed == {"down ≥ 0.5 & to=shop": -1, "up ≥ 0.5 & down < 0.5": 1}
