"""A workspace with a clock that tests move, and work that is done when they say."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.utils import timezone

from tests.support.api import Api
from workflows.catalog import save_workflow
from workflows.engine.chores import chores, run_due_work
from workflows.engine.jobs import start_job
from workflows.workspaces.domains import trust_domain
from workflows.workspaces.tenants import create_workspace

MONDAY_MORNING = datetime(2027, 1, 4, 9, 0, tzinfo=UTC)


class World:
    def __init__(self, clock, slug="default"):
        self.clock = clock
        self.workspace = create_workspace(slug, budget=1_000_000)
        trust_domain(self.workspace, "example.com")
        self.api = Api(self.workspace)

    def save(self, source):
        """YAML, in which the slug may be left out, or a dict."""
        if isinstance(source, str) and "slug:" not in source:
            indent = source.strip("\n").removesuffix(source.strip("\n").lstrip())
            source = f"{indent}slug: flow\n{source}"
        return save_workflow(self.workspace, source).workflow

    def start(self, workflow, input=None, *, mode="live", work=True, **options):
        """`workflow` is a saved one, or a definition to save."""
        slug = getattr(workflow, "slug", None) or self.save(workflow).slug
        job = start_job(self.workspace, mode, slug, input=input, **options).job
        if work:
            self.work()
        return Run(job)

    def work(self):
        run_due_work()

    def skip(self, *, work=True, **duration):
        """Move the clock on. With `work`, the workers are up, and do each thing when it is due."""
        until = timezone.now() + timedelta(**duration)
        while work:
            self.work()
            due = min(filter(None, (chore.next_due() for chore in chores.values())), default=None)
            if due is None or not timezone.now() < due <= until:
                break
            self.clock.move_to(due)
        self.clock.move_to(until)


class Run:
    """A Job, read afresh at each question."""

    def __init__(self, job):
        self.id = job.id
        self._job = job

    @property
    def job(self):
        self._job.refresh_from_db()
        return self._job

    @property
    def status(self):
        return self.job.status

    @property
    def error(self):
        job = self.job
        return {"code": job.error_code, "message": job.error_message, "nodeId": job.error_node}

    @property
    def steps(self):
        """The status of each step, by node id, or by (node id, *index) in a loop."""
        steps = self._job.steps.order_by("position")
        return {(s.node_id, *s.index) if s.index else s.node_id: s.status for s in steps}

    def step(self, node_id, *index):
        return self._job.steps.get(node_id=node_id, index=index)

    def output(self, node_id, *index):
        return self.step(node_id, *index).output

    def history(self, kind=None):
        entries = self._job.history.order_by("id")
        return [
            {"kind": e.kind, "actor": e.actor, "nodeId": e.node_id, **(e.detail or {})}
            for e in (entries.filter(kind=kind) if kind else entries)
        ]


@pytest.fixture
def clock():
    with time_machine.travel(MONDAY_MORNING, tick=False) as traveller:
        yield traveller


@pytest.fixture
def world(db, clock):
    """Ask for `transactional_db` as well where other threads or processes must see the rows."""
    return World(clock)
