from datetime import UTC, datetime

import pytest

from waits.models import CommWaitPool
from workflows.definition.checks import DefinitionError

DELAYED = """
timezone: Europe/Berlin
nodes:
  - {id: nap, type: DELAY, duration: "{{ input.when }}"}
  - {id: after, type: SET, values: {woke: "{{ steps.nap.wakeAt }}"}}
edges: [{from: nap, to: after}]
"""


def test_a_delay_ends_at_its_time_and_not_before(world):
    run = world.start(DELAYED, {"when": "P2D"})
    world.skip(days=2, microseconds=-1)
    assert run.status == "WAITING"
    world.skip(microseconds=1)
    assert run.status == "COMPLETED"
    assert run.output("after") == {"woke": "2027-01-06T09:00:00.000Z"}


def test_a_timestamp_is_read_in_the_workflows_zone(world):
    world.start(DELAYED, {"when": "2027-07-01 12:00:00"})
    assert CommWaitPool.objects.get().expires_at == datetime(2027, 7, 1, 10, tzinfo=UTC)


def test_a_past_timestamp_is_due_at_once(world):
    assert world.start(DELAYED, {"when": "2020-01-01T00:00:00Z"}).status == "COMPLETED"


@pytest.mark.parametrize(
    "when", ["P11Y", "2040-01-01 00:00:00", "2027-02-30 09:00:00", "soon", "PT"]
)
def test_an_impossible_or_absurd_time_fails_the_step_and_is_quoted(world, when):
    run = world.start(DELAYED, {"when": when})
    assert run.status == "FAILED"
    assert when in run.error["message"]
    assert not CommWaitPool.objects.exists()


def test_a_literal_past_the_limit_is_refused_on_saving(world):
    with pytest.raises(DefinitionError, match="10 years"):
        world.save("nodes: [{id: nap, type: DELAY, duration: P11Y}]")


def test_a_delay_has_no_timeout_edge(world):
    with pytest.raises(DefinitionError, match="timeout"):
        world.save(DELAYED.replace("to: after}", "to: after, label: timeout}"))
