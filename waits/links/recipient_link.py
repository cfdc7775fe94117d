"""The link that is mailed to one of a wait's recipients, and the question that it shows."""

import re
from typing import Any
from uuid import UUID

from waits.ending import takes_answers
from waits.links.kinds import LinkKind, Page
from waits.look import look_of_wait
from waits.models import Link, Recipient
from waits.nodes.wait_data import QuestionData
from waits.recipients.people_wait import revoked_among
from waits.recipients.readable_names import readable_name
from waits.stored_data import read_data
from workflows.db import clock
from workflows.db.statements import Param, Statement
from workflows.models.catalog import name_for_recipients
from workflows.translation import localized
from workflows.workspaces.look import Look
from workflows.workspaces.models import Mode

# Control characters, and those that would make text read in another order than it has.
_DECEPTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_AWAITED = Statement(
    Recipient.objects.filter(
        takes_answers(Param("now"), "wait__"), id=Param("id"), may_answer=True
    ).select_related("wait__job", "wait__workspace")
)


def awaited(id: UUID) -> Recipient | None:
    """Find a recipient, if their answer would be taken now."""
    return _AWAITED.first(id=id, now=clock.now())


def question_for(recipient: Recipient) -> dict[str, Any]:
    """Build the template context that the mail and the pages share."""
    wait = recipient.wait
    definition = wait.job.definition
    deadline = wait.closes_at.astimezone(definition.zone)
    return {
        "workflow": name_for_recipients(without_control_characters(definition.name)),
        "workspace": wait.workspace.name,
        "message": without_control_characters(read_data(wait, QuestionData)["message"]),
        "address": recipient.address or str(recipient),
        "on_behalf_of": readable_name(recipient.on_behalf_of),
        "deadline": localized(deadline),
        "look": look_of_wait(wait),
        "is_test": wait.mode == Mode.TEST,
    }


def without_control_characters(text: str) -> str:
    return _DECEPTIVE.sub("", "\n".join(text.strip().splitlines()))


class RecipientLink(LinkKind[Recipient]):
    """A link that was mailed to one person, about one wait."""

    template: str

    def find(self, link: Link) -> Recipient | None:
        recipient = awaited(link.target)
        return None if recipient and revoked_among([recipient]) else recipient

    def look(self, link: Link, target: Recipient) -> Look:
        return look_of_wait(target.wait)

    def page(self, link: Link, target: Recipient) -> Page:
        return Page(self.template, question_for(target) | {"action": link.action})
