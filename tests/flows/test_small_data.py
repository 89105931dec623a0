"""Under a thousand rows, a run cross-validates."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from lassoflow.core.errors import InputError
from lassoflow.flows.pipeline import train
from lassoflow.models import load_model
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from support.pipeline import additive_table, as_csv, default_config
from support.trained import selected

BRIEF = "split.folds=3", "split.repeats=1", "xgboost.starts=[scratch]"


def scheme_of(table, folder, *overrides):
    with open_run(default_config(as_csv(table, folder), *overrides, label="bought")) as run:
        return ingest(run).scheme


def test_folds_replace_the_split_only_where_it_is_small_and_not_the_users_own(tmp_path):
    small = additive_table(300)
    assert len(scheme_of(small, tmp_path).outer) == 10
    assert scheme_of(additive_table(1100), tmp_path).count == 0
    for setting in "split.folds=0", "split.test=0.3", "search.plain=true":
        assert scheme_of(small, tmp_path, setting).count == 0
    with pytest.raises(InputError, match="too few rows, groups or times"):
        scheme_of(small.assign(g=small["bought"]), tmp_path, "split.folds=5", "split.group=g")


def test_the_seed_draws_the_folds(tmp_path):
    first, second = (scheme_of(additive_table(300), tmp_path, f"seed={k}") for k in (0, 1))
    assert set(first.keys[first.outer[0][1]]) != set(second.keys[second.outer[0][1]])


@pytest.mark.parametrize("setting", ["split.group=key", "split.time=key"])
def test_inner_and_outer_folds_honour_groups_and_time(setting, tmp_path):
    scheme = scheme_of(additive_table(300).assign(key=np.arange(300) // 5), tmp_path, setting)
    assert len(set(scheme.keys)) == 60
    inner = [fold for seen, _ in scheme.outer for fold in scheme.draw(seen)]
    for seen, held in [*scheme.outer, *inner]:
        assert not set(scheme.keys[seen]) & set(scheme.keys[held])
        assert "group" in setting or scheme.keys[seen].max() < scheme.keys[held].min()


def test_noise_that_selection_can_fit_is_reported_as_chance(tmp_path):
    values = np.random.default_rng(0).normal(size=(120, 400)).round(2)
    table = pd.DataFrame(values).add_prefix("g").assign(label=np.arange(120) % 2)
    config = default_config(as_csv(table, tmp_path), *BRIEF, "choice.rule=best")
    rows = selected(config)[2].outer.scored
    assert len(rows.labels) == 120
    assert roc_auc_score(rows.labels, rows.predictions[:, 1]) == pytest.approx(0.5, abs=0.13)


@pytest.mark.long
def test_the_figures_are_out_of_fold_and_the_registry_compares_on_unseen_rows(tmp_path):
    table, settings = additive_table(900), [*BRIEF, "threshold.target=f1"]

    def run(n):
        return train(default_config(as_csv(table[:n], tmp_path), *settings, label="bought"))

    first, fresh = run(400), additive_table(5000, seed=1)
    summary, model = first.summary(), load_model(first.model)
    figures = summary["test"][first.champion]
    truth = roc_auc_score(fresh["bought"], model.predict_proba(fresh)[:, 1])
    assert (summary["folds"], figures["rows"]) == (3, 400)
    assert figures["intervals"]["auc"][0] < truth < figures["intervals"]["auc"][1]
    assert figures["threshold"] == model.threshold != 0.5
    assert first.selection.outer.frequencies["size"] == 1
    assert "How often each feature is selected" in first.report.read_text(encoding="utf-8")
    assert first.decision.promoted

    again, more = run(410).decision, run(900).decision
    assert again.promoted
    assert "rows" in again.reason
    assert not more.held
    assert "rows that neither trained on, each as it was before it learned them" in more.reason
