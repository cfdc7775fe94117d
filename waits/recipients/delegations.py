"""Sets, ends and finds delegations. `approvals.delegation.shares` applies them to open waits."""

from datetime import datetime
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

from waits.models import Delegation
from waits.recipients.directory import find_user, with_members_users
from waits.recipients.host_users import all_users, people_for_users
from waits.recipients.person import Person
from waits.recipients.revocations import delegator_names, find_revocations
from workflows.db import clock
from workflows.definition.values import format_time
from workflows.errors import InvalidError, NotFoundError
from workflows.queue.wakeups import notify
from workflows.translation import gettext
from workflows.workspaces.accounts import has_host_users
from workflows.workspaces.change_log import log_change
from workflows.workspaces.members import clean_address
from workflows.workspaces.models import Workspace
from workflows.workspaces.recipients import why_not_mailable

DELEGATIONS = "ezflow.delegations"


@transaction.atomic
def set_delegation(
    workspace: Workspace,
    mode: str,
    who: Any,
    to: Any,
    starts: datetime | None = None,
    *,
    ends: datetime,
) -> Delegation:
    """Let `to` decide for `who`, in place of any delegation that `who` had.

    Each is a user, an address or `user:ID`. A host's user may also be given by their login name.
    """
    now, delegator, delegate = clock.now(), _identify(workspace, who), _delegate(workspace, to)
    starts = starts or now
    if delegator.is_same(delegate):
        raise InvalidError("invalid_delegation", gettext("Choose someone else as the delegate."))
    if ends <= max(starts, now):
        message = gettext("The end must be after the start, and in the future.")
        raise InvalidError("invalid_delegation", message)
    values = {"stored_delegate": delegate.as_json(), "starts": starts, "ends": ends}
    delegation, _ = Delegation.objects.update_or_create(
        workspace=workspace,
        mode=mode,
        delegator=delegator_names(delegator)[0],
        defaults=values | {"changed_at": now, "due_at": now, "after_wait": None},
    )
    period = f"from {format_time(starts)} to {format_time(ends)}"
    log_change(
        workspace.id, f"Delegated the {mode} approvals of {delegator} to {delegate} {period}."
    )
    notify(DELEGATIONS, now)
    return delegation


@transaction.atomic
def end_delegation(workspace: Workspace, mode: str, who: Any) -> None:
    delegation = get_delegation(workspace, mode, who)
    end_now(delegation)
    log_change(workspace.id, f"Ended the delegation of the {mode} approvals of {delegation}.")


def end_now(delegation: Delegation) -> None:
    """End a delegation. Its row stays until the open waits have been told."""
    now = clock.now()
    Delegation.objects.filter(id=delegation.id).update(
        ends=now, changed_at=now, due_at=now, after_wait=None
    )
    notify(DELEGATIONS, now)


def delegations_of(workspace: Workspace, mode: str) -> QuerySet[Delegation]:
    """Select those that have not ended, including any that are yet to start."""
    return Delegation.objects.filter(workspace=workspace, mode=mode, ends__gt=clock.now())


def find_delegation(workspace: Workspace, mode: str, who: Any) -> Delegation | None:
    name = delegator_names(_identify(workspace, who))[0]
    return delegations_of(workspace, mode).filter(delegator=name).first()


def get_delegation(workspace: Workspace, mode: str, who: Any) -> Delegation:
    if delegation := find_delegation(workspace, mode, who):
        return delegation
    raise NotFoundError("delegation_not_found", gettext("There is no such delegation."))


def _identify(workspace: Workspace, who: Any) -> Person:
    if not isinstance(who, str):
        [person] = people_for_users(workspace.id, [who])
        if person.is_host_user and not has_host_users(workspace.id):
            raise _unknown(who.get_username())
        return person
    if key := Person.written(who).user:
        return find_user(workspace.id, key)
    if "@" not in who and has_host_users(workspace.id):
        return _identify(workspace, _user_named(who.strip()))
    try:
        return with_members_users(workspace.id, [Person(clean_address(who))])[0]
    except InvalidError:
        message = gettext("%(text)s is not an email address.", text=repr(who[:80]))
        raise InvalidError("invalid_address", message) from None


def _user_named(login: str) -> Any:
    try:
        user = all_users().filter(**{get_user_model().USERNAME_FIELD: login}).first()
    except (ValidationError, ValueError):
        user = None
    if user is None:
        raise _unknown(login)
    return user


def _delegate(workspace: Workspace, to: Any) -> Person:
    person = _identify(workspace, to)
    is_stranger = not person.user and why_not_mailable(workspace.id, person.address)
    if is_stranger or find_revocations(workspace.id, [person], by_mail=True):
        raise _unknown(str(person))
    return person


def _unknown(name: str) -> InvalidError:
    message = gettext(
        "%(person)s can't be asked here. Choose an active member, or someone at a verified domain.",
        person=name[:254],
    )
    return InvalidError("recipient_not_allowed", message)
