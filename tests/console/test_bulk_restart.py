import pytest

from benchmarks.bulk_actions import measure
from benchmarks.engines import ezflow_on


@pytest.mark.slow
@pytest.mark.processes
def test_a_bulk_action_survives_kill_9_in_the_middle_of_a_batch(postgres_server):
    # More than a batch, a page, and the number of Jobs that can be ticked.
    with ezflow_on(postgres_server) as engine:
        each_was_cancelled_once, _ = measure(engine, 600)
    assert each_was_cancelled_once
