import json
import re
from dataclasses import replace
from pathlib import Path

import matplotlib
import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score

from lassoflow.configs import load_config
from lassoflow.core.home import tracking_uri
from lassoflow.datasets.features.categories import Field
from lassoflow.datasets.features.rules import Check, Rule
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.flows.pipeline import select, train
from lassoflow.models import load_model
from lassoflow.models.effects.style import styled
from lassoflow.models.folder import write_model
from lassoflow.tracking.report.classes import confusions, diagnostics
from lassoflow.tracking.report.deciles import deciles
from lassoflow.tracking.report.groups import by_rate
from lassoflow.tracking.report.means import Means
from lassoflow.tracking.report.page import render_report
from lassoflow.tracking.report.plots import weight_paths
from lassoflow.training.curve import Scored
from lassoflow.training.discovery.discover import Discovery
from lassoflow.training.importance import ColumnUse
from support.pages import MARKUP, Page, page_of
from support.pipeline import (
    additive_table,
    as_csv,
    default_config,
    pets_table,
    quick_config,
    shaped_table,
)
from support.rules import with_rules


def artifact(result, name, folder):
    client = mlflow.MlflowClient(tracking_uri())
    return Path(client.download_artifacts(result.run_id, name, str(folder))).read_bytes()


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    table = additive_table(1000).replace({"yes": "yes <b>", "black": MARKUP})
    path = as_csv(table, tmp_path_factory.mktemp("d"), "<img>.csv")
    return train(quick_config(path, "choice.max_nnz=12", "online.l1=1", label="bought"))


def test_the_report_is_logged_and_needs_no_other_file(result, tmp_path):
    assert artifact(result, "report.html", tmp_path) == result.report.read_bytes()
    page = page_of(result)
    assert all(link.startswith("#") for link in page.links)
    assert page.tags.count("svg") == 8 + len(load_model(result.model).account.columns)


def test_the_account_comes_first_and_is_the_winners(result):
    account = load_model(result.model).account
    text = page_of(result).text.partition("What the model does")[2].partition("Sparsity")[0]
    ranked = "".join(rf"\s*{c.name}\s+{c.importance:.2f}" for c in account.columns)
    assert re.search(ranked, text)
    assert all(part in text for part in ["log-odds of 'yes <b>'", "missing", "green"])


def test_it_shows_the_runs_figures(result):
    text, summary = page_of(result).text, result.summary()
    assert result.run.warnings
    for expected in [
        "It predicts the column bought: the probability of yes <b>, against no.",
        "budget: 12 features",
        "over budget",
        f"{summary['chosen']['gap']:.1e}",
        *(f"{figures['log_loss']:.4f}" for figures in summary["test"].values()),
        *(f"{point['auc']:.4f}" for point in summary["path"]),
        *result.run.warnings,
        *["ROC", "Precision–recall", "Calibration", "Coefficient paths", "evaluate"],
    ]:
        assert expected in text


@pytest.mark.parametrize(
    ("setting", "by", "described"),
    [
        ("split.random=true", "rows", "drawn at random"),
        ("split.time=noise", "time", "that came after those"),
        ("split.group=shop", "groups", "whose values of 'shop' the model had not"),
        ("data.test={}", "files", "the saved model on 300 rows of data.test"),
    ],
)
def test_the_report_and_the_run_say_how_the_rows_were_split(tmp_path, setting, by, described):
    aside = as_csv(additive_table(300, seed=1), tmp_path, "aside.csv")
    settings = setting.format(aside), "search.Cs=1", "xgboost.enabled=false", "registry.enabled=no"
    result = train(quick_config(as_csv(additive_table(1200), tmp_path), *settings, label="0"))
    tags = mlflow.MlflowClient(tracking_uri()).get_run(result.run_id).data.tags
    assert tags["lassoflow.split"] == by
    for text in page_of(result).text, tags["mlflow.note.content"]:
        assert str(result.data.ingested.division) in text
        assert described in text
        assert ("The saved model then learned from all 1,200 rows." in text) == (by != "files")


def test_small_counts_and_figures_read_well(result):
    columns = [ColumnUse(column="size", features=1, loss=-1e-9, error=1e-9)]
    selection = replace(result.selection, nnz=1, columns=columns)
    text = Page(render_report(replace(result, selection=selection), "small")).text
    assert "size10.00000.0000" in text
    assert "feature kept" in text
    assert f"has {result.curve.chosen.nnz} features on the curve, and 1 once it is" in text


def test_users_text_stays_text(result):
    page = page_of(result)
    assert not {"script", "b", "img"} & set(page.tags)
    assert all(text in page.text for text in ["</table><", "yes <b>", "<img>.csv"])


def test_the_saved_models_rules_are_shown_whole_and_as_text(result, tmp_path):
    model = result.selection.model()
    values = MARKUP, "x" * 150, "y" * 150
    rule = Rule(checks=[Check(field=Field(column="colour"), value=v, negated=True) for v in values])
    featurizer, weights = with_rules(model.featurizer, [rule]), np.c_[model.weights, -9]
    write_model(replace(model, featurizer=featurizer, weights=weights), tmp_path)
    found = Discovery(families=featurizer.families)
    result = replace(result, selection=replace(result.selection, folder=tmp_path, found=found))
    linear = replace(result.evaluated["linear"], folder=tmp_path)
    shown = replace(result, evaluated={"linear": linear}, comparison=None)
    page = Page(render_report(shown, "rules"))
    assert result.rules == [rule.title]
    assert page.text.partition(rule.title)[2].split()[0] == "-9.00"
    assert "script" not in page.tags


def test_the_users_matplotlib_settings_neither_apply_nor_change(result):
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "#123456"}):
        assert "#123456" not in render_report(result, "again")
        assert matplotlib.rcParams["axes.facecolor"] == "#123456"


def test_paths_follow_the_largest_weights_at_the_choice(result):
    points, paths = result.curve.points, weight_paths(result.curve, 3)
    coefs = np.vstack([point.solution.coef.toarray() for point in points])
    chosen = coefs[points.index(result.curve.chosen)]
    np.testing.assert_array_equal(paths.values, coefs[:, np.argsort(-abs(chosen))[:3]])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_texts_telling_terms_are_shown(tmp_path, n_classes):
    words = np.array(["apple", "brick", "cloud"])[np.arange(300) % n_classes]
    texts = [f"the {word} was seen on day {k % 7} of week {k}" for k, word in enumerate(words)]
    table = pd.DataFrame({"label": np.char.upper(words), "text": texts})
    settings = "features.columns.text.kind=text", "features.columns.text.words=1", "split.folds=0"
    text = page_of(select(quick_config(as_csv(table, tmp_path), *settings, label="0"))).text
    expected = r"brick\s+\+[\d.]+\s+50.0%100.0%" if n_classes == 2 else r"CLOUDcloud"
    assert re.search(expected, text.partition("Telling terms of text")[2])


def test_many_classes_are_shown_one_by_one(tmp_path):
    result = train(quick_config(as_csv(pets_table(600), tmp_path), label="0"))
    per_class, page = result.summary()["per_class"], page_of(result)
    assert json.loads(artifact(result, "per_class.json", tmp_path)) == per_class
    assert "● fish" in page.text
    worst = confusions(result.evaluated[result.champion].test_rows)[0]
    assert f"{worst.actual}{worst.predicted}{worst.rows}{worst.share:.1%}" in page.text
    for label, figures in per_class[result.champion].items():
        assert f"{label}{figures['rows']:.0f}{figures['precision']:.4f}" in page.text


@pytest.mark.parametrize(
    ("job", "overrides", "expected"),
    [
        (select, ["search.Cs=1e-6"], "No feature was selected"),
        (train, ["split.validation=0", "split.test=0"], "too few validation rows"),
        (select, ["search.penalty=l0"], "not convex"),
    ],
)
def test_a_run_with_little_to_show_says_so(tmp_path, job, overrides, expected):
    result = job(quick_config(as_csv(additive_table(200), tmp_path), *overrides, label="0"))
    assert expected in page_of(result).text
    assert "nan" not in page_of(result).text


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_curves_agree_with_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    chances, weights = rng.dirichlet(np.ones(n_classes), 3000), rng.integers(0, 4, 3000)
    labels = (rng.random((3000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    target = ClassTarget(classes=tuple("abc"[:n_classes]))
    curves = diagnostics(Scored(target, labels, chances, weights))
    for line, oracle in zip(curves, [roc_auc_score, average_precision_score], strict=False):
        codes = [1] if n_classes == 2 else range(n_classes)
        areas = [oracle(labels == k, chances[:, k], sample_weight=weights) for k in codes]
        assert np.trapezoid(line.y, line.x) == pytest.approx(np.mean(areas), abs=2e-3)

    claimed = 1 if n_classes == 2 else chances.argmax(axis=1)
    observed, predicted = calibration_curve(
        labels == claimed, chances[np.arange(3000), claimed], n_bins=10, strategy="quantile"
    )
    groups = deciles(Scored(target, labels, chances, np.ones(3000)))["means"].groups
    np.testing.assert_allclose([g[2:4] for g in groups], np.c_[predicted, observed])


def test_the_deciles_of_rare_positives_fill_their_plot_and_give_lift():
    rng = np.random.default_rng(0)
    chances = np.sort(rng.beta(0.3, 100, 20_000))
    labels = (rng.random(20_000) < chances).astype(np.int32)
    target = ClassTarget(classes=("a", "b"))
    rows = Scored(target, labels, np.c_[1 - chances, chances], np.ones(20_000))
    with styled():
        found = deciles(rows)
    means, tenths = found["means"], labels.reshape(10, -1).sum(axis=1)
    assert means.lifts == pytest.approx(10 * tenths / labels.sum())
    assert means.caught == pytest.approx([tenths[k:].sum() / labels.sum() for k in range(10)])
    for k in 0, -1:  # one has no positive row, and one has many
        wilson = binomtest(tenths[k], 2000).proportion_ci(method="wilson")
        assert means.groups[k].interval == pytest.approx([*wilson], rel=0.01)
    ticks = [float(tick) for tick in re.findall(r">([\d.]+)%<", found["svg"])]
    assert len({*ticks}) > 3
    assert max(ticks) <= 25  # where the widest interval ends
    plotted = Means.of(rows, by_rate(rows)).groups
    assert sum(group.predicted > np.quantile(chances, 0.9) for group in plotted) >= 4
    assert min(group.share for group in plotted) * 20_000 >= 20


def test_the_most_confused_classes_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    chances, weights = rng.dirichlet(np.ones(6), 500), rng.random(500)
    rows = Scored(ClassTarget(classes=tuple("012345")), rng.integers(0, 6, 500), chances, weights)
    matrix = confusion_matrix(rows.labels, chances.argmax(axis=1), sample_weight=weights)
    worst = np.argsort(-(matrix * (1 - np.eye(6))), axis=None)[:10]
    found = confusions(rows)
    assert [6 * int(c.actual) + int(c.predicted) for c in found] == worst.tolist()
    shares = matrix / matrix.sum(axis=1, keepdims=True)
    assert [c.share for c in found] == pytest.approx(shares.ravel()[worst])
    assert confusions(replace(rows, labels=chances.argmax(axis=1))) == []


def test_what_a_run_finds_is_reported_as_text_and_can_be_pinned(tmp_path):
    table = shaped_table().rename(columns={"shop": MARKUP}).assign(empty="same")
    result = select(default_config(as_csv(table, tmp_path)))
    page, (cross,) = page_of(result), result.selection.found.crosses
    assert "script" not in page.tags
    assert "empty" in page.text.partition("Unused:")[2].splitlines()[0]
    for expected in (
        "plain L1",
        f"{MARKUP} & day",
        f"{cross.gain:.4f}",
        result.selection.fit.problem,
    ):
        assert expected in page.text
    client = mlflow.MlflowClient(tracking_uri())
    logged = client.get_metric_history(result.run_id, "by_nnz/plain_auc")
    assert {point.step for point in logged} <= {point.nnz for point in result.curve.plain}
    assert len(logged) > 5
    note = client.get_run(result.run_id).data.tags["mlflow.note.content"]
    for text in page.text, note:
        assert "first trained a teacher" in text
        assert "nearly as close to the teacher" in text
        assert "within one standard error" not in text
    assert json.loads(artifact(result, "found.json", tmp_path))["taught"]

    artifact(result, "config.yaml", tmp_path)
    pinned = select(load_config(tmp_path / "config.yaml"))
    assert pinned.summary()["crosses"] == result.summary()["crosses"] == [[MARKUP, "day"]]
    assert not pinned.selection.found.crosses
    assert pinned.curve.best.figures["auc"] == pytest.approx(result.curve.best.figures["auc"], 0.01)
