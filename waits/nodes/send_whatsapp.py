import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from waits.nodes.messages import MessageNode, choosable, message_id
from workflows.definition.error_messages import quoted
from workflows.definition.fields import (
    ConnectionName,
    FreeText,
    Holds,
    Key,
    Label,
    ListOf,
    Retry,
    Schema,
    Templated,
    TemplatedObject,
    Text,
    is_literal,
    scalar_as_text,
)
from workflows.definition.graph import Graph
from workflows.definition.node import FieldDiagnostic, StepRun
from workflows.definition.outcomes import Call, RetryPolicy
from workflows.definition.phone_numbers import dialled_digits, parse_phone_number
from workflows.definition.registry import register_node
from workflows.definition.send_window import SendWindow, within
from workflows.definition.values import Json
from workflows.errors import InvalidError

WHATSAPP = "whatsapp"

_MAX_TEXT = 4096
_MAX_TEXT_WITH_BUTTONS = 1024
_MAX_BUTTONS = 3
_MAX_TEMPLATE_BUTTONS = 10
_MAX_LABEL = 20

_USER_ID = re.compile(r"[A-Z]{2}(\.[A-Za-z0-9]{1,128}){1,2}")


def parse_recipient(text: str) -> str:
    """Return a WhatsApp user id as it is, or a phone number in E.164."""
    return text if _USER_ID.fullmatch(text) else parse_phone_number(text)


def _recipient(text: str) -> str:
    """Check only the form. `check` judges the number, so that a stored version still opens."""
    if _USER_ID.fullmatch(text.strip()):
        return text.strip()
    if dialled := dialled_digits(text):
        return dialled
    raise ValueError(
        f"{quoted(text)} is neither a phone number with its country code, written like "
        "+12025550142, nor a WhatsApp user id."
    )


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("It can't be empty.")
    return text


def _language_code(value: Any) -> Any:
    """Also accept `{code: en_US}`, which is how Meta's own documents write it."""
    return value["code"] if isinstance(value, dict) and list(value) == ["code"] else value


class ReplyButton(Schema):
    label: Templated[Annotated[Text, AfterValidator(_filled)]]
    """What the person reads. With `text`, up to 20 characters."""
    action: Templated[
        Annotated[Label, Field(max_length=64), AfterValidator(_filled), AfterValidator(choosable)]
    ]
    """The label of the edge that a tap chooses. Up to 64 characters."""


class MessageTemplate(Schema):
    name: Templated[Key]
    """The name under which Meta approved it."""
    language: Annotated[Templated[Key], BeforeValidator(_language_code)]
    """Such as `en_US`."""
    components: Annotated[Templated[ListOf[TemplatedObject]], FreeText] | None = None
    """As Meta defines them."""


@register_node("SEND_WHATSAPP")
class SendWhatsApp(MessageNode):
    """Sends a text or an approved template through the WhatsApp Cloud API."""

    connection: Templated[ConnectionName]
    """A `whatsapp` connection."""
    to: Templated[Annotated[Text, AfterValidator(_recipient), Holds("value")]]
    """A number with "+" and its country code, with any spaces, dashes and brackets. Or a
    business-scoped user id, such as `US.1349…`."""
    text: (
        Templated[Annotated[Text, Field(max_length=_MAX_TEXT), AfterValidator(_filled)]] | None
    ) = None
    """With buttons, up to 1,024 characters. WhatsApp delivers it only within 24 hours of the
    person's last message."""
    template: MessageTemplate | None = None
    """In place of `text`."""
    buttons: Templated[ListOf[ReplyButton]] | None = None
    """With `text`, up to 3. With `template`, they give the actions of its first buttons, in order,
    which must be quick replies."""
    send_window: SendWindow | None = None
    """The hours in which it may leave. The step waits for them."""
    retry: Retry | None = None
    """By default 5 attempts, and what surely was not sent is tried for 24 hours."""

    communication_type = WHATSAPP
    connection_kinds = (WHATSAPP,)

    def check(self, graph: Graph) -> Iterator[FieldDiagnostic]:
        if is_literal(self.to):
            try:
                parse_recipient(self.to)
            except ValueError as error:
                yield FieldDiagnostic("to", str(error))
        if (self.text is None) == (self.template is None):
            yield FieldDiagnostic("text", "Give either `text` or `template`.")
        elif self.buttons and is_literal(self.buttons):
            yield from self._button_errors(self.buttons)

    def _button_errors(self, buttons: list[ReplyButton]) -> Iterator[FieldDiagnostic]:
        most = _MAX_TEMPLATE_BUTTONS if self.template else _MAX_BUTTONS
        if len(buttons) > most:
            yield FieldDiagnostic("buttons", f"WhatsApp allows this message {most} buttons.")
        for part in ("label", "action"):
            texts = [text for each in buttons if is_literal(text := getattr(each, part))]
            if len(set(texts)) < len(texts):
                yield FieldDiagnostic("buttons", f"No two buttons may have the same {part}.")
        if self.template:
            return
        for button in buttons:
            if is_literal(button.label) and len(button.label) > _MAX_LABEL:
                too_long = f"is past WhatsApp's limit of {_MAX_LABEL} characters"
                yield FieldDiagnostic("buttons", f"The label {quoted(button.label)} {too_long}.")
        if self.text and is_literal(self.text) and len(self.text) > _MAX_TEXT_WITH_BUTTONS:
            limit = f"{_MAX_TEXT_WITH_BUTTONS:,} characters"
            yield FieldDiagnostic("text", f"With buttons, WhatsApp allows a text of {limit}.")

    def run(self, run: StepRun) -> Call:
        for error in self.check(run.graph):
            raise InvalidError("invalid_value", f"{error.field}: {error.message}")
        run.directory.require_connection(self.connection, WHATSAPP)
        content = self._content(message_id(run.step_id))
        request = {
            "connection": self.connection,
            "to": parse_recipient(self.to),
            "content": content,
        }
        request |= within(self.send_window, run.definition.zone)
        return Call(WHATSAPP, request, self.retry.policy() if self.retry else RetryPolicy())

    def _content(self, id: str) -> dict[str, Json]:
        # A tap may come without the id of the message that it is on, so each button carries it.
        buttons = {f"{button.action}:{id}": button.label for button in self.buttons or ()}
        if self.template:
            return {"type": "template", "template": _template(self.template, list(buttons))}
        if not buttons:
            return {"type": "text", "text": {"body": self.text}}
        replies = [{"type": "reply", "reply": {"id": k, "title": v}} for k, v in buttons.items()]
        body = {"type": "button", "body": {"text": self.text}, "action": {"buttons": replies}}
        return {"type": "interactive", "interactive": body}


def _template(template: MessageTemplate, payloads: list[str]) -> dict[str, Json]:
    quick_replies = [
        {
            "type": "button",
            "sub_type": "quick_reply",
            "index": str(index),
            "parameters": [{"type": "payload", "payload": payload}],
        }
        for index, payload in enumerate(payloads)
    ]
    components = [*map(_with_texts, template.components or ()), *quick_replies]
    named = {"name": template.name, "language": {"code": template.language}}
    return named | ({"components": components} if components else {})


def _with_texts(value: Json) -> Json:
    """Turn each parameter's `text` into text, since a lone `{{ input.amount }}` is a number."""
    if isinstance(value, list):
        return list(map(_with_texts, value))
    if not isinstance(value, dict):
        return value
    return {k: scalar_as_text(v) if k == "text" else _with_texts(v) for k, v in value.items()}
