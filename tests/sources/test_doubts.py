"""What can be read in only one way is read so, and what cannot is asked about."""

import csv
import io

import fsspec
import openpyxl
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.inspection import inspect_data
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.datasets.targets.classes import ClassTarget
from support.online import Updated
from support.reading import read, source_of, write
from support.tables import fit, labelled

N = 60
FLAG, SEX, DECK = [0, 1, 1] * 20, ["f", "m"] * 30, ["1st", "2nd", "3rd"] * 20
V = [k / 7 for k in range(N)]


def as_text(rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def table(folder, **columns):
    return write(folder / "rows.csv", as_text([columns, *zip(*columns.values(), strict=True)]))


@pytest.mark.parametrize(
    ("columns", "candidates"),
    [
        ({"class": DECK, "v": V, "survived": FLAG}, "'class', 'survived'"),
        ({"happy": FLAG, "v": V, "class": ["eco", "business"] * 30}, "'class', 'happy'"),
        ({"sex": SEX, "bought": FLAG, "v": V}, "'sex', 'bought'"),
        ({"sex": SEX, "v": V, "species": DECK}, "'sex', 'species'"),
        ({"sex": SEX, "v": V, "sorted": [0] * N}, "'sex', 'sorted'"),
        ({"id": range(N), "sex": SEX, "price": V}, "'sex', 'price'"),
        ({"label": DECK, "v": V, "target": FLAG}, "'label', 'target'"),
    ],
)
def test_several_possible_labels_are_asked_about(tmp_path, columns, candidates):
    with pytest.raises(InputError, match=rf"it could be {candidates}\).* --label"):
        source_of(table(tmp_path, **columns))


def test_inspect_shows_the_likeliest_label_and_says_that_there_are_others(tmp_path):
    report = inspect_data(DataConfig(path=table(tmp_path, id=range(N), sex=SEX, bought=FLAG)))
    assert (report["label"], report["labels"]) == ("bought", {"0": 20, "1": 40})
    assert "it could be 'bought', 'sex'" in report["warnings"][0]


@pytest.mark.parametrize(
    ("columns", "options", "label"),
    [
        ({"sex": SEX, "label": DECK, "bought": FLAG}, {}, "label"),
        ({"sex": SEX, "Class": FLAG}, {}, "Class"),
        ({"deck": DECK, "v": V, "class": DECK}, {}, "class"),
        ({"age": [*range(30)] * 2, "v": V, "bought": FLAG}, {}, "bought"),
        ({"patient_id": [f"p{k // 2}" for k in range(N)], "sick": FLAG}, {}, "sick"),
        ({"x": V, "y": V, "kind": DECK}, {}, "kind"),
        ({"n": FLAG, "v": V, "kind": DECK}, {"weight": "n"}, "kind"),
        ({"sex": SEX, "v": V, "kind": DECK}, {"positive": "2nd"}, "kind"),
    ],
)
def test_the_only_possible_label_is_taken(tmp_path, columns, options, label):
    assert source_of(table(tmp_path, **columns), **options).layout.label == label


@pytest.mark.parametrize("positive", [None, "fee"])
@pytest.mark.parametrize(
    "labels",
    [
        ["card", "fee", "card,fee"],
        ["card; fee", "fee; card", "loan"],
        ["['card']", "['fee']", "['card', 'fee']"],
        ["card", "fee", "loan", "card fee", "card loan", "fee loan"],
    ],
)
def test_a_row_takes_one_label(labels, positive):
    with pytest.raises(InputError, match="a row takes one label"):
        ClassTarget.for_labels(labels, DataConfig(positive=positive))
    assert {*ClassTarget.for_labels(labels, DataConfig(merge_labels=False)).classes} == {*labels}


def test_a_comma_alone_makes_no_list_of_labels():
    labels = ["No", "Portland, ME", "Portland, OR", "Salem, OR", "Yes", "Yes, often"]
    assert ClassTarget.for_labels(labels, DataConfig()).classes == tuple(labels)


ANSWERS = [
    [9000 + k, "Bus" * (k % 2), "Bike" * (k % 3 > 0), "Car" * (k % 5 > 0), "", ["Yes", "No"][k % 2]]
    for k in range(40)
]
WORDS = [[9000 + k, SEX[k], DECK[k], ["Yes", "No"][k % 4 > 0]] for k in range(40)]
SURVEYS = {
    "plain": (["Id,Sex,Deck,Move?", ",Response,Response,Response"], WORDS, "Deck"),
    "own words": (["Id,Sex,Deck,Move?", ",Pick one,Pick one,Yes or no"], WORDS, "Deck"),
    "merged": (["Id,You,,Move?", ",sex,deck,Pick one"], WORDS, "You deck"),
    "options": (["Id,Travel,,,,Move?", ",Bus,Bike,Car,Ship,Response"], ANSWERS, "Travel Bike"),
    "three rows": (["Id,Q1,Q2,Move?", "a,b,c,d", '"{""ImportId"":1}",e,f,g'], WORDS, "Q2"),
}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(("headers", "answers", "third"), SURVEYS.values(), ids=SURVEYS)
def test_a_surveys_further_headers_are_no_rows(tmp_path, headers, answers, third, suffix):
    rows, path = [*csv.reader(headers), *answers], tmp_path / f"survey.{suffix}"
    if suffix == "csv":
        path.write_text(as_text(rows))
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        if blanks := rows[0].count(""):
            book.active.merge_cells(start_row=1, end_row=1, start_column=2, end_column=2 + blanks)
        book.save(path)
    layout = source_of(path, label="Move?").layout
    assert layout.columns[2] == third
    for found in read(path, label="Move?"), read(path, trained=layout):
        assert [row[LABEL] for row in found] == [row[-1] for row in answers]


@pytest.mark.parametrize(
    "columns",
    [
        {"sex": ["x", *SEX], "deck": ["9th", *DECK], "v": ["", *V]},
        {"sex": ["a note", *(f"note {k}" for k in range(N))], "v": ["old", *V]},
    ],
)
def test_an_unusual_first_row_is_not_taken_for_a_header_when_scoring(tmp_path, columns):
    trained = source_of(table(tmp_path, sex=SEX, deck=DECK, v=V, label=FLAG)).layout
    assert len(read(table(tmp_path, **columns), trained=trained)) == N + 1


def filled(folder, *names):
    for name in names:
        write(folder / name, labelled(["a", "b"], 100).to_csv(index=False))
    return folder


@pytest.mark.parametrize(
    ("names", "below", "setting"),
    [
        (["train.csv", "test.csv"], "", "test=.*/test.csv,"),
        (["train.csv", "test.csv"], "*.csv", "test=.*/test.csv,"),
        (["train/0.csv", "test/0.csv"], "", "test=.*/test,"),
        (["split=train/0.csv", "split=dev/0.csv"], "", "validation=.*/split=dev,"),
        (["loansTrain.csv", "loansValid.csv"], "", "validation=.*/loansValid.csv,"),
        (["loans.csv", "loans_test.csv"], "", "test=.*/loans_test.csv,"),
        (["a9a", "a9a.t"], "", "test=.*/a9a.t,"),
    ],
)
def test_held_out_files_are_not_trained_on(tmp_path, names, below, setting):
    with pytest.raises(InputError, match=f"--set data.{setting}"):
        fit(filled(tmp_path / "data", *names) / below)


def test_held_out_files_may_be_held_out_scored_or_named(tmp_path, home):
    folder = filled(tmp_path / "data", "train.csv", "test.csv")
    with pytest.raises(InputError, match=r"data\.test="):
        Updated(folder, tmp_path / "online")
    model = fit(folder, f"data.test={folder}/test.csv").model
    assert len(model.predict(folder)) == inspect_data(DataConfig(path=folder))["rows"] == 200
    assert fit(folder, f"data.path=[{folder}, {folder}/test.csv]").model.nnz
    assert fit(filled(tmp_path / "trial", "group=test/0.csv", "group=b/dev_pay.csv")).model.nnz


def test_tables_in_folders_are_not_taken_for_raw_files(tmp_path):
    folder = filled(tmp_path, "2023/rows.txt", "2024/rows.txt")
    with pytest.raises(InputError, match=r"set data\.format"):
        read(folder)
    assert (len(read(folder, format="csv")), len(read(folder, format="files"))) == (200, 2)


def test_a_point_among_semicolons_may_mark_thousands(tmp_path):
    path = write(tmp_path / "rows.csv", "label;price\n1;950\n0;1.250\n")
    with pytest.raises(InputError, match=r"line 3: .*'1\.250' may mark decimals or thousands"):
        read(path)
    assert read(path, decimal=",")[1]["price"] == "1250"


class Bucket(MemoryFileSystem):
    """Remembers its listings, as s3fs and gcsfs do."""

    protocol = "bucket"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("bucket:/"))

    def find(self, path, **options):
        if path not in self.dircache:
            self.dircache[path] = super().find(path, **options)
        return self.dircache[path]

    def invalidate_cache(self, path=None):
        self.dircache.clear()


def test_a_file_that_lands_in_a_store_is_read_the_next_time(tmp_path):
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    for day in 1, 2:
        fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/{day}.csv", b"label,x\n1,2\n")
        assert len(read(f"bucket://{tmp_path.name}")) == day
