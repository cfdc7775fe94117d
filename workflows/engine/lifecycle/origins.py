"""Checks the subject and the requester of a start, and finds Jobs by them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Q, QuerySet

from workflows.definition.requester import Requester
from workflows.errors import InvalidError
from workflows.models import Job, JobOrigin
from workflows.models.origins import origin_is
from workflows.models.subjects import subject_key
from workflows.workspaces.accounts import accounts_with
from workflows.workspaces.host_project import is_host_project
from workflows.workspaces.members import clean_address
from workflows.workspaces.models import Member


def new_origin(workspace_id: int, requester: object) -> JobOrigin:
    origin = JobOrigin()
    if requester is not None:
        origin.requester, origin.requester_user = _identify(workspace_id, requester)
        if not origin.requester_user:
            accounts = accounts_with(workspace_id, [origin.requester])
            origin.requester_accounts = [account.user for account in accounts] or None
    return origin


def note_excluded_accounts(workspace_id: int, jobs: Sequence[Job]) -> None:
    """Notes who has each excluded address now, since a host's users can change theirs.

    The Jobs are unsaved and of one version.
    """
    if not is_host_project():
        return
    definition = jobs[0].definition
    nodes = [node for id in definition.ids if (node := definition.node(id)).approves]
    named = [
        {node.id: node.excluded_addresses(job.given.start["input"]) for node in nodes}
        for job in jobs
    ]
    addresses = {address for each in named for listed in each.values() for address in listed}
    holders = defaultdict(list)
    for address, user in accounts_with(workspace_id, addresses):
        holders[address].append(user)
    for job, by_node in zip(jobs, named, strict=True):
        found = {
            id: users
            for id, listed in by_node.items()
            if (users := [user for address in listed for user in holders[address]])
        }
        if found:
            origin = job.origin
            origin.excluded_accounts = found
            job.set_origin(origin)


def filter_by_origin(
    jobs: QuerySet[Job], workspace_id: int, *, subject: object = None, requester: object = None
) -> QuerySet[Job]:
    """Narrows `jobs` to those with this subject and this requester, where one is given."""
    if subject is not None:
        jobs = jobs.filter(origin_is("subject", subject_key(subject)))
    if requester is not None:
        address, user = _identify(workspace_id, requester)
        theirs = origin_is("requester_user", user) if user else Q()
        # A user can type any address into their profile, so only a membership vouches for one.
        if not user or _membership_address(workspace_id, user):
            theirs |= origin_is("requester", address)
        jobs = jobs.filter(theirs)
    return jobs


def _identify(workspace_id: int, requester: Any) -> Requester:
    if isinstance(requester, str):
        try:
            return Requester(clean_address(requester))
        except InvalidError as error:
            raise InvalidError("invalid_requester", f"The requester {error.message}") from None
    if getattr(requester, "is_anonymous", False):
        message = "The requester is an anonymous user. Require a login, or leave `requester` out."
        raise InvalidError("invalid_requester", message)
    if not isinstance(requester, get_user_model()) or requester._state.adding:
        message = "The requester must be a saved user or an email address."
        raise InvalidError("invalid_requester", message)
    user = str(requester.pk)
    address = _membership_address(workspace_id, user)
    with suppress(InvalidError):
        address = address or clean_address(
            getattr(requester, requester.get_email_field_name(), None) or ""
        )
    return Requester(address, user)


def _membership_address(workspace_id: int, user: str) -> str:
    members = Member.objects.filter(workspace_id=workspace_id, user_id=user)
    return members.values_list("email", flat=True).first() or ""
