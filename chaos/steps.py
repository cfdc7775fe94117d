"""The Python step under test. The installation loads it, and the checker never does."""

import json
import signal
import time
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

import ezflow


@ezflow.step
def call_partner(ctx: ezflow.StepContext, url: str, case: str) -> dict[str, object]:
    """Make the same call as an HTTP node. The partner's answer may order a crash or a hang."""
    body = json.dumps({"case": case, "node": ctx.node_id, "attempt": ctx.attempt}).encode()
    request = Request(url, body, {"Idempotency-Key": ctx.idempotency_key})
    try:
        with build_opener(ProxyHandler({})).open(request) as response:
            answer = json.load(response)
    except URLError as error:
        if isinstance(error, HTTPError) or isinstance(error.reason, ConnectionRefusedError):
            raise ezflow.RetryableError("The partner did not act.") from error
        raise
    if answer["then"] == "crash":
        signal.raise_signal(signal.SIGSEGV)
    if answer["then"] == "hang":
        time.sleep(3600)
    return {"body": answer}
