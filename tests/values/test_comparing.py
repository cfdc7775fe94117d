"""Numbers, times and durations are compared by value, and keep their digits."""

from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflows.definition.loader import load_document
from workflows.definition.strict_json import parse_json
from workflows.definition.templates import TemplateError, compile_template
from workflows.engine.effects.python_steps import as_data
from workflows.errors import InvalidError

# The lesser of each pair comes later in the alphabet, or is of another type.
ASCENDING = [
    ("5000.00", "10000.00"),
    (500, "10000.00"),
    ("-1", "-0.5"),
    ("9.000000000000000001", "10"),
    (0.1, "0.10000000000000000001"),
    ("PT8H", "P90D"),
    ("PT9M", "PT10M"),
    ("2027-01-05T10:00:00+02:00", "2027-01-05T09:00:00Z"),
    ("2027-01-05T09:00:00Z", "2027-01-05T09:00:00.250Z"),
    ("2027-01-05T09:00", "2027-01-05 10:00"),
]
ONE_VALUE = [
    ("10.0", "10.00"),
    ("007", "7"),
    ("PT1H", "PT60M"),
    ("2027-01-05T10:00:00+01:00", "2027-01-05T09:00:00.000Z"),
]


def value(expression, **variables):
    return compile_template(f"{{{{ {expression} }}}}").render(variables)


@pytest.mark.parametrize(("a", "b"), ASCENDING)
def test_order_is_by_value_in_conditions_and_filters(a, b):
    pair = {"a": a, "b": b, "both": [b, a], "rows": [{"n": b}, {"n": a}]}
    assert value("a < b and a <= b and b > a and b >= a and a != b", **pair) is True
    assert value("both | sort", **pair) == value("rows | sort: 'n' | map: 'n'", **pair) == [a, b]
    assert value("(a | at_least: b) > a and (b | at_most: a) < b", **pair) is True


def test_a_negative_timedelta_is_a_duration():
    a, b = as_data([timedelta(days=-2), timedelta(days=-1)], "It")
    assert value("a < b and b < 'PT0S'", a=a, b=b) is True


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        ("10", "ten", "a number with text.*as_text"),
        ("P1D", "10", "a duration with a number"),
        ("2027-01-05T09:00Z", "2027-02-30", "a time with text"),
        ("2027-01-05T09:00Z", "2027-01-05", "no offset.*date:"),
        ("10,000.00", "5,000.00", "with a comma"),
        ("10000 EUR", "5000 EUR", "with a currency"),
        ("$10,000.00", "$5,000.00", "with a currency"),
        ("10 000", "5 000", "or spaces"),
    ],
)
def test_a_mix_has_no_order_unless_it_is_compared_as_text(a, b, cause):
    for expression in ("a < b", "both | sort"):
        with pytest.raises(TemplateError, match=cause):
            value(expression, a=a, b=b, both=[a, b])
    assert value("(a | as_text) < b", a=a, b=b) is (a < b)
    assert value("both | as_text | sort", both=[a, b]) == sorted([a, b])


def test_the_advice_for_a_time_with_no_offset_works():
    assert value("('2027-01-05' | date: '%FT%T%z', 'Europe/Berlin') < '2027-01-04T23:30Z'") is True


def test_plain_words_keep_their_order():
    assert value("'apple' < 'pear' and 'B' < 'a'") is True


@pytest.mark.parametrize(("a", "b"), ONE_VALUE)
@pytest.mark.parametrize(
    "test",
    [
        "{{ (a HOW) == b }}",
        "{{ not (a HOW) != b }}",
        "{{ (just_a HOW) == just_b }}",
        "{{ (just_a HOW) contains b }}",
        "{{ just_a | concat: just_b HOW | uniq | size == 1 }}",
        "{{ rows HOW | where: 'n', b | size == 1 }}",
        "{{ rows HOW | reject: 'n', b | size == 0 }}",
        "{{ rows HOW | find: 'n', b != nil }}",
        "{% assign c = a HOW %}{% case c %}{% when b %}true{% else %}false{% endcase %}",
    ],
)
def test_two_spellings_of_one_value_are_equal_only_if_the_author_says_so(test, a, b):
    def answer(how):
        variables = {"a": a, "b": b, "just_a": [a], "just_b": [b], "rows": [{"n": a}]}
        return str(compile_template(test.replace("HOW", how)).render(variables)).lower()

    with pytest.raises(TemplateError, match=r"as_value.*as_text"):
        answer("")
    assert (answer("| as_value"), answer("| as_text")) == ("true", "false")


def test_the_very_spelling_matches_wherever_it_stands():
    assert value("versions contains '1.10'", versions=["1.1", "1.10"]) is True
    case = compile_template("{% case v %}{% when '1.1' %}old{% when '1.10' %}new{% endcase %}")
    assert case.render({"v": "1.10"}) == "new"


def test_numeric_text_equals_a_number():
    assert value("a == 500 and sizes contains a", a="500.00", sizes=[500]) is True
    assert value("rows | where: 'n', 0 | size", rows=[{"n": "0.00"}, {"n": "1"}]) == 1
    assert value("items | uniq", items=[1, 1.0, "1", True, [2], [2.0]]) == [1, True, [2]]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("100 | divided_by: 3 | times: 3 | ceil", 100),
        ("100 | divided_by: 3 | times: 3 | floor", 100),
        ("(1 | divided_by: 3 | times: 3) == 1", True),
        ("1 | divided_by: 3", 1 / 3),
        ("'12345678901234567.89' | plus: 0.01 | fixed: 2", "12345678901234567.90"),
        ("12345678901234567.89 | plus: 0", "12345678901234567.89"),
        ("100000000000000000000 | divided_by: 3", "33333333333333333333.333333333333333333"),
        ("prices[n]", 12),
        ("0.00001 | append: ''", "0.00001"),
        ("small | json", '[0.00001,"1e-05",10000000000000000000000]'),
        ("small | join: ' '", "0.00001 1e-05 10000000000000000000000"),
        ("'1799141400' | date: '%F %H:%M'", "2027-01-05 09:30"),
    ],
)
def test_digits_survive_and_text_has_no_exponent(expression, expected):
    result = value(expression, small=[1e-05, "1e-05", 1e22], prices={"7": 12}, n=7.0)
    assert (result, type(result)) == (expected, type(expected))


@given(st.decimals(-(10**20), 10**20, places=18))
def test_a_decimal_keeps_its_value_on_every_way_in(number):
    text = f"{number:f}"
    for data in (parse_json(text), load_document(f"n: {text}").data["n"], as_data(number, "It")):
        assert Fraction(str(value("n | divided_by: 7 | times: 7", n=data))) == number
        written = compile_template("={{ n }}").render({"n": data})[1:]
        assert (Decimal(written), "e" in written.lower()) == (number, False)


def test_a_number_that_cannot_be_kept_is_refused():
    for read in (parse_json, load_document):
        with pytest.raises(InvalidError, match="number"):
            read("[1e-999]")
    with pytest.raises(TemplateError, match="100 places"):
        value("'1e-60' | times: '1e-60'")


def test_only_a_decimal_loses_its_exponent():
    assert as_data({"a": [Decimal("0E-8")], "b": "1E+3"}, "It") == {
        "a": ["0.00000000"],
        "b": "1E+3",
    }
