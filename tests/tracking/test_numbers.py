"""What the report, MLflow and `--json` say of a label that is a number."""

import json
import re
from dataclasses import replace

import mlflow
import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import mean_poisson_deviance

from lassoflow.core.home import tracking_uri
from lassoflow.datasets.features.categories import Field
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.quantities import NumberColumn
from lassoflow.datasets.targets.numbers import NumberTarget
from lassoflow.flows.pipeline import select, train
from lassoflow.solvers.evaluation.regression import amounts
from lassoflow.tracking import names
from lassoflow.tracking.report import plots
from lassoflow.tracking.report.deciles import held_out
from lassoflow.tracking.report.groups import Grouping, by_column, by_prediction
from lassoflow.tracking.report.means import Means
from lassoflow.tracking.report.numbers import contents
from lassoflow.tracking.report.page import render_report
from lassoflow.training.curve import Scored, as_text
from support.amounts import policies, settings_for
from support.pages import MARKUP, Page, page_of
from support.pipeline import as_csv, default_config, quick_config

ADDRESS = "ann@example.com"
QUICK = "xgboost.enabled=false", "registry.enabled=false", "search.Cs=[0.1, 10]"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    rows = policies("poisson").replace({"north": ADDRESS, "south": MARKUP})
    file = as_csv(rows, tmp_path_factory.mktemp("d"))
    return train(quick_config(file, *settings_for("poisson"), *QUICK, label="claims"))


def means_by_column(result):
    return contents(result, held_out(result)[result.champion])["by_column"]


def counts(seed, n, mean=0.3):
    rng = np.random.default_rng(seed)
    years, rates = rng.uniform(0.1, 2, n), mean * rng.gamma(4, 1 / 4, n)
    labels = amounts(rng.poisson(rates * years), years)
    return Scored(NumberTarget(family="poisson"), labels, rates[:, None], np.ones(n))


def test_every_place_gives_the_family_and_the_same_figures(result):
    summary, text = result.summary(), page_of(result).text
    run = mlflow.MlflowClient(tracking_uri()).get_run(result.run_id).data
    for key, value in {"family": "poisson", "exposure": "years", "chosen_by": "deviance"}.items():
        assert summary[key] == run.tags[f"lassoflow.{key}"] == value
    terminal, test = str(result.overview()), summary["test"]["linear"]
    for name in "deviance", "rmse", "mae", "r2":
        (low, high), constant = test["intervals"][name], summary["constant"][name]
        assert run.metrics[f"test/winner/{name}_low"] == low < test[name] < high
        assert run.metrics[f"test/constant/{name}"] == constant
        for shown in f"{test[name]:.4f}", f"{low:.4f} to {high:.4f}", f"{constant:z.4f}":
            assert shown in text
            assert shown in terminal
    assert not re.search("(?i)class|probab|threshold|log.loss", f"{text}{terminal}{[*run.metrics]}")
    assert "years" not in result.unused_columns


def test_the_constant_is_the_training_rows_mean(result):
    learned, tested = map(result.data.store.labels, ["train", "test"])
    mean = np.full(len(tested), learned["value"].sum() / learned["exposure"].sum())
    rates, years = tested["value"] / tested["exposure"], tested["exposure"]
    expected = mean_poisson_deviance(rates, mean, sample_weight=years)
    assert result.constant["deviance"] == pytest.approx(expected)


def test_the_views_charts_and_figures_are_logged(result):
    client = mlflow.MlflowClient(tracking_uri())
    run = client.get_run(result.run_id)
    saved = client.get_experiment(run.info.experiment_id).tags[names.NUMBER_VIEW]
    view = json.loads(json.loads(saved)["state"])
    keys = {chart["metricKey"] for chart in view["compareRunCharts"]}
    keys |= set(re.findall("metrics.`(.*?)`", " ".join(view["selectedColumns"])))
    assert {"by_nnz/deviance", "test/winner/rmse"} < keys < run.data.metrics.keys()


def test_categories_are_masked_as_their_features_are_and_stay_text(result):
    page, model = page_of(result), result.selection.model()
    (name,) = (name for name in model.feature_names if "masked" in name)
    shown = {group.name for group in means_by_column(result)["region"].groups}
    assert shown == {name.removeprefix("region="), MARKUP, "east", "west"}
    assert ADDRESS not in result.report.read_text(encoding="utf-8")
    assert "script" not in page.tags
    assert "logarithm of expected 'claims' for one unit of 'years'" in page.text


def test_under_folds_each_mean_is_that_of_the_files_rows(tmp_path):
    rows = policies("gaussian", 200).assign(value=lambda rows: rows["value"] * 1e9)
    settings = *settings_for("gaussian"), *QUICK[2:], "split.folds=3", "split.repeats=1"
    result = select(default_config(as_csv(rows, tmp_path), *settings, label="value"))
    groups = means_by_column(result)["region"].groups
    expected = rows.groupby("region")["value"].mean().to_dict()
    assert {group.name: group.observed for group in groups} == pytest.approx(expected)
    assert all(group.predicted == pytest.approx(group.observed, rel=0.03) for group in groups)
    path = plots.weight_paths(result.curve, 1, result.data.target.units.margin)
    largest = np.abs(result.selection.model().weights).max()
    assert np.abs(path.values).max() == pytest.approx(largest, rel=0.2)
    assert "score is the expected 'value'" in page_of(result).text


def test_without_a_test_split_select_shows_the_validation_rows(result):
    selected = replace(result, comparison=None)
    groups, labels = means_by_column(selected)["age"].groups, result.data.store.labels
    rate = labels("validation")["value"].sum() / labels("validation")["exposure"].sum()
    assert sum(group.share * group.observed for group in groups) == pytest.approx(rate)
    assert "The validation rows, in the order" in Page(render_report(selected, "select")).text


def test_deciles_hold_equal_exposure_and_keep_ties_together():
    rows = counts(0, 5000)
    rows.labels["exposure"] *= rows.predictions[:, 0]  # so that equal rows would not do
    groups = Means.of(rows, by_prediction(rows)).groups
    assert [group.share for group in groups] == pytest.approx([0.1] * 10, abs=1e-3)
    assert np.all(np.diff([group.predicted for group in groups]) > 0)
    assert by_prediction(rows.constant([1.0])).names == ["1"]


@pytest.mark.parametrize("mean", [0.02, 1])
def test_a_groups_interval_holds_the_true_rate_even_if_claims_are_few(mean):
    tenths = Grouping("", np.arange(1000) // 100, [""] * 10)
    groups = [g for seed in range(40) for g in Means.of(counts(seed, 1000, mean), tenths).groups]
    low, high = np.array([group.interval for group in groups]).T
    assert low.min() >= 0
    assert 0.92 <= np.mean((low <= mean) & (mean <= high)) <= 0.995


@pytest.mark.parametrize(
    ("reader", "values", "expected"),
    [
        (NumberColumn(name="x"), [*range(60)], {"up to 19": 20, "20 to 39": 20, "40 and up": 20}),
        (
            NumberColumn(name="x", special=(-999,)),
            [0, 0, 1, -999, None] * 12,
            {"0": 24, "1": 12, "-999 (special)": 12, "(missing)": 12},
        ),
        (NumberColumn(name="x"), [1, 5550104477] * 30, {"1": 30, "3000000000 and up": 30}),
        (
            Field(column="x"),
            ["a"] * 50 + [None] * 7 + [*"bcd"],
            {"a": 50, "(missing)": 7, "(3 more)": 3},
        ),
    ],
)
def test_a_columns_groups_are_named_for_people(reader, values, expected):
    found = by_column(reader, Cells(pa.table({"x": values})), counts(0, 60), mask=True)
    assert dict(zip(found.names, np.bincount(found.codes), strict=True)) == expected


def test_a_figure_of_any_size_is_short_and_keeps_three_digits():
    for figure in np.outer([1.23456, -9.99999], 10.0 ** np.arange(-200, 201)).ravel():
        assert len(text := as_text(figure)) <= 14
        assert float(text.replace(",", "")) == pytest.approx(figure, rel=5e-3, abs=0)
