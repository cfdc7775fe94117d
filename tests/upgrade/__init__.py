import pytest

pytest.register_assert_rewrite("tests.upgrade.since_0_2")
