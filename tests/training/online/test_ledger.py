"""Each file counts exactly once."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers import limits
from lassoflow.models import load_model
from lassoflow.training.online import ledger
from support.online import Updated, clicks

ROWS = clicks(900)
A, B, C = ROWS[:300], ROWS[300:600], ROWS[600:]


def put(table, path):
    path.parent.mkdir(exist_ok=True)
    table.to_csv(path, index=False)


@pytest.mark.parametrize("learner", ["ftrl", "sgd", "fobos"])
def test_updates_file_by_file_equal_one_pass(inbox, model, assert_learned, learner):
    settings = [f"online.learner={learner}", "online.schedule=inverse_sqrt", "online.window=250"]
    for k, table in enumerate([A, B, C]):
        put(table, inbox / f"{k}.csv")
        fed = Updated(inbox, model, *(settings if k == 0 else []))
        assert (fed.files, fed.known) == ([("new", 300)], k)
    assert (Updated(inbox, model).rows, Updated(inbox, model).known) == (0, 3)
    assert_learned(ROWS, *settings)


def test_names_of_shared_buckets_do_not_depend_on_where_updates_end(inbox, model):
    for k, table in enumerate([A, B, C]):
        put(table, inbox / f"{k}.csv")
        stepwise = Updated(inbox, model, "features.hashing=8", "online.l1=1")
    at_once = Updated(inbox, model.with_name("at once"), "features.hashing=8", "online.l1=1")
    assert stepwise.model.feature_names == at_once.model.feature_names


def test_copies_count_once_in_any_form(inbox, model, assert_learned):
    put(A, inbox / "a.csv")
    put(A, inbox / "a copy.csv")
    put(A, inbox / "a.csv.gz")
    assert Updated(inbox, model).rows == 300
    put(A, inbox / "archive" / "renamed.csv")
    A.to_parquet(inbox / "a.parquet")
    A.to_json(inbox / "a.jsonl", orient="records", lines=True)
    with zipfile.ZipFile(inbox / "bundle.zip", "w") as bundle:
        bundle.write(inbox / "a.csv", "old.csv")
        bundle.writestr("new.csv", B.to_csv(index=False))
    assert Updated(inbox, model).files == [("duplicate", 0), ("duplicate", 0), ("new", 300)]
    put(ROWS, inbox / "joined.csv")
    assert Updated(inbox, model).files == [("grown", 300)]
    assert_learned(ROWS)


def test_a_growing_log_gives_only_its_new_rows_even_after_rotation(inbox, model, assert_learned):
    for end in 300, 301, 600:
        put(ROWS[:end], inbox / "log.csv")
        fed = Updated(inbox, model)
    assert fed.files == [("grown", 299)]
    put(ROWS[:700], inbox / "log.1.csv.gz")
    put(ROWS[700:], inbox / "log.csv")
    assert Updated(inbox, model).files == [("grown", 100), ("new", 200)]
    assert_learned(ROWS)


def test_a_half_written_last_line_counts_once(inbox, model):
    text = ROWS.to_csv(index=False)
    (inbox / "log.csv").write_text(text[: len(A.to_csv(index=False)) - 2])
    Updated(inbox, model)
    (inbox / "log.csv").write_text(text)
    assert Updated(inbox, model).files == [("grown", 600)]


def with_a_changed_row(table):
    return table.assign(shop=table["shop"].mask(table.index == 150, "corrected"))


@pytest.mark.parametrize(
    ("edited", "added"),
    [
        (with_a_changed_row(A), A[:0]),
        (with_a_changed_row(ROWS[:600]), B),
        (A.drop(index=[0, 77]), A[:0]),
        (A[:100], A[:0]),
        (A.sort_values("shop"), A[:0]),
        (A.assign(label="yes"), A[:0]),
        (ROWS[100:600], B),
        (pd.concat([B, A]), B),
    ],
    ids=["cell", "cell and more", "deleted", "cut", "sorted", "relabelled", "rolling", "prepended"],
)
def test_an_edited_file_gives_only_rows_added_at_its_ends(
    inbox, model, assert_learned, edited, added
):
    put(A, inbox / "rows.csv")
    Updated(inbox, model)
    put(edited, inbox / "rows.csv")
    fed = Updated(inbox, model)
    assert fed.files == [("edited", len(added))]
    assert "cannot be undone" in fed.warnings
    assert_learned(pd.concat([A, added]))


def test_other_rows_under_an_old_name_are_new_even_if_few_are_distinct(inbox, model):
    for seed in range(4):
        table = clicks(2000, seed)[["label", "colour"]]
        table.loc[table.index % 50 > 0] = ["no", "red"]
        put(table, inbox / "latest.csv")
        assert Updated(inbox, model).files == [("new", 2000)]


def test_files_that_merely_begin_alike_are_new(inbox, model):
    put(A, inbox / "a.csv")
    put(pd.concat([A[:3], B]), inbox / "b.csv")
    assert Updated(inbox, model).files == [("new", 300), ("new", 303)]


@pytest.mark.parametrize("checkpoint_seconds", [0, 60])
def test_a_bad_file_loses_nothing(inbox, model, assert_learned, monkeypatch, checkpoint_seconds):
    monkeypatch.setattr(limits, "BATCH_BYTES", 1024)  # so that its first rows are learned
    settings = ["online.trial_rows=20", f"compute.checkpoint_seconds={checkpoint_seconds}"]
    put(A, inbox / "a.csv")
    (inbox / "b.csv").write_text(B.to_csv(index=False) + "yes,red\n")
    put(C, inbox / "c.csv")
    fed = Updated(inbox, model, *settings)
    assert "b.csv, line 302" in str(fed.bad)
    assert_learned(A)
    with pytest.raises(InputError, match=r"b\.csv, line 302"):
        Updated(inbox, model, *settings)
    assert load_model(model).feature_names == fed.model.feature_names
    put(B, inbox / "b.csv")
    assert Updated(inbox, model, *settings).rows == 600
    assert_learned(ROWS)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (B.drop(columns="label"), r"b\.csv has no column 'label'"),
        (B.drop(columns="shop"), r"b\.csv: .* no column 'shop'"),
        (B.assign(label="maybe"), r"b\.csv: the label 'maybe'"),
        (B.assign(label=None), r"no row of .*b\.csv has a label"),
    ],
)
def test_a_file_that_does_not_fit_is_named(inbox, model, assert_learned, table, message):
    put(A, inbox / "a.csv")
    Updated(inbox, model)
    put(table, inbox / "b.csv")
    with pytest.raises(InputError, match=message):
        Updated(inbox, model)
    assert_learned(A)


def test_skipped_rows_are_kept_in_the_models_folder(inbox, model, assert_learned):
    (inbox / "a.csv").write_text(A.to_csv(index=False) + "yes,red\n,red,s1,p1\n")
    fed = Updated(inbox, model, "data.on_bad_rows=skip")
    assert "1 malformed rows" in fed.warnings
    assert "1 rows of" in fed.warnings
    assert "yes,red" in next(model.glob("online/rejects/*")).read_text()
    assert_learned(A)


def test_a_bad_cell_is_named_with_its_line(inbox, model):
    ages = np.arange(len(A)) % 60
    put(A.assign(age=ages), inbox / "a.csv")
    Updated(inbox, model)
    put(B.assign(age=[*ages[:-1], "old"]), inbox / "b.csv")
    with pytest.raises(InputError, match=r"b\.csv, line 301: column 'age' holds 'old'"):
        Updated(inbox, model)


def test_empty_files_an_empty_inbox_and_the_model_itself_are_no_data(inbox):
    model = inbox / "model"
    (inbox / "a.csv").touch()
    put(A[:0], inbox / "b.csv")
    with pytest.raises(InputError, match="no rows"):
        Updated(inbox, model)
    put(A, inbox / "c.csv")
    assert Updated(inbox, model).rows == 300
    put(B, inbox / "b.csv")
    assert Updated(inbox, model).files == [("new", 300)]
    (inbox.parent / "empty").mkdir()
    assert Updated(inbox.parent / "empty", model).rows == 0


def test_unchanged_files_are_not_read_again(inbox, model, monkeypatch):
    monkeypatch.setattr(ledger, "SETTLED_SECONDS", -1)
    put(A, inbox / "a.csv")
    Updated(inbox, model)
    with monkeypatch.context() as patch:
        patch.delattr(ledger, "_digested")
        assert Updated(inbox, model).known == 1
    put(ROWS, inbox / "a.csv")
    assert Updated(inbox, model).files == [("grown", 600)]


def test_a_moved_model_still_knows_its_files(inbox, model):
    put(A, inbox / "a.csv")
    Updated(inbox, model)
    assert Updated(inbox, shutil.move(model, model.with_name("moved"))).rows == 0
