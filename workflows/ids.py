"""Identifiers that begin with their time, so that new rows sit together in an index."""

import hashlib
import os
import time
from uuid import UUID


def new_id() -> UUID:
    """A version 7 UUID."""
    return _with_version(7, (time.time_ns() // 1_000_000).to_bytes(6) + os.urandom(10))


def derived_id(parent: UUID, name: str) -> UUID:
    """The same version 8 UUID for the same parent and name, sorting beside its parent."""
    digest = hashlib.sha256(parent.bytes + name.encode()).digest()
    return _with_version(8, parent.bytes[:5] + digest[:11])


def _with_version(version: int, raw: bytes) -> UUID:
    marked = bytearray(raw)
    marked[6] = marked[6] & 0x0F | version << 4
    marked[8] = marked[8] & 0x3F | 0x80
    return UUID(bytes=bytes(marked))
