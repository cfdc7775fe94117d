from tests.support.queries import queries

CHILD = """
slug: child
nodes: [{id: note, type: SET, values: {}}]
output: "{{ input.n }}"
"""
PARENT = """
nodes:
  - id: each
    type: FOR_EACH
    items: "{{ input.items }}"
    batchSize: 20
    allowWaits: true
    nodes: [{id: run, type: RUN_WORKFLOW, workflow: child, input: {n: "{{ item }}"}}]
"""


def test_many_children_at_once_take_as_many_queries_as_a_few(world):
    world.save(CHILD)
    parent = world.save(PARENT)

    def count(children):
        run = world.start(parent, {"items": list(range(children))}, work=False)
        ran = queries(world.work)
        assert run.output("run", children - 1)["output"] == children - 1
        return len(ran)

    count(1)  # Fills the caches.
    assert count(3) == count(12)
