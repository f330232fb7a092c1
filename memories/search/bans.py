"""Telling a rule that forbids its commands or files from a note that is only about them."""

import re

from memories.notes.note import Kind, Note
from memories.search.terms import keywords_in, terms

RULE_KINDS = (Kind.PREFERENCE, Kind.CONVENTION)

# What follows a denial, up to the end of its clause. The full stop in a file's name ends nothing.
_FORBIDDEN = re.compile(
    r"(?i)(?:\b(?:never|not?|avoid|stop|instead of|rather than)\b|n['’]t\b|不要|不准|不许|不得|不能|不用|禁止|别|勿)"
    r"(.+?)(?=[,;:!(—，；：。！\n]|\.(?:\s|$)| - |\b(?:because|since|as|but|instead)\b|$)"
)
_EDITING = set(terms("edit edited editing change modify modified touch write 修改 编辑 改 动"))
_CREATING = set(terms("create creating add adding commit committing generate 创建 新建 添加 提交 生成"))
# Words that do not narrow what is forbidden.
_FILLER = _EDITING | set(
    terms(
        "run running use using used call ever again anything anywhere here locally directly manually hand yourself "
        "command file files folder directory under inside repo repository project codebase generated "
        "用 使用 运行 执行 手动 直接 文件 目录 命令 项目"
    )
)
_NARROWING = re.compile(r"(?i)\b(?:without|unless|until|before|after|if|when|while|except|yet)\b")


def is_checkable(note: Note) -> bool:
    """Return whether a call can break the note."""
    return note.guard or note.has_conditions or is_ban(note)


def is_ban(note: Note) -> bool:
    """Return whether the note's words forbid all its commands and paths outright.

    "Never run npm install" forbids `npm install`. "Never commit secrets" is only about `git commit`.
    """
    triggers = [*note.commands, *note.paths]
    if note.kind not in RULE_KINDS or note.has_conditions or not triggers:
        return False
    text = f"{note.title}\n{note.content}\n{note.evidence}"
    allowed = _FILLER.union(terms(" ".join(triggers)))
    clauses = [
        set(terms(clause))
        for clause in _FORBIDDEN.findall(text)
        if allowed.issuperset(keywords_in(clause)) and not _NARROWING.search(clause)
    ]
    forbids_edits = any(clause & _EDITING for clause in clauses)
    named, said = set().union(*clauses), set(terms(text))
    return all(_names(each, named, said) for each in note.commands) and (forbids_edits or not note.paths)


def keeps_absent(note: Note, path: str) -> bool:
    """Return whether the note may be the very reason that one of its paths does not exist."""
    clauses = [set(terms(each)) for each in _FORBIDDEN.findall(f"{note.title}\n{note.content}")]
    forbids_creating = any(clause & _CREATING and clause.issuperset(terms(path)) for clause in clauses)
    return note.guard or is_ban(note) or forbids_creating


def _names(command: str, forbidden: set[str], said: set[str]) -> bool:
    """A command is named by its program, or by its action if the note names its program nowhere."""
    program, _, action = command.partition(" ")
    words = set(terms(program))
    return bool(words & forbidden) or (not words & said and bool(forbidden.intersection(terms(action))))
