import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import log_loss, roc_auc_score

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers import limits
from lassoflow.models import load_model
from lassoflow.models.folder import save_model
from lassoflow.solvers import FTRLClassifier, LazySGDClassifier
from lassoflow.training.online.learner import MOST_EVENTS
from support.online import COLOURS, Updated, clicks, saved_learner
from support.pipeline import as_csv
from support.reading import source_of


def write(table, form, folder):
    """The table in one input format: its path, and the name that the colour black gets."""
    path, y = folder / f"rows.{form}", (table["label"] == "yes").to_numpy(int)
    X = sp.csr_matrix(pd.get_dummies(table[["colour", "shop"]]).to_numpy(float))
    if form == "csv":
        table.to_csv(path, index=False)
    elif form == "parquet":
        table.to_parquet(path)
    elif form == "jsonl":
        table.to_json(path, orient="records", lines=True)
    elif form == "svm":
        dump_svmlight_file(X, y, str(path), zero_based=False)
    elif form == "npz":
        sp.save_npz(path, X)
        np.save(folder / "rows.labels.npy", y)
    elif form == "vw":
        path.write_text(
            "".join(f"{r.label} |c {r.colour} |s {r.shop}\n" for r in table.itertuples())
        )
        path.write_text(path.read_text().replace("yes |", "1 |").replace("no |", "-1 |"))
    return path, {"svm": "1", "npz": "0", "vw": "c^black"}.get(form, "colour=black")


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl", "svm", "npz", "vw"])
def test_every_format_gives_a_model_with_readable_names(inbox, model, form):
    table = clicks(1500)
    path, black = write(table, form, inbox)
    assert Updated(inbox, model).rows == 1500
    assert Updated(inbox, model).rows == 0
    loaded = load_model(model)
    assert roc_auc_score(table["label"], loaded.predict_proba(path)[:, 1]) > 0.85
    assert loaded.feature_names[loaded.weights.argmax()] == black
    assert not any(name.startswith("bucket") for name in loaded.feature_names)


def test_each_raw_file_counts_once(inbox, model):
    def deliver(numbers):
        for k in numbers:
            folder, text = ("spam", "free prize") if k % 2 else ("ham", "see you soon")
            (inbox / folder).mkdir(exist_ok=True)
            (inbox / folder / f"{k}.txt").write_text(f"{text} {k}")
        return Updated(inbox, model)

    assert deliver(range(80)).rows == 80
    fed = deliver([81, 83])
    assert (fed.rows, fed.known) == (2, 80)
    assert list(fed.model.predict({"content": [b"a free prize", b"see you"]})) == ["spam", "ham"]


@pytest.mark.parametrize(
    ("settings", "peer"),
    [
        (["online.l1=[0.5, 4]", "online.alpha=0.3"], lambda l1: FTRLClassifier(l1=l1, alpha=0.3)),
        (
            ["online.learner=fobos", "online.l1=[1e-3, 1e-2]", "online.eta0=0.05"],
            lambda l1: LazySGDClassifier(method="fobos", l1=l1, eta0=0.05),
        ),
    ],
)
def test_lanes_are_the_estimators_and_rows_are_scored_before_they_are_learned(
    inbox, model, settings, peer
):
    table = clicks(150).assign(weight=np.arange(150) % 3 + 1.0)
    path = as_csv(table, inbox)
    fed = Updated(path, model, "data.weight=weight", "online.window=100", *settings)
    X = fed.learner.namer.featurizer.transform(next(source_of(path).batches()))
    y, weights = (table["label"] == "yes").to_numpy(int), table["weight"].to_numpy()
    for k, lane in enumerate(fed.published.curve.points):
        estimator = peer(lane.strength).partial_fit(X[:50], y[:50], sample_weight=weights[:50])
        before = []
        for i in range(50, 150):
            before.append(estimator.predict_proba(X[i])[0, 1])
            estimator.partial_fit(X[i], y[[i]], sample_weight=weights[[i]])
        expected = log_loss(y[50:], before, sample_weight=weights[50:])
        assert lane.figures["log_loss"] == pytest.approx(expected)
        assert lane.nnz == np.count_nonzero(estimator.coef_)
        if k == fed.published.lane:
            np.testing.assert_allclose(fed.model.predict_proba(path), estimator.predict_proba(X))


def test_budgets_choose_among_lanes_without_learning_again(inbox, model):
    as_csv(clicks(2000), inbox)
    sparse, dense = Updated(inbox, model, "online.l1=[0.1, 100]").published.curve.points
    assert 0 < sparse.nnz < dense.nnz == load_model(model).nnz
    Updated(inbox, model, f"choice.max_nnz={sparse.nnz}", "threshold.value=0.3")
    assert (load_model(model).nnz, load_model(model).threshold) == (sparse.nnz, 0.3)
    assert "no lane fits" in Updated(inbox, model, "choice.max_nnz=0").warnings


@pytest.mark.parametrize(
    "setting",
    [
        "online.learner=sgd",
        "online.l1=7",
        "features.hashing=10",
        "data.label=colour",
        "data.positive=no",
        "data.weight=page",
    ],
)
def test_settings_that_the_state_cannot_follow_are_refused(inbox, model, setting):
    as_csv(clicks(), inbox)
    Updated(inbox, model)
    with pytest.raises(InputError, match="cannot change"):
        Updated(inbox, model, setting)


def test_rates_may_change_and_are_remembered(inbox, model):
    as_csv(clicks(), inbox)
    Updated(inbox, model, "online.beta=2", label="label")
    Updated(inbox, model, "online.alpha=0.5", label="0")
    settings = Updated(inbox, model).learner.lanes.states[0].settings
    assert (settings.alpha, settings.beta) == (0.5, 2)


def test_classes_come_from_the_first_rows_or_the_settings(inbox, model):
    table = clicks()
    as_csv(table[table["label"] == "no"], inbox, "a.csv")
    with pytest.raises(InputError, match=r"online\.classes"):
        Updated(inbox, model)
    assert list(Updated(inbox, model, "online.classes=[no, yes]").model.classes) == [
        "no",
        "yes",
    ]
    as_csv(table[table["label"] == "yes"], inbox, "b.csv")
    assert Updated(inbox, model.with_name("both")).rows == 400
    with pytest.raises(InputError, match="two classes"):
        Updated(inbox, model.with_name("colours"), label="colour")
    fed = Updated(inbox, model.with_name("red"), "data.positive=red", label="colour")
    assert list(fed.model.classes) == ["not red", "red"]


def test_rows_sorted_by_label_are_shuffled(inbox, model, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_BYTES", 8192)
    as_csv(clicks(2000).sort_values("label"), inbox)
    test = clicks(2000, seed=1)
    mixed = Updated(inbox, model)
    in_order = Updated(inbox, model.with_name("in order"), "online.shuffle_sorted=false")
    losses = [log_loss(test["label"], f.model.predict_proba(test)) for f in (mixed, in_order)]
    assert losses[0] < 0.5 < losses[1]
    assert "sorted by label" in mixed.warnings
    np.testing.assert_equal(mixed.learner.all_marks(), in_order.learner.all_marks())


def test_a_shuffled_file_may_change_a_columns_type_and_keeps_its_weights(inbox, model, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_BYTES", 8192)
    table = clicks(1000).sort_values("label").assign(weight=np.arange(1000) % 3 + 1.0)
    table["shop"] = [k % 7 if k < 500 else f"s{k % 7}" for k in range(1000)]
    rows = table.to_dict("records")
    for row in rows[700:]:
        del row["page"]
    (inbox / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    fed = Updated(inbox, model, "data.weight=weight", "features.columns.shop=categorical")
    assert "sorted by label" in fed.warnings
    labels, weights = fed.learner.window().T[:2]
    assert len(labels) == 1000
    assert labels @ weights == table["weight"][table["label"] == "yes"].sum()


def test_traces_go_on_across_updates_and_stay_small(inbox, model):
    table = clicks(12_000)
    as_csv(table[:500], inbox, "a.csv")
    fed = Updated(inbox, model, "online.trace=[colour=black, colour=pink]")
    assert "'colour=pink'" in fed.warnings
    black = np.flatnonzero(table["colour"] == "black") + 1
    np.testing.assert_equal(fed.learner.trace.steps, black[black <= 500])
    as_csv(table[500:], inbox, "b.csv")
    fed, trace = Updated(inbox, model), saved_learner(model).trace
    assert list(trace.steps[[0, -1]]) == list(black[[0, -1]])
    assert MOST_EVENTS / 4 < len(trace.steps) <= MOST_EVENTS < len(black)
    weight = fed.model.weights[0, fed.model.feature_names.index("colour=black")]
    assert trace.w[-1, fed.published.lane] == weight == pytest.approx(COLOURS["black"], abs=0.6)
    with pytest.raises(InputError, match="ftrl"):
        Updated(inbox, model.with_name("lazy"), "online.learner=sgd", "online.trace=colour=red")


def test_a_lost_model_is_published_again_but_a_foreign_one_is_never_replaced(inbox, model):
    as_csv(clicks(), inbox)
    weights = Updated(inbox, model).model.weights
    (model / "weights.npy").write_bytes(b"")
    Updated(inbox, model)
    np.testing.assert_equal(load_model(model).weights, weights)
    save_model(Updated(inbox, model.with_name("other"), "data.positive=no").model, model)
    with pytest.raises(InputError, match="another model"):
        Updated(inbox, model)


def test_a_damaged_state_is_refused(inbox, model):
    as_csv(clicks(), inbox)
    Updated(inbox, model)
    arrays = next(model.glob("online/state-*/arrays.npz"))
    arrays.write_bytes(arrays.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        Updated(inbox, model)
