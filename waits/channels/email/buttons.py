"""A mail's buttons. They are links that are good until one is pressed or the Job ends."""

from django.db.models import F

from waits.channels.email.reports import Report, event_id, store
from waits.events.messages import press_event
from waits.links.kinds import LinkKind, Page, register_link_kind
from waits.models import Link, SentMail
from workflows.definition.values import Json
from workflows.engine.ledger import locked
from workflows.errors import NotFoundError
from workflows.workspaces.models import Mode

BUTTON = "mail_button"


class ButtonLink(LinkKind[SentMail]):
    """The link's `action` is the button's place, since the button's own may be run data."""

    def find(self, link: Link) -> SentMail | None:
        unpressed = SentMail.objects.filter(
            id=link.target,
            pressed_at=None,
            message__job__finished_at=None,
            message__job__epoch=F("message__job__workflow__epoch"),
        )
        mail = unpressed.select_related("message__workspace").first()
        # A retried step may have fewer buttons than an attempt before it.
        return mail if mail and int(link.action) < len(mail.content["buttons"]) else None

    def page(self, link: Link, target: SentMail) -> Page:
        content, message = target.content, target.message
        shown = {name: content[name] for name in ("sender", "subject")}
        whose = {"address": message.recipient, "is_test": message.mode == Mode.TEST}
        return Page("ezflow/email/button.html", shown | whose | _button(link, target))

    def act(self, link: Link, target: SentMail, answer: Json) -> Page:
        button, message = _button(link, target), target.message
        event = press_event(
            message,
            button["action"],
            id=event_id(message, "pressed"),
            payload={"label": button["label"]},
        )
        with locked([link.job_id]) as ledger:
            job = ledger.jobs.get(link.job_id)
            unpressed = SentMail.objects.filter(id=target.id, pressed_at=None)
            if not (job and job.is_live and unpressed.update(pressed_at=ledger.now)):
                raise NotFoundError("link_not_found", "This button is no longer good.")
            # The link's view has spent the budget.
            store([Report(message, event)], metered=False)
        return self.page(link, target).as_receipt()


def action_of(link: Link) -> str:
    """What a link of any kind stands for."""
    if link.kind != BUTTON:
        return link.action
    return _button(link, SentMail.objects.get(id=link.target))["action"]


def _button(link: Link, mail: SentMail) -> dict[str, str]:
    return dict(mail.content["buttons"][int(link.action)])


register_link_kind(BUTTON, ButtonLink())
