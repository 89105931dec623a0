import json

import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers.layout import LABEL
from support.reading import read

RECORDS = [{"label": True, "day": "2024-01-02", "n": 1}, {"label": False, "day": None, "n": 2}]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\ufeff\n" + LINES.replace("\n", "\r\n\r\n"),
        LINES.encode("utf-16"),
        LINES.replace("}", ", }"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2).replace("\n  }", ",\n  }"),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
)
def test_lines_arrays_and_indented_objects_give_the_same_rows(file, text):
    assert read(file(text)) == [
        {"day": "2024-01-02", "n": 1, LABEL: "true"},
        {"day": None, "n": 2, LABEL: "false"},
    ]


def test_a_closing_comma_inside_text_is_kept(file):
    text = '{"y": 1, "t": "a\\",}", "l": [1,],}\n'
    assert read(file(text)) == [{"t": 'a",}', "l": ["1"], LABEL: "1"}]


def test_nesting_lists_and_mixed_types(file):
    text = '{"y": 1, "a": {"b": 2}, "t": ["x", 3], "m": 5}\n{"y": "1.0", "m": "007"}\n'
    assert read(file(text)) == [
        {"a.b": 2, "t": ["x", "3"], "m": "5", LABEL: "1"},
        {"a.b": None, "t": None, "m": "007", LABEL: "1"},
    ]


def test_a_late_type_and_late_keys_are_kept(file, small_batches):
    first = '{"n": 1, "a": {"b": "\\"new\\": ["}}\n' * 200
    late = '{"y": 0, "n": 1.5, "new": 2}\n{"a": {"n": 3}}\n{"a": 4}\n'
    rows = read(file(first + late))
    assert [{key: v for key, v in row.items() if v} for row in rows[-3:]] == [
        {"n": 1.5, "new": 2, LABEL: "0"},
        {"a.n": 3},
        {"a": 4},
    ]


def test_a_key_whose_first_line_is_malformed_is_still_found(file, small_batches):
    text = '{"y": 1, "n": 1}\n' * 200 + '{"y": 0, "new": "\\\n{"y": 0, "new": 2}\n'
    assert read(file(text), on_bad_rows="skip")[-1] == {"n": None, "new": 2, LABEL: "0"}


@pytest.mark.parametrize("as_array", [False, True])
def test_a_late_key_of_any_file_is_a_column(file, small_batches, as_array):
    early = [{"y": 1, "n": 1}] * 4200
    for name, records in ("a", early), ("b", [*early, {"y": 0, "new": 2}]), ("c", early):
        text = json.dumps(records) if as_array else "\n".join(map(json.dumps, records))
        path = file(text, f"{name}.json")
    for rows in read(path.parent), read(path.with_name("b.json")):
        assert [row for row in rows if row["new"]] == [{"n": None, "new": 2, LABEL: "0"}]


@pytest.mark.parametrize("document", ["{}", "[{}]"])
@pytest.mark.parametrize(("opening", "closing"), [('{"a":', "}"), ("[", "]")])
def test_32_levels_of_nesting_are_the_limit(file, document, opening, closing):
    def nested(levels):
        inner = opening * (levels - 1) + "1" + closing * (levels - 1)
        return file(document.format(f'{{"y": 1, "a": {inner}}}'))

    assert len(read(nested(32))) == 1
    with pytest.raises(InputError, match=r"line 1: .*limit of 32 levels"):
        read(nested(33))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"label": true, "n": ', "not valid JSON"),
        ("[1]", "expected a JSON object"),
        ('{"n": 1, "n": 2}', "'n' appears twice"),
        ('{"n":' * 5000 + "1" + "}" * 5000, "nested"),
    ],
    ids=["cut", "array", "repeat", "deep"],
)
def test_a_malformed_line_is_named_with_its_cause(file, line, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        read(file(LINES + line))


def test_a_truncated_array_is_refused(file):
    with pytest.raises(InputError, match="not valid JSON"):
        read(file(json.dumps(RECORDS)[:-1]))
