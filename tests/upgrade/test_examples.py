"""The examples of each released version still save, as people copied them."""

from io import StringIO
from pathlib import Path

import pytest
from django.core.management import call_command

import ezflow.example_steps  # noqa: F401
from workflows.models import Workflow


@pytest.mark.parametrize("folder", sorted((Path(__file__).parent / "examples").iterdir()))
def test_released_examples_save_unchanged(flows, folder):
    paths, output = sorted(map(str, folder.glob("*.yaml"))), StringIO()

    call_command("apply", *paths, stdout=output)

    assert Workflow.objects.count() == len(paths) > 0
    # The workspace is new, so it lacks their connections and people.
    warnings = [line for line in output.getvalue().splitlines() if "warning" in line]
    assert [line for line in warnings if "would fail in a live Job" not in line] == []
