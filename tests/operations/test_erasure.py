import pytest
from django.apps import apps
from django.core.management import CommandError
from django.test import Client

from ezflow.operations import erasure
from ezflow.operations.address_search import job_tables
from tests.operations.conftest import LATER, QUICK, approve, post_event, row_counts
from tests.support.api import refusal
from tests.support.mail import mails
from tests.support.world import World
from waits.models import Event, Message
from workflows.catalog import disable_workflow
from workflows.engine.lifecycle.cancel import cancel_job
from workflows.models import Job, JobStart

ANN = "ann@customer.example"
# A new model either is deleted with its Job, or is listed here once docs/reference/operations.md
# says what erasure does with it.
NOT_A_JOBS = {
    "WebhookRequest",
    "StoredValue",
    "SlackSocket",
    *("Workspace", "Member", "ApiKey", "Domain", "Connection", "Workflow", "WorkflowVersion"),
    *("Suppression", "LoginAttempt", "Heartbeat", "MetricCounter", "CancelRequest", "TicketKey"),
    *("Change", "ArchivedJob", "ArchivedDecision", "UsedIdempotencyKey", "FormSubmission"),
    *("StoredFile", "FileChunk", "Group", "Delegation", "FormerMember", "Pace", "WorkspaceLogo"),
    *("Invitation", "Identity", "PasswordReset"),
    *("FollowUp", "Subscription", "Delivery"),
    *("WorkflowTrigger", "Installation", "Resumption", "BulkAction"),
}


def erase(world, address=ANN, **fields):
    response = world.api.post("erasures", {"address": address, **fields})
    assert response.status_code == 200, response.content
    return response.json()


def test_no_model_escapes_erasure():
    ours = [m for m in apps.get_models() if m._meta.app_label.startswith("ezflow")]
    assert {m.__name__ for m in ours if m not in job_tables() and not m._meta.proxy} == NOT_A_JOBS


def test_deleting_a_job_leaves_only_the_business_events_that_any_job_may_hear(world, order):
    before = row_counts() | {"TicketKey": 1}
    logged = {"Change": before["Change"] + 1}
    run = order()
    approve(world)
    assert {"Vote", "Link", "MailboxMessage", "EventReceipt"} < dict(
        row_counts().items() - before.items()
    ).keys()

    assert world.api.delete(f"jobs/{run.id}").status_code == 204

    assert (
        row_counts()
        == before
        | {"Event": 1, "EventReceipt": 1, "ArchivedJob": 1, "ArchivedDecision": 1}
        | logged
    )


def test_deleting_a_job_deletes_its_clean_ups_copy_of_the_input(world):
    world.save("slug: undo\nnodes: [{id: nap, type: DELAY, duration: PT1H}]")
    run = world.start("onAbort: undo\nnodes: [{id: nap, type: DELAY, duration: P1D}]")
    cancel_job(run.job)
    world.work()
    assert refusal(world.api.delete(f"jobs/{run.id}")) == (409, "job_busy")
    world.skip(hours=1)
    assert world.api.delete(f"jobs/{run.id}").status_code == 204
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("address", "text", "found"),
    [
        (" Ann@Customer.example ", "Write to:\nANN@customer.example.", True),
        (ANN, f"Ann <{ANN}>, '{ANN}'", True),
        (ANN, {ANN: 1}, True),
        (ANN, f"jo{ANN} jo.{ANN} o'{ANN} {ANN}.au {ANN}s", False),
        ("+49 151 1234-5678", "tel:+4915112345678", True),
        ("+4915112345678", "+49151123456789 and order 4915112345678", False),
    ],
)
def test_an_address_is_found_anywhere_but_only_whole(world, address, text, found):
    run = world.start(QUICK, {"deep": [{"text": text}]})
    assert erase(world, address)["jobs"] == [str(run.id)] * found
    assert Job.objects.exists() != found


def test_only_that_persons_finished_jobs_go_and_an_unsubscribe_keeps_holding(world, order):
    hers = order()
    approve(world)
    Client().post(mails(ANN)[0].message["List-Unsubscribe"].strip("<>"))
    world.work()
    his = order("bob@customer.example")
    approve(world)
    unfinished = world.start("nodes: [{id: nap, type: DELAY, duration: P1D}]", session=ANN)
    elsewhere = World(world.clock, "other").start(QUICK, {"email": ANN})
    in_test = world.start(QUICK, {"email": ANN}, mode="test")
    post_event(world, "signed_up", "7", payload={"email": ANN})
    before = row_counts()

    listed = erase(world, dryRun=True)
    assert row_counts() == before
    assert erase(world) == listed

    assert (listed["jobs"], listed["unfinishedJobs"]) == ([str(hers.id)], [str(unfinished.id)])
    assert {job.id for job in Job.objects.all()} == {
        r.id for r in (his, unfinished, elsewhere, in_test)
    }
    assert (listed["events"], Event.objects.filter(name="signed_up").count()) == (1, 0)
    assert (mails(ANN), unfinished.status) == ([], "WAITING")
    assert order().error["code"] == "suppressed"


def test_a_job_whose_clean_up_cannot_start_yet_is_kept(world):
    undo = world.save("slug: undo\nnodes: [{id: nap, type: DELAY, duration: PT1H}]")
    disable_workflow(undo)
    run = world.start("onAbort: undo\nnodes: [{id: a, type: DELAY, duration: P1D}]", {"to": ANN})
    cancel_job(run.job)
    world.work()
    assert erase(world)["unfinishedJobs"] == [str(run.id)]


def test_an_event_that_an_unfinished_job_could_use_is_kept_and_counted(world, ezflow):
    flow = """
    nodes:
      - {id: nap, type: DELAY, duration: P1D}
      - {id: w, type: WAIT_FOR_EVENT, event: paid, correlationId: k, timeout: P1D, onTimeout: fail}
    edges: [{from: nap, to: w}]
    """
    run = world.start(flow)
    post_event(world, "paid", "k", payload=ANN)
    assert erase(world)["eventsKept"] == 1
    with pytest.raises(CommandError, match="Some of it is kept"):
        ezflow("erase", ANN, "--yes")
    world.skip(days=1)
    assert run.status == "COMPLETED"

    assert "--yes would erase Jobs: 1, events: 1" in ezflow("erase", ANN)
    assert "Erased Jobs: 1, events: 1" in ezflow("erase", ANN, "--yes")
    assert (Job.objects.count(), Event.objects.count()) == (0, 0)


def test_a_long_search_goes_on_by_its_cursor_and_names_what_it_cannot_read(world, monkeypatch):
    runs = [world.start(QUICK, {"email": ANN}) for _ in range(5)]
    JobStart.objects.filter(job_id=runs[0].id).update(sealed_start=b"damaged")
    for key in "abc":
        post_event(world, "paid", key, payload=ANN)
    monkeypatch.setattr(erasure, "SECONDS_PER_CALL", 0)
    monkeypatch.setattr(erasure, "BATCH_SIZE", 2)

    answers = [erase(world)]
    while answers[-1]["cursor"]:
        answers.append(erase(world, cursor=answers[-1]["cursor"]))

    assert [id for answer in answers for id in answer["unreadableJobs"]] == [str(runs[0].id)]
    assert (len(answers) > 4, Job.objects.count(), Event.objects.count()) == (True, 1, 0)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"address": "@customer.example"}, "invalid_address"),
        ({"address": "015112345678"}, "invalid_address"),
        ({"address": ANN, "cursor": "9" * 30}, "invalid_cursor"),
        ({"address": ANN, "dry_run": True}, "invalid_body"),
    ],
)
def test_a_bad_request_erases_nothing(world, body, code):
    world.start(QUICK, {"email": ANN})
    assert refusal(world.api.post("erasures", body)) == (400, code)
    assert Job.objects.exists()


def test_a_stage_that_another_job_awaits_outlives_the_erased_job_that_sent_the_mail(world, order):
    sender = order()
    approve(world)
    message = Message.objects.get().id
    follower = world.start(LATER % f"event: opened, correlationId: {message}")
    post_event(world, "opened", message, payload=ANN)

    erased = erase(world)
    world.skip(days=100)

    assert follower.status == "COMPLETED"
    assert (erased["jobs"], erased["eventsKept"]) == ([str(sender.id)], 1)
    erase(world)
    assert not Event.objects.filter(name="opened").exists()
