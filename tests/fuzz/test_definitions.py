"""The examples, changed at random, through saving, starting and their first turns."""

import json

import pytest

import ezflow.example_steps  # noqa: F401
from ezflow.management.commands.demo import examples
from ezflow.testing.connections import connect, connections_named
from tests.fuzz.mutations import SCALE, mutated, trying
from workflows.catalog import save_workflow
from workflows.definition.loader import load_document

# What any of the examples reads.
INPUT = {
    **dict.fromkeys(("email", "requester", "signer", "user"), "kim@example.com"),
    **dict.fromkeys(("contract", "customer", "name", "reason", "role", "system"), "Acme"),
    "amount": 7200,
    "code": "SPRING-7",
    "receipt": "r1",
    "year": 2027,
    "count": 2,
    "number": 1042,
    "for": "P30D",
    "phone": "+12025550142",
}


@pytest.fixture
def documents(world):
    """The examples, saved as they are, with the connections that they name."""
    documents = []
    for path in sorted(examples(), key=lambda path: "clean-up" not in path.name):
        definition = save_workflow(world.workspace, path.read_text()).version.definition
        for named in connections_named(definition):
            connect(world.workspace, *named, None)
        documents.append(load_document(path.read_text()).data)
    return documents


def input_for(document):
    """A workflow that declares its inputs refuses any others."""
    names = [field["name"] for field in document.get("inputs", ())]
    return {name: INPUT.get(name, "Acme") for name in names or INPUT}


def test_a_changed_definition_is_refused_or_runs(world, documents, random, work):
    started = 0
    for _ in range(150 * SCALE):
        valid = random.choice(documents)
        document, path = mutated(valid, random), f"workflows/{valid['slug']}"
        with trying(document):
            saved = world.api.put(path, json.dumps(document))
            assert saved.status_code in (200, 400, 413, 422)
            if saved.status_code == 200:
                response = world.api.post(f"{path}/jobs", {"input": input_for(valid)})
                started += response.status_code == 201
                work()
    assert started > 10


def test_a_changed_input_is_refused_or_runs(world, documents, random, work):
    # Without `inputs`, any value reaches the templates.
    for document in documents[::2]:
        if "startForm" not in document and document.pop("inputs", None):
            save_workflow(world.workspace, json.dumps(document))
    started = 0
    for _ in range(40 * SCALE):
        document = random.choice(documents)
        slug, input = document["slug"], mutated(input_for(document), random)
        with trying((slug, input)):
            response = world.api.post(f"workflows/{slug}/jobs", {"input": input})
            assert response.status_code < 500
            started += response.status_code == 201
            work()
    assert started > 10
