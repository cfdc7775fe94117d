import gc

import pytest
from django.conf import settings
from django.db import connection

import ezflow.server.celery  # noqa: F401 (so that tasks are published to memory)
from ezflow.operations import erasure, retention
from workflows.engine import turns
from workflows.models.pauses import ANY_DATABASE
from workflows.workspaces import budget

pytest.register_assert_rewrite("tests.channels.contract", "tests.support.templates")

# One line for each module of fixtures.
pytest_plugins = [
    "ezflow.pytest_plugin",
    "tests.support.calls",
    "tests.support.dns",
    "tests.support.fixtures",
    "tests.support.http",
    "tests.support.notifications",
    "tests.support.ordering",
    "tests.support.slack",
    "tests.support.templates",
    "tests.support.whatsapp",
    "tests.support.world",
]

REAL_PROCESS_FIXTURES = {"stack", "blank_stack", "blank_embedded", "browser"}
DATABASE_FIXTURES = {"db", "transactional_db", "live_server"}
# These test EzFlow's own rules, which depend little on the version of Python or Django.
NOT_CORE = {
    *("chaos", "children", "combinations", "docs", "examples", "fuzz", "negative_outcomes"),
    *("slack", "test_against_a_model.py", "test_any_order.py"),
}
# These test how Django and a database fit together, so CI runs them on every pairing.
NOT_PORTABLE = {"db", "queue", "upgrade"}


def pytest_configure():
    # Collecting tests and migrating make many objects that last, and little garbage.
    gc.set_threshold(50_000)


def pytest_collection_finish():
    """Keeps the garbage collector from going through every module and test again and again."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if REAL_PROCESS_FIXTURES.intersection(item.fixturenames):
            item.add_marker("processes")
        if "browser" in item.fixturenames:
            item.add_marker("slow")
        if DATABASE_FIXTURES & {*item.fixturenames} or item.get_closest_marker("django_db"):
            item.add_marker("database")
        place = {*item.nodeid.partition("::")[0].split("/")}
        markers = {marker.name for marker in item.iter_markers()}
        if not (place & NOT_CORE or "processes" in markers):
            item.add_marker("core")
            # One with a `skipif` may run on a single database.
            if "database" in markers and not (place & NOT_PORTABLE or "skipif" in markers):
                item.add_marker("portable")
    if connection.vendor != "postgresql":
        # `make test` runs these in a second pass.
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("postgres")])
        items[:] = [item for item in items if not item.get_closest_marker("postgres")]


@pytest.fixture(autouse=True)
def unspent_budgets():
    """Spending is counted by a workspace's id and creation time, which tests have alike."""
    budget._cached_counter.cache_clear()


@pytest.fixture(autouse=True)
def no_time_slices(monkeypatch):
    """Batches end after so much real time, which would tie a result to the machine's load."""
    for module, name in (
        (turns, "_MAX_SECONDS_PER_JOB"),
        (turns, "_MAX_SECONDS_PER_BATCH"),
        (erasure, "SECONDS_PER_CALL"),
        (retention, "SECONDS_PER_CALL"),
    ):
        monkeypatch.setattr(module, name, 600)


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request, tmp_path_factory):
    """Starts from a copy of a migrated database. Each xdist worker has its own."""
    # Not at the top: pytest must be the first to import a module of fixtures.
    from tests.support.templates import POSTGRES_TEMPLATE, copy_data_directory

    database = settings.DATABASES["default"]
    if connection.vendor == "postgresql":
        database["PORT"] = request.getfixturevalue("postgres_server").port
        database["TEST"]["TEMPLATE"] = POSTGRES_TEMPLATE
    else:
        template = request.getfixturevalue("sqlite_template")
        copy = copy_data_directory(template, tmp_path_factory.mktemp("db") / "copy", ANY_DATABASE)
        database["TEST"]["NAME"] = str(copy.database)


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Otherwise Django would delete that copy, and migrate anew."""
    return True
