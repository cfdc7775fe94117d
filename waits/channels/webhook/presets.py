"""Ready-made settings of a `webhook` connection, which the console's form can start from."""

from workflows.workspaces.connection_kinds import Preset


def _optional(**paths: str) -> dict[str, str]:
    """Pick fields for a payload, since a whole body from these vendors can pass its limit."""
    return {name: f"{{{{ body.{path} | default: nil }}}}" for name, path in paths.items()}


_STRIPE = Preset(
    "Stripe",
    "Stripe shows the signing secret only once it has the webhook URL. So save with any long "
    "random text as the secret, add the URL as an event destination in Stripe, and then replace "
    "the secret with the one that begins whsec_. Events have Stripe's names, such as "
    "payment_intent.succeeded, and the correlation ID is the id of their object, such as pi_3Nx.",
    {
        "signature": {"scheme": "stripe"},
        "event": "{{ body.type }}",
        "correlationId": "{% assign thin = body.related_object.id | default: body.id %}"
        "{{ body.data.object.id | default: thin }}",
    },
)

_GITHUB = Preset(
    "GitHub",
    "Make up a long random secret. Give it and the webhook URL to GitHub under Settings, Webhooks. "
    "Events are named like push or pull_request.closed. The correlation ID is owner/repo#12 for a "
    "pull request or an issue, and otherwise owner/repo.",
    {
        "signature": {
            "scheme": "hmac-sha256",
            "header": "X-Hub-Signature-256",
            "prefix": "sha256=",
        },
        "if": "headers['X-GitHub-Event'] != 'ping'",
        "id": "{{ headers['X-GitHub-Delivery'] }}",
        "event": "{{ headers['X-GitHub-Event'] }}"
        "{% if body.action | default: false %}.{{ body.action }}{% endif %}",
        "correlationId": "{{ body.repository.full_name | default: 'github' }}"
        "{% if body.pull_request.number | default: false %}#{{ body.pull_request.number }}"
        "{% elsif body.issue.number | default: false %}#{{ body.issue.number }}{% endif %}",
        "payload": _optional(
            action="action",
            repository="repository.full_name",
            sender="sender.login",
            ref="ref",
            after="after",
            merged="pull_request.merged",
            review="review.state",
            conclusion="workflow_run.conclusion",
        ),
    },
)

_SHOPIFY = Preset(
    "Shopify",
    "The secret is the key under Settings, Notifications, Webhooks, or your app's client secret. "
    "Add the webhook URL there, with the format JSON. Events have Shopify's topics as their names, "
    "such as orders/paid. The correlation ID is the order's id, also for its refunds and "
    "fulfillments, and otherwise the object's.",
    {
        "signature": {
            "scheme": "hmac-sha256",
            "header": "X-Shopify-Hmac-Sha256",
            "encoding": "base64",
        },
        "id": "{{ headers['X-Shopify-Webhook-Id'] }}",
        "event": "{{ headers['X-Shopify-Topic'] }}",
        "correlationId": "{% assign item = body.inventory_item_id | default: 'shop' %}"
        "{% assign object = body.id | default: item %}{{ body.order_id | default: object }}",
        "payload": _optional(
            id="id",
            name="name",
            email="email",
            total_price="total_price",
            currency="currency",
            financial_status="financial_status",
            fulfillment_status="fulfillment_status",
        ),
    },
)

_DOCUSIGN = Preset(
    "DocuSign",
    "The secret is the first of your Connect keys. Add the webhook URL as a Connect configuration "
    "with the data format REST v2.1, and turn on its HMAC signature. Events have DocuSign's names, "
    "such as envelope-completed, and the correlation ID is the envelope's id.",
    {
        "signature": {
            "scheme": "hmac-sha256",
            "header": "X-DocuSign-Signature-1",
            "encoding": "base64",
        },
        # A retry differs from the first request in its `retryCount`.
        "id": "{{ body.generatedDateTime }} {{ body.data.recipientId | default: 'envelope' }}",
        "event": "{{ body.event }}",
        "correlationId": "{{ body.data.envelopeId | default: 'account' }}",
        "payload": _optional(
            accountId="data.accountId",
            envelopeId="data.envelopeId",
            recipientId="data.recipientId",
            status="data.envelopeSummary.status",
            generatedDateTime="generatedDateTime",
        ),
        "receiptStatus": 200,
    },
)

PRESETS = {preset.label.lower(): preset for preset in (_STRIPE, _GITHUB, _SHOPIFY, _DOCUSIGN)}
