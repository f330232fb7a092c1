"""From any text, however long, to the few terms and lines worth searching for."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from memories.search import languages
from memories.search.terms import cjk_share, has_keywords, indexed, parts_of, terms, weight, weights

MAX_TERMS = 64
_SHORT = 500  # characters; a prompt up to this long is taken whole
_READ = 100_000  # characters read from each end of a huge paste
_LINE = 300

_TROUBLE = re.compile(
    r"error|exception|fail|fatal|panic|denied|refused|cannot|can't|unable|invalid|timeout|timed out|not found"
    r"|killed|unexpected|missing|错误|失败|异常|报错|超时"
)
_FRAME = re.compile(r'\s*(?:File "|at \S+ ?\(|at /|\d+: +0x|#\d+ )|.*(?:site-packages|node_modules)/')
_QUESTION = re.compile(r"^\W*(?:\w+ )?(?:whats?|how|why|which|explain)\b|什么|怎么|如何", re.IGNORECASE)
_ABOUT_US = re.compile(r"\b(?:we|our|us|my|this|here)\b|我们|这", re.IGNORECASE)
_NOISE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d[T ]?|\d\d:\d\d:\d\d[.,\d+Z]*|\b(?=[a-f]*\d)[0-9a-f]{8,40}\b")


@dataclass(frozen=True)
class Query:
    text: str  # what the embedding model reads
    terms: list[str]
    has_keywords: bool
    cjk_share: float
    weights: dict[str, float] = field(default_factory=dict)  # by term, in the query's language
    stems: dict[str, str] = field(default_factory=dict)  # by term, its entry if that has further stems

    @cached_property
    def is_general_question(self) -> bool:
        """Whether it asks about the world, as "what is a CNAME" does, and not about the user's work."""
        return bool(_QUESTION.search(self.text[:200])) and not _ABOUT_US.search(self.text)

    @cached_property
    def entries(self) -> list[str]:
        """Return what to ask an index for: an entry for each term."""
        return [self.stems.get(term, term) for term in self.terms]

    def weight_of(self, term: str) -> float:
        return self.weights[term] if term in self.weights else weight(term)

    def read(self, stored: str) -> list[str]:
        """Return the terms of an indexed text. A word that shares a stem with the query gets the query's term."""
        if "/" not in stored:
            return stored.split()
        return [self._term_for(parts_of(entry)) for entry in stored.split()]

    def found_in(self, text: str) -> set[str]:
        """Return those of the query's terms that a text has, in any form."""
        return set(self.terms).intersection(self.read(indexed(text)))

    def _term_for(self, parts: list[str]) -> str:
        for part in parts:
            if part in self._terms_by_part:
                return self._terms_by_part[part]
        return parts[0]

    @cached_property
    def _terms_by_part(self) -> dict[str, str]:
        return {part: term for term, entry in zip(self.terms, self.entries, strict=True) for part in parts_of(entry)}


def understand(text: str) -> Query:
    """Make a query of any text. Of a long one, only the lines most worth searching for are used."""
    focus = text.strip() if len(text) <= _SHORT and text.count("\n") < 4 else _key_lines(text)
    guess = languages.guess(focus)
    telling = weights(focus, guess)
    weighed = telling or dict.fromkeys(terms(focus), 0.0)
    entries = [] if guess.is_english and focus.isascii() else indexed(focus, guess).split()
    return Query(
        text=focus,
        terms=list(weighed)[:MAX_TERMS],
        has_keywords=bool(telling) and (focus.isascii() or has_keywords(focus)),
        cjk_share=cjk_share(focus),
        weights=weighed,
        stems={parts_of(entry)[0]: entry for entry in entries},
    )


def _key_lines(text: str) -> str:
    """Pick from a paste the user's own words around it, then its error lines, then the rest, each once."""
    if len(text) > 2 * _READ:
        text = "\n".join([text[:_READ], *_first_errors(text[_READ:-_READ]), text[-_READ:]])
    shapes: dict[bytes, str] = {}
    for line in text.splitlines():
        for part in (line[:_LINE], line[_LINE:][-_LINE:]):
            if part := part.strip():
                shapes.setdefault(part.encode(errors="replace").translate(None, b"0123456789"), part)
    lines = list(shapes.values())
    ends = {0, len(lines) - 1}

    def rank(number: int) -> tuple[int, int]:
        line = lines[number]
        distance_from_an_end = min(number, len(lines) - number)
        if number in ends:
            return 0, distance_from_an_end
        is_error = _TROUBLE.search(line.lower()) and not _FRAME.match(line)
        return 1 if is_error else 2, distance_from_an_end

    best = [lines[number] for number in sorted(range(len(lines)), key=rank)[:30]]
    without_frames = [line for line in best if not _FRAME.match(line)]
    return _NOISE.sub("", "\n".join(without_frames or best))[:2000]


def _first_errors(text: str) -> list[str]:
    """Return the first line with each of a few error words. Only a plain search is fast enough here."""
    places = [place for word in ("ERROR", "Error", "FATAL", "Exception", "panic") if (place := text.find(word)) >= 0]
    return [text[text.rfind("\n", 0, place) + 1 : place + _LINE].partition("\n")[0] for place in places]
