"""Warnings about connections and people that a workspace lacks, and who uses a connection."""

import io

from django.core.management import call_command

from tests.console.conftest import Console, words
from waits.recipients.groups import put_group
from workflows.workspaces.connections import save_connection
from workflows.workspaces.members import add_member

NEEDY = """\
slug: needy
nodes:
  - id: ask
    type: WAIT_FOR_APPROVAL
    approvers: [ann@example.com, "{{ input.boss }}", eve@elsewhere.example, {group: finance}]
    escalate: {after: PT1H, to: [cfo@elsewhere.example]}
    timeout: P1D
    onTimeout: fail
  - {id: call, type: HTTP, connection: crm, url: /}
  - {id: post, type: SEND_SLACK, connection: api, channel: C1, message: Hi}
  - {id: any, type: HTTP, connection: "{{ input.which }}", url: /}
  - id: back
    type: WAIT_FOR_CALLBACK
    recipients: [eve@elsewhere.example]
    request: {connection: crm, url: /, json: "{{ resume.url }}"}
    timeout: P1D
    onTimeout: fail
edges:
  - {from: ask, to: call, label: approved}
  - {from: call, to: post}
  - {from: post, to: any}
  - {from: any, to: back}
"""
EXPECTED = [
    (5, "approvers", "eve@elsewhere.example is not a member"),
    (5, "approvers", "There is no group 'finance'"),
    (6, "escalate.to", "cfo@elsewhere.example is not a member"),
    (9, "connection", 'There is no connection "crm" in live mode'),
    (10, "connection", 'Connection "api" is of kind "http"; this step needs "slack"'),
    (14, "recipients", "eve@elsewhere.example is not a member"),
    (15, "request.connection", 'There is no connection "crm" in live mode'),
]


def connect(world, name, mode="live"):
    save_connection(world.workspace, mode, name, "http", {"baseUrl": "https://crm.example"})


def test_the_api_apply_and_the_editor_warn_until_the_workspace_has_what_is_named(world, tmp_path):
    connect(world, "api")
    connect(world, "crm", "test")
    (file := tmp_path / "needy.yaml").write_text(NEEDY)

    def put(text):
        return world.api.put("workflows/needy", text, content_type="application/yaml").json()

    warnings = put(NEEDY)["warnings"]
    call_command("apply", str(file), stdout=(applied := io.StringIO()))
    verdict = words(Console(world.workspace, "owner").post("workflow-check", "needy", source=NEEDY))

    for warning, (line, field, cause) in zip(warnings, EXPECTED, strict=True):
        assert (warning["line"], warning["field"]) == (line, field)
        assert cause in warning["message"]
        assert cause in applied.getvalue()
        assert cause in verdict
    assert applied.getvalue().count("warning: ") == len(EXPECTED)
    assert "No faults" not in verdict

    connect(world, "crm")
    put_group(world.workspace, "live", "finance", ["bob@example.com"])
    for name in ("eve", "cfo"):
        add_member(world.workspace, f"{name}@elsewhere.example")
    assert [warning["node"] for warning in put(NEEDY)["warnings"]] == ["post"]


def test_deleting_a_connection_says_who_uses_it(world):
    def calling(slug, connection):
        return f"""
            slug: {slug}
            nodes:
              - {{id: wait, type: DELAY, duration: P1D}}
              - {{id: call, type: HTTP, connection: "{connection}", url: /}}
            edges: [{{from: wait, to: call}}]
        """

    def used_by():
        uses = world.api.get("connections/crm").json()["usedBy"]["workflows"]
        return [(use["workflow"], use["version"], use["jobs"], use["certain"]) for use in uses]

    owner = Console(world.workspace, "owner")
    connect(world, "crm")
    assert "No workflow or subscription" in owner.read("connection-delete", "live", "crm")

    world.save(calling("now", "crm"))
    world.save(calling("maybe", "{{ input.which }}"))
    world.start(calling("once", "crm"))
    world.save(calling("once", "erp"))
    world.start(calling("in-test", "crm"), mode="test")
    world.save(calling("in-test", "erp"))

    assert used_by() == [("maybe", 1, 0, False), ("now", 1, 0, True), ("once", 1, 1, True)]
    page = owner.read("connection-delete", "live", "crm")
    assert "workflow now (version 1, node call)" in page
    assert "workflow once (version 1, node call, with Jobs that may yet run)" in page
    assert "workflow maybe (version 1, node call, if its template names it)" in page
