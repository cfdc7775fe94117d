"""What a mail program writes above the mail that it quotes: an attribution, or a block of headers.

Either must name that mail's sender. In a language with no known phrase, its shape tells it.
"""

import re
from collections.abc import Sequence

from waits.channels.email.inbound import phrases
from waits.channels.email.inbound.original import Original, words_of

MAX_ATTRIBUTION_LINES = 3
MAX_HEADER_LINES = 12
_MIN_HEADERS, _USUAL_HEADERS = 3, 4
# Beside its date and its sender, an attribution has no more words than this.
_MAX_OTHER_WORDS = 16
# "wrote", "a écrit"
_MAX_VERB_WORDS = 2

_TIME = re.compile(r"\d[:.h\uff1a]\d\d")
_YEAR = re.compile(r"(?<!\d)2[05]\d\d(?!\d)|\d[./-]\d\d?[./-]\d\d")
_OPENING_WORDS = (
    r"(?:on|am|le|el(?: día)?|il(?: giorno)?|in data|op|em|no dia|den|på|dne|dňa|dnia|w dniu|în|pe"
    r"|στις|vào|pada|في|בתאריך|ในวันที่)"
)
_LONG_WEEKDAYS = r"понедельник|вторник|среда|четверг|пятница|суббота|воскресенье|[\u0900-\u097f]+"
# Only a weekday and a month come between the opening word and the date. Without an opening
# word there is at most a short weekday, as in "пн, 4 янв. 2027".
_DATE_FIRST = re.compile(
    rf"(?:{_OPENING_WORDS} (?:[^\s\d]+ ){{0,2}}|在 ?"
    rf"|(?:(?-i:[^\WA-Z\d]{{2,4}})\.?,?|(?:{_LONG_WEEKDAYS}),) (?=\d\d?\b))?\d",
    re.IGNORECASE,
)
_BEFORE_SENDER = re.compile(
    r"(?:quoting|zitat von|citando|citeren|wiadomość napisana przez|missatge de) ", re.IGNORECASE
)
_OPENING = re.compile(r"(?<![^\W\d])(?:On|Am|Le|El|Il|Op|Em|Den) (?=(?:[^\s\d]+ ){0,2}\d)")
# Most end in a colon. These are the others.
_ENDING = re.compile(r"(?:[:\uff1a]|>|\bwrote|\bschrieb|\bescribió|\ba écrit)$")
_HEADER = re.compile(r"\*?((?:[^\W\d]|[ .\u0900-\u0e7f-]){1,24}?)\s?\*?[:\uff1a]\*?(.*)")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")


def _tidied(line: str) -> str:
    return " ".join(_INVISIBLE.sub("", line).split())


def words_before_attribution(lines: Sequence[str], original: Original) -> str | None:
    """Return None unless the lines are one attribution. A person may have typed at its start."""
    if not all(lines) or sum(map(len, lines)) > phrases.MAX_LINE_LENGTH:
        return None
    text = _tidied(" ".join(lines)).replace("< ", "<").replace(" >", ">")
    text = text.strip("- ") if text.startswith("--") else text
    if not (_ENDING.search(text) and original.names_sender(text)):
        return None
    # A line above the last belongs to it only if it has the date or the sender.
    if len(lines) > 1 and not (_YEAR.search(lines[0]) or original.names_sender(lines[0])):
        return None
    openings = [found.start() for found in _OPENING.finditer(text)]
    if openings and openings[-1] > 0 and phrases.is_attribution(text[openings[-1] :]):
        return text[: openings[-1]].strip() if len(lines) == 1 else None
    return "" if _is_attribution(text, original) else None


def _is_attribution(text: str, original: Original) -> bool:
    if len(_YEAR.findall(text)) > 1 + len(_YEAR.findall(original.sender)):
        return False  # One of the dates is the person's.
    has_address, is_dated = original.has_senders_address(text), bool(_TIME.search(text))
    senders_words = set(words_of(original.sender))
    others = [w for w in text.split() if set(filter(str.isalpha, words_of(w))) - senders_words]
    if len(others) > _MAX_OTHER_WORDS:
        return False
    before, *after = text.casefold().split(original.sender_address)
    verb = list(filter(words_of, after[-1].split())) if after else []
    if _DATE_FIRST.match(text):
        is_known = phrases.is_attribution(text) and (is_dated or has_address)
        return is_known or bool(_YEAR.search(text) and is_dated and len(verb) <= _MAX_VERB_WORDS)
    # "Shop <shop@example.com> wrote:", with or without a date after the address.
    opening = _BEFORE_SENDER.match(before)
    name = before[opening.end() if opening else 0 :]
    if not (has_address and set(words_of(name)) <= senders_words):
        return False
    if not before.endswith("<"):
        return bool(is_dated and _YEAR.search(text)) or verb in (["wrote:"], ["schrieb:"])
    return is_dated or (bool(opening or verb) and len(verb) <= _MAX_VERB_WORDS)


def header_block_length(lines: Sequence[str], original: Original) -> int:
    """Count the lines from "From: <the mail's sender>" to the last header. 0 if these are none."""
    headers = _headers(lines)
    values = [value for _, _, value in headers]
    # A few programs put the date above the sender.
    first = 1 if values and _is_date(values[0]) and not any(map(_is_date, values[1:])) else 0
    if len(headers) < _MIN_HEADERS or not _is_sender(values[first], original):
        return 0
    subject = words_of(original.subject)
    subjects = (n for n, v in enumerate(values, 1) if n > first + 1 and _is_subject(v, subject))
    count = next(subjects, 0)
    has_date = any(map(_is_date, values))
    is_known = [phrases.is_header(line) for _, line, _ in headers]
    if not count:
        is_plainly_one = len(headers) >= _USUAL_HEADERS and all(is_known[:_USUAL_HEADERS])
        if not (has_date or is_plainly_one):
            return 0
        count = _MIN_HEADERS if all(is_known[:_MIN_HEADERS]) else _USUAL_HEADERS
    # Some programs put the date and the recipient last.
    while count < len(headers) and _goes_on(headers[count][1], values[count], values[:count]):
        count += 1
    return headers[min(count, len(headers)) - 1][0]


def _goes_on(line: str, value: str, earlier: Sequence[str]) -> bool:
    """Say whether a line is one more of the block's headers, and not a person's "Date: …"."""
    if _is_date(value):
        return not any(map(_is_date, earlier))
    if len(earlier) < _USUAL_HEADERS:
        return phrases.is_header(line) or bool(re.fullmatch(r".*@\S+", value))
    return False


def _headers(lines: Sequence[str]) -> list[tuple[int, str, str]]:
    """List the headers at the start of `lines`: the count of lines so far, text and value."""
    headers: list[tuple[int, str, str]] = []
    for count, line in enumerate(lines, 1):
        if len(line) > phrases.MAX_LINE_LENGTH:
            break
        line = _tidied(line)
        if header := _HEADER.fullmatch(line):
            if header[2].startswith("//"):
                break
            headers.append((count, line, header[2].strip()))
        elif headers and re.fullmatch(r"\S+@\S+>", line):
            # A long list of addresses is wrapped.
            _, text, value = headers.pop()
            headers.append((count, text, f"{value} {line}"))
        elif line or not headers or len(headers) >= _USUAL_HEADERS:
            break
    return headers


def _is_sender(value: str, original: Original) -> bool:
    words = set(words_of(value))
    is_name = bool(words) and words <= set(original.sender_name)
    return is_name or original.has_senders_address(value)


def _is_subject(value: str, subject: list[str]) -> bool:
    """Say whether it is the mail's subject, perhaps with a gateway's tag or wrapped."""
    words = words_of(re.sub(r"^\[[^\]]*\]", "", value))
    return bool(words) and words == subject[: len(words)]


def _is_date(value: str) -> bool:
    return bool(_YEAR.search(value) and _TIME.search(value)) and "@" not in value
