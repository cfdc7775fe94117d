"""The installation under test, on servers of its own."""

import signal
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from benchmarks.distance import Relay
from chaos.disk import SmallDisk
from chaos.faults import PROCESSES
from tests.support.installations import ROOT, Stack
from tests.support.processes import skewed_clock
from tests.support.servers import PgBouncer, PostgresServer, RedisServer


@dataclass(frozen=True)
class Infrastructure:
    pgbouncer: bool = False
    max_connections: int = 300
    # How many seconds these processes' clocks are ahead, by their names.
    skews: dict[str, int] = field(default_factory=dict)
    # The processes that each reach the database through a relay, which can be cut.
    relayed: frozenset[str] = frozenset()
    # If this is given, the tables are on a disk of that size, which can be made full.
    disk_bytes: int | None = None


def interruptible():
    """Unwind the run on the first Ctrl-C, hang-up or kill, and ignore any later one."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def unwind(number, frame):
        for each in numbers:
            signal.signal(each, signal.SIG_IGN)
        sys.exit(128 + number)

    for number in numbers:
        signal.signal(number, unwind)


@contextmanager
def installation(email_url, source=ROOT, keep=None, infrastructure=None, **variables):
    """Start every process. If `keep` is a directory, their logs are left there."""
    setup = infrastructure or Infrastructure()
    env_of = {name: skewed_clock(ahead, source) for name, ahead in setup.skews.items()}
    with ExitStack() as held:
        hold = held.enter_context
        directory = hold(tempfile.TemporaryDirectory(prefix="ezflow-chaos-"))
        postgres = hold(PostgresServer(fsync=True, max_connections=setup.max_connections))
        disk = hold(SmallDisk(postgres, setup.disk_bytes)) if setup.disk_bytes else None
        pooler = hold(PgBouncer(postgres)) if setup.pgbouncer else None
        relays = {name: hold(Relay((pooler or postgres).port)) for name in setup.relayed}
        redis = hold(RedisServer())
        variables |= {"PYTHONPATH": str(source), "EZFLOW_ALLOWED_NETWORKS": "127.0.0.1/32"}
        # A worker that loses Redis dumps the messages it holds to a temporary file.
        variables["TMPDIR"] = directory
        stack = hold(Stack(keep or directory, postgres, redis, email_url, **variables))
        if disk:
            disk.take(stack.database_url)
        if pooler:
            stack.env["DATABASE_URL"] = stack.database_url = pooler.url(stack.database_url)
        for name, relay in relays.items():
            env_of.setdefault(name, {})["DATABASE_URL"] = relay.url(stack.database_url)
        stack.env_of, stack.pooler, stack.relays, stack.disk = env_of, pooler, relays, disk
        yield stack.start(*PROCESSES)


def set_up(stack, connections, flows):
    """Create a workspace with these connections and workflows, and return a live key."""
    key = stack.cli_json("workspace", "create", "default", "--budget", 1_000_000)["liveKey"]
    stack.cli("workspace", "trust-domain", "default", "example.com")
    for path, data in connections.items():
        put(stack, key, f"connections/{path}", data)
    for slug, flow in flows.items():
        put_workflow(stack, key, slug, flow)
    return key


def put_workflow(stack, key, slug, flow):
    put(stack, key, f"workflows/{slug}", {"slug": slug, **flow})


def put(stack, key, path, data):
    return checked(stack.request("PUT", f"/api/v1/{path}", key=key, data=data))


def checked(reply):
    if reply.status >= 300:
        raise RuntimeError(f"EzFlow answered {reply.status}: {reply.text}")
    return reply.json()
