import pytest


def approval(**fields):
    node = {"id": "ask", "type": "SLACK_APPROVAL", "connection": "slack", "channel": "#approvals"}
    return node | {"message": "Deploy {{ input.what }}?", "timeoutMinutes": 60} | fields


def flow(labels=("approved", "rejected"), beside=(), more_edges=(), **fields):
    """Each label leads to a node of that name."""
    after = [{"id": label, "type": "SET", "values": {}} for label in labels]
    edges = [{"from": "ask", "to": label, "label": label} for label in labels]
    nodes = [approval(**fields), *after, *beside]
    return {"slug": "flow", "nodes": nodes, "edges": [*edges, *more_edges]}


def followed(run):
    return {node for node, status in run.steps.items() if status == "completed"} - {"ask"}


@pytest.fixture
def ask(world, slack):
    def ask(*shape, what="v7", mode="live", work=True, **fields):
        return world.start(flow(*shape, **fields), {"what": what}, mode=mode, work=work)

    return ask


@pytest.fixture
def click(world, slack):
    """A click, and the work that follows it."""

    def click(*arguments, **options):
        response = slack.click(*arguments, **options)
        assert response.status_code == 200, response.content
        world.work()

    return click
