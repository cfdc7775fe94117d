"""One run, from empty servers to the evidence that the checker reads."""

import json
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path

from chaos import flows
from chaos.backlog import Backlog
from chaos.clients import Clients
from chaos.evidence import seconds
from chaos.faults import PROCESSES, Fault, Storm
from chaos.installation import Infrastructure, installation, put, put_workflow, set_up
from chaos.outside import Channel, MailServer, Partner
from chaos.reading import Reader
from chaos.stories import MIX, Actors, Story, connection_of, draw_flows
from tests.support.installations import ROOT

_STARTERS, _ANSWERERS = 4, 12
# Starts wait while this much work is due, or the answers are this many seconds late. Otherwise a
# slow machine would let every Job time out, which would prove little.
_MAX_DUE, _MAX_LATENESS = 150, 0.5
# Even so, one Job starts after this many seconds.
_MAX_PAUSE = 0.5
_TICK = 0.1
_SECONDS_BETWEEN_REPORTS = 15


@dataclass(frozen=True)
class Plan:
    seed: int
    jobs: int
    # How long the starts take if the machine keeps up. The faults' times are on this scale.
    seconds: float
    faults: list[Fault]
    # After the last fault: what is unfinished once nothing has finished for this long is stranded.
    patience: float = 150
    source: Path = ROOT
    infrastructure: Infrastructure = field(default_factory=Infrastructure)
    mix: dict[str, int] = field(default_factory=MIX.copy)
    # In seconds. A question that leaves too near its deadline fails its Job, and races nothing.
    shortest_wait: float = 3
    # The run lasts until its schedules have fired this often. With None it has no schedules.
    firings: int | None = 0


def run(plan, keep=None, say=lambda text: None):
    with ExitStack() as held:
        evidence = _Run(plan, keep, say, held).evidence()
    if keep:
        with (keep / "evidence.json").open("w") as file:
            json.dump(evidence, file)
    return evidence


class _Run:
    def __init__(self, plan, keep, say, held):
        self._plan, self._say, self._stories = plan, say, {}
        self._began = self._reported = time.monotonic()
        self._begun, hold = 0, held.enter_context

        # The outside listens only after the relays have forked, or they would hold its sockets.
        self._smtp = smtp = MailServer(self._stories)
        self._stack = stack = hold(
            installation(
                smtp.url, plan.source, keep, _needs(plan), EZFLOW_STEP_MODULES="chaos.steps"
            )
        )
        hold(smtp)
        self._partner, self._slack = hold(Partner(self._stories)), hold(Channel(self._stories))
        self._key = self._set_up()
        self._saved = time.time()

        self._backlog = hold(closing(Backlog(stack.database_url)))
        # Threads of their own, so that starts which pile up delay no answer.
        self._starting = hold(Clients(stack, _STARTERS))
        self._answering = hold(Clients(stack, _ANSWERERS))
        self._storm = hold(Storm(stack, smtp, self._partner, plan.faults, self._clock))

    def _set_up(self):
        stack, partner, slack = self._stack, self._partner, self._slack
        mail = {"host": "127.0.0.1", "port": self._smtp.port, "security": "none"}
        connections = {"mail": {"kind": "smtp", "settings": mail | {"from": "a@example.com"}}}
        for name in map(connection_of, range(self._plan.jobs)):
            connections[name] = {"kind": "http", "settings": {"baseUrl": partner.url}}
        key = set_up(stack, connections, flows.FLOWS)
        put_workflow(stack, key, "upgraded", flows.upgraded(2))
        saved = put(stack, key, "connections/slack", {"kind": "slack", "settings": slack.settings})
        slack.webhook_url = saved["webhookUrl"]
        put(stack, key, "subscriptions/partner", flows.SUBSCRIPTION | {"url": partner.webhook_url})
        if self._plan.firings is not None:
            put_workflow(stack, key, "scheduled", flows.SCHEDULED)
        return key

    def evidence(self):
        plan, stack = self._plan, self._stack
        self._say(f"Starting {plan.jobs:,} Jobs under {len(plan.faults):,} faults.")
        self._start_jobs()
        fired = (self._saved // 60 + (plan.firings or 0)) * 60
        while not (self._storm.over and self._starting.idle and time.time() > fired):
            self._report_progress()
            time.sleep(_TICK)
        calm = time.time()
        self._say("The faults are over. Waiting for the last Jobs.")
        self._wait_for_last_jobs()
        stack.processes["web"].wait_for_output(stack.READY_LINES["web"])
        self._say("Reading every Job and its history.")
        reader, jobs = Reader(stack, self._key), []
        for job in reader.jobs():
            # The schedules go on firing meanwhile.
            if not job["scheduledAt"] or seconds(job["scheduledAt"]) <= calm:
                jobs.append(job)
                self._report(f"{len(jobs):,} Jobs read")
        schedules = [] if plan.firings is None else flows.SCHEDULES
        return {
            "seed": plan.seed,
            "jobs": jobs,
            "cases": [story.told for story in self._stories.values()],
            "calls": self._partner.calls,
            "notifications": self._partner.notifications,
            "subscribedTo": flows.SUBSCRIPTION["workflows"],
            "schedules": {"names": schedules, "since": self._saved, "until": calm},
            "stored": reader.stored("counter"),
            "toldPrivately": [user for user, _ in self._slack.private],
            "mails": self._smtp.accepted,
            "writesRefused": stack.postgres.process.log.count("No space left on device"),
            "faults": [fault._asdict() for fault in self._storm.done],
            "exits": self._storm.exits,
            "seconds": time.monotonic() - self._began,
        }

    def _clock(self):
        """Return how far the starts have come, in the plan's seconds."""
        done = (self._begun - self._starting.unfinished) / self._plan.jobs
        return done * self._plan.seconds if done < 1 else inf

    def _start_jobs(self):
        """Start them at the plan's rate, or at up to twice that to make up for a pause."""
        plan, first = self._plan, time.time()
        actors = Actors(
            self._key, self._answering, self._slack, self._partner.url, plan.shortest_wait
        )
        interval, checked, due = plan.seconds / plan.jobs, 0, first
        for number, flow in enumerate(draw_flows(plan.seed, plan.jobs, plan.mix)):
            if time.time() > checked + _TICK and self._has_caught_up():
                checked = time.time()
            self._wait_for_a_starter()
            due = max(first + number * interval, due + interval / 2, time.time() - _TICK)
            time.sleep(max(0, due - time.time()))
            story = Story(actors, plan.seed, number, flow)
            self._stories[story.name] = story
            self._starting.at(due, story.begin)
            self._begun += 1

    def _has_caught_up(self):
        """Give the installation and the clients a moment to catch up, if they are behind."""
        for _ in range(round(_MAX_PAUSE / _TICK)):
            if (self._backlog.due() or 0) < _MAX_DUE and self._answering.lateness < _MAX_LATENESS:
                return True
            time.sleep(_TICK)
        return False

    def _wait_for_a_starter(self):
        limit = time.monotonic() + 300
        self._report_progress()
        while not self._starting.idle and self._starting.unfinished > 2 * _STARTERS:
            if time.monotonic() > limit:
                raise TimeoutError("EzFlow has taken no start for 5 minutes.")
            self._report_progress()
            time.sleep(0.01)

    def _wait_for_last_jobs(self):
        fewest, since = inf, time.monotonic()
        while time.monotonic() < since + self._plan.patience:
            for name in PROCESSES:
                self._storm.revive(name)
            was_idle, rows = self._answering.idle, self._backlog.unfinished()
            if was_idle and rows == 0 and self._answering.idle:
                return
            if rows is not None and rows + self._answering.unfinished < fewest:
                fewest, since = rows + self._answering.unfinished, time.monotonic()
            self._report(f"{fewest:,} pieces of work left")
            time.sleep(0.25)

    def _report_progress(self):
        self._storm.check()
        self._report(f"{self._begun:,} Jobs started, {len(self._storm.done):,} faults done")

    def _report(self, text):
        if (now := time.monotonic()) > self._reported + _SECONDS_BETWEEN_REPORTS:
            self._reported = now
            self._say(f"  {now - self._began:4.0f} s: {text}")


def _needs(plan):
    """Return the plan's infrastructure, with what its faults need."""
    relayed = frozenset(each.target for each in plan.faults if str(each.harm).startswith("cut"))
    fills_disk = any(fault.harm == "disk full" for fault in plan.faults)
    # It takes memory only for what is written, which is about a fifth of this.
    disk_bytes = 200_000_000 + 50_000 * plan.jobs if fills_disk else None
    return replace(plan.infrastructure, relayed=relayed, disk_bytes=disk_bytes)
