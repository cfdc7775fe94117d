import pytest
from django.db.models import F

from tests.db.conftest import columns
from workflows.db.statements import InIds, NotInIds, Param, Statement
from workflows.models import Job, Step

STEPS = Step.objects.order_by("position")

SHAPES = {
    "whole rows": STEPS,
    "deferred": STEPS.defer("sealed_input", "labels"),
    "only": STEPS.only("index"),
    "annotated": STEPS.annotate(epoch=F("job__workflow__epoch"), began=F("job__created_at")),
    "locking": STEPS.select_for_update(of=("self",), skip_locked=True),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_objects_are_those_of_the_orm(steps, shape):
    ours, theirs = Statement(SHAPES[shape]).objects(), list(SHAPES[shape].all())
    assert len(ours) == 4
    assert list(map(columns, ours)) == list(map(columns, theirs))
    assert {(row._state.adding, row._state.db) for row in ours} == {(False, "default")}


def test_a_deferred_column_and_a_relation_load_on_demand(steps, job):
    [step] = Statement(STEPS.only("job_id"), limit=1).objects()
    assert (step.labels, step.job) == (steps[0].labels, job)


def test_related_objects_come_in_the_same_query(steps, django_assert_num_queries):
    rows = STEPS.select_related("job__workflow", "job__clean_up")
    theirs = rows.first()
    with django_assert_num_queries(1):
        [ours] = Statement(rows, limit=1).objects()
        assert columns(ours.job) == columns(theirs.job)
        assert columns(ours.job.workflow) == columns(theirs.job.workflow)
        assert not hasattr(ours.job, "clean_up")


def test_one_row_is_read_and_updated_by_an_expression(steps):
    one, step = Statement(STEPS.filter(id=Param("id"))), steps[0]
    for more in (10, 200):
        assert one.update({"position": F("position") + more, "node_id": "moved"}, id=step.id) == 1
    assert (one.get(id=step.id).position, one.first(id=step.id).node_id) == (
        step.position + 210,
        "moved",
    )
    assert one.first(id=step.job_id) is None
    with pytest.raises(Step.DoesNotExist):
        one.get(id=step.job_id)


def test_values_are_those_of_the_orm(steps):
    rows = STEPS.values_list("started_at", "job__mode", "id", "index", "labels", "pending")
    assert list(map(tuple, Statement(rows).values())) == list(rows)


@pytest.mark.parametrize("column", ["id", "position", "started_at", "node_id", "pending"])
def test_each_run_takes_its_own_parameter(steps, column):
    statement = Statement(STEPS.filter(**{column: Param("value")}))
    for step in steps:
        value = getattr(step, column)
        assert statement.objects(value=value) == list(STEPS.filter(**{column: value})) != []


def test_lists_of_ids_may_have_any_length(steps):
    among, others = (Statement(STEPS.filter(each("id", "ids"))) for each in (InIds, NotInIds))
    for count in (1, 0, 3, 1):
        ids = [step.id for step in steps[:count]]
        assert (among.objects(ids=ids), others.objects(ids=ids)) == (steps[:count], steps[count:])


def test_integer_ids_work_too(job):
    statement = Statement(Job.objects.filter(InIds("workspace_id", "ids")))
    assert statement.objects(ids=[0, job.workspace_id]) == [job]
    assert statement.objects(ids=[0]) == []


def test_an_update_changes_and_counts_only_the_rows_that_match(steps):
    pending = Statement(Step.objects.filter(InIds("id", "ids"))).narrowed(pending=True)
    now = steps[0].started_at
    assert pending.update({"finished_at": now}, ids=[steps[0].id, steps[1].id]) == 1
    assert list(STEPS.filter(finished_at=now)) == steps[:1]


def test_a_delete_removes_only_the_rows_that_match(steps):
    Statement(Step.objects.filter(InIds("id", "ids"))).delete(ids=[steps[0].id, steps[1].id])
    assert list(STEPS.all()) == steps[2:]
