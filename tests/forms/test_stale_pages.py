"""A form does only what its page showed, and says so when it comes too late."""

import pytest

from tests.approvals.asking import approval, wait_id
from tests.approvals.test_approval import ANN
from tests.console.stories import BROKEN, ORDER, REFUND
from tests.email.conftest import BUTTONS, MAIL
from tests.events.flows import flow, wait
from tests.support.forms import form_in
from tests.support.inbox import SignedIn, words_of
from tests.support.mail import links_in
from workflows.models import BulkAction, Job
from workflows.workspaces.connections import get_connection, save_connection
from workflows.workspaces.members import add_member

AMOUNT = [{"name": "amount", "type": "number", "required": False, "default": 9000}]
ASK = MAIL | {"text": "Well?", "buttons": BUTTONS}
DECISION = {"id": "answer", "type": "DECISION", "timeout": "P1D"}
LATER = {"id": "later", "type": "DELAY", "duration": "P9D"}
EDGES = "answer>later:yes answer>later:no answer>later:timeout"


def test_a_bulk_decision_is_confirmed_on_a_page_that_shows_all_it_submits(world):
    ann = SignedIn(world.workspace, ANN)
    ticked = world.start(approval([ANN], message="Pay Lee", fields=AMOUNT))
    needs_form = world.start(
        approval([ANN], fields=[{"name": "why", "type": "text", "required": True}])
    )
    world.start(approval([ANN], message="Pay Kim"))
    query = f"decision=approve&wait={wait_id(ticked)}&wait={wait_id(needs_form)}"
    page = ann.open(f"/inbox/confirm/?{query}")
    for text in ("Approve 1 request?", "Pay Lee", "9000", "It has a form to fill in"):
        assert text in words_of(page)
    assert "Pay Kim" not in words_of(page)
    assert ann.post("/inbox/", wait=wait_id(ticked), decision="approve").status_code == 405
    assert len(ann.waiting()) == 3

    refused = form_in(page).send(comment="x" * 1001)
    assert (refused.status_code, "x" * 1001 in refused.text) == (400, True)
    form = form_in(refused)
    assert all("You approved 1 request." in words_of(form.send(comment="Ok")) for _ in range(2))
    world.work()
    assert (ticked.output("ask")["fields"], len(ann.waiting())) == ({"amount": 9000}, 2)


def test_a_bulk_decision_shows_a_default_in_the_order_in_which_it_is_approved(world):
    ann = SignedIn(world.workspace, ANN)
    run = world.start(approval([ANN], fields=[{"name": "iban", "default": "DE\u202e4321"}]))
    assert "DE4321" in words_of(ann.open(f"/inbox/confirm/?decision=approve&wait={wait_id(run)}"))


def test_a_stale_connection_form_undoes_no_other_change(world, owner):
    def base_url():
        return get_connection(world.workspace.id, "live", "crm").raw_settings["baseUrl"]

    save_connection(world.workspace, "live", "crm", "http", {"baseUrl": "https://old.example"})
    stale = form_in(owner.get("connection", "live", "crm"))
    save_connection(world.workspace, "live", "crm", "http", {"baseUrl": "https://new.example"})
    conflict = stale.send()
    assert (conflict.status_code, base_url()) == (409, "https://new.example")
    assert "changed after you opened it" in words_of(conflict)
    assert form_in(conflict).send().status_code == 302
    assert base_url() == "https://new.example"


@pytest.mark.parametrize("keeps_starting", [False, True])
def test_disable_asks_again_if_it_would_fail_more_jobs(world, owner, keeps_starting):
    run = world.start(ORDER, REFUND, mode="test")
    form = form_in(owner.get("workflow-disable", "order"))
    world.start(ORDER, REFUND)
    again = form.send()
    world.work()
    assert (again.status_code, run.status) == (409, "WAITING")
    assert "This fails 2 unfinished Jobs" in words_of(again)
    if keeps_starting:
        world.start(ORDER, REFUND)
        assert form_in(again).send().status_code == 409
    ticked = {"any_number": "on"} if keeps_starting else {}
    assert form_in(again).send(**ticked).status_code == 302
    world.work()
    assert run.status == "FAILED"


def test_a_test_run_asks_again_if_another_version_was_saved(world, owner):
    world.save(ORDER)
    form = form_in(owner.get("workflow-test", "order"))
    world.save(ORDER.replace("P2D", "P3D"))
    again = form.send(session="mine")
    assert (again.status_code, "version 2" in words_of(again), Job.objects.count()) == (
        409,
        True,
        0,
    )
    form_in(again).send()
    assert Job.objects.get().session == "mine"


def test_a_bulk_retry_leaves_out_a_job_that_has_failed_again_since(world, owner):
    failed_again, _ = world.start(BROKEN), world.start(BROKEN)
    form = form_in(owner.get("jobs-retry", all="on"))
    world.skip(seconds=1)
    owner.post("job-retry", failed_again.id)
    world.work()
    form.send()
    world.work()
    shown = owner.read("bulk-action", BulkAction.objects.get().id)
    assert "Retried 1 of 2 Jobs." in shown
    assert failed_again.job.session in shown
    assert "It failed after the Jobs were shown." in shown


def test_a_stale_role_form_undoes_no_other_change(world, owner):
    member = add_member(world.workspace, ANN, "operator")
    stale = form_in(owner.get("member-role", member.id))
    owner.post("member-role", member.id, role="approver")
    again = stale.send()
    assert (again.status_code, form_in(again).fields["role"]) == (409, ["approver"])
    member.refresh_from_db()
    assert member.role == "approver"


@pytest.mark.parametrize("workers_are_up", [True, False])
@pytest.mark.parametrize("ending", ["deadline", "another answer"])
def test_a_mail_button_says_that_it_came_too_late(world, post, ending, workers_are_up):
    run = world.start(flow([ASK, DECISION, LATER], f"mail>answer {EDGES}"), session="s")
    _, no = links_in(post.last)
    form = form_in(no.open())
    if ending == "deadline":
        world.skip(days=1, work=False)
    else:
        assert world.api.post("events", {"session": "s", "action": "yes"}).status_code == 202
    if workers_are_up:
        world.work()
    late = form.send()
    assert (late.status_code, "it came too late" in words_of(late)) == (404, True)
    world.work()
    assert (run.status, no.open().status_code) == ("WAITING", 404)
    assert run.output("answer")["action"] != "no"


def test_a_button_of_an_earlier_mail_is_too_late_for_the_reminders_decision(world, post):
    nodes = [ASK, DECISION | {"id": "first"}, ASK | {"id": "remind"}, DECISION, LATER]
    edges = f"mail>first first>later:yes first>remind:timeout remind>answer {EDGES}"
    world.start(flow(nodes, edges))
    old = links_in(post.last)[0]
    world.skip(days=1)
    assert [old.press().status_code, links_in(post.last)[0].press().status_code] == [404, 200]


@pytest.mark.parametrize(
    ("before", "edges"),
    [
        (LATER | {"id": "w", "duration": "PT25H"}, "w>answer"),
        (DECISION | {"id": "w"}, "w>later:no w>answer:timeout"),
        (wait("w", "clicked", key=None, timeout="P2D"), "w>answer"),
    ],
)
def test_a_press_counts_for_a_decision_that_is_open_or_yet_to_come(world, post, before, edges):
    run = world.start(flow([ASK, before, DECISION, LATER], f"mail>w {edges} {EDGES}"))
    world.skip(hours=24, minutes=30)
    assert "Your answer is recorded" in links_in(post.last)[1].press().text
    world.skip(hours=1)
    assert run.output("answer")["action"] == "no"
