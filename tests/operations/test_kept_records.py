"""What outlives a Job: its decision records, and the digests that stop a replay."""

from datetime import timedelta

import pytest

from approvals.models import ArchivedDecision, ArchivedJob
from approvals.records import api
from tests.approvals.asking import BOSS, CAT, approval, approve_link, wait_id
from tests.approvals.test_approval import ANN, BOB
from tests.approvals.test_records import exported
from tests.operations.conftest import QUICK, post_event
from tests.slack.conftest import flow as slack_flow
from tests.support.api import Api, refusal
from tests.support.world import World
from tests.upgrade.test_upgrade import outside  # noqa: F401
from waits.models import Event, EventReceipt
from workflows.engine.lifecycle.cancel import cancel_job
from workflows.models import Effect, Job
from workflows.workspaces.tenants import get_workspace

CUSTOMER = "o'neil@customer.example"
FORM = [{"name": "amount", "type": "number"}, {"name": "payee", "default": "Pat O'Neil"}]


def erase(world, address, **fields):
    return world.api.post("erasures", {"address": address, **fields}).json()


def prune(world, ezflow, days):
    world.skip(days=days, work=False)
    return ezflow("prune", "--json")


@pytest.fixture
def decided(world):
    """A refund that Ann and Bob approved. Only its input has the customer's address and number."""
    flow = approval(quorum=2, message="Refund Pat O'Neil?")
    run = world.start(flow, {"to": f"Pat <{CUSTOMER.upper()}>", "phone": "tel:+4915112345678"})
    world.api.post(f"waits/{wait_id(run)}/reassign", {"from": CAT, "to": BOSS})
    approve_link(BOB).press(comment="Within policy")
    approve_link(ANN).press(comment="I know Pat")
    world.work()
    assert run.status == "COMPLETED"
    return run


@pytest.fixture(params=["stored", "pruned"])
def record(request, world, ezflow, decided):
    """That refund's record, while its Job is stored or after it has been pruned."""
    if request.param == "pruned":
        prune(world, ezflow, 91)
    [record] = world.api.all("decisions")
    return record


def people_in(record):
    return {person["person"]: person for person in record["people"]}


def test_a_record_outlives_its_job_unchanged_for_ten_years(world, ezflow, decided):
    records, rows = world.api.all("decisions"), exported(world)
    assert people_in(records[0])[CAT]["reassignedBy"] == f"key {world.api.key[:16]}"
    assert prune(world, ezflow, 91)["jobs"] == 1
    assert (world.api.all(f"decisions?job={decided.id}"), exported(world)) == (records, rows)
    assert "example.com" not in str(list(ArchivedDecision.objects.values()))
    assert Api(world.workspace, "test").all("decisions") == []
    assert World(world.clock, "other").api.all("decisions") == []

    assert prune(world, ezflow, 3558) == {}
    assert prune(world, ezflow, 2) == {"decision records": 1}
    assert (world.api.all("decisions"), ArchivedJob.objects.count()) == ([], 0)


def test_the_time_for_which_records_are_kept_is_a_setting(world, ezflow, decided, settings):
    settings.EZFLOW_KEEP_DECISIONS_DAYS = 100
    prune(world, ezflow, 91)
    assert prune(world, ezflow, 10) == {"decision records": 1}


def test_a_secret_is_hidden_in_the_record_and_not_kept(world, ezflow):
    details = {"Database": "postgres://app:hunter22@db/shop"}
    world.start(approval([ANN], details=details, fields=[{"name": "pin"}], secret=["fields.pin"]))
    approve_link(ANN).press(pin="90417")
    world.work()
    [record] = world.api.all("decisions")
    assert record["shown"]["details"][0]["value"] == "postgres://app:[hidden]@db/shop"
    assert people_in(record)[ANN]["fields"] == {"pin": "[hidden]"}
    prune(world, ezflow, 91)
    assert world.api.all("decisions") == [record]


def test_kept_and_current_records_are_one_list(world, monkeypatch):
    monkeypatch.setattr(api, "_BATCH", 2)
    runs = []
    for number in range(5):
        runs.append(world.start(approval([ANN])))
        world.skip(minutes=number % 2)
    order = [record["waitId"] for record in world.api.all("decisions")]
    for run in runs[::2]:
        cancel_job(run.job)
        assert world.api.delete(f"jobs/{run.id}").status_code == 204
    assert [record["waitId"] for record in world.api.all("decisions?limit=2")] == order
    assert [row["waitId"] for row in exported(world)] == order[::-1]
    assert len(world.api.all("decisions?workflow=flow&before=2027-01-04T09:00:30Z")) == 2
    assert world.api.all("decisions?workflow=other") == []


def test_deleting_a_job_erases_the_request_and_keeps_the_votes(world, decided):
    world.api.delete(f"jobs/{decided.id}")
    [record] = world.api.all("decisions")
    assert (record["outcome"], record["settledBy"], record["shown"]) == ("approved", ANN, None)
    assert people_in(record)[BOB]["comment"] == "Within policy"
    assert (record["erasedAt"], "Neil" in str(record)) == ("2027-01-04T09:00:00.000Z", False)


def test_erasing_an_approver_blanks_them_and_leaves_the_others_votes(world, record):
    listed = erase(world, ANN, dryRun=True)
    assert world.api.all("decisions") == [record]
    assert (erase(world, ANN), listed["decisions"]) == (listed, 1)

    [after] = world.api.all("decisions")
    assert not [text for text in (ANN, "Pat") if text in str([after, exported(world)])]
    assert (after["outcome"], after["settledBy"], after["quorum"]) == ("approved", "[erased]", 2)
    hers, his = people_in(after)["[erased]"], people_in(after)[BOB]
    assert (hers["decision"], hers["comment"], hers["fields"]) == ("approve", None, None)
    assert his == people_in(record)[BOB]
    assert erase(world, ANN)["decisions"] == 0


@pytest.mark.parametrize("contact", [CUSTOMER, "+49 151 12345678"])
def test_erasing_a_customer_blanks_a_request_that_only_names_them(world, record, contact):
    assert erase(world, "neil@customer.example")["decisions"] == 0
    assert erase(world, contact)["decisions"] == 1
    [after] = world.api.all("decisions")
    assert ("Neil" in str(record), "Neil" in str(after)) == (True, False)
    assert people_in(after).keys() == people_in(record).keys()


def test_erasure_blanks_the_text_in_a_form_and_keeps_its_numbers(world):
    world.start(approval([ANN], fields=FORM), {"to": CUSTOMER})
    approve_link(ANN).press(amount="50")
    world.work()
    erase(world, CUSTOMER)
    [record] = world.api.all("decisions")
    assert people_in(record)[ANN]["fields"] == {"amount": 50, "payee": "[erased]"}


def test_erasing_someone_who_took_over_a_seat_blanks_them_there_too(world, record):
    erase(world, BOSS)
    [after] = world.api.all("decisions")
    assert (people_in(after)[CAT]["reassignedTo"], BOSS in str(after)) == ("[erased]", False)


def test_erasing_a_slack_approver_blanks_their_id_and_name(world, slack):
    slack.add_user("quill")
    world.start(slack_flow(approvers=["quill@example.com"]), {"what": "v7"})
    slack.click("UQUILL", "approve")
    world.work()
    marks = ("UQUILL", "quill@example.com", "'quill'")
    assert all(mark in str(world.api.all("decisions")) for mark in marks)
    erase(world, "quill@example.com")
    [after] = world.api.all("decisions")
    assert (after["outcome"], [mark for mark in marks if mark in str(after)]) == ("approved", [])


def test_a_kept_record_that_cannot_be_decrypted_says_so_and_is_reported(world, ezflow, decided):
    prune(world, ezflow, 91)
    ArchivedDecision.objects.update(sealed_content=b"damaged")
    [record] = world.api.all("decisions")
    assert (record["outcome"], record["unreadable"]["code"]) == ("approved", "data_corrupt")
    assert erase(world, ANN)["unreadableJobs"] == [str(decided.id)]


def test_the_decisions_that_an_earlier_version_stored_outlive_their_jobs(outside, ezflow, clock):  # noqa: F811
    client = Api(get_workspace("default"))
    for job in Job.objects.filter(finished_at=None):
        cancel_job(job)
    records = client.all("decisions")
    assert "approve" in [person["decision"] for each in records for person in each["people"]]
    Effect.objects.all().delete()  # They would close a Slack message.
    clock.shift(timedelta(days=91))
    ezflow("prune")
    assert (Job.objects.count(), client.all("decisions")) == (0, records)


def by_id(world, job_id):
    assert world.api.delete(f"jobs/{job_id}").status_code == 204


def by_address(world, job_id):
    assert erase(world, CUSTOMER)["jobs"] == [str(job_id)]


@pytest.mark.parametrize("remove", [by_id, by_address])
def test_a_replayed_start_runs_nothing_after_its_job_is_erased(world, ezflow, remove):
    def start(key, client=world.api):
        body = {"input": {"to": CUSTOMER}}
        return client.post("workflows/quick/jobs", body, headers={"Idempotency-Key": key})

    world.save(QUICK)
    job_id = start("refund-7").json()["id"]
    world.work()
    remove(world, job_id)

    prune(world, ezflow, 89)
    replay = start("refund-7")
    assert (*refusal(replay), replay.json()["jobId"]) == (409, "job_erased", job_id)
    assert not Job.objects.exists()
    assert start("refund-8").status_code == 201
    assert start("refund-7", Api(world.workspace, "test")).status_code == 201
    assert prune(world, ezflow, 2) == {"idempotency keys": 1}


@pytest.mark.parametrize("remove", [by_id, by_address])
def test_a_replayed_event_does_not_answer_the_next_job_of_its_session(world, remove):
    flow = "nodes: [{id: wait, type: WAKEUP_TIMER, duration: P1D}]"
    event = {"session": "s", "action": "go", "id": "evt-1", "payload": CUSTOMER}
    first = world.start(flow, session="s")
    world.api.post("events", event)
    world.work()
    remove(world, first.id)

    second = world.start(flow, session="s")
    assert world.api.post("events", event).json() == {"accepted": 0, "repeated": 1}
    world.work()
    assert second.status == "WAITING"


def test_an_erased_business_event_keeps_only_its_digest_until_it_is_pruned(world, ezflow):
    event = {"event": "paid", "correlationId": CUSTOMER, "id": "evt-1", "payload": CUSTOMER}
    world.api.post("events", event)
    world.work()
    assert [erase(world, CUSTOMER)["events"] for _ in range(2)] == [1, 0]
    assert list(Event.objects.values_list("correlation_id", "sealed_body")) == [("", None)]
    assert world.api.post("events", event).json() == {"accepted": 0, "repeated": 1}
    assert prune(world, ezflow, 31) == {"events": 1}


def test_an_event_that_a_deleted_job_used_does_not_answer_the_next_job(world, ezflow):
    flow = """
    nodes:
      - {id: w, type: WAIT_FOR_EVENT, event: paid, correlationId: k, timeout: PT1H, onTimeout: fail}
    """
    first = world.start(flow)
    post_event(world, "paid", "k")
    by_id(world, first.id)
    world.skip(minutes=1)
    second = world.start(flow)
    assert second.status == "WAITING"
    world.skip(hours=1)
    prune(world, ezflow, 91)
    assert (Event.objects.count(), EventReceipt.objects.count()) == (0, 0)
