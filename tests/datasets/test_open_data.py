"""`open_data`: its splits, what it takes for input, and the bytes that its fingerprint pins."""

import gzip
import hashlib
import io
import os
import zipfile
from datetime import date
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from lassoflow.configs.data import DataConfig, SplitConfig
from lassoflow.configs.features import FeaturesConfig
from lassoflow.core.cache import keyed_folder, list_cache
from lassoflow.core.errors import InputError
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.ingestion.ingest import Ingestion
from lassoflow.datasets.readers import streams
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.datasets.source import open_data
from support.reading import files_of, rows_of, write

TEXT = b"label,n\n" + b"".join(b"%d,%d\n" % (n % 2, n * 7919 % 10007) for n in range(900))
BLOCK = 256
CHANGED = "changed while it was being read"


@pytest.fixture(autouse=True)
def small_blocks_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(streams, "_PINNED_BLOCK", BLOCK)


def put(name, content=TEXT):
    return write(Path(name), content)


def test_data_without_a_path_is_refused():
    with pytest.raises(InputError, match="no data: give a path"), open_data(DataConfig()):
        pass


def test_held_out_files_are_read_as_training_was_and_left_out_of_it():
    put("in/a.csv", "Bought,Price\n1,5\n")
    put("in/b.csv", "price;bought\n7,5;0\n")
    with open_data(DataConfig(path="in", test="in/b.csv", label="Bought")) as data:
        assert data.splits == ("train", "test")
        assert rows_of(data.source("test")) == [{"Price": "7.5", LABEL: "0"}]
        trained = data.source()
        assert trained.files == ["in/a.csv"]
    put("new.csv", "price\n1,234\n")
    config = DataConfig(path="new.csv", delimiter=";", decimal=",")
    with open_data(config, trained=trained.layout) as data:
        assert rows_of(data.source()) == [{"Price": "1.234", LABEL: None}]


def test_a_location_is_listed_once_and_only_when_needed():
    with open_data(DataConfig(path="in")) as data:
        put("in/a.csv")
        assert data.source().files == ["in/a.csv"]
        put("in/b.csv")
        data.fingerprint()
        assert data.source().files == ["in/a.csv"]


def saved(save, value):
    save(stream := io.BytesIO(), value)
    return stream.getvalue()


def zipped(content):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", content)
    return stream.getvalue()


TABLE = pa.table({"label": np.arange(900) % 2, "n": np.arange(900)})
PARQUET = saved(lambda stream, table: pq.write_table(table, stream, row_group_size=300), TABLE)
MATRIX = saved(sp.save_npz, sp.csr_matrix(np.arange(600.0).reshape(200, 3)))
LABELS = saved(np.save, np.arange(200) % 2)
# The first file of each is the one that changes.
DATA_SETS = {
    "csv": {"a.csv": TEXT},
    "later part": {"b.csv": TEXT, "a.csv": TEXT},
    "gzip": {"a.csv.gz": gzip.compress(TEXT)},
    "zstd": {"a.csv.zst": pa.compress(TEXT, "zstd", asbytes=True)},
    "zip": {"a.zip": zipped(TEXT)},
    "jsonl": {"a.jsonl": b'{"label": 1, "n": 2}\n' * 90},
    "svmlight": {"a.svm": b"1 1:1\n0 2:1\n" * 90},
    "parquet": {"a.parquet": PARQUET},
    "zipped parquet": {"a.zip": zipped(PARQUET)},
    "npz": {"a.npz": MATRIX, "a.labels.npy": LABELS},
    "npz labels": {"a.labels.npy": LABELS, "a.npz": MATRIX},
    "raw": {"good/a": TEXT[: 4 * BLOCK], "bad/b": b"x"},
}


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def changes(content):
    yield from (content + b"1,1\n", content[:-1], content[:BLOCK], b"")
    yield from (flipped(content, at) for at in [*range(0, len(content), BLOCK), len(content) - 1])


def outcome(data, source):
    try:
        return rows_of(source or data.source())
    except InputError as error:
        return str(error).partition(";")[0]


@pytest.mark.parametrize("kind", DATA_SETS)
def test_after_a_fingerprint_any_change_fails_the_read(kind):
    file, *_ = [put(f"in/{name}", content) for name, content in DATA_SETS[kind].items()]
    content = file.read_bytes()
    config = DataConfig(path="in", on_bad_rows="skip", max_bad_share=1)
    with open_data(config) as data:
        expected = rows_of(data.source())
        data.fingerprint()
        assert rows_of(data.source()) == expected
    for changed in changes(content):
        for sniffed_first in False, True:
            with open_data(config) as data:
                data.fingerprint()
                source = data.source() if sniffed_first else None
                file.write_bytes(changed)
                # An archive stays open, and what it has already read it need not read again.
                allowed = [f"{file} {CHANGED}", *[expected] * (sniffed_first and "zip" in kind)]
                assert outcome(data, source) in allowed
                file.write_bytes(content)


def test_what_was_sniffed_before_the_fingerprint_is_sniffed_again():
    put("a.csv", gzip.compress(b"label,old\n1,2\n"))
    with open_data(DataConfig(path="a.csv", test=put("b.csv", "1,5\n0,6\n"))) as data:
        assert data.source("test").layout.columns == ("label", "old")
        put("a.csv")
        data.fingerprint()
        assert data.source("test").layout.columns == ("label", "n")


def test_a_remote_file_is_pinned_too(tmp_path):
    url, memory = f"memory://{tmp_path.name}/a.parquet", fsspec.filesystem("memory")
    memory.pipe(url, PARQUET)
    with open_data(DataConfig(path=url)) as data:
        data.fingerprint()
        assert len(rows_of(data.source())) == 900
        memory.pipe(url, flipped(PARQUET, 2000))
        with pytest.raises(InputError, match=CHANGED):
            rows_of(data.source())
        memory.rm(url)
        with pytest.raises(InputError, match=CHANGED):
            rows_of(data.source())


def test_input_that_is_cut_and_restored_never_reaches_the_cache():
    def run(meanwhile):
        with open_data(DataConfig(path=put("a.csv"))) as data:
            key = data.fingerprint()
            put("a.csv", meanwhile)
            settings, rows = (FeaturesConfig(), SplitConfig(), 0), []
            keyed_folder(
                "cache/rows",
                key,
                lambda at: rows.append(Ingestion(data, *settings, ThreadEngine()).write(at)),
            )
            return rows[0].summary["rows"]

    with pytest.raises(InputError, match=CHANGED):
        run(b"".join(TEXT.splitlines(True)[:400]))
    assert list_cache("cache") == []
    assert run(TEXT) == 900


@pytest.mark.parametrize("size", [0, 1, BLOCK, 3 * BLOCK, 3 * BLOCK + 7])
def test_a_file_that_may_grow_ends_where_it_did(size):
    put("a", TEXT[:size])
    (file,) = files_of("a")
    strict = streams.pinned(file, hashlib.sha256())
    growing = streams.pinned(file, digest := hashlib.sha256(), may_grow=True)
    assert digest.digest() == hashlib.sha256(TEXT[:size]).digest()
    put("a", TEXT)
    with growing.open() as stream:
        assert stream.read() == TEXT[:size]
    with pytest.raises(InputError, match=CHANGED), strict.open() as stream:
        stream.read()


def test_a_member_of_an_archive_and_labels_can_be_pinned():
    (member,) = files_of(str(put("a.zip", zipped(PARQUET))))
    with streams.pinned(member, hashlib.sha256()).open_seekable() as stream:
        assert pq.read_table(stream) == TABLE
    put("a.labels.npy", LABELS)
    (matrix,) = files_of(str(put("a.npz", MATRIX)))
    streams.pinned(matrix, digest := hashlib.sha256())
    assert digest.digest() == hashlib.sha256(MATRIX + LABELS).digest()


@pytest.fixture
def tree():
    for name in "in/a.csv", "in/day/b.csv", "in/model/model.json", "in/model/weights.npy":
        put(name)
    put("in/model/featurizer/rows.csv")
    put("other/x.npz", MATRIX)
    Path("linked").mkdir()
    Path("in/link").symlink_to("../linked")
    Path("door").symlink_to("in")
    Path("alias.csv").symlink_to("in/a.csv")
    os.link("in/a.csv", "hard.csv")


@pytest.mark.parametrize(
    ("location", "inputs", "others"),
    [
        ("in/a.csv", ["in/a.csv", "in/../in/a.csv", "alias.csv", "hard.csv"], ["in/new.csv"]),
        ("alias.csv", ["in/a.csv", "door/a.csv"], ["in/day/b.csv"]),
        (
            "in",
            ["in/a.csv", "in/new.csv", "in/new/deep/c", "door/new.csv", "linked/new.csv"],
            ["new.csv", "inside/a", "in/.new", "in/.new/a.csv", "in/README.md", "in/model/a.csv"],
        ),
        (".", ["new.csv", "in/new.csv"], ["../new.csv"]),
        ("in/*.csv", ["in/a.csv", "in/new.csv"], ["in/new.txt", "in/day/c.csv", "in/.new.csv"]),
        ("in/**/*.csv", ["in/new.csv", "in/x/y/z.csv"], ["in/x/y/z.txt", "in/model/a.csv"]),
        ("in/d*", ["in/day/c.csv", "in/dusk/c"], ["in/night/c"]),
        ("absent/*.csv", ["absent/a.csv"], ["absent/a.txt"]),
        ("file://{cwd}/in", ["in/new.csv"], ["new.csv"]),
        ("memory://in", [], ["in/a.csv"]),
        ("other/x.npz", ["other/x.labels.npy"], ["other/y.labels.npy"]),
    ],
)
def test_what_would_be_read(tree, location, inputs, others):
    with open_data(DataConfig(path=location.format(cwd=Path.cwd()))) as data:
        assert [name for name in inputs + others if data.would_read(Path(name))] == inputs


def test_held_out_files_and_missing_days_would_be_read():
    put("01/a.csv")
    config = DataConfig(path="{date-1..date:%d}", test="test.csv")
    with open_data(config, day=date(2024, 3, 2)) as data:
        names = ["02/a.csv", "test.csv", "03/a.csv"]
        assert [data.would_read(Path(name)) for name in names] == [True, True, False]


@pytest.mark.parametrize("location", ["in", "in/*", "in/**", "in/**/*.*"])
def test_a_model_folder_is_not_input(tree, location):
    with open_data(DataConfig(path=location)) as data:
        assert data.source().files == ["in/a.csv", "in/day/b.csv"]


def test_links_are_followed_unless_they_lead_back_up(tree):
    put("linked/c.csv")
    Path("linked/up").symlink_to("../in")
    Path("in/broken.csv").symlink_to("nowhere")
    put("in/.old/d.csv")
    for location in "in", "in/*", "in/**/*.csv":
        with open_data(DataConfig(path=location)) as data:
            assert data.source().files == ["in/a.csv", "in/day/b.csv", "in/link/c.csv"]


def test_a_glob_works_in_a_folder_whose_name_looks_like_one(monkeypatch):
    monkeypatch.chdir(put("[x] .y*/a.csv").parent)
    with open_data(DataConfig(path="*.csv")) as data:
        assert data.source().files == ["a.csv"]
