import pytest
from django.apps import apps

from tests.project.conftest import ezflow  # noqa: F401
from tests.support.mail import links_in, mails

# It leaves a row in most of the tables that a Job has.
ORDER = """
slug: order
nodes:
  - id: mail
    type: SEND_EMAIL
    connection: mail
    to: "{{ input.email }}"
    subject: Your order
    text: Thank you.
  - id: paid
    type: WAIT_FOR_EVENT
    event: paid
    correlationId: "{{ job.id }}"
    timeout: P1D
    onTimeout: fail
  - {id: ask, type: WAIT_FOR_APPROVAL, approvers: [ops@example.com], timeout: P2D, onTimeout: fail}
  - {id: ship, type: SET, values: {to: "{{ input.email }}"}}
edges:
  - {from: mail, to: paid}
  - {from: paid, to: ask}
  - {from: ask, to: ship, label: approved}
"""
LATER = """
slug: later
nodes:
  - {id: nap, type: DELAY, duration: P100D}
  - {id: wait, type: WAIT_FOR_EVENT, timeout: P5Y, onTimeout: fail, %s}
edges: [{from: nap, to: wait}]
"""
QUICK = "slug: quick\nnodes: [{id: a, type: SET, values: {done: true}}]"


def post_event(world, event, key, **fields):
    assert (
        world.api.post("events", {"event": event, "correlationId": key, **fields}).status_code
        == 202
    )
    world.work()


def approve(world):
    assert links_in(mails("ops@example.com")[-1])[0].press(comment="Fine").status_code == 200
    world.work()


def row_counts():
    return {model.__name__: model._base_manager.count() for model in apps.get_models()}


@pytest.fixture
def order(world):
    """Starts an order, and takes it as far as its approval."""
    world.api.put("connections/mail", {"kind": "mailbox"})
    workflow = world.save(ORDER)

    def start(email="ann@customer.example"):
        run = world.start(workflow, {"email": email})
        post_event(world, "paid", str(run.id))
        return run

    return start
