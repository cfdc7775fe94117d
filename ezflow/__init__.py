"""EzFlow from Python. Importing this needs no configured Django, and imports none of it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ezflow.client import (
        ask,
        cancel,
        decide,
        emit,
        get_ask,
        get_file,
        get_job,
        jobs,
        pending,
        start,
        start_many,
    )
    from ezflow.results import Approval, Ask, Job, Results
    from workflows.definition.notifications import Notification, on
    from workflows.definition.steps import PermanentError, RetryableError, StepContext, step
    from workflows.errors import EzFlowError
    from workflows.files.file import File

__all__ = [
    "APPS",
    "BEAT_SCHEDULE",
    "TASK_ROUTES",
    "Approval",
    "Ask",
    "EzFlowError",
    "File",
    "Job",
    "Notification",
    "PermanentError",
    "Results",
    "RetryableError",
    "StepContext",
    "ask",
    "cancel",
    "decide",
    "emit",
    "get_ask",
    "get_file",
    "get_job",
    "jobs",
    "on",
    "pending",
    "start",
    "start_many",
    "step",
]

# For the settings of a host project.
APPS = ["ezflow", "approvals", "waits", "workflows", "workflows.workspaces"]
# None expires: a worker judges that by its own clock, and one that ran fast would drop them all.
BEAT_SCHEDULE: dict[str, Any] = {
    "ezflow.sweep": {"task": "ezflow.sweep", "schedule": 1.0},
    "ezflow.prune": {"task": "ezflow.prune", "schedule": 3600.0},
}
TASK_ROUTES = {
    "ezflow.effects": {"queue": "ezflow.effects"},
    "ezflow.slack_sockets": {"queue": "ezflow.effects"},
}

# No submodule may have one of these names: importing it would replace the function.
_MODULES = {
    "ezflow.client": (
        "ask",
        "cancel",
        "decide",
        "emit",
        "get_ask",
        "get_file",
        "get_job",
        "jobs",
        "pending",
        "start",
        "start_many",
    ),
    "ezflow.results": ("Approval", "Ask", "Job", "Results"),
    "workflows.definition.notifications": ("Notification", "on"),
    "workflows.definition.steps": ("PermanentError", "RetryableError", "StepContext", "step"),
    "workflows.errors": ("EzFlowError",),
    "workflows.files.file": ("File",),
}

if not TYPE_CHECKING:  # A type checker would let any misspelt name pass.

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'ezflow' has no attribute {name!r}")
