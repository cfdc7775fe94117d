"""Errors that a caller can act on. The API, the admin and the CLI show them as they are."""

from typing import Any


class EzFlowError(Exception):
    """Raised when EzFlow refuses a call. The caller's transaction stays usable."""

    code: str
    """A stable word for programs. The HTTP API gives the same codes."""
    message: str
    """The cause, for people."""
    extra: dict[str, Any]
    """Further details of some codes, such as the `errors` of `invalid_fields`."""
    status = 400
    """The status with which the HTTP API would answer."""

    def __init__(self, code: str, message: str, **extra: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.extra = extra


class InvalidError(EzFlowError):
    status = 400


class ForbiddenError(EzFlowError):
    status = 403


class NotFoundError(EzFlowError):
    status = 404


class ConflictError(EzFlowError):
    status = 409


class TooLargeError(EzFlowError):
    status = 413


class MismatchError(EzFlowError):
    status = 422


class OverBudgetError(EzFlowError):
    status = 429

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__("budget_exceeded", message)
        self.retry_after = retry_after


class UnreadableError(EzFlowError):
    """Stored data can't be decrypted. It is left as it is, since its key may come back."""

    status = 503


class MissingCodeError(UnreadableError):
    """A Job needs a step or a kind that this process lacks. It is kept until that is back."""
