"""Workflows, their Jobs, and the rows that the engine keeps for a Job.

Foreign keys have no index of their own where a listed index starts with the same column: every
index on a Job is written again each time its status changes. Those to a workspace, a workflow or a
version have no constraint: these are never deleted, and checking would lock one row for everybody.
"""

from workflows.definition.values import MAX_KEY_LENGTH
from workflows.models.bulk_actions import BulkAction, BulkItem
from workflows.models.catalog import Workflow, WorkflowVersion
from workflows.models.children import ChildRun
from workflows.models.destinations import Pace
from workflows.models.fields import IndexField
from workflows.models.files import FileChunk, FileUse, StoredFile
from workflows.models.jobs import (
    FAILED_CLEAN_UP,
    FAILURE_ENTRY,
    STALLED,
    HistoryEntry,
    Job,
    JobOutput,
    JobStart,
    ResumeWorkflowSnapshot,
    UsedIdempotencyKey,
    in_sessions,
)
from workflows.models.monitoring import Heartbeat, MetricCounter
from workflows.models.origins import JobOrigin
from workflows.models.pauses import Installation, Resumption
from workflows.models.pending_work import CancelRequest, CleanUp, Effect, FollowUp
from workflows.models.steps import Step, StepRow
from workflows.models.storage import StoredValue
from workflows.models.subscriptions import Delivery, Subscription
from workflows.models.triggers import Firing, WorkflowTrigger
from workflows.models.webhook_requests import WebhookRequest

__all__ = [
    "FAILED_CLEAN_UP",
    "FAILURE_ENTRY",
    "MAX_KEY_LENGTH",
    "STALLED",
    "BulkAction",
    "BulkItem",
    "CancelRequest",
    "ChildRun",
    "CleanUp",
    "Delivery",
    "Effect",
    "FileChunk",
    "FileUse",
    "Firing",
    "FollowUp",
    "Heartbeat",
    "HistoryEntry",
    "IndexField",
    "Installation",
    "Job",
    "JobOrigin",
    "JobOutput",
    "JobStart",
    "MetricCounter",
    "Pace",
    "ResumeWorkflowSnapshot",
    "Resumption",
    "Step",
    "StepRow",
    "StoredFile",
    "StoredValue",
    "Subscription",
    "UsedIdempotencyKey",
    "WebhookRequest",
    "Workflow",
    "WorkflowTrigger",
    "WorkflowVersion",
    "in_sessions",
]
