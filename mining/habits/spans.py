"""Which parts of a message are worth counting: the user's requests and complaints, and the cause of a failure."""

import re
import unicodedata
from collections.abc import Iterator

from memories.checks.output import announces_error, cause_of, shows_failure
from memories.search.terms import has_keywords, weights
from mining.models import Message, TurnKind

Span = tuple[int, int]

_MOST_REQUESTS = 6  # of one message. A longer one opens and closes with what it wants.
_LONGEST_REQUEST = 240
_TELLING = 0.7  # the weight of a word that is neither a stop word nor an everyday one

_PASTED = re.compile(r"(?ms)^\s*```.*?(?:^\s*```|\Z)|^(?:\s*[>#|$❯⏺⎿]|    |\t)[^\n]*|\[(?:Image|Pasted)[^\]\n]*\]")
_BREAK = re.compile(
    r"(?i)(?<=[.!?;])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=[。！？；])|\n|,? and (?:then|also) |[，,](?:然后|另外|还有|顺便)"
)
_LIST_MARK = re.compile(r"\s*(?:(?:[-*•]|\d{1,2}[.)、])\s*)?")
_NOT_A_WORD = re.compile(r"https?://\S+|\[\w+\]|[\w.~@-]*/[\w./@-]+|#?\b\d[\w.]*", re.ASCII)
_CODE_MARK = re.compile(r"[{}\[\]<>=|\\_:/\"]")
# Words that agree, thank, greet, sigh or report that the user has done their part. They ask for nothing.
_ASSENT = re.compile(
    r"(?i)\b(?:y(?:es|eah|ep|up)?|no(?:pe)?|ok(?:ay)?|sure|fine|good|great|nice|cool|perfect|awesome|excellent|correct"
    r"|right|exactly|agreed?|approved?|confirm(?:ed)?|lgtm|sgtm|looks?|sounds?|makes sense|proceed|continue|go ahead"
    r"|carry on|resume|retry|thanks?|thx|please|pls|sorry|hi|hello|hey|hmm+|wait|merged|done|works|worked|let['’]?s"
    r"|u+g+h+|a+r+g+h+|g+r+r+|sigh|damn(?:it)?|(?:wh)?oops|yikes|wow|whoa|huh|hm|meh|lol|(?:ha){2,}|[aou]+h+|um+|wtf|omg"
    r"|option|alright|got it|(?:do|implement|fix|apply) (?:it|that|this|them|these|both|all))\b"
    r"|好的?|是的?|对的?|可以了?|没问题|没错|同意|确认|继续|谢谢|收到|不错|明白了?|就这样|开始吧?|^行|辛苦了?|重试"
    r"|哎呀?|唉|哈哈+|嗯+|哦|啊+",
    re.ASCII,
)
# Asking, reminding and complaining wrap one wish in different words.
_FRAMING = re.compile(
    r"(?i)\b(?:(?:don['’]?t|do not) forget(?: to| about)?|(?:you )?forgot(?: to| about)?|remember to"
    r"|(?:make|be) sure(?: to)?"
    r"|(?:can|could|would|will|did|have) (?:you|we)|(?:you|we) (?:need|have) to|you (?:didn['’]?t|did not|haven['’]?t)"
    r"|I (?:want|need) you to|as (?:always|usual|ever)|as well|again|also|too|still|first|now|just|btw)\b"
    r"|(?:别|不要|你?又|你)忘[了记]?|记得|帮我|麻烦你?|一下|请|先|再|顺便|也要|你又?没有?",
    re.ASCII,
)

# A test that is red, or code that does not compile yet, is work in progress and no trap.
_ORDINARY = re.compile(
    r"(?i:assert|\bexpected\b|\bwant\b)|^\W*(?:FAIL|FAILED)\b|\bTS\d{4}\b|error\[E\d+\]|\berror CS\d+"
    r"|\b(?:Syntax|Name|Indentation|Reference|Type|Attribute|Key|Index)Error\b|Type error:|cannot find symbol"
    r"|\.go:\d+:\d+: (?!.*\(\w+\)$)|^\(no error message\)$"
)
_FILE_TOOL = re.compile(r"(?:Read|Write|Edit|MultiEdit|NotebookEdit|Glob|Grep|apply_patch|replace|\w+_file)(?::|$)")


def spans_in(message: Message, project: str = "") -> list[Span]:
    """Return where a failure has its cause, or a user's turn its requests. The project's bare name is none."""
    if message.kind == TurnKind.FAILURE:
        return _cause(message)
    if message.kind == TurnKind.ANSWER or (message.kind, message.about) == (TurnKind.COMMAND, ""):
        return []  # the agent asked, or it is a slash command with no arguments
    spans = []
    for start, end in _requests(message.text):
        if has_keywords(without_name(gist(message.text[start:end]), project)):
            spans.append((start, end))
    half = _MOST_REQUESTS // 2
    return spans if len(spans) <= _MOST_REQUESTS else spans[:half] + spans[-half:]


def gist(request: str) -> str:
    """Return a request without its assent and its framing, and without links, masks, paths and numbers."""
    for dropped in (_NOT_A_WORD, _FRAMING, _ASSENT):
        request = dropped.sub(" ", request)
    return " ".join(request.split()).strip(",.!?，。！？ ")


def _requests(text: str) -> Iterator[Span]:
    text = _PASTED.sub(lambda pasted: "\n" * len(pasted[0]), text)
    start = 0
    for end, following in [*(each.span() for each in _BREAK.finditer(text)), (len(text), 0)]:
        sentence = _LIST_MARK.sub("", text[start:end], count=1)
        if _asks_something(sentence):
            yield end - len(sentence), start + len(text[start:end].rstrip())
        start = following


def _asks_something(sentence: str) -> bool:
    if not 0 < len(sentence) <= _LONGEST_REQUEST:
        return False
    said = gist(sentence)
    is_code = len(_CODE_MARK.findall(said)) > 2 + len(said) / 20
    return not is_code and is_telling(said)


def is_telling(said: str) -> bool:
    """Return whether it has a word that is neither a stop word nor an everyday one."""
    return has_keywords(said) and max(weights(said).values(), default=0) >= _TELLING


def without_name(text: str, project: str) -> str:
    """Return the text without the project's name, however its words are joined."""
    if not project:
        return text
    name = r"[\W_]?".join(re.findall(r"[^\W_]+", project))
    rest, found = re.subn(rf"(?i)(?<![a-z\d]){name}(?![a-z\d]) ?", "", unicodedata.normalize("NFKC", text))
    return rest.strip() if found else text


def _cause(failure: Message) -> list[Span]:
    """Return the line that says why it failed, unless it is the red and green of ordinary work."""
    cause = cause_of(failure.text)
    line = next((line for line in failure.text.splitlines() if cause_of(line) == cause), "")
    is_only_a_verdict = shows_failure([line]) and not announces_error(line)
    is_ordinary = _ORDINARY.search(line) or _FILE_TOOL.match(failure.about)
    if is_only_a_verdict or is_ordinary or not has_keywords(cause_of(line)):
        return []
    start = failure.text.index(line)
    return [(start, start + len(line))]
