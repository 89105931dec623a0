import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from lassoflow.models import load_model
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from lassoflow.training import teaching
from lassoflow.training.discovery import trials
from lassoflow.training.procedure import discover
from support.pipeline import as_csv, default_config, shaped_table
from support.trained import selected


def found_in(table, folder, *overrides):
    with open_run(default_config(as_csv(table, folder), *overrides)) as run:
        return discover(run, ingest(run))[0]


def crosses(found):
    return [cross.columns for cross in found.crosses]


@pytest.mark.parametrize("most_taught_rows", [0, teaching.MOST_ROWS])
def test_the_true_cross_and_step_are_found_and_served(most_taught_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(teaching, "MOST_ROWS", most_taught_rows)
    _, data, selection = selected(default_config(as_csv(shaped_table(), tmp_path)))
    assert selection.fit.taught == bool(most_taught_rows)
    assert crosses(selection.found) == [("shop", "day")]
    assert 0.05 < selection.found.crosses[0].gain < 0.15  # the truth gains 0.10
    model = load_model(selection.folder)
    weight = dict(zip(model.feature_names, model.weights[0], strict=True))["age ≥ 39.5"]
    assert weight == pytest.approx(2, abs=0.3)
    rows = shaped_table(3).assign(shop="a", day="b", till="a", noise=0, age=[39, 39.99, 40])
    below, at, above = model.predict_proba(rows)[:, 1]
    assert below + 0.3 < at == pytest.approx(above, abs=1e-3)
    assert data.score(model, "test").figures(default_config("").choice)["auc"] > 0.78


def test_the_columns_that_matter_lead_and_cost_what_they_are_worth(tmp_path):
    uses = selected(default_config(as_csv(shaped_table(), tmp_path)))[2].columns
    assert {use.column for use in uses[:3]} == {"shop", "day", "age"}
    assert all(0.05 < use.loss < 0.15 and use.error < 0.02 for use in uses[:3])
    assert all(abs(use.loss) < 0.005 for use in uses[3:])


def test_three_columns_of_which_no_two_tell_anything(tmp_path):
    table, rng = shaped_table(), np.random.default_rng(1)
    parity = table[["shop", "day", "till"]].map(ord).sum(axis=1) % 2
    table["label"] = (rng.random(len(table)) < expit(4 * parity - 2)) * 1
    assert crosses(found_in(table, tmp_path)) == [("shop", "day", "till")]


def test_many_classes_get_crosses_too(tmp_path):
    table = shaped_table()
    table["label"] = (table["label"] + table["shop"].map(ord) + table["day"].map(ord)) % 3
    assert crosses(found_in(table, tmp_path))[0] == ("shop", "day")


def test_shuffled_labels_give_nothing(tmp_path):
    table = shaped_table()
    found = found_in(table.assign(label=table["label"].to_numpy()[::-1]), tmp_path)
    assert (found.crosses, found.steps) == ((), {})


def test_only_a_bounded_sample_of_the_training_rows_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "MOST_ROWS", 2000)
    table = shaped_table().assign(when=np.arange(6000))
    with open_run(default_config(as_csv(table, tmp_path), "split.time=when")) as run:
        sample = trials.Trials.of(
            ingest(run), run.settings.problem.solver, run.config.compute, tmp_path
        )
    times = np.array(sample.table["when"].to_pylist(), float)
    assert len(times) == pytest.approx(2000, rel=0.1)
    assert times[: sample.n_fitted].max() < times[sample.n_fitted :].min()
    assert times.max() < 0.71 * 6000


def test_what_the_user_has_set_stays(tmp_path):
    settings = "features.crosses=[[shop, till]]", "features.columns.age.bins=4"
    found = found_in(shaped_table(), tmp_path, *settings)
    assert found.crosses == ()
    assert "age" not in {*found.steps, *(name for rule in found.rules for name in rule.inputs)}
    assert found_in(shaped_table(), tmp_path, "search.plain=true") is None


@pytest.mark.parametrize("counts_tell", [True, False])
def test_text_is_weighted_as_validation_prefers(counts_tell, tmp_path):
    rng = np.random.default_rng(0)
    good, bad = rng.integers(int(counts_tell), 6, (2, 3000))
    margins = good - bad if counts_tell else 4.0 * (good > 0) - 4.0 * (bad > 0)
    texts = [
        " ".join(["good"] * g + ["bad"] * b + [f"w{k}" for k in rng.integers(50, size=8)])
        for g, b in zip(good, bad, strict=True)
    ]
    table = pd.DataFrame({"label": (rng.random(3000) < expit(margins)) * 1, "text": texts})
    found = found_in(table, tmp_path, "features.columns.text.words=1")
    assert found.weighted == (("text",) if counts_tell else ())
