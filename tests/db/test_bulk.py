from contextlib import suppress

import pytest
from django.db import IntegrityError, connection, transaction

from tests.db.conftest import columns
from workflows.db.bulk import insert_rows, update_rows, writing
from workflows.models import HistoryEntry, Step


def stored():
    return [columns(row) for row in Step.objects.order_by("position")]


@pytest.mark.parametrize("count", [1, 501])
def test_an_insert_stores_what_bulk_create_does(new_step, count):
    rows = [new_step(position) for position in range(count)]
    insert_rows(rows)
    assert {(row._state.adding, row._state.db) for row in rows} == {(False, "default")}
    ours = stored()
    Step.objects.all().delete()
    Step.objects.bulk_create(rows)
    assert (len(ours), ours) == (count, stored())


@pytest.mark.parametrize("count", [1, 3])
def test_an_update_stores_what_the_orm_does(steps, count):
    values = {
        "index": (),
        "labels": ["ü", 2],
        "sealed_input": None,
        "sealed_output": b"\x00\xff",
        "finished_at": steps[0].started_at,
        "pending": False,
    }
    before, ids = stored(), [step.id for step in steps[:count]]
    update_rows(Step, [{"id": id, **values} for id in ids])
    ours = stored()
    Step.objects.filter(id__in=ids).update(**values)
    assert ours == stored() != before
    assert ours[count:] == before[count:]


@pytest.mark.parametrize(
    ("option", "status"), [({"or_skip": True}, "waiting"), ({"or_update": ["status"]}, "failed")]
)
def test_a_row_that_exists_is_skipped_or_partly_updated(steps, new_step, option, status):
    with writing() as writer:
        writer.insert([new_step(8, id=steps[0].id, status="failed"), new_step(9)], **option)
    first = Step.objects.get(id=steps[0].id)
    assert (first.position, first.status, Step.objects.count()) == (0, status, 5)


def test_a_write_sees_the_earlier_ones_to_its_table(new_step):
    step = new_step(0)
    with writing() as writer:
        writer.insert([step])
        writer.update(Step, [{"id": step.id, "status": "failed"}])
    assert Step.objects.get().status == "failed"


def test_postgresql_writes_several_tables_in_one_query(new_step, job, django_assert_num_queries):
    queries = 1 if connection.vendor == "postgresql" else 2
    with django_assert_num_queries(queries), writing() as writer:
        writer.insert([new_step(0)])
        writer.insert([HistoryEntry(job_id=job.id, at=job.created_at, kind="noted")])
    assert (job.steps.count(), job.history.get().kind) == (1, "noted")


def test_an_atomic_write_that_fails_leaves_nothing_and_the_transaction_goes_on(steps, job):
    def write():
        with writing(atomic=True) as writer:
            writer.insert([HistoryEntry(job_id=job.id, at=job.created_at, kind="noted")])
            writer.insert(steps[:1])

    with pytest.raises(IntegrityError):
        write()
    assert not job.history.exists()


def test_a_query_sees_the_writes_that_were_not_yet_sent(steps, new_step):
    with writing() as writer:
        writer.insert([new_step(8)])
        writer.update(Step, [{"id": steps[0].id, "status": "failed"}])
        writer.delete(Step, [steps[1].id])
        seen = dict(Step.objects.values_list("position", "status"))
    assert (seen[0], 1 in seen, 8 in seen) == ("failed", False, True)


@pytest.mark.postgres
def test_a_failed_write_is_not_lost_when_a_querys_error_is_caught(steps):
    def write():
        with writing() as writer:
            writer.update(Step, [{"id": steps[0].id, "labels": [object()]}])
            with suppress(ValueError):
                Step.objects.count()

    with pytest.raises(ValueError, match="serialize"):
        write()


def test_writes_to_one_row_keep_their_order(steps):
    with writing() as writer:
        writer.update(Step, [{"id": steps[0].id, "status": "failed"}])
        writer.delete(Step, [steps[0].id])
        writer.insert(steps[:1])
        writer.update(Step, [{"id": steps[0].id, "status": "completed"}])
    assert Step.objects.get(id=steps[0].id).status == "completed"


def test_a_savepoint_takes_back_only_the_writes_made_inside_it(new_step):
    with writing() as writer:
        writer.insert([new_step(0)])
        with transaction.atomic():
            writer.insert([new_step(1)])
            transaction.set_rollback(True)
        writer.insert([new_step(2)])
    assert sorted(Step.objects.values_list("position", flat=True)) == [0, 2]
