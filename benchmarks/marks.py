"""Notes when a run gets somewhere, in a file that all of an engine's processes append to."""

import os
import time
from functools import cache
from pathlib import Path

VARIABLE = "BENCHMARK_MARKS"
_LINE_BYTES = 64


@cache
def _open(name: str) -> int:
    return os.open(Path(os.environ[VARIABLE], name), os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def mark(name: str, order: str) -> float:
    now = time.time()
    os.write(_open(name), f"{order} {now}".ljust(_LINE_BYTES).encode())
    return now


class Marks:
    def __init__(self, directory: str) -> None:
        self.directory = Path(directory)

    def count(self, name: str) -> int:
        path = self.directory / name
        return path.stat().st_size // _LINE_BYTES if path.exists() else 0

    def latest(self, name: str) -> dict[str, float]:
        """Maps each order to the time of its last mark."""
        words = (self.directory / name).read_text().split()
        return dict(zip(words[::2], map(float, words[1::2]), strict=True))
