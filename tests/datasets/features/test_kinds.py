import numpy as np
import pyarrow as pa
import pytest

from lassoflow.solvers import InputError
from support.shared_data import shared_path
from support.stores import NO_SPLIT, alternating

N = 300
RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(2, size=N)


def drawn(values):
    return RANDOM.choice(values, N).tolist()


def warnings_about(ingested, name):
    return " ".join(warning for warning in ingested.warnings if f"column {name!r}" in warning)


@pytest.mark.parametrize(
    ("name", "cells", "kind", "warning"),
    [
        ("price", RANDOM.normal(size=N), "numeric", ""),
        ("age", drawn([*range(18, 90), "NA", ""]), "numeric", ""),
        ("salary", drawn(range(30_000, 90_000, 1000)), "numeric", ""),
        ("paid", drawn([0, 1]), "numeric", ""),
        ("weight_kg", [*RANDOM.normal(size=N - 1), "heavy"], "numeric", "'heavy' in data row 300"),
        ("x", range(N), "numeric", "unique per row"),
        ("row", range(N), "categorical", "unique per row"),
        ("userID", drawn(range(50)), "categorical", "named like an ID"),
        ("area", drawn(["01234", "1234", "99"]), "categorical", "leading zeros"),
        ("seller", drawn(RANDOM.integers(10**6, 10**7, 40)), "categorical", "long integers"),
        ("token", [f"{RANDOM.integers(2**60):x}" for _ in range(N)], "categorical", "unique per"),
        ("city", drawn(["New York", "Rio de Janeiro", "Oslo"]), "categorical", ""),
        ("rooms", drawn([1, 2, 3, "many"]), "categorical", ""),
        ("day", drawn(["2024-01-31", "2024-02-01", ""]), "date", ""),
        ("day", drawn(["31/01/2024", "01/02/2024"]), "date", ""),
        ("day", drawn(["03/01/2024", "01/13/2024"]), "date", ""),
        ("note", [f"it took {i} days" for i in range(N)], "text", ""),
        ("note", [f"这部电影非常好看我看了{i}次" for i in range(N)], "text", ""),
        ("link", [f"https://example.org/{i}" for i in range(N)], "url", ""),
        ("cost", [f"${v:,.2f}" for v in RANDOM.random(N) * 5000], "numeric", "formatted numbers"),
        ("mass", [f"{v} kg" for v in drawn(range(60))], "numeric", "the unit 'kg'"),
        ("mass", drawn([*range(40), *["heavy"] * 8]), "numeric", "'heavy'"),
        ("day", drawn([*(f"2024-01-{d}" for d in range(1, 32)), "soon"]), "date", "'soon'"),
        ("OrderDate", drawn(range(45_300, 45_600)), "date", ""),
        ("version", drawn(["1.2.10", "10.11.12"]), "categorical", ""),
        ("spare", [""] * N, "ignore", "is empty"),
        ("answer", np.array(["no", "yes"])[LABELS], "categorical", "gives the label away"),
        ("score", LABELS + RANDOM.random(N), "numeric", "gives the label away"),
        ("score", LABELS + 2 * RANDOM.random(N), "numeric", ""),
    ],
)
def test_inference(shop, name, cells, kind, warning):
    ingested = shop.ingest({"label": LABELS, name: cells}, split=NO_SPLIT, header=True)
    assert ingested.summary["columns"] == {name: kind}
    assert warning in warnings_about(ingested, name)
    assert bool(warning) == bool(warnings_about(ingested, name))


def test_dates_that_read_both_ways_are_refused_until_their_order_is_set(shop):
    table = {"label": LABELS, "day": drawn(["03/01/2024", "01/02/2024"])}
    with pytest.raises(InputError, match=r"set features\.columns\.day\.day_first to true or false"):
        shop.ingest(table)
    store = shop.store(table, {"columns": {"day": {"day_first": True, "parts": ["month"]}}})
    assert sorted(store.featurizer.names()) == ["day.month=1", "day.month=2"]


def test_a_kind_can_be_set_and_then_draws_no_warning(shop):
    table = {"label": LABELS, "user_id": drawn(range(50)), "n": drawn(range(5)), "z": drawn([1, 2])}
    columns = {"User ID": "numeric", "n": "categorical"}
    ingested = shop.ingest(table, {"columns": columns, "other_columns": "ignore"})
    assert ingested.summary["columns"] == {"user_id": "numeric", "n": "categorical", "z": "ignore"}
    assert not ingested.warnings


def test_a_column_without_a_header_is_named_by_position(shop):
    path = shop.file("".join(f"{row % 2},{row % 7}\n" for row in range(50)))
    ingested = shop.ingest(path, {"columns": {1: "categorical"}}, label=0)
    assert list(ingested.summary["columns"].values()) == ["categorical"]


def test_codes_are_not_read_as_numbers(shop):
    store = shop.store(shop.file("y,country,zip\n1,NA,01234\n0,US,\n1,US,1234\n"), split=NO_SPLIT)
    names = ["country=NA", "country=US", "zip=(missing)", "zip=01234", "zip=1234"]
    assert sorted(store.featurizer.names()) == names
    row = store.featurizer.transform(pa.table({"country": ["NA"], "zip": [1234.0]}))
    assert sorted(store.featurizer.names(row.indices)) == ["country=NA", "zip=1234"]


def test_one_kind_serves_all_blocks(shop, small_parts):
    table = {"label": alternating(5000), "area": [1234] * 4999 + ["01234"]}
    assert sorted(shop.store(table).featurizer.names()) == ["area=01234", "area=1234"]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"columns": {"colour": "text"}}, "'colour' is not among.*did you mean 'color'"),
        ({"crosses": [["color", "sise"]]}, "features.crosses: 'sise'.*did you mean 'size'"),
        ({"crosses": [["color", "color"]]}, "crossed only with itself"),
        ({"columns": {"color": "numeric"}}, "csv, line 2: column 'color' holds 'red'"),
        ({"columns": {"color": "date"}}, "'red' where a date"),
        ({"columns": {"color": {"bins": 4}}}, "bins does not apply"),
        ({"columns": {"size": {"bins": 0, "scaled": False}}}, "needs bins of 2 or more"),
    ],
)
def test_settings_that_do_not_fit_the_data(shop, features, message):
    with pytest.raises(InputError, match=message):
        shop.ingest({"label": [0, 1], "color": ["red", "blue"], "size": [1, 2]}, features)


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e200"])
def test_a_number_beyond_reach_is_refused_with_its_row(shop, cell):
    with pytest.raises(InputError, match=f"csv, line 4: column 'x' holds '{cell}'"):
        shop.ingest({"label": [0, 1, 0], "x": [1, 2, cell]})


def test_imdb(shop):
    ingested = shop.ingest(shared_path("imdb/train.parquet"))
    assert ingested.summary["columns"] == {"rating": "ignore", "id": "categorical", "text": "text"}
