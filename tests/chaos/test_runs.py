"""Real processes under faults, briefly. `make chaos` is the long run."""

import pytest

from chaos.checker import check
from chaos.faults import Fault
from chaos.installation import Infrastructure
from chaos.redis_outage import HARMS, answer_without_redis, prepare
from chaos.report import figures, verdict
from chaos.run import Plan, run
from tests.support.fixtures import skipping_if_missing

pytestmark = pytest.mark.slow

# No effects worker is killed: waiting out its 30 s leases is left to the long run.
FAULTS = [
    Fault(0.3, "smtp", "drop", 0.7),
    Fault(0.5, "worker", "kill -9", 0.2),
    Fault(0.8, "effects", "freeze", 1),
    Fault(1, "partner", "drop", 1),
    Fault(1.1, "worker.2", "cut and reset", 0.5),
    Fault(1.2, "redis", "empty", 0),
    Fault(1.5, "beat", "kill -9", 0.2),
    Fault(2, "worker.2", "freeze", 1),
    Fault(2.5, "redis", "kill -9", 1),
    Fault(3, "postgres", "crash", 0.2),
    Fault(3.5, "partner", 429, 0.5),
    Fault(4, "web", "kill -9", 0.1),
]
# By their own clocks, these would end waits early and take over live leases.
SKEWS = {"worker.2": 60, "effects.2": 60}
INFRASTRUCTURE = Infrastructure(pgbouncer=True, max_connections=20, skews=SKEWS)


@pytest.mark.processes
def test_jobs_of_every_kind_keep_every_rule_under_faults(tmp_path):
    plan = Plan(seed=1, jobs=120, seconds=4.3, faults=FAULTS, infrastructure=INFRASTRUCTURE)
    with skipping_if_missing():
        evidence = run(plan, keep=tmp_path)
    print(figures(evidence))
    violations = check(evidence)
    assert not violations, verdict(violations)
    assert (len(evidence["cases"]), len(evidence["faults"])) == (120, len(FAULTS))


def test_answers_are_accepted_without_redis_and_their_jobs_go_on_once_it_is_back(
    stack, smtp_server
):
    key = prepare(stack.start())
    for harm in HARMS:
        outage = answer_without_redis(stack, smtp_server, key, harm, jobs=2, length=1)
        assert outage.statuses == [200, 200, 202, 202]
