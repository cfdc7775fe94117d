from decimal import Decimal
from unittest import mock

import pytest
from django.contrib.auth.models import Group

import ezflow
from tests.docs.pages import ROOT, section
from tests.support.mail import mails
from workflows.definition.steps import registered
from workflows.errors import InvalidError

WORKFLOW, PYTHON = section(ROOT / "README.md", "An approval in a Django app")


@pytest.fixture
def shop(world, settings):
    """The names that the README's Python defines, with a bank that notes its calls."""
    settings.ROOT_URLCONF = "tests.approvals.host_urls"
    names = {"__name__": "shop.steps", "bank": mock.Mock()}
    with mock.patch.dict(registered, clear=True):
        exec(PYTHON.code, names)
        yield names


def test_the_readme_pays_a_small_refund_at_once_and_a_large_one_after_a_yes(world, shop):
    finance = Group.objects.create(name="finance")
    kim, boss = (finance.user_set.create(username=n, email=f"{n}@host.test") for n in ("k", "b"))
    world.save(WORKFLOW.code)
    for total in ("60.50", "10000.00"):
        order = Group.objects.create(name=total)
        order.total = Decimal(total)
        shop["request_refund"](mock.Mock(user=kim), order)
    world.work()

    def paid():
        return [call.args[1] for call in shop["bank"].refund.call_args_list]

    assert paid() == [Decimal("60.50")]
    assert (len(mails(boss.email)), list(ezflow.pending(kim))) == (1, [])
    [approval] = ezflow.pending(boss)
    ezflow.decide(approval.id, boss, "approve")
    world.work()
    assert paid() == [Decimal("60.50"), Decimal("10000.00")]


def test_the_readmes_workflow_is_refused_without_its_label(world, shop):
    with pytest.raises(InvalidError, match="rejection"):
        world.save(WORKFLOW.code.replace(", label: approved", ""))
