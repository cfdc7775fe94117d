from unittest import mock

import pytest

from workflows.definition.steps import registered


@pytest.fixture(autouse=True)
def no_steps_but_the_tests_own():
    with mock.patch.dict(registered, clear=True):
        yield
