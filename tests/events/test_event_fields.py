"""Every way to send an event takes the fields of `NewEvent`."""

from inspect import signature

import ezflow
from ezflow.console.jobs.event_form import EventForm
from waits.channels.webhook.connection import WebhookConnection
from waits.events.new_event import EVENT_FIELDS


def test_emit_takes_every_field():
    assert set(signature(ezflow.emit).parameters) == {*EVENT_FIELDS, "workspace", "mode"}


def test_a_webhook_connection_has_a_template_for_every_field():
    others = {
        "if_",
        "each",
        "receipt_status",
        "signature",
        "secret",
        "input",
        "wait",
        "wait_seconds",
    }
    assert set(WebhookConnection.model_fields) == {*EVENT_FIELDS, *others}


def test_the_console_asks_only_for_fields_that_an_event_has():
    assert set(EventForm.base_fields) <= {*EVENT_FIELDS, "anyway"}
