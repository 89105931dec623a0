"""Nightly models, an online learner and rollbacks, under one alias."""

import json

import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException

from lassoflow.models import load_model
from lassoflow.models.folder import saved_bytes
from support.nights import inverted, rows_of

PROBE = rows_of(39, 39)


def scores(source):
    return load_model(source).predict_proba(PROBE)[:, 1]


@pytest.mark.parametrize(
    ("change", "gate"),
    [
        (lambda rows: rows.assign(bought="no"), "class_rows"),
        (inverted, "collapse"),
        (lambda rows: rows.assign(size=np.nan), "columns"),
    ],
    ids=["no positives", "inverted", "null"],
)
def test_a_broken_update_is_held_and_forgotten(nights, change, gate):
    assert [nights.update(k).decision.failed_gates for k in range(4)] == [[]] * 4
    holder, before = nights.holder, scores(nights.folder / "learner")
    broken = nights.update(4, change=change)
    assert gate in broken.decision.failed_gates
    np.testing.assert_array_equal(scores(nights.folder / "learner"), before)
    assert f"the new model is models:/{nights.name}/5" in broken.run.warnings[-1]
    assert nights.holder == holder
    assert nights.update(None).decision is None
    expected = scores(f"models:/{nights.name}/{holder}")
    np.testing.assert_allclose(scores(nights.folder / "learner"), expected, atol=1e-6)
    assert nights.update(5).decision.failed_gates == []


def test_a_nightly_model_takes_the_alias_from_a_current_learner_which_restarts_from_it(nights):
    for number in 11, 12, 13:
        nights.update(number, "online.alpha=0.02")
    nightly = nights.train(13)
    assert nightly.decision.promoted
    assert "predicted those rows before it learned them" in nightly.decision.reason
    assert nights.update(None).decision is None
    np.testing.assert_allclose(scores(nights.folder / "learner"), scores(nightly.model), atol=1e-6)
    assert nights.update(14).summary()["rows"] == 200


@pytest.mark.long
def test_a_nonnegative_learner_does_not_restart_from_a_champion_that_is_not(nights):
    first = nights.update(13, "search.nonnegative=true", "online.alpha=0.01")
    assert "ignored" not in "".join(first.run.warnings)
    assert nights.train(13, "registry.tolerance=100").decision.promoted
    assert "has other constraints" in "".join(nights.update(None).run.warnings)
    assert load_model(nights.folder / "learner").weights.min() > 0


def test_a_rollback_rewinds_the_learner(nights, command):
    for number in range(3):
        nights.update(number)
    good = nights.holder
    off = ["gates.label_shift=false", "gates.collapse=false"]
    assert nights.update(3, *off, change=inverted).decision.promoted
    command("rollback", nights.name)
    nights.update(None)
    expected = scores(f"models:/{nights.name}/{good}")
    np.testing.assert_allclose(scores(nights.folder / "learner"), expected, atol=1e-6)


def test_the_history_says_what_happened_and_when(nights, command, tmp_path):
    results = [nights.train(last, "registry.tolerance=100") for last in (13, 14, 15)]
    nights.train(16, change=inverted)
    command("rollback", nights.name, "--to", 2)
    command("rollback", nights.name)
    page = tmp_path / "history.html"
    history = json.loads(command("history", nights.name, "--json", "--out", page).out)
    moves = [(move["before"], move["version"], move["how"]) for move in history["moves"]]
    assert moves[:3] == [(2, 1, "restored"), (3, 2, "restored"), (2, 3, "promoted")]
    held, third, *_ = history["versions"]
    assert (held["data_date"], held["failed_gates"][0]) == ("2026-01-17", "label_shift")
    assert (third["decision"], third["nnz"]) == ("rolled back", results[2].selection.nnz)
    assert third["reason"].startswith("at 20")
    assert "in favour of version 2; before that, promoted: it is no worse" in third["reason"]
    assert third["bytes"] == saved_bytes(load_model(results[2].model))
    assert third["drift"] == pytest.approx(results[2].decision.drift)
    assert f"{third['newcomer']:.4f} against {third['holder']:.4f}" in third["reason"]
    for text in command("history", nights.name).out, page.read_text():
        assert "2026-01-17" in text
        assert "HELD: label_shift" in text
        assert "restored" in text


def test_a_name_stays_text_in_the_history(nights, command, tmp_path):
    nights.name = "<b>x"
    nights.train(13)
    command("history", nights.name, "--out", tmp_path / "history.html")
    assert "&lt;b&gt;x" in (page := (tmp_path / "history.html").read_text())
    assert "<b>x" not in page


def test_the_alias_moves_after_the_holders_losing_model_is_deleted(nights):
    first = nights.train(13, "search.Cs=0.03", "xgboost.enabled=true")
    outputs = nights.client.get_run(first.run_id).outputs.model_outputs
    logged = [nights.client.get_logged_model(output.model_id) for output in outputs]
    (loser,) = [model for model in logged if model.name != first.champion]
    nights.client.delete_logged_model(loser.model_id)
    assert nights.train(14, "registry.tolerance=100").decision.promoted


def test_a_passing_download_error_fails_the_run(nights, monkeypatch):
    def unreachable(*_, **__):
        raise MlflowException("the connection was reset")

    nights.train(13)
    monkeypatch.setattr("mlflow.artifacts.download_artifacts", unreachable)
    with pytest.raises(OSError, match=r"connection was reset.*the model is safe"):
        nights.train(14)
    assert len(nights.client.get_registered_model(nights.name).latest_versions) == 1


def test_evaluate_judges_any_version_on_later_labels(nights, command):
    from sklearn import metrics

    trained, later = nights.train(13), pd.concat([rows_of(20, 24), PROBE[:7].assign(bought=None)])
    later.to_csv(path := nights.folder / "later.csv", index=False)
    printed = command("evaluate", f"models:/{nights.name}@champion", path, "--json")
    found, later = json.loads(printed.out), later.dropna(subset="bought")
    assert set(found) >= set(trained.summary()["test"]["linear"])
    chances = load_model(trained.model).predict_proba(later)[:, 1]
    actual = later["bought"] == "yes"
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(actual, chances))
    assert found["precision"] == pytest.approx(metrics.precision_score(actual, chances > 0.5))
    assert found["false_positives"] == np.sum(~actual & (chances > 0.5))
    assert (found["model"], found["positive"]) == (f"models:/{nights.name}/1", "yes")
    assert "left out 7 of 1,007 rows" in printed.err
    run = nights.client.get_run(found["run_id"])
    assert run.data.metrics["evaluation/auc"] == found["auc"]
    assert run.info.experiment_id == nights.client.get_run(trained.run_id).info.experiment_id
    later.drop(columns="bought").to_csv(path, index=False)
    assert "the column 'bought'" in command("evaluate", trained.model, path, status=2).err
