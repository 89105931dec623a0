"""Columns and labels that used to be misread."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from lassoflow.core.errors import InputError
from support.pipeline import as_csv
from support.tables import fit, labelled

BASE = labelled([0])
X = BASE["x"].tolist()
SPARK = [
    {"type": 0, "size": 9, "indices": [3, 7], "values": [x, 1.0]}
    if k % 2
    else {"type": 1, "size": None, "indices": None, "values": [0, 0, 0, x, 0, 0, 0, 1.0]}
    for k, x in enumerate(X)
]
ITEMS = {
    "spark": (pa.array(SPARK), "v[3]"),
    "floats": (pa.array([[0.5, x] for x in X], pa.list_(pa.float32())), "v[1]"),
    "fixed": (pa.array([[0.5, x] for x in X], pa.list_(pa.float64(), 2)), "v[1]"),
    "map": (pa.array([{"a": 1.5, "b": x} for x in X], pa.map_(pa.string(), pa.float64())), "v[b]"),
    "tags": (pa.array([["new york", "big" if x > -1 else "small"] for x in X]), "v=small"),
}


@pytest.mark.parametrize(("column", "feature"), ITEMS.values(), ids=ITEMS)
def test_vectors_maps_and_tags_are_features_however_they_are_saved(tmp_path, column, feature):
    table = pa.table({"label": BASE["label"], "v": column})
    pq.write_table(table, path := tmp_path / "rows.parquet")
    model = fit(path).model
    chances = model.predict_proba(path)
    assert {feature, "v=big"} & set(model.feature_names)
    assert roc_auc_score(BASE["label"], chances[:, 1]) > 0.62
    plain = pd.DataFrame(table.to_pylist())
    plain.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    resaved = [table, pd.read_parquet(path), pl.read_parquet(path), plain, tmp_path / "rows.jsonl"]
    for rows in [*resaved, as_csv(plain, tmp_path)]:
        np.testing.assert_allclose(model.predict_proba(rows), chances, atol=1e-6)
    assert fit(as_csv(plain, tmp_path)).kinds == fit(path).kinds
    with pytest.raises(InputError, match="column 'v' holds 'what'"):
        model.predict({"v": ["what"]})


def test_the_order_and_repeats_of_tags_do_not_matter(tmp_path):
    labelled([["a b", "c"], ["c", "d"], []]).to_parquet(tmp_path / "rows.parquet")
    model = fit(tmp_path / "rows.parquet").model
    chances = model.predict_proba(
        {"c": [["a b", "c"], ["C", "a b", "c", None], ["a", "b", "c"]], "x": [0] * 3}
    )
    assert chances[0, 1] == chances[1, 1] != chances[2, 1]


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "__null_dask_index__"])
def test_row_numbers_are_set_aside(tmp_path, name):
    rows = labelled([1, 2]).sort_values("label")
    rows.insert(0, name, np.arange(300) * 7)
    fitted = fit(as_csv(rows, tmp_path))
    assert "row numbers" in fitted.warnings
    assert set(fitted.model.featurizer.input_columns) == {"c", "x"}


def test_numbers_stay_numbers(tmp_path):
    rows = labelled(range(12)).astype({"c": object}).assign(campaign=lambda rows: rows["c"] + 1)
    rows.loc[0, "c"] = "#DIV/0!"
    kinds = fit(as_csv(rows.assign(shop=rows["campaign"] * 1000), tmp_path)).kinds
    assert (kinds["c"], kinds["campaign"], kinds["shop"]) == ("numeric", "numeric", "categorical")


def test_spellings_of_one_word_are_one_category_and_those_of_a_code_draw_a_warning(tmp_path):
    rows = labelled(["Paris", "PARIS", "Paris.", "Ｐａｒｉｓ", "Lyon"])
    fitted = fit(as_csv(rows, tmp_path), "search.penalty=l2")
    assert sum(name.startswith("c=") for name in fitted.model.feature_names) == 2
    assert "column 'c'" not in fitted.warnings
    fitted = fit(as_csv(labelled(["mW", "MW", "kW"]), tmp_path), "search.penalty=l2")
    assert sum(name.startswith("c=") for name in fitted.model.feature_names) == 3
    assert "column 'c' has values that look alike" in fitted.warnings


def test_no_two_features_share_a_name(tmp_path):
    rows = labelled(["b=c", "(missing)", "", "z"], name="a").assign(
        **{"a=b": ["c", "d", "e"] * 100}
    )
    names = fit(as_csv(rows, tmp_path), "search.penalty=l2").model.feature_names
    assert len(set(names)) == len(names) == 8
    assert {"a=b=c (of a)", "a=b=c (of a=b)"} < set(names)


def classes_of(tmp_path, labels, *overrides):
    fitted = fit(as_csv(labelled(labels).drop(columns="label"), tmp_path), *overrides, label="c")
    return sorted(fitted.model.target.classes), fitted.warnings


@pytest.mark.parametrize("labels", [["AA", "Aa", "aa", "bb"], ["250.1", "250.10", "401.9"]])
def test_codes_stay_apart_unless_a_setting_merges_them(tmp_path, labels):
    classes, warnings = classes_of(tmp_path, labels)
    assert (classes, "data.merge_labels=true" in warnings) == (labels, True)
    assert len(classes_of(tmp_path, labels, "data.merge_labels=true")[0]) == 2


def test_words_are_merged_unless_a_setting_keeps_them_apart(tmp_path):
    labels = ["1", "1.0", "SPAM", "spam"]
    assert len(classes_of(tmp_path, labels)[0]) == 2
    assert classes_of(tmp_path, labels, "data.merge_labels=false")[0] == labels


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["ham", "spam", "NA", "null", "?"], ["ham", "spam"]),
        (["APAC", "EU", "NA", "N/A"], ["APAC", "EU", "NA"]),
        (["mild", "none", "severe", "NA"], ["mild", "none", "severe"]),
    ],
)
def test_words_for_no_label_are_no_class(tmp_path, labels, classes):
    assert classes_of(tmp_path, labels)[0] == classes


@pytest.mark.parametrize("labels", [[True, False], [0.5, 1.5], ["1", "2"], [1, 2]], ids=str)
def test_predictions_have_the_labels_type(tmp_path, labels, command):
    rows = labelled([1]).assign(label=lambda rows: [labels[k] for k in rows["label"]])
    rows.to_parquet(tmp_path / "rows.parquet")
    assert (fit(tmp_path / "rows.parquet").model.predict(rows) == rows["label"]).mean() > 0.7


def test_many_columns_together_give_each_columns_own_features(tmp_path):
    values = np.random.default_rng(0).normal(size=(1500, 30)).round(2)
    values[values > 1.5], values[:, ::3] = np.nan, np.maximum(values[:, ::3] - 1, 0)
    rows = pd.concat([labelled(["a", "b"], 1500), pd.DataFrame(values).add_prefix("n")], axis=1)
    featurizer = fit(as_csv(rows, tmp_path), "search.penalty=l2").model.featurizer
    whole, names = featurizer.transform(table := pa.table(rows)).toarray(), featurizer.names()
    for column in "n0", "n1", "n29", "c":
        own = [at for at, name in enumerate(names) if name.partition("=")[0] == column]
        alone = featurizer.select(own).transform(table.select([column])).toarray()
        assert len(own) > 1
        np.testing.assert_array_equal(alone, whole[:, own])
    known = rows["n1"].notna()
    known &= rows["n1"].between(*rows["n1"].quantile([0.02, 0.98]))  # the tails are clipped
    assert np.corrcoef(whole[known, names.index("n1")], rows["n1"][known])[0, 1] > 0.999999
