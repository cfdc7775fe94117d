"""Databases that are migrated once and then copied, since migrating takes seconds."""

import hashlib
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path

import django
import psycopg
import pytest
from django.apps import apps
from django.core.files import locks

from ezflow.conf.datadir import DataDir, new_keys
from tests.support.installations import ROOT, clean_environment, run_ezflow
from tests.support.servers import PostgresServer
from workflows.models import Installation
from workflows.models.pauses import ANY_DATABASE

POSTGRES_TEMPLATE = "migrated"
_INSTALLATION = Installation._meta.db_table


def _fill_once(parent, name, fill):
    with (parent / f"{name}.lock").open("ab") as lock:
        locks.lock(lock, locks.LOCK_EX)
        if not (parent / name).exists():
            fill(draft := Path(tempfile.mkdtemp(dir=parent)))
            draft.rename(parent / name)
    return parent / name


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives `get(name, fill)`, which returns a directory that `fill` fills once in a run."""
    base = tmp_path_factory.getbasetemp()
    # Each xdist worker has its own directory, inside that of the run.
    return partial(_fill_once, base.parent if "PYTEST_XDIST_WORKER" in os.environ else base)


@pytest.fixture(scope="session")
def kept_between_runs():
    """Like `made_once`, but a directory lasts until a migration, Django or `program` changes."""
    migrations = [sorted(Path(app.path).glob("migrations/*.py")) for app in apps.get_app_configs()]
    sources = b"".join(path.read_bytes() for path in chain([Path(__file__)], *migrations))

    def get(name, fill, program):
        parent = ROOT / "build" / "test-databases" / f"{name}-django-{django.__version__}"
        parent.mkdir(parents=True, exist_ok=True)

        def replace_older(draft):
            for older in set(filter(Path.is_dir, parent.iterdir())) - {draft}:
                shutil.rmtree(older)
            fill(draft)

        digest = hashlib.sha256(sources + str(program).encode()).hexdigest()
        return _fill_once(parent, digest[:16], replace_older)

    return get


def _migrate(directory, **variables):
    result = run_ezflow("migrate", cwd=directory, env=clean_environment(**variables))
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="session")
def sqlite_template(kept_between_runs):
    """A data directory after `ezflow migrate`, for `copy_data_directory`."""
    return kept_between_runs(
        "sqlite", lambda path: _migrate(path, EZFLOW_DATA_DIR=str(path)), sqlite3.sqlite_version
    )


def copy_data_directory(source, target, identity=None):
    """Copies an embedded installation. Unlike a user's copy, this one doesn't start paused."""
    data = DataDir(shutil.copytree(source, target))
    with closing(sqlite3.connect(data.database)) as database, database:
        identity = identity or str(data.database.stat().st_ino)
        database.execute(f"UPDATE {_INSTALLATION} SET identity = ?", [identity])
    return data


def fill_cluster(directory):
    """Leaves PostgreSQL's files in `data`, with a migrated database whose copies aren't paused."""
    required = new_keys() | {"EZFLOW_BASE_URL": "http://127.0.0.1", "EMAIL_URL": "smtp://127.0.0.1"}
    with PostgresServer() as server:
        with psycopg.connect(server.url(), autocommit=True) as operator:
            operator.execute(f"CREATE DATABASE {POSTGRES_TEMPLATE}")
        _migrate(directory, DATABASE_URL=server.url(POSTGRES_TEMPLATE), **required)
        with psycopg.connect(server.url(POSTGRES_TEMPLATE)) as database:
            database.execute(f"UPDATE {_INSTALLATION} SET identity = %s", [ANY_DATABASE])
        server.stop()
        shutil.copytree(server.directory / "data", directory / "data")
