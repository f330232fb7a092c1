"""Cutting a long Markdown document into parts that make sense alone. No text is lost, and no fence is cut."""

import re
from collections import Counter
from collections.abc import Iterator

from markdown_it import MarkdownIt

PART_CHARS = 1500  # a longer section is cut between its paragraphs and list items

_parser = MarkdownIt().disable("inline").disable("html_block")
_with_html = MarkdownIt().disable("inline")
_SENTENCE = re.compile(r"\w\W+\w|[\u4e00-\u9fff]{5}")  # and not a label such as "TODO"


def without_comments(text: str) -> tuple[str, list[str]]:
    """The text without its HTML comments, and those. One inside a line or a code fence stays."""
    lines, comments = text.split("\n"), []
    for token in reversed(_with_html.parse(text) if "<!--" in text else []):
        block = token.content.strip()
        if (
            token.map
            and token.type == "html_block"
            and block.startswith("<!--")
            and block.find("-->") == len(block) - 3
        ):
            del lines[token.map[0] : token.map[1]]
            comments.append(" ".join(block.split()))
    return "\n".join(lines), comments[::-1]


def sections(text: str) -> list[tuple[str, str]]:
    """Each part's title, from the headings above it, and its text."""
    parts = list(_parts(text))
    # The same words under "Staging" and under "Production" are two facts.
    counts = Counter(part for _, part in set(parts))
    return [(title, f"{title}: {part}" if counts[part] > 1 and title else part) for title, part in parts]


def _parts(text: str) -> Iterator[tuple[str, str]]:
    lines = text.split("\n")
    headings, blocks = _outline(text)
    trail: dict[int, str] = {}
    ends = [*(start for start, *_ in headings), len(lines)]
    levels = {start: level for start, _, level, _ in headings}
    for (_, begin, level, heading), end in zip([(0, 0, 0, ""), *headings], ends, strict=True):
        trail = {depth: name for depth, name in trail.items() if depth < level} | {level: heading}
        # The first-level heading is usually the document's name, which says little about a part.
        names = [name for depth, name in trail.items() if name and (depth > 1 or depth == level)]
        cuts = [line for line in range(begin + 1, end) if line in blocks]
        pieces = ["\n".join(lines[a:b]) for a, b in zip([begin, *cuts], [*cuts, end], strict=True)]
        says_it_all = _SENTENCE.search(heading) and levels.get(end, 0) <= level  # with nothing under it
        parts = _packed(pieces)
        if says_it_all and not parts:
            parts = [heading]
        yield from ((": ".join(names[-2:]), part) for part in parts)


def _outline(text: str) -> tuple[list[tuple[int, int, int, str]], set[int]]:
    """The headings, as (first line, line after, level, text), and the lines at which a block starts."""
    tokens = _parser.parse(text)
    headings, blocks = [], set()
    for number, token in enumerate(tokens):
        if token.map and token.level == 0 and token.type == "heading_open" and token.tag <= "h3":
            headings.append((token.map[0], token.map[1], int(token.tag[1]), tokens[number + 1].content))
        elif token.map and (token.level == 0 or (token.level == 1 and token.type == "list_item_open")):
            blocks.add(token.map[0])
    return headings, blocks


def _packed(pieces: list[str]) -> list[str]:
    parts = [""]
    for piece in pieces:
        # Code belongs to the sentence before it, and a colon to what follows.
        belongs = piece.lstrip().startswith(("```", "~~~")) or parts[-1].rstrip().endswith((":", "："))
        if len(parts[-1]) + len(piece) > PART_CHARS and not belongs:
            parts.append("")
        parts[-1] += f"{piece}\n"
    return [part.strip("\n").rstrip() for part in parts if re.search(r"\w", part)]
