"""Finds what Jobs still need and this installation lacks, and versions that saving would refuse."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Literal, NamedTuple, TypedDict
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Q

from workflows.catalog.version_use import resumable_jobs
from workflows.definition.checks import DefinitionError, check_definition
from workflows.definition.error_messages import quoted
from workflows.definition.graph import Definition
from workflows.definition.node import Node
from workflows.definition.outcomes import ERROR
from workflows.definition.steps import find_step
from workflows.definition.templates import is_template
from workflows.errors import EzFlowError, InvalidError
from workflows.models import Step, Workflow, WorkflowVersion
from workflows.models.catalog import BUILT_IN_PREFIX, definition_of, latest_definition
from workflows.nodes.python import Python
from workflows.workspaces.connection_kinds import connection_kinds
from workflows.workspaces.models import Connection

Kind = Literal["step", "node_kind", "connection", "definition"]


class Finding(TypedDict):
    kind: Kind
    # What is missing. Empty for a definition.
    name: str
    workspace: str
    workflow: str
    version: int
    # New Jobs start on it.
    latest: bool
    # How many unfinished or retryable Jobs it concerns.
    jobs: int
    message: str


class _Version(NamedTuple):
    id: UUID
    number: int
    workflow_id: UUID
    workflow: str
    latest_id: UUID
    state: str
    workspace_id: int
    workspace: str

    @property
    def takes_new_jobs(self) -> bool:
        return self.id == self.latest_id and self.state == Workflow.State.ENABLED


def find_missing_parts() -> list[Finding]:
    """Checks each version that Jobs are on, or would start on. It reads no run data."""
    counts: dict[UUID, dict[str, int]] = defaultdict(dict)
    for id, mode, count in resumable_jobs().values_list("version_id", "mode").annotate(Count("id")):
        counts[id][mode] = count
    # Only these columns, so that it can run before a new release has migrated the database.
    rows = WorkflowVersion.objects.values_list(
        *("id", "number", "workflow_id", "workflow__slug", "workflow__latest_id"),
        *("workflow__state", "workflow__workspace_id", "workflow__workspace__slug"),
    ).order_by("workflow__workspace__slug", "workflow__slug", "number")
    connections = Connection.objects.values_list("workspace_id", "mode", "name", "kind")
    kinds = {(workspace, mode, name): kind for workspace, mode, name, kind in connections}
    return [
        finding
        for version in map(_Version._make, rows)
        if version.id in counts or version.takes_new_jobs
        for finding in _VersionCheck(version, counts.get(version.id, {}), kinds).findings()
    ]


class _VersionCheck:
    def __init__(
        self,
        version: _Version,
        jobs_by_mode: Mapping[str, int],
        connections: Mapping[tuple[int, str, str], str],
    ) -> None:
        self._version, self._jobs_by_mode, self._connections = version, jobs_by_mode, connections
        self._total = sum(jobs_by_mode.values())

    def findings(self) -> Iterator[Finding]:
        try:
            definition = definition_of(self._version.id)
        except (ValueError, EzFlowError) as error:
            # A custom kind's fields may have changed since.
            cause = next(self._refusals(set()), type(error).__name__)
            yield self._finding("definition", "", self._total, f"It can't be loaded: {cause}")
            return
        for name in definition.missing_kinds:
            message = f"The node kind {quoted(name)} is not registered."
            yield self._finding("node_kind", name, self._total, message)
        callers = self._callers_of_missing_steps(definition)
        for (name, message), ids in callers.items():
            if (count := self._count_before(definition, ids)) or self._version.takes_new_jobs:
                yield self._finding("step", name, count, message)
        yield from self._missing_connections(definition)
        if not (definition.missing_kinds or self._version.workflow.startswith(BUILT_IN_PREFIX)):
            for cause in self._refusals({id for ids in callers.values() for id in ids}):
                yield self._finding(
                    "definition", "", self._total, f"Saving would refuse it: {cause}"
                )

    def _callers_of_missing_steps(self, definition: Definition) -> dict[tuple[str, str], list[str]]:
        """Maps each missing step's name, and what to say of it, to the nodes that call it."""
        callers = defaultdict(list)
        for node in map(definition.node, definition.ids):
            if isinstance(node, Python):
                try:
                    find_step(node.step, self._version.workspace)
                except InvalidError as error:
                    callers[node.step, error.message].append(node.id)
        return callers

    def _missing_connections(self, definition: Definition) -> Iterator[Finding]:
        users = defaultdict(list)
        for node in map(definition.node, definition.ids):
            if name := _connection_of(node):
                users[name].append(node.id)
        for name, ids in users.items():
            for mode in sorted(self._jobs_by_mode):
                kind = self._connections.get((self._version.workspace_id, mode, name))
                if kind is None:
                    message = f"There is no connection {quoted(name)} in {mode} mode."
                elif kind not in connection_kinds():
                    message = f"The kind of the {mode} connection {quoted(name)} is not registered."
                else:
                    continue
                if count := self._count_before(definition, ids, mode=mode):
                    yield self._finding("connection", name, count, message)

    def _refusals(self, calling_missing_steps: set[str]) -> Iterator[str]:
        version = self._version
        document = WorkflowVersion.objects.values_list("document", flat=True).get(id=version.id)
        find = partial(latest_definition, version.workspace_id)
        try:
            check_definition(json.loads(document), version.workspace, find)
        except DefinitionError as refusal:
            for error in refusal.errors:
                if not (error.field == "step" and error.node in calling_missing_steps):
                    yield str(error)
        except EzFlowError as refusal:
            yield refusal.message

    def _count_before(self, definition: Definition, ids: list[str], **filters: str) -> int:
        """Counts the version's Jobs that have not yet passed all of these nodes."""
        if not self._total:
            return 0
        is_ahead = Q()
        # A node in a loop is ahead until the outermost loop has ended.
        for id in {(*definition.enclosing(id), id)[0] for id in ids}:
            ended = [Step.Status.COMPLETED, Step.Status.SKIPPED]
            ended += [Step.Status.FAILED] if ERROR in definition.graph.labels(id) else []
            steps = Step.objects.filter(job=OuterRef("id"), node_id=id, status__in=ended)
            is_ahead |= Q(~Exists(steps))
        version = self._version
        jobs = resumable_jobs().filter(
            workspace_id=version.workspace_id,
            workflow_id=version.workflow_id,
            version_id=version.id,
        )
        return jobs.filter(is_ahead, **filters).count()

    def _finding(self, kind: Kind, name: str, jobs: int, message: str) -> Finding:
        version = self._version
        return Finding(
            kind=kind,
            name=name,
            workspace=version.workspace,
            workflow=version.workflow,
            version=version.number,
            latest=version.takes_new_jobs,
            jobs=jobs,
            message=message,
        )


def _connection_of(node: Node) -> str | None:
    """Returns the connection that a node, or a callback's request, names without a template."""
    fields = node.source.inputs
    request = fields.get("request")
    name = (request if isinstance(request, dict) else fields).get("connection")
    return name if isinstance(name, str) and not is_template(name) else None
