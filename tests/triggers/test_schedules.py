from collections import Counter

import pytest

from ezflow.operations.retention import prune_for_a_while
from tests.support.queries import queries
from tests.triggers.conftest import SLOW, flow, skips, started
from workflows import catalog
from workflows.catalog.schedules import FIRINGS, SCHEDULES
from workflows.engine import StartGroup
from workflows.models import Firing, Job
from workflows.queue.work_queue import work_queues
from workflows.workspaces.tenants import set_budget

HOURLY = {"cron": "0 * * * *"}


def test_a_live_job_starts_at_each_instant_and_knows_which(world):
    nightly = {"cron": "30 2 * * *", "input": {"day": "{{ job.scheduledAt | date: '%d' }}", "n": 1}}
    world.save(flow(nightly, timezone="Europe/Berlin"))
    world.skip(days=2)

    assert started() == ["05 01:30", "06 01:30"]
    job = Job.objects.order_by("scheduled_at").first()
    shown = world.api.get(f"jobs/{job.id}").json()
    assert (shown["mode"], shown["input"]) == ("live", {"day": "05", "n": 1})
    assert shown["steps"][0]["output"] == {"planned": "2027-01-05T01:30:00.000Z"}
    assert shown["scheduledAt"] == shown["createdAt"] == "2027-01-05T01:30:00.000Z"


@pytest.mark.parametrize(
    ("catch_up", "expected", "missed"),
    [
        ("latest", ["06 08:00"], 5),
        ("none", [], 6),
        ("all", ["05 16:00", "06 00:00", "06 08:00"], 3),
    ],
)
def test_after_an_outage_catch_up_reaches_back_a_day(world, catch_up, expected, missed):
    world.save(flow({"cron": "0 */8 * * *", "catchUp": catch_up}))
    world.skip(days=2, work=False)
    world.work()
    assert (started(), skips(world)) == (expected, [("missed", missed)])


def test_a_long_outage_of_an_every_minute_schedule_is_one_record(world):
    world.save(flow({"cron": "* * * * *"}))
    world.skip(days=10, work=False)
    world.work()
    latest, missed = world.api.all("workflows/flow/firings")
    assert (latest["status"], latest["at"]) == ("started", "2027-01-14T09:00:00.000Z")
    assert (missed["at"][8:16], missed["lastAt"][8:16]) == ("04T09:01", "14T08:59")
    assert missed["count"] == 14_399


def test_overlap_skips_while_a_job_of_that_schedule_is_unfinished(world):
    workflow = world.save(flow(HOURLY | {"overlap": "skip"}, nodes=SLOW))
    by_hand = world.start(workflow)
    world.skip(hours=4)
    Job.objects.filter(id=by_hand.id).delete()
    assert (started(), skips(world)) == (["04 10:00", "04 13:00"], [("overlap", 2)])


def test_catching_up_on_all_still_avoids_an_overlap(world):
    world.save(flow(HOURLY | {"overlap": "skip", "catchUp": "all"}, nodes=SLOW))
    world.skip(hours=3, work=False)
    world.work()
    assert (started(), skips(world)) == (["04 10:00"], [("overlap", 2)])


def test_a_deploy_neither_loses_nor_repeats_an_instant(world):
    world.save(flow(HOURLY))
    world.skip(hours=1, work=False)
    world.save(flow(HOURLY | {"input": {"version": 2}}))
    world.work()
    world.save(flow(HOURLY, description="Third"))
    world.work()
    assert (started(), skips(world)) == (["04 10:00"], [])
    assert Job.objects.get().start["input"] == {"version": 2}


def test_editing_fills_nothing_and_removing_ends_it(world):
    world.save(flow(HOURLY))
    world.skip(minutes=100, work=False)
    world.save(flow({"cron": "30 * * * *"}))
    world.skip(hours=1)
    world.save(flow())
    world.skip(hours=5)
    assert (started(), skips(world)) == (["04 11:30"], [("trigger_changed", 1)])


@pytest.mark.parametrize("workers_are_up", [True, False])
@pytest.mark.parametrize(
    ("stop", "reason"),
    [(catalog.disable_workflow, "disabled"), (catalog.drain_workflow, "draining")],
)
def test_enabling_fills_nothing(world, stop, reason, workers_are_up):
    workflow = world.save(flow({"cron": "*/20 * * * *", "catchUp": "all"}))
    stop(workflow)
    assert world.api.all("schedules")[0]["next"] == []
    world.skip(minutes=190, work=workers_are_up)
    catalog.enable_workflow(workflow)
    world.skip(minutes=10)
    assert (started(), skips(world)) == (["04 12:20"], [(f"workflow_{reason}", 9)])


def test_starts_over_the_budget_wait_and_leave_callers_theirs(world):
    world.save(flow(*[HOURLY] * 12))
    set_budget(world.workspace, 1)
    world.skip(hours=1)
    assert (len(started()), skips(world)) == (10, [("postponed", 1)] * 2)
    assert world.api.post("workflows/flow/jobs", {}).status_code == 201
    world.skip(minutes=1)
    assert (Job.objects.filter(scheduled_at__isnull=False).count(), skips(world)) == (12, [])


def test_a_start_that_breaks_inside_ezflow_is_tried_again_and_holds_up_no_other(world, monkeypatch):
    world.save(flow(HOURLY))
    world.save(flow(HOURLY, slug="other"))
    store = StartGroup.store

    def break_after_inserting(group):
        store(group)
        assert not Job.objects.filter(workflow__slug="flow").exists()

    with monkeypatch.context() as patch:
        patch.setattr(StartGroup, "store", break_after_inserting)
        world.skip(hours=1)
    assert (started(), skips(world)) == (["04 10:00"], [("postponed", 1)])
    world.skip(minutes=1)
    assert (started(), skips(world)) == (["04 10:00"] * 2, [])


def test_a_firing_that_an_outage_leaves_pending_still_obeys_catch_up(world):
    world.save(flow({"cron": "0 10 4 1 *"}))
    world.skip(hours=1, work=False)
    work_queues["ezflow.schedules"].work()
    world.skip(days=2, work=False)
    world.work()
    assert (started(), skips(world)) == ([], [("missed", 1)])


def test_records_are_pruned_with_jobs(world, settings):
    workflow = world.save(flow(HOURLY))
    world.skip(hours=3, work=False)
    world.work()
    world.save(flow())
    prune_for_a_while(0, Counter())
    assert workflow.firings.count() == 2
    world.skip(days=settings.EZFLOW_KEEP_JOBS_DAYS + 1)
    prune_for_a_while(0, Counter())
    assert not Firing.objects.exists()


def test_schedules_that_are_due_together_cost_no_query_each(world):
    def queries_to_start_all():
        world.skip(hours=1, work=False)
        work_queues[SCHEDULES].work()
        return len(queries(work_queues[FIRINGS].work))

    pair = [HOURLY, HOURLY | {"overlap": "skip"}]
    world.save(flow(*pair))
    for_two = queries_to_start_all()
    for slug in "abc":
        world.save(flow(*pair * 3, slug=slug))
    world.work()
    world.skip(hours=1)

    assert queries_to_start_all() <= for_two
    assert Counter(started()) == {"04 10:00": 2, "04 11:00": 20, "04 12:00": 20}
