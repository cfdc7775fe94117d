"""Finds people who may no longer answer a workspace's waits.

It is worked out at each use and not stored on the wait, because a host project can deactivate an
account with a query that sends no signal.
"""

from collections.abc import Collection, Iterable
from enum import StrEnum
from functools import cache
from hashlib import sha256
from typing import Any

from django.db.models import BooleanField, Q, QuerySet, Value
from django.db.models.signals import post_delete
from django.dispatch import receiver

from waits.models import Delegation, FormerMember
from waits.recipients.groups import find_leavers
from waits.recipients.host_users import active_keys, has_active_column
from waits.recipients.person import Person, mailbox_of
from workflows.db import clock
from workflows.db.statements import InIds, Param, Statement
from workflows.workspaces.models import Member, Workspace
from workflows.workspaces.recipients import at_verified_domains


class Revocation(StrEnum):
    """Why someone may no longer answer."""

    REMOVED = "removed"
    DEACTIVATED = "deactivated"
    NOT_ALLOWED = "not_allowed"
    LEFT_GROUP = "left_group"
    NO_LONGER_DELEGATE = "no_longer_delegate"

    def explain(self, person: object) -> str:
        return _EXPLANATIONS[self].format(person)


_EXPLANATIONS = {
    Revocation.REMOVED: "{} was removed from the workspace.",
    Revocation.DEACTIVATED: "The account of {} is deactivated.",
    Revocation.NOT_ALLOWED: "{} is not a member, and is no longer at a verified domain.",
    Revocation.LEFT_GROUP: "{} has left the group that was asked.",
    Revocation.NO_LONGER_DELEGATE: "{} is no longer a delegate here.",
}
_FORMER_MEMBERS = Statement(
    FormerMember.objects.filter(
        InIds("digest", "digests"), workspace_id=Param("workspace")
    ).values_list("digest")
)
_DELEGATIONS = Statement(
    Delegation.objects.filter(
        InIds("delegator", "names"),
        workspace_id=Param("workspace"),
        mode=Param("mode"),
        starts__lte=Param("now"),
        ends__gt=Param("now"),
    )
)


def find_revocations(
    workspace_id: int, people: Collection[Person], *, by_mail: bool
) -> dict[Person, Revocation]:
    """Returns those of `people` who may no longer answer, each with the reason.

    Someone who is asked `by_mail` must also still be a member, a host's user, or at a verified
    domain. It takes a few queries, however many people there are.
    """
    revoked = dict.fromkeys(find_leavers(workspace_id, people), Revocation.LEFT_GROUP)
    host_users = [person for person in people if person.is_host_user]
    active = active_keys({person.user for person in host_users})
    revoked |= {p: Revocation.DEACTIVATED for p in host_users if p.user not in active}
    others = [person for person in people if not person.is_host_user]
    found = _revoked_addresses(workspace_id, (p.address for p in others), by_mail=by_mail)
    return revoked | {p: found[p.address] for p in others if p.address in found}


def find_delegates(
    workspace_id: int, mode: str, people: Collection[Person]
) -> dict[Person, Person]:
    """Maps each of `people` who has a delegation in force to their delegate."""
    if not (names := {name for person in people for name in delegator_names(person)}):
        return {}
    delegations = _DELEGATIONS.objects(
        names=names, workspace=workspace_id, mode=str(mode), now=clock.now()
    )
    delegates = {delegation.delegator: delegation.to for delegation in delegations}
    return {
        person: delegates[name]
        for person in people
        for name in reversed(delegator_names(person))
        if name in delegates
    }


def delegator_names(person: Person) -> list[str]:
    """Lists the names under which a delegation covers someone, with the one that they own first."""
    mailbox = [mailbox_of(person.address)] if person.address else []
    return [person.user_name, *mailbox] if person.is_host_user else mailbox


def _revoked_addresses(
    workspace_id: int, addresses: Iterable[str], *, by_mail: bool
) -> dict[str, Revocation]:
    mailboxes = {address: mailbox_of(address) for address in addresses if address}
    if not mailboxes:
        return {}
    members = _members_by_address(workspace_id, mailboxes.values())
    deactivated = {mailbox_of(address) for address, active in members.items() if not active}
    revoked = {
        address: Revocation.DEACTIVATED
        for address, mailbox in mailboxes.items()
        if mailbox in deactivated and not members.get(address)
    }
    others = [address for address in mailboxes if address not in members and address not in revoked]
    if not others:
        return revoked
    former = _FORMER_MEMBERS.values(workspace=workspace_id, digests=set(map(_digest, others)))
    removed = {digest for (digest,) in former} - set(map(_digest, members))
    allowed = at_verified_domains(workspace_id, others) if by_mail else set(others)
    for address in others:
        if _digest(address) in removed:
            revoked[address] = Revocation.REMOVED
        elif address not in allowed:
            revoked[address] = Revocation.NOT_ALLOWED
    return revoked


def _members_by_address(workspace_id: int, mailboxes: Collection[str]) -> dict[str, bool]:
    """Maps the address of each member who may have one of these mailboxes to "is active"."""
    members = _members(has_active_column()).values(workspace=workspace_id, mailboxes=set(mailboxes))
    unknown = {str(user) for _, user, active in members if user is not None and active is None}
    found = active_keys(unknown)
    return {email: user is None or active or str(user) in found for email, user, active in members}


@cache
def _members(with_active: bool) -> Statement[Member]:
    """Selects each member's address, user and, unless that takes the user's own code, activity."""
    alike = Q(InIds("email", "mailboxes")) | Q(email__contains="+")
    active = "user__is_active" if with_active else Value(None, BooleanField())
    members = Member.objects.filter(alike, workspace_id=Param("workspace"))
    return Statement(members.values_list("email", "user_id", active))


def _digest(address: str) -> str:
    return sha256(mailbox_of(address).encode()).hexdigest()


@receiver(post_delete, sender=Member)
def _remember_removal(instance: Member, origin: object, **_: Any) -> None:
    """Records a removal by any route, including the deletion of the member's account."""
    deleted = origin.model if isinstance(origin, QuerySet) else type(origin)
    if deleted is not Workspace:
        former = FormerMember(workspace_id=instance.workspace_id, digest=_digest(instance.email))
        FormerMember.objects.bulk_create([former], ignore_conflicts=True)
