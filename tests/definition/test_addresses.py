import pytest

from workflows.definition.addresses import normalize_address, parse_address, spellings
from workflows.definition.phone_numbers import parse_phone_number

BOOKS = "info@xn--bcher-kva.example"


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        (" Ann.O'Neil+x@Example.COM\n", "ann.o'neil+x@example.com"),
        ("ann@shop.test", "ann@shop.test"),
        ("ann@corp.local", "ann@corp.local"),
        ("ann@eu--1.example.com", "ann@eu--1.example.com"),
        ("Info@BÜCHER.example", BOOKS),
        ("info@bu\u0308cher.example", BOOKS),
        ("info@bücher\u3002example", BOOKS),
        ("INFO@XN--BCHER-KVA.example", BOOKS),
        ("\u202ainfo@bücher.example\u202c ", BOOKS),
        ("o'neil@bücher.test", "o'neil@xn--bcher-kva.test"),
        ("a@straße.example", "a@xn--strae-oqa.example"),
        ("a@例え.テスト", "a@xn--r8jz45g.xn--zckzah"),
    ],
)
def test_an_address_has_one_normal_form(written, normal):
    assert parse_address(written) == normalize_address(written) == normal
    assert {parse_address(each) for each in spellings(written)} == {normal}


@pytest.mark.parametrize(
    "written",
    [
        *("", "ann", "ann@", "ann@bücher", "ann@bücher..example", "ann@localhost"),
        *("a@bücher.example, b@example.com", "Ann <a@bücher.example>", "a b@bücher.example"),
        *("a%b@bücher.example", "a@bücher.example\nBcc: b@example.com", "a@\ud800.example"),
        *("jörg@example.com", "\u212aim@example.com", "a@" + "ü" * 100_000 + ".example"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_what_cannot_be_mailed_is_refused_but_can_be_compared(written):
    with pytest.raises(ValueError, match="is not one email address"):
        parse_address(written)
    assert normalize_address(written) != BOOKS


def test_an_international_address_is_also_spelt_in_unicode():
    assert spellings(BOOKS) == [BOOKS, "info@bücher.example"]


@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("+1 (202) 555-0142", "+12025550142"),
        ("\u2066+1 202\u2011555\u20110142\u2069", "+12025550142"),
        ("\u200e+49 (0)151 / 123 456 78\u200f", "+4915112345678"),
        ("+44 07400 123456", "+447400123456"),
        ("0049 151 12345678", "+4915112345678"),
        ("4915112345678", "+4915112345678"),
        ("tel:+49-151-12345678", "+4915112345678"),
        ("\uff0b\uff18\uff11 90\u30fc1234\u30fc5678", "+819012345678"),
        ("+\u0669\u0666\u0666 512345678", "+966512345678"),
        ("+39 06 1234 5678", "+390612345678"),
        ("+65 9123 4567", "+6591234567"),
        ("5215512345678", "+5215512345678"),
        ("+55 11 8765 4321", "+551187654321"),
        ("+1 555 010 0000", "+15550100000"),
    ],
)
def test_a_phone_number_is_read_into_e164(written, number):
    assert parse_phone_number(written) == number


@pytest.mark.parametrize(
    "written",
    [
        *("", "0151 12345678", "(646) 555-0123", "9876543210", "13812345678", "+1 555 0142"),
        *("+999 12345678", "+1 202 555 0142 ext. 3", "+1 800 FLOWERS", "+1202555014299"),
    ],
)
def test_a_number_with_no_sure_country_is_refused(written):
    with pytest.raises(ValueError, match="country code"):
        parse_phone_number(written)
