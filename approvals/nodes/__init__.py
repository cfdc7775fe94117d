"""The node kinds that ask for a decision. Importing this package registers them, and no model."""

from approvals.nodes import approval, send_slack, slack_approval

__all__ = ["approval", "send_slack", "slack_approval"]
