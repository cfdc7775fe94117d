"""A mail's reference, by which an answer names it. It is in the Reply-To and the Message-ID.

A reply can decide a Job's way, a From line is easily forged, and a message's id is no secret. So
the reference adds a random part, which only those who have the mail know.
"""

import re
import string

from django.utils.crypto import constant_time_compare, get_random_string

from waits.events.messages import Outbox
from waits.models import Message, SentMail
from waits.nodes.messages import MESSAGE_ID

_RANDOM_LENGTH = 14
_REFERENCE = re.compile(f"({MESSAGE_ID.pattern})[a-z0-9]{{{_RANDOM_LENGTH}}}")
_BEFORE_AT = re.compile(rf"(?<![a-z0-9]){_REFERENCE.pattern}@")


def new_reference(message: Message) -> str:
    return message.id + get_random_string(_RANDOM_LENGTH, string.ascii_lowercase + string.digits)


def message_id_in(reference: str) -> str:
    """Returns the message id in a reference, or "" if the text is no reference."""
    match = _REFERENCE.fullmatch(reference.lower())
    return match[1] if match else ""


def references_in(text: str) -> list[str]:
    """Finds the references in a text, such as the copy of a mail that a bounce holds."""
    return list(dict.fromkeys(found[0][:-1] for found in _BEFORE_AT.finditer(text.lower())))


def by_reference(outbox: Outbox, reference: str) -> Message | None:
    message = outbox.by_id(message_id_in(reference))
    mail = message and SentMail.objects.filter(message=message).first()
    if mail and constant_time_compare(mail.content["reference"], reference.lower()):
        return message
    return None
