"""A model's folder gives one whole model or a named error, whatever has happened to it."""

import itertools
import shutil
import signal
from dataclasses import replace

import pytest

from lassoflow.core.errors import InputError
from lassoflow.models import load_model
from lassoflow.models.folder import save_model
from support.dying import context
from support.pipeline import additive_table, as_csv
from support.processes import PATIENCE
from support.saving import save_in_step, save_until
from support.trained import linear_model_of

ROWS = additive_table(20, seed=5)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Two saved models that share no file, by their scores."""
    folder, found = tmp_path_factory.mktemp("models"), {}
    for seed, C in enumerate([0.05, 10]):
        data = as_csv(additive_table(600, seed), folder)
        model = linear_model_of(data, f"search.Cs={C}", label="bought")
        save_model(replace(model, threshold=0.3 + seed / 10), folder / str(seed))
        found[scores(folder / str(seed))] = folder / str(seed)
    return found


@pytest.fixture
def target(sources, tmp_path):
    return shutil.copytree(next(iter(sources.values())), tmp_path / "model")


def scores(folder):
    model = load_model(folder)
    return model.threshold, *model.predict_proba(ROWS)[:, 1]


def files(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


def test_a_kill_at_every_step_of_a_save_leaves_a_whole_model(sources, target):
    """Each save starts on what the kill before it left."""
    (target / "notes.txt").write_text("mine")
    before, kills, outcomes = files(target), 0, set()
    for step in itertools.count():
        held = scores(target)
        (other,) = sources.keys() - {held}
        process = context().Process(target=save_until, args=(sources[other], target, step))
        process.start()
        process.join()
        assert scores(target) in sources
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        kills += 1
        outcomes.add(scores(target) == held)
    assert kills >= 100
    assert outcomes == {True, False}
    assert (scores(target), files(target)) == (other, before)


def test_racing_saves_leave_a_whole_model_and_a_reader_never_sees_a_mix(sources, target):
    barrier, before, rounds = context().Barrier(3, timeout=PATIENCE), files(target), 60
    savers = [
        context().Process(target=save_in_step, args=(source, target, barrier, rounds))
        for source in sources.values()
    ]
    for saver in savers:
        saver.start()
    try:
        for _ in range(rounds):
            barrier.wait()
            while barrier.n_waiting < 2 and all(saver.is_alive() for saver in savers):
                assert scores(target) in sources
            assert scores(target) in sources
            assert files(target) == before
            barrier.wait()
    except BaseException:
        barrier.abort()
        raise
    finally:
        for saver in savers:
            saver.join()
    assert [saver.exitcode for saver in savers] == [0, 0]


def test_one_changed_byte_in_any_file_is_a_named_error(target):
    paths = [path for path in target.rglob("*") if path.is_file()]
    assert len(paths) == 5
    for path in paths:
        content = path.read_bytes()
        at = max(content.rfind(digit) for digit in (b"1", b"2", b"3"))
        at = content.index(b'"center":') + 13 if path.name == "featurizer.json" else at
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        with pytest.raises(InputError, match=f"{path.name} is missing or damaged"):
            load_model(target)
        path.write_bytes(content)


def test_a_save_deletes_nothing_of_the_users(target):
    theirs = [target / name / "a.txt" for name in (".saving-x", ".saving-abcd1234", "a.partial")]
    for path in theirs:
        path.parent.mkdir()
        path.write_text("mine")
    save_model(load_model(target), target)
    assert [path.read_text() for path in theirs] == ["mine"] * 3
