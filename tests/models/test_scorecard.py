"""A scorecard's file is applied to raw rows as a stranger's program would apply it."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from lassoflow.core.errors import InputError
from lassoflow.models import TableClassifier, TableRegressor, export_model
from lassoflow.models.folder import save_model
from support.awkward import randomised
from support.commands import command  # noqa: F401
from support.exports import card_of, line_for
from support.pipeline import pets_table

PER_LOGIT = 20 / math.log(2)
PLAIN = {"search.plain": True, "search.Cs": 1, "choice.max_nnz": None}
MAIL = "ann.lee@example.org"


def loans(n, seed=0):
    """Each column matters. `branch` is a code, and an `income` of -999 is one too."""
    rng = np.random.default_rng(seed)
    age, income, branch = rng.integers(18, 80, n), rng.gamma(4, 30, n).round(1), rng.random(n)
    home, has_code, lacks_age = rng.integers(5, size=n), *(rng.random((2, n)) < 0.1)
    branch, days, is_new = (branch * 8).astype(int), np.arange(n) * 350 // n, rng.random(n) < 0.3
    score = np.where(lacks_age, 1.5, np.abs(age - 50) / 12) + np.where(has_code, 0.5, -income / 90)
    score += np.array([0, 0, 1.2, -1.2, 1.5])[home] + 1.5 * (branch % 2) + (days % 7 == 0) + is_new
    return pd.DataFrame(
        {
            "status": np.where(rng.random(n) < expit(score - 3), "bad", "good"),
            "claims": rng.poisson(np.exp(score / 2 - 1) * (years := rng.uniform(0.5, 2, n))),
            "cost": (1000 * (score + rng.normal(size=n))).round(),
            "years": years,
            "age": np.where(lacks_age, np.nan, age),
            "income": np.where(has_code, -999, income),
            "home": np.array(["rent", "other", "=A1", "own", ""])[home],
            "branch": branch,
            "is_new": is_new,
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).astype(str),
        }
    )


def trained(rows, label, settings):
    X = rows.drop(columns=["status", "claims", "cost", *["years"] * (label != "claims")])
    options = {"config": "scorecard", "settings": {"compute.n_jobs": 1} | settings}
    if label == "status":
        return TableClassifier(**options).fit(X, rows[label]).model_
    family = {"exposure": "years"} if label == "claims" else {"family": "gaussian"}
    return TableRegressor(**family, **options).fit(X, rows[label]).model_


@pytest.fixture(scope="module")
def model():
    return trained(loans(1500), "status", {"split.random": True})


def matches(card, rows):
    """For each column of the card, each row's line."""
    days = pd.to_datetime(rows["day"]).dt
    parts = {"weekday": days.strftime("%a"), "month": days.month, "day": days.day}
    rows = rows.assign(is_new=rows["is_new"].map({True: "true", False: "false"}))
    rows = rows.assign(**{f"day.{name}": part for name, part in parts.items()})
    for name in dict.fromkeys(line["column"] for line in card[1:]):
        lines = [line for line in card if line["column"] == name]
        yield [line_for(lines, cell) for cell in rows[name].tolist()]


def check_points(card, rows, exact):
    parts = [[int(line["points"]) for line in lines] for lines in matches(card, rows)]
    errors = int(card[0]["points"]) + np.sum(parts, axis=0) - exact
    assert np.abs(errors).max() <= (len(parts) + 1) / 2 < np.std(exact) / 4


def new_rows(model):
    """With values that training never saw, and one on each bound."""
    rows = loans(400, seed=1)
    rows.loc[:5, ["home", "age", "branch"]] = "boat", 120, 11
    rows.loc[6:10, "income"] = np.nan, -5, 1e6, -998, np.nan
    for column in (column for column in model.account.columns if column.name in ("age", "income")):
        bounds = [level.low for level in column.levels if level.low is not None]
        rows.loc[20 : 19 + len(bounds), column.name] = bounds
    return rows


def check_classes(model, folder):
    rows = new_rows(model)
    chances = model.predict_proba(rows)[:, model.classes.tolist().index("good")]
    card = card_of(model, folder, favour="good")
    check_points(card, rows, 600 + PER_LOGIT * (logit(chances) - math.log(50)))
    return card


def test_the_points_rebuild_each_rows_score(model, tmp_path):
    card = check_classes(model, tmp_path)
    assert model.fit.taught
    assert {line["kind"] for line in card} == {"base", "range", "value", "missing", "other"}
    assert {"'=A1", "-999", "Mon"} <= {line["value"] for line in card}
    assert card == card_of(model, tmp_path)


def test_each_line_counts_its_training_rows(model, tmp_path):
    card, rows = card_of(model, tmp_path), loans(1500)
    for lines in matches(card, rows):
        for line in (line for line in card if line["column"] == lines[0]["column"]):
            good = rows["status"][[own is line for own in lines]] == "good"
            assert int(line["rows"]) == len(good)
            rate = pytest.approx(good.mean(), abs=1e-4) if len(good) >= 10 else -1
            assert float(line["outcome"] or -1) == rate


@pytest.mark.parametrize(
    ("n", "settings"),
    [(190, {"split.random": True, "choice.rule": "best"}), (3000, {"split.time": "day"})],
    ids=["few rows", "by time"],
)
def test_a_card_needs_no_teacher_and_favours_the_same_class(tmp_path, n, settings):
    model = trained(loans(n).replace({"status": {"bad": "late"}}), "status", settings)
    assert model.target.positive == "late"
    assert not model.fit.taught
    assert check_classes(model, tmp_path) == card_of(model, tmp_path)


@pytest.mark.parametrize("label", ["claims", "cost"])
def test_the_points_of_a_number(tmp_path, label):
    model = trained(loans(1500), label, {"discover.rules": False})
    predictions = model.predict(rows := new_rows(model).assign(years=1.0))
    card = card_of(model, tmp_path)
    if label == "claims":
        assert card[0]["level"].endswith("of 1 for a unit of 'years'; every 100 more double it")
        check_points(card, rows, 100 * np.log2(predictions))
    else:
        assert card[0]["level"] == "0 points at a prediction of 0; each point adds 10"
        check_points(card, rows, predictions / 10)
        check_points(card_of(model, tmp_path, scale=(50, 200, 2)), rows, 2 * predictions - 350)


def test_the_command_takes_and_states_a_scale(model, tmp_path, command):  # noqa: F811
    save_model(model, tmp_path / "model")
    export = "export", tmp_path / "model", "--format", "scorecard", "--out", tmp_path / "card.csv"
    printed = command(*export, "--scale", "500,2,40", "--favour", "bad")
    card = pd.read_csv(tmp_path / "card.csv", dtype=str, na_filter=False).to_dict("records")
    words = "500 points at odds of 2 to 1 for 'bad'; every 40 more double the odds"
    assert card[0]["level"] == f"{words}; an outcome is the rate of 'good'"
    assert words in printed.err
    chances = model.predict_proba(rows := new_rows(model))[:, 0]
    check_points(card, rows, 500 + 2 * PER_LOGIT * (logit(chances) - math.log(2)))
    for scale in "600", "600,0,20", "600,50,0", "a,b,c", "600,nan,20", "0,50,1e308":
        assert "three numbers" in command(*export, "--scale", scale, status=2).err
    assert "'bad', 'good'" in command(*export, "--favour", "fine", status=2).err


def test_personal_values_are_masked(tmp_path):
    rows = loans(600).replace({"home": {"own": MAIL}})
    model = trained(rows, "status", PLAIN)
    (note,) = export_model(model, "scorecard", tmp_path / "card.csv")
    assert "'home' are masked" in note
    assert "(masked " in (text := (tmp_path / "card.csv").read_text("utf-8"))
    assert MAIL not in text


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"features.scaled": True}, "has a slope"),
        ({"features.crosses": [["home", "is_new"]]}, "joins columns"),
        ({"features.columns.home": "text"}, "many terms of 'home'"),
        ({"features.hashing": 4}, "hashed"),
    ],
)
def test_a_model_that_is_no_such_sum_is_refused(tmp_path, setting, reason):
    model = trained(loans(400), "status", PLAIN | setting)
    with pytest.raises(InputError, match=f"{reason}.*--config scorecard"):
        export_model(model, "scorecard", tmp_path / "card.csv")
    assert not (tmp_path / "card.csv").exists()


def test_more_classes_are_refused(tmp_path):
    labels = (pets := pets_table(300)).pop("label")
    model = TableClassifier(config="scorecard", settings=PLAIN).fit(pets, labels).model_
    with pytest.raises(InputError, match=r"3 classes.*--config scorecard.*data\.positive"):
        export_model(model, "scorecard", tmp_path / "card.csv")


def test_trees_are_refused(model, tmp_path):
    boosted = randomised(
        replace(model, measurements=None), loans(50), np.random.default_rng(0), "scratch"
    )
    with pytest.raises(InputError, match=r"has trees.*--config scorecard"):
        export_model(boosted, "scorecard", tmp_path / "card.csv")


def test_more_levels_than_the_account_lists_are_refused(tmp_path):
    rows = loans(3600).assign(home=[f"h{at % 1200}" for at in range(3600)])
    model = trained(rows, "status", PLAIN | {"search.penalty": "l2"})
    with pytest.raises(InputError, match=r"'home' has too many levels.*--config scorecard"):
        export_model(model, "scorecard", tmp_path / "card.csv")
