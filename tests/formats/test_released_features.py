"""Releases 0.1.0 and 0.2.0 stored only their features' names, from which the values come back."""

import pickle
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from lassoflow.datasets.features.operands import Condition
from lassoflow.models import export_model, load_model

pytestmark = pytest.mark.parametrize(
    "release", [Path(__file__).with_name(name) for name in ("0.1.0", "0.2.0")], ids=lambda f: f.name
)


@pytest.mark.parametrize("name", ["linear", "multiclass", "selector", "ftrl", "fobos"])
def test_every_feature_keeps_its_name_and_gets_its_conditions(release, name):
    featurizer = load_model(release / name).featurizer
    stored = pq.read_table(release / name / "featurizer/names.parquet")["name"].to_pylist()
    assert sorted(featurizer.names()) == sorted(stored)
    assert all(featurizer.conditions())
    assert featurizer.definitions().table["name"].null_count == featurizer.n_features


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["linear", "ftrl"])
def test_a_pickle_gets_the_conditions_of_its_folder(release, name):
    pickled = pickle.loads((release / f"pickles/saved-{name}.pickle").read_bytes()).model_
    assert pickled.featurizer.conditions() == load_model(release / name).featurizer.conditions()


def test_byte_ngrams_are_still_found_by_a_scanner(release):
    featurizer = load_model(release / "linear").featurizer
    assert (Condition("colour", "equals", "red"),) in featurizer.conditions()
    assert featurizer.scanners["code.bytes"]


@pytest.mark.parametrize("format", ["sql", "c"])
def test_categories_still_export(release, format, tmp_path):
    model = load_model(release / "linear")
    kept = [
        at
        for at, (first, *_) in enumerate(model.featurizer.conditions())
        if first.test != "contains"
    ]
    model = replace(model, featurizer=model.featurizer.select(kept), weights=model.weights[:, kept])
    dialect = "sqlite" if format == "sql" else None
    export_model(model, format, tmp_path / "model", check=release / "later.csv", dialect=dialect)
    assert (tmp_path / "model").exists()
