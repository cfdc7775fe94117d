"""The mail that a reply answers. What stood in it is surely not the answering person's words."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from waits.channels.email import markup
from waits.channels.email.content import Extras, text_body
from waits.models import Message, SentMail
from workflows.models import Step
from workflows.workspaces.look import Look
from workflows.workspaces.models import Mode

_PHRASE_LENGTH = 3
LINK = re.compile(r"(?:https?://|mailto:|cid:)[!-;=?-~]+|\[(?:image|cid):[^\]\n]{0,100}\]", re.I)
# Chinese, Japanese and Thai have no spaces, so each character counts as a word. So does an emoji,
# which can take an answer back, and the mark of a byte that couldn't be decoded.
_SINGLE = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\u2600-\u27bf\U0001f000-\U0001faff\ufffd"
_WORD = re.compile(rf"[{_SINGLE}]|[^\W_{_SINGLE}]+")


def words_of(text: str) -> list[str]:
    return _WORD.findall(LINK.sub(" ", text).casefold())


@dataclass(frozen=True)
class Original:
    # As in the From header: "Shop <shop@example.com>".
    sender: str = ""
    subject: str = ""
    # The body as plain text, and as the text of its HTML.
    bodies: Sequence[str] = ()
    button_labels: Sequence[str] = ()

    @classmethod
    def of(cls, message: Message) -> Self:
        sent = SentMail.objects.filter(id=message.step_id).first()
        if sent is None:
            return cls()
        step = Step.objects.filter(id=message.step_id).first()
        given = step.input if step else {}
        text, html = (str(given.get(name) or "") for name in ("text", "html"))
        labels = [button["label"] for button in sent.content["buttons"]]
        # Mail from before 0.2.0 has no language, and was English.
        look = Look.of(message.workspace, sent.content.get("language", "en"))
        buttons = [(label, "") for label in labels]
        extras = Extras(look, message.mode == Mode.TEST, buttons, "https://example.com", None)
        texts = [text, markup.html_as_text(html)] if text and html else [text]
        bodies = [text_body(each, html, extras, lambda url: url) for each in texts]
        return cls(sent.content["sender"], sent.content["subject"], bodies, labels)

    @cached_property
    def sender_address(self) -> str:
        return self.sender.casefold().rpartition("<")[2].strip(" >")

    @cached_property
    def sender_name(self) -> list[str]:
        """List the words of the sender's display name."""
        return words_of(self.sender.rpartition("<")[0])

    def has_senders_address(self, text: str) -> bool:
        return bool(self.sender_address) and self.sender_address in text.casefold()

    def names_sender(self, text: str) -> bool:
        """Say whether the text has the sender's address, or the first word of their name."""
        words = words_of(text)
        return self.has_senders_address(text) or any(w in words for w in self.sender_name[:1])

    def is_button(self, line: str) -> bool:
        words = words_of(line)
        return bool(words) and any(words == words_of(label) for label in self.button_labels)

    def holds(self, line: str) -> bool:
        """Say whether the line stood in it, however it has been wrapped and its links rewritten."""
        words = words_of(line)
        if not words:
            # A symbol by itself may be the person's.
            mark = line.strip("> \t\xa0")
            return not mark or bool(LINK.search(line)) or any(mark in b for b in self.bodies)
        return self._phrases.issuperset(_runs(words, min(len(words), _PHRASE_LENGTH)))

    def begins(self, line: str) -> bool:
        """Say whether the line begins with its words, whatever has been typed after them."""
        return tuple(words_of(line)[:_PHRASE_LENGTH]) in self._phrases

    def word_counts(self) -> Counter[str]:
        """Count how often each word can stand in one copy of it."""
        counts = Counter[str]()
        for body in self.bodies:
            counts |= Counter(words_of(f"{self.subject}\n{body}"))
        return counts

    @cached_property
    def _phrases(self) -> set[tuple[str, ...]]:
        texts = [words_of(f"{self.subject}\n{body}") for body in self.bodies]
        lengths = range(1, _PHRASE_LENGTH + 1)
        return {run for words in texts for length in lengths for run in _runs(words, length)}


def _runs(words: list[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(length)), strict=False)
