"""Starting, stopping and retrying Jobs, and keeping one bad Job from holding up the rest."""

import base64

import pytest
from django.db import OperationalError, transaction

from waits.deadlines import expire_now
from waits.ending import WaitEndedError
from waits.models import CommWaitPool
from workflows.catalog import disable_workflow, drain_workflow, enable_workflow
from workflows.engine.effects.kinds import FailureKind
from workflows.engine.lifecycle.cancel import cancel_job
from workflows.engine.lifecycle.delete import delete_job
from workflows.engine.lifecycle.retry import retry_job
from workflows.engine.lifecycle.start import start_job
from workflows.engine.transaction import JobTransaction
from workflows.errors import ConflictError, EzFlowError
from workflows.models import HistoryEntry, Job, ResumeWorkflowSnapshot, Step
from workflows.queue.work_queue import work_queues

NAP = "nodes: [{id: nap, type: DELAY, duration: PT1H}]"
NAP_AND_PAY = "nodes: [{id: nap, type: DELAY, duration: PT1H}, {id: pay, type: CALL, name: pay}]"
OTHER_KEY = base64.urlsafe_b64encode(b"k" * 32).decode()


def code_of(action, *args, **options):
    with pytest.raises(EzFlowError) as caught:
        action(*args, **options)
    return caught.value.code


def test_a_session_has_one_unfinished_job_in_each_mode(world):
    first = world.start(NAP, session="order-7")
    with pytest.raises(ConflictError, match=str(first.id)):
        world.start(NAP, session="order-7")
    assert world.start(NAP, session="order-7", mode="test").status == "WAITING"
    cancel_job(first.job)
    assert world.start(NAP, session="order-7").status == "WAITING"


def test_a_repeated_key_gets_its_job_even_once_new_ones_are_refused(world):
    first = world.start(NAP, {"n": 1}, idempotency_key="k")
    drain_workflow(first.job.workflow)
    assert world.start(NAP, {"n": 1}, idempotency_key="k").id == first.id
    assert code_of(world.start, NAP, {"n": 2}, idempotency_key="k") == "idempotency_key_reused"


def test_a_start_that_is_rolled_back_leaves_no_job(world):
    world.save(NAP)
    with transaction.atomic():
        start_job(world.workspace, "live", "flow")
        transaction.set_rollback(True)
    assert not Job.objects.exists()


def test_draining_refuses_new_jobs_and_lets_the_others_finish(world):
    run = world.start(NAP)
    drain_workflow(run.job.workflow)
    assert code_of(world.start, NAP) == "workflow_draining"
    world.skip(hours=1)
    assert run.status == "COMPLETED"


def test_disabling_stops_jobs_at_once_and_enabling_revives_none(world):
    workflow = world.save(NAP)
    runs = [world.start(workflow, work=False) for _ in range(120)]
    world.work()
    runs.append(world.start(workflow, work=False))
    disable_workflow(workflow)
    assert code_of(world.start, workflow) == "workflow_disabled"
    enable_workflow(workflow)
    with pytest.raises(WaitEndedError):
        expire_now(CommWaitPool.objects.first())
    fresh = world.start(workflow)
    assert {run.error["code"] for run in runs} == {"workflow_disabled"}
    assert code_of(retry_job, runs[0].job) == "workflow_disabled"
    world.skip(hours=1)
    assert (fresh.status, runs[0].steps) == ("COMPLETED", {"nap": "cancelled"})


def test_a_queued_job_can_be_cancelled_twice_and_a_completed_one_not_at_all(world):
    queued = world.start(NAP, work=False)
    cancel_job(queued.job, actor="ops@example.com")
    cancel_job(queued.job)
    done = world.start(NAP)
    world.skip(hours=1)
    assert queued.steps == {}
    assert [(e["kind"], e["actor"]) for e in queued.history()] == [
        ("job_started", ""),
        ("job_cancelled", "ops@example.com"),
    ]
    assert code_of(cancel_job, done.job) == "job_finished"


def test_a_retry_runs_the_failed_step_and_those_withdrawn_with_it(world, partner):
    partner.script["pay"] = [FailureKind.PERMANENT]
    run = world.start(NAP_AND_PAY, session="order-7")
    rival = world.start(NAP_AND_PAY, session="order-7")
    assert code_of(retry_job, run.job) == "session_taken"
    assert code_of(retry_job, rival.job) == "job_not_failed"
    cancel_job(rival.job)
    retry_job(run.job)
    world.work()
    assert (run.status, run.steps) == ("WAITING", {"nap": "waiting", "pay": "completed"})
    assert (run.error["code"], run.step("pay").error) == ("", None)


def test_deleting_erases_a_finished_job_only(world):
    run = world.start(NAP)
    assert code_of(delete_job, run.job) == "job_unfinished"
    cancel_job(run.job)
    delete_job(run.job)
    for model in (Job, Step, HistoryEntry, CommWaitPool, ResumeWorkflowSnapshot):
        assert not model.objects.exists()


def test_one_corrupt_snapshot_among_100_due_jobs_is_reported_and_99_go_on(world, caplog):
    workflow = world.save(NAP)
    runs = [world.start(workflow, work=False) for _ in range(100)]
    world.work()
    bad, donor = runs[40], ResumeWorkflowSnapshot.objects.get(job=runs[41].id)
    # A sound snapshot, but another Job's.
    ResumeWorkflowSnapshot.objects.filter(job=bad.id).update(sealed_state=donor.sealed_state)
    world.skip(hours=1, minutes=5)
    assert Job.objects.filter(status="COMPLETED").count() == 99
    assert (bad.status, bad.error["code"]) == ("RUNNING", "data_corrupt")
    assert len(bad.history("job_stalled")) == 1
    assert str(bad.id) in caplog.text
    cancel_job(bad.job)
    assert bad.status == "CANCELLED"


def test_jobs_whose_key_is_missing_are_kept_and_go_on_when_it_is_back(world, partner, settings):
    keys = settings.EZFLOW_ENCRYPTION_KEYS
    partner.script["pay"] = [FailureKind.UNSENT]
    waiting = world.start(NAP_AND_PAY)
    queued = world.start(
        'slug: other\nnodes: [{id: a, type: SET, values: {n: "{{ input }}"}}]', 7, work=False
    )
    settings.EZFLOW_ENCRYPTION_KEYS = [OTHER_KEY]
    world.skip(hours=1, work=False)
    world.skip(minutes=2)
    assert queued.error["code"] == "encryption_key_missing"
    assert waiting.steps == {"nap": "waiting", "pay": "running"}
    settings.EZFLOW_ENCRYPTION_KEYS = [OTHER_KEY, *keys]
    world.skip(minutes=2)
    assert (waiting.status, queued.output("a"), queued.error["code"]) == ("COMPLETED", {"n": 7}, "")


@pytest.fixture
def refused_by_the_database(monkeypatch):
    """The ids of Jobs whose end can't be written. A limit or a timeout looks like an outage."""
    job_ids, flush = set(), JobTransaction.flush

    def refusing(tx, **options):
        if any(job.finished_at and job.id in job_ids for job in tx.jobs.values()):
            raise OperationalError("canceling statement due to statement timeout")
        flush(tx, **options)

    monkeypatch.setattr(JobTransaction, "flush", refusing)
    return job_ids


@pytest.mark.parametrize(("disabled", "status"), [(False, "COMPLETED"), (True, "FAILED")])
def test_a_job_that_the_database_refuses_holds_up_no_other(
    world, refused_by_the_database, disabled, status
):
    bad, good = world.start(NAP), world.start(NAP)
    refused_by_the_database.add(bad.id)
    if disabled:
        disable_workflow(bad.job.workflow)
    world.skip(minutes=1 if disabled else 61)
    assert (good.status, bad.error["code"]) == (status, "internal_error")
    refused_by_the_database.clear()
    world.skip(minutes=1)
    assert bad.status == status


def test_a_failing_turn_does_not_undo_the_result_of_a_call(world, partner, monkeypatch):
    run = world.start("nodes: [{id: pay, type: CALL, name: pay}]", work=False)
    work_queues["ezflow.turns"].work()
    with monkeypatch.context() as patch:
        patch.setattr("workflows.engine.turns.advance", lambda *_: 1 / 0)
        world.work()
    assert (run.steps["pay"], run.error["code"]) == ("completed", "internal_error")
    world.skip(minutes=1)
    assert (run.status, len(partner.calls)) == ("COMPLETED", 1)


def test_a_misspelt_slug_gets_the_nearest_of_this_workspaces(world):
    world.save(NAP)
    with pytest.raises(EzFlowError, match='Did you mean "flow"'):
        start_job(world.workspace, "live", "flwo")
