"""Masking what is repeated of a private passage, as when the agent uses it in a reply or a command."""

import re
from collections.abc import Iterable, Iterator

from memories.safety import private
from memories.safety.redaction import clean, masked

_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+")
_SENTENCE_END = re.compile(r"[.!?;:,]\s|[\n。！？；：，]")
_RUN_WORDS = 5  # so many words in a row are not repeated by chance
_SHORTEST_ECHO = 3  # characters
# A word that tells by itself, such as a password, an amount, an address or a host.
_TELLING = re.compile(r"(?=.*\d).{4,}|.*\w[@._/-]\w.{4,}")


class Echoes:
    """The private passages in some texts. They are held in memory only."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        passages = [private.inside(passage) for text in texts for passage in private.passages(text)]
        self._phrases = {phrase for passage in passages for phrase in _phrases(passage)}

    def __bool__(self) -> bool:
        return bool(self._phrases)

    def hide(self, text: str) -> str:
        """Return the text without anything that it repeats of the passages, whatever its case and punctuation."""
        if not self._phrases or not self._spans_in(text):
            return text
        text = clean(text)  # first, or a mask could take the place of a tag, or of the name that gives a secret away
        return masked(text, self._spans_in(text))

    def _spans_in(self, text: str) -> list[tuple[int, int]]:
        found = list(_WORD.finditer(text))
        words = tuple(word[0].casefold() for word in found)
        spans = []
        for start in range(len(words)):
            for end in range(start + 1, min(start + _RUN_WORDS, len(words)) + 1):
                if words[start:end] in self._phrases:
                    spans.append((found[start].start(), found[end - 1].end()))
        return spans


def _phrases(passage: str) -> Iterator[tuple[str, ...]]:
    """Yield the runs of words that give a passage away: of all of it, of a sentence, and of a telling word."""
    sentences = [each for each in _SENTENCE_END.split(passage) if len(_WORD.findall(each)) > 1]
    values = re.findall(r"[:=：][ \t]*+([^\s:=]{4,}+)[ \t]*+$", passage, re.MULTILINE)
    telling = [word for word in re.split(r"[^!-~]|[=:'\"`]", passage) if _TELLING.fullmatch(word[:200])]
    for part in (passage, *sentences, *values, *telling):
        words = tuple(word.casefold() for word in _WORD.findall(part))
        if len("".join(words)) >= _SHORTEST_ECHO:
            for start in range(max(1, len(words) - _RUN_WORDS + 1)):
                yield words[start : start + _RUN_WORDS]
