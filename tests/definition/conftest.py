import pytest

from tests.definition.kinds import KINDS
from workflows.definition import registry


@pytest.fixture(autouse=True)
def extra_kinds(monkeypatch):
    """Registered for one test at a time, so that they stay out of the published schema."""
    for name, kind in KINDS.items():
        monkeypatch.setitem(registry._kinds, name, kind)
