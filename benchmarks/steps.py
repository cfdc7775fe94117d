"""The Python steps of the benchmarks' workflows."""

from typing import Any

import ezflow
from benchmarks.marks import mark


@ezflow.step
def stamp(ctx: Any, order: str) -> float:
    return mark("step", order)


@ezflow.step
def echo(ctx: Any, value: Any) -> Any:
    return value
