"""The steps that the examples call. They stand in for other systems, and touch none."""

from typing import Any

import ezflow
from ezflow import StepContext


@ezflow.step(name="example.request_signature")
def request_signature(ctx: StepContext, contract: str, signer: str) -> dict[str, str]:
    return {"url": f"https://sign.example.com/{ctx.idempotency_key}", "signer": signer}


@ezflow.step(name="example.void_signature_request")
def void_signature_request(ctx: StepContext, contract: str) -> dict[str, str]:
    return {"voided": contract}


@ezflow.step(name="example.grant_access")
def grant_access(ctx: StepContext, grant: str, user: str, role: str) -> dict[str, str]:
    return {"granted": grant, "user": user, "role": role}


@ezflow.step(name="example.revoke_access")
def revoke_access(ctx: StepContext, grant: str) -> dict[str, str]:
    """A real one must also succeed for a grant that was never made, or is already gone."""
    return {"revoked": grant}


@ezflow.step(name="example.list_grants")
def list_grants(ctx: StepContext, count: int) -> list[dict[str, Any]]:
    return [
        {
            "id": f"grant-{number}",
            "user": f"user{number}@example.com",
            "reviewer": f"reviewer{number % 10}@example.com",
        }
        for number in range(count)
    ]
