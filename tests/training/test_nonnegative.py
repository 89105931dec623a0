"""`search.nonnegative`: no weight is negative, so added content never lowers a score."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from lassoflow.configs import load_config
from lassoflow.core.errors import InputError
from lassoflow.flows.pipeline import train_stages
from lassoflow.models import TableRegressor, load_model
from lassoflow.models.folder import save_model
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from support.online import Updated
from support.pipeline import as_csv, default_config
from support.trained import linear_model_of

NONNEGATIVE = "search.nonnegative=true"
KINDS = "features.columns={text: text, tags: tags}"
WORDS = {"prize": 2.0, "winner": 2.0, "meeting": -3.0, "thanks": -3.0}
TAGS = {"relay": 2.0, "signed": -3.0}


def mails(n_rows=1500, seed=0):
    """Some words and tags speak against spam, and each word counts for less in a long text."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(n_rows):
        words, tags = ([key for key in known if rng.random() < 0.3] for known in (WORDS, TAGS))
        filler = [f"w{k}" for k in rng.integers(40, size=rng.choice([1, 30]))]
        score = 4 * sum(map(WORDS.get, words)) / len(filler) ** 0.5 + sum(map(TAGS.get, tags))
        cells = " ".join([*words, *filler]), json.dumps([*tags, "mail"])
        rows.append((int(rng.random() < expit(score)), *cells))
    return pd.DataFrame(rows, columns=["label", "text", "tags"])


def largest_fall(model):
    """Of any row's probability, when any word or tag is appended."""
    rows = mails(100, seed=1)
    longer = [rows.assign(text=rows.text + f" {word}") for word in [*WORDS, "w1", "unheard of"]]
    longer += [rows.assign(tags=rows.tags.str[:-1] + f', "{tag}"]') for tag in TAGS]
    before = model.predict_proba(rows)[:, 1]
    return max(np.max(before - model.predict_proba(added)[:, 1]) for added in longer)


def assert_cannot_be_talked_down(model):
    assert "tags=relay" in model.feature_names
    assert "text" in model.featurizer.input_columns
    assert model.weights.min() > 0
    assert model.origin.constraints.nonnegative
    assert largest_fall(model) <= 1e-7


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return as_csv(mails(), tmp_path_factory.mktemp("mails"))


@pytest.mark.parametrize(
    "division",
    ["split.folds=0", pytest.param("split={folds: 2, repeats: 1}", marks=pytest.mark.long)],
)
def test_no_model_of_a_run_can_be_talked_down(file, division):
    trees = "xgboost={rounds: 30, drop_hopeless: false, starts: [scratch]}"
    with open_run(default_config(file, NONNEGATIVE, KINDS, division, trees)) as run:
        result = train_stages(run)
    for saved in result.final.values():
        assert_cannot_be_talked_down(saved.model())
    assert result.final["xgboost"].model().trees


def test_without_the_setting_the_same_rows_give_a_model_that_can(file):
    with open_run(default_config(file, KINDS, "xgboost.enabled=false")) as run:
        model = train_stages(run).final["linear"].model()
    assert "sublinear" in {family.weighting for family in model.featurizer.families}
    assert largest_fall(model) > 0.5


def test_an_estimator_of_a_number_has_no_negative_weight_and_no_rule():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 2)), columns=["up", "down"])
    y = X.up - X.down + 2 * ((X.up > 0) & (X.down < 0)) + rng.normal(size=400)
    model = TableRegressor(settings={"search.nonnegative": True}).fit(X, y).model_
    assert model.feature_names == ["up"]
    assert model.weights.min() > 0


@pytest.mark.parametrize("option", ["weighting=sublinear", "normalize=true"])
def test_a_weighting_by_length_is_warned_of(file, option):
    with open_run(default_config(file, NONNEGATIVE, f"features.columns.text.{option}")) as run:
        ingest(run)
    assert f"text.{option.removesuffix('=true')} divides by the row's" in "".join(run.warnings)


def test_many_classes_and_a_decreasing_column_are_refused(tmp_path):
    three = as_csv(mails(90).assign(label=[*"abc"] * 30), tmp_path)
    refused = pytest.raises(InputError, match=r"search\.nonnegative needs two classes")
    with open_run(default_config(three, NONNEGATIVE)) as run, refused:
        ingest(run)
    with pytest.raises(InputError, match=r"^config: features\.columns\.age\.monotone=decreasing"):
        load_config(overrides=[NONNEGATIVE, "features.columns.age.monotone=decreasing"])


@pytest.mark.parametrize("learner", ["ftrl", "sgd"])
def test_an_online_model_obeys_and_remembers(file, learner, tmp_path):
    folder, later = tmp_path / "model", as_csv(mails(500, seed=2), tmp_path)
    Updated(file, folder, NONNEGATIVE, KINDS, f"online.learner={learner}")
    assert Updated(later, folder, KINDS).rows == 500
    assert_cannot_be_talked_down(load_model(folder))


def test_an_online_model_inherits_the_constraint_and_cannot_gain_it(file, tmp_path):
    save_model(linear_model_of(file, NONNEGATIVE, KINDS), tmp_path / "batch")
    later = as_csv(mails(500, seed=2), tmp_path)
    heir = Updated(later, tmp_path / "heir", f"online.start={tmp_path / 'batch'}")
    assert_cannot_be_talked_down(heir.model)
    free = tmp_path / "free"
    assert Updated(file, free, KINDS).model.weights.min() < 0
    with pytest.raises(InputError, match=r"cannot change search\.nonnegative"):
        Updated(later, free, NONNEGATIVE, KINDS)
    with pytest.raises(InputError, match="needs a model to start from that was trained so"):
        Updated(later, tmp_path / "other", NONNEGATIVE, f"online.start={free}")


def test_online_learners_refuse_a_monotone_column(tmp_path):
    table = mails(300)
    file = as_csv(table.assign(size=table.text.str.len()), tmp_path)
    monotone = "features.columns.size.monotone=increasing"
    with pytest.raises(InputError, match=r"size\.monotone is set"):
        Updated(file, tmp_path / "new", monotone)
    save_model(linear_model_of(file, monotone), tmp_path / "batch")
    with pytest.raises(InputError, match="the model to start from is monotone in"):
        Updated(file, tmp_path / "batch")
