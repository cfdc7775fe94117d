"""`accept`, a callback's `until` and send windows, beside approvals, races and loops."""

import pytest

from tests.definition.kinds import node, only_error, workflow
from tests.negative_outcomes.writing import ask, delay, each, when
from workflows.definition.checks import check_definition

URL = "https://partner.example.com/"
PAY = node("pay", "HTTP", url=URL, method="POST")
CHARGE = node("charge", "HTTP", url=URL, method="POST", accept=[402])
TRIES = each([CHARGE], until="steps.charge.status == 200")
SIGNED = node(
    "signed",
    "WAIT_FOR_CALLBACK",
    timeout="P1D",
    onTimeout="fail",
    until="payload.status == 'signed'",
    request={"url": URL, "json": {"link": "{{ resume.url }}"}},
)
MAIL = node("pay", "SEND_EMAIL", connection="m", to="a@example.com", subject="s", text="t")


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        ([ask(), PAY | {"accept": [409]}], "ask>pay"),
        ([ask(), MAIL | {"sendWindow": {"from": "09:00", "to": "17:00"}}], "ask>pay"),
        ([TRIES, PAY], "each>pay"),
        ([each([SIGNED], onItemError="continue"), PAY], "each>pay"),
        ([each([node("r", "FIRST_OF"), SIGNED, delay()], "r>signed r>nap"), PAY], "each>pay"),
    ],
)
def test_the_rule_holds_for_them(nodes, edges):
    assert '"pay" would run all the same' in only_error(workflow(nodes, edges)).message


@pytest.mark.parametrize(
    ("nodes", "edges", "warns"),
    [
        ([CHARGE, when("steps.charge.headers != nil")], "charge>if if>pay:true", True),
        ([CHARGE, when("steps.charge.body.paid")], "charge>if if>pay:true", False),
        ([TRIES], "each>pay:satisfied", False),
        ([each([CHARGE], until="index == 1")], "each>pay:satisfied", True),
    ],
)
def test_only_the_status_or_the_body_tests_an_accepted_refusal(nodes, edges, warns):
    warnings = check_definition(workflow([*nodes, PAY], edges)).warnings
    assert any("after a 402" in each.message for each in warnings) == warns
