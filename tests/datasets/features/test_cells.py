import math
from collections import Counter
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lassoflow.datasets import numbers
from lassoflow.datasets.dates import fitting_orders, read_dates
from lassoflow.datasets.features.hashing import (
    KeyTable,
    commonest_in_groups,
    hash_strings,
    ranked,
    salted,
)
from lassoflow.datasets.features.spellings import as_categories, category_keys
from lassoflow.datasets.strings import as_text


@given(st.lists(st.floats(-1e30, 1e30).filter(lambda x: x == 0 or abs(x) > 1e-200), min_size=1))
def test_numbers_read_as_python_reads_them(values):
    for spelling in ("{!r}", " {:+.6e} ", "{:.3f}"):
        cells = [spelling.format(value) for value in values]
        read = numbers.read_numbers(pa.array(cells))
        np.testing.assert_allclose(read.values, [float(cell) for cell in cells], rtol=1e-15)


@pytest.mark.parametrize(
    ("cells", "form"),
    [
        ([None, "", " ", "NA", "n/a", "NaN", "NULL", "?", "-", "#N/A"], numbers.MISSING),
        (["1e", "e5", "1.2.3", "12 kg", "--1", "1e+", "0x1F", "1,5", "é", "+"], numbers.UNREADABLE),
        (["(5", "-5-", "$", "1,234", "2024-01-02", "1-2", "5%%", "$5$5"], numbers.UNREADABLE),
        (["007", "00"], numbers.ZERO_PADDED),
        (["0", "0.5", ".5", "5.", "-3", "1E3", "inf", "-Infinity"], numbers.PLAIN),
    ],
)
def test_forms_of_numbers(cells, form):
    assert numbers.read_numbers(pa.array(cells)).forms.tolist() == [form] * len(cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["NA", "01234", " 1234 ", "1234.0", "1.10"], ["NA", "01234", "1234", "1234", "1.10"]),
        (["TRUE", "False", "Truly", "v1.0", None], ["true", "false", "Truly", "v1.0", ""]),
        ([1234.0, 12345678901234.0, 0.5, math.nan], ["1234", "12345678901234", "0.5", ""]),
        (["Zu\u0308rich", "a\u00a0b’s", "\u1112\u1161\u11ab"], ["Zürich", "a b's", "한"]),
        ([True, None], ["true", ""]),
        ([datetime(2024, 1, 2, 3, 4, 5)], ["2024-01-02 03:04:05"]),
        ([b"caf\xe9"], ["caf\ufffd"]),
    ],
)
def test_a_category_is_spelled_alike_from_any_format(cells, expected):
    assert as_categories(pa.array(cells)).to_pylist() == expected
    assert category_keys(pa.array(cells)).tolist() == hash_strings(pa.array(expected)).tolist()


@given(st.lists(st.none() | st.text("-.01 tTrRuUeE", max_size=10) | st.text(), min_size=2))
def test_a_categorys_key_is_the_hash_of_its_name(cells):
    cells = pa.array([*cells, "FALSE", "-3.00"], pa.string())[1:]
    assert np.array_equal(category_keys(cells), hash_strings(as_categories(cells)))


@given(st.lists(st.integers(0, 20)))
def test_each_group_gives_its_commonest_key(keys):
    commonest = {}
    for key, _ in Counter(keys).most_common():
        commonest.setdefault(key % 4, keys.index(key))
    found = commonest_in_groups(np.array(keys, int) % 4, np.array(keys, int))
    assert found.tolist() == sorted(commonest.values())


@given(st.lists(st.datetimes(datetime(1000, 1, 1), datetime(9999, 1, 1)), min_size=1, max_size=5))
def test_date_parts_match_the_calendar(moments):
    for cells in pa.array(moments), pa.array([m.isoformat(timespec="seconds") for m in moments]):
        dates = read_dates(cells)
        for part in "year", "month", "day", "hour":
            assert dates.part(part).to_pylist() == [str(getattr(m, part)) for m in moments]
        assert dates.part("weekday").to_pylist() == [m.strftime("%a") for m in moments]
        assert dates.part("date").to_pylist() == [m.date().isoformat() for m in moments]


@pytest.mark.parametrize(
    ("cell", "day_first", "hour"),
    [
        ("2024/3/4 15:30", None, 15),
        ("04.03.2024 15:30:00", None, 15),
        ("3/4/2024 3:30 PM", False, 15),
        ("3/4/24 15:30", False, 15),
        ("4-Mar-24 15:30", None, 15),
        ("March 4th, 2024 3:30 pm", None, 15),
        ("Mon, 04 Mar 2024 15:30:00 GMT", None, 15),
        ("04/Mar/2024:16:30:00 +0100", None, 16),
        ("04/03/2024, 15:30", True, 15),
        ("2024-03-04T15:30:00Z", None, 15),
        ("2024-03-04T10:00:00.000-05:30", None, 10),
    ],
)
def test_ways_to_write_one_moment(cell, day_first, hour):
    dates = read_dates(pa.array([cell]), day_first)
    assert dates.utc[0] == datetime(2024, 3, 4, 15, 30, tzinfo=UTC).timestamp()
    assert dates.part("hour").to_pylist() == [str(hour)]


@pytest.mark.parametrize("odd", ["NA", "2023-02-29", "2024-01-01T24:00", "2024-01-01 10:00:60Z"])
def test_iso_dates_read_the_same_alone_and_beside_other_spellings(odd):
    cells = ["2024-02-29", " 1969-12-31 23:59Z", "9999-12-31T10:20:30", None, odd]
    alone, mixed = (read_dates(pa.array(cells + more)) for more in ([], ["4-Mar-24"]))
    np.testing.assert_equal(vars(alone), vars(mixed.take(np.arange(len(cells)))))


def test_missing_dates_differ_from_impossible_ones():
    dates = read_dates(pa.array([None, "NA", "2023-02-29", "2024-13-01", "1.2.3", "soon"]))
    assert dates.unreadable.tolist() == [False, False, True, True, True, True]
    assert dates.part("year").to_pylist() == [""] * 6


def test_the_order_of_day_and_month_is_never_guessed():
    assert fitting_orders(pa.array(["01/02/2024"])) == [True, False]
    assert fitting_orders(pa.array(["01/02/2024", "13/02/2024"])) == [True]
    assert fitting_orders(pa.array([date(2024, 2, 1)])) == [None]


def test_hashes_are_those_of_saved_models():
    keys = hash_strings(as_text(pa.array(["", "a", "longer than eight"])))
    assert [*keys.tolist(), *salted(keys[:1], "x").tolist()] == [
        0,
        14973268260356533842,
        17851270528898946336,
        7728117237435928156,
    ]


KEYS = st.integers(0, 2**64 - 1)


@given(st.sets(KEYS) | st.sets(st.integers(0, 30)), st.lists(KEYS | st.integers(0, 40)))
def test_a_key_table_acts_as_a_dict(keys, others):
    places = {key: place for place, key in enumerate(keys)}
    table = KeyTable(np.array(list(places), np.uint64), np.arange(len(places)))
    wanted = [*others, *places]
    assert table.find(np.array(wanted, np.uint64)).tolist() == [places.get(k, -1) for k in wanted]


@pytest.mark.parametrize("size", [0, 1, 5000])
def test_ranks_are_those_of_a_sort_however_the_keys_are_spread(size):
    small = np.random.default_rng(0).integers(3000, size=size).astype(np.uint64)
    for keys in small, salted(small, ""), np.append(small, np.uint64(2**64 - 1)), small / 2:
        expected = np.unique(keys, return_index=True, return_inverse=True)[1:]
        assert all(map(np.array_equal, ranked(keys), expected))
