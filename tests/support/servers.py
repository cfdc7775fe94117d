"""Throwaway PostgreSQL, PgBouncer and Redis servers on loopback ports. Usable outside pytest."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import redis

from tests.support.processes import Process, find_program, free_port


class Server:
    """Runs for the length of a `with` block. `stop` and `start` keep its port and its files."""

    def __enter__(self):
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="ezflow-server-"))
        try:
            self.process = self._prepare()
            self.start()
        except BaseException:
            shutil.rmtree(self.directory)
            raise
        return self

    def __exit__(self, *exception):
        self.process.send_signal(signal.SIGCONT)
        self.stop()
        shutil.rmtree(self.directory)

    def start(self):
        self.process.start().wait_for_output(self.ready_line)

    def stop(self):
        self.process.stop(self.stop_signal)

    def _unprivileged(self):
        """Return the options of a process that refuses to run as root."""
        options = {"cwd": self.directory, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.directory, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        return options


def postgres_programs():
    initdb = find_program(
        "initdb",
        also_in=sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
        install="apt install postgresql, or brew install postgresql",
    )
    return Path(initdb).resolve().parent


class PostgresServer(Server):
    ready_line = "database system is ready to accept connections"
    stop_signal = signal.SIGINT

    def __init__(self, fsync=False, max_connections=300, copy_of=None):
        """`copy_of` is the data directory of a server that has stopped."""
        self.fsync, self.max_connections, self.copy_of = fsync, max_connections, copy_of

    def _prepare(self):
        programs, options = postgres_programs(), self._unprivileged()
        if self.copy_of:
            self._copy_cluster(options)
        else:
            self._create_cluster(programs, options)
        command = [
            programs / "postgres",
            *("-D", "data", "-h", "127.0.0.1", "-p", str(self.port)),
            "--unix_socket_directories=",
            f"--max_connections={self.max_connections}",
            f"--fsync={'on' if self.fsync else 'off'}",
            # In tests, statistics on near-empty tables would make query plans a matter of timing.
            f"--autovacuum={'on' if self.fsync else 'off'}",
        ]
        return Process(command, self.directory / "postgres.log", **options)

    def _create_cluster(self, programs, options):
        command = [programs / "initdb", "data", "--username=postgres", "--auth=trust"]
        command += ["--encoding=UTF8", "--no-sync"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)

    def _copy_cluster(self, options):
        data = shutil.copytree(self.copy_of, self.directory / "data")
        for path in (data, *data.rglob("*")):
            os.chown(path, options.get("user", -1), options.get("group", -1))

    def url(self, database="postgres"):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def create_database(self, template=None):
        """Make a database, which is empty unless `template` names another, and return its URL."""
        name = f"ezflow_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template or 'DEFAULT'}")
        return self.url(name)


class PgBouncer(Server):
    """In transaction mode, and otherwise with its default settings."""

    ready_line = "process up"
    stop_signal = signal.SIGKILL

    def __init__(self, postgres):
        self.postgres = postgres

    def _prepare(self):
        program = find_program(
            "pgbouncer",
            also_in=["/usr/sbin"],
            install="apt install pgbouncer, or brew install pgbouncer",
        )
        (self.directory / "users.txt").write_text('"postgres" ""\n')
        (self.directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users.txt\npool_mode = transaction\n"
        )
        log_path = self.directory / "pgbouncer.log"
        return Process([program, "pgbouncer.ini"], log_path, **self._unprivileged())

    def url(self, direct_url):
        return direct_url.replace(f":{self.postgres.port}/", f":{self.port}/")


class RedisServer(Server):
    """It saves nothing, so it comes back from a stop empty."""

    ready_line = "Ready to accept connections"
    stop_signal = signal.SIGKILL

    def _prepare(self):
        program = find_program(
            "redis-server", install="apt install redis-server, or brew install redis"
        )
        self.url = f"redis://127.0.0.1:{self.port}/0"
        command = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        return Process(command, self.directory / "redis.log", cwd=self.directory)

    def client(self):
        return redis.Redis.from_url(self.url)

    def flush(self):
        with self.client() as client:
            client.flushall()
