"""Applies delegations to the approvals that are open."""
