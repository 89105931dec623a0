"""Rules, found from a teacher's predictions or from the labels."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.quantities import NumberColumn, Quantity
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.flows.pipeline import train_stages
from lassoflow.solvers.evaluation.choice import choose_C
from lassoflow.solvers.evaluation.metrics import weighted_mean
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.validation import as_csr
from lassoflow.tasks.stage import open_run
from lassoflow.training.discovery.coded import Coded
from lassoflow.training.discovery.coded import Test as RuleTest
from lassoflow.training.discovery.network import NetworkRows
from lassoflow.training.discovery.rule_search import Goal, RuleSearch
from lassoflow.training.discovery.teacher import Teacher
from support.accounts import shop
from support.pipeline import as_csv, default_config
from support.rules import with_rules

pytestmark = pytest.mark.slow


def customers(n, seed=0):
    """Heavy users without voicemail leave, and so do those who often call. With the true risks."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "minutes": rng.integers(0, 100, n) * 4,
            "voicemail": rng.choice(["yes", "no"], n),
            "calls": rng.poisson(2, n),
            "noise": rng.normal(size=n).round(2),
        }
    )
    risks = expit(
        -2 + 4 * (table.minutes >= 264) * (table.voicemail == "no") + 2 * (table.calls > 3)
    )
    return table.assign(left=(rng.random(n) < risks).astype(int)), risks


def trained_on(table, folder, *settings):
    config = default_config(as_csv(table, folder), "xgboost.enabled=false", *settings, label="left")
    with open_run(config) as run:
        return train_stages(run)


def excess_loss(model):
    new, risks = customers(20_000, seed=1)
    return log_loss(new.left, model.predict_proba(new)) / log_loss(new.left, risks) - 1


def strongest(model):
    return model.feature_names[np.abs(model.weights[0]).argmax()]


@pytest.mark.parametrize(
    ("settings", "is_taught"), [((), True), (["search.class_weight=balanced"], False)]
)
def test_the_rule_behind_the_labels_is_found(settings, is_taught, tmp_path):
    model = trained_on(customers(4000)[0], tmp_path, *settings).final["linear"].model()
    assert (model.fit.taught, "teacher" in model.fit.problem) == (is_taught, is_taught)
    assert model.fit.gap <= 1e-3
    assert {"minutes ≥ 261.5 & voicemail=no", "calls ≥ 3.5"} <= {*model.feature_names}
    assert excess_loss(model) < 0.03


def test_a_rare_exception_does_not_lengthen_a_common_rule():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(0, 10, 4000), "y": rng.integers(0, 100, 4000)})
    risks = expit(3 * ((table.x >= 5) & (table.y >= 1)) - 1).to_numpy()
    families = [Quantity(column=NumberColumn(name=name)) for name in table]
    coded = Coded.of(families, Cells(pa.Table.from_pandas(table)))
    rows = np.column_stack([1 - risks, risks]), np.ones(4000), np.zeros((4000, 1))
    search = RuleSearch(coded, Goal(ClassTarget(classes=("0", "1")), *rows, 1.0, 10))
    for _ in search.rounds():
        pass
    titles = {coded.rule(rule).title.replace("<", "≥", len(rule) == 1) for rule in search.rules}
    assert titles == {"x ≥ 4.5", "x ≥ 4.5 & y < 0.5"}


def test_no_rules_are_sought_if_they_are_off(tmp_path):
    model = trained_on(customers(2000)[0], tmp_path, "discover.rules=false").final["linear"].model()
    assert not model.fit.taught
    assert not any(sign in name for name in model.feature_names for sign in "≥<≠")


@pytest.mark.parametrize("seed", [0, 9])
def test_a_budget_holds_and_keeps_the_best_terms(seed, tmp_path):
    table = customers(4000, seed)[0]
    model = trained_on(table, tmp_path, "choice.max_nnz=2").final["linear"].model()
    assert model.nnz == 2
    assert excess_loss(model) < 0.03


def test_tiny_weights_few_groups_and_no_validation_rows_do_no_harm(tmp_path):
    table = customers(6000)[0].assign(share=1e-4, region=np.arange(6000) % 3)
    model = trained_on(table, tmp_path, "data.weight=share", "split.group=region", "refit=false")
    assert model.selection.fit.taught
    assert excess_loss(model.selection.model()) < 0.03


def test_small_data_gets_rules_and_no_fold_uses_anothers(tmp_path):
    trained = trained_on(customers(500)[0], tmp_path, "split.repeats=1")
    model, lessons = trained.final["linear"].model(), trained.data.lessons.course.lessons
    assert strongest(model).endswith("& voicemail=no")
    assert len(lessons) == 1 + trained.data.scheme.count
    every, conditions = (
        [lesson.found for lesson in lessons],
        trained.data.store.featurizer.conditions,
    )
    for own, fit in zip(every, trained.selection.candidate.fits, strict=True):
        assert set().union(*every) - own
        assert {*conditions(fit.support)} & set().union(*every) <= own
    new = customers(20_000, seed=1)[0]
    low, high = trained.tested["linear"].test.intervals["log_loss"]
    assert low < log_loss(new.left, model.predict_proba(new)) < high


def slanted(n, seed=0):
    """A slanted, curved border, which many small trees follow better than a few rules."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)).round(3), columns=[*"xyz"])
    risks = expit(4 * (table.x + table.y * table.z))
    return table.assign(left=(rng.random(n) < risks).astype(int))


def test_trees_learn_from_the_teacher_who_shows_their_lead(tmp_path):
    settings = "xgboost.enabled=true", "xgboost.starts=shrunk", "xgboost.rounds=60"
    trained = trained_on(slanted(2500), tmp_path, *settings, "choice.max_nnz=10", "refit=false")
    assert trained.comparison.winner == "xgboost"
    new = slanted(20_000, seed=1)
    linear, trees = (
        log_loss(new.left, m.model().predict_proba(new)) for m in trained.final.values()
    )
    assert trees < 0.99 * linear


def test_a_sharpened_teacher_follows_single_rows_where_neighbours_share_their_labels():
    rng, target = np.random.default_rng(0), ClassTarget(classes=("0", "1"))
    spots = rng.integers(150, size=1500)
    X = rng.random((150, 3))[spots] + rng.normal(0, 0.004, (1500, 3))
    labels = rng.integers(2, size=150, dtype=np.int32)[spots]
    families = [Quantity(column=NumberColumn(name=name)) for name in "xyz"]
    coded = Coded.of(families, Cells(pa.table([*X.T], names=[*"xyz"])), n_known=400)
    teacher = Teacher(target, coded, labels[:400], np.ones(400), np.arange(400), seed=0)
    taught = teacher.teach(as_csr(X), None, SolverSettings(), n_jobs=1)
    both = taught.margins, teacher.sharpened(taught.margins, taught.unseen)
    plain, sharp = (log_loss(labels[400:], expit(margins[400:, 0])) for margins in both)
    assert sharp < 0.8 * plain


def test_trees_get_the_numbers_of_a_rule_unless_their_edges_were_given():
    cells = Cells(pa.table({"x": np.arange(99.0), "y": np.arange(99.0), "z": np.arange(99.0)}))
    x, y = (Quantity(column=NumberColumn(name=name)) for name in "xy")
    z = Quantity(column=NumberColumn(name="z", edges=(5.0,)), has_given_edges=True)
    coded, tests = Coded.of([x, y, z], cells), [RuleTest(at, False, False, 1) for at in range(3)]
    rules = [coded.rule((tests[0], tests[1])), coded.rule((tests[0], tests[2]))]
    model, _ = shop()
    names = with_rules(model.featurizer.select([]), rules).for_trees().names()
    assert names == ["x", "x=(missing)", "y", "y=(missing)", rules[1].title]


def test_the_teacher_learns_nothing_from_the_rows_that_it_only_scores():
    table, target = slanted(600), ClassTarget(classes=("0", "1"))
    families = [Quantity(column=NumberColumn(name=name)) for name in "xyz"]
    margins = []
    for others in table[400:], 5 * table[400:]:
        rows = pd.concat([table[:400], others])[[*"xyz"]]
        coded = Coded.of(families, Cells(pa.Table.from_pandas(rows)), n_known=400)
        known = table.left[:400].to_numpy(np.int32), np.ones(400), np.arange(400)
        teacher = Teacher(target, coded, *known, seed=0)
        taught = teacher.teach(as_csr(rows.to_numpy()), None, SolverSettings(), n_jobs=1)
        margins.append(teacher.sharpened(taught.margins, taught.unseen))
    assert np.array_equal(margins[0][:400], margins[1][:400])
    assert log_loss(table.left[400:], expit(margins[0][400:, 0])) < 0.5


def test_the_network_helps_on_a_slanted_border_and_a_useless_one_is_left_out(monkeypatch):
    table, target = slanted(6000), ClassTarget(classes=("0", "1"))
    rows, families = table[[*"xyz"]], [Quantity(column=NumberColumn(name=name)) for name in "xyz"]
    coded = Coded.of(families, Cells(pa.Table.from_pandas(rows)), n_known=1000)
    known = table.left[:1000].to_numpy(np.int32), np.ones(1000), np.arange(1000)

    def predictions():
        teacher = Teacher(target, coded, *known, seed=0)
        taught = teacher.teach(as_csr(rows.to_numpy()), None, SolverSettings(), n_jobs=1)
        return expit(taught.margins[1000:, 0])

    def with_noise_for_a_network(seed):
        noise = np.random.default_rng(seed).normal(0, 0.01, (5, 6000, 1))
        monkeypatch.setattr(NetworkRows, "fold_margins", lambda *_: [*noise])
        return predictions()

    own, without, again = predictions(), with_noise_for_a_network(1), with_noise_for_a_network(2)
    assert np.array_equal(without, again)
    assert log_loss(table.left[1000:], own) < 0.98 * log_loss(table.left[1000:], without)


def test_shuffled_labels_get_no_teacher_and_a_small_model(tmp_path):
    table = customers(3000)[0]
    table["left"] = np.random.default_rng(0).permutation(table.left)
    trained = trained_on(table, tmp_path)
    assert trained.data.lessons is None
    assert trained.selection.nnz <= 2


@pytest.mark.parametrize("n_classes", [2, 5])
def test_plain_rows_keep_each_classes_total_and_each_rows_likely_classes(n_classes):
    rng = np.random.default_rng(0)
    soft, weights = rng.dirichlet(np.full(n_classes, 0.1), 2000), np.ones(2000)
    target = ClassTarget(classes=tuple("abcde"[:n_classes]))
    rows, codes, shares = target.plain_rows(soft, weights)
    np.add.at(rebuilt := np.zeros_like(soft), (rows, codes), shares)
    assert len(rows) < 0.8 * soft.size
    assert np.abs(rebuilt - soft).max() <= 0.02
    assert np.abs((rebuilt - soft).cumsum(axis=0)).max() <= 0.0101


def test_the_bounded_choice_gives_up_at_most_two_percent():
    noise = np.random.default_rng(0).normal(size=(4, 50))
    losses = [1.1, 1.05, 1.01, 1.0] + 4 * (noise - noise.mean(axis=1)[:, None]).T
    estimates = [weighted_mean(loss, np.ones(50), higher_is_better=False) for loss in losses.T]

    def chosen(sizes, rule):
        return choose_C(range(4), sizes, estimates, rule=rule).index

    assert chosen([5, 10, 20, 40], "one_standard_error") == 0
    assert chosen([5, 10, 20, 40], "bounded") == 2
    assert chosen([0, 10, 20, 40], "bounded") == 0


@pytest.mark.parametrize("settings", [(), ["search.class_weight=balanced"]])
def test_an_additive_model_has_only_steps_and_levels(settings, tmp_path):
    additive = "features.scaled=false", "discover.max_tests=1", "refit=false", *settings
    edges = "features.columns.minutes.edges=[100, 200, 300]"
    model = trained_on(customers(1500)[0], tmp_path, edges, *additive).final["linear"].model()
    tests = [test for (test,) in model.featurizer.conditions()]
    assert {test.test for test in tests} == {"at_least", "equals"}
    assert {300} <= {test.value for test in tests if test.column == "minutes"} <= {100, 200, 300}
    assert "calls ≥ 3.5" in model.feature_names
