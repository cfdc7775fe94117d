"""`/workspace`: the name, logo, colour and language that recipients see."""

from django.db import transaction
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from workflows.api.base import ApiView
from workflows.api.fields import Fields
from workflows.api.openapi import Operation
from workflows.definition.files import file_id_of
from workflows.definition.values import Json
from workflows.engine.effects import EffectError
from workflows.errors import InvalidError
from workflows.files.store import FileStore
from workflows.outbound.calls import call
from workflows.workspaces import look_settings, models
from workflows.workspaces.logos import MAX_LOGO_BYTES, Logo
from workflows.workspaces.look import Look

_FETCH_SECONDS = 10


class Workspace(TypedDict):
    slug: str
    name: str
    logo: str | None
    color: str | None
    language: str


class WorkspaceBody(Fields):
    name: str | None = Field(None, description="What recipients call the workspace.")
    logo: str | dict[str, Json] | None = Field(
        None, description="A PNG, JPEG or GIF of up to 200 KB: its URL, a `data:` URL, or a file."
    )
    color: str | None = Field(None, description="Such as `#0a7c59`.")
    language: str | None = Field(None, description="Such as `de` or `fr-CA`.")
    slug: str | None = Field(None, description="It can't be changed.")


def describe_workspace(workspace: models.Workspace) -> Workspace:
    logo = Look.of(workspace).logo
    return Workspace(
        slug=workspace.slug,
        name=workspace.name,
        logo=logo.data_url if logo else None,
        color=workspace.color or None,
        language=workspace.language,
    )


class WorkspaceView(ApiView):
    @Operation("getWorkspace", "Show the workspace's look", {200: Workspace})
    def get(self, request: Request) -> Response:
        return Response(describe_workspace(self._stored()))

    @Operation(
        "putWorkspace",
        "Change the workspace's look",
        {200: Workspace},
        body=WorkspaceBody,
        sample={"name": "Example Shop", "color": "#0a7c59"},
    )
    def put(self, request: Request) -> Response:
        """A field that is left out stays as it is, and null resets one. Needs a live key."""
        self.require_live_key("change the workspace's look")
        body = self.body(WorkspaceBody, max_bytes=2 * MAX_LOGO_BYTES)
        workspace, given = self._stored(), body.model_fields_set
        if body.slug not in (None, workspace.slug):
            raise InvalidError("invalid_body", f"slug: It stays {workspace.slug!r}. Set `name`.")
        logo = self._read_logo(body.logo) if body.logo else None
        with transaction.atomic():
            if "name" in given:
                look_settings.set_name(workspace, body.name)
            if "color" in given:
                look_settings.set_color(workspace, body.color)
            if "language" in given:
                look_settings.set_language(workspace, body.language)
            if "logo" in given:
                look_settings.set_logo(workspace, logo)
        return Response(describe_workspace(workspace))

    def _read_logo(self, given: str | dict[str, Json]) -> Logo:
        if isinstance(given, str) and given.startswith("data:"):
            return Logo.from_data_url(given)
        if isinstance(given, str) and given.startswith(("https://", "http://")):
            return _fetch_logo(given)
        if file_id_of(given) is None:
            message = "logo: Give the image's URL, a `data:` URL, or a file from POST /files."
            raise InvalidError("invalid_logo", message)
        [file] = FileStore(self.workspace.id, self.mode).resolve([given])
        Logo.check_size(file.size)
        return Logo.read(file.read())

    def _stored(self) -> models.Workspace:
        return models.Workspace.objects.get(id=self.workspace.id)


def _fetch_logo(url: str) -> Logo:
    """Fetch an image now, so that no recipient's program has to."""
    try:
        reply = call("GET", url, timeout=_FETCH_SECONDS, max_bytes=MAX_LOGO_BYTES).checked()
    except (EffectError, InvalidError) as error:
        message = f"logo: It could not be fetched. {error.message}"
        raise InvalidError("invalid_logo", message) from None
    return Logo.read(reply.body)
