"""Reading what a mail system says about a mail: a bounce, a delivery, or a spam complaint."""

import re
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message as Part
from email.parser import HeaderParser

from anymail.inbound import AnymailInboundMessage

from waits.channels.email.dead_mailboxes import is_dead_mailbox
from waits.channels.email.inbound import automatic
from waits.channels.email.inbound.bodies import body_text, part_text
from waits.channels.email.inbound.headers import (
    decoded_header,
    from_address,
    header,
    inner_parts,
    own_parts,
)
from workflows.definition.addresses import normalize_address

_MAX_RECIPIENTS = 50
_MAX_NOTICE_LENGTH = 10_000
# flufl.bounce's patterns take time that grows with the square or the cube of a line's length.
_MAX_LINE_LENGTH = 200
_STATUS_TYPES = ("message/delivery-status", "message/global-delivery-status")
_RETURNED_TYPES = ("message/rfc822", "text/rfc822-headers")
_ADDRESS = re.compile(r"(?<![\w.+'-])[\w.+'-]++@[\w-]+(?:\.[\w-]+)+")
_SMTP_CODE = re.compile(r"(?<![\w.-])(?:[45][0-7]\d[ :-]|[45]\.\d\.\d{1,3}(?!\.?\d))")
_REFUSAL_LINE = re.compile(r"^[ >]{0,8}5[0-7]\d[ -]", re.MULTILINE)
_NO_REPLY = re.compile(r"(no|do[-_.]?not)[-_.]?reply@")
_FAILED = re.compile(
    r"undeliver|non-?deliver|returned (mail|to sender)|fail(ed|ure)|delivery (has been )?delayed"
    r"|(not|n't|unable to|error) ([a-z]+ ){0,3}(deliver|send|sent)|rejected"
    r"|unknown user|user unknown"
    r"|unzustellbar|nicht zugestellt|non remis|no se pu\w+ entregar|non recapitabile|onbestelbaar"
    r"|не доставлено|не удается доставить|配信でき|配信不能|送信でき|送信に失敗"
    r"|退信|无法投递|发送失败",
    re.IGNORECASE,
)
# How a notice's subject begins, where a person's reply has "Re:".
_NOTICE_SUBJECT = re.compile(
    r"(permanent |(e-?)?mail |message )?(non-?)?delivery( has)?[ _:]+(fail|status|report|warning)"
    r"|non-?delivery|undeliver(able|ed)|returned (e-?)?mail|failure notice"
    r"|(e-?mail|mail|message) (could not be |not )deliver",
    re.IGNORECASE,
)
_DELAYED = re.compile(
    r"\bdelay(ed)?\b|not yet been delivered|warning( message)? only|(just|only) a warning"
    r"|will (be retried|keep trying|continue (to try|to be made|trying)|retry)"
    r"|notification: warning",
    re.IGNORECASE,
)
# Where a notice ends and the returned mail begins, whose own words say nothing about the failure.
_RETURNED_MAIL = re.compile(
    r"^[ >|]{0,4}(received|return-path|dkim-signature|message-id|mime-version|reply-to):"
    r"|^\W{0,20}(original message|this is a copy|below this line|unsent message follows)\b(?! was)",
    re.IGNORECASE | re.MULTILINE,
)
_QUOTED_SUBJECT = re.compile(r"\bsubject:.*", re.IGNORECASE)
# RFC 5965 and 6650. The other types report a virus, failed authentication, or a mistake.
_COMPLAINT_TYPES = ("abuse", "fraud", "other", "opt-out")


@dataclass(frozen=True)
class Delivery:
    """What became of a mail, as one recipient's part of a report says it."""

    # RFC 3464's "failed", "delayed" or "delivered".
    action: str
    status: str
    recipients: frozenset[str]
    reason: str
    is_dead_mailbox: bool = False

    @property
    def is_permanent(self) -> bool:
        return self.action == "failed" and not self.status.startswith("4")


def is_complaint(mail: AnymailInboundMessage) -> bool:
    """Say whether a mailbox provider reports that its user marked the mail as spam."""
    for part in own_parts(mail):
        if part.get_content_type() == "message/feedback-report":
            kinds = (header(fields, "Feedback-Type").lower() for fields in _field_groups(part))
            return any(kind in _COMPLAINT_TYPES for kind in kinds)
    # Outlook.com's older format only attaches the mail.
    has_mail = any(part.get_content_type() == "message/rfc822" for part in own_parts(mail))
    subject = decoded_header(mail, "Subject").strip().lower()
    return has_mail and subject.startswith("complaint about message from ")


def is_unsubscribe_request(mail: AnymailInboundMessage) -> bool:
    return header(mail, "X-Apple-Unsubscribe").lower() == "true"


def read_deliveries(mail: AnymailInboundMessage) -> list[Delivery]:
    """Read a bounce or a delivery report. A bounce that a person forwards is neither."""
    statuses = [part for part in own_parts(mail) if part.get_content_type() in _STATUS_TYPES]
    is_notice = (
        automatic.is_from_mail_system(mail)
        or "X-Failed-Recipients" in mail
        or _is_written_as_notice(mail)
    )
    is_automatic = automatic.has_no_sender(mail) or automatic.is_auto_submitted(mail)
    if not (statuses or is_notice or is_automatic or automatic.is_report(mail)):
        return []
    notice = _notice(mail)
    groups = [fields for part in statuses for fields in _field_groups(part) if "Action" in fields]
    if groups and (is_notice or is_automatic or not _is_forwarded(mail)):
        deliveries = (_standard_delivery(fields, notice) for fields in groups[:_MAX_RECIPIENTS])
        return list(filter(None, deliveries))
    # A filter's refusal has the type of a read receipt (RFC 5429), but comes from the system.
    is_receipt = _has_report_type(mail, "disposition") and not is_notice
    if is_receipt or automatic.is_vacation_note(mail) or (statuses and _is_forwarded(mail)):
        return []
    is_notice = is_notice or _has_report_type(mail, "delivery-status")
    return list(filter(None, [_free_form_delivery(mail, notice, is_notice)]))


def returned_text(mail: AnymailInboundMessage) -> str:
    """Join all of a report's headers and texts, where the returned mail's reference may stand."""
    pieces = []
    for part in mail.walk():
        pieces += [header(part, "Message-ID"), header(part, "Reply-To")]
        if not part.is_multipart():
            pieces.append(part_text(part))
    return "\n".join(pieces)


def _has_report_type(mail: AnymailInboundMessage, name: str) -> bool:
    return f"report-type={name}" in header(mail, "Content-Type").replace('"', "").lower()


def _is_written_as_notice(mail: AnymailInboundMessage) -> bool:
    """Recognise the notice of a gateway that writes from an ordinary address.

    A person may write "Delivery failed" about a parcel, so the subject is not enough.
    """
    returns_mail = any(part.get_content_type() in _RETURNED_TYPES for part in own_parts(mail))
    if _NOTICE_SUBJECT.match(decoded_header(mail, "Subject").strip()):
        return returns_mail or any(_detected_recipients(mail, _notice(mail)))
    # Its subject may be in any language. A feedback report returns the mail too.
    is_plain = returns_mail and not automatic.is_report(mail)
    return is_plain and bool(_NO_REPLY.match(from_address(mail)))


def _is_forwarded(mail: AnymailInboundMessage) -> bool:
    """Tell a person's mail that has a report's parts attached from a report of an odd type."""
    subject = decoded_header(mail, "Subject")
    return not automatic.is_report(mail) and bool(re.match(r"\w{1,4} ?:", subject))


def _field_groups(part: Part) -> list[Part]:
    """Split a machine-readable part into its groups of fields, also if it came encoded."""
    groups = inner_parts(part)
    if part.get_content_type() == "message/delivery-status" and any(map(len, groups)):
        return groups
    # Python parses the other types as a mail, of which the later groups are the body.
    rest = Part()
    rest["Content-Transfer-Encoding"] = "8bit" if any(map(len, groups)) else _encoding_of(part)
    rest.set_payload("\n".join(str(each.get_payload()) for each in groups))
    texts = re.split(r"\n\r?\n", part_text(rest)[:_MAX_NOTICE_LENGTH])
    return [*groups, *(HeaderParser().parsestr(text.lstrip()) for text in texts)]


def _encoding_of(part: Part) -> str:
    return header(part, "Content-Transfer-Encoding") or "8bit"


def _notice(mail: AnymailInboundMessage) -> str:
    """Return the mail system's own words, without the mail that it returns."""
    text = body_text(mail)[:_MAX_NOTICE_LENGTH].replace("\r\n", "\n")
    return _RETURNED_MAIL.split(text, maxsplit=1)[0]


def _standard_delivery(fields: Part, notice: str) -> Delivery | None:
    action, status = header(fields, "Action").lower(), header(fields, "Status")
    action = "failed" if action.startswith(("fail", "error", "expired")) else action
    action = next((a for a in ("failed", "delayed", "delivered") if action.startswith(a)), "")
    if not action:
        return None
    named = (header(fields, f"{which}-Recipient") for which in ("Original", "Final"))
    recipients = (normalize_address(name.rpartition(";")[2].strip(" <>")) for name in named)
    said = re.sub(r"^[\w-]+ ?; ?", "", header(fields, "Diagnostic-Code"))
    # With no diagnostic, the notice says more than a status such as 5.0.0.
    is_dead = is_dead_mailbox(f"{status} {said or _explanation(notice)}")
    return Delivery(action, status, frozenset(recipients), said or f"Status {status}", is_dead)


def _free_form_delivery(
    mail: AnymailInboundMessage, notice: str, is_from_mail_system: bool
) -> Delivery | None:
    subject = decoded_header(mail, "Subject")
    delayed, failed = _detected_recipients(mail, notice)
    if not (delayed or failed):
        # A vacation note may speak of a delay too, but it is signed by a person.
        says_so = _FAILED.search(f"{subject}\n{notice}") or _DELAYED.search(subject)
        says_so = says_so or _REFUSAL_LINE.search(notice)
        has_code = _SMTP_CODE.search(notice) and _FAILED.match(subject)
        if not (says_so if is_from_mail_system else has_code):
            return None
    is_delayed = bool(delayed or _DELAYED.search(f"{subject}\n{notice}"))
    named = delayed | failed or _ADDRESS.findall(notice)
    explanation = _explanation(notice)
    return Delivery(
        action="delayed" if is_delayed else "failed",
        status="",
        recipients=frozenset(map(normalize_address, named)),
        reason=explanation or subject,
        is_dead_mailbox=is_dead_mailbox(explanation),
    )


def _detected_recipients(mail: AnymailInboundMessage, notice: str) -> tuple[set[str], set[str]]:
    """Have flufl.bounce find the delayed and the failed addresses in a notice."""
    from flufl.bounce import all_failures

    short = Part()
    # One of its detectors fails without a sender.
    short["From"] = header(mail, "From")[:_MAX_LINE_LENGTH] or "<>"
    for name in ("Subject", "X-Mailer", "X-Failed-Recipients"):
        if value := header(mail, name):
            short[name] = value[:_MAX_LINE_LENGTH]
    short.set_payload("\n".join(line[:_MAX_LINE_LENGTH] for line in notice.split("\n")))
    # Some of its detectors assume the shape of the format that they know.
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        delayed, failed = all_failures(short)
        return {a.decode() for a in delayed if a}, {a.decode() for a in failed if a}
    return set(), set()


def _explanation(notice: str) -> str:
    """Pick out the other server's answer, or failing that give the whole notice."""
    # The mail's subject may be "Your account has been disabled".
    notice = _QUOTED_SUBJECT.sub("", notice)
    code = _SMTP_CODE.search(notice)
    if code is None:
        return " ".join(notice.split())
    paragraph = notice[: code.start()].rpartition("\n\n")[2]
    return " ".join((paragraph + notice[code.start() :].partition("\n\n")[0]).split())
