"""A table saved in another way gives the same features, in training and in prediction."""

import unicodedata
from datetime import date, timedelta

import numpy as np
import pytest
import scipy.sparse as sp

from lassoflow.datasets.readers import limits
from lassoflow.solvers import InputError
from support.reading import source_of
from support.stores import NO_SPLIT, Workshop, matrix_of, same_matrix

N = 60
EVERY_PART = NO_SPLIT | {"random": True}  # under a split by time, noise gives a date no features
RANDOM = np.random.default_rng(0)
COLUMNS = {
    "label": RANDOM.choice(["ham", "spam"], N).tolist(),
    "city": RANDOM.choice(["Zürich", "São Paulo", "Oslo"], N).tolist(),
    "plan": RANDOM.choice(["basic", "family"], N).tolist(),
    "amount": (RANDOM.integers(-300_000, 300_000, N) / 100).tolist(),
    "age": RANDOM.integers(18, 90, N).tolist(),
    "day": [date(2024, 1, 1) + timedelta(int(days)) for days in RANDOM.integers(300, size=N)],
    "note": [" ".join(RANDOM.choice(["café", "don't", "win", "à"], 7)) for _ in range(N)],
}


def decomposed(cell):
    return unicodedata.normalize("NFD", cell)


def full_width(cell):
    return "".join(chr(ord(letter) + 0xFEE0) for letter in str(cell))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("clean"))
    ingested = shop.ingest(COLUMNS, split=EVERY_PART)
    return ingested.layout, shop.build(ingested)


def scored(trained, path):
    layout, store = trained
    return sp.vstack(
        [store.featurizer.transform(b) for b in source_of(path, trained=layout).batches()]
    )


def headerless(shop, names, **changed):
    rows = zip(*((COLUMNS | changed)[name] for name in names), strict=True)
    return shop.file("".join(",".join(map(str, row)) + "\n" for row in rows))


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("amount", lambda x: f"{'-' * (x < 0)}${abs(x):,.2f}"),
        ("amount", lambda x: f"({-x:,.2f})" if x < 0 else x),
        ("amount", lambda x: f"{abs(x)}{'-' * (x < 0)}"),
        ("amount", lambda x: f"{x:,.2f}\u00a0€".translate(str.maketrans(",.", ".,"))),
        ("amount", lambda x: f"{x * 100:.0f}%"),
        ("age", full_width),
        ("city", decomposed),
        ("note", decomposed),
        ("note", lambda text: text.replace("'", "’")),
        *[("day", f"{{:{form}}}".format) for form in ("%d/%m/%Y", "%m/%d/%y", "%d %b %Y")],
    ],
)
def test_cells(shop, trained, name, spell):
    path, expected = shop.file(COLUMNS | {name: [*map(spell, COLUMNS[name])]}), trained[1]
    store = shop.store(path, split=EVERY_PART)
    assert store.featurizer.names() == expected.featurizer.names()
    assert same_matrix(matrix_of(store, "train"), matrix_of(expected, "train"))
    assert same_matrix(scored(trained, path), matrix_of(expected, "train"))


@pytest.mark.parametrize("spell", [str.upper, "{}.".format, full_width])
def test_labels(shop, trained, spell):
    labels = [*map(spell, COLUMNS["label"][:3]), *COLUMNS["label"][3:]]
    ingested = shop.ingest(COLUMNS | {"label": labels}, split=NO_SPLIT)
    assert np.array_equal(shop.build(ingested).labels("train"), trained[1].labels("train"))
    assert f"the label {labels[0]!r} is read as {COLUMNS['label'][0]!r}" in str(ingested.warnings)


def test_rows_pasted_with_their_code_fence(shop, trained):
    path = shop.file(f"```csv\n{shop.file(COLUMNS).read_text()}```\n")
    assert same_matrix(scored(trained, path), matrix_of(trained[1], "train"))


def test_a_row_of_dashes_for_units(shop, trained):
    store = shop.store({name: ["-", *cells] for name, cells in COLUMNS.items()}, split=EVERY_PART)
    assert store.target.classes == ("ham", "spam")
    assert same_matrix(matrix_of(store, "train"), matrix_of(trained[1], "train"))


@pytest.mark.parametrize("copies", [1, 1500])
def test_trailing_delimiters_without_a_header(shop, copies):
    text = headerless(shop, ["label", "city", "age", "blank"], blank=[""] * N).read_text() * copies
    assert copies == 1 or len(text) > limits.SAMPLE_BYTES
    layout = source_of(shop.file(text), label=0).layout
    assert layout.columns == ("column_0", "column_1", "column_2")
    (batch,) = source_of(headerless(shop, ["city", "age"]), trained=layout).batches()
    assert batch["column_1"].to_pylist() == COLUMNS["city"]
    # A column is no trailing delimiter if only the last row fills it.
    *_, batch = source_of(shop.file(text + "ham,Oslo,40,late\n"), label=0).batches()
    assert batch["column_3"][-1].as_py() == "late"


def test_trailing_delimiters_do_not_pass_for_a_missing_label(shop):
    def opened(trained_on, names, label=0):
        layout = source_of(headerless(shop, trained_on), label=label).layout
        return source_of(headerless(shop, [*names, "blank"], blank=[""] * N), trained=layout)

    with pytest.raises(InputError, match="ends in a delimiter, so it may lack 'column_0'"):
        opened(["label", "city", "age"], ["city", "age"])
    (batch,) = opened(["label", "city", "age"], ["label", "city"]).batches()
    assert (batch["column_1"].to_pylist(), batch["column_2"].null_count) == (COLUMNS["city"], N)
    assert not opened(["label", "city", "age"], ["label", "city", "age"]).warnings
    assert not opened(["city", "age", "label"], ["city", "age"], label=-1).warnings


def test_a_first_row_that_may_be_data_is_asked_about(shop):
    path = shop.file("HAM,HELLO\n" + headerless(shop, ["label", "note"]).read_text())
    with pytest.raises(InputError, match=r"'HAM' is also a value below it; set data\.header"):
        source_of(path)
    assert source_of(path, header=True).layout.columns == ("HAM", "HELLO")


def test_new_dates_that_read_both_ways_are_refused(shop, trained):
    with pytest.raises(InputError, match="'01/02/2024', which reads both day first and month"):
        scored(trained, shop.file(COLUMNS | {"day": ["01/02/2024"] * N}))


@pytest.mark.parametrize(
    "order",
    [
        "plan city amount age day note",
        "city plan age amount day note",
        "city plan amount age day note label",
    ],
)
def test_reordered_columns_without_a_header_are_refused(shop, trained, order):
    with pytest.raises(InputError, match="another order than in training"):
        scored(trained, headerless(shop, order.split()))


def test_columns_that_drifted_are_not_taken_for_reordered(shop, trained):
    drifted = {"age": [200] * N, "city": ["Bergen"] * N, "day": ["2031-05-06"] * N}
    assert scored(trained, headerless(shop, COLUMNS, **drifted)).shape[0] == N
    plain = headerless(shop, list(COLUMNS)[1:])
    assert same_matrix(scored(trained, plain), matrix_of(trained[1], "train"))
