"""A loop's `satisfied` edge does not pay after a "no", whatever else its `until` reads."""

import pytest

from tests.definition.kinds import errors_of, node, only_error, workflow
from tests.negative_outcomes.test_running import answer, flows, start  # noqa: F401
from tests.negative_outcomes.writing import ask, call, delay, each, sets, when

pytestmark = pytest.mark.usefixtures("partner")

ASK, PAY, VETO, RACE = ask(), call(), node("veto", "FAIL"), node("race", "FIRST_OF")
APPROVED = "(steps.ask.approved | default: false)"
EITHER = f"{APPROVED} or (steps.b.approved | default: false)"
SIGNERS = each([ASK], id="in")
TOLERANT = each([ASK, VETO], "ask>veto:rejected", id="in", onItemError="continue")
ROUNDS = each([ASK], id="in", until="steps.ask.approved")
OUTRUN = [RACE, ASK, delay(), VETO], "race>ask race>nap ask>veto:rejected"
YESES = "steps.in.results | where: 'ask.approved' | size"


@pytest.mark.parametrize(
    ("nodes", "edges", "until"),
    [
        ([ASK], "", "steps.ask.approved or index == 1"),
        ([ASK], "", "not (index < 1 and not steps.ask.approved)"),
        ([ASK], "", "steps.ask.decision != nil and input.small"),
        ([ASK], "", "steps.ask.comment != blank"),
        ([ASK, call("poll")], "ask>poll:answered", "steps.poll.done"),
        ([ASK, sets("a", said="steps.ask.decision")], "ask>a", "context.said != nil"),
        ([ASK, ask("b")], "ask>b:approved", "steps.ask.approved"),
        ([ASK, ask("b")], "", "steps.b.approved"),
        ([ASK, VETO, "x"], "ask>veto:rejected ask>x:error", f"{APPROVED} or index == 1"),
        (*OUTRUN, f"{APPROVED} or index == 1"),
        ([SIGNERS], "", "steps.in.results | size > 0"),
        ([SIGNERS], "", f"{YESES} == 2 or index == 1"),
        ([ROUNDS], "", "index == 1"),
        ([each([SIGNERS], id="mid")], "", "index == 1"),
        ([TOLERANT], "", "index == 1"),
    ],
)
def test_an_until_that_a_no_may_satisfy_is_refused(nodes, edges, until):
    loop = each(nodes, edges, until=until)
    message = only_error(workflow([loop, PAY], "each>pay:satisfied")).message
    assert message.startswith('The "satisfied" edge to "pay" is also followed after')
    assert 'make "until" false' in message
    assert errors_of(workflow([loop, PAY], "each>pay:done")) == []


@pytest.mark.parametrize(
    ("nodes", "edges", "until"),
    [
        ([ASK], "", "steps.ask.approved and index > 0"),
        ([ASK], "", "steps.ask.approved and steps.ask.comment != blank"),
        ([ASK, VETO], "ask>veto:rejected", "steps.ask.approved or index == 1"),
        ([ASK, call("poll")], "ask>poll:approved", "steps.poll.done | default: false"),
        ([ASK, sets("a", ok="steps.ask.approved")], "ask>a", "context.ok"),
        ([ASK, sets("a", all="steps.ask")], "ask>a", "context.all.approved"),
        ([ASK, when("steps.ask.approved"), "x"], "ask>if if>x:true", "steps.if.result"),
        ([ASK, ask("b")], "", EITHER),
        ([ASK, ask("b")], "ask>b:rejected", EITHER),
        ([ASK, ask("b")], "ask>b:approved", "steps.b.approved | default: false"),
        ([RACE, ASK, ask("b")], "race>ask race>b", EITHER),
        (*OUTRUN, APPROVED),
        ([SIGNERS], "", f"{YESES} == 2"),
        ([SIGNERS], "", "steps.in.results | reject: 'ask.approved' == empty"),
        ([ROUNDS], "", "steps.in.results.last.ask.approved"),
        ([ROUNDS, VETO], "in>veto:exhausted", "index == 1"),
        ([each([ASK, VETO], "ask>veto:rejected", id="in")], "", "index == 1"),
    ],
)
def test_an_until_that_needs_a_yes_saves(nodes, edges, until):
    loop = each(nodes, edges, until=until)
    assert errors_of(workflow([loop, PAY], "each>pay:satisfied")) == []


@pytest.mark.parametrize(
    ("loop", "yes"),
    [
        (each([ASK], until="steps.ask.approved or index == 1"), ["reject", "approve"]),
        (each([ROUNDS], until="index == 0"), ["reject", "approve"]),
        (each([SIGNERS], until="index == 0"), ["approve", "approve"]),
    ],
)
def test_a_stored_version_pays_only_after_a_yes(flows, partner, loop, yes):  # noqa: F811
    run = start(flows, [loop, PAY], "each>pay:satisfied", stored=True)
    answer(flows, "reject", "reject")
    assert (run.error["code"], partner.calls) == ("outcome_not_tested", [])

    run = flows.start("test")
    answer(flows, *yes)
    assert (run.status, partner.calls) == ("COMPLETED", ["pay"])
