"""Each preset is saved as its form shows it, and gets requests in its vendor's shapes."""

import base64
import hmac
import json
from urllib.parse import urlencode

import pytest

from tests.console.conftest import signed_in, url
from tests.support.mail import FORM
from tests.webhooks.vendors import SECRET, Request, stripe
from waits.models import Event
from workflows.workspaces.connections import webhook_url
from workflows.workspaces.models import Connection

# More than an event's payload may hold.
BULK = [{"title": "x" * 1000}] * 100


@pytest.fixture
def deliver(world):
    """Saves a preset, posts requests to it, and returns the statuses and the events."""

    def deliver(preset, *requests):
        owner = signed_in(world.workspace, "owner")
        address = url(world.workspace, "connection-new", "webhook") + f"?preset={preset}"
        assert f"?preset={preset}" in owner.get(url(world.workspace, "connections")).text
        form = {field.name: field.value() or "" for field in owner.get(address).context["form"]}
        saved = owner.post(address, form | {"name": preset, "settings.secret": SECRET}, follow=True)
        assert "webhook URL" in saved.context["preset"].instructions
        target = webhook_url(Connection.objects.get())
        statuses = {request.post(target).status_code for request in requests}
        return statuses, [(e.name, e.correlation_id) for e in Event.objects.order_by("id")]

    return deliver


def mac(body):
    return hmac.digest(SECRET.encode(), body, "sha256")


def in_base64(header, data, **headers):
    body = json.dumps(data).encode()
    return Request(body, {header: base64.b64encode(mac(body)).decode(), **headers})


def test_stripe(deliver):
    def event(id, type, **more):
        return stripe({"id": id, "object": "event", "type": type, "livemode": False, **more})

    assert deliver(
        "stripe",
        event("evt_1", "payment_intent.succeeded", data={"object": {"id": "pi_1", "amount": 5}}),
        event("evt_2", "balance.available", data={"object": {"object": "balance"}}),
        event("evt_3", "v2.core.account.closed", related_object={"id": "acct_1"}),
        event("evt_4", "v2.core.event_destination.ping", related_object=None),
    ) == (
        {202},
        [
            ("payment_intent.succeeded", "pi_1"),
            ("balance.available", "evt_2"),
            ("v2.core.account.closed", "acct_1"),
            ("v2.core.event_destination.ping", "evt_4"),
        ],
    )


def test_github(deliver):
    def delivery(id, name, form=False, **data):
        text = json.dumps({"repository": {"full_name": "acme/shop"}, **data})
        body = (urlencode({"payload": text}) if form else text).encode()
        headers = {"X-GitHub-Event": name, "X-GitHub-Delivery": id}
        headers["X-Hub-Signature-256"] = f"sha256={mac(body).hex()}"
        return Request(body, headers, FORM if form else "application/json")

    assert deliver(
        "github",
        delivery("1", "ping", zen="Hello", hook_id=1),
        delivery("2", "pull_request", action="closed", pull_request={"number": 4, "merged": True}),
        delivery("3", "issue_comment", form=True, action="created", issue={"number": 5}),
        *(delivery(id, "push", ref="refs/heads/main", commits=BULK) for id in "454"),
        delivery("6", "organization", action="renamed", repository=None),
    ) == (
        {202},
        [
            ("pull_request.closed", "acme/shop#4"),
            ("issue_comment.created", "acme/shop#5"),
            *[("push", "acme/shop")] * 2,
            ("organization.renamed", "github"),
        ],
    )
    assert Event.objects.earliest("id").body["payload"]["merged"] is True


def test_shopify(deliver):
    def delivery(id, topic, data):
        headers = {"X-Shopify-Topic": topic, "X-Shopify-Webhook-Id": id}
        return in_base64("X-Shopify-Hmac-SHA256", data, **headers)

    order = {"id": 900719925474099312, "total_price": "19.90", "line_items": BULK}
    assert deliver(
        "shopify",
        *(delivery(id, "orders/paid", order) for id in "11"),
        delivery("2", "refunds/create", {"id": 5, "order_id": order["id"]}),
        delivery("3", "inventory_levels/update", {"inventory_item_id": 8, "available": 0}),
    ) == (
        {202},
        [
            ("orders/paid", "900719925474099312"),
            ("refunds/create", "900719925474099312"),
            ("inventory_levels/update", "8"),
        ],
    )


def test_docusign(deliver):
    def message(event, retries=0, **data):
        sent = {"event": event, "apiVersion": "v2.1", "retryCount": retries}
        sent["generatedDateTime"] = "2027-01-04T09:00:00.1234567Z"
        sent["data"] = {"accountId": "a1", "envelopeId": "e1", **data}
        return in_base64("X-DocuSign-Signature-1", sent)

    summary = {"status": "completed", "envelopeDocuments": BULK}
    assert deliver(
        "docusign",
        *(message("recipient-completed", recipientId=id) for id in "12"),
        *(message("envelope-completed", retries, envelopeSummary=summary) for retries in (0, 1)),
    ) == ({200}, [*[("recipient-completed", "e1")] * 2, ("envelope-completed", "e1")])
