import bz2
import gzip
import io
import json
import lzma
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pyarrow as pa
import pytest

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.core.redaction import redact
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.layout import LABEL
from support.reading import fingerprint_of, read, rows_of, source_of, write

TEXT = b"label,n\n" + b"".join(b"%d,%d\n" % (n % 2, n) for n in range(300))
ROWS = [{"n": str(n), LABEL: str(n % 2)} for n in range(300)]


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zipped({"d/a.csv": data, "__MACOSX/d/._a.csv": "x", "d/README": "x"}),
}


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_compression_is_found_by_content_and_truncation_is_an_error(file, small_batches, kind):
    packed = COMPRESSORS[kind](TEXT)
    assert read(file(packed, "plain.csv")) == ROWS
    for cut in (3, len(packed) // 2):
        with pytest.raises(InputError, match="data is truncated or damaged"):
            read(file(packed[:-cut]), on_bad_rows="skip")


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz", "zst"])
def test_joined_archives_are_read_to_the_end(file, kind):
    assert read(file(COMPRESSORS[kind](TEXT[:500]) + COMPRESSORS[kind](TEXT[500:]))) == ROWS


def test_folders_and_globs_read_parts_in_name_order(file, tmp_path):
    file("N;Label\n2;0\n", "in [1]/b.csv")
    file(gzip.compress(b"label,n\n1,1\n"), "in [1]/a.csv.gz")
    for name in ("_SUCCESS", "c.csv", ".a.csv.crc"):
        file("", f"in [1]/{name}")
    (tmp_path / "in [1]/loop").symlink_to(tmp_path / "in [1]")
    expected = [{"n": "1", LABEL: "1"}, {"n": "2", LABEL: "0"}]
    assert read(tmp_path / "in [1]") == read(tmp_path / "*/*.csv*") == expected
    file("n,m\n2,3\n", "in [1]/d.csv")
    with pytest.raises(InputError, match=r"d\.csv and .* different columns.*'label'"):
        read(tmp_path / "in [1]")


def test_a_test_file_in_the_training_folder_is_held_out(file, tmp_path):
    file(TEXT, "train.csv")
    test = file(TEXT, "test.csv")
    source = source_of(tmp_path, test=test)
    assert (rows_of(source), source.warnings) == (ROWS, [])


def test_the_fingerprint_follows_content_not_place(file):
    first = fingerprint_of(file(TEXT, "a.csv"))
    assert fingerprint_of(file(TEXT, "moved/b.csv")) == first
    assert fingerprint_of(file(TEXT.replace(b"1,299", b"0,299"), "a.csv")) != first


def test_fsspec_files_folders_and_globs(tmp_path):
    root = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe(f"{root}/a.csv.gz", gzip.compress(TEXT))
    assert read(f"{root}/a.csv.gz") == read(root) == read(f"{root}/*.gz") == ROWS


@pytest.fixture
def server(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{running.server_port}"
        running.shutdown()


def test_a_web_address_is_read_and_its_credentials_never_shown(file, server):
    file(zipped({"a.csv": TEXT + b"1,2,3\n"}), "a.zip")
    for name, message in (("a.zip", "line 302"), ("absent", "does not exist")):
        with pytest.raises(InputError, match=f"http://{server}/{name}.*{message}") as raised:
            read(f"http://someone:secret@{server}/{name}?token=secret")
        assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cr@et@bucket/a.csv", "s3://bucket/a.csv"),
        ("https://token@example.com:8443/a@b.csv?sig", "https://example.com:8443/a@b.csv"),
        ("zip://a.csv::ftp://me:p?w@example.com/a.zip", "zip://a.csv::ftp://example.com/a.zip"),
        ("s3://bucket/part-?.csv", "s3://bucket/part-?.csv"),
        ("folder/me@work?.csv", "folder/me@work?.csv"),
    ],
)
def test_redaction(url, shown):
    assert redact(url) == shown


def test_skipped_rows_are_counted_and_written_out(file, tmp_path):
    path, rejects = file(TEXT + b"=1,2,3\n"), tmp_path / "out/rejects.jsonl"
    source = source_of(path, rejects=rejects, on_bad_rows="skip")
    assert rows_of(source) == rows_of(source) == ROWS
    assert source.skipped_rows == 1
    record = json.loads(rejects.read_text())
    assert (record["file"], record["line"], record["text"]) == (str(path), 302, "=1,2,3")
    with pytest.raises(InputError, match=r"1 of 301 rows are malformed.*line 302"):
        read(path, on_bad_rows="skip", max_bad_share=0.001)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n", "has no rows"),
        (b"\x80\x04\x95", "pickle"),
        (b"<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs", "Git LFS"),
        (bytes(range(256)), "is not text"),
        (zipped({"[Content_Types].xml": ""}), "save it as .xlsx or CSV"),
        (zipped({}), "holds no data files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_data_is_named(file, content, message):
    with pytest.raises(InputError, match=message):
        read(file(content))


def test_a_missing_file_suggests_a_near_one(file, tmp_path):
    file(TEXT, "train.csv")
    with pytest.raises(InputError, match=r"does not exist; did you mean .*train\.csv"):
        read(tmp_path / "trian.csv")
    with pytest.raises(InputError, match="no file matches"):
        read(tmp_path / "*.svm")
    with pytest.raises(InputError, match="no data: give a path"):
        read("")


def test_a_sparse_file_cannot_stand_in_for_a_table(file):
    trained = source_of(file(TEXT)).layout
    with pytest.raises(InputError, match="is svmlight data, but csv is expected"):
        read(file("1 1:1\n"), trained=trained)


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("MAX_ROW_BYTES", b"1 1:1\n0" + b" 1:1" * 9000, "line 2: the row is longer"),
        ("MAX_ROW_BYTES", b'"label","a"\n"1","' + b"x\n" * 9000, "line 2: .*quote left open"),
        ("MAX_COLUMNS", b"a," * 9000 + b"label\n", "9,001 columns, and the limit is 5,000"),
        ("EXPANSION_GRACE_BYTES", bz2.compress(b"1 1:1\n" * 10**5), "expands to more than"),
        ("MAX_JSON_DOCUMENT_BYTES", b"[" + b'{"y": 1},\n' * 900, "write one object a line"),
    ],
    ids=["row", "open quote", "columns", "expansion", "document"],
)
def test_limits(file, small_batches, monkeypatch, limit, content, message):
    monkeypatch.setattr(limits, limit, 5000)
    with pytest.raises(InputError, match=message):
        read(file(content))


def test_several_paths_are_one_data_set_in_the_given_order(tmp_path):
    late, early = (write(tmp_path / day / "a.csv", f"label,day\n1,{day}\n") for day in ("d2", "d1"))
    config = DataConfig(path=[late.parent, early, late])
    assert [row["day"] for row in read(config.path)] == ["d2", "d1"]
    assert DataConfig(path=[early]).path == str(early)
    with pytest.raises(InputError, match="d3 does not exist"):
        read((str(early), str(tmp_path / "d3")))
