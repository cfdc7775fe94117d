from html import escape, unescape

import pytest

from tests.approvals.test_approval import LARGE, REFUND
from tests.console.conftest import signed_in, url
from workflows.catalog import drain_workflow
from workflows.engine.lifecycle.lookup import get_workflow
from workflows.models import Job, Workflow, WorkflowVersion

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def owner(world):
    return signed_in(world.workspace, "owner")


def save(world, client, source, base, **more):
    """As a browser sends it, with CRLF."""
    form = {"source": source.replace("\n", "\r\n"), "base": base, **more}
    place = ("workflow-edit", "refund") if base else ("workflow-new",)
    return client.post(url(world.workspace, *place), form)


def sources():
    return list(WorkflowVersion.objects.order_by("number").values_list("source", flat=True))


def test_a_change_of_comments_is_kept_and_no_change_makes_no_version(world, owner):
    assert save(world, owner, REFUND, 0).url == url(world.workspace, "workflow", "refund")
    assert save(world, owner, REFUND, 1).status_code == 302
    assert save(world, owner, f"# Ask Ann first\n{REFUND}", 1).status_code == 302
    assert sources() == [REFUND, f"# Ask Ann first\n{REFUND}"]
    assert get_workflow(world.workspace, "refund").latest.created_by == "owner@default.example"


def test_a_version_saved_meanwhile_is_shown_and_replaced_only_on_request(world, owner):
    theirs, mine, later = (REFUND.replace("500", limit) for limit in ("600", "700", "800"))
    world.save(REFUND)
    world.save(theirs)
    refused = save(world, owner, mine, 1)
    assert refused.status_code == 409
    assert mine in unescape(refused.text)
    assert "<ins># A refund above 600 EUR" in refused.text
    assert "Save over version 2" in refused.text
    world.save(later)
    assert save(world, owner, mine, 1, over=2).status_code == 409
    assert save(world, owner, mine, 1, over=3).status_code == 302
    assert sources() == [REFUND, theirs, later, mine]


@pytest.mark.parametrize(
    ("source", "base", "fault", "line"),
    [
        (REFUND + "\n", 0, 'There is already a workflow "refund"', 7),
        (REFUND.replace("slug: refund", "slug: other"), 1, 'It must stay "refund"', 7),
        (f"onAbort: tidy\n{REFUND}", 1, 'There is no workflow "tidy"', 1),
        (REFUND.replace("timeout: P2D", "timout: P2D"), 1, 'Did you mean "timeout"?', 18),
        ("a: \0", 1, "control character", 1),
        ("", 0, "it is empty", 1),
    ],
    ids=["taken", "renamed", "clean-up", "misspelt", "control", "empty"],
)
def test_checking_and_saving_place_the_same_error_and_keep_the_text(
    world, owner, source, base, fault, line
):
    world.save(REFUND)
    place = ("workflow-check", "refund") if base else ("workflow-new-check",)
    checked = owner.post(url(world.workspace, *place), {"source": source})
    refused = save(world, owner, source, base)
    for page in (checked, refused):
        assert fault in unescape(page.text)
        assert f'data-line="{line}"' in page.text
    assert refused.status_code in (400, 409)
    assert f">\n{source}</textarea>" in unescape(refused.text)
    assert sources() == [REFUND]


def test_versions_show_their_differences_and_an_old_one_can_be_edited(world, owner):
    for timeout in ("P2D", "P3D", "P4D"):
        world.save(REFUND.replace("P2D", timeout))
    versions = url(world.workspace, "workflow-versions", "refund")
    assert "<del>    timeout: P3D</del>" in owner.get(versions).text
    assert "<del>    timeout: P2D</del>" in owner.get(versions, {"against": 1}).text
    assert "<ins>    timeout: P3D</ins>" in owner.get(versions, {"version": 2}).text
    for number in ("4", "x", "-1", "9" * 30):
        assert owner.get(versions, {"version": number}).status_code == 404
    editor = owner.get(url(world.workspace, "workflow-edit", "refund"), {"from": 1}).text
    assert "timeout: P2D" in editor
    assert 'name="base" value="3"' in editor


def test_a_test_run_takes_json_and_leads_to_its_job(world):
    workflow = world.save(REFUND)
    operator = signed_in(world.workspace, "operator")
    start = url(world.workspace, "workflow-test", "refund")
    refused = operator.post(start, {"input": '{"amount": 7,,}'})
    assert refused.status_code == 400
    assert "line 1, column 14" in refused.text
    started = operator.post(start, {"input": '{"amount": 7}', "mode": "live"})
    job = Job.objects.get()
    assert started.url == url(world.workspace, "job", job.id)
    assert (job.mode, job.start["input"]) == ("test", {"amount": 7})
    assert job.started_by == "operator@default.example"
    drain_workflow(workflow)
    assert operator.post(start).status_code == 409


def test_disabling_says_how_many_jobs_it_fails_and_who_did_it(world):
    def at(page):
        return url(world.workspace, f"workflow-{page}", "refund")

    runs = [world.start(REFUND, LARGE, mode=mode) for mode in ("live", "live", "test")]
    world.start(REFUND, {"amount": 1})
    operator = signed_in(world.workspace, "operator")
    assert "This fails 3 unfinished Jobs" in operator.get(at("disable")).text
    assert Workflow.objects.get().state == "enabled"
    operator.post(at("drain"))
    assert Workflow.objects.get().state == "draining"
    operator.post(at("disable"))
    operator.post(at("enable"))
    assert Workflow.objects.get().state == "enabled"
    assert "This fails 0 unfinished Jobs" in operator.get(at("disable")).text
    world.work()
    assert {run.error["code"] for run in runs} == {"workflow_disabled"}
    log = operator.get(url(world.workspace, "changes")).text
    assert ">operator@default.example</td><td>Disabled workflow refund, which had 3" in log


def test_markup_in_a_definition_stays_text(world, owner):
    source = f"# </textarea>{MARKUP}\n" + REFUND.replace("Refund approval", MARKUP)
    world.save(REFUND)
    world.save(source)
    pages = ["workflow", *(f"workflow-{each}" for each in ("versions", "test", "disable"))]
    answers = [
        *(owner.get(url(world.workspace, page, "refund")) for page in pages),
        owner.get(url(world.workspace, "workflows"), {"q": MARKUP}),
        save(world, owner, source.replace("to: pay", f"to: '{MARKUP}'"), 2),
    ]
    for answer in answers:
        assert "<img src=x" not in answer.text
        assert "&lt;img src=x" in answer.text


@pytest.mark.parametrize("page", ["workflow-new-check", "workflow-new"])
def test_markup_in_a_node_id_is_an_error_that_shows_as_text(world, owner, page):
    source = f"slug: odd\nnodes: [{{id: '{MARKUP}', type: SET, values: {{}}}}]"
    shown = owner.post(url(world.workspace, page), {"source": source, "base": 0}).text
    assert MARKUP in unescape(shown.replace(escape(source), ""))
    assert "<img src=x" not in shown
    assert not Workflow.objects.exists()
