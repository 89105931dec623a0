import codecs
from collections import Counter

import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers.layout import LABEL, WEIGHT, Layout
from support.reading import read, rows_of, source_of
from support.shared_data import shared_path

CLEAN = 'label,city,price\nyes,Zürich,1234.5\nno,"Lyon, Rhône",-0.25\nyes,,3\n'
EXPECTED = [
    {"city": "Zürich", "price": "1234.5", LABEL: "yes"},
    {"city": "Lyon, Rhône", "price": "-0.25", LABEL: "no"},
    {"city": None, "price": "3", LABEL: "yes"},
]
SEMICOLONS = "label;city;price\nyes;Zürich;1234.5\nno;Lyon, Rhône;-0.25\nyes;;3\n"
SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "doubled carriage returns": CLEAN.replace("\n", "\r\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "cp1252": CLEAN.encode("cp1252"),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "pipes": SEMICOLONS.replace(";", "|"),
    "declared": "sep=~\n" + SEMICOLONS.replace(";", "~"),
    "decimal comma": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typed with spaces": SEMICOLONS.replace(";", " ; "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "title": "Sales, March\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "comments": "# exported\n" + CLEAN + "# end\n",
    "empty rows": CLEAN.replace("\nno", "\n \n,,\nno") + ",,\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,1237.25\n",
    "joined files": CLEAN.replace("\nno", "\n\ufefflabel,city,price\nno"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_clean_rows(file, way):
    trained = Layout.model_validate_json(source_of(file(CLEAN)).layout.model_dump_json())
    path = file(SAVED_AS[way])
    assert read(path) == read(path, label="Label") == read(path, trained=trained) == EXPECTED


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("sms-spam/SMSSpamCollection", {"ham": 4827, "spam": 747}),
        ("phishing-urls/urls.tsv.gz", {"1": 23471, "0": 29900}),
    ],
)
def test_real_files_without_header_or_quoting(name, labels):
    assert Counter(row[LABEL] for row in read(shared_path(name))) == labels


def test_text_stays_text(file):
    rows = read(file("y,country,zip\n1,NA,01234\n0,US,\nNA,US,1234\n"))
    assert [tuple(row.values()) for row in rows] == [
        ("NA", "01234", "1"),
        ("US", None, "0"),
        ("US", "1234", None),
    ]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Łódź, Poznań, Gdańsk"),
        ("cp1251", "Привет, как твои дела сегодня"),
        ("cp932", "こんにちは、今日はいい天気ですね"),
    ],
)
def test_other_scripts_are_recognised_with_a_warning(file, encoding, text):
    source = source_of(file(f"label;text\n1;{text}\n0;{text}\n".encode(encoding)))
    assert rows_of(source)[0]["text"] == text
    assert f"was read as {codecs.lookup(encoding).name}" in source.warnings[0]


def test_the_encoding_of_training_holds_for_later_files_unless_they_are_utf8(file):
    content = "label;city\n1;Łódź\n0;Poznań\n".encode("cp1250")
    trained = source_of(file(content), encoding="cp1252").layout
    assert read(file(content), trained=trained)[0]["city"] == "£ódŸ"
    assert read(file(content), trained=trained, encoding="cp1250")[0]["city"] == "Łódź"
    assert read(file("label;city\n1;Łódź\n"), trained=trained)[0]["city"] == "Łódź"


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1,0.5,a\n0,0.7,b\n", ("column_0", "column_1", "column_2")),
        ("1,oops,2,3\n0,0.7,4,5\n", ("column_0", "column_1", "column_2", "column_3")),
        ("ham\thello\nspam\twin\nham\tbye\n", ("column_0", "column_1")),
        ("2024-01-01 12:30,1\n2024-01-02 09:15,0\n", ("column_0", "column_1")),
        ("kind,text\nham,hello\nspam,win\n", ("kind", "text")),
        ("won,2019,2020\n1,5,6\n0,7,8\n", ("won", "2019", "2020")),
        ("0,1,2\n1,0.5,3\n0,0.7,4\n", ("0", "1", "2")),
        (",a,b\n0,x,1\n1,y,0\n", ("column_0", "a", "b")),
        ('"a" "b"\n"1" 5 0\n"2" 6 1\n', ("column_0", "a", "b")),
        ("1.5   0\n 2.5  1 \n", ("column_0", "column_1")),
        ("Exported,2024-01-01\ntext,label\nhello,1\nbye,0\n", ("text", "label")),
    ],
)
def test_headers_are_told_from_data(file, text, columns):
    source = source_of(file(text), label=0)
    assert source.layout.columns == columns
    assert len(rows_of(source)) == (3 if text.startswith("ham") else 2)


def test_a_row_of_units_is_skipped_with_a_warning(file):
    source = source_of(file("label,mass\n,kg\n" + "1,5\n0,6\n" * 5))
    assert len(rows_of(source)) == 10
    assert "line 2" in source.warnings[0]


def test_a_title_above_a_table_without_header(file):
    assert len(read(file("Messages\t\n" + "ham\thello\nspam\twin\n" * 5), label=0)) == 10


def test_backslash_escapes(file):
    assert read(file('label,text\n1,"say \\"hi\\", twice"\n'))[0]["text"] == 'say "hi", twice'


def test_quoted_line_breaks_survive_batch_boundaries_and_count_as_lines(file, small_batches):
    text = "label,text\n" + '1,"one\ntwo, ""three""\n\nfour"\n' * 200
    assert [row["text"] for row in read(file(text))] == ['one\ntwo, "three"\n\nfour'] * 200
    with pytest.raises(InputError, match="line 802: expected 2 cells separated by ',', found 3"):
        read(file(text + "0,a,b\n"))
    with pytest.raises(InputError, match="line 802: a quote is never closed"):
        read(file(text + '0,"cut off'))


@pytest.mark.parametrize("plain_rows", [3, 400])
@pytest.mark.parametrize("last", ["bye", 'bye"', 'say "bye" now'])
def test_an_unbalanced_quote_swallows_no_rows(file, small_batches, plain_rows, last):
    texts = ["hello"] * plain_rows + ['"oh no', "fine", last]
    rows = read(file("label\ttext\n" + "".join(f"1\t{text}\n" for text in texts)))
    assert [row["text"] for row in rows] == texts


def test_an_encoding_and_a_decimal_mark_may_first_show_late(file, small_batches):
    text = "label;city;price\n" + "1;Bern;3\n" * 400 + "0;Zürich;1,250\n0;Bern;0,5\n"
    assert read(file(text.encode("cp1252")))[-2] == {"city": "Zürich", "price": "1.250", LABEL: "0"}


def test_a_stray_byte_in_utf8_spoils_only_its_row(file):
    with pytest.raises(InputError, match=r"line 4: .*not valid in the file's encoding"):
        read(file("label,text\n1,é\n0,ü\n".encode() + b"1,\xff\n"))


def test_an_ambiguous_comma_needs_a_setting_or_the_training_layout(file):
    trained = source_of(file("label;price\n1;0,5\n")).layout
    path = file("label;price\n1;7\n0;1,234\n")
    with pytest.raises(InputError, match=r"line 3: .*'1,234' may mark decimals or thousands"):
        read(path)
    assert read(path, decimal=".")[1]["price"] == "1234"
    assert read(path, decimal=",")[1]["price"] == read(path, trained=trained)[1]["price"] == "1.234"


@pytest.mark.parametrize("label", ["Is Spam", "is_spam", "1", 1, -2])
def test_the_label_by_name_or_position(file, label):
    assert read(file("a,Is Spam,b\nx,+1,y\n"), label=label) == [{"a": "x", "b": "y", LABEL: "1"}]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("clicked,b\n1,x\n", {"label": "clikced"}, "did you mean 'clicked'"),
        ("a,b\n1,x\n", {"label": "zzz"}, "its columns are 'a', 'b'"),
        ("a,b\n1,x\n", {"label": 2}, "positions run from 0 to 1"),
        ("ham\ta\nspam\tb\nham\tc\nspam\td\n", {"label": "spam"}, "no header"),
        ("a,b\n" + "0,1\n1,0\n" * 4, {}, "cannot tell which column is the label"),
        ("label,a,a\n1,2,3\n", {}, "two columns named 'a'"),
        (f"label,{LABEL}\n1,2\n", {}, "may not start with"),
        ("label,a\n", {}, "has no rows"),
        ("label,a,b\n1,2\n0,3,4\n1,5,6\n", {}, "line 2: expected 3 cells"),
        ("1,2\n0,3,4\n1,5,6\n", {"label": 0}, "line 1: expected 3 cells"),
        ("label,w,a\n1,2,x\n0,-1,y\n", {"weight": "w"}, "line 3: the weight '-1'"),
    ],
)
def test_refusals_name_the_cause(file, text, options, message):
    with pytest.raises(InputError, match=message):
        read(file(text), **options)


def test_a_guessed_label_draws_a_warning(file):
    source = source_of(file("size,sold\n" + "".join(f"{n},{n % 2}\n" for n in range(9))))
    assert source.layout.label == "sold"
    assert "took 'sold' as the label" in source.warnings[0]


def test_weights_become_numbers(file):
    assert read(file("label;w;a\n1;0,5;x\n"), weight="W") == [{"a": "x", LABEL: "1", WEIGHT: 0.5}]


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("PRICE\tCity\n3\tBern\n", None),
        ("Bern,3\n", None),
        ("no,Bern,3\n", "no"),
        ('{"price": "3", "city": "Bern"}\n', None),
    ],
)
def test_later_files_get_the_training_columns(file, text, label):
    trained = source_of(file(CLEAN)).layout
    assert read(file(text), trained=trained) == [{"city": "Bern", "price": "3", LABEL: label}]


def test_a_row_of_missing_values_is_still_scored(file):
    trained = source_of(file(CLEAN)).layout
    assert len(read(file("city,price\nBern,3\n,\nLyon,4\n"), trained=trained)) == 3


@pytest.mark.parametrize(
    "text",
    ["hi there, you\nwin cash, now\n", "label\ttext\nham\thi there, you\nham\twin cash, now\n"],
)
def test_lines_of_text_are_scored_whole(file, text):
    trained = source_of(file("ham\thello\nspam\twin\nham\tbye\n")).layout
    rows = read(file(text), trained=trained)
    assert [row["column_1"] for row in rows] == ["hi there, you", "win cash, now"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\n1,2\n", "none of the expected columns"), ("1,2,3,4\n", "not the 2 or 3 expected")],
)
def test_an_unrelated_file_is_refused(file, text, message):
    trained = source_of(file(CLEAN)).layout
    with pytest.raises(InputError, match=message):
        read(file(text), trained=trained)
