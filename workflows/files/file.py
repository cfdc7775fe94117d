"""`ezflow.File`, and how it turns into run data and back. Importing this needs no Django."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self
from uuid import uuid4

from pydantic_core import CoreSchema, core_schema

from workflows.definition.files import FileValue, checked_reference
from workflows.definition.values import Json
from workflows.files.names import clean_content_type, clean_name
from workflows.files.spool import CHUNK_BYTES, Spool


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class File:
    """A file of up to 25 MB, for a Job's input or a step's output or argument.

    It is made from bytes, a path, or an open or Django file. The content is copied at once, so the
    source may then be closed or deleted.
    """

    name: str
    size: int
    """In bytes."""
    sha256: str
    content_type: str
    value: FileValue | None = None
    """The object that stands for it in a Job's data. None unless it was read from EzFlow."""

    def __init__(
        self,
        source: "bytes | bytearray | str | os.PathLike[str] | Readable | File",
        name: str | None = None,
        content_type: str | None = None,
    ) -> None:
        own_name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", "")
        own_name = os.fspath(own_name) if isinstance(own_name, str | os.PathLike) else ""
        self.name = clean_name(name or own_name)
        self.content_type = clean_content_type(content_type, self.name)
        spool = Spool(_pieces_of(source))
        self.size, self.sha256 = spool.size, spool.sha256
        self._chunks: Callable[[], Iterator[bytes]] = spool.chunks

    @classmethod
    def stored(cls, value: FileValue, chunks: Callable[[], Iterator[bytes]]) -> Self:
        """Describe a stored file, whose content is read only when it is asked for."""
        file = cls.__new__(cls)
        file.name, file.content_type = value["name"], value["contentType"]
        file.size, file.sha256 = value["size"], value["sha256"]
        file.value, file._chunks = value, chunks
        return file

    def chunks(self) -> Iterator[bytes]:
        """Yield the content piece by piece, without holding all of it in memory."""
        return self._chunks()

    def read(self) -> bytes:
        """Return the whole content. It may be called more than once."""
        content = io.BytesIO()
        content.writelines(self.chunks())
        return content.getvalue()

    def __repr__(self) -> str:
        return f"<File {self.name!r}, {self.size:,} bytes>"

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> CoreSchema:
        as_data = core_schema.plain_serializer_function_ser_schema(
            placeholder_for, when_used="json"
        )
        return core_schema.no_info_plain_validator_function(_as_file, serialization=as_data)


def _pieces_of(source: Any) -> Iterable[bytes]:
    if isinstance(source, bytes | bytearray):
        yield bytes(source)
    elif isinstance(source, File):
        yield from source.chunks()
    elif isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as opened:
            yield from _pieces_of(opened)
    elif getattr(source, "closed", False) and hasattr(source, "open"):
        # A model's FileField, which is left closed as it was found.
        with source.open("rb"):
            yield from _read_from_the_start(source)
    elif hasattr(source, "read"):
        yield from _read_from_the_start(source)
    else:
        raise TypeError(
            f"A File is made from bytes, a path or a file, not {type(source).__name__}."
        )


def _read_from_the_start(source: Any) -> Iterator[bytes]:
    # A buffer that was just written stands at its end.
    if getattr(source, "seekable", bool)():
        source.seek(0)
    for piece in iter(partial(source.read, CHUNK_BYTES), None):
        if not piece:
            return
        yield piece.encode() if isinstance(piece, str) else piece


# pydantic gives these hooks no argument of ours, since they may be deep inside a user's model.
_find: ContextVar[Callable[[Json], File] | None] = ContextVar("find_file", default=None)
_collected: ContextVar[dict[str, File] | None] = ContextVar("collected_files", default=None)


@contextmanager
def finding_files(find: Callable[[Json], File]) -> Iterator[None]:
    """Have pydantic turn file values into `File`s with `find`."""
    reset = _find.set(find)
    try:
        yield
    finally:
        _find.reset(reset)


@contextmanager
def collecting_files() -> Iterator[dict[str, File]]:
    """Collect the `File`s that are serialized meanwhile, by the text that stands in for each."""
    collected: dict[str, File] = {}
    reset = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(reset)


def placeholder_for(file: File) -> Json:
    if (collected := _collected.get()) is None:
        if file.value is None:
            raise TypeError("it holds a File that has not been stored")
        return file.value
    collected[placeholder := str(uuid4())] = file
    return placeholder


def _as_file(value: Any) -> File:
    """Never treats text as a path: it is run data, and must not read this machine's files."""
    if isinstance(value, File):
        return value
    if (find := _find.get()) is None:
        raise ValueError("Give an ezflow.File.")
    return find(checked_reference(value))
