"""Mail that was sent, and what its recipient can do with it."""

import re

from ezflow.testing.answers import use_link
from waits.channels.email.buttons import action_of
from waits.channels.email.references import message_id_in
from waits.events.inbox import NewEvent, receive
from waits.events.messages import failure_event, reply_event, stage_event
from waits.links.tokens import digest_of
from waits.models import Link, MailboxMessage, Message
from workflows.definition.values import Json
from workflows.engine.chores import run_due_work
from workflows.workspaces.members import add_member

_LINK = re.compile(r"\S+/r/(ezlink_\w+)")


class Mail:
    def __init__(self, kept: MailboxMessage) -> None:
        self._kept = kept
        self.to, self.subject = kept.address, str(kept.mime["Subject"])
        self.text, self.html = kept.body("plain"), kept.body("html")
        self.sent_at, self.job_id = kept.received_at, kept.job_id

    def __repr__(self) -> str:
        return f"<mail to {self.to}: {self.subject!r}>"

    def approve(self, comment: str = "", **fields: Json) -> None:
        __tracebackhide__ = True
        self._use("approve", {"comment": comment} | ({"fields": fields} if fields else {}))

    def reject(self, comment: str = "") -> None:
        __tracebackhide__ = True
        self._use("reject", {"comment": comment})

    def call_back(self, payload: Json = None) -> None:
        __tracebackhide__ = True
        self._use("", {} if payload is None else payload)

    def press(self, action: str) -> None:
        __tracebackhide__ = True
        self._use(action, {})

    def deliver(self) -> None:
        self._report(stage_event(self._record(), "delivered"))

    def open(self) -> None:
        self._report(stage_event(self._record(), "opened"))

    def click(self, url: str = "") -> None:
        self._report(stage_event(self._record(), "clicked", payload={"url": url}))

    def reply(self, text: str) -> None:
        self._report(reply_event(self._record(), text, payload={"from": self.to}))

    def bounce(self, reason: str = "No such mailbox.") -> None:
        self._report(failure_event(self._record(), "bounced", permanent=True, reason=reason))

    def _use(self, action: str, body: Json) -> None:
        __tracebackhide__ = True
        urls = {digest_of(found[1]): found[0] for found in _LINK.finditer(self.text)}
        links = {action_of(link): link for link in Link.objects.filter(digest__in=urls)}
        if action not in links:
            wanted = f"link for {action!r}" if action else "callback link"
            raise AssertionError(f"{self} has no {wanted}. Its actions are {sorted(links)}.")
        link = links[action]
        # The recipient is signed in, for a link that requires it.
        use_link(urls[link.digest], body, add_member(link.workspace, self.to).user)

    def _report(self, event: NewEvent) -> None:
        record = self._record()
        receive(record.workspace, record.mode, [event], source="test")
        run_due_work()

    def _record(self) -> Message:
        __tracebackhide__ = True
        key = str(self._kept.mime["Message-ID"]).strip("<>").partition("@")[0]
        if record := Message.objects.filter(id=message_id_in(key)).first():
            return record
        raise AssertionError(f"{self} is not tracked: only SEND_EMAIL's mail has stages.")
