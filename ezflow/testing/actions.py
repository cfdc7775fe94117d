"""The part of the `flows` fixture that acts on Jobs and moves the clock."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.utils import timezone

from ezflow.client import approvals, events, jobs
from ezflow.results import Approval
from ezflow.testing import schedules
from ezflow.testing.answers import WebhookAnswer, call_webhook
from ezflow.testing.clock import run_until
from ezflow.testing.runs import Run
from ezflow.testing.setup import Setup
from waits.recipients.delegations import set_delegation
from workflows import catalog, pausing
from workflows.engine import (
    Upgrade,
    get_workflow,
    resolve_step,
    retry_item,
    retry_job,
    upgrade_jobs,
)
from workflows.engine.effects import as_data
from workflows.models import Job
from workflows.queue.work_queue import run_due_work
from workflows.workspaces.connections import get_connection


class Actions(Setup):
    """Each of these methods also does all the work that is due by then."""

    def start(self, workflow: str, input: object = None, **options: Any) -> Run:
        """Start a Job. Takes the options of `ezflow.start`."""
        __tracebackhide__ = True
        self._has_started_a_job = True
        job = jobs.start(workflow, input, workspace=self.workspace.slug, **options)
        self.work()
        return Run(job)

    def start_many(self, workflow: str, starts: Sequence[Any], **options: Any) -> list[Run]:
        """Start several Jobs. Takes the arguments of `ezflow.start_many`."""
        __tracebackhide__ = True
        started = jobs.start_many(workflow, starts, workspace=self.workspace.slug, **options)
        self.work()
        return list(map(Run, started))

    def ask(self, to: Any, message: str, **options: Any) -> Run:
        """Make an ask. Takes the options of `ezflow.ask`."""
        __tracebackhide__ = True
        self._has_started_a_job = True
        job = approvals.ask(to, message, workspace=self.workspace.slug, **options)
        self.work()
        return Run(Job.objects.get(id=job.id))

    def emit(self, event: str | None = None, **options: Any) -> None:
        """Send an event. Takes the options of `ezflow.emit`."""
        events.emit(event, workspace=self.workspace.slug, **options)
        self.work()

    def pending(self, user: Any = ..., **options: Any) -> list[Approval]:
        """List open approvals. Takes the options of `ezflow.pending`."""
        self.work()
        return list(approvals.pending(user, workspace=self.workspace.slug, **options))

    def decide(
        self, approval: Approval | UUID | str, user: Any, decision: str, **options: Any
    ) -> None:
        """Cast a vote. Takes the options of `ezflow.decide`."""
        approvals.decide(approval, user, decision, workspace=self.workspace.slug, **options)
        self.work()

    def delegate(self, who: Any, to: Any, **duration: float) -> None:
        """Let `to` decide for `who` from now on, for a time such as `days=7`."""
        set_delegation(self.workspace, "live", who, to, ends=self.now + timedelta(**duration))
        self.work()

    def webhook(self, connection: str, body: str, headers: dict[str, str]) -> WebhookAnswer:
        """POST to a connection's `webhookUrl`, and return the answer's `status` and `body`."""
        __tracebackhide__ = True
        found = get_connection(self.workspace.id, "live", connection)
        return call_webhook(found, body, headers.get("Content-Type", "application/json"), headers)

    def cancel(self, run: Run) -> None:
        """Cancel a Job."""
        jobs.cancel(run.job)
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
        """Record that a failed call did take effect, so that the Job goes on with `output`."""
        positions = None if index is None else _positions(index)
        resolve_step(run.job, as_data(output, "The output"), node=node, index=positions)
        self.work()

    def upgrade(self, workflow: str, **options: Any) -> dict[UUID, str]:
        """Move a workflow's Jobs to the version that was loaded last.

        Takes `rename`, `skip`, `reopen` and `retry`. Returns the reason for each refused Job, by
        its id.
        """
        found, upgrade = get_workflow(self.workspace, workflow), Upgrade(**options, dry_run=False)
        page = upgrade_jobs(found, upgrade, limit=Job.objects.count())
        self.work()
        return {each.job_id: each.reason for each in page.refused}

    def disable(self, workflow: str) -> None:
        """Disable a workflow, which fails its unfinished Jobs."""
        catalog.disable_workflow(get_workflow(self.workspace, workflow))
        self.work()

    def pause(self, workflow: str) -> None:
        """Pause a workflow."""
        pausing.pause_workflow(get_workflow(self.workspace, workflow))
        self.work()

    def resume(self, workflow: str) -> None:
        """Resume a paused workflow."""
        pausing.resume_workflow(get_workflow(self.workspace, workflow))
        self.work()

    def work(self) -> None:
        """Do the work that is due. Call it after your own code has called `ezflow`."""
        __tracebackhide__ = True
        self._refuse_unused_stubs()
        # Again, since the test may have loaded a fixture.
        pausing.adopt_test_database()
        run_due_work()

    def skip(self, **duration: float) -> None:
        """Move the clock forward, as in `skip(days=30)`. Takes the arguments of `timedelta`.

        Each timer, reminder, retry and schedule on the way fires at its own time.
        """
        self.skip_to(self.now + timedelta(**duration))

    def skip_to(self, moment: datetime) -> None:
        """Move the clock to a time, as `skip` does. Before any Job starts, it may go back."""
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

    @property
    def now(self) -> datetime:
        """The test's time. The clock starts on Monday 2027-01-04 at 09:00 UTC."""
        return timezone.now()


def _positions(index: int | Sequence[int]) -> tuple[int, ...]:
    return (index,) if isinstance(index, int) else tuple(index)
