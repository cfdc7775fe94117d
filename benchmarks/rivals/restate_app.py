"""The same workflows on Restate. Each marks its own progress, since asking the server is slow."""

import time
from datetime import timedelta
from typing import Any

import restate

from benchmarks.marks import mark

python, timer = restate.Workflow("python"), restate.Workflow("timer")


async def stamp(order: str) -> float:
    return mark("step", order)


@python.main("run")
async def wait_for_event(ctx: restate.WorkflowContext, body: dict[str, Any]) -> float:
    order = ctx.key()
    await ctx.run_typed("before", stamp, order=order)
    paid, timeout = ctx.promise("paid").value(), ctx.sleep(timedelta(days=30))
    mark("parked", order)
    await restate.select(paid=paid, timeout=timeout)
    result = await ctx.run_typed("after", stamp, order=order)
    mark("finished", order)
    return result


@python.handler()
async def paid(ctx: restate.WorkflowSharedContext, event: dict[str, Any]) -> None:
    await ctx.promise("paid").resolve(event["payload"])


@timer.main("run")
async def wait_for_time(ctx: restate.WorkflowContext, body: dict[str, Any]) -> float:
    order = ctx.key()
    sleep = ctx.sleep(timedelta(seconds=body["input"]["unixTime"] - time.time()))
    mark("parked", order)
    await sleep
    result = await ctx.run_typed("after", stamp, order=order)
    mark("finished", order)
    return result


app = restate.app([python, timer])
