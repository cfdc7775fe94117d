import json

import pytest

from tests.outbound.test_callback_request import flow, link_in
from tests.support.mail import links_for
from waits.callbacks.ignored_posts import MAX_IN_HISTORY
from workflows.errors import EzFlowError

SIGNED = "payload.status == 'signed'"


@pytest.fixture
def start(world, http_server):
    def start(until, input=None, **fields):
        definition = flow(http_server.url, until=until, **fields)
        definition["nodes"].append({"id": "silence", "type": "SET", "values": {}})
        definition["edges"].append({"from": "wait", "to": "silence", "label": "timeout"})
        run = world.start(definition, input)
        return run, lambda body: link_in(http_server.requests[-1]).post(json.dumps(body))

    return start


def test_other_posts_are_recorded_and_leave_the_link_good(world, start):
    run, post = start(f"{SIGNED} and payload.id == input.id", {"id": 7})
    others = [{"ping": 1}, "text", {"status": "viewed"}, {"status": "signed", "id": 8}]
    for body in others:
        assert post(body).json() == {"accepted": True, "waiting": True}
    world.work()
    assert run.status == "WAITING"
    assert [entry["payload"] for entry in run.history("callback_ignored")] == others
    assert post({"status": "signed", "id": 7}).json() == {"accepted": True}
    world.work()
    assert run.output("wait")["payload"] == {"status": "signed", "id": 7}
    assert post({"ping": 1}).status_code == 404


def test_json_that_is_sent_as_text_is_judged_as_data(world, start, http_server, client):
    run, _ = start(SIGNED)
    client.post(link_in(http_server.requests[-1]).url, '{"status": "signed"}', "text/plain")
    world.work()
    assert run.output("wait")["payload"] == {"status": "signed"}


def test_the_record_is_bounded_and_the_wait_still_times_out(world, start):
    run, post = start(SIGNED)
    assert {post({"n": n}).status_code for n in range(MAX_IN_HISTORY + 2)} == {200}
    [wait] = world.api.all("waits")
    assert len(run.history("callback_ignored")) == MAX_IN_HISTORY
    assert wait["ignored"]["count"] == MAX_IN_HISTORY + 2
    assert wait["ignored"]["last"]["payload"] == {"n": MAX_IN_HISTORY + 1}
    world.skip(days=1)
    assert run.step("silence").status == "completed"


@pytest.mark.parametrize(
    ("until", "body"),
    [
        ("payload.amount > 5", {"amount": "lots"}),
        ("payload.yes or payload.no", {"no": True}),
        (SIGNED, [{"status": "declined"}]),
    ],
)
def test_a_post_that_cant_be_judged_is_kept_and_is_not_taken_for_silence(world, start, until, body):
    run, post = start(until)
    assert [post(body).status_code for _ in range(MAX_IN_HISTORY + 1)][-2:] == [200, 400]
    assert [entry["payload"] for entry in run.history("callback_ignored")] == [
        body
    ] * MAX_IN_HISTORY
    world.skip(days=1)
    assert run.error["code"] == "delivery_failed"
    assert "could not be evaluated" in run.error["message"]


def test_an_ignored_post_shows_none_of_the_nodes_secrets(world, start):
    run, post = start("payload.pin > 5", secret="payload.pin")
    post({"pin": "tiger-lily", "note": "It is tiger-lily."})
    [entry], [wait] = run.history("callback_ignored"), world.api.all("waits")
    assert entry["payload"] == {"pin": "[hidden]", "note": "It is [hidden]."}
    assert "tiger-lily" not in json.dumps([entry["message"], wait])


def test_missing_data_fails_the_step_before_the_request_leaves(start, http_server):
    run, _ = start("payload.id == input.id", {})
    assert (run.error["code"], http_server.requests) == ("template_error", [])


@pytest.mark.parametrize("until", [True, "input.done", "paylod.done"])
def test_saving_refuses_a_condition_that_ignores_the_post(start, until):
    with pytest.raises(EzFlowError, match="payload"):
        start(until)


def test_a_person_is_not_told_that_an_ignored_press_confirmed(world, client):
    wait = {"id": "wait", "type": "WAIT_FOR_CALLBACK", "timeout": "P1D", "until": SIGNED}
    run = world.start({"slug": "flow", "nodes": [wait | {"recipients": "ops@example.com"}]})
    [link] = links_for("ops@example.com")
    assert "still open" in client.post(link.url, "", "text/plain", HTTP_ACCEPT="text/html").text
    link.post('{"status": "signed"}')
    world.work()
    assert run.status == "COMPLETED"
