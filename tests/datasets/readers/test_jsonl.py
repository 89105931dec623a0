import json

import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers import LABEL
from support.reading import read, rows_of, source_of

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


def test_a_late_type_is_kept_and_a_late_key_is_reported(file, small_batches):
    source = source_of(file('{"y": 1, "n": 1}\n' * 200 + '{"y": 0, "n": 1.5, "new": 2}\n'))
    assert rows_of(source)[-1] == {"n": 1.5, LABEL: "0"}
    assert "'new'" in source.warnings[0]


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
