"""A request as the inbox's lists show it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any
from uuid import UUID

from django.utils import timezone

from approvals.forms import Answer, action_for, receipt_for, request_for
from approvals.inbox.requests import needs_form
from approvals.models import Vote
from waits.links.recipient_link import without_control_characters
from waits.models import Recipient
from waits.recipients.readable_names import readable_names
from workflows.errors import UnreadableError
from workflows.translation import localized


def rows_for(recipients: Sequence[Recipient]) -> list[dict[str, Any]]:
    """Describe each request with its `votes`, in one query for all of them."""
    votes: dict[UUID, list[Vote]] = defaultdict(list)
    for vote in Vote.objects.filter(wait__in=[r.wait_id for r in recipients]).order_by("position"):
        votes[vote.wait_id].append(vote)
    names = readable_names(names_in(chain.from_iterable(votes.values())))
    return [row_for(recipient, votes[recipient.wait_id], names) for recipient in recipients]


def names_in(votes: Iterable[Vote]) -> list[str]:
    return [name for vote in votes for name in (vote.person, vote.on_behalf_of)]


def row_for(
    recipient: Recipient, votes: Sequence[Vote] = (), names: Mapping[str, str] = {}
) -> dict[str, Any]:
    """Describe one request. `names` has the readable name of each person in its votes."""
    try:
        request = request_for(recipient)
        return request | {
            "id": str(recipient.wait_id),
            "deadline": localized(timezone.localtime(recipient.wait.closes_at)),
            "needs_form": needs_form(recipient),
            "held_for": request["on_behalf_of"],
            "votes": [_vote(vote, recipient, names) for vote in votes],
            "approved_values": _approved_values(recipient, votes),
        }
    except UnreadableError as error:
        return {"unreadable": error.message, "workspace": recipient.wait.workspace.name}


def _approved_values(recipient: Recipient, votes: Sequence[Vote]) -> list[tuple[str, str]]:
    """List the form's values as the person approved them, each with its title."""
    mine = next((vote for vote in votes if _is_theirs(vote, recipient) and vote.approves), None)
    if not (mine and mine.fields):
        return []
    return list(receipt_for(recipient, mine.decision, Answer("", mine.fields))["filled"])


def _is_theirs(vote: Vote, recipient: Recipient) -> bool:
    return (vote.person, vote.user) == (str(recipient), recipient.user)


def _vote(vote: Vote, viewer: Recipient, names: Mapping[str, str]) -> dict[str, Any]:
    return {
        "person": names[vote.person],
        "is_mine": _is_theirs(vote, viewer),
        "on_behalf_of": names[vote.on_behalf_of],
        **action_for(viewer.wait, vote.decision),
        "comment": without_control_characters(vote.comment or ""),
        "at": localized(timezone.localtime(vote.decided_at)),
    }
