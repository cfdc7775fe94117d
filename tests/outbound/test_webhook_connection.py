import base64
import hmac
import json
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone
from standardwebhooks import Webhook

from tests.events.flows import flow, wait
from tests.support.api import refusal
from waits.models import Event
from workflows.models import Job

SECRET = "whsec_" + base64.b64encode(b"open sesame, open sesame").decode()
HMAC = {"scheme": "hmac-sha256", "header": "X-Signature", "encoding": "hex", "prefix": "sha256="}
STANDARD = {"scheme": "standard-webhooks"}
TO_EVENT = {"event": "{{ body.type }}", "correlationId": "{{ body.envelope }}"}
SIGNED = {"type": "signed", "envelope": 7, "id": "e1"}


def save(world, signature=HMAC, secret=SECRET, **templates):
    settings = {"signature": signature, "secret": secret, **templates}
    return world.api.put("connections/vendor", {"kind": "webhook", "settings": settings})


def post(saved, body, headers, content_type="application/json"):
    return Client().generic("POST", saved.json()["webhookUrl"], body, content_type, headers=headers)


def events():
    return [(e.name, e.correlation_id, e.body["payload"]) for e in Event.objects.all()]


def by_hmac(body, secret=SECRET, **headers):
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    digest = hmac.digest(secret.encode(), raw, "sha256").hex()
    return raw, {"X-Signature": f"sha256={digest}", **headers}


def by_standard(body, id="msg_1", age=0):
    raw, at = json.dumps(body), timezone.now() - timedelta(minutes=age)
    return raw, {
        "webhook-id": id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(SECRET).sign(id, at, raw),
    }


@pytest.mark.parametrize(("signature", "sign"), [(HMAC, by_hmac), (STANDARD, by_standard)])
def test_a_signed_request_becomes_an_event_and_its_repeat_is_dropped(world, signature, sign):
    saved = save(world, signature, **TO_EVENT)
    answers = [post(saved, *sign(SIGNED)) for _ in range(2)]
    assert [(a.status_code, a.json()["repeated"]) for a in answers] == [(202, 0), (202, 1)]
    assert events() == [("signed", "7", SIGNED)]


@pytest.mark.parametrize("content_type", ["application/json", "text/plain", ""])
def test_signed_json_ends_the_wait_for_it_whatever_type_it_claims(world, content_type):
    saved, run = save(world, **TO_EVENT), world.start(flow([wait("w", "signed", "7")]))
    assert post(saved, *by_hmac(SIGNED), content_type).status_code == 202
    world.work()
    assert run.output("w")["payload"] == SIGNED


def test_a_missing_wrong_or_stale_signature_stores_nothing(world):
    saved, (raw, headers) = save(world, **TO_EVENT), by_hmac(SIGNED)
    forged = [(raw, {}), (raw + b" ", headers), by_hmac(SIGNED, "guess")]
    forged += [(raw, {"X-Signature": text}) for text in ("sha256=", "sha256=é")]
    assert {refusal(post(saved, *each)) for each in forged} == {(401, "unauthenticated")}
    save(world, STANDARD, **TO_EVENT)
    raw, headers = by_standard(SIGNED)
    forged = [(raw, {}), (raw, headers | {"webhook-id": "other"}), by_standard(SIGNED, age=6)]
    assert {refusal(post(saved, *each)) for each in forged} == {(401, "unauthenticated")}
    assert not Event.objects.exists()


def test_a_form_with_a_base64_signature_is_read_with_headers_in_any_case(world):
    saved = save(
        world,
        {"scheme": "hmac-sha256", "header": "x-sig", "encoding": "base64"},
        event='{{ headers["X-TOPIC"] }}',
        correlationId="{{ body.envelope }}",
        payload={"topic": ["{{ headers.x-topic }}"]},
    )
    raw = b"envelope=7"
    digest = base64.b64encode(hmac.digest(SECRET.encode(), raw, "sha256")).decode()
    post(saved, raw, {"X-Sig": digest, "X-Topic": "signed"}, "application/x-www-form-urlencoded")
    assert events() == [("signed", "7", {"topic": ["signed"]})]


def test_a_repeated_delivery_starts_no_second_job(world):
    world.save("nodes: [{id: pause, type: DELAY, duration: P1D}]")
    saved = save(world, workflow="flow", input={"try": "{{ body.try }}"}, id="{{ body.id }}")
    bodies = [{"id": 1, "try": 1}, {"id": 1, "try": 1}, {"id": 1, "try": 2}, {"id": 2, "try": 1}]
    assert [post(saved, *by_hmac(body)).json()["accepted"] for body in bodies] == [1, 0, 0, 1]
    assert [job.start["input"] for job in Job.objects.all()] == [{"try": 1}] * 2


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ({"type": "signed"}, 400, "`correlationId`"),
        (SIGNED | {"envelope": None}, 400, "`correlationId` must be text"),
        (b'{"type": NaN}', 400, "not valid JSON"),
        (b"[" * 200 + b"]" * 200, 400, "64 levels"),
        (SIGNED | {"file": "x" * 70_000}, 413, "65,536"),
    ],
    ids=["missing", "null", "nan", "deep", "large"],
)
def test_a_body_that_does_not_fit_is_refused_with_the_cause(world, body, status, said):
    response = post(save(world, **TO_EVENT), *by_hmac(body))
    assert refusal(response)[0] == status
    assert said in response.json()["detail"]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"secret": " "}, "settings.secret: It can't be empty"),
        ({"secret": None}, "settings.secret"),
        ({"signature": STANDARD, "secret": "whsec_"}, "base64"),
        ({"signature": {"scheme": "hmac-sha256"}}, "Give the `header`"),
        ({"event": "{{ body.type | nonsense }}"}, "settings.event"),
        ({"payload": {"a": ["{{ input.a }}"]}}, 'no variable "input"'),
        ({"event": None}, "Give one of"),
        ({"signature": {"scheme": "token"}}, "Give the `header`"),
        ({"signature": {"scheme": "stripe", "header": "X"}}, "takes no `header`"),
        ({"signature": {"scheme": "basic"}, "secret": ":"}, "the user name"),
        ({"if": "{{ body.a }} and {{ body.b }}"}, "settings.if: A condition is one expression"),
        ({"event": "{{ item.type }}"}, "Name that in `each`"),
        ({"workflow": "flow"}, "Give one of"),
    ],
)
def test_a_connection_that_could_not_work_is_not_saved(world, settings, said):
    response = save(world, **TO_EVENT | settings)
    assert refusal(response) == (400, "invalid_connection")
    assert said in response.json()["detail"]


def test_a_step_that_needs_another_kind_of_connection_says_so(world):
    save(world, **TO_EVENT)
    run = world.start("nodes: [{id: call, type: HTTP, connection: vendor, url: /}]")
    assert run.error["code"] == "wrong_connection_kind"
    assert 'is of kind "webhook"; this step needs "http"' in run.error["message"]
