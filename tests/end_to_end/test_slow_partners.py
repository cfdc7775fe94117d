from tests.end_to_end.calls import set_up, start
from tests.support.http import HttpServer, hang

HANGING = """
slug: hanging
nodes: [{id: call, type: HTTP, url: "PARTNER/slow", timeout: PT10M}]
"""
BYSTANDER = """
slug: bystander
nodes: [{id: nap, type: DELAY, duration: PT0.2S}, {id: call, type: HTTP, url: "PARTNER/quick"}]
edges: [{from: nap, to: call}]
"""


def test_twenty_calls_that_hang_hold_up_no_timer_turn_or_other_call(embedded):
    embedded.env["EZFLOW_ALLOWED_NETWORKS"] = "127.0.0.1/32"
    with HttpServer() as partner:
        partner.script(*[hang] * 20)
        key = set_up(
            embedded.start(), *(d.replace("PARTNER", partner.url) for d in (HANGING, BYSTANDER))
        )
        stuck = [start(embedded, key, "hanging") for _ in range(20)]
        partner.wait_for(20)

        embedded.wait_for_job(start(embedded, key, "bystander"), "COMPLETED", key=key)

        running = embedded.request("GET", "/api/v1/jobs?status=RUNNING", key=key).json()["results"]
        assert {job["id"] for job in running} == set(stuck)
