"""A test of a child must go another way after its "no", and a child that never began is no yes."""

import pytest

from tests.children.conftest import running, vote
from tests.children.test_noes import ASK, after_loop, deciding
from workflows.definition.checks import DefinitionError
from workflows.engine.effects.kinds import FailureKind

SAYING = f"""
slug: saying
nodes: [{ASK}]
output:
  approved: "{{{{ steps.ask.approved == true }}}}"
  decision: "{{{{ steps.ask.decision }}}}"
  ok: "{{{{ steps.ask.decision != nil }}}}"
"""
BLIND = [
    "steps.run.output.decision != 'rejected'",
    "steps.run.output.approved != nil",
    "steps.run.output.ok",
]


@pytest.mark.parametrize("child", ["saying", "middle"])
@pytest.mark.parametrize("condition", [*BLIND, "steps.run.output.decision != 'reject'"])
def test_a_test_that_goes_the_same_way_after_a_no_is_none(world, partner, condition, child):
    world.save(SAYING)
    output = {name: f"{{{{ steps.run.output.{name} }}}}" for name in ("approved", "decision", "ok")}
    world.save(running("saying", slug="middle", header={"output": output}))
    if condition in BLIND:
        with pytest.raises(DefinitionError, match="would run all the same"):
            world.save(deciding(child, condition))
    else:
        world.save(deciding(child, condition))

    run = world.start(deciding(f"{{{{ '{child}' }}}}", condition))
    vote("reject")
    world.work()
    expected = ([], "outcome_not_tested") if condition in BLIND else (["sorry"], "")
    assert (partner.calls, run.job.error_code) == expected


@pytest.mark.parametrize(("more", "saves"), [("", True), (" or index == 2", False)])
def test_a_childs_no_does_not_satisfy_a_loop(world, more, saves):
    world.save(SAYING)
    flow = after_loop(running("saying"), until=f"steps.run.output.approved{more}")
    flow["edges"][0]["label"] = "satisfied"
    if saves:
        world.save(flow)
    else:
        with pytest.raises(DefinitionError, match='The "satisfied" edge'):
            world.save(flow)


@pytest.mark.parametrize("value", ["true", "'{{ steps.ask.decision != nil }}'"])
def test_true_under_any_name_needs_the_answer_beside_it(world, value):
    source = f"slug: child\nnodes: [{ASK}]\noutput:\n  ok: {value}\n"
    with pytest.raises(DefinitionError, match="nothing else in the output shows that"):
        world.save(source)
    world.save(source + "  decision: '{{ steps.ask.decision }}'")


@pytest.mark.parametrize(
    ("child", "fields", "script", "ships"),
    [
        ("{{ 'asking' }}", {}, [FailureKind.PERMANENT], False),
        ("{{ 'asking' }}", {"input": {"x": "{{ input.missing }}"}}, [], False),
        ("{{ 'misspelt' }}", {}, [], False),
        ("{{ 'calling' }}", {}, [], True),
        ("calling", {}, [FailureKind.PERMANENT], True),
    ],
)
def test_an_item_that_fails_before_its_child_starts(world, partner, child, fields, script, ships):
    partner.script["boom"] = list(script)
    more = ["{id: boom, type: CALL, name: boom}"]
    body = running(child, more=more, edges=[("boom", "run")], **fields)
    run = world.start(after_loop(body, onItemError="continue"))
    code = "" if ships else "outcome_not_tested"
    assert ("ship" in partner.calls, run.job.error_code) == (ships, code)
