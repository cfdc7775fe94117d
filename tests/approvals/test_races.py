from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest
from django.db import connection

from tests.approvals.asking import BOSS, CAT, approval, approve_link, wait_id
from tests.approvals.test_approval import ANN, BOB
from tests.support.inbox import SignedIn


@pytest.mark.postgres
def test_votes_by_two_routes_and_a_reassignment_race_to_one_quorum(world, transactional_db):
    inboxes = [SignedIn(world.workspace, address) for address in (ANN, BOB, CAT)]
    for _ in range(3):
        run = world.start(approval(quorum=2))
        wait = wait_id(run)
        moves = [
            partial(world.api.post, f"waits/{wait}/reassign", {"from": CAT, "to": BOSS}),
            *(approve_link(address).press for address in (ANN, BOB, CAT)),
            *(partial(inbox.decide, wait) for inbox in inboxes),
        ]
        with ThreadPoolExecutor(len(moves)) as pool:
            reassigned, *votes = pool.map(partial(status_of, Barrier(len(moves))), moves)
        world.work()
        voters = {vote["respondent"] for vote in run.output("ask")["decisions"]}
        assert (votes.count(200), len(voters)) == (2, 2)
        assert {reassigned, *votes} <= {200, 404, 409}
        assert not (reassigned == 200 and CAT in voters)


def status_of(start, move):
    start.wait(timeout=30)
    try:
        return move().status_code
    finally:
        connection.close()
