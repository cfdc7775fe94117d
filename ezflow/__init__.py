"""EzFlow from Python. Importing this needs no configured Django, and imports none of it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ezflow.client.approvals import ask, decide, get_ask, pending
    from ezflow.client.events import emit
    from ezflow.client.jobs import cancel, get_file, get_job, jobs, start, start_many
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

APPS = ["ezflow", "approvals", "waits", "workflows", "workflows.workspaces"]
"""EzFlow's Django apps. Add them to `INSTALLED_APPS`."""
# None expires: a worker judges that by its own clock, and one that ran fast would drop them all.
BEAT_SCHEDULE: dict[str, Any] = {
    "ezflow.sweep": {"task": "ezflow.sweep", "schedule": 1.0},
    "ezflow.prune": {"task": "ezflow.prune", "schedule": 3600.0},
}
"""EzFlow's periodic tasks. Add them to `CELERY_BEAT_SCHEDULE`."""
TASK_ROUTES = {
    "ezflow.effects": {"queue": "ezflow.effects"},
    "ezflow.slack_sockets": {"queue": "ezflow.effects"},
}
"""Sends outside calls to the queue `ezflow.effects`. Add it to `CELERY_TASK_ROUTES`."""

# No submodule may have one of these names: importing it would replace the function.
_MODULES = {
    "ezflow.client.approvals": ("ask", "decide", "get_ask", "pending"),
    "ezflow.client.events": ("emit",),
    "ezflow.client.jobs": ("cancel", "get_file", "get_job", "jobs", "start", "start_many"),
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
