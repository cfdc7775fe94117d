import pytest

from tests.support.api import Api
from workflows.workspaces.tenants import create_workspace


@pytest.fixture
def acme(db):
    return create_workspace("acme")


@pytest.fixture
def api(acme):
    return Api(acme)


@pytest.fixture
def test_mode(acme):
    return Api(acme, "test")


@pytest.fixture
def rival(db):
    return Api(create_workspace("rival"))
