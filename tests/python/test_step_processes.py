"""Python steps under a worker's dispatcher, in real step processes."""

import os
import runpy
import signal
import sys
from contextlib import ExitStack
from uuid import uuid4

import psutil
import pytest
from django.db import connection

import ezflow
from tests.python.test_steps import calling
from tests.support.installations import clean_environment
from tests.support.processes import Process, wait_until
from workflows.engine.effects import dispatcher
from workflows.engine.effects.steps import pool as step_pool
from workflows.engine.turns import take_turns
from workflows.workspaces.models import Workspace

pytestmark = pytest.mark.usefixtures("transactional_db")

STEPS = "tests.python.process_steps"
SECRET = "4111-1111"
UNDO = {"slug": "undo", "nodes": [{"id": "note", "type": "SET", "values": {"a": 1}}]}


@pytest.fixture(autouse=True)
def steps(no_steps_but_the_tests_own):
    runpy.run_module(STEPS, run_name=STEPS)


def dispatch():
    take_turns()
    dispatcher.Dispatcher().run_until_idle()
    take_turns()


@pytest.fixture
def run(world):
    def run(step, args=None, **fields):
        job = world.start(calling(step, args=args or {}, **fields), work=False)
        dispatch()
        return job

    return run


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_step_has_its_context_and_the_orm_at_a_lower_priority(run):
    job = run("describe", {"amount": "1.10"})

    assert job.output("call") == {
        "amount": "2.20",
        "context": [str(job.id), 1, True, True],
        "status": "RUNNING",
        "niceness": min(os.nice(0) + 10, 19),
        "coreLimit": 0,
    }
    assert run("is_connected").output("call") is False


def test_a_process_is_reused_and_one_killed_while_idle_costs_no_attempt(run):
    first, second = (run("pid").output("call") for _ in range(2))
    assert first == second != os.getpid()

    os.kill(first, signal.SIGKILL)
    wait_until(lambda: has_ended(first))

    assert run("pid").output("call") not in (None, first)


@pytest.mark.parametrize(
    ("how", "code", "message"),
    [
        ("segfault", "outcome_unknown", "died (SIGSEGV)"),
        ("_exit", "outcome_unknown", "died (exit status 3)"),
        ("exit", "outcome_unknown", "exited with SystemExit"),
        ("raise", "step_error", f"ValueError: {SECRET} (python/process_steps.py, line"),
        ("refuse", "card_declined", SECRET),
    ],
)
def test_a_failure_says_how_the_step_ended_and_logs_no_data(run, caplog, how, code, message):
    job = run("end", {"how": how, "secret": SECRET})

    assert job.error["code"] == code
    assert message in job.error["message"]
    assert SECRET not in caplog.text


def test_a_crash_is_logged_with_its_step_and_retried_if_that_is_safe(run, world, caplog):
    job = run("end", {"how": "segfault"}, retry={"attempts": 2})

    assert f"Step end of Job {job.id} was running when its process died (SIGSEGV)" in caplog.text
    world.skip(seconds=10)
    assert job.output("call") == "done"


def test_a_step_can_ask_to_be_retried_later(run, world):
    job = run("end", {"how": "later"})

    world.skip(seconds=500)
    assert job.status == "RUNNING"
    world.skip(seconds=500)
    assert job.output("call") == "done"


@pytest.mark.parametrize("how", ["sigterm", "pool"])
def test_sigterm_ends_the_processes_that_a_step_starts_but_not_the_step(run, how):
    assert run("end", {"how": how}, timeout="PT20S").output("call") == "done"


def test_the_limit_kills_a_step_and_its_programs_but_not_its_neighbour(world, run, tmp_path):
    args = {"folder": str(tmp_path)}
    neighbour = world.start(calling("outlast", args=args) | {"slug": "other"}, work=False)

    job = run("hold_the_gil", args, timeout="PT1S")

    step, program, _ = (tmp_path / "pids").read_text().split()
    assert job.error["code"] == "outcome_unknown"
    assert "was stopped at its limit of 1 s" in job.error["message"]
    assert has_ended(step)
    wait_until(lambda: has_ended(program))
    assert neighbour.output("call") == "done"


def test_an_async_step_is_cancelled_at_its_limit_and_cleans_up(run, tmp_path):
    job = run("sleep", {"folder": str(tmp_path)}, timeout="PT0.2S")

    assert "was stopped at its limit" in job.error["message"]
    assert (tmp_path / "cleaned").exists()


def test_dozens_of_slow_steps_run_side_by_side(world, tmp_path):
    flow = world.save(calling("meet", args={"folder": str(tmp_path), "count": 24}, timeout="PT20S"))
    jobs = [world.start(flow, work=False) for _ in range(24)]

    dispatch()

    assert {job.status for job in jobs} == {"COMPLETED"}


def test_a_process_that_leaks_is_replaced_after_its_step_has_succeeded(run, caplog):
    first, second, third = (run("leak").output("call") for _ in range(3))

    assert first == second != third
    assert "Step leak of Job" in caplog.text
    wait_until(lambda: has_ended(first))


def test_a_transaction_left_open_is_rolled_back_and_reaches_no_later_step(run):
    pid = run("leave_a_transaction_open").output("call")

    assert not Workspace.objects.filter(name="never committed").exists()
    assert run("pid").output("call") != pid


@pytest.mark.postgres
def test_a_query_waits_while_the_database_has_no_connection_free(run):
    assert run("connect_to_a_full_database").output("call") == [1, []]


@pytest.fixture
def role():
    """A database role that may have 16 connections."""
    name = f"limited_{uuid4().hex}"
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE ROLE {name} LOGIN CONNECTION LIMIT 16")
        yield name
    with connection.cursor() as cursor:
        cursor.execute(f"DROP ROLE {name}")


@pytest.mark.postgres
@pytest.mark.parametrize(("in_use", "at_once"), [(0, 4), (12, 2)])
def test_a_burst_of_steps_leaves_connections_for_others(world, tmp_path, role, in_use, at_once):
    args = {"folder": str(tmp_path), "role": role, "meet": at_once}
    flow = world.save(calling("hold_a_connection", args=args))
    jobs = [world.start(flow, work=False) for _ in range(4)]

    with ExitStack() as others:
        for _ in range(in_use):
            parameters = connection.get_connection_params() | {"user": role}
            others.enter_context(connection.Database.connect(**parameters))
        dispatch()

    assert max(job.output("call") for job in jobs) == at_once


def test_a_step_that_no_process_can_import_says_so(run):
    ezflow.step(name="local")(lambda ctx: 1)

    assert "top level of a module" in run("local").error["message"]


def test_a_step_is_tried_again_if_no_process_could_start(run, world, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(step_pool, "_pool_of", {os.getpid(): step_pool.StepPool()}.get)
        patch.setattr(sys, "executable", "false")
        job = run("pid")

    assert job.status == "RUNNING"
    world.skip(seconds=60)
    assert job.status == "COMPLETED"


def test_the_clean_up_of_a_cancelled_job_is_told_of_a_step_that_crashed(world):
    world.save(UNDO)
    job = world.start(calling("cancel_and_crash") | {"onAbort": "undo"}, work=False)
    dispatch()
    world.skip(seconds=2)

    error = job.job.clean_up.run.start["input"]["error"]
    assert (error["code"], error["inDoubt"]) == ("cancelled", ["call"])


def test_a_clean_up_is_told_of_a_stopped_attempt_whose_retry_was_still_to_come(world, tmp_path):
    world.save(UNDO)
    fields = {"args": {"folder": str(tmp_path)}, "timeout": "PT0.05S", "retry": {"attempts": 5}}
    job = world.start(calling("hold_the_gil", **fields) | {"onAbort": "undo"}, work=False)
    dispatch()

    ezflow.cancel(job.id)
    world.work()

    assert job.job.clean_up.run.start["input"]["error"]["inDoubt"] == ["call"]


WORKER = f"""
import logging, django
django.setup()
logging.basicConfig(filename="celery.log", format="%(name)s %(message)s")  # As Celery would.
import {STEPS}
from workflows.engine.effects.steps.pool import step_pool

names = "idempotency_key attempt job_id mode workspace session node_id index"
call = dict(module="", timeout=60, context=dict.fromkeys(names.split(), ""))
step_pool().call(call | dict(step="log", args=dict()), 60)
step_pool().call(call | dict(step="hold_the_gil", args=dict(folder=".")), 60)
"""


def test_steps_write_to_their_workers_log_and_die_with_it(tmp_path):
    (tmp_path / "host.py").write_text("from ezflow.settings import *\nLOGGING = {}\n")
    env = clean_environment(DJANGO_SETTINGS_MODULE="host", EZFLOW_DATA_DIR=str(tmp_path))
    worker = Process([sys.executable, "-c", WORKER], tmp_path / "log", cwd=tmp_path, env=env)
    try:
        worker.start().wait_until((tmp_path / "pids").exists, "the step's start")
    finally:
        worker.kill()

    wait_until(lambda: all(map(has_ended, (tmp_path / "pids").read_text().split())))
    assert (tmp_path / "celery.log").read_text() == "shop Paid 7.\n"


FORKING_WORKER = f"""
import django, ezflow
django.setup()
import {STEPS}
from workflows.engine.effects import fork_step_server
from workflows.engine.effects.steps.pool import step_pool

names = "idempotency_key attempt job_id mode workspace session node_id index"
call = dict(module="", timeout=60, context=dict.fromkeys(names.split(), ""))

@ezflow.step(name="greet")
def greet(ctx):
    print("Hello from a fork", end="")

fork_step_server()
step_pool().call(call | dict(step="greet", args=dict()), 60)
step_pool().call(call | dict(step="hold_the_gil", args=dict(folder=".")), 60)
"""


def test_a_forked_step_server_has_its_workers_steps_and_dies_with_it(tmp_path):
    env = clean_environment(DJANGO_SETTINGS_MODULE="ezflow.settings")
    command = [sys.executable, "-c", FORKING_WORKER]
    worker = Process(command, tmp_path / "log", cwd=tmp_path, env=env)
    try:
        worker.start().wait_until((tmp_path / "pids").exists, "the step's start")
    finally:
        worker.kill()

    wait_until(lambda: all(map(has_ended, (tmp_path / "pids").read_text().split())))
    # A fresh interpreter couldn't have imported a script's step.
    assert worker.log == "Hello from a fork"
