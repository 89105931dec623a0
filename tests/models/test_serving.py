"""A served row scores as it does from a file. Requests go through MLflow's own parsing."""

import base64
import json
import os
import runpy
import subprocess
import sys

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations
from packaging.requirements import Requirement

from lassoflow.core.errors import InputError
from lassoflow.models import export_model
from lassoflow.tracking.packaging import package_model
from support.pipeline import additive_table, as_csv
from support.trained import as_svmlight, linear_model_of, numbered_rows

BIG_IDS = [1234567890123456789, 2234567890123456781]
LABELS = np.random.default_rng(0).integers(2, size=300).tolist()


@pytest.fixture
def served(tmp_path):
    def serve(model):
        package_model(model, tmp_path / "packaged")
        loaded = mlflow.pyfunc.load_model(str(tmp_path / "packaged"))

        def post(*records):
            body, schema = {"dataframe_records": records}, loaded.metadata.get_input_schema()
            answer = invocations(json.dumps(body), "application/json", loaded, schema)
            return [row["probability"] for row in json.loads(answer.response)["predictions"]]

        return post

    return serve


def test_an_answer_names_the_logged_model_unless_a_release_packed_it(tmp_path):
    model = linear_model_of(as_csv(rows := additive_table(500), tmp_path), label="bought")
    package_model(model, folder := tmp_path / "packaged", model_id="m-123")
    loaded = mlflow.pyfunc.load_model(str(folder))
    answer = loaded.predict(rows := rows.dropna()[:3])
    assert list(answer) == loaded.metadata.get_output_schema().input_names()
    assert answer.pop("model_version").tolist() == ["m-123"] * 3
    (folder / "model_version.txt").unlink()
    pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(str(folder)).predict(rows), answer)


def as_jsonl(records, path):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


def test_an_id_that_has_lost_digits_is_refused(served, tmp_path):
    rows = pd.DataFrame({"user": [BIG_IDS[y] for y in LABELS], "label": LABELS})
    model = linear_model_of(as_csv(rows, tmp_path), "features.columns.user=categorical")
    post, expected = served(model), model.predict_proba(rows.assign(user=BIG_IDS[1]))[0, 1]
    assert expected > 0.9
    assert post({"user": BIG_IDS[1]}) == pytest.approx([expected])
    assert post({"user": str(BIG_IDS[1])}, {"user": ""})[0] == pytest.approx(expected)
    assert model.predict_proba([{"user": BIG_IDS[1]}, {"user": None}])[0, 1] == expected
    with pytest.raises(MlflowException, match=r"'user' .* lost its last digits"):
        post({"user": BIG_IDS[1]}, {"user": 0.5})
    with pytest.raises(InputError, match="lost its last digits"):
        model.predict_proba({"user": float(BIG_IDS[1])})


@pytest.mark.parametrize("source", ["files", "parquet"])
def test_bytes_come_in_base64(served, tmp_path, source):
    contents = [bytes([0, 255, 144, y, at % 200]) for at, y in enumerate(LABELS)]
    data = tmp_path / "data"
    if source == "parquet":
        pd.DataFrame({"content": contents, "label": LABELS}).to_parquet(data)
    for at, y in enumerate(LABELS if source == "files" else []):
        (data / str(y)).mkdir(parents=True, exist_ok=True)
        (data / str(y) / str(at)).write_bytes(contents[at])
    model = linear_model_of(data, "features.columns.content=bytes")
    post, expected = served(model), model.predict_proba(contents[:9])[:, 1]
    sent = [{"content": base64.encodebytes(own).decode()} for own in contents[:9]]
    assert np.ptp(expected) > 0.8
    assert post(*sent) == pytest.approx(expected)
    assert post(sent[0]) == pytest.approx(model.predict_proba(contents[0])[:, 1])
    with pytest.raises(MlflowException, match="send it in base64"):
        post({"content": "not base64!"})


def test_json_may_nest_and_leave_out_its_nulls(served, tmp_path):
    records = [
        {"label": y, "user": {"age": 30 + 9 * y + at % 20}}
        | ({"coupon": "A"} if y and at % 2 else {})
        for at, y in enumerate(LABELS)
    ]
    model = linear_model_of(as_jsonl(records, tmp_path / "train.jsonl"))
    assert {*model.featurizer.input_columns} == {"user.age", "coupon"}
    new = [{"user": {"age": 60}}, {"user.age": 31, "coupon": None}, {"user": {"age": None}}]
    post, expected = served(model), model.predict_proba(as_jsonl(new, tmp_path / "new.jsonl"))[:, 1]
    assert post(*new) == pytest.approx(expected)
    assert [post(row)[0] for row in new] == pytest.approx(expected)


@pytest.mark.parametrize("write", [as_csv, as_jsonl])
def test_a_row_that_lacks_a_column_gets_one_answer_alone_and_beside_a_whole_one(
    served, tmp_path, write
):
    records = [{"label": y, "size": y + at % 3, "shop": "ab"[y]} for at, y in enumerate(LABELS)]
    del records[0]["shop"]
    data = (pd.DataFrame(records), tmp_path) if write is as_csv else (records, tmp_path / "a.jsonl")
    model = linear_model_of(write(*data), "search.Cs=[1]", "search.l1_ratio=0.1", "split.test=0")
    post, whole = served(model), {"size": 1, "shop": "a"}
    export_model(model, "python", tmp_path / "model.py")
    exported = runpy.run_path(str(tmp_path / "model.py"))["predict_proba"]

    for rows in [{"shop": "a"}], [whole, {"shop": "a"}], [{"shop": "a"}, whole]:
        with pytest.raises(InputError, match=f"row {1 + (rows[0] is whole)} has no column 'size'"):
            model.predict_proba(rows)
        with pytest.raises(MlflowException, match="'size'"):
            post(*rows)
    with pytest.raises(ValueError, match="no column 'size'"):
        exported({"shop": "a"})
    null = whole | {"size": None}
    assert post(null) == pytest.approx(model.predict_proba(null)[:, 1])
    with pytest.raises(MlflowException, match=r'row 2 has no .*send ""'):
        post(whole, null)

    for row in {"size": 1}, {"size": "", "shop": "a"}:
        expected = model.predict_proba({"shop": None} | row | {"size": row["size"] or None})[0, 1]
        found = [post(row)[0], post(whole, row)[1], model.predict_proba([whole, row])[1, 1]]
        assert [*found, exported(row)[1]] == pytest.approx([expected] * 4)


def test_a_key_that_one_row_outside_the_sample_lacked_is_optional(tmp_path, monkeypatch):
    monkeypatch.setattr("lassoflow.datasets.ingestion.split_writer.SAMPLE_ROWS", 30)
    records = [{"label": y, "size": y + at / 300} for at, y in enumerate(LABELS)] + [{"label": 1}]
    model = linear_model_of(as_jsonl(records, tmp_path / "train.jsonl"))
    assert not model.origin.usual.missing
    assert model.predict_proba(records).shape == (301, 2)


def test_a_request_without_its_line_is_refused_beside_a_whole_one(served, tmp_path):
    post = served(linear_model_of(as_svmlight(*numbered_rows(), tmp_path / "rows.svm")))
    for rows in [{"line": "1:1"}, {}], [{"line": None}]:
        with pytest.raises(MlflowException, match="line"):
            post(*rows)


def test_a_no_break_space_is_part_of_a_word(served, tmp_path):
    lines = [f"| new{' ' if y else chr(0xA0)}york" for y in LABELS]
    text = "".join(f"{y} {line}\n" for y, line in zip(LABELS, lines, strict=True))
    (file := tmp_path / "rows.vw").write_text(text, encoding="utf-8")
    model = linear_model_of(file, "features.keep_leaks=true")
    post, expected = served(model), model.predict_proba(file)[:9, 1]
    assert np.ptp(expected) > 0.8
    assert post(*({"line": line} for line in lines[:9])) == pytest.approx(expected)
    assert [post({"line": line})[0] for line in lines[:9]] == pytest.approx(expected)


@pytest.mark.long
def test_the_wheel_scores_by_itself_where_nothing_is_writable(tmp_path):
    model = linear_model_of(as_csv(additive_table(500), tmp_path), label="bought")
    package_model(model, packaged := tmp_path / "packaged")
    *pins, links, own = (packaged / "requirements.txt").read_text().splitlines()
    assert all("==" in pin and "lassoflow" not in pin for pin in pins)
    for platform, name in ("linux", "xgboost-cpu"), ("darwin", "xgboost"):
        boosters = [Requirement(pin) for pin in pins if "xgboost" in pin]
        assert [b.name for b in boosters if b.marker.evaluate({"sys_platform": platform})] == [name]
    # As `mlflow models build-docker` runs pip: outside the model's folder.
    (packaged / "own.txt").write_text(f"{links}\n{own}")
    install = ["install", "--no-index", "--no-compile", "--target", site := tmp_path / "site"]
    pip = [sys.executable, "-m", "pip", *install, "-r", packaged / "own.txt"]
    subprocess.run(pip, cwd=tmp_path, check=True)
    for folder in [path for path in site.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()  # so that no folder can take this name
    script = (
        "import sys; sys.modules.update(dask=None, prefect=None); sys.meta_path[:] = [f for f in "
        "sys.meta_path if 'editable' not in getattr(f, '__module__', '')]\n"
        "from lassoflow.models import pyfunc; assert 'site' in pyfunc.__file__.split('/')\n"
        "rows = {'colour': 'red', 'size': 1, 'noise': 0, 'shop': 's1'}\n"
        "print(pyfunc.load_model('packaged').predict_proba(rows)[0, 1])"
    )
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], "/dev/null/none")
    env = os.environ | nowhere | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env)
    expected = model.predict_proba({"colour": ["red"], "size": [1], "noise": [0], "shop": ["s1"]})
    assert float(printed) == pytest.approx(expected[0, 1])
