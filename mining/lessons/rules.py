"""Mining with no model: the user's explicit statements only. Missing one is better than inventing one."""

import re
from collections.abc import Iterable, Iterator

from memories.note import Kind
from memories.search.commonness import telling
from mining.lessons.extraction import Lesson
from mining.models import Message, Role

TAG = "by-rule"

_LEAD = r"(?:(?:and|also|but|oh|ok|okay|so|right|btw|by the way|please|note|fyi|one more thing|no),?:? )*"
_ASKED_TO_REMEMBER = re.compile(
    rf"(?i){_LEAD}(?:remember(?: that(?! (?!when|if|before|after|here)\w+ (?:you|we|i) )|[:,]| to(?= always| never)"
    r"|(?= we (?:always|never|only|use|deploy)\b))"
    r"|keep in mind(?: that|[:,])|for future reference[:,]) ?(?P<rule>.+)"
    r"|(?:另外|还有|对了|请|你要|帮我|以后)?[，,]?记住[：:，, ]?+"
    r"(?![了吗没]|[这那]个(?!项目|仓库)[^：:]*$)(?P<chinese>.+)"
)
_PREFERENCE = re.compile(
    rf"(?i){_LEAD}(?P<rule>I (?:always|never) (?:want|prefer|like|use)\b.+|I prefer .+ (?:over|to|instead of) .+)"
    r"|(?P<chinese>我(?:一直|总是|从来不?|一向)(?:都)?(?:喜欢|习惯|希望|用).+)"
)
_CONVENTION = re.compile(
    rf"(?i){_LEAD}(?P<rule>(?:in this (?:repo|project|codebase),? )?we (?:always|never|must (?:always|never)) "
    r"(?!\w+[^e]ed\b|got|had|did|saw|said|knew|thought|found|made|went|ran|wrote|took|seem|end up|get\b|forget).+"
    r"|from now on,? .+)"
    r"|(?P<chinese>(?:以后|今后|从现在(?:起|开始))[^，。]{0,15}(?:都|一律|不要|别|必须).+|(?:我们|这个项目|本项目)(?:一律|从不|统一|禁止).+)"
)
_NOT_LASTING = re.compile(
    r"(?i)[?？]|吗|\b(?:for now|this time|today|tonight|yesterday|tomorrow|just this|maybe|last (?:week|time)|we had)\b"
    r"|暂时|这次|今天|明天|等下|修一下|帮我修"
    r"|\b(?:please|and|so) fix\b|, fix (?:the|it)\b|\balways return an? 5\d\d\b"
    r"|\b(?:want|like|use|do|does|see) (?:it|that|this|them)\b"
)
_QUOTED = re.compile(r"(?ms)^\s*```.*?(?:^\s*```|\Z)|^(?:\s*>|    |\t)[^\n]*")
_LONGEST_MESSAGE = 3000  # anything longer is mostly pasted, and not the user's own words


def lessons_in(messages: Iterable[Message]) -> Iterator[tuple[Message, Lesson]]:
    for message in messages:
        if message.role == Role.USER and len(message.text) <= _LONGEST_MESSAGE:
            for sentence in re.split(
                r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.)\s+|(?<=[。！？])|\n", _QUOTED.sub("", message.text)
            ):
                if lesson := _lesson(sentence.strip().lstrip("-* ")):
                    yield message, lesson


def _lesson(sentence: str) -> Lesson | None:
    if len(sentence) > 400 or _NOT_LASTING.search(sentence):
        return None
    for pattern in (_PREFERENCE, _CONVENTION, _ASKED_TO_REMEMBER):
        found = pattern.fullmatch(sentence)
        if found and len(telling(rule := found["rule"] or found["chinese"])) > (
            1 if pattern is _ASKED_TO_REMEMBER else 2
        ):
            personal = pattern is _PREFERENCE
            here = re.search(r"(?i)\bhere\b|this (?:repo|project|codebase)|项目", rule)
            first, space, rest = rule.partition(" ")
            return Lesson(
                title="",
                content=(first.capitalize() if first in ("we", "the", "from", "i", "in", "our") else first)
                + space
                + rest,
                kind=Kind.PREFERENCE if personal else Kind.CONVENTION,
                importance=4,
                tags=[TAG],
                evidence=sentence,
                scope="general" if personal and not here else "project",
            )
    return None
