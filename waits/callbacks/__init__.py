"""The wait of WAIT_FOR_CALLBACK: sending its link by mail or HTTP, and taking the POST to it."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from uuid import UUID

from waits.callbacks.ignored_posts import Post, judge, record_ignored, why_silence_is_unsure
from waits.ending import Outcome, answer_and_advance, answerable, end_waits
from waits.history_kinds import WaitHistory
from waits.kinds import register_wait_kind
from waits.links.kinds import LinkKind, Page, mint_link, register_link_kind
from waits.links.link_mail import Button, LinkWait, fail_if_unanswerable
from waits.links.recipient_link import RecipientLink, question_for
from waits.look import look_of_wait
from waits.models import CommWaitPool, Link, Recipient
from waits.nodes.callback import CALLBACK, CALLBACK_REQUEST, WaitForCallback
from waits.nodes.wait_data import CallbackData, RequestDelivery
from waits.recipients.people_wait import Occasion, Reason, add_recipients, mark_answered
from waits.recipients.person import Person
from waits.recipients.time_to_answer import came_too_late
from waits.stored_data import deadline_ending, read_data, save_data
from workflows.definition.outcomes import Call, Done, Failed, RetryPolicy
from workflows.definition.values import Json, format_time, to_json
from workflows.engine import JobTransaction
from workflows.engine.effects import (
    IN_DOUBT,
    Destination,
    EffectError,
    EffectKind,
    preparing,
    register_effect,
)
from workflows.link_tokens import scrub
from workflows.models import Effect, Job
from workflows.models.history_kinds import JobHistory
from workflows.outbound.http import destination_of, send
from workflows.translation import gettext
from workflows.workspaces.budget import Spender
from workflows.workspaces.look import Look


def _take(wait: CommWaitPool, post: Post, page: Page, recipient: Recipient | None = None) -> Page:
    """End the wait with a post, or record one that its `until` passes over. Returns the receipt."""
    actor = recipient.address if recipient else "request"

    def take(tx: JobTransaction, current: CommWaitPool) -> Page:
        if post.miss:
            record_ignored(tx, current, post.payload, post.miss, actor)
            return Page("ezflow/links/callback_ignored.html", page.context, still_waiting=True)
        if recipient:
            mark_answered(tx, recipient)
        tx.add_history(current.job, WaitHistory.CALLBACK_RECEIVED, current, actor=actor)
        output = WaitForCallback.answered(payload=post.payload, receivedAt=format_time(tx.now))
        end_waits(tx, [(current, Done(output))], Outcome.ANSWERED)
        return page.as_receipt()

    return answer_and_advance(wait, take)


def _spender(post: Post) -> Spender:
    # A partner's reports of progress must not use up what is kept for people's answers.
    return Spender.WEBHOOK if post.miss else Spender.ANSWER


def _data(wait: CommWaitPool) -> CallbackData:
    return read_data(wait, CallbackData)


def _queue_request(tx: JobTransaction, wait: CommWaitPool) -> None:
    call: dict[str, Json] = {**_data(wait)["call"], "wait": str(wait.id)}
    retry = RetryPolicy(**call.pop("retry"))
    tx.enqueue_effect(wait.job, wait, Call(CALLBACK_REQUEST, call, retry))


def _needs_request_again(wait: CommWaitPool) -> bool:
    """Say whether a resend repeats the request. A partner must not be made to act twice."""
    request = _data(wait).get("request")
    if not request or (_data(wait)["recipients"] and request["delivery"] != "failed"):
        return False
    queued = Effect.objects.filter(job_id=wait.job_id, step_id=wait.step_id, kind=CALLBACK_REQUEST)
    return not queued.exists()


def _fails_in_doubt(wait: CommWaitPool) -> bool:
    """Tells whether the request may have arrived, and the timeout fails the step in any case."""
    in_doubt = _data(wait)["request"]["delivery"] == "unknown"
    return in_doubt and isinstance(deadline_ending(wait), Failed) and wait.group is None


class CallbackWait(LinkWait):
    headline = gettext("Confirmation requested")
    buttons = (Button(gettext("Confirm")),)

    def introduction(self, workspace: str) -> str:
        return gettext(
            'The workspace "%(workspace)s" asks for your confirmation.', workspace=workspace
        )

    def opened(self, tx: JobTransaction, wait: CommWaitPool) -> None:
        asked = add_recipients(tx, wait, map(Person, _data(wait)["recipients"]), Reason.LISTED)
        self.ask(tx, wait, asked, Occasion.START)
        if "call" in _data(wait):
            _queue_request(tx, wait)

    def ask(
        self,
        tx: JobTransaction,
        wait: CommWaitPool,
        recipients: Sequence[Recipient],
        occasion: Occasion,
    ) -> None:
        super().ask(tx, wait, recipients, occasion)
        if occasion is Occasion.RESEND and _needs_request_again(wait):
            data = _data(wait)
            if data["request"]["delivery"] == "failed":
                save_data(wait, data | {"request": data["request"] | {"delivery": "retrying"}})
            _queue_request(tx, wait)

    def is_open_to_all(self, wait: CommWaitPool) -> bool:
        return "call" in _data(wait)

    def answers_needed(self, wait: CommWaitPool) -> int:
        """Require no recipient's answer as long as the request's link may still be used."""
        request = _data(wait).get("request")
        return 0 if request and request["delivery"] != "failed" else 1

    def find_undelivered(self, waits: Sequence[CommWaitPool]) -> Mapping[UUID, str]:
        """Find the waits for which neither a mail was sent nor the request accepted.

        So that none times out as unanswered, those whose answer may have been missed count too.
        """
        unmailed, causes = super().find_undelivered(waits), {}
        for wait in (wait for wait in waits if wait.id in unmailed):
            request = _data(wait).get("request")
            if not request:
                causes[wait.id] = unmailed[wait.id]
            elif request["delivery"] != "sent" and not _fails_in_doubt(wait):
                parts = [
                    "The request that carries the link was never accepted.",
                    request["error"],
                    unmailed[wait.id] if _data(wait)["recipients"] else None,
                ]
                causes[wait.id] = " ".join(filter(None, parts))
            elif (at := _data(wait).get("acceptedAt")) and came_too_late(
                wait, datetime.fromisoformat(at)
            ):
                causes[wait.id] = "The request that carries the link was accepted too late."
        return causes | {it.id: why for it in waits if (why := why_silence_is_unsure(it))}

    def delivery_failure(self, wait: CommWaitPool) -> str:
        if not (request := _data(wait).get("request")):
            return super().delivery_failure(wait)
        mail = f" {super().delivery_failure(wait)}" if _data(wait)["recipients"] else ""
        return f"The request that carries the link failed. {request['error']}{mail}"

    def describe(self, waits: Sequence[CommWaitPool]) -> Mapping[UUID, dict[str, Json]]:
        shown = super().describe(waits)
        for wait in waits:
            if request := _data(wait).get("request"):
                unsent = wait.already_executed and request["delivery"] in ("pending", "retrying")
                shown[wait.id]["request"] = request | ({"delivery": "dropped"} if unsent else {})
            if ignored := _data(wait).get("ignored"):
                shown[wait.id]["ignored"] = ignored
        return shown


class CallbackLink(RecipientLink):
    template = "ezflow/links/callback.html"
    json_in_fields = True

    def read(self, link: Link, target: Recipient, body: Json) -> Post:
        return judge(target.wait, body)

    def spender(self, answer: Post) -> Spender:
        return _spender(answer)

    def act(self, link: Link, target: Recipient, answer: Post) -> Page:
        return _take(target.wait, answer, self.page(link, target), target)


class CallbackRequest(EffectKind):
    """Sends the request that carries the link. A 2xx or 303 counts, and its body is not kept."""

    announces_calls = True

    def destination(self, job: Job, request: Json) -> Destination | None:
        return destination_of(job, request["request"])

    def perform(self, effect: Effect) -> int | None:
        call = effect.request
        with preparing():
            wait_id = answerable().filter(id=call["wait"]).values_list("id", flat=True).first()
            if wait_id is None:
                return None
            token = mint_link(effect, CALLBACK_REQUEST, wait_id).rpartition("/")[2]
        request = json.loads(to_json(call["request"]).replace(call["placeholder"], token))
        try:
            reply, _ = send(effect, request, [token, token.partition("_")[2]])
        except EffectError as error:
            error.message = scrub(error.message)
            raise
        return reply.status

    def succeeded(self, tx: JobTransaction, effect: Effect, result: Json) -> None:
        if result:
            wait = _record(effect, "sent")
            if "acceptedAt" not in _data(wait):
                save_data(wait, _data(wait) | {"acceptedAt": tx.now.isoformat()})
            detail = {"attempt": effect.attempt, "status": result}
            tx.add_history(effect.job, WaitHistory.REQUEST_SENT, effect, **detail)

    def will_retry(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        _record(effect, "retrying", error)
        super().will_retry(tx, effect, error)

    def failed(self, tx: JobTransaction, effect: Effect, error: Failed) -> None:
        wait = _record(effect, "failed", error)
        detail = {"attempt": effect.attempt, **vars(error)}
        tx.add_history(effect.job, JobHistory.REQUEST_FAILED, effect, **detail)
        fail_if_unanswerable(tx, wait.id)


def _record(effect: Effect, delivery: str, error: Failed | None = None) -> CommWaitPool:
    wait = CommWaitPool.objects.get(id=effect.request["wait"])
    data = _data(wait)
    # Once a link may have arrived, no later failure takes it back.
    if error and data["request"]["delivery"] in ("sent", "unknown"):
        delivery = data["request"]["delivery"]
    elif error and error.code in IN_DOUBT:
        delivery = "unknown"
    message = error.message if error else None
    state = RequestDelivery(delivery=delivery, attempts=effect.attempt, error=message)
    save_data(wait, data | {"request": state})
    return wait


class RequestLink(LinkKind[CommWaitPool]):
    json_in_fields = True

    def find(self, link: Link) -> CommWaitPool | None:
        return answerable().filter(id=link.target).select_related("job", "workspace").first()

    def look(self, link: Link, target: CommWaitPool) -> Look:
        return look_of_wait(target)

    def page(self, link: Link, target: CommWaitPool) -> Page:
        return Page("ezflow/links/callback.html", question_for(Recipient(wait=target)))

    def read(self, link: Link, target: CommWaitPool, body: Json) -> Post:
        return judge(target, body)

    def spender(self, answer: Post) -> Spender:
        return _spender(answer)

    def act(self, link: Link, target: CommWaitPool, answer: Post) -> Page:
        return _take(target, answer, self.page(link, target))


register_effect(CALLBACK_REQUEST, CallbackRequest())
register_link_kind(CALLBACK_REQUEST, RequestLink())
register_wait_kind(CALLBACK, CallbackWait())
register_link_kind(CALLBACK, CallbackLink())
