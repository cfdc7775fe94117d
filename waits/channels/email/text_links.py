"""Finding the http and https links in plain text, in any script. It takes linear time.

A link ends at a space, at punctuation outside ASCII, at a bracket that it did not open, and before
the punctuation of its sentence. Scripts such as Chinese put no space after a link, so there it
also ends where their letters follow a Latin word.
"""

import re
import unicodedata
from collections.abc import Callable

from django.utils.html import escape

_SCHEME = re.compile("https?://", re.IGNORECASE | re.ASCII)
# A comma or semicolon before another link is that of a list.
_PLAIN = r"(?:[A-Za-z0-9._~:/?#@!$&'*+=%|^\\{}-]|[,;](?!https?://))"
_PLAIN_RUN = re.compile(f"{_PLAIN}++")
_BRACKETS = re.compile(rf"\((?:{_PLAIN}|\w)*+\)|\[(?:{_PLAIN}|\w)*+\]")
_SENTENCE_MARKS = ".,;:!?'*|"
_ONLY_A_HOST = re.compile(r"https?://[^/]*+/", re.IGNORECASE)
# Thai, Lao, Tibetan, Burmese and Khmer. The other scripts without spaces have wide letters.
_NARROW_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff]")
# Japanese and Korean write their particles straight after a word.
_PARTICLE = re.compile("[\u3041-\u309f]|에|으?로|[을를]")
# It is part of Persian words.
_NON_JOINER = "\u200c"


def split_at_urls(text: str) -> list[str]:
    """Split text so that every second piece is an http or https URL."""
    pieces, done, position = [], 0, 0
    while scheme := _SCHEME.search(text, position):
        start, position = scheme.start(), _end_of_link(text, scheme)
        url = _without_sentence_marks(text[start:position], text[max(start - 1, 0) : start])
        if len(url) > len(scheme[0]):
            pieces += [text[done:start], url]
            done = start + len(url)
    return [*pieces, text[done:]]


def with_urls_replaced(text: str, replace: Callable[[str], str]) -> str:
    pieces = split_at_urls(text)
    return "".join(replace(piece) if place % 2 else piece for place, piece in enumerate(pieces))


def text_as_html(text: str) -> str:
    """Convert text to HTML, keeping its line breaks and making links of its URLs."""
    pieces = map(escape, split_at_urls(text))
    linked = (f'<a href="{p}">{p}</a>' if place % 2 else p for place, p in enumerate(pieces))
    return "".join(linked).replace("\n", "<br>\n")


def _end_of_link(text: str, scheme: re.Match[str]) -> int:
    at, has_unspaced = scheme.end(), False
    while at < len(text):
        if plain := _PLAIN_RUN.match(text, at):
            at = plain.end()
        elif pair := _BRACKETS.match(text, at):
            # Words in brackets are a remark, unless they end a title as in Wikipedia's links.
            if not (pair[0].isascii() or text[at - 1] == "_"):
                break
            at = pair.end()
        elif not _is_in_word(text[at]):
            break
        else:
            if _is_unspaced(text[at]):
                if text[at - 1].isascii() and _sentence_resumes(text, scheme, at, has_unspaced):
                    break
                has_unspaced = True
            at += 1
    return at


def _sentence_resumes(text: str, scheme: re.Match[str], at: int, has_unspaced: bool) -> bool:
    """Say whether the unspaced letters that follow ASCII at `at` are no part of the link."""
    before, start = text[at - 1], scheme.start()
    if at == scheme.end() or text[scheme.end() : min(at, scheme.end() + 5)] == "www.":
        return False
    if before == "/":
        is_root = bool(_ONLY_A_HOST.fullmatch(text, start, at)) if not has_unspaced else False
        is_in_sentence = start > 0 and _is_unspaced(text[start - 1])
        is_particle = bool(_PARTICLE.match(text, at))
        # No word begins with を. Any other sign may mislead alone, so two are needed.
        return text[at] == "を" or is_root + is_in_sentence + is_particle >= 2
    return before.isalpha() or not (has_unspaced or before in "=#_+-")


def _is_in_word(char: str) -> bool:
    return char == _NON_JOINER or unicodedata.category(char)[0] in "LMN"


def _is_unspaced(char: str) -> bool:
    return unicodedata.east_asian_width(char) in ("W", "F", "H") or bool(
        _NARROW_UNSPACED.match(char)
    )


def _without_sentence_marks(url: str, before: str) -> str:
    url = url.rstrip(_SENTENCE_MARKS + _NON_JOINER)
    # These may end a real link, so they go only where they close what stands before it.
    closing = {"_": "_", "~": "~", "{": "}"}.get(before, "")
    return url.rstrip(closing + _SENTENCE_MARKS)
