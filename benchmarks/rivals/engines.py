"""Starts DBOS and Restate, from the environment that `make bench` has installed them in."""

import json
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks import load, marks
from benchmarks.engines import Engine, OnPostgres, order_event, order_input
from tests.support.installations import ROOT, clean_environment
from tests.support.processes import Process, free_port

_RESTATE_CONFIG = """
default-num-partitions = 1
disable-telemetry = true
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
bind-port = {node}
log-filter = "warn,restate_ingress_http::server=info,restate_admin::service=info"
[admin]
bind-port = {admin}
[ingress]
bind-port = {ingress}
"""


class Dbos(OnPostgres):
    start_path = "/{}"
    events_path = "/events"
    # A sleep, or a receive, stores its deadline under this name.
    parked_query = "SELECT count(*) FROM dbos.operation_outputs WHERE function_name = 'DBOS.sleep'"
    finished_query = "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'"


class Restate(Engine):
    parked_query, finished_query = "parked", "finished"

    def starts(
        self, workflow: str, orders: Sequence[str], due: float = 0, batch: int = 1
    ) -> list[bytes]:
        posts = [(f"/{workflow}/{o}/run/send", {"input": order_input(o, due)}) for o in orders]
        return load.encode(posts, self.key)

    def events(self, orders: Sequence[str], batch: int = 1) -> list[bytes]:
        return load.encode([(f"/python/{o}/paid/send", order_event(o)) for o in orders], self.key)

    def count(self, query: str) -> int:
        return self.marks.count(query)


def _start(running: ExitStack, command: list[str], log: Path, ready: str, **variables: str) -> None:
    env = clean_environment(**{marks.VARIABLE: os.fspath(log.parent)}, **variables)
    process = Process(command, log, cwd=ROOT, env=env).start()
    running.callback(process.kill)
    process.wait_for_output(ready)


@contextmanager
def dbos_on(database_url: str, used_url: str, venv: Path) -> Iterator[Dbos]:
    """`used_url` is the way by which DBOS itself reaches the database."""
    key, ports = secrets.token_hex(), [free_port(), free_port()]
    with TemporaryDirectory() as directory, ExitStack() as running:
        for port in map(str, ports):
            command = [os.fspath(venv / "bin/uvicorn"), "benchmarks.rivals.dbos_app:app"]
            command += ["--no-access-log", "--port", port]
            settings = {"DATABASE_URL": used_url, "KEY": key, "EXECUTOR": port}
            _start(running, command, Path(directory, f"{port}.log"), "Uvicorn running", **settings)
        engine = Dbos(database_url, ports, key, directory)
        with engine.database:
            yield engine


@contextmanager
def restate_on(venv: Path) -> Iterator[Restate]:
    ports = {name: free_port() for name in ("node", "admin", "ingress", "app")}
    with TemporaryDirectory() as directory, ExitStack() as running:
        config = Path(directory, "restate.toml")
        config.write_text(_RESTATE_CONFIG.format(**ports))
        app = [os.fspath(venv / "bin/granian"), "benchmarks.rivals.restate_app:app"]
        app += ["--interface=asgi", "--http=2", "--no-ws", f"--port={ports['app']}"]
        app += ["--http2-max-concurrent-streams=10000"]
        _start(running, app, Path(directory, "app.log"), "Started worker")
        server = [os.fspath(venv / "package/bin/restate-server"), "--no-logo"]
        server += [f"--config-file={config}", f"--base-dir={directory}"]
        _start(running, server, Path(directory, "server.log"), "Admin API starting")
        deployment = Request(
            f"http://127.0.0.1:{ports['admin']}/deployments",
            json.dumps({"uri": f"http://127.0.0.1:{ports['app']}"}).encode(),
            {"Content-Type": "application/json"},
        )
        build_opener(ProxyHandler({})).open(deployment).close()
        yield Restate([ports["ingress"]], "none", directory)
