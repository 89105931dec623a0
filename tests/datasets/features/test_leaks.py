import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris, make_blobs

from lassoflow.configs.features import FeaturesConfig
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.leaks import Labels
from lassoflow.datasets.features.stream import StreamFeaturizer
from lassoflow.datasets.sampling import Sample
from lassoflow.training.online.learner import FeatureNamer
from support.shared_data import shared_path
from support.stores import NO_SPLIT, matrix_of

N = 900
RANDOM = np.random.default_rng(0)
LABELS, DRAWS = RANDOM.integers(2, size=N), RANDOM.random(N)
HONEST = (LABELS + RANDOM.normal(size=N)).round(3)
WORDS = np.array([f"w{letter}{other}" for letter in "abcdefgh" for other in "abcdefgh"])


def outcome(shop, cells, labels=LABELS, features=None, **others):
    table = {"label": labels, "c": cells, "x": HONEST[: len(labels)], **others}
    ingested = shop.ingest(table, features, NO_SPLIT)
    said = " ".join(warning for warning in ingested.warnings if "'c' gives the label" in warning)
    is_used = any("c" in family.inputs for family in ingested.families)
    assert is_used == ("left out" not in said)
    return "left out" if not is_used else "named" if said else "used"


def filled(rows):
    return np.where(rows, (1 + DRAWS).round(4).astype(str), "")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (np.array(["n", "y"])[LABELS], "left out"),
        (LABELS + DRAWS, "left out"),
        (LABELS * (DRAWS - 0.5), "left out"),
        (np.where(LABELS, np.arange(N).astype(str).astype(object) + "r", "none"), "left out"),
        (np.where(LABELS, "it was sent back by the buyer", ""), "left out"),
        (filled(LABELS & (DRAWS < 0.9)), "left out"),
        (filled(LABELS & (DRAWS < 0.7)), "named"),
        (LABELS * (DRAWS < 0.7) * DRAWS, "named"),
        (np.array(["n", "y"])[LABELS ^ (DRAWS < 0.015)], "named"),
        (np.array(["n", "y"])[LABELS ^ (DRAWS < 0.1)], "used"),
        (filled(LABELS & (DRAWS < 0.2)), "used"),
        (LABELS + 3 * DRAWS, "used"),
    ],
)
def test_a_column_is_left_out_or_named_by_how_much_it_tells(shop, cells, expected):
    assert outcome(shop, cells) == expected


def test_among_many_classes(shop):
    grades = np.digitize(DRAWS, [0.2, 0.5, 0.9])
    assert outcome(shop, DRAWS, grades) == "left out"
    assert outcome(shop, filled(grades == 1), grades) == "left out"


def test_a_condition_that_a_rare_class_must_meet_is_no_sure_leak(shop):
    draws = DRAWS[::-1]
    assert outcome(shop, filled(draws < 0.15), 1 * (draws < 0.05)) == "named"


@pytest.mark.parametrize(
    "features", [{"columns": {"c": "numeric"}}, {"crosses": [["c", "x"]]}, {"keep_leaks": True}]
)
def test_a_leak_that_is_asked_for_stays(shop, features):
    assert outcome(shop, LABELS, features=features) == "named"


def test_easy_data_keeps_its_columns(shop):
    points, labels = make_blobs(N, centers=[[0, 0], [9, 9]], random_state=0)
    assert outcome(shop, points[:, 0], labels, d=points[:, 1]) == "named"
    assert outcome(shop, points[:, 0], labels, d=2 * points[:, 0]) == "left out"
    iris = load_iris()
    assert outcome(shop, iris.data[:, 2], 1 * (iris.target == 0)) == "named"
    assert outcome(shop, LABELS, x=[f"id{row}" for row in range(N)]) == "named"


def test_copies_do_not_make_a_number_a_leak(shop):
    assert outcome(shop, DRAWS[:90].repeat(10), LABELS[:90].repeat(10)) == "used"


def notes(endings):
    return [" ".join([*RANDOM.choice(WORDS, 6), ending]).strip() for ending in endings]


@pytest.mark.parametrize("features", [{}, {"hashing": 8}])
@pytest.mark.parametrize("telling", ["paid", "it was paid waa"])
def test_a_word_is_left_out_with_every_phrase_that_holds_it(shop, features, telling):
    table = {"label": LABELS, "note": notes(np.where(LABELS, telling, ""))}
    ingested = shop.ingest(table, features, NO_SPLIT)
    (warning,) = ingested.warnings
    assert "note:paid" in warning
    assert "left out" in warning
    store = shop.build(ingested)
    assert not {*" ".join(store.featurizer.names()).replace(":", " ").split()} & {*telling.split()}
    matrix = matrix_of(store, "train").toarray()
    assert abs(matrix[LABELS == 1].mean(axis=0) - matrix[LABELS == 0].mean(axis=0)).max() < 0.15
    assert store.n_features > 60


def test_a_word_stays_if_its_column_is_named_or_it_only_nearly_tells(shop):
    for rows, features in (LABELS, {"columns": {"note": "text"}}), (LABELS & (DRAWS < 0.7), {}):
        table = {"label": LABELS, "note": notes(np.where(rows, "paid", ""))}
        ingested = shop.ingest(table, features, NO_SPLIT)
        assert "'note:paid' gives the label away" in ingested.warnings[0]
        assert "note:paid" in shop.build(ingested).featurizer.names()


def test_a_language_keeps_its_commonest_word(shop):
    shares = (zipf := 1 / np.arange(1, 33)) / zipf.sum()
    texts = [" ".join(RANDOM.choice(WORDS[label::2], 40, p=shares)) for label in LABELS]
    ingested = shop.ingest({"label": LABELS, "text": texts}, split=NO_SPLIT)
    assert not ingested.warnings
    assert "text:waa" in shop.build(ingested).featurizer.names()


@pytest.mark.parametrize("values", [LABELS, 1 + LABELS, LABELS + DRAWS - 1])
def test_a_sparse_feature_is_left_out(shop, values):
    rows = zip(LABELS, HONEST, values, strict=True)
    path = shop.file("".join(f"{y} 1:{x} 2:1 7:{value}\n" for y, x, value in rows), ".svm")
    ingested = shop.ingest(path)
    assert "feature '7' gives the label away" in ingested.warnings[0]
    assert shop.build(ingested).featurizer.names() == ["1", "2"]
    assert "7" in shop.store(path, {"keep_leaks": True}).featurizer.names()


def test_a_tag_is_left_out(shop):
    tags = [str([str(RANDOM.choice(WORDS)), *["refunded"] * label]) for label in LABELS]
    names = shop.store({"label": LABELS, "tags": tags}).featurizer.names()
    assert sorted(names) == [f"tags={word}" for word in WORDS]


def test_a_stream_learns_from_no_leak():
    starts = notes([""] * N)

    def learned(labels):
        texts = [start + " paid" * label for start, label in zip(starts, labels, strict=True)]
        return pa.table({"note": texts, "copy": labels, "x": HONEST})

    warnings = []
    stream = StreamFeaturizer.for_rows(learned(LABELS), FeaturesConfig(), warnings.append, LABELS)
    assert len(warnings) == 2
    ours, others = (FeatureNamer(stream).transform(learned(y))[0] for y in (LABELS, 1 - LABELS))
    assert ours.nnz
    assert not (ours != others).nnz


def test_a_mushroom_keeps_its_odour(shop):
    ingested = shop.ingest(shared_path("agaricus/agaricus.txt.train.gz"))
    assert not ingested.families[0].left_out


@given(st.integers(0, 999), st.sampled_from([2, 5, 500]), st.sampled_from([0, 0.02, 0.1]))
def test_the_quick_test_clears_no_number_that_leaks(seed, n_values, noise):
    random = np.random.default_rng(seed)
    values = random.integers(n_values, size=600).astype(float)
    codes = (values % 2 if seed % 2 else values >= n_values // 2).astype(np.int32)
    codes ^= random.random(600) < noise
    labels = Labels(Sample(Cells(pa.table({"c": values})), codes, 0 * codes, np.ones(600)))
    slowly = labels.by_cuts(values) or labels.by_value(values, are_names=False)
    assert bool(labels.by_numbers(values[None])) == bool(slowly)
