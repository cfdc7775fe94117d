"""Expiring, extending, resending and reassigning an open wait."""

from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse

from ezflow.console.confirming import confirm
from ezflow.console.jobs.actions import facts_of, own_job
from ezflow.console.jobs.data import readable
from ezflow.console.jobs.open_waits import at_deadline
from ezflow.console.jobs.selection import dotted
from ezflow.console.shell import READ_AND_POST, Page, Visit
from ezflow.console.time_fields import DurationOrInstantField, name_zone
from ezflow.templatetags.ezflow_console import exact
from waits.actions import extend_wait, reassign_wait, resend_wait
from waits.deadlines import expire_now, find_undelivered
from waits.ending import WaitEndedError
from waits.models import CommWaitPool
from workflows.errors import NotFoundError


def own_open_wait(visit: Visit, wait_id: UUID) -> CommWaitPool:
    wait = CommWaitPool.objects.filter(workspace=visit.workspace, id=wait_id).first()
    if wait is None:
        raise NotFoundError("wait_not_found", f"There is no wait {wait_id}.")
    if wait.already_executed:
        raise WaitEndedError
    wait.job = own_job(visit, wait.job_id)
    return wait


def confirm_for(visit: Visit, wait: CommWaitPool, **page: Any) -> HttpResponse:
    place = f"{wait.node_id}, item {dotted(wait.index)}" if wait.index else wait.node_id
    facts = {**facts_of(wait.job), "Wait": place, "Deadline": exact(wait.expires_at)}
    return confirm(visit, back=visit.url("job", wait.job_id), facts=facts, **page)


def _on_expiry(wait: CommWaitPool) -> str:
    """Say what expiring the wait now would do, to read on from "and"."""
    race = CommWaitPool.objects.filter(group=wait.group, already_executed=False)
    if failures := readable(lambda: find_undelivered(list(race) if wait.group else [wait])):
        failing, failure = failures[0]
        return f"the step “{failing.node_id}” fails ({failure.code}). {failure.message}"
    return f"{at_deadline(wait)}."


def expire(visit: Visit, wait_id: UUID) -> HttpResponse:
    wait = own_open_wait(visit, wait_id)

    def act(_: dict[str, Any]) -> str:
        expire_now(wait, actor=visit.actor)
        if wait.outcome != CommWaitPool.Outcome.TIMED_OUT:
            return "The step has failed, because too few people could answer."
        return "The wait has expired."

    return confirm_for(
        visit,
        wait,
        title="Expire this wait now?",
        consequence=f"It takes no more answers, and {_on_expiry(wait)} This can't be undone.",
        button="Expire the wait",
        act=act,
        danger=True,
    )


class Extension(forms.Form):
    when = DurationOrInstantField(
        label="Extend by, or until",
        initial="P1D",
        max_length=100,
        help_text="A duration such as PT4H (four hours) or P2D (two days), or a time such as "
        "2027-03-01 17:00.",
    )

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        name_zone(self)


def extend(visit: Visit, wait_id: UUID) -> HttpResponse:
    wait = own_open_wait(visit, wait_id)

    def act(values: dict[str, Any]) -> str:
        extend_wait(wait, values["when"], actor=visit.actor, write_time=exact)
        return f"The deadline is now {exact(wait.expires_at)}."

    return confirm_for(
        visit,
        wait,
        title="Extend this wait?",
        consequence="Links that were sent stay good until the new deadline.",
        button="Extend the wait",
        act=act,
        form=Extension,
    )


def _silent(wait: CommWaitPool) -> list[tuple[str, str]]:
    people = sorted((each.person for each in wait.recipients.filter(may_answer=True)), key=str)
    return [(each.user_name if each.is_host_user else str(each), str(each)) for each in people]


class Resending(forms.Form):
    def __init__(self, wait: CommWaitPool, data: Any) -> None:
        super().__init__(data)
        everyone = ("", "Everyone who has yet to answer")
        self.fields["to"] = forms.ChoiceField(
            label="To", choices=[everyone, *_silent(wait)], required=False
        )


def resend(visit: Visit, wait_id: UUID) -> HttpResponse:
    wait = own_open_wait(visit, wait_id)

    def act(values: dict[str, Any]) -> str:
        resend_wait(wait, values["to"] or None, actor=visit.actor)
        return "The request is being sent again."

    return confirm_for(
        visit,
        wait,
        title="Send the request again?",
        consequence="Links that were sent before stay good, and the deadline stays as it is.",
        button="Send again",
        act=act,
        form=partial(Resending, wait),
    )


class Reassignment(forms.Form):
    def __init__(self, wait: CommWaitPool, data: Any) -> None:
        super().__init__(data)
        self.fields["absent"] = forms.ChoiceField(label="In place of", choices=_silent(wait))
        self.fields["to"] = forms.CharField(
            label="Ask", max_length=254, help_text="An address or, in Slack, a user id."
        )


def reassign(visit: Visit, wait_id: UUID) -> HttpResponse:
    wait = own_open_wait(visit, wait_id)

    def act(values: dict[str, Any]) -> str:
        operator = None if visit.is_owner else visit.actor
        reassign_wait(wait, values["absent"], values["to"], actor=visit.actor, operator=operator)
        return f"{values['to']} is being asked in place of {values['absent']}."

    consequence = "The person who is replaced can no longer answer, and is told so."
    if not visit.is_owner:
        consequence += " As an operator, you can replace one person in a wait, by another member."
    return confirm_for(
        visit,
        wait,
        title="Ask someone else?",
        consequence=consequence,
        button="Reassign",
        act=act,
        form=partial(Reassignment, wait),
    )


PAGES = [
    Page("waits/<uuid:wait_id>/expire/", expire, "wait-expire", READ_AND_POST),
    Page("waits/<uuid:wait_id>/extend/", extend, "wait-extend", READ_AND_POST),
    Page("waits/<uuid:wait_id>/resend/", resend, "wait-resend", READ_AND_POST),
    Page("waits/<uuid:wait_id>/reassign/", reassign, "wait-reassign", READ_AND_POST),
]
