"""Logging in, invitations, password reset, single sign-on, and tying accounts to members."""
