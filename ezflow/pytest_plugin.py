"""The `flows` fixture. Until a test asks for it, this imports nothing but pytest."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator, Iterator
from contextlib import nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ezflow.testing.flows import Flows

_KIT: pytest.StashKey[Flows] = pytest.StashKey()


def pytest_itemcollected(item: pytest.Item) -> None:
    # pytest-django makes a test database only if, at collection, some test says it needs one.
    wanted = "_ezflow_django" in getattr(item, "fixturenames", ())
    in_project = wanted and item.config.pluginmanager.hasplugin("django") and _has_project()
    if in_project and not item.get_closest_marker("django_db"):
        item.add_marker("django_db")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call" and report.failed and _KIT in item.stash:
        report.sections.append(("Where the Jobs stand", item.stash[_KIT].describe()))
    return report


def _has_project() -> bool:
    conf = sys.modules.get("django.conf")
    return bool(os.environ.get("DJANGO_SETTINGS_MODULE") or (conf and conf.settings.configured))


@pytest.fixture(scope="session")
def _ezflow_django(pytestconfig: pytest.Config) -> bool:
    """Whether the Django is the user's own. If they have none, this sets one up."""
    if not find_spec("time_machine"):
        pytest.fail("`flows` needs: pip install 'ezflow-engine[test]'", pytrace=False)
    if not _has_project():
        from ezflow.testing.standalone import set_up_django

        set_up_django()
        return False
    if not pytestconfig.pluginmanager.hasplugin("django"):
        pytest.fail("In a Django project, `flows` needs pytest-django.", pytrace=False)
    return True


@pytest.fixture
def flows(request: pytest.FixtureRequest, _ezflow_django: bool) -> Iterator[Flows]:
    """Runs workflows with no servers: start, skip time, read what was sent, answer it."""
    from ezflow.testing.flows import running_flows
    from ezflow.testing.standalone import fresh_database

    if _ezflow_django:
        request.getfixturevalue("db")
    with (
        nullcontext() if _ezflow_django else fresh_database(),
        running_flows([request.path.parent, request.config.rootpath]) as kit,
    ):
        request.node.stash[_KIT] = kit
        yield kit
