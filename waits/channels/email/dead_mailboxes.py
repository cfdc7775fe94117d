"""Whether a refusal of mail says that the mailbox is gone. Nothing else may suppress an address."""

import re

_MAX_LENGTH = 4000
_STATUS = re.compile(r"(?<![\d.])([45])\.(\d{1,3}\.\d{1,3})(?!\.?\d)")
# RFC 3463 and 7505: no such mailbox or domain, bad syntax, moved, and a domain that takes no mail.
_DEAD_STATUSES = ("1.1", "1.2", "1.3", "1.6", "1.10")
# The sender's address, a full mailbox, the mail's size, an expired queue, content and policy.
_OTHER_STATUS = re.compile(r"1\.[78]|2\.[2-9]\d*|3\.4|4\.[5-9]\d*|4\.31[1-9]|[67]\.\d+")
# An address, a host or a link is no part of what the server means.
_NAME = re.compile(r"(?<![^\s<(\[])(?:[^\s@]++@\S+|https?://\S+|(?:[\w-]++\.)++[a-z]{2,})")
_MAILBOX = r"(?:user(?:name|id|\(s\))?|mailbox|recipient|addressee|account|address|alias)"
_DOMAIN = r"(?:host|domain)(?: name)?"
_DEAD = re.compile(
    rf"\b(?:no such|unknown|invalid|non-?existent|not a valid|unrout[e]?able|bad destination)"
    rf"(?: local| e-?mail| final delivery| or illegal)? (?:{_MAILBOX}|{_DOMAIN}|person)"
    rf"|\b(?:{_MAILBOX}|{_DOMAIN})\W{{1,4}}(?:is |was |has been )?"
    r"(?:unknown|not found|not known|not listed|(?:could ?n.?t|could not) be found|n.t found)"
    rf"|\b{_MAILBOX}\b[^.]{{0,40}}\b(?:disabled|deactivated|discontinued|inactive|deleted)\b"
    rf"|\b(?:{_MAILBOX}|{_DOMAIN})\b[^.]{{0,50}}\b(?:does ?n.?t|does not|not|no longer) exists?\b"
    r"|no (?:mailbox|user|account) (?:here|by that name)|address no longer accepts mail"
    r"|is not a (?:known|valid) (?:user|mailbox|recipient)"
    r"|user doesn.t have an? .{0,40}account|recip(?:ient)?notfound"
    r"|couldn.t find any host|recipient address rejected: access denied"
    r"|not listed in (?:the )?(?:domino directory|public name (?:&|and) address book)"
    r"|ディレクトリ ?(?:には見つかりません|のリストにありません)"
    r"|(?:benutzer|empfänger) (?:ist )?unbekannt|unbekannter (?:benutzer|empfänger)"
    r"|(?:utilisateur|destinataire) (?:inconnu|invalide)|(?:usuario|destinatario) desconocido"
)
# A refusal that names one of these would not be repeated for another sender, or on another day.
_OTHER_CAUSE = re.compile(
    r"\brate\b|rate.?limit|throttl|too (?:many|much|fast|quickly|large|big)|quota|\bfull\b"
    r"|temporar|try again(?: later|$)|timed? ?out|gr[ae]y.?list"
    r"|spam|\bblock|black.?list|deny.?list|\b(?:dnsbl|rbl|ptr|rdns|spf|dkim|dmarc|helo|ehlo)\b"
    r"|reputation|banned|policy|reverse (?:dns|hostname)|client host|your (?:ip|host|domain)"
    r"|relay(?:ing)? (?:access )?(?:denied|not)|not authori[sz]ed|authenticat|suppression list"
    r"|\bsender(?:.s)? (?:address|domain|verif|rejected|refused|unknown|denied|is)"
    r"|(?:of|for|invalid|unknown|bad) sender|\bmail from(?: command|:|\W*$)|after mail from"
    r"|\bfrom:? (?:address|header|domain|field)|return.path|(?:your|sending) (?:account|address)"
)


def is_dead_mailbox(answer: str, *, presumed: bool = False) -> bool:
    """Say whether a server's answer means that the recipient's mailbox or domain is gone.

    `presumed` is a provider's own verdict. It stands unless the answer names another cause.
    """
    answer = " ".join(answer[:_MAX_LENGTH].lower().split())
    words = " ".join(_NAME.sub(" ", answer).split())
    statuses = _STATUS.findall(words)
    if _OTHER_CAUSE.search(words):
        return False
    if any(kind == "4" or _OTHER_STATUS.fullmatch(detail) for kind, detail in statuses):
        return False
    has_dead_status = any(detail in _DEAD_STATUSES for _, detail in statuses)
    return presumed or has_dead_status or bool(_DEAD.search(words))
