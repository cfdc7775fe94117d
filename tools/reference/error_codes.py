"""Finds the error codes in the source, in calls such as `ConflictError("job_finished", …)`."""

import re
from collections import defaultdict
from pathlib import Path

from workflows import errors

_ROOT = Path(__file__).parents[2]
_PACKAGES = ("approvals", "ezflow", "waits", "workflows")
_RAISED = re.compile(r'\b(\w+Error)\(\s*"([a-z_]+)",')


def codes_by_status() -> dict[int, set[str]]:
    found = defaultdict(set)
    for package in _PACKAGES:
        for path in (_ROOT / package).rglob("*.py"):
            for name, code in _RAISED.findall(path.read_text(encoding="utf-8")):
                if error := getattr(errors, name, None):
                    found[error.status].add(code)
    return found
