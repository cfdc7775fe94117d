"""Warns about the connections and people that a definition names, and its workspace lacks."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from workflows.definition.checks import CheckedDefinition, Diagnostic
from workflows.definition.requirements import Requirement
from workflows.errors import EzFlowError
from workflows.workspaces.connections import require_connection
from workflows.workspaces.models import Mode


@dataclass(frozen=True)
class _StoredSetup:
    workspace_id: int
    mode: str

    def require_connection(self, name: str, kinds: Collection[str]) -> None:
        require_connection(self.workspace_id, self.mode, name, kinds)


def warnings_about_setup(
    workspace_id: int, checked: CheckedDefinition, mode: str = Mode.LIVE
) -> list[Diagnostic]:
    """List what would make a step fail in this mode. They are no errors: it may be set up later."""
    setup, definition = _StoredSetup(workspace_id, mode), checked.definition

    @cache
    def why_unmet(requirement: Requirement) -> str | None:
        try:
            requirement.check(setup)
        except EzFlowError as error:
            return f"This step would fail in a {mode} Job. {error.message}"
        return None

    return [
        checked.diagnostic_at(id, field, cause)
        for id in definition.ids
        for field, requirement in definition.node(id).requirements()
        if (cause := why_unmet(requirement))
    ]
