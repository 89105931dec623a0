"""Round trips, and random damage. LASSOFLOW_FUZZ_EXAMPLES sets the number of examples."""

import csv
import gzip
import io
import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from hypothesis import assume, given
from hypothesis import strategies as st

from lassoflow.core.errors import InputError
from lassoflow.datasets import read_svmlight
from lassoflow.datasets.readers.layout import IDS, LABEL, NAMES, VALUES, WEIGHT
from support.reading import fuzzed, read, read_sparse, rows_of, source_of, write

labels = st.sampled_from(["1", "-1", "0", "2.5", "spam"])
values = st.floats(-1e15, 1e15, allow_subnormal=False).filter(lambda v: not 0 < abs(v) < 1e-250)
line_ends = st.sampled_from(["\n", "\r\n", " \n", "\n\n"])
svmlight_rows = st.lists(
    st.tuples(labels, st.dictionaries(st.integers(0, 2**64 - 1), values, max_size=12)),
    min_size=1,
    max_size=6,
)
words = st.text("abcé7#_", min_size=1, max_size=3)
vw_spaces = st.tuples(
    st.just("") | words, st.lists(st.tuples(words, st.integers(-99, 99)), max_size=8)
)
vw_rows = st.lists(
    st.tuples(labels, st.integers(0, 9), st.lists(vw_spaces, min_size=1, max_size=3)),
    min_size=1,
    max_size=6,
)
insertions = st.sampled_from([bytes([b]) for b in b":|#\n\r\t ,\"'-e.9\x00\xff"]) | st.binary(
    max_size=3
)
damages = st.lists(
    st.tuples(st.integers(0, 10**4), st.sampled_from([0, 0, 1, 1, 3, 10**4]), insertions),
    min_size=1,
    max_size=4,
)


def svmlight_text(rows, end="\n"):
    pairs = ("".join(f" {i}:{v!r}" for i, v in features.items()) for _, features in rows)
    return "".join(label + text + end for (label, _), text in zip(rows, pairs, strict=True))


def vw_text(rows, end="\n"):
    def spelled(space, features):
        return f"|{space}" + "".join(f" {name}:{value}" for name, value in features)

    return "".join(
        f"{label} {weight} " + " ".join(spelled(*space) for space in spaces) + end
        for label, weight, spaces in rows
    )


def damaged(data, edits):
    for position, removed, inserted in edits:
        position %= len(data) + 1
        data = data[:position] + inserted + data[position + removed :]
    return data


def rows_or_clean_error(path, **options):
    try:
        return read(path, **options)
    except InputError as error:
        message = str(error)
    assert path.name in message
    assert message.isprintable()
    return None


def as_held(pairs):
    """Large values must be exact, and the others may be rounded to float32."""
    return [(i, v if abs(np.float32(v)) >= 1024 else float(np.float32(v))) for i, v in pairs]


@fuzzed
@given(svmlight_rows, line_ends)
def test_svmlight_round_trip(tmp_path, rows, end):
    path = write(tmp_path / "data.svm", svmlight_text(rows, end))
    found = [(label, as_held(pairs)) for label, pairs in read_sparse(path)]
    assert found == [(label, as_held(sorted(features.items()))) for label, features in rows]


@fuzzed
@given(st.integers(0, 2**32), st.sampled_from(["r", ".6g", ".16g", ".17g", ".18e", ".25f", "+E"]))
def test_values_are_parsed_to_the_same_bits_as_python_gives(tmp_path, seed, style):
    rng = np.random.default_rng(seed)
    numbers = (rng.uniform(-1, 1, 200) * 10.0 ** rng.integers(-7, 15, 200)).tolist()
    written = [repr(v) if style == "r" else format(v, style) for v in numbers]
    text = "1" + "".join(f" {at}:{value}" for at, value in enumerate(written))
    X, _ = read_svmlight(write(tmp_path / "data", text))
    assert X.data.tolist() == list(map(float, written))


def plainly_parsed(line):
    """An independent reading of one svmlight line."""
    tokens = [token for token in line.partition(b"#")[0].split()[1:] if token[:4] != b"qid:"]
    return as_held(sorted((int(i), float(v)) for i, v in (t.split(b":") for t in tokens)))


@fuzzed
@given(svmlight_rows, damages)
def test_damaged_svmlight_is_refused_or_read_as_written(tmp_path, rows, edits):
    data = damaged(svmlight_text(rows).encode(), edits)
    path = write(tmp_path / "data.svm", data)
    found = rows_or_clean_error(path, format="svmlight", encoding="utf-8")
    if found is not None and data.replace(b"\n", b"").decode("latin-1").isprintable():
        lines = [line for line in data.split(b"\n") if line.partition(b"#")[0].strip()]
        pairs = [as_held(zip(row[IDS], row[VALUES], strict=True)) for row in found]
        assert pairs == list(map(plainly_parsed, lines))


@fuzzed
@given(vw_rows, line_ends)
def test_vw_round_trip(tmp_path, rows, end):
    found = read(write(tmp_path / "data.vw", vw_text(rows, end)))
    id_of = {}
    for row, (label, weight, spaces) in zip(found, rows, strict=True):
        expected = Counter()
        for space, features in spaces:
            for name, value in features:
                expected[f"{space}^{name}" if space else name] += value
        assert (row[LABEL], row[WEIGHT]) == (label, weight)
        assert list(zip(row[NAMES], row[VALUES], strict=True)) == list(expected.items())
        assert [id_of.setdefault(*pair) for pair in zip(row[NAMES], row[IDS], strict=True)] == row[
            IDS
        ]
    assert len(set(id_of.values())) == len(id_of)


@fuzzed
@given(vw_rows, damages)
def test_damaged_vw_loses_no_line_and_gives_sound_rows(tmp_path, rows, edits):
    data = damaged(vw_text(rows).encode(), edits)
    path = write(tmp_path / "data.vw", data)
    options = {"format": "vw", "encoding": "utf-8", "on_bad_rows": "skip", "max_bad_share": 1}
    rows_or_clean_error(path, format="vw")
    if rows_or_clean_error(path, **options) is None:
        return
    source = source_of(path, **options)
    found = rows_of(source)
    for row in found:
        assert len(set(row[IDS])) == len(row[NAMES]) == np.isfinite(row[VALUES]).sum()
    if data.replace(b"\n", b"").decode("latin-1").isprintable():
        lines = [line for line in data.split(b"\n") if line.strip()[:1] not in (b"", b"#")]
        assert len(found) + source.skipped_rows == len(lines)


cells = st.text('ab é,;\t|"\n\\#', max_size=6).map(lambda text: f"{text}x" if text else "")


@fuzzed
@given(
    st.lists(st.tuples(st.sampled_from("01"), cells, cells), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path, rows, delimiter, quoting):
    # Quoted tabs beside a quoted line break may equally be rows with unbalanced quotes.
    assume(delimiter != "\t" or not any({"\t", "\n"} <= set(p + q) for _, p, q in rows))
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("label", "p", "q"), *rows])
    found = read(write(tmp_path / "data.csv", text.getvalue()))
    assert [(row[LABEL], (row["p"] or "").strip(), (row["q"] or "").strip()) for row in found] == [
        (label, p.strip(), q.strip()) for label, p, q in rows
    ]


def saved(save):
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()


RECORDS = [{"label": n % 2, "price": n / 4, "note": f'a "b", {n}'} for n in range(5)]
CSV = b'label,price,note\n1,0.5,"a, b"\n0,"1,234.5",c\n1,2,"d\ne"\n'
MATRIX = sp.csr_matrix(np.eye(3))
PARTS = {"data": MATRIX.data, "indices": MATRIX.indices, "indptr": MATRIX.indptr}
SAMPLES = {
    "csv": CSV,
    "gz": gzip.compress(CSV, mtime=0),
    "utf16": CSV.decode().encode("utf-16"),
    "jsonl": "\n".join(map(json.dumps, RECORDS)).encode(),
    "json": json.dumps(RECORDS, indent=1).encode(),
    "parquet": saved(lambda stream: pq.write_table(pa.Table.from_pylist(RECORDS), stream)),
    "npz": saved(lambda stream: np.savez(stream, shape=(3, 3), y=[0, 1, 0], **PARTS)),
}


@pytest.mark.parametrize("kind", SAMPLES)
@fuzzed
@given(damages)
def test_damage_to_other_formats_gives_rows_or_a_clean_error(tmp_path, kind, edits):
    found = rows_or_clean_error(write(tmp_path / "data", damaged(SAMPLES[kind], edits)))
    assert found is None or all(LABEL in row for row in found)
