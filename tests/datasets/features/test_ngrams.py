from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from lassoflow.datasets.store import vocabulary
from support.shared_data import shared_path
from support.stores import alternating, matrix_of, named_rows, same_matrix

WORDS = ["red", "Green", "blue", "naïve", "ЁЖ", "x", "42", *(f"w{i}" for i in range(60))]


def documents(n_rows=600):
    random = np.random.default_rng(0)
    return [" ".join(random.choice(WORDS, random.integers(1, 15))) for _ in range(n_rows)]


def text_store(shop, texts, hashing=None, **options):
    table = {"label": alternating(len(texts)), "t": texts}
    return shop.store(table, {"columns": {"t": {"kind": "text", **options}}, "hashing": hashing})


def assert_equals_peer(store, peer, texts, spelling):
    expected = peer.fit_transform(texts)
    names = [spelling.format(term) for term in peer.get_feature_names_out()]
    columns = {name: column for column, name in enumerate(store.featurizer.names())}
    assert sorted(columns) == sorted(names)
    ours = matrix_of(store, "train", [columns[name] for name in names])
    np.testing.assert_allclose(ours.toarray(), expected.toarray(), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({}, CountVectorizer(binary=True)),
        ({"weighting": "count"}, CountVectorizer()),
        ({"lowercase": False}, CountVectorizer(binary=True, lowercase=False)),
        ({"weighting": "tfidf"}, TfidfVectorizer(norm=None)),
        ({"weighting": "tfidf", "normalize": True}, TfidfVectorizer()),
    ],
)
def test_words_equal_scikit_learns(shop, small_parts, options, peer):
    texts = documents()
    store = text_store(shop, texts, **options)
    assert len(store.blocks["train"]) > 2
    peer.set_params(ngram_range=(1, 2), min_df=2, token_pattern=r"\w+")
    assert_equals_peer(store, peer, texts, "t:{}")


def test_characters_equal_scikit_learns(shop):
    texts = [text.replace(" ", "  ", 1) for text in documents(100)]
    store = text_store(shop, texts, words=0, chars=[2, 4], weighting="count", min_count=1)
    assert_equals_peer(
        store, CountVectorizer(analyzer="char", ngram_range=(2, 4)), texts, "t.chars[{}]"
    )


def test_how_words_are_cut(shop):
    store = text_store(shop, ["Don’t—'stop' a_b, £5 日本語😀", "-"], words=1, min_count=1)
    expected = ["don't", "stop", "a_b", "£", "5", "日", "本", "語", "😀"]
    assert sorted(store.featurizer.names()) == sorted(f"t:{word}" for word in expected)


def test_a_selection_keeps_the_row_lengths_of_the_whole_vocabulary(shop):
    texts = documents()
    store = text_store(shop, texts, weighting="tfidf", normalize=True)
    selection = store.featurizer.select([9, 3, 200]).select([2, 0])
    assert same_matrix(
        selection.transform(pa.table({"t": texts})), matrix_of(store, "train", [200, 9])
    )
    assert selection.for_trees().names() == store.featurizer.names([200, 9])


def test_a_bucket_is_named_after_its_commonest_term(shop):
    texts = [f"rare{row} common" for row in range(200)]
    store = text_store(shop, texts, hashing=2, words=1)
    assert store.n_features == 4
    (row,) = named_rows(store.featurizer, {"t": ["common"]})
    assert row == {"t:common": 1}


def write_files(folder, contents):
    for row, content in enumerate(contents):
        (folder / "ab"[row % 2]).mkdir(parents=True, exist_ok=True)
        (folder / "ab"[row % 2] / f"{row}.bin").write_bytes(content)
    return folder


@pytest.mark.parametrize("n", [3, 8])
def test_the_top_byte_ngrams_are_exact_when_merged_in_ranges(shop, small_parts, monkeypatch, n):
    monkeypatch.setattr(vocabulary, "RANGE_KEYS", 512)
    random = np.random.default_rng(0)
    files = [bytes(random.choice([0, 65, 92, 255], 12 * n).tolist()) for _ in range(300)]
    options = {"columns": {"content": {"bytes": n, "max_features": 40}}}
    store = shop.store(write_files(shop.path(), files), options)

    rows_with = Counter(g for f in files for g in {f[i : i + n] for i in range(len(f) - n + 1)})
    spelled = [name.removeprefix("content.bytes[")[:-1] for name in store.featurizer.names()]
    grams = [text.encode().decode("unicode_escape").encode("latin-1") for text in spelled]
    counts = matrix_of(store, "train").getnnz(axis=0).tolist()
    assert counts == [rows_with[gram] for gram in grams]
    assert sorted(counts, reverse=True) == [count for _, count in rows_with.most_common(40)]


def test_long_files_are_cut_with_a_warning(shop):
    folder = write_files(shop.path(), [b"\xffbcdefgh"] * 4)
    ingested = shop.ingest(folder, {"columns": {"content": {"max_bytes": 5}}})
    assert any("up to 8 bytes, of which the first 5" in warning for warning in ingested.warnings)
    names = shop.build(ingested).featurizer.names()
    assert sorted(names) == [r"content.bytes[\xffbcd]", "content.bytes[bcde]"]


def test_a_folder_of_prose_is_read_as_text(shop):
    folder = write_files(shop.path(), [b"the film was long and the seats were hard"] * 4)
    assert "content:the film" in shop.store(folder).featurizer.names()


def test_urls_get_character_ngrams(shop):
    ingested = shop.ingest(shared_path("phishing-urls/urls.tsv.gz"))
    assert list(ingested.summary["columns"].values()) == ["url"]
    assert [family.unit for family in ingested.families] == ["words", "chars"]
