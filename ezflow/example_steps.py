"""The steps that the examples call. They stand in for other systems, and touch none."""

from typing import Any, Final

import ezflow
from ezflow import StepContext

# They are harmless, so a test Job may call them too.
_MODES: Final = ("live", "test")
# The demo has a login for each.
_REVIEWERS = ("ops", "finance", "lead", "sales", "cfo")


@ezflow.step(name="example.request_signature", modes=_MODES)
def request_signature(ctx: StepContext, contract: str, signer: str) -> dict[str, str]:
    return {"url": f"https://sign.example.com/{ctx.idempotency_key}", "signer": signer}


@ezflow.step(name="example.void_signature_request", modes=_MODES)
def void_signature_request(ctx: StepContext, contract: str) -> dict[str, str]:
    return {"voided": contract}


@ezflow.step(name="example.grant_access", modes=_MODES)
def grant_access(ctx: StepContext, grant: str, user: str, role: str) -> dict[str, str]:
    return {"granted": grant, "user": user, "role": role}


@ezflow.step(name="example.revoke_access", modes=_MODES)
def revoke_access(ctx: StepContext, grant: str) -> dict[str, str]:
    """A real one must also succeed for a grant that was never made, or is already gone."""
    return {"revoked": grant}


@ezflow.step(name="example.list_grants", modes=_MODES)
def list_grants(ctx: StepContext, count: int) -> list[dict[str, Any]]:
    return [
        {
            "id": f"grant-{number}",
            "user": f"user{number}@example.com",
            "reviewer": f"{_REVIEWERS[number % len(_REVIEWERS)]}@example.com",
        }
        for number in range(count)
    ]
