"""An answer takes its Job's next turn in its own commit, where that can't harm it."""

import pytest
from django.db import OperationalError, connection, connections, transaction

import ezflow
from approvals.models import Vote
from tests.approvals.asking import ANN, approval, approve_link, wait_id
from tests.support.queries import queries
from workflows.engine import turns
from workflows.queue.work_queue import work_queues
from workflows.workspaces.models import Member

pytestmark = pytest.mark.usefixtures("transactional_db")

# Neither counts BEGIN and COMMIT. A browser's form adds three, which make it act once.
QUERIES = {
    "mail": {"postgresql": 13, "sqlite": 14},
    "answer and turn": {"postgresql": 13, "sqlite": 19},
}


def test_an_answer_and_its_turn_take_few_queries(world):
    Member.objects.create(workspace=world.workspace, email=ANN)
    run = world.start(approval([ANN]), work=False)
    work_queues["ezflow.turns"].work()
    ran = {"mail": queries(work_queues["ezflow.effects"].work)}
    ran["answer and turn"] = queries(approve_link(ANN).post)
    assert (run.status, run.steps["pay"]) == ("COMPLETED", "completed")
    assert {stage: len(each) for stage, each in ran.items()} == {
        stage: counts[connection.vendor] for stage, counts in QUERIES.items()
    }


def test_a_failing_turn_neither_undoes_nor_refuses_the_answer(world, monkeypatch):
    run = world.start(approval([ANN]))
    with monkeypatch.context() as patch:
        patch.setattr(turns, "advance", lambda *_: connection.cursor().execute("No SQL"))
        assert approve_link(ANN).post().json() == {"accepted": True}
    assert (run.status, run.steps["ask"], Vote.objects.count()) == ("RUNNING", "completed", 1)
    world.work()
    assert (run.status, len(run.history("vote_cast"))) == ("COMPLETED", 1)


def test_no_turn_runs_in_a_callers_transaction_or_just_before_the_deadline(world):
    flow = world.save(approval([ANN]))
    in_transaction, hurried = world.start(flow), world.start(flow)
    with transaction.atomic():
        ezflow.decide(wait_id(in_transaction), ANN, "approve")
    assert in_transaction.status == "RUNNING"
    world.skip(hours=24, seconds=-30)
    ezflow.decide(wait_id(hurried), ANN, "approve")
    assert hurried.status == "RUNNING"
    world.work()
    assert hurried.steps["pay"] == in_transaction.steps["pay"] == "completed"


@pytest.mark.postgres
def test_an_answer_whose_commit_went_unconfirmed_is_not_called_refused(world):
    run, database = world.start(approval([ANN])), connections["default"]

    def commit_and_lose_the_connection():
        del database.commit
        database.commit()
        database.connection.close()
        raise OperationalError("server closed the connection unexpectedly")

    database.commit = commit_and_lose_the_connection
    with pytest.raises(OperationalError):
        ezflow.decide(wait_id(run), ANN, "approve")
    assert run.status == "COMPLETED"
