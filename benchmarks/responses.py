"""`?wait=` on Jobs, with the Procfile's processes.

It times a start of three SET nodes that waits for its output, and an approver's page while many
callers wait for their Jobs. Then one event has all those Jobs respond.
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.stack import new_stack
from benchmarks.waiting import PAGE_TARGET_MS, report
from chaos.installation import set_up
from tests.support.processes import wait_until
from tests.support.smtp import SmtpServer

START_TARGET_MS = 20
SETS = {
    "nodes": [
        {"id": "a", "type": "SET", "values": {"n": "{{ input.n | plus: 1 }}"}},
        {"id": "b", "type": "SET", "values": {"n": "{{ context.n | plus: 1 }}"}},
        {"id": "c", "type": "SET", "values": {"n": "{{ context.n | plus: 1 }}"}},
    ],
    "edges": [{"from": "a", "to": "b"}, {"from": "b", "to": "c"}],
    "output": {"n": "{{ context.n }}"},
}
_SIGNAL = {"event": "go", "correlationId": "all"}
HELD = {
    "nodes": [
        {"id": "hold", "type": "WAIT_FOR_EVENT", "timeout": "PT1H", **_SIGNAL},
        {"id": "say", "type": "RESPOND", "body": "{{ steps.hold.timedOut }}"},
    ],
    "edges": [{"from": "hold", "to": "say"}],
}


def web_cpu_seconds(stack):
    """Add up the time that the web processes' threads have run, which other load doesn't add to."""
    master = stack.processes["web"].pid
    workers = Path(f"/proc/{master}/task/{master}/children").read_text().split()
    threads = (path for pid in workers for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def time_starts(stack, key, count):
    def start():
        began, path = time.monotonic(), "/api/v1/workflows/sets/jobs?wait=5"
        job = stack.request("POST", path, key=key, data={"input": {"n": 0}}).json()
        assert job["output"] == {"n": 3}, job
        return time.monotonic() - began

    for _ in range(30):
        start()
    cpu = web_cpu_seconds(stack)
    high = report("A start of SET nodes, with its output", [start() for _ in range(count)])
    print(
        f"Its CPU time in the web process: {(web_cpu_seconds(stack) - cpu) / count * 1000:.1f} ms"
    )
    return high < START_TARGET_MS


def time_pages(stack, key, smtp, callers):
    def call():
        answer = stack.request("POST", "/api/v1/workflows/held/jobs?wait=30", key=key, timeout=60)
        return answer.json()["response"]

    def open_page():
        time.sleep(0.05)
        began = time.monotonic()
        assert stack.request("GET", link, headers={"Accept": "text/html"}).status == 200
        return time.monotonic() - began

    def all_are_waiting():
        page = stack.request("GET", "/api/v1/jobs?workflow=held&status=WAITING&limit=500", key=key)
        time.sleep(0.2)
        return len(page.json()["results"]) == callers

    stack.request("POST", "/api/v1/asks", key=key, data={"to": "p@example.com", "message": "Go?"})
    link = wait_until(lambda: smtp.messages, "the approver's mail")[0].link_urls[0]
    report("A page, with nobody waiting", [open_page() for _ in range(40)])
    with ThreadPoolExecutor(callers) as threads:
        calls = [threads.submit(call) for _ in range(callers)]
        report("A page, as all of them start at once", [open_page() for _ in range(20)])
        wait_until(all_are_waiting, "every Job waiting")
        high = report(f"A page, with {callers} waiting", [open_page() for _ in range(60)])
        stack.request("POST", "/api/v1/events", key=key, data=_SIGNAL)
        answered = sum(each.result() == {"status": 200, "body": False} for each in calls)
    print(f"Callers who got their response: {answered} of {callers}")
    return high < PAGE_TARGET_MS and answered == callers


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.responses", description=__doc__)
    parser.add_argument("--starts", type=int, default=500)
    parser.add_argument("--callers", type=int, default=200, help="at most 225")
    options = parser.parse_args()
    with SmtpServer() as smtp, new_stack(smtp.url, fsync=False) as stack:
        stack.start()
        key = set_up(stack, {}, {"sets": SETS, "held": HELD})
        met = [
            time_starts(stack, key, options.starts),
            time_pages(stack, key, smtp, options.callers),
        ]
    sys.exit(0 if all(met) else "A target was missed.")


if __name__ == "__main__":
    main()
