from typing import Annotated

from django.http import StreamingHttpResponse
from pydantic import Field, WithJsonSchema
from rest_framework.request import Request
from rest_framework.response import Response

from workflows.api.base import ApiView
from workflows.api.fields import Fields
from workflows.api.openapi import Operation
from workflows.api.problems import HttpError
from workflows.api.request_bodies import BodyReader
from workflows.api.routes import api_url
from workflows.definition.files import MAX_FILE_BYTES, MEGABYTE, FileValue
from workflows.files.downloads import download, waiting_for_client
from workflows.files.file import File
from workflows.files.names import BINARY, clean_name
from workflows.files.spool import refuse_if_too_large
from workflows.files.store import FileStore
from workflows.models.keys import checked_key
from workflows.workspaces.budget import spend
from workflows.workspaces.scopes import Scope

_Bytes = Annotated[bytes, WithJsonSchema({"type": "string", "format": "binary"})]


class UploadQuery(Fields):
    name: str = Field("", description="Required: the file's name.", examples=["invoice.pdf"])


class FilesView(ApiView):
    @Operation(
        "uploadFile",
        "Upload a file of up to 25 MB",
        {201: FileValue},
        body=_Bytes,
        media_types=[BINARY],
        query=UploadQuery,
        headers={"Idempotency-Key": "A repeat with the same key, name and bytes gets the same id."},
        scopes=[Scope.ASK, Scope.RUN],
    )
    def post(self, request: Request) -> Response:
        """The body is the file itself. Put the answer in a Job's input, or in `attachments`."""
        name, media_type = clean_name(self.query(UploadQuery).name), self.http_request.content_type
        if media_type == "multipart/form-data":
            message = "Send the file itself as the body, as `curl --data-binary @FILE` does."
            raise HttpError(415, "unsupported_media_type", message)
        if (key := self.idempotency_key()) is not None:
            checked_key(key, "The idempotency key")
        body = BodyReader(self.http_request)
        refuse_if_too_large(body.declared)
        megabytes = -(-(MAX_FILE_BYTES if body.is_chunked else body.declared) // MEGABYTE)
        spend(self.workspace, self.mode, cost=min(max(megabytes, 1), self.workspace.budget))
        with waiting_for_client():
            file = File(body, name, media_type)
        value = FileStore(self.workspace.id, self.mode).save(file, actor=self.actor, key=key)
        return Response(value, 201, headers={"Location": api_url(f"files/{value['file']}")})


class FileView(ApiView):
    @Operation(
        "downloadFile",
        "Download a file",
        {200: _Bytes},
        answer_type=BINARY,
        scopes=[Scope.RUN, Scope.DECIDE],
    )
    def get(self, request: Request, id: str) -> StreamingHttpResponse:
        return download(self.http_request, FileStore(self.workspace.id, self.mode).get(id))
