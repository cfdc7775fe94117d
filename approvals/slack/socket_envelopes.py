"""Handles a click that Slack sent over a Socket Mode WebSocket."""

import logging

from django.db.models import Q

from approvals.models import SlackQuestion, SlackSocket
from approvals.slack.clicks import receive_click
from approvals.slack.payloads import Click, click_in
from workflows.budget_refusals import recording_refusals
from workflows.definition.values import Json
from workflows.errors import OverBudgetError
from workflows.queue.error_handling import log_errors
from workflows.workspaces.models import Connection

logger = logging.getLogger(__name__)


def click_in_envelope(envelope: Json) -> Click | None:
    """Returns None for anything else that the app is sent, such as an event or a command."""
    if envelope.get("type") != "interactive":
        return None
    try:
        return click_in(envelope["payload"])
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        logger.warning("A Slack interaction was unreadable: %s", type(error).__name__)
        return None


def store_click(click: Click, credentials: str, app: str) -> bool:
    """Commits a click, and says whether it may be acknowledged. If not, it changed nothing.

    Slack sends a click over any one of its app's sockets, which may be another connection's.
    """
    with log_errors("Storing a Slack click"):
        if not (connection := _asking_connection(click, credentials, app)):
            # Slack then tells the person that their click failed.
            logger.warning(
                "A Slack click was not acknowledged, since no connection with this app's appToken "
                "asked its question (wait %s). Does another installation use the app?",
                click.wait_id,
            )
            return False
        try:
            with recording_refusals():
                receive_click(connection, click)
        except OverBudgetError:
            return False
        return True
    return False


def _asking_connection(click: Click, credentials: str, app: str) -> Connection | None:
    """Finds the connection that posted the click's question, if it is known to be this app's."""
    questions = SlackQuestion.objects.filter(wait_id=click.wait_id)
    found = questions.values_list("connection", "wait__workspace_id", "wait__mode").first()
    if found is None:
        return None
    name, workspace_id, mode = found
    places = SlackSocket.objects.filter(
        Q(credentials=credentials) | Q(app=app) if app else Q(credentials=credentials),
        connection__name=name,
        connection__workspace_id=workspace_id,
        connection__mode=mode,
    )
    place = places.select_related("connection__workspace").first()
    return place.connection if place else None
