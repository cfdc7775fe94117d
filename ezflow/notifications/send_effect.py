"""The effect that makes a delivery, and records how each attempt ended."""

import time
from datetime import UTC, datetime

from django.db.models import F
from standardwebhooks import Webhook

from ezflow.notifications.messages import send_mail, send_to_slack
from workflows.db import clock
from workflows.definition import steps
from workflows.definition.notifications import NOTIFICATION, step_name
from workflows.definition.outcomes import Failed
from workflows.definition.values import Json, to_json
from workflows.engine import JobTransaction
from workflows.engine.effects import (
    EffectError,
    EffectKind,
    FailureKind,
    execute_step,
    preparing,
    register_effect,
)
from workflows.errors import NotFoundError
from workflows.models import Delivery, Effect, Job, Subscription
from workflows.outbound.calls import call
from workflows.outbound.failures import status_error
from workflows.trigger_chain import DEPTH_HEADER

WEBHOOK_SECONDS = 15
HANDLER_SECONDS = 60
# Only the status of a webhook's answer counts.
_MAX_ANSWER_BYTES = 1024


class DeliveryEffect(EffectKind):
    announces_calls = True

    def perform(self, effect: Effect) -> None:
        _deliver(effect, in_worker=False)

    def perform_in_worker(self, effect: Effect) -> None:
        _deliver(effect, in_worker=True)

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        _record(effect, Delivery.Status.DELIVERED)

    def will_retry(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        _record(effect, Delivery.Status.PENDING, error)

    def failed(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        _record(effect, Delivery.Status.FAILED, error)


def _deliver(effect: Effect, *, in_worker: bool) -> None:
    with preparing():
        row = Delivery.objects.filter(id=effect.id)
        delivery = row.first()
        if delivery and delivery.is_counting:
            row.update(is_counting=False, send_at=clock.now())
            delivery = row.first()
        subscription = Subscription.objects.filter(id=effect.step_id).first()
    if delivery and delivery.handler:
        _call_handler(effect, delivery, in_worker=in_worker)
    elif not (delivery and subscription):
        raise NotFoundError("subscription_not_found", "Its subscription has been deleted.")
    elif subscription.channel == Subscription.Channel.URL:
        _post(subscription, delivery)
    elif subscription.channel == Subscription.Channel.EMAIL:
        send_mail(subscription, delivery)
    else:
        send_to_slack(subscription, delivery)


def _call_handler(effect: Effect, delivery: Delivery, *, in_worker: bool) -> None:
    step = steps.registered.get(step_name(delivery.handler))
    if step is None:
        # It may be back, or reach this worker, with the next deployment.
        message = f"This worker has no handler {delivery.handler}."
        raise EffectError(FailureKind.TRANSIENT, "handler_not_found", message)
    data = delivery.payload["data"]
    context = steps.StepContext(
        idempotency_key=delivery.payload["id"],
        attempt=effect.attempt,
        job_id=data["jobId"],
        mode=data["mode"],
        workspace=data["workspace"],
        session="",
        node_id="",
        index=(),
        _ends=time.monotonic() + HANDLER_SECONDS,
    )
    request: Json = {
        "step": step.name,
        "args": {"payload": delivery.payload},
        "timeout": HANDLER_SECONDS,
        "triggerDepth": _trigger_depth(delivery),
    }
    execute_step(step, context, request, in_worker=in_worker)


def _trigger_depth(delivery: Delivery) -> int:
    # This effect has no Job of its own, and the one that it tells of may have been deleted.
    with preparing():
        job = Job.objects.filter(id=delivery.job_id)
        return job.values_list("trigger_depth", flat=True).first() or 0


def _post(subscription: Subscription, delivery: Delivery) -> None:
    """Send a request as the Standard Webhooks specification has it."""
    id, body = delivery.payload["id"], to_json(delivery.payload)
    now = datetime.fromtimestamp(int(clock.now().timestamp()), UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(subscription.secret).sign(id, now, body),
    }
    if depth := _trigger_depth(delivery):
        headers[DEPTH_HEADER] = str(depth)
    reply = call(
        "POST",
        subscription.target,
        headers=headers,
        body=body.encode(),
        timeout=WEBHOOK_SECONDS,
        max_bytes=_MAX_ANSWER_BYTES,
    )
    if not reply.ok:
        error = status_error(reply.host, reply.status, reply.headers, only_reads=True)
        if error.failure_kind is FailureKind.PERMANENT:
            # A 401 or a 404 lasts only until the receiver has its secret, or has been deployed.
            error.failure_kind = FailureKind.TRANSIENT
        raise error


def _record(effect: Effect, status: Delivery.Status, error: Failed | None = None) -> None:
    sealed = Delivery(id=effect.id)
    sealed.error_message = error and error.message
    Delivery.objects.filter(id=effect.id).update(
        status=status,
        is_counting=False,
        attempts=F("attempts") + 1,
        error_code=error.code if error else "",
        sealed_error_message=sealed.sealed_error_message,
    )


register_effect(NOTIFICATION, DeliveryEffect())
