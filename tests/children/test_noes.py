"""A parent must test a value that shows its child's "no", however that came about."""

import pytest
import yaml

from tests.children.conftest import ASKING, running, vote
from workflows.definition.checks import DefinitionError
from workflows.engine.effects.kinds import FailureKind

SHIP = "{id: ship, type: CALL, name: ship}"
SORRY = "{id: sorry, type: CALL, name: sorry}"
ASK = "{id: ask, type: WAIT_FOR_APPROVAL, approvers: [ops@example.com], timeout: P1D}"
NOTE = "{id: note, type: SET, values: {}}"
QUOTE = f"""
slug: quote
nodes: [{ASK}]
output:
  approved: "{{{{ steps.ask.approved == true }}}}"
  by: "{{{{ steps.ask.respondent }}}}"
  amount: 5
"""


def deciding(child, condition, **fields):
    test = f'{{id: test, type: IF, condition: "{condition}"}}'
    edges = [("run", "test"), ("test", "ship", "true"), ("test", "sorry", "false")]
    return running(child, more=[test, SHIP, SORRY], edges=edges, **fields)


def after_loop(body, **fields):
    loop = {"id": "each", "type": "FOR_EACH", "items": [1], **fields}
    loop |= {"nodes": body["nodes"], "edges": body["edges"]}
    edges = [{"from": "each", "to": "ship"}]
    return {"slug": "parent", "nodes": [loop, yaml.safe_load(SHIP)], "edges": edges}


WRONG_TESTS = [
    "steps.run.output.amount > 1",
    "steps.run.output.by != nil",
    "steps.run.output != nil",
]


@pytest.mark.parametrize("condition", [*WRONG_TESTS, "steps.run.output.aproved != false"])
def test_a_test_of_a_value_that_does_not_show_the_no_is_refused(world, condition):
    world.save(QUOTE)
    with pytest.raises(DefinitionError, match=r"test steps.run.output.approved with an IF"):
        world.save(deciding("quote", condition))


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("condition", [*WRONG_TESTS, "steps.run.output.approved"])
def test_the_same_holds_for_a_child_that_saving_could_not_see(world, partner, condition, depth):
    world.save(QUOTE)
    output = {name: f"{{{{ steps.run.output.{name} }}}}" for name in ("approved", "by", "amount")}
    world.save(running("{{ 'quote' }}", slug="middle", header={"output": output}))
    run = world.start(deciding("{{ 'quote' }}" if depth == 1 else "middle", condition))
    vote("reject")
    world.work()

    is_wrong = condition in WRONG_TESTS
    assert partner.calls == ([] if is_wrong else ["sorry"])
    assert run.job.error_code == ("outcome_not_tested" if is_wrong else "")


@pytest.mark.parametrize(("shown", "saves"), [("ask", False), ("second", True)])
def test_the_output_must_show_the_last_of_two_approvals(world, shown, saves):
    world.save(f"""
        slug: twice
        nodes: [{ASK}, {ASK.replace("id: ask", "id: second")}]
        edges: [{{from: ask, to: second, label: approved}}]
        output: {{decision: "{{{{ steps.{shown}.decision }}}}"}}
    """)
    flow = deciding("twice", "steps.run.output.decision == 'approve'")
    if saves:
        world.save(flow)
    else:
        with pytest.raises(DefinitionError, match='add one to the "output" of the child'):
            world.save(flow)


@pytest.mark.parametrize(
    ("output", "condition"),
    [
        ("'{{ steps.ask.approved }}'", "steps.run.output"),
        ("{answer: '{{ steps.ask }}'}", "steps.run.output.answer.approved"),
        ("{ok: '{{ context.ok | default: false }}'}", "steps.run.output.ok"),
    ],
)
def test_any_value_that_depends_on_the_answer_will_do(world, partner, output, condition):
    world.save(f"""
        slug: child
        nodes: [{ASK}, {{id: agreed, type: SET, values: {{ok: true}}}}]
        edges: [{{from: ask, to: agreed, label: approved}}]
        output: {output}
    """)
    world.start(deciding("child", condition))
    vote("reject")
    world.work()
    assert partner.calls == ["sorry"]


def test_a_stop_shows_only_in_what_the_child_had_yet_to_give(flows, partner):
    child = ASKING.replace("output: {", 'output: {urgent: "{{ input.urgent }}", ')
    parent = deciding("{{ 'asking' }}", "steps.run.output.urgent", input={"urgent": True})
    flows.load(child + "stopOn: [{event: withdrawn, correlationId: k}]", parent)
    run = flows.start("parent")
    flows.emit("withdrawn", correlation_id="k")

    assert (partner.calls, run.error["code"]) == ([], "outcome_not_tested")


@pytest.mark.parametrize(
    "step", [ASK, "{id: ask, type: RUN_WORKFLOW, workflow: asking, session: s}"]
)
def test_a_question_that_failed_in_the_child_and_was_caught_is_no_yes(world, partner, step):
    world.start(world.save(ASKING), session="s")
    refusals = "{from: ask, to: refuse, label: rejected}, {from: ask, to: refuse, label: timeout}"
    extra = (
        (", {id: refuse, type: FAIL, message: Refused}", f", {refusals}")
        if step == ASK
        else ("", "")
    )
    world.save(f"""
        slug: lenient
        nodes: [{step}, {NOTE}{extra[0]}]
        edges: [{{from: ask, to: note, label: error}}{extra[1]}]
    """)
    with pytest.raises(DefinitionError, match="in the child"):
        world.save(running("lenient", more=[SHIP], edges=[("run", "ship")]))

    unseen = running("{{ 'lenient' }}", more=[SHIP], edges=[("run", "ship")])
    run = world.start(unseen, requester="ops@example.com")
    assert (partner.calls, run.error["code"]) == ([], "outcome_not_tested")


def outrun(child):
    more = ["{id: race, type: FIRST_OF}", "{id: nap, type: DELAY, duration: PT1H}"]
    return after_loop(running(child, more=more, edges=[("race", "run"), ("race", "nap")]))


def beside_a_failure(child):
    more = ["{id: nap, type: DELAY, duration: PT1H}", "{id: boom, type: CALL, name: boom}"]
    return after_loop(running(child, more=more, edges=[("nap", "boom")]), onItemError="continue")


@pytest.mark.parametrize("flow", [outrun, beside_a_failure])
def test_nothing_follows_a_loop_whose_item_withdrew_the_question(world, partner, flow):
    partner.script["boom"] = [FailureKind.PERMANENT] * 2
    world.save(f"""
        slug: strict
        nodes: [{ASK}, {{id: refuse, type: FAIL, message: Refused}}]
        edges: [{{from: ask, to: refuse, label: rejected}}]
    """)
    with pytest.raises(DefinitionError, match="would run all the same"):
        world.save(flow("strict"))

    run = world.start(flow("{{ 'strict' }}"))
    world.skip(hours=1)
    assert ("ship" in partner.calls, run.job.error_code) == (False, "outcome_not_tested")

    world.save("slug: napping\nnodes: [{id: nap, type: DELAY, duration: P1D}]")
    run = world.start(flow("napping"))
    world.skip(hours=1)
    assert (partner.calls[-1], run.status) == ("ship", "COMPLETED")


def test_a_no_still_counts_once_an_upgrade_has_removed_its_node(world, partner):
    nap = "{id: nap, type: DELAY, duration: PT1H}"
    more = [nap, "{id: race, type: FIRST_OF}", "{id: late, type: DELAY, duration: PT1H}"]
    edges = [("race", "run"), ("race", "late"), ("late", "nap")]
    world.save(running("asking", slug="middle", more=more, edges=edges))
    run = world.start(running("{{ 'middle' }}", more=[SHIP], edges=[("run", "ship")]))
    world.skip(hours=1)
    world.save(f"slug: middle\nnodes: [{nap}]")
    upgrade = world.api.post("workflows/middle/upgrade", {"from": 1, "to": 2, "dryRun": False})
    assert run.child("run").job.version.number == 2, upgrade.json()
    world.skip(hours=1)

    assert (partner.calls, run.job.error_code) == ([], "outcome_not_tested")
