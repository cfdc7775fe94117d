"""The object behind the `flows` fixture."""

import glob
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock
from uuid import UUID

import time_machine
from django.conf import settings
from django.db import Error as DatabaseError
from django.test import override_settings
from django.utils import timezone

from ezflow import client
from ezflow.conf.datadir import new_keys
from ezflow.management.definitions import check_file, check_source, in_saving_order
from ezflow.notifications.subscriptions import parse_subscription, put_subscription
from ezflow.results import Approval
from ezflow.testing import chats, child_stubs, connections, schedules, storage
from ezflow.testing.answers import WebhookAnswer, call_webhook
from ezflow.testing.autocommit import as_if_committed
from ezflow.testing.clock import run_until, stopped_clock
from ezflow.testing.http_stubs import Answer, Request, StubNetwork, matches
from ezflow.testing.mail import Mail
from ezflow.testing.runs import Run
from waits.models import MailboxMessage
from waits.recipients.delegations import set_delegation
from waits.recipients.groups import put_group
from workflows import catalog, pausing
from workflows.definition import steps
from workflows.definition.addresses import normalize_address
from workflows.definition.error_messages import suggestion
from workflows.definition.values import Json, format_time, to_json
from workflows.engine import (
    Upgrade,
    get_workflow,
    resolve_step,
    retry_item,
    retry_job,
    upgrade_jobs,
)
from workflows.engine.effects import as_data, python_steps
from workflows.models import Job
from workflows.models.catalog import latest_definition
from workflows.outbound import calls, guard
from workflows.queue.work_queue import run_due_work
from workflows.workspaces import recipients
from workflows.workspaces.connections import get_connection
from workflows.workspaces.domains import trust_domain
from workflows.workspaces.models import MAX_BUDGET, Connection, Workspace
from workflows.workspaces.tenants import create_workspace

T = TypeVar("T")

_TRUSTED = "example.com"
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
            mock.patch.object(recipients, "_host_and_parents", return_value=[_TRUSTED]),
        ):
            try:
                yield flows
            finally:
                flows._unstub()


class Flows:
    """Each method that acts also does all the work that is due by then."""

    def __init__(self, clock: time_machine.Traveller, directories: Sequence[Path]) -> None:
        self._clock, self._directories = clock, directories
        self._replaced: dict[str, steps.Step | None] = {}
        self._steps_called: set[str] = set()
        self._has_started_a_job = False
        # The workflows with a schedule that a long skip has left out.
        self._passed_over: set[str] = set()
        self.use_workspace("default")

    def use_workspace(self, slug: str) -> None:
        """Switch from the workspace `default`, for steps that serve another. Call it first."""
        found = Workspace.objects.filter(slug=slug).first()
        self.workspace = found or create_workspace(slug, budget=MAX_BUDGET)
        trust_domain(self.workspace, _TRUSTED)
        self._slack = chats.Slack(self.workspace.id)
        self._whatsapp = chats.WhatsApp(self.workspace.id)
        self._network = StubNetwork(
            {chats.SLACK_HOST: self._slack, chats.WHATSAPP_HOST: self._whatsapp}
        )

    # Setting up

    def load(self, *sources: str | Path | dict[str, Json]) -> None:
        """Save definitions: paths or globs, YAML text of more than one line, or dicts."""
        __tracebackhide__ = True
        files = []
        for source in sources:
            if isinstance(source, dict) or "\n" in str(source):
                text = to_json(source) if isinstance(source, dict) else str(source)
                files.append(check_source("The definition", text.encode(), self.workspace.slug))
            else:
                files += [check_file(path, self.workspace.slug) for path in self._paths(source)]
        if errors := [line for file in files if file.errors for line in file.messages()]:
            raise AssertionError("\n".join(errors))
        for file in in_saving_order(files):
            definition = catalog.save_workflow(self.workspace, file.source).version.definition
            for name, kind, base_url in connections.connections_named(definition):
                if not Connection.objects.filter(workspace=self.workspace, name=name).exists():
                    self.connect(name, kind, base_url=base_url)
            nodes = connections.written_nodes(definition.document)
            self._steps_called |= {node["step"] for node in nodes if node["type"] == "PYTHON"}
        for file in files:
            if file.slug and child_stubs.step_name(file.slug) in self._replaced:
                self._save_stand_in(file.slug)

    def connect(
        self, name: str, kind: str, *, base_url: str | None = None, settings: Json = None
    ) -> None:
        """Add a connection that `load` can't infer from the definition."""
        connections.connect(self.workspace, name, kind, base_url, settings)

    def stub(self, step: str, result: object = None) -> list[dict[str, Json]]:
        """Replace a Python step with a value, an exception or a function. Gives its calls' args."""
        __tracebackhide__ = True
        made: list[dict[str, Json]] = []

        def stubbed(ctx: steps.StepContext, /, **args: Json) -> object:
            made.append(args)
            if isinstance(result, type) and issubclass(result, BaseException):
                raise result
            if isinstance(result, BaseException):
                raise result
            return result(ctx, **args) if callable(result) else result

        real = self._replaced.setdefault(step, steps.registered.get(step))
        anywhere = frozenset([steps.EVERY_WORKSPACE]), frozenset(["live", "test"])
        model = real or steps.Step(step, stubbed, inspect.signature(stubbed), *anywhere)
        steps.registered[step] = replace(model, function=stubbed)
        self._refuse_unused_stubs()
        return made

    def stub_child(self, workflow: str, result: object = None) -> list[Json]:
        """Replace a workflow with its output, an exception or a function of its input.

        Gives the inputs that it is started with. The stub holds whether `load` comes first or last.
        """
        inputs: list[Json] = []

        def run(ctx: steps.StepContext, input: Json) -> Json:
            inputs.append(input)
            if isinstance(result, BaseException):
                raise result
            return {"output": result(input) if callable(result) else result}

        self._steps_called.add(child_stubs.step_name(workflow))
        self.stub(child_stubs.step_name(workflow), run)
        self._save_stand_in(workflow)
        return inputs

    def _save_stand_in(self, slug: str) -> None:
        real = latest_definition(self.workspace.id, slug)
        catalog.save_workflow(self.workspace, child_stubs.stand_in(slug, real))

    def stub_http(
        self,
        url: str,
        json: Json = None,
        *,
        status: int = 200,
        headers: dict[str, str] | None = None,
    ) -> None:
        """Answer the calls that match, as in "POST /refunds". The latest stub comes first."""
        self._network.stubs.append((url, Answer({} if json is None else json, status, headers)))

    def group(self, name: str, *members: str) -> None:
        """Create a group of these addresses, or replace its members."""
        put_group(self.workspace, "live", name, members)

    def delegate(self, who: Any, to: Any, **duration: float) -> None:
        """Let `to` decide for `who` from now on, for a time such as `days=7`."""
        set_delegation(self.workspace, "live", who, to, ends=self.now + timedelta(**duration))
        self.work()

    def store(self, key: Any, value: object, *, workflow: str | None = None) -> None:
        """Put a live value in a workflow's storage or, given none, in the workspace's."""
        storage.store(self.workspace, workflow, key, value)

    def subscribe(self, name: str, *events: str, **options: Json) -> str | None:
        """Subscribe a `url`, `email` or `slack`, perhaps for `workflows`. Gives a URL's secret."""
        __tracebackhide__ = True
        given = parse_subscription(list(events), **options)
        return put_subscription(self.workspace, "live", name, given).secret

    # Acting

    def start(self, workflow: str, input: object = None, **options: Any) -> Run:
        """Start a Job. Takes the options of `ezflow.start`."""
        __tracebackhide__ = True
        self._has_started_a_job = True
        job = client.start(workflow, input, workspace=self.workspace.slug, **options)
        self.work()
        return Run(job)

    def start_many(self, workflow: str, starts: Sequence[Any], **options: Any) -> list[Run]:
        """Start several Jobs. Takes the arguments of `ezflow.start_many`."""
        __tracebackhide__ = True
        jobs = client.start_many(workflow, starts, workspace=self.workspace.slug, **options)
        self.work()
        return list(map(Run, jobs))

    def ask(self, to: Any, message: str, **options: Any) -> Run:
        """Make an ask. Takes the options of `ezflow.ask`."""
        __tracebackhide__ = True
        self._has_started_a_job = True
        job = client.ask(to, message, workspace=self.workspace.slug, **options)
        self.work()
        return Run(Job.objects.get(id=job.id))

    def emit(self, event: str | None = None, **options: Any) -> None:
        """Send an event. Takes the options of `ezflow.emit`."""
        client.emit(event, workspace=self.workspace.slug, **options)
        self.work()

    def pending(self, user: Any = ..., **options: Any) -> list[Approval]:
        """List open approvals. Takes the options of `ezflow.pending`."""
        self.work()
        return list(client.pending(user, workspace=self.workspace.slug, **options))

    def decide(
        self, approval: Approval | UUID | str, user: Any, decision: str, **options: Any
    ) -> None:
        """Cast a vote. Takes the options of `ezflow.decide`."""
        client.decide(approval, user, decision, workspace=self.workspace.slug, **options)
        self.work()

    def webhook(self, connection: str, body: str, headers: dict[str, str]) -> WebhookAnswer:
        """POST to the live connection's `webhookUrl`, as its provider would."""
        __tracebackhide__ = True
        found = get_connection(self.workspace.id, "live", connection)
        return call_webhook(found, body, headers.get("Content-Type", "application/json"), headers)

    def cancel(self, run: Run) -> None:
        client.cancel(run.job)
        self.work()

    def retry(
        self, run: Run, node: str | None = None, index: int | Sequence[int] | None = None
    ) -> None:
        """Retry a failed Job or, given `node` and `index`, one failed item of an open loop."""
        if node is None and index is None:
            retry_job(run.job)
        elif node is None or index is None:
            raise TypeError("To retry one item, give both `node` and `index`.")
        else:
            retry_item(run.job, node, _positions(index))
        self.work()

    def resolve(
        self,
        run: Run,
        output: object = None,
        *,
        node: str | None = None,
        index: int | Sequence[int] | None = None,
    ) -> None:
        """Say that a failed call did act and gave `output`, so the Job goes on without it."""
        positions = None if index is None else _positions(index)
        resolve_step(run.job, as_data(output, "The output"), node=node, index=positions)
        self.work()

    def upgrade(self, workflow: str, **options: Any) -> dict[UUID, str]:
        """Move Jobs to the version that was loaded last. Gives the reasons of those refused.

        Takes `rename`, `skip`, `reopen` and `retry`.
        """
        found, upgrade = get_workflow(self.workspace, workflow), Upgrade(**options, dry_run=False)
        page = upgrade_jobs(found, upgrade, limit=Job.objects.count())
        self.work()
        return {each.job_id: each.reason for each in page.refused}

    def disable(self, workflow: str) -> None:
        catalog.disable_workflow(get_workflow(self.workspace, workflow))
        self.work()

    def pause(self, workflow: str) -> None:
        pausing.pause_workflow(get_workflow(self.workspace, workflow))
        self.work()

    def resume(self, workflow: str) -> None:
        pausing.resume_workflow(get_workflow(self.workspace, workflow))
        self.work()

    def work(self) -> None:
        """Do the due work, after the code under test has called `ezflow.start` or the like."""
        __tracebackhide__ = True
        self._refuse_unused_stubs()
        # Again, since the test may have loaded a fixture.
        pausing.adopt_test_database()
        run_due_work()

    def skip(self, **duration: float) -> None:
        """Move the clock forward. Takes the arguments of `timedelta`."""
        self.skip_to(self.now + timedelta(**duration))

    def skip_to(self, moment: datetime) -> None:
        if moment < self.now and Job.objects.exists():
            raise ValueError("Once a Job has started, time can only move forward.")
        self._refuse_unused_stubs()
        if moment < self.now:
            self._clock.move_to(moment)
            schedules.plan_from(moment)
        elif self._has_started_a_job:
            # The test is about that Job, and a year of other workflows' runs would slow it down.
            self._passed_over |= schedules.pass_over_busy_schedules(moment)
        run_until(self._clock, moment)

    # Reading

    @property
    def now(self) -> datetime:
        return timezone.now()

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
        """Return a workflow's live stored values by their keys or, given none, the workspace's."""
        return storage.stored(self.workspace, workflow)

    def mails(self, to: str | None = None, containing: str = "") -> list[Mail]:
        kept = MailboxMessage.objects.filter(job__workspace=self.workspace).order_by("id")
        mails = map(Mail, kept.filter(address=normalize_address(to)) if to else kept)
        return [m for m in mails if containing in " ".join(f"{m.subject} {m.text}".split())]

    def mail(self, to: str | None = None, containing: str = "") -> Mail:
        __tracebackhide__ = True
        return self._latest(self.mails(to, containing), "mail", self.mails)

    def requests(self, url: str = "") -> list[Request]:
        return [request for request in self._network.requests if matches(request, url)]

    def request(self, url: str = "") -> Request:
        __tracebackhide__ = True
        return self._latest(self.requests(url), "HTTP request", self.requests)

    def slack_messages(self, channel: str | None = None) -> list[chats.SlackMessage]:
        return [each for each in self._slack.messages if channel in (None, each.channel)]

    def slack(self, channel: str | None = None) -> chats.SlackMessage:
        __tracebackhide__ = True
        return self._latest(self.slack_messages(channel), "Slack message", self.slack_messages)

    def whatsapp_messages(self, to: str | None = None) -> list[chats.WhatsAppMessage]:
        return [each for each in self._whatsapp.messages if to in (None, each.to)]

    def whatsapp(self, to: str | None = None) -> chats.WhatsAppMessage:
        __tracebackhide__ = True
        return self._latest(self.whatsapp_messages(to), "WhatsApp message", self.whatsapp_messages)

    def describe(self) -> str:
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

    def _paths(self, pattern: str | Path) -> list[str]:
        __tracebackhide__ = True
        for directory in self._directories:
            if (directory / pattern).is_file():
                return [str(directory / pattern)]
            if found := sorted(glob.glob(str(pattern), root_dir=directory, recursive=True)):
                return [str(directory / path) for path in found]
        places = " or ".join(dict.fromkeys(map(str, self._directories)))
        raise AssertionError(f"There is no file {str(pattern)!r} in {places}.")

    def _refuse_unused_stubs(self) -> None:
        """Once a Job has started, refuse a stub of no step. A typo would let the real one run."""
        __tracebackhide__ = True
        for name, real in self._replaced.items():
            if real is None and name not in self._steps_called and Job.objects.exists():
                hint = suggestion(name, self._steps_called)
                raise AssertionError(f"The stub {name!r} stands for no step.{hint}")

    def _unstub(self) -> None:
        for name, real in self._replaced.items():
            if real:
                steps.registered[name] = real
            else:
                del steps.registered[name]


def _positions(index: int | Sequence[int]) -> tuple[int, ...]:
    return (index,) if isinstance(index, int) else tuple(index)
