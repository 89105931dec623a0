import pyarrow as pa
import pytest

from lassoflow.datasets.readers.layout import LABEL
from lassoflow.solvers import InputError
from support.stores import NO_SPLIT


def table(labels):
    return {"label": labels, "x": [row / 2 for row in range(len(labels))]}


@pytest.mark.parametrize(
    ("labels", "rule", "classes", "codes"),
    [
        (["1", "0"], {}, ["0", "1"], [1, 0]),
        (["+1", "-1", "1.0"], {}, ["-1", "1"], [1, 0, 1]),
        (["10", "9", "2"], {}, ["2", "9", "10"], [2, 1, 0]),
        (["Yes", "no"], {}, ["no", "Yes"], [1, 0]),
        (["spam", "ham", "SPAM", "spam"], {}, ["ham", "spam"], [1, 0, 1, 1]),
        (["EU", "NA", "", "AS"], {}, ["AS", "EU", "NA"], [1, 2, 0]),
        (["0", "NA", "1", "?"], {}, ["0", "1"], [0, 1]),
        (["bad", "good"], {"positive": "bad"}, ["good", "bad"], [1, 0]),
        (["1", "2", "3"], {"positive": "2.0"}, ["not 2", "2"], [0, 1, 0]),
        (["15", "15.5", "NA", "-3"], {"threshold": 15}, ["<=15", ">15"], [0, 1, 0]),
    ],
)
def test_classes_and_codes(shop, labels, rule, classes, codes):
    ingested = shop.ingest(table(labels), split=NO_SPLIT, **rule)
    store = shop.build(ingested)
    assert ([*store.target.classes], store.labels("train").tolist()) == (classes, codes)
    assert ingested.summary["unlabelled_rows"] == len(labels) - len(codes)
    assert any("no label" in w for w in ingested.warnings) == (len(codes) < len(labels))


@pytest.mark.parametrize(
    ("labels", "rule", "message"),
    [
        (["1", "1"], {}, "only one class, '1'"),
        (["", ""], {}, "no row of .* has a label"),
        (["a", "b"], {"positive": "c"}, "no row has the label 'c'"),
        (["a", "b"], {"threshold": 1}, "needs numeric labels"),
        (["1", "2"], {"threshold": 5}, "no row of class '>5': the data has only one class"),
        (range(1500), {"family": "logistic"}, "more than 1,000 distinct values.*for classes"),
    ],
)
def test_labels_that_cannot_be_learned(shop, labels, rule, message):
    with pytest.raises(InputError, match=message):
        shop.ingest(table(labels), header=True, **rule)


def test_a_test_file_with_other_labels_is_refused(shop):
    test = shop.file(table([-1, 1]))
    with pytest.raises(InputError, match=f"{test.name}: the label '-1' is not among"):
        shop.ingest(table([0, 1]), test=test)


def test_later_rows_may_lack_labels(shop):
    rule = shop.ingest(table([0, 1])).target
    assert rule.encode(pa.table({LABEL: ["1", None]})).tolist() == [1, -1]
    assert rule.encode(pa.table({"x": [1]})).tolist() == [-1]
