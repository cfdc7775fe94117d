"""The effect behind SEND_WHATSAPP."""

import json
from contextlib import suppress
from dataclasses import replace

from django.db.models import F

from waits.channels.whatsapp.addressees import dialled_name, forget, remember, remember_aliases
from waits.channels.whatsapp.connection import WhatsAppConnection
from waits.channels.whatsapp.throttling import PAIR_LIMIT_CODE, RESEND, THROTTLED_CODES
from waits.channels.whatsapp.updates import ApiError, Update
from waits.events.inbox import receive
from waits.events.messages import failure_event, register_message, set_provider_id
from waits.events.topics import digest
from waits.models import Message
from waits.nodes.messages import message_id
from waits.nodes.send_whatsapp import WHATSAPP, parse_recipient
from workflows.definition.outcomes import Failed
from workflows.definition.values import Json, to_json
from workflows.engine import JobTransaction
from workflows.engine.effects import (
    Destination,
    EffectError,
    EffectKind,
    FailureKind,
    Pushback,
    register_effect,
)
from workflows.models import Effect, Job
from workflows.outbound.calls import Reply, call
from workflows.outbound.echoes import without_echoes
from workflows.outbound.failures import provider_error
from workflows.workspaces.connections import load_connection

# Meta answers these with 400, as it does permanent errors.
_MEANINGS: dict[int | None, tuple[FailureKind, Pushback | None]] = {
    **dict.fromkeys(THROTTLED_CODES, (FailureKind.UNSENT, Pushback.THROTTLED)),
    PAIR_LIMIT_CODE: (FailureKind.UNSENT, None),
    **dict.fromkeys((2, 131016, 131057, 133004), (FailureKind.UNSENT, Pushback.DOWN)),
    **dict.fromkeys((1, 131000), (FailureKind.TRANSIENT, None)),
}
_UNREADABLE = (ValueError, LookupError, TypeError, RecursionError)


class SendWhatsApp(EffectKind):
    announces_calls = True

    def destination(self, job: Job, request: Json) -> Destination:
        return replace(Destination.connection(job, request["connection"]), label="WhatsApp")

    def perform(self, effect: Effect) -> Json:
        id = message_id(effect.step_id)
        # A status may have shown that an attempt which was cut off did get through.
        if not _is_with_meta(id):
            _send(effect)
        return {"correlationId": id}


class ResendWhatsApp(SendWhatsApp):
    """Sends a throttled message again. Its step has completed, so a failure becomes an event."""

    def perform(self, effect: Effect) -> Json:
        enabled = Job.objects.filter(id=effect.job.id, epoch=F("workflow__epoch"))
        if enabled.exclude(status=Job.Status.CANCELLED).exists():
            super().perform(effect)
        return None

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        id = message_id(effect.step_id)
        Message.objects.filter(id=id).update(unconfirmed=not _is_with_meta(id))

    def failed(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        message = Message.objects.select_related("workspace").get(id=message_id(effect.step_id))
        id, source = digest(str(effect.id)).hex, f"connection {message.connection}"
        event = failure_event(message, "failed", permanent=True, reason=error.message, id=id)
        receive(message.workspace, message.mode, [event], source=source, metered=False)


def _is_with_meta(id: str) -> bool:
    """Says whether Meta has accepted the message, and has not throttled it since."""
    known = Message.objects.filter(id=id).values_list("provider_id", "throttled_ids").first()
    provider_id, throttled_ids = known or ("", None)
    return bool(provider_id) and provider_id not in (throttled_ids or ())


def _send(effect: Effect) -> None:
    request = effect.request
    connection, account = load_connection(effect.job, request["connection"], WhatsAppConnection)
    try:
        # A call that 0.1.0 queued may have a number with no "+".
        to = parse_recipient(request["to"])
    except ValueError as error:
        raise EffectError(FailureKind.PERMANENT, "invalid_value", f"to: {error}") from None
    message = register_message(effect, WHATSAPP, connection.name, to, keep_request=True)
    remember([(message, dialled_name(message.recipient))])
    try:
        reply = _post(account, message, request["content"])
    except EffectError as error:
        if error.failure_kind is not FailureKind.CUT_OFF:
            forget([message])
        raise
    accepted = _accepted(reply)
    set_provider_id(message, accepted.id)
    remember_aliases(message, accepted.names)


def _post(account: WhatsAppConnection, message: Message, content: dict[str, Json]) -> Reply:
    to = message.recipient
    body = {
        "messaging_product": "whatsapp",
        "recipient" if to[0].isalpha() else "to": to,
        "biz_opaque_callback_data": message.id,
        **content,
    }
    reply = call(
        "POST",
        f"{account.api_url.rstrip('/')}/{account.phone_number_id}/messages",
        headers={
            "Authorization": f"Bearer {account.access_token.get_secret_value()}",
            "Content-Type": "application/json",
        },
        body=to_json(body).encode(),
    )
    if not reply.ok:
        raise _send_error(reply, account)
    return reply


def _send_error(reply: Reply, account: WhatsAppConnection) -> EffectError:
    error = provider_error("WhatsApp", reply.status, reply.headers)
    with suppress(*_UNREADABLE):
        api_error = ApiError.model_validate(json.loads(reply.body)["error"])
        said = without_echoes(str(api_error), account.secrets())[:500]
        kind, pushback = _MEANINGS.get(api_error.code, (error.failure_kind, error.pushback))
        message = f"{error.message} {said}"
        return EffectError(kind, "whatsapp_error", message, error.retry_after, pushback=pushback)
    return error


def _accepted(reply: Reply) -> Update:
    with suppress(*_UNREADABLE):
        answer = json.loads(reply.checked().body)
        return Update.model_validate(answer["messages"][0] | (answer.get("contacts") or [{}])[0])
    message = f"{reply.host} answered {reply.status} with no message id. Check the apiUrl."
    raise EffectError(FailureKind.PERMANENT, "whatsapp_error", message)


register_effect(WHATSAPP, SendWhatsApp())
register_effect(RESEND, ResendWhatsApp())
