"""The stock phrases of mail programs and of people, in many languages.

mail-parser-reply keeps patterns for these, and this is its only use. Its parser is not called: it
drops whatever follows a match, and its time grows faster than a text's length. Here a pattern must
match the whole of one short line. tests/email/test_mail_programs.py fails if its table changes.
"""
# ruff: noqa: RUF001

import re
from functools import cache

MAX_LINE_LENGTH = 300

# What the library's patterns lack.
_MORE_FAREWELLS = (
    r"(many )?thanks|thank you|cheers|best( wishes)?|((best|kind|warm) )?regards|sincerely|br"
    r"|danke|vielen dank|freundliche gr(ü|ue)(ß|ss)e|mfg|[lv]g|merci|bien (à vous|cordialement)"
    r"|grazie|saluti|obrigad[oa]|atenciosamente|cumprimentos|groet(en|jes)?|kiitos|terveisin"
    r"|спасибо|с уважением|teşekkürler|saygılarımla|よろしくお願い(いた)?します"
)
# Words that put a condition on an answer, or take it back.
_DOUBT = re.compile(
    r"\b(no|not|don.?t|never|but|if|unless|only|actually|except|until|instead|wait|hold|stop"
    r"|cancel\w*|maybe|max|maximum|provided|pending|subject to|up to|later|tomorrow|without|after"
    r"|before|ignore|disregard|correction|sorry|oops|declined?|reject(ed)?|denied|kidding|nope"
    r"|refus\w+|abgelehnt|rechazad[oa]|half|halbe"
    r"|nein|nicht|kein\w*|aber|nur|wenn|falls|doch|bis|erst|warten?|stopp|storn\w+|vielleicht"
    r"|non|pas|mais|si|sauf|seulement|annul\w+|attend\w+|pero|s[oó]lo|excepto|espera|ma|tranne"
    r"|não|mas|só|apenas|nee|niet|maar|alleen|mits|nej|nei|inte|ikke|men|bara|kun|ei|mutta|vain"
    r"|nie|ale|tylko|ne|jen|pouze|nem|csak|hayır|ama|sadece|нет|не|но|только|если|ні)\b"
    r"|^p\.? ?s\b|[$€£¥%?\uff1f\ufffd]|\b(eur|usd|gbp|chf)\b",
    re.IGNORECASE,
)


def has_doubt(line: str) -> bool:
    """Say whether a line has a word or an amount that could qualify an answer."""
    return bool(_DOUBT.search(line))


def is_attribution(line: str) -> bool:
    """Recognise "On …, X wrote:"."""
    return _matches("wrote_header", line)


def is_header(line: str) -> bool:
    """Recognise a line such as "From: …" or "Subject: …"."""
    name = re.split("[:\uff1a]", line.replace("*", ""))[0].strip()
    # The pattern wants two such lines, and French has a space before the colon.
    return any(_matches("from_header", f"{name}{colon}\n{name}{colon}") for colon in (":", " :"))


def is_farewell(line: str) -> bool:
    """Recognise "Kind regards" and "Thanks,"."""
    bare = line.rstrip(" ,.!\uff0c。")
    if bare.startswith("/") or bare.casefold() == "tak":
        return False  # Swedes sign "/Anna", and "tak" thanks in Danish but is Polish for yes.
    is_known = any(_matches("signatures", bare + end) for end in ("", ",", "\uff0c"))
    return is_known or bool(re.fullmatch(_MORE_FAREWELLS, bare, re.IGNORECASE))


def _matches(kind: str, text: str) -> bool:
    return len(text) <= MAX_LINE_LENGTH and any(each.fullmatch(text) for each in _patterns(kind))


@cache
def _patterns(kind: str) -> list[re.Pattern[str]]:
    from mailparser_reply.constants import MAIL_LANGUAGES

    entries = filter(None, (language.get(kind) for language in MAIL_LANGUAGES.values()))
    sources = (entry if isinstance(entry, str) else "|".join(entry) for entry in entries)
    return [re.compile(source, re.IGNORECASE | re.MULTILINE) for source in sources]
