"""The palette's snippets: each saves and runs, and leaves the rest of the text as it was."""

import json
from typing import Annotated

import pytest
from pydantic import Field

import ezflow
from tests.console.conftest import Console
from tests.support.mail import links_for
from waits.models import MailboxMessage
from workflows.catalog import save_workflow
from workflows.definition import registry, steps
from workflows.definition.checks import check_definition
from workflows.definition.fields import Integer, Templated, Text
from workflows.definition.loader import load_document
from workflows.definition.node import Node
from workflows.definition.outcomes import Done
from workflows.definition.registry import node_kinds
from workflows.workspaces.connections import save_connection

OWNER = "owner@default.example"
# A node in each of these waits for an answer. The others go on by themselves.
WAITING = {
    *("DECISION", "SLACK_APPROVAL", "WAIT_FOR_APPROVAL", "WAIT_FOR_CALLBACK", "WAIT_FOR_EVENT"),
    *("DELAY", "FIRST_OF", "WAKEUP_TIMER"),
}


class Tag(Node):
    """A host's own kind."""

    tag: Templated[Text]
    weight: Annotated[Integer, Field(ge=3)]
    colour: Annotated[Text, Field(pattern="^#", examples=["#$f00"])]

    def run(self, run):
        return Done({})


@pytest.fixture
def owner(world):
    return Console(world.workspace, "owner")


def add(owner, text, kind):
    """Choose `kind` in the palette, with the cursor at ‸ or else at the start."""
    cursor = len(text.partition("‸")[0].encode("utf-16-le")) // 2 if "‸" in text else 0
    text = text.replace("‸", "")
    answer = owner.post("editor-snippet", source=text, cursor=cursor, type=kind).json()
    units = text.encode("utf-16-le")
    for edit in answer["edits"]:
        units = (
            units[: 2 * edit["start"]] + edit["text"].encode("utf-16-le") + units[2 * edit["end"] :]
        )
    return units.decode("utf-16-le")


def test_every_snippet_in_a_new_workflow_saves_and_runs(
    world, owner, slack, whatsapp, http_server, monkeypatch
):
    monkeypatch.setitem(registry._kinds, "TAG", Tag)
    monkeypatch.setattr(steps, "registered", registered := {})
    monkeypatch.setattr("ezflow.console.workflows.assistance.registered", registered)
    ezflow.step(name="greet")(lambda ctx, what: {"greeted": what})
    save_connection(world.workspace, "live", "crm", "http", {"baseUrl": http_server.url})
    save_connection(world.workspace, "live", "mail", "mailbox", {"from": "shop@example.com"})
    world.save("slug: a-child\nnodes: [{id: a, type: SET, values: {a: 1}}]")
    page = owner.get("workflow-new")
    assert list(page.context["palette"]) == sorted(node_kinds())

    for kind in node_kinds():
        text = add(owner, page.context["source"].replace("my-approval", f"with-{kind}"), kind)
        saved = save_workflow(world.workspace, text)
        assert saved.warnings == [], kind
        MailboxMessage.objects.all().delete()
        run = world.start(saved.workflow, {"what": "a desk"})
        links_for(OWNER)[0].press()
        world.work()

        added = saved.version.definition.ids[3]
        assert saved.version.definition.node(added).type == kind
        expected = "FAILED" if kind == "FAIL" else "WAITING" if kind in WAITING else "COMPLETED"
        assert run.status == expected, run.describe()
        assert run.steps[added] in ("completed", "waiting") or run.error["code"] == "failed"


@pytest.mark.parametrize("kind", ["WAIT_FOR_APPROVAL", "SLACK_APPROVAL"])
@pytest.mark.parametrize("answer", ["approve", "reject", None])
@pytest.mark.parametrize("cursor_after", ["timeout", None])
def test_what_is_added_after_an_approval_runs_only_on_a_yes(
    world, owner, slack, kind, answer, cursor_after
):
    text = add(owner, "slug: flow\n", kind)
    if cursor_after:
        text = text.replace(cursor_after, f"{cursor_after}‸", 1)
    run = world.start(add(owner, text, "STORAGE"))

    if answer is None:
        world.skip(days=3)
    elif kind == "SLACK_APPROVAL":
        slack.add_user("ann")
        slack.click("UANN", answer)
    else:
        links_for(OWNER)[answer == "reject"].press()
    world.work()

    assert run.status == "COMPLETED"
    assert (run.steps["count"] == "completed") == (answer == "approve")


TEXTS = [
    "# 🧾 first\nslug: a\nnodes:\n- id: a  # 🧾‸\n  type: SET\n  values: {a: 1}\n\n# last\n",
    "edges:  # none yet\nnodes:\n    -   id: a\n        type: SET\n        values:\n          a: |\n            b: c\nslug: a",  # noqa: E501
    "slug: a\nnodes: [{id: a, type: SET, values: {a: 1}}]  # flow\nedges: []  # none\n",
    "slug: a\nnodes:\n  - id: each\n    type: FOR_EACH\n    items: [1]\n    nodes:\n      - {id: a, type: SET, values: {a: 1}}‸",  # noqa: E501
    '{"slug": "a", "nodes": [{"id": "a", "type": "SET", "values": {"a": 1}}]}',
    json.dumps(
        {"slug": "a", "nodes": [{"id": "a", "type": "SET", "values": {"a": 1}}], "edges": []},
        indent=2,
    ),
]


def test_a_snippet_takes_the_texts_own_style_and_removes_nothing(owner):
    for before in TEXTS:
        after = add(owner, before, "IF")

        left = iter(after)
        assert all(each in left for each in before.replace("‸", "").replace("[]", ""))
        edges = check_definition(after).definition.graph_of("a").outgoing["a"]
        assert [edge.target for edge in edges] == ["check"]
        if before.startswith("{"):
            assert json.loads(after) == load_document(after).data
        assert "check_2" in check_definition(add(owner, after, "IF")).definition.ids


def test_a_text_with_no_place_for_a_node_is_refused(owner):
    answer = owner.post("editor-snippet", source="slug: a\nnodes: soon", type="SET")
    assert answer.json() == {"message": 'Nothing was added. Make "nodes" a list first.'}
