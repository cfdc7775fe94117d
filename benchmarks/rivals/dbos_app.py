"""The same workflows on DBOS, at the best settings found: async, 8 threads, no pre-ping."""

import os
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from dbos import DBOS, SetWorkflowID
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.marks import mark

DBOS(
    config={
        "name": "bench",
        "system_database_url": os.environ["DATABASE_URL"],
        "executor_id": os.environ["EXECUTOR"],
        "application_version": "1",
        "max_executor_threads": 8,
        "db_engine_kwargs": {"pool_pre_ping": False},
        "log_level": "WARNING",
    }
)


@DBOS.step()
async def stamp(order: str) -> float:
    return mark("step", order)


@DBOS.workflow()
async def python(input: dict[str, Any]) -> float:
    await stamp(input["order"])
    await DBOS.recv_async("paid", timeout_seconds=30 * 86400)
    return await stamp(input["order"])


@DBOS.workflow()
async def timer(input: dict[str, Any]) -> float:
    await DBOS.sleep_async(input["unixTime"] - time.time())
    return await stamp(input["order"])


async def call(request: Request) -> JSONResponse:
    if not secrets.compare_digest(request.headers["Authorization"], f"Bearer {os.environ['KEY']}"):
        return JSONResponse({}, 401)
    name, body = request.path_params["name"], await request.json()
    if name == "events":
        await DBOS.send_async(body["correlationId"], body["payload"], body["event"])
        return JSONResponse({}, 202)
    with SetWorkflowID(body["input"]["order"]):
        run = await DBOS.start_workflow_async(timer if name == "timer" else python, body["input"])
    return JSONResponse({"id": run.workflow_id}, 201)


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[None]:
    DBOS.launch()
    yield


app = Starlette(routes=[Route("/{name}", call, methods=["POST"])], lifespan=lifespan)
