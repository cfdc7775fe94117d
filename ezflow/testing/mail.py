"""Mail that was sent, and what its recipient can do with it."""

import re
from datetime import datetime
from uuid import uuid4

from django.contrib.auth.models import AnonymousUser
from django.utils.functional import SimpleLazyObject

from ezflow.testing.answers import use_link
from waits.channels.email.buttons import action_of
from waits.channels.email.references import message_id_in
from waits.channels.email.reports import Report, failure, hit, store
from waits.events.messages import reply_event, stage_event
from waits.models import Link, MailboxMessage, Message
from workflows.definition.values import Json
from workflows.files.file import File
from workflows.link_tokens import digest_of
from workflows.queue.work_queue import run_due_work
from workflows.workspaces.members import add_member, find_account, tie_account
from workflows.workspaces.models import Workspace

_TOKEN = re.compile(r"/r/(ezlink_\w+)")


class Mail:
    """A mail that was sent. Its methods do what its recipient or their mail server would."""

    to: str
    subject: str
    text: str
    html: str
    sent_at: datetime
    attachments: list[File]

    def __init__(self, stored: MailboxMessage) -> None:
        headers = stored.mime
        self._reference = str(headers["Message-ID"]).strip("<>").partition("@")[0]
        self.to, self.subject = stored.address, str(headers["Subject"])
        self.text, self.html = stored.body("plain"), stored.body("html")
        self.sent_at = stored.received_at
        self.attachments = stored.attachments()

    def __repr__(self) -> str:
        return f"<mail to {self.to}: {self.subject!r}>"

    def approve(self, comment: str = "", **fields: Json) -> None:
        """Approve, with the values of the approval's form as keywords."""
        __tracebackhide__ = True
        self._use_link("approve", {"comment": comment, "fields": fields})

    def reject(self, comment: str = "") -> None:
        """Reject the approval."""
        __tracebackhide__ = True
        self._use_link("reject", {"comment": comment})

    def choose(self, option: str, comment: str = "") -> None:
        """Choose one of the approval's `options`, by its id."""
        __tracebackhide__ = True
        self._use_link(option, {"comment": comment})

    def call_back(self, payload: Json = None) -> None:
        """Answer a WAIT_FOR_CALLBACK by its link."""
        __tracebackhide__ = True
        self._use_link("", {} if payload is None else payload)

    def press(self, action: str) -> None:
        """Press a button of a SEND_EMAIL."""
        __tracebackhide__ = True
        self._use_link(action, {})

    def deliver(self) -> None:
        """Report that a SEND_EMAIL was delivered."""
        __tracebackhide__ = True
        message = self._message()
        _report(Report(message, stage_event(message, "delivered")))

    def open(self) -> None:
        """Report that a SEND_EMAIL was opened."""
        __tracebackhide__ = True
        _report(hit(self._message(), "opened", str(uuid4()), None, None))

    def click(self, url: str | None = None) -> None:
        """Report a click on a link in a SEND_EMAIL."""
        __tracebackhide__ = True
        _report(hit(self._message(), "clicked", str(uuid4()), url, None))

    def reply(self, text: str) -> None:
        """Reply to a SEND_EMAIL."""
        __tracebackhide__ = True
        message, payload = self._message(), {"from": self.to, "subject": f"Re: {self.subject}"}
        _report(Report(message, reply_event(message, text, payload=payload)))

    def bounce(self, reason: str = "No such mailbox.") -> None:
        """Report a hard bounce of a SEND_EMAIL."""
        __tracebackhide__ = True
        _report(
            failure(self._message(), "bounced", str(uuid4()), reason, permanent=True, hard=True)
        )

    def _use_link(self, action: str, body: Json) -> None:
        __tracebackhide__ = True
        tokens = {digest_of(token): token for token in _TOKEN.findall(self.text)}
        links = {action_of(link): link for link in Link.objects.filter(digest__in=tokens)}
        if (link := links.get(action)) is None:
            has = [each or "call_back" for each in sorted(links)]
            raise AssertionError(f"{self} has no link for {action or 'call_back'!r}. It has {has}.")
        # Only a link that requires a login asks who this is.
        user = SimpleLazyObject(lambda: _signed_in_as(link.workspace, self.to))
        use_link(tokens[link.digest], body, user)

    def _message(self) -> Message:
        __tracebackhide__ = True
        if message := Message.objects.filter(id=message_id_in(self._reference)).first():
            return message
        raise AssertionError(f"{self} is not from SEND_EMAIL, so only its links can be used.")


def _report(report: Report) -> None:
    store([report])
    run_due_work()


def _signed_in_as(workspace: Workspace, address: str) -> object:
    """Make the mailbox's owner a member who has confirmed their address, and give their account."""
    member = add_member(workspace, address)
    if member.user is None and (account := find_account(member.email)):
        tie_account(member, account)
    return member.user or AnonymousUser()
