"""Outliers, special codes, stray words and weights, in models trained with no settings."""

import json

import numpy as np
import pandas as pd
import pytest

from lassoflow.configs import load_config
from lassoflow.flows import pipeline
from lassoflow.models import load_model
from lassoflow.solvers import InputError
from lassoflow.tasks.stage import open_run
from lassoflow.training.challenge import boost
from support.defaults import auc, default_model, drawn_labels, risk
from support.homes import home as home
from support.shared_data import shared_path


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_special_code_is_a_level_of_its_own(rng, tmp_path):
    strain = rng.gamma(0.4, 1, 20_000)
    rows = pd.DataFrame({name: np.minimum(rng.poisson(0.4 * strain), 7) for name in "abc"})
    margins = 0.6 * rows.sum(axis=1) - 3
    coded = rng.random(len(rows)) < 0.003
    rows[coded], margins[coded] = 98, 0
    model = default_model(rows.assign(y=drawn_labels(rng, margins)), tmp_path)
    risks = risk(model, pd.DataFrame({"a": 0, "b": [*range(8), 50, 1e9], "c": 0}))
    assert (np.diff(risks) >= 0).all()
    assert risks[0] * 2 < risks[-1] < 0.9
    assert any(name.endswith("=98 (special)") for name in model.feature_names)
    assert risk(model, rows[coded]) == pytest.approx(0.5, abs=0.15)


def test_a_number_beyond_the_range_acts_as_at_its_edge_and_is_counted(rng, tmp_path, caplog):
    rows = pd.DataFrame({"income": rng.integers(20, 81, 1500)})
    model = default_model(rows.assign(y=drawn_labels(rng, 2 - rows["income"] / 16)), tmp_path)
    caplog.clear()
    low, high = risk(model, pd.DataFrame({"income": [20, 80]}))
    assert low > 0.5 > high > 0.01
    assert not caplog.text
    found = risk(model, pd.DataFrame({"income": [-1e25, 0, 80, 81, 500]}))
    assert found.tolist() == [low, low, high, high, high]
    assert "4 of 5 rows hold a number beyond training's range" in caplog.text
    assert risk(model, {"income": 500}) == pytest.approx([high])


def incomes(rng, n=600):
    z = rng.normal(size=n)
    return pd.DataFrame({"income": (50_000 + 9000 * z).round(), "y": drawn_labels(rng, 2 * z)})


def test_one_placeholder_sets_no_scale(rng, tmp_path):
    rows = incomes(rng)
    spoiled = rows.assign(income=rows["income"].mask(rows.index == 3, 999_999_999))
    clean, found = (
        risk(default_model(own, tmp_path, "split.repeats=1"), rows) for own in (rows, spoiled)
    )
    assert np.abs(found - clean).mean() < 0.03


def test_rows_of_weight_zero_change_nothing(rng, tmp_path):
    rows = incomes(rng, 1500).assign(w=1.0, shop=rng.choice(["a", "b"], 1500))
    others = rows[:700].assign(income=rng.normal(size=700) * 1e9, w=0.0, shop="c")
    plain, padded = (
        default_model(own, tmp_path, "data.weight=w") for own in (rows, pd.concat([others, rows]))
    )
    assert padded.featurizer.families == plain.featurizer.families
    np.testing.assert_allclose(risk(padded, rows), risk(plain, rows))


def test_a_constant_model_of_small_data_has_an_auc_of_one_half(rng, tmp_path):
    rows = pd.DataFrame({"x": rng.normal(size=200), "y": rng.integers(2, size=200)})
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    settings = ["xgboost.enabled=false", "registry.enabled=false", "search.Cs=[1e-4, 2e-4]"]
    result = pipeline.train(load_config(None, str(path), "y", settings))
    assert result.selection.nnz == 0
    assert result.selection.curve.chosen.figures["auc"] == pytest.approx(0.5)
    assert result.summary()["test"]["linear"]["auc"] == pytest.approx(0.5)


def test_a_few_rows_cannot_carry_an_extreme_weight(rng, tmp_path):
    rows = pd.DataFrame({"x": rng.normal(size=8000), "rare": 0.0})
    rows["y"] = drawn_labels(rng, rows["x"] - 2)
    rows.loc[:7, ["rare", "y"]] = np.column_stack([np.arange(1, 9), np.ones(8)])
    model = default_model(rows, tmp_path)
    assert risk(model, pd.DataFrame({"x": 0, "rare": [1, 8, 1e6]})).max() < 0.999


@pytest.mark.parametrize("trained", ["float64", "float32"])
def test_either_precision_scores_alike(rng, tmp_path, trained):
    rows = pd.DataFrame({"dose": rng.integers(1, 13, 3000) / 10})
    rows["y"] = drawn_labels(rng, np.where(rows["dose"] >= 0.7, 2, -2))
    model = default_model(rows.astype({"dose": trained}), tmp_path, suffix="parquet")
    assert "dose ≥ 0.65" in model.feature_names
    narrow = rows.astype({"dose": "float32"})
    np.testing.assert_allclose(risk(model, narrow), risk(model, rows), atol=1e-6)


def test_only_the_words_that_training_saw_are_missing(rng, tmp_path):
    rows = incomes(rng, 1500).astype({"income": object})
    rows.loc[[5, 900], "income"] = "TBC", "<5"
    model = default_model(rows, tmp_path)
    missing = risk(model, {"income": None})[0]
    for word in "tbc", " TBC ", "<5":
        assert risk(model, {"income": word}) == pytest.approx([missing])
        assert risk(model, pd.DataFrame({"income": [word, "7"]}))[0] == pytest.approx(missing)
    for word in "90 kg", ">90", "kilograms":
        (path := tmp_path / "new.csv").write_text(f"id,income\n1,90\n2,{word}\n")
        with pytest.raises(InputError, match=f"line 3: column 'income' holds '{word}'"):
            model.predict(path)
        with pytest.raises(InputError, match=f"column 'income' holds '{word}'"):
            model.predict({"income": word})


def counted_table(rng):
    rows = pd.DataFrame([(k, plan) for k in range(8) for plan in "abc"], columns=["level", "plan"])
    margins = 0.2 * rows["level"] + rows["plan"].map({"a": 0, "b": 0.5, "c": -0.5}) - 2
    cases = rng.integers(400, 1200, len(rows))
    hits = rng.binomial(cases, 1 / (1 + np.exp(-margins)))
    return pd.concat([rows.assign(y=1, n=hits), rows.assign(y=0, n=cases - hits)])


def test_weights_that_count_cases_give_the_model_of_the_cases(rng, tmp_path):
    rows = counted_table(rng).reset_index(drop=True)
    cases = rows.loc[rows.index.repeat(rows["n"])].drop(columns="n")
    counted, written = (
        default_model(rows, tmp_path, "data.weight=n"),
        default_model(cases, tmp_path),
    )
    assert {"plan=b", "plan=c"} <= {*counted.feature_names}
    np.testing.assert_allclose(risk(counted, rows), risk(written, rows), atol=1e-6)


def test_sampling_weights_are_not_taken_for_counts(rng, tmp_path):
    rows = counted_table(rng).sample(2000, replace=True, random_state=0)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    with open_run(load_config(None, str(path), "y", ["data.weight=n"])) as run:
        assert pipeline.ingest(run).ingested.summary["rows"] == 2000


def test_trees_tell_timestamps_apart(rng, tmp_path):
    rows = pd.DataFrame({"t": rng.integers(60, size=3000), "u": rng.normal(size=3000).round(2)})
    rows["y"] = drawn_labels(
        rng, 3 * np.sign((rows["t"] - 29.5) * rows["u"]) + rows["t"] / 30 + rows["u"] - 1
    )
    rows["t"] += 5_000_000_000
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    settings = ["compute.n_jobs=1", "discover.crosses=0"]
    with open_run(load_config(None, str(path), "y", settings)) as run:
        data, selection = pipeline.select_stages(run)
        assert auc(load_model(boost(run, data, selection).trees.folder), rows) > 0.95


TABLES = ["phoneme", "spambase", "churn", "credit_data", "credit_default", "lending_club"]
TABLES += ["mammography", "sick", "nass_crash", "weather_rain", "insurance_lapse"]


@pytest.mark.parametrize("name", TABLES)
def test_no_value_of_a_cell_passes_what_its_columns_range_could_give(name, tmp_path, rng):
    index = {own["name"]: own for own in json.loads(shared_path("tables/index.json").read_text())}
    rows = pd.read_csv(shared_path(f"tables/{name}.csv.gz")).drop(columns="order", errors="ignore")
    rows = rows.sample(min(len(rows), 6000), random_state=0)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    label, settings = index[name]["label"], ["compute.n_jobs=1", "xgboost.rounds=30"]
    with open_run(load_config(None, str(path), label, settings)) as run:
        data, selection = pipeline.select_stages(run)
        models = [selection.model(), load_model(boost(run, data, selection).trees.folder)]
    numeric = rng.permutation(
        rows.drop(columns=label).select_dtypes("number").dropna(axis=1, how="all").columns
    )
    for column in sorted(numeric, key=lambda n: n not in models[0].featurizer.input_columns)[:8]:
        seen = np.unique(rows[column].dropna())
        far = rng.choice([-1, 1], 30) * 10 ** rng.uniform(-3, 30, 30)
        wild = np.array([0, *far, *rng.normal(seen.mean(), 3 * np.ptp(seen), 30)])
        inside = np.concatenate([seen, np.clip(wild, seen[0], seen[-1])])
        row = rows.sample(1, random_state=rng)
        for model in models:
            usual, moved = (
                risk(model, row.iloc[[0] * len(own)].assign(**{column: own}))
                for own in (inside, wild)
            )
            assert usual.min() - 1e-9 <= moved.min() <= moved.max() <= usual.max() + 1e-9, column
