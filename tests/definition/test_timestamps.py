from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from ezflow.console.time_fields import DurationOrInstantField, InstantField
from ezflow.templatetags.ezflow_console import exact
from workflows.definition.arguments import Arguments, signature_of
from workflows.definition.times import parse_instant, parse_when
from workflows.definition.timestamps import TimeError, read_date, to_datetime
from workflows.errors import InvalidError

INSTANT = datetime(2027, 1, 5, 9, 30, tzinfo=UTC)
SPELLINGS = [
    "2027-01-05T09:30:00+0000",
    "2027-01-05 10:30:00+01",
    "2027-01-05 09:30:00 UTC",
    "2027-01-05t09:30:00.000000000z",
    "20270105T093000Z",
    "2027-01-05 15:00 +05:30",
    "2027-01-05 04:30:00\N{MINUS SIGN}05:00",
    "2027-01-05 09:30:00 +0000 UTC",
    "2027-01-05 17:30:00 +0800 CST",
    "2027-01-05 10:30 GMT+1",
    "2027-01-05 10:30:00 CET",
    "2027-01-05 10:30 Europe/Berlin",
    "2027-01-05T10:30:00+01:00[Europe/Berlin]",
    "2027/01/05 9:30",
    "2027-01-05 4:30 am EST",
    "Tue, 05 Jan 2027 09:30:00 GMT",
    "Tue, 5 Jan 2027 01:30:00 -0800 (PST)",
    "Tuesday, 5th January 2027 at 9:30",
    "Jan. 5, 2027, 6:30\N{NARROW NO-BREAK SPACE}p.m. JST",
    "Tue Jan 05 2027 10:30:00 GMT+0100 (Mitteleuropäische Normalzeit)",
    "Tue Jan  5 09:30:00 +0000 2027",
    "01:30:00 Jan 05, 2027 PST",
    "/Date(1799141400000+0100)/",
    *("1799141400", "1799141400.0", "1799141400000", "1799141400000000", "1799141400000000000"),
    *(1799141400, 1799141400000, 1.7991414e9),
]
REFUSED = {
    "05/01/2027": "day or month",
    "25.01.2027 09:30": "day or month",
    "2027-01-05 09:30 CST": "several meanings",
    "2027-01-05 09:30 IST": "several meanings",
    "2027-07-05 09:30 CET": "several meanings",
    "2027-01-05 09:30 Europe/Atlantis": "unknown",
    "2027-01-05 09:30 +0100 UTC": "two offsets",
    "2027-01-05 09:30 +130": "not a time",
    "Wed, 05 Jan 2027 09:30:00 GMT": "weekday",
    "Jan 5, 2027 13:30 PM": "not a real",
    "Jan 5 09:30": "not a time",
    "3600": "10 digits",
    "202701050930": "10 digits",
    "20270105093000": "10 digits",
    "-1799141400": "10 digits",
}


def test_every_spelling_of_one_instant_is_read():
    assert {text: parse_instant(text) for text in SPELLINGS} == dict.fromkeys(SPELLINGS, INSTANT)


def test_a_text_with_two_meanings_is_refused_with_the_cause():
    for text, cause in REFUSED.items():
        with pytest.raises(InvalidError, match=cause):
            parse_when(text)


def test_noon_and_midnight():
    assert to_datetime("Jan 5, 2027 12 AM").hour == 0
    assert to_datetime("2027-01-05 12:00 PM").hour == 12


def test_small_numbers_are_read_only_where_no_duration_can_be_meant():
    assert to_datetime(-86400, surely_a_time=True) == datetime(1969, 12, 31, tzinfo=UTC)
    assert to_datetime(20270105, surely_a_time=True).isoformat() == "2027-01-05T00:00:00"
    assert to_datetime("18991231", surely_a_time=True).year == 1899
    for value in (253402300799, "20271301", "31012027"):
        with pytest.raises(TimeError):
            to_datetime(value, surely_a_time=True)


def test_a_date_has_no_time_of_day():
    assert read_date("5 Jan 2027") == read_date("2027/1/5") == date(2027, 1, 5)
    assert read_date("2027-01-05T23:30:00Z") is read_date("05/01/2027") is None


@pytest.mark.parametrize(
    "zone",
    ["UTC", "Europe/Dublin", "Asia/Kolkata", "Asia/Kathmandu", "America/Chicago", "Asia/Manila"],
)
def test_the_console_reads_what_it_prints(zone):
    # The last two are in the hour that Ireland and Chicago repeat.
    others = ["2027-07-01T12:00Z", "2027-10-31T01:30Z", "2027-11-07T07:30Z"]
    with timezone.override(ZoneInfo(zone)):
        for moment in (INSTANT, *map(datetime.fromisoformat, others)):
            assert InstantField().clean(exact(moment)) == moment
            assert DurationOrInstantField().clean(exact(moment)) == moment.isoformat()


def test_a_steps_arguments_take_the_same_spellings():
    def step(ctx, at: datetime | None, times: dict[str, list[datetime]], note: str): ...

    text = "Tue, 05 Jan 2027 09:30:00 GMT"
    given = {"at": text, "times": {"a": [text, 1799141400]}, "note": text}
    converted = Arguments(step, signature_of(step)).convert(given)
    assert converted == {"at": INSTANT, "times": {"a": [INSTANT, INSTANT]}, "note": text}
