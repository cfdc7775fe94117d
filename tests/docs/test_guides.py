"""The files that a guide shows are saved under the names in their first lines, and run."""

import os
import re
import subprocess
import sys

import pytest

from tests.docs.pages import ROOT, blocks


@pytest.mark.processes
@pytest.mark.parametrize(
    ("page", "definition", "modules"),
    [("tutorial.md", "expense.yaml", ""), ("reference/extending.md", "visit.yaml", "split,sms")],
)
def test_a_guide_works_as_printed(page, definition, modules, tmp_path):
    for block in blocks(ROOT / "docs" / page):
        if block.file_name:
            (tmp_path / block.file_name).write_text(block.code)
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "EZFLOW_STEP_MODULES": modules}
    # With only its own plugin, as the reader has no pytest-django.
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "ezflow.pytest_plugin"}

    def run(*command):
        options = {"cwd": tmp_path, "env": env, "capture_output": True, "text": True}
        done = subprocess.run([sys.executable, "-m", *command], **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert run("ezflow", "validate", definition) == f"{definition}: ok\n"
    assert re.search(r"= \d passed in", run("pytest"))
