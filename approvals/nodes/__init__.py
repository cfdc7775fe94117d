"""The node kinds that ask for a decision. Importing this package registers them, and no model."""

from approvals.nodes import approval, send_slack

__all__ = ["approval", "send_slack"]
