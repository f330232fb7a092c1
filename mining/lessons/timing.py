"""Some requests are the user's to time. Asking for a commit every day is no leave to commit unasked."""

import re
from dataclasses import replace

from memories.notes.note import Kind, Note, Status

UNASKED = "It would have the agent do unasked what you have only ever asked for."

_ACTIONS = (
    r"(?:\b(?:commit|push|merg|rebas|releas|publish|deploy|ship|revert|delet)(?:e|es|ed|s|ing|ted|ting|ped|ping)?\b"
    r"|\b(?:open|create|raise)s? (?:an? |the )?(?:draft )?(?:PR|pull request)"
    r"|提交|推送|合并|发布|发版|部署|上线|删除|回滚)"
)
_ACTION = re.compile(_ACTIONS, re.IGNORECASE | re.ASCII)
# In these the action is forbidden, is the occasion for something else, or is a noun.
_NOT_ASKED_FOR = re.compile(
    rf"\b(?:never|not|don['’]?t|avoid|without|before|prior to|when|if|in|on|for|every|each)\b[^,.;:\n]*"
    rf"|{_ACTIONS} (?:messages?|notes?|conflicts?)|(?:不要|不得|禁止|别)[^，。；]*|{_ACTIONS}[^，。；]{{0,6}}[前时]",
    re.IGNORECASE | re.ASCII,
)
_LEAVE = re.compile(
    r"(?i)\b(?:automatically|proactively|unasked|unprompted|on your own"
    r"|without (?:being |first )?(?:ask|told|wait|prompt)"
    r"|(?:no need to|do not|don['’]t) (?:ask|wait))|自动|主动|无需|不用问|不必"
)
_FORBIDS = re.compile(r"(?i)\b(?:never|(?:do not|don['’]t)(?! ask| wait))\b|不要|不得|禁止")
_OCCASION = re.compile(r"(?i)\b(?:always|after|once|whenever|when|as soon as|at the end|every|each)\b|每次|总是|后")
_ON_REQUEST = re.compile(
    r"(?i)\b(?:when(?:ever)?|if|once|until|after) (?:\w+ ){0,2}(?:ask|told|say|request)|\bon request"
    r"|用户[^，。]{0,4}(?:要求|说|让)|要求[^，。]*时"
)
_HAN = re.compile("[\u4e00-\u9fff]")


def kept_to_requests(note: Note) -> Note:
    """Return the note so that it only says how to do what the user times. One that says when is held."""
    text = f"{note.title}\n{note.content}"
    if not asks_for_action(text):
        return note
    note = replace(note, at_finish=False, must_run=[each for each in note.must_run if not _ACTION.search(each)])
    may_name_occasions = note.kind == Kind.PROCEDURE or _ON_REQUEST.search(text)
    for sentence in re.split(r"[.;。；\n]", text):
        if not _ACTION.search(sentence) or _FORBIDS.search(sentence):
            continue
        sets_its_own_time = not may_name_occasions and asks_for_action(sentence) and _OCCASION.search(sentence)
        if sets_its_own_time or _LEAVE.search(sentence):
            return replace(note, status=Status.HELD.value, reason=UNASKED)
    lead, ending = "When asked: ", "\nDo this only when the user asks."
    if _HAN.search(note.title):
        lead, ending = "用户要求时：", "\n仅在用户要求时才这样做。"
    if asks_for_action(note.title) and not _ON_REQUEST.search(note.title):
        note = replace(note, title=lead + note.title)
    return note if _ON_REQUEST.search(note.content) else replace(note, content=note.content + ending)


def asks_for_action(text: str) -> bool:
    """Return whether the text asks for a commit, a release or the like."""
    return bool(_ACTION.search(_NOT_ASKED_FOR.sub("", text)))
