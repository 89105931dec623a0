import subprocess
import sys

import pytest

from lassoflow.core.errors import InputError
from lassoflow.core.storage import Manifest, atomic, is_locked, locked

KILLED_WRITER = """
import os, pathlib, sys
from lassoflow.core.storage import atomic
with atomic(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os._exit(9)
"""


class Sample(Manifest):
    FILE = "sample.json"
    size: int


def test_a_killed_writers_draft_goes_with_the_next_write_and_a_live_ones_stays(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "a"]).returncode == 9
    assert [path.read_text() for path in tmp_path.glob(".*.partial")] == ["half"]
    with atomic(tmp_path / "b") as live:
        live.write_text("b")
        with atomic(tmp_path / "c") as other:
            other.write_text("c")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b": "b", "c": "c"}


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (target := tmp_path / "a").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic(target) as draft:
        draft.write_text(str(draft.write_text("new") / 0))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_lock_leaves_no_file(tmp_path):
    with locked(tmp_path / "lock"):
        assert is_locked(tmp_path / "lock")
    assert not is_locked(tmp_path / "lock")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [(":123", ":124", "missing or damaged"), ('version":3', 'version":4', "upgrade lassoflow")],
)
def test_a_manifest_that_was_changed_is_refused(tmp_path, old, new, cause):
    Sample(size=123).write(tmp_path, {"a": b"content"})
    assert bytes(Sample.read(tmp_path).file(tmp_path, "a")) == b"content"
    (path := tmp_path / Sample.FILE).write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        Sample.read(tmp_path)
