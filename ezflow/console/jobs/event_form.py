"""Sending an event to a test Job. A live Job hears only from the real world."""

from typing import Any
from uuid import UUID

from django import forms
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import HttpResponse

from ezflow.console.confirming import confirm
from ezflow.console.form_errors import as_validation_error
from ezflow.console.jobs.actions import facts_of, own_job
from ezflow.console.jobs.diagnosis import purpose
from ezflow.console.jobs.open_waits import describe_waits
from ezflow.console.jobs.wait_actions import confirm_for, own_open_wait
from ezflow.console.shell import READ_AND_POST, Page, Visit
from waits.events.inbox import NewEvent, receive
from waits.events.matchers import MATCHERS, matcher_for
from waits.events.message_stages import proves
from waits.events.receipts import Verdict
from waits.events.topics import keyed_topic
from waits.models import CommWaitPool, Event, Listener
from workflows.definition.loader import load_document
from workflows.definition.values import Json
from workflows.errors import ConflictError, ForbiddenError
from workflows.models import Job
from workflows.redaction import Redaction
from workflows.workspaces.models import Mode

_WORDS: dict[str, Any] = {"title": "Send a test event?", "button": "Send the event"}
_MAX_NAMED = 3


class EventForm(forms.Form):
    event = forms.CharField(required=False)
    correlation_id = forms.CharField(required=False)
    action = forms.CharField(required=False, help_text="The label of the edge to follow.")
    node = forms.CharField(
        required=False, help_text="The id of the decision or timer, if several take that action."
    )
    payload = forms.CharField(
        required=False, help_text="JSON or YAML.", widget=forms.Textarea(attrs={"rows": 4})
    )
    anyway = forms.BooleanField(
        required=False, label="Send it even if nothing in this Job waits for it yet"
    )

    def clean_payload(self) -> Json:
        text = self.cleaned_data["payload"]
        with as_validation_error():
            return load_document(text, what="The payload").data if text else None


def _require_test_mode(job: Job) -> None:
    if job.mode != Mode.TEST:
        raise ForbiddenError("live_job", "The console sends events only to test Jobs.")


@transaction.atomic
def _send(visit: Visit, job: Job, event: NewEvent, *, anyway: bool = False) -> str:
    """Store an event, unless nothing in the Job would take it, as when it is mistyped."""
    receive(visit.workspace, Mode.TEST, [event], source="console", actor=visit.actor)
    if event.correlation_id:
        topic = keyed_topic(job.workspace_id, job.mode, event.event or "", event.correlation_id)
    else:
        topic = event.wait_id or job.id
    # No worker can see it before this commits.
    stored = Event.objects.filter(topic=topic, source="console").order_by("-id").first()
    if taker := stored and _taker(job, stored):
        return f"The event was sent to {taker}."
    if anyway:
        return "The event is stored, but nothing in this Job waits for it now."
    why = f"Nothing was sent, because nothing in this Job would take that. {_awaited(job, event)}"
    raise ConflictError("not_awaited", why)


def _taker(job: Job, event: Event) -> str | None:
    listeners = Listener.objects.filter(job=job, topic=event.topic)
    stops = any(proves(event, entry.event) for entry in job.definition.header.stop_on or ())
    if stops and listeners.filter(wait_id=None).exists():
        return "the workflow's stopOn"
    for wait in _open_waits(job).filter(Q(id=event.topic) | Q(id__in=listeners.values("wait_id"))):
        wait.job = job
        if matcher_for(wait).judge(event) == Verdict.COUNTED:
            return f"“{wait.node_id}”"
    return None


def _open_waits(job: Job) -> QuerySet[CommWaitPool]:
    return CommWaitPool.objects.filter(job=job, already_executed=False, kind__in=MATCHERS)


def _awaited(job: Job, event: NewEvent) -> str:
    waits = _open_waits(job).filter(id=event.wait_id) if event.wait_id else _open_waits(job)
    first = describe_waits(job, waits.order_by("expires_at", "index")[:_MAX_NAMED])
    awaited = Redaction.of(job).hide(", and ".join(map(purpose, first)))
    return f"It waits {awaited}." if awaited else "It waits for no event now."


def to_job(visit: Visit, job_id: UUID) -> HttpResponse:
    job = own_job(visit, job_id)
    _require_test_mode(job)
    # Its session may be another Job's by now.
    if job.finished_at:
        raise ConflictError("job_finished", f"Job {job.id} is already {job.status}.")

    def act(values: dict[str, Any]) -> str:
        anyway = values.pop("anyway")
        given = {name: value for name, value in values.items() if value != ""}
        if not given.keys() & {"event", "correlation_id"}:
            given |= {"session": job.session, "workflow": job.workflow.slug}
        return _send(visit, job, NewEvent(**given), anyway=anyway)

    return confirm(
        visit,
        **_WORDS,
        consequence="An event with a correlation id reaches every test Job that waits for it. "
        "Leave both out to send an action to this Job's session.",
        back=visit.url("job", job.id),
        act=act,
        form=EventForm,
        facts=facts_of(job),
    )


def to_wait(visit: Visit, wait_id: UUID) -> HttpResponse:
    wait = own_open_wait(visit, wait_id)
    _require_test_mode(wait.job)
    if wait.kind not in MATCHERS:
        raise ConflictError("takes_no_events", f"No event ends a wait of the kind {wait.kind!r}.")
    named = "event" if wait.event else "action"

    def form(data: Any) -> EventForm:
        made = EventForm(data, initial={"event": wait.event})
        made.fields = {name: made.fields[name] for name in (named, "payload")}
        made.fields[named].required = True
        return made

    def act(values: dict[str, Any]) -> str:
        channel = wait.communication_type or None
        event = NewEvent(internal_correlation_id=str(wait.id), communication_type=channel, **values)
        return _send(visit, wait.job, event)

    consequence = "It reaches this wait alone."
    return confirm_for(visit, wait, **_WORDS, consequence=consequence, act=act, form=form)


PAGES = [
    Page("jobs/<uuid:job_id>/event/", to_job, "job-event", READ_AND_POST),
    Page("waits/<uuid:wait_id>/event/", to_wait, "wait-event", READ_AND_POST),
]
