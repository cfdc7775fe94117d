"""A real SMTP server that records what it accepts, and refuses what a test tells it to."""

import email
import email.policy
import re
from dataclasses import dataclass

from aiosmtpd.controller import Controller

from tests.support.processes import free_port, wait_until


@dataclass(frozen=True)
class Received:
    sender: str
    recipients: list[str]
    raw: bytes

    @property
    def message(self):
        return email.message_from_bytes(self.raw, policy=email.policy.default)

    @property
    def text(self):
        return self.message.get_body(("plain",)).get_content()

    @property
    def link_urls(self):
        """The links that stand on a line of their own: for an approval, approve, then reject."""
        return re.findall(r"^(http\S+/r/\S+?)\r?$", self.text, re.MULTILINE)

    @property
    def html(self):
        return self.message.get_body(("html",)).get_content()


@dataclass
class Refusal:
    reply: str
    to: str | None
    times: float
    at: str


class SmtpServer:
    """Runs for the length of a `with` block. Options go to aiosmtpd's Controller (TLS, AUTH)."""

    def __init__(self, **options):
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.messages = []
        self.attempts = []  # The address of every RCPT command, accepted or not.
        self._options = options
        self._refusals = []
        self._controller = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        self._controller = Controller(
            self, hostname="127.0.0.1", port=self.port, server_hostname="localhost", **self._options
        )
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    def refuse(self, reply, *, to=None, times=float("inf"), at="RCPT"):
        """Answer RCPT or DATA with `reply`, such as "451 Try later", for one address or all."""
        self._refusals.append(Refusal(reply, to, times, at))

    def wait_for(self, count=1):
        wait_until(lambda: len(self.messages) >= count, f"{count} mail(s)")
        return self.messages

    def _refusal(self, at, addresses):
        for refusal in self._refusals:
            if refusal.at == at and refusal.times > 0 and refusal.to in (None, *addresses):
                refusal.times -= 1
                return refusal.reply
        return None

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.attempts.append(address)
        if reply := self._refusal("RCPT", [address]):
            return reply
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if reply := self._refusal("DATA", envelope.rcpt_tos):
            return reply
        self.messages.append(Received(envelope.mail_from, envelope.rcpt_tos, envelope.content))
        return "250 OK"
