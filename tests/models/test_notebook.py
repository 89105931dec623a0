"""The table estimators as a notebook uses them, and the plots that the report shares."""

import base64
import re
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.pipeline import make_pipeline

from lassoflow.core.errors import InputError
from lassoflow.models import TableClassifier, TableRegressor, TableSelector, explain, export_model
from lassoflow.models.effects.numbers import bar_edges
from lassoflow.models.effects.plots import edges_of, trace
from lassoflow.models.folder import save_model
from support.pages import MARKUP, Page
from support.pipeline import pets_table, shaped_table

ONE_C = {"search.Cs": [1], "search.plain": True}


@pytest.fixture(scope="module")
def loans():
    """The class that matters is the first in order. Most rows have no `$gain$`."""
    rng, n = np.random.default_rng(0), 2500
    age, kind = rng.integers(18, 80, n), rng.integers(3, size=n)
    gain = np.round(10 ** rng.uniform(2, 5, n)) * (rng.random(n) < 0.2)
    is_bad = rng.random(n) < expit(1 - age / 20 + kind - 2 * (gain > 1000))
    X = pd.DataFrame({"age": age, "$gain$": gain, "kind": np.array(["a", "b", MARKUP])[kind]})
    X["age"] = X["age"].mask(rng.random(n) < 0.1)
    return X, pd.Series(np.where(is_bad, "bad", "good"), name="status")


@pytest.fixture(scope="module")
def fitted(loans):
    settings = ONE_C | {"features.columns.age.monotone": "increasing"}
    return TableClassifier(settings=settings).fit(*loans)


@pytest.fixture(scope="module")
def pets():
    X = pets_table(2500)
    X["note"] = [f"a {label} that we saw on day {k}" for k, label in enumerate(X["home"])]
    return TableClassifier(settings=ONE_C).fit(X.drop(columns="label"), X["label"]), X


def shown(estimator):
    return estimator._repr_mimebundle_()["text/html"]


def texts(figure):
    return [text.get_text() for text in figure.findobj(matplotlib.text.Text)]


def test_decisions_are_the_log_odds_of_the_second_class(fitted, loans, pets):
    X, y = loans
    scores, chances = fitted.decision_function(X), fitted.predict_proba(X)[:, 1]
    np.testing.assert_allclose(scores, logit(chances))
    np.testing.assert_array_equal(fitted.classes_[(scores > 0) * 1], fitted.predict(X))
    assert get_scorer("roc_auc")(fitted, X, y) == roc_auc_score(y == "good", scores) > 0.7
    assert fitted.decision_function(X.iloc[0]) == pytest.approx(scores[:1])
    assert fitted.decision_function(X[:0]).shape == (0,)
    model, X = pets
    np.testing.assert_allclose(softmax(model.decision_function(X), axis=1), model.predict_proba(X))


def test_the_terms_are_all_the_weights(fitted, pets):
    for estimator, keys in (fitted, []), (pets[0], ["class"]):
        model, terms = estimator.model_, estimator.terms()
        found = terms.pivot_table("weight", keys or (lambda _: 0), "term", fill_value=0)
        np.testing.assert_array_equal(found[model.feature_names], model.weights)
    word = terms.set_index("term").loc[["note:farm"]].iloc[0]
    assert word["rows"] == (pets[1]["home"] == "farm").sum()


def test_the_effects_have_each_levels_rows_and_outcome(fitted, loans):
    X, y = loans
    kinds = fitted.effects().query("column == 'kind' and rows > 0").set_index("level")
    expected = (y == "good").groupby(X["kind"]).mean()
    assert kinds["outcome"].to_dict() == pytest.approx(expected.to_dict())
    scores = fitted.decision_function(
        X[:1].merge(kinds[[]].reset_index(), "cross").eval("kind = level")
    )
    np.testing.assert_allclose(np.diff(scores), np.diff(kinds["effect"]), atol=1e-6)


@pytest.mark.parametrize("has_histogram", [True, False])
def test_a_numbers_line_is_what_the_model_scores(fitted, has_histogram):
    model = fitted.model_ if has_histogram else replace(fitted.model_, measurements=None)
    for column in (column for column in model.account.columns if column.kind == "number"):
        corners, effects = trace(column, edges_of(column))
        is_piece = np.diff(corners) > 0
        middles = ((corners[1:] + corners[:-1]) / 2)[is_piece]
        rows = pd.DataFrame({"age": 40, "$gain$": 0, "kind": "a", column.name: middles})
        drawn = ((effects[1:, 0] + effects[:-1, 0]) / 2)[is_piece]
        assert np.ptp(drawn) > 1
        assert np.ptp(fitted.decision_function(rows) - drawn) < 1e-5


def test_the_plots_name_columns_codes_and_constraints_as_plain_text(fitted):
    with matplotlib.rc_context({"text.usetex": True}):
        figure = fitted.plot_effects()
    assert len(figure.axes) == 3
    assert {"$gain$", "missing", "monotone: never falls", "0", "1000"} <= {*texts(figure)}
    with pytest.warns(UserWarning, match="Glyph"):  # the markup's Chinese letter
        assert figure._repr_png_().startswith(b"\x89PNG")
    assert len(fitted.plot_effects("age").axes) == 1
    with pytest.raises(InputError, match=r"does not use a column 'aeg'; it uses .*'age'"):
        fitted.plot_effects(["aeg"])


def test_many_classes_and_words_are_plotted(pets):
    assert {"● cat", "● dog", "● fish", "size", "farm"} <= {*texts(pets[0].plot_effects())}


@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_tail_gets_bars_that_grow(sign):
    rng = np.random.default_rng(0)
    numbers = sign * np.round(10 ** rng.uniform(2, 6, 9000)) * (rng.random(9000) < 0.1)
    counts = np.histogram(numbers[numbers != 0], bar_edges(numbers, 0))[0]
    assert len(counts) <= 20
    assert counts.max() < 0.15 * counts.sum()
    assert len({*np.diff(bar_edges(rng.normal(size=9000), None)).round(9)}) == 1


def test_a_fitted_estimator_shows_its_model_within_scikit_learns_rules(fitted):
    html = shown(fitted)
    assert "linear Model of &#x27;status&#x27; (&#x27;good&#x27; against" in html
    picture = Page(base64.b64decode(re.search('svg\\+xml;base64,(.*?)"', html)[1]).decode())
    assert "$gain$" in picture.text
    assert "script" not in picture.tags
    assert "<img" not in shown(TableRegressor())
    assert "TableClassifier" in shown(make_pipeline(fitted))
    with config_context(display="text"):
        assert fitted._repr_mimebundle_() == {"text/plain": repr(fitted)}
    with pytest.raises(NotFittedError):
        TableSelector().effects()


def test_crosses_are_shown_as_text_and_count_in_their_columns_plots():
    X = shaped_table(2500).replace({"a": MARKUP})
    settings = ONE_C | {"features.crosses": [["shop", "day"]]}
    selector = TableSelector(settings=settings).fit(X.drop(columns="label"), X["label"])
    assert "<script>x" not in shown(selector)
    joint = selector.terms().query("kind == 'joint'")
    assert joint["rows"].between(30, 120).all()
    assert selector.model_.account.joint[0].name in Page(shown(selector)).text
    shops, rows = selector.effects().query("column == 'shop' and rows > 0"), X.drop(columns="label")
    amounts = pd.Series([dict(row).get("shop", 0) for row in explain(selector, rows, 100)])
    expected = amounts.groupby(X["shop"]).mean()[shops["value"]]
    np.testing.assert_allclose(shops["overall"], expected, rtol=0.01)
    assert "share of rules" in " ".join(texts(selector.plot_effects("shop"))).replace("\n", " ")


def test_a_model_without_features_shows_that(loans):
    empty = TableRegressor(settings={"search.Cs": [1e-9]}).fit(loans[0][:50], np.arange(50))
    assert repr(empty.model_) == "<linear Model of 'label' (gaussian): 0 features from 0 columns>"
    assert empty.terms()["weight"].empty
    assert empty.effects()["effect"].empty
    assert not empty.plot_effects().axes
    assert "<img" not in shown(empty)


def test_a_config_lies_under_the_settings_and_its_data_is_not_read(loans, tmp_path):
    text = "data: {path: gone.csv, test: gone.csv}\nsearch: {Cs: [1e-9], plain: true}\n"
    (file := tmp_path / "job.yaml").write_text(text + "features: {columns: {kind: ignore}}")
    model = TableClassifier(config=file, settings={"search.Cs": [1]}).fit(*loans)
    assert {*model.effects()["column"]} == {"age", "$gain$"}


def test_an_estimator_or_a_folder_goes_where_a_model_does(fitted, loans, tmp_path):
    save_model(fitted.model_, tmp_path / "model")
    for source in fitted, tmp_path / "model":
        assert explain(source, loans[0][:3]) == explain(fitted.model_, loans[0][:3])
        assert export_model(source, "python", tmp_path / "model.py", check=loans[0][:50]) == []
    with pytest.raises(InputError, match="this TableClassifier is none of them"):
        export_model(TableClassifier(), "python", tmp_path / "model.py")
