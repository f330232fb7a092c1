"""Mining with no model, which finds only the user's explicit statements. Missing one is better than inventing one."""

import re

from memories.checks import steps
from memories.notes.note import Kind
from memories.search.terms import keywords_in
from memories.system import shell
from mining.lessons.extraction import BY_RULE, Lesson
from mining.models import Message, Role, TurnKind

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
_TOLD_BEFORE = re.compile(
    rf"(?i){_LEAD}I(?:'ve| have)?(?: already)? told you(?: before| already| twice)?(?: that|[:,]| to(?= always| never))"
    r" ?(?P<rule>.+)"
    r"|(?:不对|不)?[，,]?我(?:已经|早就|之前|不是)?(?:跟你|和你)?说过了?[：:，,] ?(?P<chinese>.+)"
)
# A bare order may be for the task in hand. As the reason for refusing a call, these forms state a rule.
_REASON_FOR_REFUSING = re.compile(
    rf"(?i){_LEAD}(?P<rule>(?:always|never) (?!mind).+"
    r"|(?:.+[,;:] )?(?:we|this (?:repo|project|codebase)) (?:only |do not |don't |does not |doesn't )?uses? .+"
    r"|.+ in this (?:repo|project|codebase)\b.*)"
    r"|(?P<chinese>(?:.+[，；])?(?:我们|这个项目|本项目)(?:只|都|不)?用.+|(?:永远|一律).+)"
)
_NOT_LASTING = re.compile(
    r"(?i)[?？]|吗|\b(?:for now|this time|today|tonight|yesterday|tomorrow|just this|maybe|last (?:week|time)|we had)\b"
    r"|暂时|这次|今天|明天|等下|修一下|帮我修"
    r"|\b(?:please|and|so) fix\b|, fix (?:the|it)\b|\balways return an? 5\d\d\b"
    r"|\b(?:want|like|use|do|does|see) (?:it|that|this|them)\b"
)
_QUOTED = re.compile(r"(?ms)^\s*```.*?(?:^\s*```|\Z)|^(?:\s*>|    |\t)[^\n]*")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.)\s+|(?<=[。！？])|\n")
_THIS_PROJECT = re.compile(r"(?i)\bhere\b|this (?:repo|project|codebase)|项目")
_TOOL_NAME = re.compile(r"^\w+: ")
_LONGEST_MESSAGE = 3000  # anything longer is mostly pasted, and not the user's own words
_COMMON_OPENING = re.compile(r"^(?:we|the|from|i|in|our|always|never|use)(?= )")  # any other may be a name in the code


def own_sentences(message: Message) -> list[str]:
    """Return the sentences that the user wrote in a turn, without what they pasted or quoted."""
    if message.role != Role.USER or len(message.text) > _LONGEST_MESSAGE:
        return []
    return [each.strip().lstrip("-* ") for each in _SENTENCE_END.split(_QUOTED.sub("", message.text))]


def lessons_in(message: Message) -> list[Lesson]:
    """Return a lesson for each sentence in which the user explicitly states a rule or a preference."""
    return [lesson for sentence in own_sentences(message) if (lesson := _lesson(sentence, message))]


def _lesson(sentence: str, message: Message) -> Lesson | None:
    if len(sentence) > 400 or _NOT_LASTING.search(sentence):
        return None
    # Each with the fewest telling words that make a rule of it.
    patterns = [(_PREFERENCE, 3), (_CONVENTION, 3), (_ASKED_TO_REMEMBER, 2), (_TOLD_BEFORE, 3)]
    commands = []
    if message.kind == TurnKind.REFUSAL:
        patterns.append((_REASON_FOR_REFUSING, 2))
        named = re.findall(r"[\w-]+", message.text, re.ASCII)
        refused = map(steps.unwrapped, shell.split(_TOOL_NAME.sub("", message.about)))
        commands = [" ".join(words[:2]) for words in refused if words[0] in named]
    for pattern, fewest in patterns:
        found = pattern.fullmatch(sentence)
        rule = found.expand(r"\g<rule>\g<chinese>") if found else ""
        if len(keywords_in(rule)) >= fewest:
            is_personal = pattern is _PREFERENCE
            return Lesson(
                title="",
                content=_COMMON_OPENING.sub(lambda word: word[0].capitalize(), rule),
                kind=Kind.PREFERENCE if is_personal else Kind.CONVENTION,
                importance=4,
                tags=[BY_RULE],
                commands=commands,
                evidence=sentence,
                scope="general" if is_personal and not _THIS_PROJECT.search(rule) else "project",
            )
    return None
