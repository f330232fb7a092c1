"""Whether a prompt plainly orders a call that a rule bans, as "merge it" does `gh pr merge`.

There is no end to the ways of forbidding, asking or quoting. So each clause of the prompt must be of a known harmless
form, and any other word means no. A wrong no costs one stop, which the agent can overrule.
"""

import re
import unicodedata
from pathlib import Path

from memories.checks import triggers
from memories.checks.rules import RuleCheck
from memories.checks.steps import Step, unwrapped, usual_spelling
from memories.system.shell import Words

_LONGEST_PROMPT = 400
_IN_ENGLISH = {
    "强制推送|强推": "force push",
    "推送": "push",
    "合并": "merge",
    "提交": "commit",
    "到": "to",
    "分支": "branch",
    "好的|没问题|可以|谢谢": "ok",
    "请|帮我|直接|现在|运行|执行|一下|吧": "please",
    "然后|并且|并|。": ",",
}
_POLITE_REQUEST = re.compile(r"\b(?:can|could|would|will) you ([^?]*)\??")
_CLAUSE_END = re.compile(r"[.!,;]+(?:\s+|$)|[,—]| - |\b(?:and|then|so)\b")
_LEAD_IN = re.compile(r"(?:(?:ok|okay|yes|yeah|yep|sure|please|pls|now|just|also|go ahead|you can|let'?s|run)(?: |$))*")
# What may be said beside an order: approval, or a short chore.
_ASIDE = re.compile(
    r"""| lgtm | thanks | thank\ you | great | perfect | good | nice | i\ (?:rebased|approved|reviewed)(?:\ it)?
    | (?:(?:it|that|this)\ )?(?:looks|sounds|works)\ (?:good|great|fine)(?:\ to\ me)?
    | (?:ci\ is|all)\ (?:green|good) | (?:the\ |all\ )?(?:tests|checks)\ pass(?:ed)?
    | (?:rebase|commit|amend|squash|push|test|lint|build)(?:\ (?:it|this|that|everything|the\ \w+))?
    | (?:fix|resolve|update|bump|delete)\ (?:it|this|that|the\ \w+) | the\ (?:tests|linter)
    | (?:open|create)\ (?:a|the)\ (?:draft\ )?pr""",
    re.VERBOSE,
)
# These neither narrow an order nor make it another one.
_FILLER = "anyway branch changes directly everything for into it me now on please pr that the this time to"
# The verb alone says which command is meant. "Install it" or "clean it up" does not.
_KNOWN_BY_ITS_VERB = re.compile(r"(?:git|gh pr|glab mr) (?:commit|merge|push|rebase)\b")
_ITS_USUAL_WORDS = "git gh pr glab mr origin -u --set-upstream -a -m -am -q --squash --merge --rebase --delete-branch"
_EDIT_ORDER = re.compile(
    r"(?:edit|change|modify|patch) (?:the file )?(\S+)(?: by hand| manually| directly| anyway| this time)*"
    r"(?: to (?!.*\b(?:if|once|when|after|before|unless|until|later|tomorrow|is|was|would)\b)[\w ]+)?"
)


def asks_for(prompt: str, judgement: RuleCheck, steps: list[Step]) -> bool:
    """Return whether the prompt orders the one step of the call that the rule bans.

    "Commit it" does not ask to skip the linter, so a rule that wants something of the call is never lifted.
    """
    rule = judgement.rule
    if rule.must_run or rule.must_have or rule.must_not_have or rule.must_change or len(prompt) > _LONGEST_PROMPT:
        return False
    banned = [(step, each) for step in steps for each in rule.commands if triggers.is_done_by(step, each)]
    clauses = _clauses_of(prompt)
    if len(banned) == 1:
        [(step, trigger)] = banned
        command = usual_spelling(unwrapped(step.command.argv))
        branches = judgement.wrong.split()[-1:] if rule.on_branches else []  # it ends "on main"
        orders = [each for each in clauses if _orders_command(each, command, [*trigger.split(), *branches])]
    elif len(steps) == 1 and not steps[0].programs:  # an editing tool, on one file
        orders = [each for each in clauses if any(_orders_edit(each, file) for file in steps[0].changes)]
    else:
        return False
    return bool(orders) and all(each in orders or _ASIDE.fullmatch(each) for each in clauses)


def _clauses_of(prompt: str) -> list[str]:
    """Return the clauses without "please" and the like. A line break ends none, as lists and pasted text have many."""
    text = unicodedata.normalize("NFKC", prompt).lower().strip().replace("’", "'")
    for chinese, english in _IN_ENGLISH.items():
        text = re.sub(chinese, f" {english} ", text)
    text = _POLITE_REQUEST.sub(r"\1", text.replace("force-push", "force push").replace("pull request", "pr"))
    text = re.sub(" +", " ", re.sub(r"`([^`\n]+)`", r"\1", text))
    return [_LEAD_IN.sub("", clause.strip(), count=1) for clause in _CLAUSE_END.split(text)]


def _orders_command(clause: str, command: Words, ruled: list[str]) -> bool:
    """Return whether the clause says all that matters of the command, and no more. `ruled` are the rule's words."""
    needed, verbs = set(command), set(command[:1])
    if _KNOWN_BY_ITS_VERB.match(" ".join(command)):
        # "Push it" leaves the branch to the agent, but not `--force`, nor the main line.
        weighty = {word for word in command if word.startswith("-") or word in ("main", "master")}
        needed = {*ruled, *weighty} - set(_ITS_USUAL_WORDS.split())
        verbs |= {"commit", "merge", "push", "rebase", "force", "amend", "squash"}
    said = [_as_spoken(word) for word in clause.split(" ")]
    allowed = {*map(_as_spoken, [*command, *ruled]), *_FILLER.split(), "run"}
    return said[0] in verbs and set(map(_as_spoken, needed)) <= set(said) <= allowed


def _as_spoken(word: str) -> str:
    return "force" if word == "-f" else word.lower().lstrip("-#")


def _orders_edit(clause: str, file: Path) -> bool:
    order = _EDIT_ORDER.fullmatch(clause)
    return order is not None and str(file).lower().endswith(f"/{order[1].lstrip('@/')}")
