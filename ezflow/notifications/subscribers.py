"""Those who get notifications: a workspace's subscriptions, and the project's Python handlers."""

from dataclasses import dataclass
from typing import Self
from uuid import UUID

from waits.channels.email.transport import has_mail_server
from workflows.definition.notifications import handlers
from workflows.engine.effects import MAIL_SERVER, Destination
from workflows.ids import derived_id
from workflows.models import Subscription
from workflows.workspaces.models import Workspace


@dataclass(frozen=True)
class Subscriber:
    id: UUID
    name: str
    workspace_id: int
    mode: str
    # Pairs of types and workflows' slugs. With no slugs, all workflows are meant.
    filters: list[tuple[frozenset[str], frozenset[str]]]
    # None for a Python handler.
    subscription: Subscription | None = None

    @classmethod
    def of(cls, row: Subscription) -> Self:
        filters = [(frozenset(row.events.split()), frozenset(row.workflows))]
        return cls(row.id, row.name, row.workspace_id, row.mode, filters, row)

    def wants(self, type: str, workflow: str) -> bool:
        return any(
            type in types and (workflow in workflows or not workflows)
            for types, workflows in self.filters
        )

    @property
    def types(self) -> list[str]:
        return sorted({type for types, _ in self.filters for type in types})

    @property
    def gets_counts(self) -> bool:
        """Whether people read it, and so get a count in place of a flood."""
        return bool(self.subscription and self.subscription.channel != Subscription.Channel.URL)

    @property
    def destination(self) -> Destination | None:
        if self.subscription is None:
            return None
        if self.subscription.channel == Subscription.Channel.EMAIL:
            return MAIL_SERVER if has_mail_server() else None
        if self.subscription.channel == Subscription.Channel.SLACK:
            return Destination.connection(self, self.subscription.connection)
        # Not its host, or a subscriber that is down would pause the Jobs that call the same one.
        return Destination.subscription(self.id)


def subscribers_of(workspace: Workspace, mode: str) -> list[Subscriber]:
    rows = Subscription.objects.filter(workspace=workspace, mode=mode).order_by("name")
    by_name: dict[str, Subscriber] = {}
    for handler in handlers:
        if mode in handler.modes and handler.serves(workspace.slug):
            id = derived_id(UUID(int=workspace.id), f"{mode} {handler.name}")
            blank = Subscriber(id, handler.name, workspace.id, mode, [])
            by_name.setdefault(handler.name, blank).filters.append(
                (handler.types, handler.workflows)
            )
    return [*map(Subscriber.of, rows), *by_name.values()]
