"""What a person wrote in a reply, without the history that their mail program quoted.

A line is dropped only where it is surely not theirs: it introduces the history, or it stood in the
mail that they answer, or a gateway added it there. In doubt it is kept.
"""

import re
from collections.abc import Sequence
from itertools import groupby

from waits.channels.email.inbound.original import LINK, Original, words_of
from waits.channels.email.inbound.reply_headers import (
    MAX_ATTRIBUTION_LINES,
    MAX_HEADER_LINES,
    header_block_length,
    words_before_attribution,
)
from waits.channels.email.reports import sanitized
from waits.events.messages import CUT

_MAX_TEXT_LENGTH = 500_000
_MAX_LINES = 20_000
# Each takes up to a few milliseconds, and a real reply has a handful.
_MAX_SEARCHES = 100
_MIN_DISCLAIMER_WORDS = 15

# Apple Mail begins a quotation with one, and other programs fill empty lines with them.
_ZERO_WIDTH = re.compile("[\u200b\ufeff]")
_RULE = re.compile(
    r"[_=*-]{8,}|\*?-{2,} ?[\w' ]{0,20}(orig|ursprüng|ursprung|oorspr|oprind|opprinn|alkuper"
    r"|oryginal|původní|eredeti|özgün|orijinal|исходное|原始|元の|원본|replied message"
    r"|原邮件|αρχικό|מקורית|الأصلية)[\w' ]{0,20}-{2,}\*?",
    re.IGNORECASE,
)
_FORWARD_PREFIX = re.compile(
    r"(\[[^\]]*\] ?)?(fwd?|wg|tr|rv|enc|i|vb|vl|pd|doorst|ilt|转发|轉寄|転送|전달) ?[:\uff1a]", re.I
)
# "CAUTION: This email came from outside the organisation", which a gateway puts above a mail.
_BANNER = re.compile(
    r"\b(external (e-?mail|sender|message)|(from|originated) outside|don.t often get e-?mail from"
    r"|externe (e-?mail|absender)|von außerhalb|e-?mail externe|correo externo)|^\W*external\W*$",
    re.IGNORECASE,
)
_DISCLAIMER = re.compile(r"confiden[tcz]i[ae]l|intended recipient|vertrauli|vertrouwelijk", re.I)


def written_text(body: str, subject: str, original: Original) -> str:
    """Return the person's own words. If they can't be taken for an answer, they carry a mark."""
    text = sanitized(body[: 2 * _MAX_TEXT_LENGTH], _MAX_TEXT_LENGTH + 1)
    lines = _ZERO_WIDTH.sub("", text).split("\n", _MAX_LINES)
    if len(text) > _MAX_TEXT_LENGTH or len(body) > 2 * _MAX_TEXT_LENGTH:
        lines.append(CUT)
    # What is too long to search is kept as it is.
    lines, rest = lines[:_MAX_LINES], lines[_MAX_LINES:]
    lines = _without_copy(_without_quotes(lines, original), original) + rest
    if _FORWARD_PREFIX.match(subject) and not original.subject.startswith(subject):
        # Words above a forwarded mail are meant for someone else.
        lines += ["", CUT]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def _without_quotes(lines: list[str], original: Original) -> list[str]:
    """Drop what is quoted with ">". People also use that, and <blockquote>, to indent."""
    kept: list[str] = []
    searches = 0
    for is_quote, group in groupby(lines, lambda line: line.startswith(">")):
        block = list(group)
        if not is_quote:
            kept += block
            continue
        searches += 1
        if searches <= _MAX_SEARCHES:
            if _drop_attribution(kept, original):
                kept += _typed_into_quote(block, original)
                continue
            # Apple Mail puts the attribution inside the quote.
            inside = [line.lstrip("> ") for line in block]
            start = next((at for at, line in enumerate(inside) if line), 0)
            length, typed = _attribution_at(inside, start, original)
            if length:
                kept += [*typed, *_typed_into_quote(block[start + length :], original)]
                continue
        kept += [line for line in block if not original.holds(line)]
    return kept


def _drop_attribution(lines: list[str], original: Original) -> bool:
    """Remove the attribution at the end of `lines`, and say whether there was one."""
    end = len(lines)
    while end and not lines[end - 1].strip():
        end -= 1
    # The shortest is tried first, lest a person's line above it be taken for its beginning.
    for start in range(end - 1, max(-1, end - 1 - MAX_ATTRIBUTION_LINES), -1):
        if words_before_attribution(lines[start:end], original) is None:
            continue
        if start and _is_wrapped_after_date(lines[start - 1 : end], original):
            start -= 1
        lines[start:] = filter(None, [words_before_attribution(lines[start:end], original)])
        return True
    return False


def _is_wrapped_after_date(lines: Sequence[str], original: Original) -> bool:
    """Say whether "On 4 Jan 2027 at 09:00," stands above "Shop <shop@example.com> wrote:"."""
    begins_so = re.match(r"(On|Am|Le|El|Il|Op|Em|Den) ", lines[0])
    return bool(begins_so) and words_before_attribution(lines, original) == ""


def _attribution_at(lines: Sequence[str], start: int, original: Original) -> tuple[int, list[str]]:
    """Count the lines of an attribution that begins here, and list any words typed before it."""
    for length in range(1, MAX_ATTRIBUTION_LINES + 1):
        typed = words_before_attribution(lines[start : start + length], original)
        if typed is None:
            continue
        # One that ends in the address may go on with its verb, on a line of its own.
        longer = lines[start : start + length + 1]
        has_verb = len(longer) > length and longer[-2].endswith(">") and longer[-1].endswith(":")
        if has_verb and words_before_attribution(longer, original) == typed:
            length += 1
        rest = lines[start + 1 : start + length]
        if not rest or words_before_attribution(rest, original) is None:
            return length, [typed] if typed else []
        if _is_wrapped_after_date(lines[start : start + length], original):
            return length, []
    return 0, []


def _typed_into_quote(quote: list[str], original: Original) -> list[str]:
    """List the lines that were added among or below the quoted mail's, or altered in it."""
    begun = (at for at, line in enumerate(quote) if original.begins(line))
    quote = quote[next(begun, len(quote)) :]
    paragraphs = (list(each) for _, each in groupby(quote, lambda line: bool(line.strip("> "))))
    return [
        line
        for paragraph in paragraphs
        if not _is_disclaimer(paragraph, original)
        for line in paragraph
        if not original.holds(line)
    ]


def _is_disclaimer(paragraph: list[str], original: Original) -> bool:
    """Recognise the legal notice that the sender's own server appends."""
    text = " ".join(paragraph)
    is_long = len(words_of(text)) >= _MIN_DISCLAIMER_WORDS
    return is_long and bool(_DISCLAIMER.search(text)) and not original.begins(text)


def _without_copy(lines: list[str], original: Original) -> list[str]:
    """Drop an unmarked copy of the mail and the headers above it, but not what was added to it."""
    named = [at for at, line in enumerate(lines) if original.names_sender(line)][:_MAX_SEARCHES]
    # The sender stands in one of the first lines of what introduces the copy.
    starts = {start for at in named for start in range(max(0, at - 2), at + 1)}
    for start in sorted(starts):
        length = header_block_length(lines[start : start + MAX_HEADER_LINES], original)
        typed: list[str] = []
        if not length:
            length, typed = _attribution_at(lines, start, original)
        if not length:
            continue
        above = lines[:start] + typed
        while above and (not above[-1].strip() or _RULE.fullmatch(above[-1].strip())):
            above.pop()
        added = _added_to_copy(lines[start + length :], original)
        # With nothing above, a word among the copy's lines may be the copy's after all.
        return [*above, "", *added] if above or not added else [CUT, *added]
    return lines


def _added_to_copy(lines: list[str], original: Original) -> list[str]:
    """List the lines that the mail doesn't account for. It accounts for each word only once."""
    unused, added = original.word_counts(), []
    typed_labels = _typed_labels(lines, original)
    has_begun = False
    for is_text, group in groupby(enumerate(lines), lambda each: bool(each[1].strip())):
        paragraph = dict(group)
        text = " ".join(paragraph.values())
        if not is_text or (not has_begun and _BANNER.search(text) and not original.begins(text)):
            continue
        has_begun = True
        for at, line in paragraph.items():
            words = words_of(line)
            if at in typed_labels or not original.holds(line):
                added.append(line)
                continue
            unused.subtract(words)
            if any(unused[word] < 0 for word in words):
                added.append(line)
    return added


def _typed_labels(lines: list[str], original: Original) -> set[int]:
    """Find lines such as "No" that are a person's answer, and not the copy of a button."""
    bare = [
        at
        for at, line in enumerate(lines)
        if original.is_button(line) and not LINK.search(" ".join(lines[at : at + 2]))
    ]
    # A program that drops the links still copies all of the buttons, in their order.
    labels = [words_of(label) for label in original.button_labels]
    are_the_buttons = len(labels) > 1 and [words_of(lines[at]) for at in bare] == labels
    is_all_of_it = sum(bool(line.strip()) for line in lines) == 1
    return set() if are_the_buttons or is_all_of_it else set(bare)
