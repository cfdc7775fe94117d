"""`if`, `each`, and events that are only for triggers."""

from tests.support.api import refusal
from tests.webhooks.vendors import SHA256, TO_EVENT, connect, logged, sha256
from waits.models import Event
from workflows.models import Job

EACH = {
    "each": "{{ body.events }}",
    "event": "{{ item.type }}",
    "correlationId": "{{ item.order }}",
}
A, B = {"id": "a", "type": "paid", "order": 1}, {"id": "b", "type": "sent", "order": 2}
NAP = "nodes: [{id: nap, type: DELAY, duration: P1D}]"


def send(url, *events, **more):
    return sha256({"events": list(events), **more}).post(url)


def test_a_request_that_fails_the_condition_is_acknowledged_and_ignored(world):
    url = connect(world, SHA256, **TO_EVENT, **{"if": "body.type != 'ping'"})
    ping = sha256({"type": "ping"}).post(url)
    assert (ping.status_code, ping.json()) == (202, {"accepted": 0, "repeated": 0, "ignored": 1})
    assert sha256({"type": "ping"}, secret="guess").post(url).status_code == 401
    assert "`if`" in sha256({}).post(url).json()["detail"]
    assert not Event.objects.exists()
    assert sha256(A).post(url).json() == {"accepted": 1, "repeated": 0}


def test_each_item_is_an_event_once(world):
    url = connect(world, SHA256, **EACH)
    assert send(url, A, B, A).json() == {"accepted": 3, "repeated": 0}
    assert send(url, A, B, A).json() == {"accepted": 0, "repeated": 3}
    assert [event.body["payload"] for event in Event.objects.order_by("id")] == [A, B, A]
    assert (send(url).status_code, logged(world)[0]["code"]) == (202, "no_items")

    connect(world, SHA256, **EACH, id="{{ body.batch }}")
    assert send(url, A, A, batch=1).json()["accepted"] == 2
    assert send(url, A, A, batch=1, attempt=2).json()["accepted"] == 0

    connect(world, SHA256, **EACH | {"each": "body.events"}, id="{{ item.id }}")
    assert send(url, A).json()["accepted"] == 1
    assert send(url, B, A).json() == {"accepted": 1, "repeated": 1}


def test_a_condition_judges_each_item_only_if_it_reads_one(world):
    url = connect(world, SHA256, **EACH, **{"if": "item.type == 'paid'"})
    assert send(url, {"type": "ping"}, A).json() == {"accepted": 1, "repeated": 0, "ignored": 1}
    connect(world, SHA256, **EACH, **{"if": "body.live"})
    assert sha256({"live": False}).post(url).json()["ignored"] == 1


def test_one_bad_item_stores_none(world):
    url = connect(world, SHA256, **EACH)
    for events, status, said in [
        ([A, {"type": "paid"}], 400, "Item [1]: The connection's `correlationId`"),
        ([A, B | {"scan": "x" * 70_000}], 413, "65,536"),
        ([A] * 5001, 413, "5,000 items"),
        (A, 400, "must give a list"),
    ]:
        refused = sha256({"events": events}).post(url)
        assert (refused.status_code, said in refused.json()["detail"]) == (status, True)
    assert not Event.objects.exists()


def test_each_item_starts_a_job_or_none_does(world):
    world.save(NAP)
    flow = "{{ item.flow | default: 'flow' }}"
    url = connect(world, SHA256, each="{{ body.events }}", workflow=flow, id="{{ item.id }}")
    assert refusal(send(url, A, B | {"flow": "unknown"}))[0] == 404
    assert not Job.objects.exists()
    assert send(url, A).json()["accepted"] == 1
    assert send(url, B, A | {"attempt": 2}).json() == {"accepted": 1, "repeated": 1}
    assert sorted(job.start["input"]["id"] for job in Job.objects.all()) == ["a", "b"]


def test_an_event_with_no_address_needs_a_trigger_and_is_never_dropped_for_lack_of_one(world):
    url = connect(world, SHA256, event="{{ body.type }}")
    assert "has no trigger" in sha256(A).post(url).json()["detail"]
    world.save("triggers: [{id: paid, event: paid}]\n" + NAP)
    assert [sha256(A).post(url).json()["accepted"] for _ in range(2)] == [1, 0]
    world.work()
    assert [job.start["input"] for job in Job.objects.all()] == [A]
