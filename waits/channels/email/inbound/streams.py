"""Reading a large body piece by piece, so that only what is needed of it stays in memory."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

# No mark that is searched for is longer, so one that spans two pieces is still found.
_MAX_MARK_BYTES = 256
_WINDOW_BYTES = 64 * 1024


class Stream:
    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = (
            piece[start : start + _WINDOW_BYTES]
            for piece in pieces
            for start in range(0, len(piece), _WINDOW_BYTES)
        )
        self._buffer = b""
        # What the last `until` stopped at. None means the end of the stream.
        self.mark: re.Match[bytes] | None = None

    def read(self) -> bytes:
        """Return the next few bytes, or none at the end."""
        self._fill(_WINDOW_BYTES)
        data, self._buffer = self._buffer, b""
        return data

    def unread(self, data: bytes) -> None:
        self._buffer = data + self._buffer

    def until(self, mark: re.Pattern[bytes]) -> Iterator[bytes]:
        """Yield what comes before the next match of `mark`, and pass over that match."""
        while True:
            has_more = self._fill(2 * _MAX_MARK_BYTES)
            data = self._buffer
            certain = len(data) - _MAX_MARK_BYTES if has_more else len(data)
            found = mark.search(data)
            if found and found.start() <= certain:
                self.mark, self._buffer = found, data[found.end() :]
                yield data[: found.start()]
                return
            self.mark, self._buffer = None, data[certain:]
            yield data[:certain]
            if not has_more:
                return

    def _fill(self, size: int) -> bool:
        """Buffer at least `size` bytes. Return False if the stream ends first."""
        while len(self._buffer) < size:
            if (piece := next(self._pieces, None)) is None:
                return False
            self._buffer += piece
        return True


def first_bytes(pieces: Iterable[bytes], limit: int) -> tuple[bytes, bool]:
    """Read all the pieces. Return their first bytes, and whether there were more."""
    kept = bytearray()
    for piece in pieces:
        kept += piece[: limit + 1 - len(kept)]
    return bytes(kept[:limit]), len(kept) > limit


def peek(pieces: Iterable[bytes]) -> tuple[bytes, Iterable[bytes]]:
    """Return the first few bytes, and all of the pieces as if none had been read."""
    stream = Stream(pieces)
    start = stream.read()
    return start, chain([start], iter(stream.read, b""))


def discard(pieces: Iterable[bytes]) -> None:
    deque(pieces, maxlen=0)
