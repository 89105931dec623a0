"""The guard of the champion alias, against the real embedded registry."""

import json
from itertools import count
from pathlib import Path

import mlflow
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss

from lassoflow.cli.main import run as command
from lassoflow.core.home import tracking_uri
from lassoflow.flows.pipeline import train
from lassoflow.models import load_model
from lassoflow.training.budgets import Limits
from support.pipeline import additive_table, as_csv, quick_config

GOOD, POOR = "search.Cs=[1]", "features.columns.size=ignore"
ROWS = additive_table(4000)


@pytest.fixture(scope="module")
def client(home):
    return mlflow.MlflowClient(tracking_uri())


@pytest.fixture
def name(request):
    return "".join(filter(str.isalnum, request.node.name))[-60:]


@pytest.fixture
def night(tmp_path, name):
    """Trains on some rows, and registers under the test's own name."""
    numbers = count()

    def run(rows, *overrides):
        path = as_csv(rows, tmp_path, f"{next(numbers)}.csv")
        settings = [GOOD, "xgboost.enabled=false", f"registry.name={name}", *overrides]
        return train(quick_config(path, *settings, label="bought"))

    return run


def holder(client, name):
    return int(client.get_model_version_by_alias(name, "champion").version)


def split_rows(result, *splits):
    batches = [batch for split in splits for batch in result.data.ingested.batches(split)]
    rows = pd.concat(batch.to_pandas() for batch in batches)
    return rows.rename(columns={"__lassoflow_label": "bought"})[
        ROWS.columns.intersection([*rows, "bought"])
    ]


def identities(rows):
    return pd.Index(rows["noise"].astype(float).astype(str) + rows["shop"] + rows["colour"])


def test_a_worse_model_is_refused_and_the_reason_is_logged(night, client, name):
    first, second = night(ROWS), night(ROWS, POOR)
    assert (first.decision.promoted, second.decision.promoted) == (True, False)
    assert holder(client, name) == 1
    assert "worse than version 1" in second.decision.reason
    logged = client.get_run(second.run_id).data
    for tags in logged.tags, client.get_model_version(name, "2").tags:
        assert tags["lassoflow.decision"] == "held"
        assert tags["lassoflow.reason"] == second.decision.reason
    assert logged.metrics["registry/newcomer"] > logged.metrics["registry/holder"]
    assert second.summary()["registry"]["version"] == 2


@pytest.mark.parametrize("setting", ["seed=0", "seed=5", "split.group=shop", "refit=false"])
def test_a_better_model_on_an_overlapping_window_wins_on_rows_neither_trained_on(
    night, client, name, setting
):
    old, new = night(ROWS[:3500], POOR, setting), night(ROWS[1000:])
    assert new.decision.promoted
    assert holder(client, name) == 2

    seen, tested = split_rows(old, "train"), split_rows(new, "validation", "test")
    if setting == "split.group=shop":
        fair = tested[~tested["shop"].isin(seen["shop"])]
    else:
        fair = tested[old.data.ingested.split_rule.assign(pa.table(tested)) > 0]
    assert not identities(fair).isin(identities(seen)).any()
    metrics = client.get_run(new.run_id).data.metrics
    assert metrics["registry/rows"] == len(fair)
    plain = ["refit=false", "registry.enabled=false"]
    before = night(ROWS[:3500], POOR, setting, *plain), night(ROWS[1000:], *plain)
    for key, result in zip(["holder", "newcomer"], before, strict=True):
        expected = log_loss(fair["bought"], load_model(result.model).predict_proba(fair))
        assert metrics[f"registry/{key}"] == pytest.approx(expected)


def test_a_second_run_on_the_same_file_is_never_held(night):
    night(ROWS[:1500])
    assert night(ROWS[:1500]).decision.reason.endswith("version 1, which is the same model")
    tie = night(ROWS[:1500], "search.Cs=[0.5]").decision
    assert tie.promoted
    assert "each as it was before it learned them" in tie.reason


def test_a_tie_goes_to_the_newer_model_unless_there_is_no_tolerance(night, client):
    night(ROWS[:1500])
    other = ROWS[1500:3000]
    assert not night(other, "search.Cs=[2]", "registry.tolerance=0").decision.promoted
    assert night(other, "search.Cs=[2]").decision.promoted


def test_few_rows_are_compared_by_the_figures_that_each_run_reported(night, client):
    old, new = (
        night(
            ROWS[:160],
            "search.plain=false",
            "split.folds=3",
            f"seed={seed}",
            f"search.Cs={1 - seed / 2}",
        )
        for seed in (0, 1)
    )
    assert new.decision.promoted
    metrics = client.get_run(new.run_id).data.metrics
    for key, result in ("holder", old), ("newcomer", new):
        assert metrics[f"registry/{key}"] == result.summary()["test"]["linear"]["log_loss"]


def test_rows_of_a_common_pattern_are_not_the_same_row(night, client):
    coarse = ROWS[["bought", "colour"]].assign(size=ROWS["size"].round())
    assert night(coarse[:2000], "split.random=true").decision.promoted
    new = night(coarse[2000:], "split.random=true")
    assert new.decision.promoted
    tested = len(split_rows(new, "validation", "test"))
    assert client.get_run(new.run_id).data.metrics["registry/rows"] >= 0.98 * tested


def test_a_champion_that_meets_a_stray_word_among_numbers_is_compared(night):
    night(ROWS[:1500])
    later = ROWS[1500:3000].astype({"size": object})
    later.iloc[::40, later.columns.get_loc("size")] = "unknown"
    assert "no worse than version 1" in night(later).decision.reason


@pytest.mark.parametrize(
    ("setting", "reason"),
    [("search.Cs=[0.0001]", "has no features"), ("search.Cs=[10]", "with an AUC of 0.")],
)
def test_a_first_model_that_is_no_better_than_chance_is_held(night, setting, reason):
    noise = ROWS[:2000].assign(bought=ROWS["bought"][2000:].to_numpy())
    decision = night(noise, setting).decision
    assert (decision.held, decision.failed_gates) == (True, ["chance"])
    assert reason in decision.reason


def test_a_test_file_counts_without_the_rows_that_training_shares(night, client, tmp_path):
    test = f"data.test={as_csv(ROWS[800:1200], tmp_path, 'test.csv')}"
    night(ROWS[:900], POOR, test, "split.validation=0")
    new = night(ROWS[:1000], test, "split.validation=0")
    assert client.get_run(new.run_id).data.metrics["registry/rows"] == 200


@pytest.mark.parametrize(
    ("rows", "setting", "reason"),
    [
        (ROWS.replace({"yes": "si"}), GOOD, "predicts other classes"),
        (ROWS.drop(columns="shop"), "gates.columns=false", "without the column 'shop'"),
        (ROWS, "registry.promote=false", "registry.promote is false"),
        (ROWS, "registry.min_rows=5000", "registry.min_rows is 5000"),
    ],
    ids=["classes", "column", "promote", "rows"],
)
def test_a_better_model_is_held_back_with_a_reason(night, client, name, rows, setting, reason):
    night(ROWS[:1000], POOR)
    assert reason in night(rows[:1000], setting).decision.reason
    assert holder(client, name) == 1


class TooSlow(Limits):
    def exceeded_by(self, model, sample):
        return "it is too slow"


def test_a_model_over_its_budget_is_refused(night, client, name, monkeypatch):
    night(ROWS[:1000], POOR)
    # Training itself keeps to the budgets, so only a slower moment can get here.
    monkeypatch.setattr("lassoflow.tracking.registry.candidate.Limits", TooSlow)
    assert night(ROWS[:1000]).decision.reason.endswith("but it is too slow")
    assert holder(client, name) == 1


def test_a_champion_that_lacks_a_new_constraint_or_breaks_a_new_budget_gives_way(night):
    rows, strict = ROWS[:1000], ["registry.tolerance=0", "search.Cs=[0.03, 1]"]
    wrong = "features.columns.size.monotone=decreasing"
    night(rows)
    for settings, cause in (["choice.max_nnz=3"], "choice.max_nnz (3)"), ([wrong], wrong):
        decision = night(rows, *strict, *settings).decision
        assert decision.promoted
        assert decision.reason.startswith("it is worse")
        assert decision.reason.endswith(cause)
    assert not night(rows, *strict, wrong, "features.columns.colour=ignore").decision.promoted


def test_drift_is_measured_against_the_holder(night, client, tmp_path):
    later = ROWS[2000:].drop(ROWS[2000:].query("bought == 'no'").index[::2])
    later["shop"] = "new " + later["shop"]
    old, new = night(ROWS[:2000]), night(later)
    drift = new.decision.drift
    rates = [(rows["bought"] == "yes").mean() for rows in (ROWS[:2000], later)]
    assert [drift["holder_label_rate"], drift["label_rate"]] == pytest.approx(rates)
    before, after = (set(load_model(result.model).feature_names) for result in (old, new))
    assert drift["feature_overlap"] == len(before & after) / len(before | after)
    assert (drift["unseen_rate"], drift["own_unseen_rate"]) == (0.5, 0)
    file = client.download_artifacts(new.run_id, "drift.json", str(tmp_path))
    assert json.loads(Path(file).read_text())["unseen_rates"] == {"colour": 0, "shop": 1}
    assert client.get_run(new.run_id).data.metrics["drift/unseen_rate"] == 0.5


def test_one_command_goes_back_and_a_rerun_does_not_undo_it(night, client, name, capsys):
    night(ROWS[:1000], POOR)
    night(ROWS[:1000])
    assert command(["rollback", name]) == 0
    assert holder(client, name) == 1
    assert "the same model was rolled back" in night(ROWS[:1000]).decision.reason
    assert command(["rollback", name]) == 2
    assert command(["rollback", name, "--to", "9"]) == 2
    assert command(["rollback", name, "--to", "3"]) == 0
    capsys.readouterr()
    assert command(["champion", name, "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert shown["champion"] == holder(client, name) == 3
    decisions = [version["decision"] for version in shown["versions"]]
    assert decisions == ["promoted by hand", "rolled back", "restored"]
    assert command(["champion", 'it\'s "unknown"']) == 2
