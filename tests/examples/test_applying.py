from io import StringIO

from django.core.management import call_command

from ezflow.management.commands.demo import examples
from workflows.models import Workflow


def test_all_examples_apply_together_though_a_clean_up_comes_last(flows):
    paths, output = sorted(map(str, examples()), key=lambda path: "clean-up" in path), StringIO()

    call_command("apply", *paths, stdout=output)

    assert Workflow.objects.count() == len(paths)
    # The workspace is new, so it lacks their connections and people.
    warnings = [line for line in output.getvalue().splitlines() if "warning" in line]
    assert [line for line in warnings if "would fail in a live Job" not in line] == []
