import re
from pathlib import Path

import pytest
from celery import current_app

from approvals.models import Vote
from tests.support.mail import links_for, links_in, mails
from waits.models import CommWaitPool
from workflows.definition.checks import DefinitionError
from workflows.engine.lifecycle.cancel import cancel_job
from workflows.engine.lifecycle.delete import delete_job
from workflows.engine.lifecycle.retry import retry_job
from workflows.engine.turns import take_turns
from workflows.queue.sweep import sweep
from workflows.workspaces.members import add_member

_EXAMPLE = (Path(__file__).parents[2] / "examples/refund.yaml").read_text()
# Without its `inputs`, so that a test can start it with anything.
REFUND = re.sub(r"inputs:\n(  - .*\n)+", "", _EXAMPLE)
LARGE = {"amount": 700, "customer": "ACME"}
OPS, ANN, BOB = "ops@example.com", "ann@example.com", "bob@example.com"


def ask(id="ask", approvers=OPS, **more):
    return {"id": id, "type": "WAIT_FOR_APPROVAL", "approvers": approvers, "timeout": "PT5M"} | more


def step(id, **more):
    return {"id": id, "type": "SET", "values": {"ran": True}} | more


def flow(nodes, *edges):
    """Each edge is "from to" or "from to label"."""
    edges = [dict(zip(("from", "to", "label"), edge.split(), strict=False)) for edge in edges]
    return {"slug": "flow", "nodes": nodes, "edges": edges}


def ran(run):
    return {id for id, status in run.steps.items() if status == "completed"}


def test_a_large_refund_is_paid_once_it_is_approved(world):
    run = world.start(REFUND, LARGE)
    assert run.status == "WAITING"
    approve, _ = links_for(OPS)
    world.skip(minutes=30, milliseconds=250)
    assert approve.press(comment="Fine by me").status_code == 200
    world.work()
    assert run.status == "COMPLETED"
    assert run.output("wait") == {
        "resumed": True,
        "timedOut": False,
        "mode": "approval",
        "approved": True,
        "decision": "approve",
        "respondent": OPS,
        "comment": "Fine by me",
        "decidedAt": "2027-01-04T09:30:00.250Z",
    }
    assert ran(run) == {"large", "wait", "pay"}
    [entry] = run.history("vote_cast")
    assert (entry["actor"], entry["decision"], entry["route"]) == (OPS, "approve", "link")
    assert Vote.objects.get().comment == "Fine by me"


def test_a_rejected_refund_is_declined_with_the_reason(world):
    run = world.start(REFUND, LARGE)
    assert b"You rejected" in links_for(OPS)[1].press(comment="No receipt").content
    world.work()
    assert ran(run) == {"large", "wait", "decline"}
    assert run.output("decline") == {"declinedBy": OPS, "reason": "No receipt"}
    assert run.output("wait")["decision"] == "reject"


def test_a_small_refund_asks_nobody(world):
    assert ran(world.start(REFUND, LARGE | {"amount": 20})) == {"large", "pay"}
    assert not mails()


@pytest.mark.parametrize(
    ("link", "followed"),
    [
        (0, {"approved", "answered", "bare"}),
        (1, {"rejected", "answered", "bare"}),
        (None, {"timeout"}),
    ],
)
def test_each_ending_follows_its_own_edges(world, link, followed):
    labels = ("approved", "rejected", "answered", "timeout")
    bare = step("bare", values={"seen": "{{ steps.ask.approved }}"})
    edges = [f"ask {label} {label}" for label in labels]
    run = world.start(flow([ask(), bare, *map(step, labels)], "ask bare", *edges))
    if link is not None:
        links_for(OPS)[link].press()
    world.skip(minutes=5)
    assert ran(run) == {"ask", *followed}


def test_a_timeout_is_no_approval(world):
    run = world.start(REFUND, LARGE)
    world.skip(days=2)
    assert run.output("wait") == {
        "resumed": False,
        "timedOut": True,
        "mode": "approval",
        "approved": False,
    }


@pytest.mark.parametrize(
    ("on_timeout", "code"), [("branch", "timeout_edge_missing"), ("fail", "wait_timeout")]
)
def test_with_no_timeout_edge_the_deadline_fails_the_job(world, on_timeout, code):
    run = world.start(flow([ask(onTimeout=on_timeout), step("pay")], "ask pay approved"))
    world.skip(minutes=5)
    assert (run.status, run.error["code"]) == ("FAILED", code)
    assert not ran(run)


def test_an_edge_that_would_pay_after_a_rejection_is_refused_on_saving(world):
    with pytest.raises(DefinitionError, match=r'rejection.*label the edge "approved"'):
        world.save(flow([ask(), step("pay")], "ask pay"))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"timeout": "PT59S"}, "1 minute to 30 days"),
        ({"timeout": "P31D"}, "1 minute to 30 days"),
        ({"timeout": "P1M"}, "1 minute to 30 days"),
        ({"approvers": []}, "approvers"),
        ({"approvers": [f"p{n}@example.com" for n in range(21)]}, "20"),
        ({"approvers": f"{ANN}, {BOB}"}, "not one email address"),
        ({"message": "x" * 2001}, "2,?000"),
        ({"onTimeout": "continue"}, "onTimeout"),
    ],
)
def test_fields_past_their_limits_are_refused_on_saving(world, fields, words):
    with pytest.raises(DefinitionError, match=words):
        world.save(flow([ask(**fields)]))


def test_the_first_decision_ends_every_other_link(world):
    run = world.start(flow([ask(approvers=[ANN, BOB, "Ann@Example.com"])]))
    links = [*links_for(ANN), *links_for(BOB)]
    assert len({link.token for link in links}) == 4
    assert links[3].press().status_code == 200
    assert {link.press().status_code for link in links} == {404}
    assert (run.output("ask")["respondent"], run.output("ask")["approved"]) == (BOB, False)


def test_one_outsider_fails_the_step_before_any_wait_or_mail(world):
    run = world.start(flow([ask(approvers="{{ input.who }}")]), {"who": [ANN, "x@notexample.com"]})
    assert run.error["code"] == "recipient_not_allowed"
    assert "x@notexample.com is not a member" in run.error["message"]
    assert not mails()
    assert not CommWaitPool.objects.exists()


def test_members_and_addresses_beneath_a_verified_domain_may_be_asked(world):
    add_member(world.workspace, "guest@other.test")
    world.start(flow([ask(approvers=["guest@other.test", "eu@mail.example.com"])]))
    assert {mail.recipients[0] for mail in mails()} == {"guest@other.test", "eu@mail.example.com"}


@pytest.mark.parametrize(("late", "status", "path"), [(-1, 200, "pay"), (0, 404, "chase")])
def test_the_deadline_is_exact_however_late_the_workers_are(world, late, status, path):
    run = world.start(REFUND, LARGE)
    world.skip(days=2, microseconds=late, work=False)
    assert links_for(OPS)[0].press().status_code == status
    world.skip(hours=1, work=False)
    world.work()
    assert ran(run) == {"large", "wait", path}


def test_an_approval_stands_when_its_deadline_passes_during_the_next_wait(world):
    nodes = [ask(), {"id": "nap", "type": "DELAY", "duration": "PT10M"}, step("late")]
    run = world.start(flow(nodes, "ask nap approved", "ask late timeout"))
    world.skip(minutes=1)
    links_for(OPS)[0].press()
    world.skip(minutes=20)
    assert ran(run) == {"ask", "nap"}
    assert run.output("ask")["approved"] is True


def test_a_job_finishes_on_the_version_that_it_waited_on(world):
    run = world.start(REFUND, LARGE)
    world.save({"slug": "refund", "name": "Renamed", "nodes": [step("other")]})
    approve, _ = links_for(OPS)
    assert b"Refund approval" in approve.open().content
    approve.press()
    world.work()
    assert (run.status, run.output("pay")) == ("COMPLETED", {"paid": 700})


def test_what_follows_a_condition_and_a_wait_runs_once_and_after_the_wait(world):
    run = world.start(REFUND, LARGE)
    assert "pay" not in run.steps
    links_for(OPS)[0].press()
    world.skip(days=3)
    assert run.job.steps.filter(node_id="pay", status="completed").count() == 1


def test_answering_the_first_question_twice_leaves_the_second_waiting(world):
    run = world.start(flow([ask("first"), ask("second")], "first second approved"))
    approve, _ = links_for(OPS)
    approve.press()
    world.work()
    assert approve.press().status_code == 404
    world.work()
    assert run.steps == {"first": "completed", "second": "waiting"}


@pytest.mark.parametrize(("legal_link", "payment"), [(0, "completed"), (1, "skipped")])
def test_finance_and_legal_must_both_approve(world, legal_link, payment):
    asks = [ask("finance", ANN), ask("legal", BOB)]
    edges = ("finance pay approved", "legal pay approved")
    with pytest.raises(DefinitionError, match="join"):
        world.save(flow([*asks, step("pay")], *edges))
    run = world.start(flow([*asks, step("pay", join="all")], *edges))
    links_for(ANN)[0].press()
    world.work()
    assert "pay" not in run.steps
    links_for(BOB)[legal_link].press()
    world.work()
    assert (run.status, run.steps["pay"]) == ("COMPLETED", payment)


def test_the_sweep_resumes_a_job_whose_decision_celery_never_heard_of(world, monkeypatch):
    run = world.start(REFUND, LARGE)
    links_for(OPS)[0].press()
    assert run.status == "RUNNING"
    published = []
    monkeypatch.setattr(
        "workflows.queue.work_queue.notify", lambda task, *_: published.append(task)
    )
    sweep()
    for task in published * 2:
        current_app.tasks[task]()
    assert run.status == "COMPLETED"
    assert len(run.history("job_completed")) == 1


def test_a_retried_job_asks_anew_and_its_old_links_stay_dead(world):
    run = world.start(flow([ask(onTimeout="fail")]))
    world.skip(minutes=5)
    retry_job(run.job)
    world.work()
    old, new = mails()
    assert old.message["Message-ID"] != new.message["Message-ID"]
    assert links_in(old)[0].press().status_code == 404
    assert links_in(new)[0].press().status_code == 200


def test_a_job_cancelled_before_its_mail_left_sends_none(world):
    run = world.start(REFUND, LARGE, work=False)
    take_turns()
    assert run.status == "WAITING"
    cancel_job(run.job)
    world.work()
    assert not mails()
    [wait] = world.api.get(f"jobs/{run.id}").json()["waits"]
    assert wait["recipients"][0]["delivery"] == "dropped"


def test_deleting_a_job_erases_its_mail_and_votes(world):
    run = world.start(REFUND, LARGE)
    links_for(OPS)[0].press()
    world.work()
    delete_job(run.job)
    assert not mails()
    assert not Vote.objects.exists()
