"""Each rule of the checker fires: a sound refund's evidence is spoilt in one way at a time."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from chaos.checker import RULES_OF_A_CASE, RULES_OF_A_JOB, RULES_OF_THE_RUN, check
from chaos.cuts import MUTANTS
from chaos.faults import draw_faults
from chaos.mutants import TRIALS
from chaos.stories import MIX, draw_flows
from tests.support.installations import ROOT

ANSWERED, DEADLINE = 20, 100


def stamp(second):
    return datetime.fromtimestamp(second, UTC).isoformat()


def tried(status, at=ANSWERED):
    return [{"sent": at - 0.5, "told": at + 0.5, "status": status}]


def answer(mark, choice, status, at=ANSWERED, route="link", person="ann"):
    tries = tried(status, at)
    return {"route": route, "mark": mark, "choice": choice, "person": person, "tries": tries}


def step(node, status="completed", output=None):
    times = {"startedAt": stamp(ANSWERED + 2), "finishedAt": stamp(ANSWERED + 3)}
    return {"nodeId": node, "index": [], "status": status, "output": output, **times}


def entry(kind, node="wait", **detail):
    where = {"nodeId": node, "index": [], "at": stamp(ANSWERED)}
    return {"kind": kind, "actor": None, "detail": detail, **where}


class Refund:
    """Ann approves, her own rejection is refused, and the partner pays once."""

    def __init__(self):
        self.yes, self.no = answer("yes", "accept", 200), answer("no", "decline", 404)
        self.start = {"tries": tried(201, 1), "job": "job-1"}
        self.told = {"name": "case1", "flow": "approval", "starts": [self.start]}
        self.told |= {"answers": [self.yes, self.no], "cancels": [], "leavings": {}, "upgrades": []}
        self.wait = {"nodeId": "wait", "index": [], "alreadyExecuted": True, "outcome": "answered"}
        self.wait |= {"endedAt": stamp(ANSWERED), "expiresAt": stamp(DEADLINE), "kind": "approval"}
        self.pay, self.late = (
            step("accept", output={"body": {"receipt": 7}}),
            step("late", "skipped"),
        )
        self.note = step("note", output={"receipt": 7})
        self.history = [entry("vote_cast", comment="yes", decision="approve")]
        self.job = {"id": "job-1", "session": "case1", "workflow": "approval", "error": None}
        self.job |= {"createdAt": stamp(ANSWERED - 10), "finishedAt": stamp(ANSWERED + 3)}
        self.job |= {"input": {"case": "case1"}, "output": {"paid": True}, "version": 2}
        self.job |= {"parentJobId": None, "scheduledAt": None}
        self.job |= {"status": "COMPLETED", "waits": [self.wait], "history": self.history}
        self.job["steps"] = [step("wait"), self.pay, self.late, self.note]
        self.call = {"case": "case1", "node": "accept", "path": "/pay", "key": "k", "receipt": 7}
        self.jobs, self.calls, self.private, self.exits = [self.job], [self.call], [], {}
        self.call |= {"status": 200, "then": None}
        self.schedules = {"names": [], "since": 30, "until": 130}
        self.stored, self.subscribed_to, self.notifications = {}, [], []

    def other_job(self, *steps, **fields):
        self.jobs.append(
            self.job
            | {"id": f"job-{len(self.jobs) + 1}", "workflow": "other", "input": {}}
            | {"steps": list(steps), "waits": [], "history": []}
            | fields
        )
        return self.jobs[-1]

    def as_child(self):
        """Return the parent."""
        result = {"jobId": "job-1", "status": "COMPLETED", "output": {"paid": True}}
        parent = self.other_job(step("run", output=result), input=self.job["input"])
        self.job["parentJobId"] = self.start["job"] = parent["id"]
        self.told["flow"] = "parent"
        return parent

    def cancel_parent(self, at):
        self.as_child()["status"] = "CANCELLED"
        self.told["cancels"].append({"tries": tried(200, at)})

    def fire(self, *times, late=1):
        self.schedules["names"] = ["tick"]
        for time in times:
            planned = {"scheduledAt": stamp(time), "createdAt": stamp(time + late)}
            self.other_job(input={"schedule": "tick"}, **planned)

    def count(self, *values, stored):
        self.stored["count"] = stored
        for value in values:
            self.other_job(step("count", output={"value": value}))

    def claim(self, *outcomes):
        self.stored["voucher"] = "a"
        for case, (found, value) in zip("ab", outcomes, strict=True):
            output = {"found": found, "value": value}
            self.other_job(step("claim", output=output), input={"voucher": "voucher", "case": case})

    def subscribe(self):
        """Return the notifications that were owed, all of which came."""
        self.subscribed_to.append("approval")
        owed = {"approval.requested": None, "approval.decided": "approve", "job.completed": None}
        for type, decision in owed.items():
            about = {"jobId": "job-1", "decision": decision}
            self.notifications.append({"id": type, "type": type, **about})
        return self.notifications

    def upgrade(self, *, told=1, version=1, entries=1, called=1):
        self.told.update(flow="upgraded", upgrades=[{"tries": tried(200), "moved": told}])
        self.job["version"], self.call["version"] = version, called
        self.history += [entry("job_upgraded", None)] * entries

    def fail(self, node, code):
        self.job.update(status="FAILED", error={"nodeId": node, "code": code, "message": ""})

    def broken_rules(self):
        evidence = {"cases": [self.told], "jobs": self.jobs, "calls": self.calls}
        evidence |= {"toldPrivately": self.private, "exits": self.exits}
        evidence |= {"schedules": self.schedules, "stored": self.stored}
        evidence |= {"subscribedTo": self.subscribed_to, "notifications": self.notifications}
        return {violation.rule for violation in check(evidence)}


def event(status, at):
    return answer("event", "decline", status, at, route="event", person=None)


SPOILT = [
    ("start_lost", lambda r: r.jobs.clear()),
    ("start_lost", lambda r: r.start.update(job="another")),
    ("start_lost", lambda r: r.start.update(job=None, tries=tried(503))),
    ("start_doubled", lambda r: r.jobs.append(r.job | {"id": "job-2"})),
    ("answer_lost", lambda r: r.no.update(tries=tried(None) + tried(200))),
    ("answer_lost", lambda r: r.told["answers"].append(event(202, ANSWERED - 5))),
    ("answer_wrongly_counted", lambda r: r.yes.update(tries=tried(404))),
    ("answer_wrongly_counted", lambda r: r.private.append("yes")),
    ("answer_wrongly_counted", lambda r: r.yes.update(tries=tried(200, DEADLINE + 1))),
    ("answer_wrongly_counted", lambda r: r.yes.update(tries=[])),
    ("answer_wrongly_counted", lambda r: r.history.append(r.history[0])),
    ("answer_wrongly_refused", lambda r: r.no.update(person="bob", tries=tried(404, 10))),
    ("wait_ended_twice", lambda r: r.history.append(entry("wait_timed_out"))),
    ("wait_ended_twice", lambda r: r.history.append(entry("vote_cast", comment="no"))),
    ("wait_ended_twice", lambda r: r.job["waits"].append(r.wait)),
    ("timer_early", lambda r: r.wait.update(outcome="timed_out")),
    ("wrong_branch", lambda r: r.late.update(status="completed")),
    ("wrong_branch", lambda r: r.pay.update(status="skipped")),
    ("wrong_branch", lambda r: r.yes.update(choice="decline")),
    ("step_ended_twice", lambda r: r.history.append(entry("step_failed", "accept"))),
    ("step_ended_twice", lambda r: r.note.update(output={"receipt": 6})),
    ("job_failed", lambda r: r.fail("wait", "delivery_failed")),
    ("job_failed", lambda r: r.fail("accept", "connection_failed")),
    ("cancel_broken", lambda r: r.told["cancels"].append({"tries": tried(200)})),
    ("cancel_broken", lambda r: r.job.update(status="CANCELLED")),
    ("clean_up_not_once", lambda r: r.fail("accept", "outcome_unknown")),
    ("clean_up_not_once", lambda r: r.history.append(entry("clean_up_started"))),
    ("paid_without_approval", lambda r: r.history.clear()),
    ("paid_without_approval", lambda r: r.told.update(flow="quorum")),
    ("paid_twice", lambda r: r.calls.append(r.call | {"receipt": 8})),
    ("call_mismatched", lambda r: r.calls.clear()),
    ("call_mismatched", lambda r: r.calls.append(r.call | {"node": "late", "path": "/ship"})),
    ("unfair_status", lambda r: r.yes["tries"].extend(tried(500))),
    ("job_stranded", lambda r: r.job.update(status="RUNNING")),
    ("job_stranded", lambda r: r.wait.update(alreadyExecuted=False)),
    ("key_not_stable", lambda r: r.calls.append(r.call | {"key": "other", "receipt": None})),
    ("key_not_stable", lambda r: r.calls.append(r.call | {"case": "case2"})),
    ("process_exited", lambda r: r.exits.update(worker=1)),
    ("child_not_once", lambda r: (r.as_child(), r.jobs.append(r.job | {"id": "twin"}))),
    ("child_not_once", lambda r: (r.as_child(), r.jobs.remove(r.job))),
    ("child_result_wrong", lambda r: (r.as_child(), r.job.update(output=None))),
    ("child_result_wrong", lambda r: (r.as_child(), r.fail("accept", "outcome_unknown"))),
    ("child_outlived_parent", lambda r: r.cancel_parent(ANSWERED + 1)),
    ("trigger_lost", lambda r: (r.told.update(flow="triggered"), r.jobs.clear())),
    ("schedule_not_once", lambda r: r.fire(60)),
    ("schedule_not_once", lambda r: r.fire(60, 120, 120)),
    ("schedule_not_once", lambda r: r.fire(60, 120, late=-1)),
    ("count_wrong", lambda r: r.count(1, 1, stored=2)),
    ("count_wrong", lambda r: r.count(1, 2, stored=3)),
    ("claim_not_once", lambda r: r.claim((False, "a"), (False, "b"))),
    ("claim_not_once", lambda r: r.claim((False, "a"), (True, "b"))),
    ("notification_lost", lambda r: r.subscribe().pop()),
    ("notification_false", lambda r: r.subscribe()[1].update(decision="reject")),
    ("notification_false", lambda r: r.subscribe().append(r.notifications[0] | {"id": "new"})),
    ("upgrade_broken", lambda r: r.upgrade(version=2)),
    ("upgrade_broken", lambda r: r.upgrade(version=2, entries=0)),
    ("upgrade_broken", lambda r: r.upgrade(told=0)),
    ("wrong_version_ran", lambda r: r.upgrade(called=2)),
    ("leaver_counted", lambda r: r.told["leavings"].update(ann=tried(200, 10))),
    ("crash_hidden", lambda r: r.call.update(then="crash")),
    ("attempt_repeated", lambda r: (r.call.update(attempt=1), r.calls.append(r.call))),
    ("failed_by_throttling", lambda r: (r.call.update(status=429), r.fail("accept", "http_error"))),
]
SOUND = {
    "as it is": lambda r: None,
    "its 200 was lost": lambda r: r.yes.update(tries=tried(None) + tried(404, 30)),
    "an event came second": lambda r: r.told["answers"].append(event(202, ANSWERED + 5)),
    "the partner said 429": lambda r: r.calls.append(r.call | {"receipt": None}),
    "a cancel came too late": lambda r: r.told["cancels"].append({"tries": tried(409)}),
    "it is a child": lambda r: r.as_child(),
    "its parent was cancelled after it paid": lambda r: r.cancel_parent(ANSWERED + 5),
    "a schedule fired each minute": lambda r: r.fire(60, 120),
    "two Jobs counted": lambda r: r.count(2, 1, stored=2),
    "two Jobs wanted a voucher": lambda r: r.claim((False, "a"), (True, "a")),
    "a notification came twice": lambda r: r.subscribe().append(r.notifications[0]),
    "it was upgraded": lambda r: r.upgrade(),
    "its upgrade was refused": lambda r: r.upgrade(told=0, version=2, entries=0, called=2),
    "ann left as she voted": lambda r: r.told["leavings"].update(ann=tried(200)),
}


@pytest.mark.parametrize(("rule", "spoil"), SPOILT, ids=[rule for rule, _ in SPOILT])
def test_a_rule_fires(rule, spoil):
    refund = Refund()
    spoil(refund)
    assert rule in refund.broken_rules()


def test_every_rule_is_seen_to_fire():
    rules = {rule.__name__ for rule in (*RULES_OF_A_CASE, *RULES_OF_A_JOB, *RULES_OF_THE_RUN)}
    assert rules == {rule for rule, _ in SPOILT}


@pytest.mark.parametrize("story", SOUND)
def test_a_sound_run_breaks_no_rule(story):
    refund = Refund()
    SOUND[story](refund)
    assert refund.broken_rules() == set()


def test_the_checker_needs_only_the_standard_library():
    script = "import sys, chaos.checker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-ESc", script], cwd=ROOT, text=True)
    packages = {name.partition(".")[0] for name in loaded.split()}
    assert packages - sys.stdlib_module_names == {"__main__", "chaos"}


@pytest.mark.parametrize("name", MUTANTS)
def test_a_mutant_still_fits_the_source(name):
    for cut in MUTANTS[name].cuts:
        assert compile(cut.make(ROOT), cut.path, "exec")


def test_every_mutant_has_a_trial():
    assert sorted(name for trial in TRIALS for name in trial.mutants) == sorted(MUTANTS)


def test_a_seed_fixes_the_faults_and_the_jobs():
    faults = draw_faults(1, 120, 140)
    assert faults == draw_faults(1, 120, 140) != draw_faults(2, 120, 140)
    assert (len(faults), sum(fault.seconds > 30 for fault in faults)) == (120, 4)
    assert draw_flows(1, 100) == draw_flows(1, 100) != draw_flows(2, 100)
    assert set(draw_flows(1, len(MIX))) == set(MIX)
