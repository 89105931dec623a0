import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers.layout import IDS, LABEL, NAMES, VALUES, WEIGHT
from support.reading import read, source_of


def named(path, **options):
    return [
        (row[LABEL], row[WEIGHT], dict(zip(row[NAMES], row[VALUES], strict=True)))
        for row in read(path, **options)
    ]


def test_labels_weights_tags_namespaces_and_scales(file):
    text = "1 2.5 'first |user age:0.5 café |item:2 x y:3\n\n-1 tag|user 7\n| a b a\n1 1 0 |\n"
    assert named(file(text)) == [
        ("1", 2.5, {"user^age": 0.5, "user^café": 1, "item^x": 2, "item^y": 6}),
        ("-1", 1, {"user^7": 1}),
        (None, 1, {"a": 2, "b": 1}),
        ("1", 1, {}),
    ]


def test_ids_are_the_published_fnv_1a_hashes(file):
    assert read(file("1 | a foobar\n"))[0][IDS] == [0xAF63DC4C8601EC8C, 0x85944171F73967E8]


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("1 |f 3:0.5 7:1\n-1 |f 2:1\n", "vw"),
        ("1 | a b\n0 | c\n", "vw"),
        ("1 'a| x\n0 'b| y\n", "vw"),
        ("1 id1|f x y\n0 id2|f y\n", "vw"),
        ("1|red car|3\n0|blue van|4\n", "csv"),
        ("label | text\n1 | red car\n0 | blue van\n", "csv"),
        ("1 | a | 3\n0 | b | 4\n", "csv"),
    ],
)
def test_pipe_separated_tables_are_told_apart(file, text, format):
    assert source_of(file(text), label=0).layout.format == format


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1 a b", r"expected a \|"),
        (b"1 |f a:x", "not a number"),
        (b"1 |f:nan a", "not finite"),
        (b"1 |f a:1e15 a:1e15", "beyond the limit"),
        (b"1 -2 |f a", "weight '-2'"),
        (b"1 1 0.7 |f a", "initial prediction"),
        (b"1:0.5 |f a", "cost or bandit"),
        (b"1 |f \xff", "not valid in the file's encoding"),
    ],
)
def test_a_malformed_line_is_named_with_its_cause(file, line, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        read(file("1 |f é\n0 |f é\n".encode() + line))


def test_a_skipped_row_leaves_no_trace_in_the_next(file):
    path = file("1 | a b c:x\n0 | c b a b\n")
    assert named(path, on_bad_rows="skip", max_bad_share=1) == [("0", 1, {"c": 1, "b": 2, "a": 1})]


def test_names_may_be_far_longer_than_the_text(file):
    space = "n" * 500
    ((_, _, features),) = named(file(f"1 |{space} " + " ".join(map(str, range(300)))))
    assert features == {f"{space}^{number}": 1 for number in range(300)}
