"""Asks for approvals, lists them and decides them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from types import EllipsisType
from typing import TYPE_CHECKING, TypeAlias
from uuid import UUID

from ezflow.client.arguments import ACTOR, Key, as_text, file_saver, find_workspace, given_filters
from ezflow.results import Approval, Ask, Job, Results
from workflows.errors import InvalidError, NotFoundError

if TYPE_CHECKING:
    from django.db.models import Model

    from ezflow.client.arguments import Person
    from workflows.definition.steps import Mode
    from workflows.definition.values import Json

    Asked: TypeAlias = Person | Mapping[str, object]


def ask(
    to: Iterable[Asked] | Asked,
    message: str,
    *,
    timeout: str | timedelta | datetime = "P1D",
    subject: Model | str | None = None,
    requester: Person | None = None,
    idempotency_key: Key | None = None,
    workspace: str = "default",
    mode: Mode = "live",
    **more: object,
) -> Job:
    """Ask people for one approval, with no workflow. Read the answer with `get_ask`.

    The mail leaves once the current transaction commits. The returned Job's id is the ask's id.

    Args:
        to: Who is asked: users, addresses, or anything else that an approval's `approvers` takes.
        timeout: How long they have, from 1 minute to 30 days.
        requester: The person who wants the approval, and so can't give it.
        more: Other fields of WAIT_FOR_APPROVAL in snake_case, such as `details` and
            `require_login`.
    """
    from pydantic.alias_generators import to_camel

    from approvals.asks.workflow import start_ask
    from ezflow.client.queries import describe_jobs
    from workflows.budget_refusals import recording_refusals
    from workflows.engine.effects import as_data

    given = {to_camel(name): value for name, value in more.items()}
    given |= {"to": _people(to), "message": message, "timeout": timeout}
    given["exclude"] = _people(given.get("exclude"))
    if isinstance(escalate := given.get("escalate"), Mapping):
        given["escalate"] = {**escalate, "to": _people(escalate.get("to"))}
    fields = as_data(given, "The ask", file_saver(workspace, mode, idempotency_key))
    with recording_refusals():
        job, _ = start_ask(
            find_workspace(workspace, mode),
            mode,
            fields,
            subject=subject,
            requester=requester,
            idempotency_key=as_text(idempotency_key),
            actor=ACTOR,
        )
    return describe_jobs([job])[0]


def _people(given: object) -> object:
    """Write users as a definition names them."""
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping):
        return [_people(each) for each in given]
    return {"user": getattr(given, "pk", None)} if hasattr(given, "is_anonymous") else given


def get_ask(
    ask: Job | UUID | str,
    *,
    wait: float | timedelta = 0,
    workspace: str = "default",
    mode: Mode = "live",
) -> Ask:
    """Read an ask and its answer.

    Args:
        ask: The Job that `ask` returned, or its id.
        wait: First wait up to this many seconds for the ask to end. Waiting is refused inside a
            transaction.
    """
    from approvals.asks.workflow import find_ask
    from ezflow.client.queries import describe_ask
    from workflows.job_watcher import wait_until_finished
    from workflows.workspaces.models import Workspace

    if isinstance(ask, Job):
        owner, mode = Workspace(id=ask.workspace_id), ask.mode
    else:
        owner = find_workspace(workspace, mode)
    job = find_ask(owner, mode, str(ask))
    if wait and job.finished_at is None:
        wait_until_finished(job, wait.total_seconds() if isinstance(wait, timedelta) else wait)
        job = find_ask(owner, mode, job.id)
    return describe_ask(job)


def pending(
    user: Person | EllipsisType = ...,
    *,
    subject: Model | str | EllipsisType = ...,
    workspace: str = "default",
    mode: Mode = "live",
) -> Results[Approval]:
    """List open approvals, the earliest deadline first.

    Give `user`, `subject` or both. None is refused, so that a missing value can't list other
    people's approvals.

    Args:
        user: List the approvals that ask this person. An anonymous user has none.
        subject: List the approvals of Jobs with this subject.
    """
    from approvals.requests import Approver
    from ezflow.client.queries import list_approvals_about, list_approvals_of

    owner, given = find_workspace(workspace, mode), given_filters(user=user, subject=subject)
    if "user" in given:
        return list_approvals_of(Approver.of(user, owner, mode), given.get("subject"))
    if not given:
        raise InvalidError("invalid_request", "Give a user, a `subject`, or both.")
    return list_approvals_about(subject, owner, mode)


def decide(
    approval: Approval | UUID | str,
    user: Person,
    decision: str,
    *,
    comment: str | None = None,
    fields: Mapping[str, object] | None = None,
    workspace: str = "default",
    mode: Mode = "live",
) -> None:
    """Cast a person's vote on an approval. A rollback undoes the vote.

    Args:
        approval: An approval from `pending`, or its id.
        user: Who votes. Give an address only if you have checked that it is the person's own.
        decision: `"approve"`, `"reject"`, or the id of one of the approval's options.
        fields: The values of the approval's form. A value may be a `Decimal` or a `date`.
    """
    from approvals.requests import Approver, decide_as

    approver = Approver.of(user, find_workspace(workspace, mode), mode)
    try:
        id = approval.id if isinstance(approval, Approval) else UUID(str(approval))
    except ValueError:
        raise NotFoundError("not_asked", f"There is no approval {str(approval)[:80]!r}.") from None
    body = {"comment": comment, "fields": _form_values(fields)}
    decide_as(approver, id, decision, body, "app")


def _form_values(given: Mapping[str, object] | None) -> Json:
    """Convert to JSON data. A Decimal stays one, since as text `1.250` would be ambiguous."""
    from workflows.engine.effects import as_data

    values = as_data({} if given is None else given, "`fields`")
    if isinstance(given, Mapping):
        values |= {name: value for name, value in given.items() if isinstance(value, Decimal)}
    return values
