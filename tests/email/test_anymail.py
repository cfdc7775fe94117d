"""The undocumented parts of django-anymail that anymail_internals.py relies on."""

import inspect
import re
from pathlib import Path

import pytest
from django.utils.module_loading import import_string

ROOT = Path(__file__).parents[2]
SENDING = {
    "build_message_payload": "message defaults",
    "post_to_esp": "payload message",
    "parse_recipient_status": "response payload message",
}
PARAMETERS = {
    **{
        (f"backends.{provider}.EmailBackend", method): parameters
        for provider in ("postmark", "mailgun", "amazon_ses")
        for method, parameters in SENDING.items()
    },
    ("webhooks.postmark.PostmarkTrackingWebhookView", "esp_to_anymail_event"): "esp_event",
    ("webhooks.mailgun.MailgunTrackingWebhookView", "esp_to_anymail_event"): "esp_event",
    ("webhooks.amazon_ses.AmazonSESTrackingWebhookView", "esp_to_anymail_events"): (
        "ses_event sns_message"
    ),
}


@pytest.mark.parametrize(("owner", "method"), PARAMETERS)
def test_the_methods_that_we_call_are_unchanged(owner, method):
    signature = inspect.signature(getattr(import_string(f"anymail.{owner}"), method))
    assert list(signature.parameters)[1:] == PARAMETERS[owner, method].split()


def test_only_one_file_imports_more_than_the_documented_classes():
    internal = re.compile(r"(from|import) anymail\b(?!\.(exceptions|inbound|message|signals) )")
    packages = ("ezflow", "approvals", "waits", "workflows")
    files = (file for package in packages for file in (ROOT / package).rglob("*.py"))
    assert [file.name for file in files if internal.search(file.read_text())] == [
        "anymail_internals.py"
    ]
