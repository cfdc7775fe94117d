"""Finding a short answer above a signature. In doubt there is none, lest a condition be lost."""

import re

_MAX_ANSWER_LENGTH = 100
_MAX_SIGN_OFF_LENGTH = 60
_DEVICE = re.compile(
    r"(sent from|get outlook for|envoyé de mon|enviado desde mi|inviato da)( [\w.-]+){1,4}"
    r"( ?<\S+>)?|von meinem( [\w.-]+){1,3} gesendet\.?",
    re.IGNORECASE,
)
_FAREWELL = re.compile(
    r"((many )?thanks|thank you|cheers|best( wishes)?|((best|kind|warm) )?regards|sincerely"
    r"|danke|(viele|beste|liebe) grüße|mit freundlichen grüßen|merci|cordialement|gracias|saludos)"
    r"[,.!]?",
    re.IGNORECASE,
)
# A job title, a firm or a number is no sentence, and has no word that takes an answer back.
_AFTERTHOUGHT = re.compile(
    r"^p\.? ?s\b|\b(no|not|but|if|unless|only|actually)\b|(?-i:\s[a-z]+[.!?]$)|\?$", re.IGNORECASE
)


def above_signature(text: str, sender_name: str) -> str | None:
    """The first line, if all that follows it is a signature."""
    answer, *below = [line for line in map(str.strip, text.splitlines()) if line] or [""]
    if not below or len(answer) > _MAX_ANSWER_LENGTH:
        return None
    if "--" in below:
        below = below[: below.index("--")]
    below = [line for line in below if not _is_formula(line)]
    if not below:
        return answer
    is_signed = set() < _words(below[0]) <= _words(sender_name)
    return answer if is_signed and not any(map(_AFTERTHOUGHT.search, below[1:])) else None


def _is_formula(line: str) -> bool:
    is_short = len(line) <= _MAX_SIGN_OFF_LENGTH
    is_formula = is_short and (_FAREWELL.fullmatch(line) or _DEVICE.fullmatch(line))
    return bool(is_formula) and not _AFTERTHOUGHT.search(line.rstrip(".!"))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
