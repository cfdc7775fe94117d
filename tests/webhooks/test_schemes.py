import gzip
from dataclasses import replace
from urllib.parse import urlencode, urlsplit

import pytest

from tests.api.test_request_bodies import gzip_bomb
from tests.support.api import refusal
from tests.support.mail import FORM
from tests.webhooks import vendors
from tests.webhooks.vendors import SECRET, SHA256, TO_EVENT, WRONG, Request, connect, logged
from waits.models import Event

PAID = {"id": "evt_1", "type": "paid", "order": "7", "name": "Jörg & Söhne"}
TIMED = (vendors.stripe, vendors.svix, vendors.standard, vendors.slack)
UNSIGNED = (vendors.token, vendors.basic)


@pytest.mark.parametrize("sign", vendors.SIGNATURES, ids=lambda sign: sign.__name__)
def test_only_an_authentic_request_is_taken_and_only_once(world, sign):
    url = connect(world, vendors.SIGNATURES[sign], **TO_EVENT)
    good = sign(PAID, url)
    forged = [replace(good, headers={}), sign(PAID, url, WRONG)]
    for name in good.headers:
        forged += [good.with_headers({name: text}) for text in ("", "é", "t=,v1=", "Basic ", "0")]
    if sign not in UNSIGNED:
        forged.append(replace(good, body=good.body.replace(b"7", b"8")))
    if sign in TIMED:
        forged += [sign(PAID, url, age=age) for age in (302, -302)]
    for request in forged:
        assert refusal(request.post(url)) == (401, "unauthenticated"), request
    assert not Event.objects.exists()
    causes = {entry["code"] for entry in logged(world)}
    assert causes >= {"header_missing", "wrong_credentials"}
    assert ("signature_expired" in causes) == (sign in TIMED)

    relabelled = good.with_headers({"X-Request-Id": "2", "I-Twilio-Idempotency-Token": "2"})
    retried = sign(PAID, url, age=290) if sign in TIMED else good
    for request in (good, good, relabelled, retried):
        assert request.post(url).status_code < 300
    assert [event.body["payload"] for event in Event.objects.all()] == [PAID]
    assert sign(PAID | {"id": "evt_2"}, url).post(url).status_code < 300
    assert Event.objects.count() == 2


def test_a_secret_that_anyone_could_guess_is_not_saved(world):
    for signature in vendors.SIGNATURES.values():
        for secret in ("", " ", "whsec_", "Bearer "):
            settings = {"signature": signature, "secret": secret, **TO_EVENT}
            saved = world.api.put("connections/vendor", {"kind": "webhook", "settings": settings})
            assert refusal(saved) == (400, "invalid_connection"), settings


def test_a_replay_cannot_be_renamed_but_equal_bodies_with_ids_of_their_own_both_count(world):
    def accepted(url, *requests):
        return [each.post(url).json().get("accepted") for each in requests]

    url, good = connect(world, {"scheme": "standard-webhooks"}, **TO_EVENT), vendors.svix(PAID)
    renamed = [good.with_headers({name: "msg_2"}) for name in ("webhook-id", "svix-id")]
    assert accepted(url, good, *renamed) == [1, 0, None]

    url, good = connect(world, SHA256, **TO_EVENT), vendors.sha256(PAID)
    named = [good.with_headers({"Idempotency-Key": name}) for name in "aba"]
    assert accepted(url, *named) == [1, 0, 0]
    connect(world, SHA256, **TO_EVENT, id="{{ headers.idempotency-key }}")
    assert accepted(url, *named) == [1, 1, 0]

    connect(world, vendors.TOKEN, **TO_EVENT)
    named = [vendors.token(PAID).with_headers({"Idempotency-Key": name}) for name in "aba"]
    assert accepted(url, *named) == [1, 1, 0]


def test_stripe_may_roll_its_secret_and_change_a_counter_in_a_retry(world):
    url = connect(world, {"scheme": "stripe"}, **TO_EVENT)
    old, new = (vendors.stripe(PAID, secret=each) for each in (WRONG, SECRET))
    signature = new.headers["Stripe-Signature"].partition("v1=")[2]
    both, legacy = (f"{old.headers['Stripe-Signature']},{v}={signature}" for v in ("v1", "v0"))
    assert new.with_headers({"Stripe-Signature": legacy}).post(url).status_code == 401
    assert new.with_headers({"Stripe-Signature": both}).post(url).json()["accepted"] == 1
    assert vendors.stripe(PAID | {"pending_webhooks": 2}).post(url).json()["repeated"] == 1


def test_slacks_challenge_is_answered_only_once_it_is_signed(world):
    url = connect(world, {"scheme": "slack"}, **TO_EVENT, **{"if": "false"})
    challenge = {"type": "url_verification", "challenge": "<b>say-this"}
    refused = vendors.slack(challenge, secret=WRONG).post(url)
    assert (refused.status_code, "say-this" in refused.text) == (401, False)
    answer = vendors.slack(challenge).post(url)
    assert (answer.status_code, answer.text) == (200, "<b>say-this")
    assert answer["Content-Type"].startswith("text/plain")
    connect(world, {"scheme": "slack"}, **TO_EVENT)
    command = vendors.slack(PAID, form=True).post(url)
    assert (command.status_code, command.text, Event.objects.count()) == (200, "", 1)


def test_twilio_signs_the_public_url_whatever_a_proxy_passes_on(world, settings):
    settings.EZFLOW_BASE_URL = "https://flows.example"
    url = connect(world, {"scheme": "twilio"}, **TO_EVENT)
    path, query = urlsplit(url).path, "?step=a%20b"

    def post(signed_url, sent_query="", **fields):
        request = vendors.twilio(PAID | fields, signed_url)
        return replace(request, query=sent_query).post(url)

    answer = post(url, empty="")
    assert (answer.status_code, answer["Content-Type"]) == (200, "text/xml")
    assert answer.text == "<Response/>"
    assert post(f"https://flows.example:443{path}").status_code == 200
    assert post(url + query, query).status_code == 200
    for refused in (post(f"http://testserver{path}"), post(url, query), post(url + query)):
        assert refused.status_code == 401
    assert Event.objects.count() == 3

    # The same signature fits these two forms, and neither is new.
    good = vendors.twilio({"order": "7p8", "type": "paid"}, url)
    good.post(url)
    for fields in ({"type": "paid", "order": "7p8"}, {"order": "7", "p": "8", "type": "paid"}):
        assert replace(good, body=urlencode(fields).encode()).post(url).status_code == 200
    assert Event.objects.count() == 4

    # A signature of the URL alone vouches for no body.
    bare = vendors.twilio_signature(url, {})
    for content_type in ("application/json", "text/plain", FORM):
        forged = Request(b'{"type": "paid", "order": 9}', bare, content_type)
        assert forged.post(url).status_code == 401


def test_a_token_or_a_password_reaches_no_template(world):
    url = connect(world, vendors.TOKEN, **TO_EVENT, payload="{{ headers }}")
    vendors.token(PAID).post(url)
    connect(world, {"scheme": "basic"}, f"shop:{SECRET}", **TO_EVENT, payload="{{ headers }}")
    assert vendors.basic(PAID | {"order": 8}).post(url).status_code == 202
    refused = vendors.basic(PAID, user="other").post(url)
    assert (refused.status_code, refused["WWW-Authenticate"]) == (401, 'Basic realm="EzFlow"')
    payloads = [event.body["payload"] for event in Event.objects.all()]
    assert [{"x-token", "authorization"} & set(each) for each in payloads] == [set(), set()]


def test_a_compressed_body_may_be_signed_before_or_after(world):
    url, plain = connect(world, SHA256, **TO_EVENT), vendors.sha256(PAID)
    packed = gzip.compress(plain.body)

    def post(request):
        return request.with_headers({"Content-Encoding": "gzip"}).post(url)

    assert post(replace(vendors.sha256(PAID, secret=WRONG), body=packed)).status_code == 401
    assert post(replace(plain, body=packed)).json()["accepted"] == 1
    assert logged(world)[0]["outcome"] == "taken"
    assert post(vendors.sha256(packed)).json()["repeated"] == 1
    assert refusal(post(vendors.sha256(gzip_bomb(2000)))) == (413, "too_large")
