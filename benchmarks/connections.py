"""The Procfile's processes under load, on servers that allow 20 connections each.

Every Job makes an HTTP call, runs a Python step, and mails an approval that is then answered.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg

from chaos.installation import set_up
from tests.support.http import HttpServer
from tests.support.installations import Stack
from tests.support.processes import wait_until
from tests.support.servers import PostgresServer, RedisServer
from tests.support.smtp import SmtpServer

LIMIT = 20
CLIENTS = 16
_CONNECTIONS = """SELECT count(*) FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"""
_STATUSES = "SELECT status, count(*) FROM ezflow_workflows_job GROUP BY status"


def definition(partner_url):
    ask = {"approvers": ["ann@example.com"], "message": "Pay?", "timeout": "PT1H"}
    return {
        "nodes": [
            {"id": "call", "type": "HTTP", "url": partner_url},
            {"id": "step", "type": "PYTHON", "step": "example.list_grants", "args": {"count": 1}},
            {"id": "ask", "type": "WAIT_FOR_APPROVAL", **ask},
        ],
        "edges": [{"from": "call", "to": "step"}, {"from": "step", "to": "ask"}],
    }


def drive(stack, key, smtp, jobs):
    """Start and approve the Jobs, and count the answers by their status."""

    def start(_):
        return stack.request("POST", "/api/v1/workflows/pay/jobs", key=key, data={}).status

    def approve(number):
        wait_until(lambda: len(smtp.messages) > number, "an approval's mail", timeout=300)
        return stack.request("POST", smtp.messages[number].link_urls[0]).status

    with ThreadPoolExecutor(CLIENTS) as clients:
        statuses = Counter(clients.map(start, range(jobs)))
        return statuses + Counter(clients.map(approve, range(statuses[201])))


def measure(stack, smtp, partner, jobs):
    """Print the figures, and return whether every target was met."""
    key = set_up(stack, {}, {"pay": definition(partner.url)})
    database_peak = redis_peak = 0
    with (
        psycopg.connect(stack.database_url, autocommit=True) as database,
        stack.redis.client() as redis,
        ThreadPoolExecutor(1) as driver,
    ):
        redis.config_set("maxclients", LIMIT + 1)
        load, deadline = driver.submit(drive, stack, key, smtp, jobs), time.monotonic() + 600
        ended = {}
        while not load.done() or ({"QUEUED", "RUNNING", "WAITING"} & ended.keys()):
            if time.monotonic() > deadline or (load.done() and load.exception()):
                break
            time.sleep(0.05)
            ended = dict(database.execute(_STATUSES).fetchall())
            database_peak = max(database_peak, database.execute(_CONNECTIONS).fetchone()[0])
            redis_peak = max(redis_peak, len(redis.client_list()) - 1)
        redis_refused = redis.info("stats")["rejected_connections"]
    answers, database_refused = load.result(), stack.postgres.process.log.count("too many clients")
    print(f"PostgreSQL: at most {database_peak} connections, {database_refused} refused")
    print(f"Redis: at most {redis_peak} connections, {redis_refused} refused")
    print(f"Answers: {dict(answers)}\nJobs: {ended}")
    is_whole = answers == {201: jobs, 200: jobs} and ended == {"COMPLETED": jobs}
    return is_whole and not database_refused and not redis_refused


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.connections", description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    jobs = parser.parse_args().jobs
    variables = {
        "EZFLOW_ALLOWED_NETWORKS": "127.0.0.1/32",
        "EZFLOW_STEP_MODULES": "ezflow.example_steps",
    }
    with (
        tempfile.TemporaryDirectory(prefix="ezflow-benchmark-") as directory,
        # Each server allows one more, for the connection that counts the others.
        PostgresServer(max_connections=LIMIT + 1) as postgres,
        RedisServer() as redis,
        SmtpServer() as smtp,
        HttpServer() as partner,
        Stack(directory, postgres, redis, smtp.url, **variables) as stack,
    ):
        met = measure(stack.start(), smtp, partner, jobs)
    sys.exit(0 if met else "A connection was refused, or a Job did not complete.")


if __name__ == "__main__":
    main()
