"""Creating links, and the base class for their kinds. `LinkView` holds the rules they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from uuid import UUID

from waits.models import Link
from workflows.base_url import public_url
from workflows.db.bulk import insert_rows
from workflows.definition.values import Json
from workflows.errors import NotFoundError
from workflows.files.file import File
from workflows.link_tokens import digest_of, new_token
from workflows.models import Effect
from workflows.registries import Registry
from workflows.workspaces.budget import Spender
from workflows.workspaces.look import Look

Target = TypeVar("Target")


@dataclass(frozen=True)
class Page:
    template: str
    context: dict[str, Any]
    # For a receipt: the post was recorded, but the wait goes on and the link stays good.
    still_waiting: bool = False

    def as_receipt(self) -> "Page":
        return Page(self.template, self.context | {"done": True})


@dataclass(frozen=True)
class Holder:
    """The member who must be signed in to use a link."""

    address: str
    # Shows the same question with no token, which must not pass through the login's URL.
    page_after_login: str
    # The primary key of a host's user who is no member, and is known by that alone.
    host_user: str = ""


class LinkKind(Generic[Target]):
    # Whether a form's field that holds JSON is read as data. A person's words never are.
    json_in_fields = False

    def find(self, link: Link) -> Target | None:
        """Find what the link would act on now, or None if it is no longer good."""
        raise NotImplementedError

    def holder(self, link: Link, target: Target) -> Holder | None:
        """Return the member who must be signed in, or None if anyone with the link may use it."""
        return None

    def look(self, link: Link, target: Target) -> Look:
        """Return the look and the language of the link's pages."""
        return Look.of(link.workspace)

    def page(self, link: Link, target: Target) -> Page:
        """Build the page that asks. After an error its template also gets `problem` and `typed`."""
        raise NotImplementedError

    def page_after_error(self, link: Link, target: Target, typed: Json, errors: Json) -> Page:
        """Build the page again after bad input. `errors` lists each `field` with its `message`."""
        return self.page(link, target)

    def attachment(self, link: Link, target: Target, id: str) -> File:
        """Find a file that the page offers as `?file=ID`."""
        raise NotFoundError("file_not_found", "This link has no files.")

    def read(self, link: Link, target: Target, body: Json) -> Json:
        """Read the answer from a body, whose tokens are scrubbed. Raise `EzFlowError` to refuse."""
        return body

    def spender(self, answer: Json) -> Spender:
        """Say how a post with this answer counts against the workspace's budget."""
        return Spender.ANSWER

    def act(self, link: Link, target: Target, answer: Json) -> Page:
        """Act under the Job's lock, and give the receipt.

        Raise `WaitEndedError` or `NotFoundError` if the link has died since `find`.
        """
        raise NotImplementedError


_kinds = Registry[LinkKind[Any]]("link kind")
register_link_kind = _kinds.register


def link_kind(name: str) -> LinkKind[Any]:
    return _kinds[name]


def mint_link(effect: Effect, kind: str, target: UUID, action: str = "") -> str:
    """Create a link and return its URL. Call it in `perform`, so it commits before it is sent."""
    return mint_links(effect, kind, target, [action])[0]


def mint_links(effect: Effect, kind: str, target: UUID, actions: Sequence[str]) -> list[str]:
    """Create a link for each action, in one statement."""
    tokens = [new_token() for _ in actions]
    common = {"job_id": effect.job_id, "workspace_id": effect.workspace_id}
    links = [
        Link(digest=digest_of(token), kind=kind, target=target, action=action, **common)
        for token, action in zip(tokens, actions, strict=True)
    ]
    if links:
        insert_rows(links)
    return [public_url(f"/r/{token}") for token in tokens]
