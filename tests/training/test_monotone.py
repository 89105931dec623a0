"""No pair of rows breaks a monotone constraint, even where the labels do."""

import shutil
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from scipy.optimize import lsq_linear
from scipy.special import expit

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.flows.pipeline import select_stages
from lassoflow.models import TableClassifier, export_model
from lassoflow.models.export.check import RUNNERS
from lassoflow.models.export.databases import open_database
from lassoflow.models.export.formats import standalone_source
from lassoflow.models.folder import read_model
from lassoflow.models.standalone.runtime import as_text
from lassoflow.tasks.stage import open_run
from lassoflow.training import challenge
from lassoflow.training.boosting import Grower, TreeRows
from lassoflow.training.discovery.coded import Coded
from lassoflow.training.discovery.rule_search import Goal, RuleSearch, _nearest_allowed
from lassoflow.training.settings import Settings
from support.exports import card_of, liblinear_scores, line_for
from support.pipeline import as_csv, default_config, quick_config
from support.stores import Workshop

pytestmark = pytest.mark.slow

OPTIONS = {
    "balance": {"monotone": "increasing"},
    "late": {"monotone": "increasing"},
    "score": {"monotone": "decreasing", "special": [-999]},
}
# From the lowest prediction to the highest, with values beyond training's range at both ends.
SWEEPS = {
    "balance": [
        -1e9,
        -50,
        *np.linspace(-3, -0.1, 12),
        -1e-9,
        0,
        1e-9,
        *np.linspace(0.1, 3, 12),
        1e9,
    ],
    "late": [-5, 0, 0.5, 1, 2, 3, 4, 5, 9, 97, 98, 99, 1e6],
    "score": [1e6, *range(100, -1, -10), -1, -998, -1000],
}
CASES = {
    "taught classes": ["xgboost.starts=scratch"],
    "crossed counts": [
        *("data.family=poisson", "search.penalty=elasticnet", "xgboost.starts=shrunk"),
        *("features.crosses=[[balance, region], [late, score]]", "features.columns.late.bins=4"),
    ],
}


def applicants(n, counts=False):
    """Each ordered column helps on the whole, and has stretches that go the other way."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "balance": rng.uniform(-3, 3, n).round(2) * (rng.random(n) < 0.8),
            "late": rng.choice([0, 0, 0, 1, 2, 3, 4, 5, 98], n),
            "score": np.where(rng.random(n) < 0.1, -999, rng.integers(0, 100, n)),
            "region": rng.choice(["north", "south", "west"], n),
            "age": rng.integers(18, 80, n),
        }
    )
    margins = (
        rows.balance * np.where(rows.region == "west", -0.5, 0.8)
        + np.sin(3 * rows.balance)
        - 2 * (rows.balance == 0)
        + rows.late.map({0: 0, 1: 1.5, 2: 0, 3: 2, 4: 1, 5: 2, 98: -1})
        + np.where(rows.score < 0, -3, np.cos(rows.score / 8) - rows.score / 40)
        + 2 * (rows.age > 50) * (rows.late > 2) * (rows.score < 60)
    )
    label = rng.poisson(np.exp(margins / 3)) if counts else (rng.random(n) < expit(margins)) * 1
    return rows.assign(balance=rows.balance.mask(rng.random(n) < 0.05), label=label)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    @cache
    def trained(case):
        data = as_csv(applicants(2000, "counts" in case), tmp_path_factory.mktemp("monotone"))
        settings = [f"features.columns={OPTIONS}", "xgboost.rounds=20", "compute.n_jobs=1"]
        with open_run(default_config(data, *settings, *CASES[case])) as run:
            dataset, selection = select_stages(run)
            trees = read_model(challenge.boost(run, dataset, selection).trees.folder)
            return {"linear": selection.model(), "trees": trees}

    return trained


def swept_rows():
    starts = applicants(25).drop(columns="label").to_dict("records")
    return [row | {name: float(x)} for name in SWEEPS for row in starts for x in SWEEPS[name]]


def scores(model, way, rows, folder):
    if way == "predict":
        return model.predict_proba(rows) if model.target.classes else model.predict(rows)
    if way == "sql":
        texts = {n: [as_text(row[n]) for row in rows] for n in model.description["columns"]}
        with open_database("sqlite", folder) as database:
            table = pa.table({"id": range(len(rows))} | texts)
            found = sorted(database.run(standalone_source(model, "sql", "sqlite"), table))
        return np.array([row[-2 if model.target.classes else -1] for row in found], float)
    if way == "onnx":
        export_model(model, "onnx", folder / "model.onnx")
        session = pytest.importorskip("onnxruntime").InferenceSession(folder / "model.onnx")
        return session.run(None, {"features": model.transform(rows).toarray()})[-1]
    if way == "liblinear":
        export_model(model, way, folder / "model")
        return liblinear_scores(folder / "model", model.transform(rows).astype(float))[1][1]
    if way == "csv":
        export_model(model, way, folder / "weights.csv")
        weights = pd.read_csv(folder / "weights.csv")["weight"].to_numpy()
        return np.exp(model.transform(rows) @ weights[:-1] + weights[-1])
    if way == "c" and not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    return RUNNERS[way](model, standalone_source(model, way), folder)(rows)


@pytest.mark.parametrize(
    ("case", "kind", "way"),
    [
        *product(CASES, ["linear", "trees"], ["predict", "python", "c", "sql"]),
        *product(CASES, ["linear"], ["onnx", "csv"]),
        ("taught classes", "linear", "liblinear"),
    ],
)
def test_no_pair_of_rows_breaks_the_order(models, case, kind, way, tmp_path):
    rows = swept_rows()
    found = scores(models(case)[kind], way, rows, tmp_path).reshape(len(rows), -1)[:, -1]
    ends = np.cumsum([25 * len(values) for values in SWEEPS.values()])
    for values, part in zip(SWEEPS.values(), np.split(found, ends[:-1]), strict=True):
        rises = np.diff(np.log(part.reshape(25, len(values))))
        assert rises.min() >= (-1e-6 if way == "onnx" else -1e-12)  # ONNX has single precision
        assert rises.max() > 0.05


def test_a_scorecards_points_keep_the_order(tmp_path):
    rows, settings = applicants(1000), {"features.columns": OPTIONS, "compute.n_jobs": 1}
    fitted = TableClassifier(config="scorecard", settings=settings)
    card = card_of(fitted.fit(rows.drop(columns="label"), rows.label), tmp_path, favour=1)
    for name, values in SWEEPS.items():
        lines = [line for line in card if line["column"] == name]
        points = [int(line_for(lines, value)["points"]) for value in values]
        assert points == sorted(points)
        assert points[0] < points[-1]


@pytest.mark.parametrize("case", CASES)
def test_rules_join_the_ordered_columns_and_a_given_code_stands_apart(models, case):
    linear, trees = models(case).values()
    assert linear.fit.taught == ("taught" in case)
    assert any(" & " in name and "balance" in name for name in linear.feature_names)
    assert trees.origin.constraints.monotone == {n: o["monotone"] for n, o in OPTIONS.items()}
    row = {"balance": 1, "late": 1, "region": "north", "age": 30}
    for model in linear, trees:
        coded, lowest = scores(model, "predict", [row | {"score": s} for s in (-999, 0)], None)
        assert np.ravel(coded)[-1] < np.ravel(lowest)[-1]


def test_the_search_keeps_only_weights_of_the_allowed_signs(tmp_path):
    rows, shop = applicants(3000), Workshop(tmp_path)
    families = shop.ingest(as_csv(rows, tmp_path), {"columns": OPTIONS}, label="label").families
    coded = Coded.of(families, Cells(pa.Table.from_pandas(rows)))
    labels = rows.label.to_numpy(), np.ones(len(rows)), np.zeros((len(rows), 1))
    search = RuleSearch(coded, Goal(ClassTarget(classes=("0", "1")), *labels, 1.0, 100))
    for _ in search.rounds():
        needed = [{c.sign for c in coded.rule(rule).checks} - {0} for rule in search.rules]
        taken = np.sign(search.coef[0, -len(needed) :])
        assert all(signs <= {sign} for signs, sign in zip(needed, taken, strict=True))
        assert (coded.signs * search.coef[0, 1 : -len(needed)] >= 0).all()
    assert needed.count({1}) > 3 < needed.count({-1})


def test_the_searchs_bounded_step_is_the_optimum():
    rng = np.random.default_rng(0)
    root, best, signs = rng.normal(size=(40, 20)), rng.normal(size=20), rng.integers(-1, 2, 20)
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    expected = lsq_linear(root, root @ best, bounds, method="bvls").x
    np.testing.assert_allclose(_nearest_allowed(best, root.T @ root, signs), expected, atol=1e-9)


def test_trees_keep_the_order_between_absent_and_present_features():
    rng = np.random.default_rng(0)
    X = (rng.random((1000, 12)) < 0.2).astype(np.float32)
    labels = (rng.random(1000) < expit(X @ np.tile([2, -2], 6))) * 1
    target, start = ClassTarget(classes=("0", "1")), np.zeros((1000, 1))
    rows = TreeRows(target, sp.csr_matrix(X), start, labels, np.ones(1000), np.ones(12, np.int8))
    settings = Settings.of(quick_config("rows.csv", "xgboost.max_features=10")).boost
    trees, _ = Grower(settings, 1, rows).grow("scratch", 20)
    more = np.maximum(X, rng.random(X.shape) < 0.2, dtype=np.float32)
    rises = trees.margins(sp.csr_matrix(more), start) - trees.margins(rows.features, start)
    assert rises.min() >= 0 < 1 < rises.max()


def test_trees_decline_where_they_would_store_mostly_zeros(tmp_path, monkeypatch):
    shops = np.arange(1200) % 60
    rows = pd.DataFrame({"shop": shops, "label": shops % 2, "noise": np.sin(np.arange(1200))})
    settings = "search.nonnegative=true", "features.columns.shop=categorical"
    monkeypatch.setattr(challenge, "MOST_ZEROS", 1000)
    with open_run(quick_config(as_csv(rows, tmp_path), "split.random=true", *settings)) as run:
        assert "zeros a row" in challenge.boost(run, *select_stages(run)).reason


@pytest.mark.parametrize(
    ("label", "settings", "message"),
    [("region", [], "needs two classes"), ("label", ["data.exposure=age"], "does not apply")],
)
def test_many_classes_and_the_exposure_are_refused(label, settings, message, tmp_path):
    data, ordered = as_csv(applicants(200), tmp_path), "features.columns.age.monotone=decreasing"
    refused = pytest.raises(InputError, match=rf"age\.monotone {message}")
    with open_run(quick_config(data, ordered, *settings, label=label)) as run, refused:
        select_stages(run)
