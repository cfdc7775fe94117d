import json
import os
import subprocess
import sys

import pytest

from tests.fuzz.limits import ACCEPTED, LIMITS


@pytest.mark.processes
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_each_limit_accepts_its_value_and_names_itself_past_it_in_little_memory(pytestconfig):
    child = subprocess.run(
        [sys.executable, "-m", "tests.fuzz.limits"],
        cwd=pytestconfig.rootpath,
        env={k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"},
        capture_output=True,
        text=True,
    )
    assert child.returncode == 0, child.stdout + child.stderr
    outcomes = dict(map(json.loads, child.stdout.splitlines()))
    for name, (words, *_) in LIMITS.items():
        at_the_limit, *refusals = outcomes[name]
        assert at_the_limit == ACCEPTED, name
        assert all(words in refusal for refusal in refusals), (name, refusals)
