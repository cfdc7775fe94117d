import io
import json

import pytest
from django.core.management import call_command


@pytest.fixture
def ezflow(db):
    """Runs a command in this process, and returns what it printed: parsed, given --json."""

    def run(*arguments):
        output = io.StringIO()
        call_command(*map(str, arguments), stdout=output)
        return json.loads(output.getvalue()) if "--json" in arguments else output.getvalue()

    return run
