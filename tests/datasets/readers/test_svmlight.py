import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

from lassoflow.core.errors import InputError
from lassoflow.datasets import read_svmlight
from lassoflow.datasets.readers.layout import WEIGHT
from support.reading import read, read_sparse, source_of
from support.shared_data import shared_path


@pytest.mark.parametrize(
    "name",
    [
        "a9a/a9a.t.gz",
        "agaricus/agaricus.txt.test.gz",
        "heart_scale/heart_scale",
        "news20-sample/news20-multiclass.gz",
        "rcv1-sample/train.svm.gz",
        "reuters-acq/train.svm.gz",
        "w8a/w8a.gz",
        "svmlight-quirks/a9a_qid_zero_based.txt",
        "svmlight-quirks/svmlight_classification.txt",
    ],
)
def test_real_files_equal_scikit_learns_reading_exactly(name):
    X, y = read_svmlight(shared_path(name))
    expected_X, expected_y = load_svmlight_file(str(shared_path(name)))
    assert (X.shape, X.dtype) == (expected_X.shape, expected_X.dtype)
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(X, part), getattr(expected_X, part))
    np.testing.assert_array_equal(y, expected_y)
    assert source_of(shared_path(name)).layout.format == "svmlight"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# export\n1 1:1 # seen 12:30\n0 2:1\n", [("1", [(1, 1)]), ("0", [(2, 1)])]),
        ("1 1:1\n\n0\n\n", [("1", [(1, 1)]), ("0", [])]),
        ("1 3:1 1:2", [("1", [(1, 2), (3, 1)])]),
        ("+1 qid:7\t2:.5e1 \r\n-1.0 0:-2.\r\n", [("1", [(2, 5)]), ("-1", [(0, -2)])]),
        ("spam 1:1\nhäm 2:1\n", [("spam", [(1, 1)]), ("häm", [(2, 1)])]),
        ("1 4294967297:1 18446744073709551615:2\n", [("1", [(2**32 + 1, 1), (2**64 - 1, 2)])]),
    ],
)
def test_quirks_give_the_right_rows(file, text, expected):
    assert read_sparse(file(text)) == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 2:1 02:5", "feature 2 appears more than once"),
        ("0 1:nan", "not finite"),
        ("0 1:-inf", "not finite"),
        ("0 1:1e200", "beyond the limit"),
        ("0 1:0,5", "decimals with a point"),
        ("0 1:", "not a number"),
        ("0 1:1e", "not a number"),
        ("0 1:1 7", "expected id:value"),
        ("0 -1:1", "expected id:value"),
        ("0 18446744073709551616:1", "beyond the limit of 2"),
        ("1,0 1:1", "several labels"),
        ("nan 1:1", "label 'nan' is not finite"),
        ("1:1 2:1", "no label"),
    ],
)
def test_a_malformed_line_is_named_with_its_cause(file, small_batches, line, cause):
    with pytest.raises(InputError, match=f"data, line 502: .*{cause}"):
        read(file("# note\n" + "1 1:1\n" * 500 + line + "\n1 1:1\n"))


def test_labels_are_optional_once_trained(file):
    trained = source_of(file("1 0:1\n0 1:1\n")).layout
    assert read_sparse(file("1:1 9:2\n0\n"), trained=trained) == [
        (None, [(1, 1), (9, 2)]),
        ("0", []),
    ]


def test_weights_may_follow_labels(file):
    assert [row[WEIGHT] for row in read(file("1:0.5 1:1\n0 2:1\n"), weight="label")] == [0.5, 1]


def test_each_part_may_carry_weights(file):
    file("1:0.5 1:1\n", "parts/a.svm")
    folder = file("0:2 2:1\n", "parts/b.svm").parent
    for options in {"weight": "label"}, {"trained": source_of(folder, weight="label").layout}:
        assert [row[WEIGHT] for row in read(folder, **options)] == [0.5, 2]


def test_the_base_is_decided_once_for_all_files(file):
    file("1 1:5\n", "parts/a.svm")
    X, _ = read_svmlight(file("0 0:7\n", "parts/b.svm").parent)
    assert X.toarray().tolist() == [[0, 5], [7, 0]]


def test_base_and_width_can_be_fixed_for_a_test_file(file):
    path = file("1 1:5 9:1\n")
    assert read_svmlight(path, zero_based=True, n_features=3)[0].toarray().tolist() == [[0, 5, 0]]
    assert read_svmlight(path, n_features=20)[0].shape == (1, 20)
    with pytest.raises(InputError, match="not one-based"):
        read_svmlight(file("1 0:1\n"), zero_based=False)


def test_a_huge_id_is_kept_or_refused_but_never_allocated_by(file):
    X, y = read_svmlight(file(f"a {2**62}:1\n"))
    assert (X.shape, X.indices.tolist(), y.tolist()) == ((1, 2**62), [2**62 - 1], ["a"])
    with pytest.raises(InputError, match="compact columns"):
        read_svmlight(file(f"1 {2**64 - 1}:1\n"))
