"""The effect behind SEND_EMAIL."""

from dataclasses import dataclass, replace
from functools import partial

from django.utils.encoding import iri_to_uri

from waits.channels.email.attachments import refuse_if_too_large, room_for
from waits.channels.email.buttons import BUTTON
from waits.channels.email.compose import Mail, one_line
from waits.channels.email.connection import EmailConnection
from waits.channels.email.content import Extras, html_body, text_body
from waits.channels.email.markup import printable
from waits.channels.email.references import new_reference
from waits.channels.email.suppressions import refuse_if_suppressed
from waits.channels.email.tracking_urls import CLICK, OPEN, UNSUBSCRIBE, ticket_keys, ticket_url
from waits.events.messages import register_message, set_provider_id
from waits.links.kinds import mint_links
from waits.models import Message, SentMail
from waits.nodes.send_email import SEND_EMAIL
from workflows.db.bulk import writing
from workflows.db.statements import Param, Statement
from workflows.definition.values import Json
from workflows.engine.effects import Destination, EffectError, EffectKind, register_effect
from workflows.files.file import File
from workflows.files.store import FileStore
from workflows.models import Effect, Job
from workflows.outbound.echoes import without_echoes
from workflows.workspaces.connections import load_connection
from workflows.workspaces.look import Look
from workflows.workspaces.models import Mode

# A longer one would make a redirect that web servers refuse.
_MAX_TRACKED_URL = 2000
_MAIL_OVERHEAD = 50_000
_SENT_MAIL = Statement(SentMail.objects.filter(id=Param("id")))


class SendEmailEffect(EffectKind):
    announces_calls = True

    def destination(self, job: Job, request: Json) -> Destination:
        name = request["connection"]
        return replace(Destination.connection(job, name), label=f"the mail server of “{name}”")

    def perform(self, effect: Effect) -> Json:
        request = effect.request
        row, connection = load_connection(effect.job, request["connection"], EmailConnection)
        refuse_if_suppressed(row.workspace_id, row.mode, request["to"], request["transactional"])
        files = FileStore(row.workspace_id, row.mode).resolve(request.get("attachments", []))
        if files:
            # The body goes twice, as text and as HTML, and the rest is for headers and buttons.
            body_bytes = 2 * len((request["text"] + request["html"]).encode()) + _MAIL_OVERHEAD
            refuse_if_too_large(files, body_bytes, connection.max_mail_bytes)
        with room_for(files):
            return self._send(effect, row.name, connection, files)

    def _send(
        self, effect: Effect, name: str, connection: EmailConnection, files: list[File]
    ) -> Json:
        request = effect.request
        message = register_message(effect, "email", name, request["to"])
        draft = _Draft(effect, request, connection, message)
        try:
            provider_id = connection.send(
                replace(draft.mail(), attachments=files),
                message,
                opens=draft.provider_opens,
                clicks=draft.provider_clicks,
            )
        except EffectError as error:
            error.message = without_echoes(error.message, connection.secrets())
            raise
        set_provider_id(message, provider_id)
        return {"correlationId": message.id}


@dataclass
class _Draft:
    effect: Effect
    request: Json
    connection: EmailConnection
    message: Message

    def __post_init__(self) -> None:
        request = self.request
        self.provider_opens = bool(request["track"] and self.connection.tracks)
        # A provider would keep every URL that it rewrote, and a button's is a link.
        self.provider_clicks = self.provider_opens and not request["buttons"]
        self._look = Look.of(self.message.workspace, request.get("language"))
        self._ticket_url = partial(ticket_url, ticket_keys())

    def mail(self) -> Mail:
        request, connection = self.request, self.connection
        subject = one_line(printable(request["subject"]))
        reference = self._record(subject)
        unsubscribe_url = self._unsubscribe_url() if request["track"] else None
        has_pixel = request["track"] and not self.provider_opens
        extras = Extras(
            look=self._look,
            is_test=self.message.mode == Mode.TEST,
            buttons=self._buttons(),
            unsubscribe_url=None if request["transactional"] else unsubscribe_url,
            pixel_url=self._ticket_url(OPEN, self.message.id) if has_pixel else None,
        )
        written = (request["text"], request["html"], extras, self._relink)
        attribute = "" if self.provider_clicks else connection.no_tracking_attribute
        needs_html = request["html"] or request["buttons"] or request["track"]
        return Mail(
            to=request["to"],
            subject=subject,
            text=text_body(*written),
            html=html_body(*written, attribute) if needs_html else "",
            key=reference,
            headers=self._headers(reference, unsubscribe_url),
        )

    def _record(self, subject: str) -> str:
        """Saves the `SentMail`, and returns its reference, which is the same on every attempt."""
        known = _SENT_MAIL.first(id=self.effect.step_id)
        mail = known or SentMail(id=self.effect.step_id, message=self.message)
        reference: str = known.content["reference"] if known else new_reference(self.message)
        mail.content = {
            "reference": reference,
            "sender": self.connection.sender,
            "subject": subject,
            "buttons": self.request["buttons"],
            "language": self._look.language.code,
        }
        with writing() as writer:
            writer.insert([mail], or_update=["sealed_content"] if known else ())
        return reference

    def _buttons(self) -> list[tuple[str, str]]:
        labels = [one_line(printable(button["label"])) for button in self.request["buttons"]]
        positions = [str(position) for position in range(len(labels))]
        urls = mint_links(self.effect, BUTTON, self.effect.step_id, positions)
        return list(zip(labels, urls, strict=True))

    def _unsubscribe_url(self) -> str:
        message, sender = self.message, self.connection.sender_name[:60]
        whom = (message.workspace_id, message.mode, message.recipient)
        language = [self.request["language"]] if "language" in self.request else []
        return self._ticket_url(UNSUBSCRIBE, message.id, *whom, sender, *language)

    def _relink(self, url: str) -> str:
        if not self.request["track"] or self.provider_clicks:
            return url
        target = iri_to_uri(url)
        if len(target) > _MAX_TRACKED_URL:
            return url
        return self._ticket_url(CLICK, self.message.id, target, self.connection.passes_scanners)

    def _headers(self, reference: str, unsubscribe_url: str | None) -> dict[str, str]:
        headers = {}
        if reply_to := self.connection.reply_to:
            headers["Reply-To"] = reply_to.replace("@", f"+{reference}@")
        if unsubscribe_url:
            headers["List-Unsubscribe"] = f"<{iri_to_uri(unsubscribe_url)}>"
            headers["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"
        return headers


register_effect(SEND_EMAIL, SendEmailEffect())
