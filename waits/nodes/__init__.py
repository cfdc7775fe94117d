"""The node kinds that wait. Importing this package registers them, and imports no model."""

from waits.nodes import callback, delay, send_email, send_whatsapp, sessions, wait_for_event

__all__ = ["callback", "delay", "send_email", "send_whatsapp", "sessions", "wait_for_event"]
