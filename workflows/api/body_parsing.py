"""Parses the body of a webhook or a callback into JSON data, whatever its type and charset."""

import codecs
import re
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from urllib.parse import parse_qs

from django.core.exceptions import SuspiciousOperation
from django.core.files.uploadhandler import MemoryFileUploadHandler
from django.http import HttpRequest
from django.http.multipartparser import MultiPartParser, MultiPartParserError

from workflows.definition.strict_json import parse_json
from workflows.definition.values import Json
from workflows.errors import InvalidError, TooLargeError
from workflows.outbound.charsets import codec_for

FORM = "application/x-www-form-urlencoded"
_MAX_FIELDS = 40_000
# Each takes some fifty times its two bytes in memory, and they compress to almost nothing.
_MAX_CONTAINERS = 500_000
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]{1,100}encoding\s*=\s*["']([\w.:-]{1,40})""")
# HTML's own field, and PayPal's.
_CHARSET_FIELD = re.compile(rb"(?:^|&)(?:_charset_|charset)=([\w-]{1,40})(?:&|$)")


def parse_body(request: HttpRequest, body: bytes, *, json_in_fields: bool = True) -> Json:
    """Parse JSON, a form or text. Turn `json_in_fields` off for a form that a person fills in."""
    media_type = request.content_type or ""
    if not body.strip():
        return {}
    if media_type == "multipart/form-data":
        fields = _multipart(request, body)
    else:
        charset = _charset(request, body)
        try:
            text = body.decode(charset).removeprefix("\ufeff")
            # `curl -d` gives JSON and text a form's type. A real form would escape the bracket.
            if _is_json(media_type) or (media_type == FORM and _opens_json(text)):
                return _parse_json(text)
            if media_type != FORM or "=" not in text:
                return text
            fields = _fields(form_fields(text, charset).items())
        except UnicodeDecodeError:
            message = f"The body is not {charset.upper()}. Name its charset in Content-Type."
            raise InvalidError("invalid_encoding", message) from None
    return _with_json_read(fields) if json_in_fields else fields


def form_fields(text: str, charset: str = "utf-8") -> dict[str, list[str]]:
    if text.count("&") >= _MAX_FIELDS:
        raise InvalidError("invalid_form", f"A form may have {_MAX_FIELDS:,} fields.")
    return parse_qs(text, keep_blank_values=True, encoding=charset, errors="strict")


def json_if_any(value: Json) -> Json:
    """Parse text that is a JSON object or list. Return anything else as it is."""
    if isinstance(value, str) and _opens_json(value):
        with suppress(InvalidError):
            return _parse_json(value)
    return value


def _parse_json(text: str) -> Json:
    if text.count("[") + text.count("{") > _MAX_CONTAINERS:
        message = f"The body may have {_MAX_CONTAINERS:,} JSON objects and lists."
        raise TooLargeError("too_large", message)
    return parse_json(text)


def _is_json(media_type: str) -> bool:
    return media_type == "application/json" or media_type.endswith("+json")


def _opens_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))


def _charset(request: HttpRequest, body: bytes) -> str:
    """Choose by a byte order mark, then by Content-Type, then by what the body says of itself."""
    if body.startswith(codecs.BOM_UTF8):
        return "utf-8"
    if len(body) > 2 and body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    media_type = request.content_type or ""
    # Frameworks label JSON with their default charset, and send UTF-8 all the same.
    if _is_json(media_type) and not body.isascii() and _is_utf8(body):
        return "utf-8"
    if declared := codec_for((request.content_params or {}).get("charset", "")):
        return declared
    named = _CHARSET_FIELD.search(body) if media_type == FORM else _XML_ENCODING.match(body)
    codec = named and codec_for(named[1].decode())
    # A name that could be read as ASCII is not written in UTF-16.
    return codec if codec and not codec.startswith("utf-16") else "utf-8"


def _is_utf8(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return True


def _multipart(request: HttpRequest, body: bytes) -> dict[str, Json]:
    meta = {"CONTENT_TYPE": request.META["CONTENT_TYPE"], "CONTENT_LENGTH": len(body)}
    parameters = request.content_params or {}
    charset = "utf-8" if _is_utf8(body) else codec_for(parameters.get("charset", ""))
    try:
        handlers = [MemoryFileUploadHandler()]
        fields, files = MultiPartParser(meta, BytesIO(body), handlers, charset or "utf-8").parse()
    except (MultiPartParserError, SuspiciousOperation) as error:
        raise InvalidError("invalid_form", f"The multipart form can't be read: {error}") from None
    if files:
        raise InvalidError("invalid_form", "The form holds a file. Send only fields.")
    # Django's parser passes over whatever it can't find a boundary in.
    if f"--{parameters.get('boundary', '')}--".encode() not in body:
        raise InvalidError("invalid_form", "The multipart form lacks its closing boundary.")
    if charset is None:
        message = "The form is not UTF-8. Name its charset in Content-Type."
        raise InvalidError("invalid_encoding", message)
    return _fields(fields.lists())


def _fields(lists: Iterable[tuple[str, list[str]]]) -> dict[str, Json]:
    return {name: values[0] if len(values) == 1 else values for name, values in lists}


def _with_json_read(fields: dict[str, Json]) -> Json:
    read = {name: _field_value(value) for name, value in fields.items()}
    # This is how GitHub and Slack wrap the JSON that they would otherwise send as the body.
    if list(read) == ["payload"] and isinstance(read["payload"], dict):
        return read["payload"]
    return read


def _field_value(text: Json) -> Json:
    """Read a JSON object, or a list of them. What a person might type, such as "[1]", is text."""
    value = json_if_any(text)
    is_plain_list = isinstance(value, list) and not all(isinstance(item, dict) for item in value)
    return text if is_plain_list else value
