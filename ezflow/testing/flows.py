"""The object behind the `flows` fixture, and the settings that it runs under."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from unittest import mock

from django.conf import settings
from django.db import Error as DatabaseError
from django.test import override_settings

from ezflow.conf.datadir import new_keys
from ezflow.testing import chats, schedules, storage
from ezflow.testing.actions import Actions
from ezflow.testing.autocommit import as_if_committed
from ezflow.testing.clock import stopped_clock
from ezflow.testing.http_stubs import Request, matches
from ezflow.testing.mail import Mail
from ezflow.testing.runs import Run
from ezflow.testing.setup import TRUSTED_DOMAIN
from waits.models import MailboxMessage
from workflows import pausing
from workflows.definition.addresses import normalize_address
from workflows.definition.values import Json, format_time
from workflows.engine.effects import python_steps
from workflows.models import Job
from workflows.outbound import calls, guard
from workflows.workspaces import recipients

T = TypeVar("T")

_MAX_LISTED = 10


@contextmanager
def running_flows(directories: Sequence[Path]) -> Iterator["Flows"]:
    overrides = override_settings(
        EZFLOW_BASE_URL=settings.EZFLOW_BASE_URL or "https://ezflow.invalid",
        EZFLOW_DKIM_KEY="",
        EZFLOW_EMAIL_BACKEND="",
        EZFLOW_EMAIL_URL="",
        EZFLOW_ENCRYPTION_KEYS=[
            *settings.EZFLOW_ENCRYPTION_KEYS,
            new_keys()["EZFLOW_ENCRYPTION_KEYS"],
        ],
        EZFLOW_MAILBOX=True,
        EZFLOW_NUDGE=False,
        EZFLOW_REDIS_URL="",
    )
    with overrides, stopped_clock() as clock:
        pausing.adopt_test_database()
        flows = Flows(clock, directories)
        with (
            # Looked up at each call, since `use_workspace` makes a new network.
            mock.patch.object(calls, "transport", lambda *request: flows._network.send(*request)),
            mock.patch.object(guard, "resolver", flows._network.resolve),
            mock.patch.object(python_steps, "call_step", as_if_committed()(python_steps.call_step)),
            # Every address counts as one at a verified domain.
            mock.patch.object(recipients, "_host_and_parents", return_value=[TRUSTED_DOMAIN]),
        ):
            try:
                yield flows
            finally:
                flows._unstub()


class Flows(Actions):
    """These methods read the Jobs, and what they have sent."""

    def jobs(self, workflow: str | None = None) -> list[Run]:
        """List the workspace's Jobs, oldest first, whoever started them."""
        __tracebackhide__ = True
        if missing := self._passed_over & {workflow} if workflow else self._passed_over:
            raise AssertionError(
                f"A skip left out a schedule of {min(missing)!r}, which would have fired more than "
                f"{schedules.MAX_STARTS_PER_SKIP} times. Skip in shorter steps to fire it, or ask "
                "for the Jobs of another workflow."
            )
        self.work()
        jobs = Job.objects.filter(workspace=self.workspace).order_by("created_at", "id")
        return list(map(Run, jobs.filter(workflow__slug=workflow) if workflow else jobs))

    def stored(self, workflow: str | None = None) -> dict[str, Json]:
        """Return a workflow's stored values by key, or without `workflow` the workspace's."""
        return storage.stored(self.workspace, workflow)

    def mails(self, to: str | None = None, containing: str = "") -> list[Mail]:
        """List the mails that were sent, oldest first."""
        kept = MailboxMessage.objects.filter(job__workspace=self.workspace).order_by("id")
        mails = map(Mail, kept.filter(address=normalize_address(to)) if to else kept)
        return [m for m in mails if containing in " ".join(f"{m.subject} {m.text}".split())]

    def mail(self, to: str | None = None, containing: str = "") -> Mail:
        """Return the latest matching mail, or fail the test."""
        __tracebackhide__ = True
        return self._latest(self.mails(to, containing), "mail", self.mails)

    def requests(self, url: str = "") -> list[Request]:
        """List the HTTP calls that were made. `url` matches as in `stub_http`."""
        return [request for request in self._network.requests if matches(request, url)]

    def request(self, url: str = "") -> Request:
        """Return the latest matching HTTP call, or fail the test."""
        __tracebackhide__ = True
        return self._latest(self.requests(url), "HTTP request", self.requests)

    def slack_messages(self, channel: str | None = None) -> list[chats.SlackMessage]:
        """List the Slack messages that were posted."""
        return [each for each in self._slack.messages if channel in (None, each.channel)]

    def slack(self, channel: str | None = None) -> chats.SlackMessage:
        """Return the latest matching Slack message, or fail the test."""
        __tracebackhide__ = True
        return self._latest(self.slack_messages(channel), "Slack message", self.slack_messages)

    def whatsapp_messages(self, to: str | None = None) -> list[chats.WhatsAppMessage]:
        """List the WhatsApp messages that were sent."""
        return [each for each in self._whatsapp.messages if to in (None, each.to)]

    def whatsapp(self, to: str | None = None) -> chats.WhatsAppMessage:
        """Return the latest matching WhatsApp message, or fail the test."""
        __tracebackhide__ = True
        return self._latest(self.whatsapp_messages(to), "WhatsApp message", self.whatsapp_messages)

    def describe(self) -> str:
        """Say where each Job stands. A test that fails prints this."""
        with suppress(DatabaseError):
            jobs = Job.objects.filter(workspace=self.workspace).order_by("created_at", "id")
            described = [Run(job).describe() for job in jobs[:_MAX_LISTED]] or ["No Job started."]
            return "\n".join([f"It is {format_time(self.now)}.", *described])
        return "The test's transaction is broken, so the Jobs can't be read."

    def _latest(self, found: list[T], what: str, everything: Callable[[], list[T]]) -> T:
        __tracebackhide__ = True
        if found:
            return found[-1]
        sent = everything()[-_MAX_LISTED:] or "none"
        raise AssertionError(f"No such {what} was sent. The latest: {sent}\n{self.describe()}")
