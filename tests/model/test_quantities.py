import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodemanager.model.quantities import (
    GIB,
    MAX_BYTES,
    MAX_SECONDS,
    MIB,
    TIB,
    QuantityError,
    format_bytes,
    format_price,
    format_seconds,
    format_time,
    parse_bytes,
    parse_price,
    parse_seconds,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (parse_bytes, "0", 0),
        (parse_bytes, "9999", 9999 * GIB),
        (parse_bytes, "10000G", 10_000 * GIB),
        (parse_bytes, " 1.5 t ", 3 * TIB // 2),
        (parse_bytes, "512Mi", 512 * MIB),
        (parse_bytes, "2\u00a0GiB", 2 * GIB),
        (parse_bytes, "1.1 TB", 1_100_000_000_000),
        (parse_bytes, ".1", 107_374_183),
        (parse_seconds, "90", 90),
        (parse_seconds, "0.25s", 0.25),
        (parse_seconds, "1H 30M", 5400),
        (parse_seconds, "1d", 86400),
        (parse_seconds, "2 hours 5 min", 7500),
        (parse_price, "0.25", 0.25),
        (parse_price, "$ 25", 25),
    ],
)
def test_reading(parse, text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("parse", "text", "words"),
    [
        (parse_bytes, "10000", "needs a unit, as a bare number is GiB; write 10000M"),
        (parse_bytes, "1,500", "ambiguous"),
        (parse_bytes, "-1", "negative"),
        (parse_bytes, "1e3", "not an amount"),
        (parse_bytes, "5 gigs", "not an amount"),
        (parse_bytes, "2000P", "too large"),
        (parse_seconds, "", "not a length of time"),
        (parse_seconds, "1:30", "not a length of time"),
        (parse_seconds, "1h30", "not a length of time"),
        (parse_seconds, "5ms", "not a length of time"),
        (parse_seconds, "1 month", "not a length of time"),
        (parse_seconds, "4000d", "too long"),
        (parse_price, "inf", "not a price"),
        (parse_price, "€5", "not a price"),
    ],
)
def test_refusals(parse, text, words):
    with pytest.raises(QuantityError, match=words):
        parse(text)


def test_showing():
    assert [format_bytes(amount) for amount in (0, 100 * GIB, 3 * TIB // 2)] == ["0 GiB", "100 GiB", "1.5 TiB"]
    assert [format_seconds(seconds) for seconds in (0, 0.25, 5400)] == ["0s", "0.25s", "1h30m"]
    assert format_price(1234.5) == "$1,234.500/h"
    assert format_time(86400) == "1970-01-02T00:00:00Z"


@seeded
@given(st.text() | st.text("0123456789.,-$ gGibThms", max_size=8))
def test_any_text_gives_a_quantity_or_a_quantity_error(text):
    for parse in (parse_bytes, parse_seconds, parse_price):
        try:
            assert 0 <= parse(text) < math.inf
        except QuantityError as error:
            assert str(error).isprintable()


@seeded
@given(st.integers(0, MAX_BYTES), st.integers(0, MAX_SECONDS))
def test_what_is_shown_can_be_typed_back(amount, seconds):
    assert parse_bytes(format_bytes(amount)) == pytest.approx(amount, rel=0.005)
    assert parse_seconds(format_seconds(seconds)) == seconds
