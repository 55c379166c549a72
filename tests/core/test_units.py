import pytest

from trialtop.core import units
from trialtop.core.errors import BadInput


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.parse_size, "15GB", 15 * 10**9),
        (units.parse_size, " 15 GiB ", 15 * 2**30),
        (units.parse_size, "1.5g", 1_500_000_000),
        (units.parse_size, "15\u00a0GB", 15 * 10**9),
        (units.parse_size, "0", 0),
        (units.parse_duration, "1h30m", 5400),
        (units.parse_duration, "1 hour 30 min", 5400),
        (units.parse_duration, "1.5H", 5400),
        (units.parse_duration, "2d", 172800),
        (units.parse_money, "$2", 2),
        (units.parse_money, ".50", 0.5),
        (units.parse_money, "2.50 USD", 2.5),
    ],
)
def test_values_are_read_as_people_type_them(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize("parse", [units.parse_size, units.parse_duration, units.parse_money])
@pytest.mark.parametrize("text", ["", "-1", "nan", "inf", "1e9", "1,5", "€2", "5 parsecs", "9" * 400])
def test_nonsense_is_refused(parse, text):
    with pytest.raises(BadInput):
        parse(text)


@pytest.mark.parametrize("parse", [units.parse_size, units.parse_duration])
def test_a_missing_unit_is_not_guessed(parse):
    with pytest.raises(BadInput, match="unit"):
        parse("90")


def test_only_what_is_free_reads_as_zero_dollars():
    shown = [units.money(usd) for usd in (None, 0, 0.00001, 0.0051, 1234.5)]
    assert shown == ["?", "$0.00", "<$0.0001", "$0.0051", "$1,234.50"]


def test_durations_keep_two_units():
    assert [units.duration(s) for s in (None, 41, 59.6, 4320, 200_000)] == ["?", "41s", "1m00s", "1h12m", "2d07h"]
