import pytest

from workflows.workspaces.tenants import create_workspace


@pytest.fixture
def acme(db):
    return create_workspace("acme")


@pytest.fixture
def rival(db):
    return create_workspace("rival")
