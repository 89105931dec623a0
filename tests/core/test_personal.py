import re

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from lassoflow.core.errors import listed, shown
from lassoflow.core.personal import LOOKALIKE_OR_PERSONAL, blurred_range, masked

PERSONAL = [
    *("ann@example.org", "Ann.O'Neil+shop@mail.example.co.uk", "jörg@müller.example"),
    *("ann%40example.org", "192.0.2.1", "2001:db8::8a2e:370:7334", "2001:db8:0:0:0:0:2:1"),
    *("fe80::1", "5550104477", "15550104477", "555-010-4477", "555.010.4477", "(555) 010-4477"),
    *("+15550104477", "+1 (555) 010-4477", "+44 20 7946 0958", "0044 20 7946 0958"),
    *("020 7946 0958", "07700900123", "06.39.98.12.34", "0151 23456789", "%2B15550104477"),
    *("4111111111111111", "4111 1111 1111 1111", "5555-5555-5555-4444", "378282246310005"),
]
ORDINARY = [
    *("12", "1234567", "123456789", "1700000000", "1700000000123", "5000000000", "-3.5e10"),
    *("0.5550104477", "5550104477.25", "+40.7127760", "1,234,567.89", "$5550104477", "€ 19.99"),
    *("2024-01-02", "2024-01-02 03:04:05.123456+01:00", "01.02.2024 10:30", "01/02/2024"),
    *("20240102", "2024010215", "20240102150405", "10:30:15", "02134", "02134-1234", "SW1A 1AA"),
    *("1.2.3", "v1.2.3.4", "app_version=1.2.3.4", "10.0.19041.1", "Chrome/120.0.0.0"),
    *("order_id=4839201934", "userID=4839201934", "9780306406157", "978-0-306-40615-7"),
    *("9007199254740993", "0000012345", "std::vector", "@ann", "3 @ 4.50", "lodash@4.17.21"),
    "550e8400-0123-4567-8901-446655440000",
]


def by_arrow(text):
    return pc.replace_substring_regex(pa.array([text]), LOOKALIKE_OR_PERSONAL, r"\1\2")[0].as_py()


@pytest.mark.parametrize("value", PERSONAL)
def test_a_personal_value_is_masked_whole(value):
    assert re.fullmatch(r"to \(masked \w{8}\), please", masked(f"to {value}, please"))
    assert by_arrow(f"to {value}, please") == "to , please"


@pytest.mark.parametrize("word", ["phone=", "homePhone=", "tel_no=", "call me on ", "caller_id="])
@pytest.mark.parametrize("number", ["912345678", "555-0123", "447700900123", "5550104477"])
def test_other_digits_are_a_phone_number_where_a_word_says_so(word, number):
    assert by_arrow(word + number) == word
    assert masked(word + number).startswith(f"{word}(masked ")


@pytest.mark.parametrize("value", ORDINARY)
def test_an_ordinary_value_is_left_alone(value):
    assert masked(value) == by_arrow(value) == value


def test_messages_mask_a_cell_before_they_cut_it_and_keep_two_people_apart():
    assert "ann" not in shown(b"x" * 33 + b" ann.lee@example.org")
    first, second = listed(["ann@example.org", "bob@example.org"]).split(", ")
    assert first != second
    assert "example" not in first + second


def test_a_range_ends_on_nobodys_number():
    assert blurred_range(5550000000, 5550104477) == (5549000000, 5551000000)
    assert blurred_range(-3, 1234567.5) == (-3, 1234567.5)
    assert blurred_range(18, 999_999) == (18, 999_999)
