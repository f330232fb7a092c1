"""The commands that show, change and review memories, and undo those changes."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from django.utils import timezone

from memem_site.management.parsing import Arg, Count, command, positive
from memem_site.management.terminal import Terminal
from memem_site.operations import erasing
from memem_site.operations.erasing import erase
from memem_site.operations.undo import describe, find_change_set, last_action, undo_change_set
from memories import projects, queries, services
from memories.api import MemoryOut
from memories.curation import drafts, review, tidying
from memories.curation.review import ReviewQuestion, ReviewSide
from memories.errors import ChangedSinceError, MememError, NotFoundError
from memories.exchange.syncing import catch_up
from memories.models import Event, Memory
from memories.notes import values
from memories.notes.note import CONDITIONS, GENERAL, Kind, Status
from memories.projects.folders import known_project
from memories.services import ActionResult
from memories.vault import screening, vault_files
from mining import worker
from mining.lessons import instructions
from mining.lessons.reconcile import merged_text
from mining.trials import replay

_ID = Arg("a memory's id, or its first eight characters", metavar="ID")
Id = Annotated[str, _ID]
Ids = Annotated[list[str], _ID]
KindName = Annotated[str, Arg(choices=Kind.values)]
Off = Annotated[bool, Arg("make them ordinary memories again")]

_EDIT, _SKIP, _QUIT = "e", "s", "q"
_MOST_FOR_AN_AGENT = 8
_EDIT_IS_THE_USERS = "Only the user can accept this edit: in the admin (`/memem open`), or in a terminal."
_FOR_THE_USER = (
    "A note that may steer an agent, or that came by another route, is for the user alone to read and approve: "
    "in the admin (`/memem open`), or with `memem review` in a terminal."
)


@command("save")
def save(
    terminal: Terminal,
    text: str,
    *,
    title: str = "",
    project: Annotated[
        str, Arg("default: that of what it replaces, or this folder's; general applies everywhere")
    ] = "",
    tags: Annotated[str, Arg("separated by commas")] = "",
    kind: KindName = "",
    replaces: Annotated[Sequence[str], Arg(metavar="ID")] = (),
) -> services.Saved:
    """Store one memory."""
    if replaces:
        catch_up()
    project = project or services.project_of(replaces) or known_project(Path.cwd()) or GENERAL
    note = services.draft(text, title=title, project=project, kind=kind, tags=values.items(tags))
    note, remark = terminal.audience.asker.placed(note, replaces)
    saved = services.save_memory(note, replaces=replaces, as_typed=text)
    if saved.outcome == "rejected":
        terminal.fail(saved.reason)
    if saved.id:
        where = queries.get_memory(saved.id).project_id
        terminal.say(
            f"{saved.outcome.capitalize()}: {saved.id[:8]}, in {where}. {saved.reason}".rstrip(),
            *filter(None, [remark]),
        )
    return saved


@command("list")
def list_memories(
    terminal: Terminal,
    *,
    project: str = "",
    kind: KindName = "",
    status: Annotated[str, Arg(choices=[*Status.values, "all"])] = Status.ACTIVE.value,
    limit: Annotated[int | None, Arg(parse=positive)] = None,
) -> dict[str, object]:
    """List memories, the latest first."""
    catch_up()
    found = terminal.audience.asker.visible(Memory.objects.order_by("-updated", "-key"))
    if project:
        found = found.filter(project=projects.canonical(project))
    if kind:
        found = found.filter(kind=kind)
    if status != "all":
        found = found.filter(status=status)
    total, shown = found.count(), list(found[:limit])
    width = min(max((len(memory.project_id) for memory in shown), default=0), 24)
    for memory in shown:
        day = str(memory.updated) if memory.dated else ""
        marks = "".join(f" [{mark}]" for mark in _marks(memory))
        terminal.say(f"{memory.id:8.8}  {day:10}  {memory.project_id:{width}}  {memory.kind:10}  {memory.title}{marks}")
    if not total:
        terminal.say("No memory fits. `memem status` names the projects, and `--status all` adds retired notes.")
    elif total > len(shown):
        terminal.say(f"… and {total - len(shown):,} more")
    return {"total": total, "results": [MemoryOut.from_orm(memory) for memory in shown]}


@command("show")
def show(terminal: Terminal, id: Id) -> MemoryOut:
    """Show one memory."""
    catch_up()
    memory = terminal.audience.asker.get_memory(id)
    _refuse_if_hidden(terminal, [memory])
    details = {
        "reason": memory.reason,
        "updated": memory.updated if memory.dated else "",
        "importance": memory.importance,
        "tags": ", ".join(memory.tags),
        "cues": ", ".join(memory.cues),
        "paths": ", ".join(memory.paths),
        "commands": ", ".join(memory.commands),
        "errors": ", ".join(memory.errors),
        **{key: ", ".join(getattr(memory, key)) for key in CONDITIONS},
        "at_finish": "true" if memory.at_finish else "",
        "evidence": memory.evidence,
        "replaced by": memory.replaced_by[:8],
        "contradicts": ", ".join(id[:8] for id in memory.contradicts),
        "related": ", ".join(id[:8] for id in memory.related),
        "file": vault_files.file(memory.path),
    }
    terminal.say(memory.title, _byline(memory), "", memory.content, "")
    terminal.say(*(f"{label:12} {value}" for label, value in details.items() if value))
    return MemoryOut.from_orm(memory)


@command("edit")
def edit(terminal: Terminal, id: Id) -> dict[str, object]:
    """Edit a memory's note in $EDITOR."""
    [memory] = find_memories([id])
    edited = drafts.edit(memory)
    if not edited:
        terminal.say("Nothing changed.")
    elif edited.id != memory.id:
        terminal.say(f"{services.EDIT_HELD} {edited.reason}")
    else:
        terminal.say(f"Saved “{edited.title}”.")
        if edited.status == Status.HELD:
            terminal.say(f"It is held for review. {edited.reason}")
    return dict(MemoryOut.from_orm(edited or memory)) | {"changed": bool(edited)}


@command("deprecate")
def deprecate(terminal: Terminal, ids: Ids) -> ActionResult:
    """Stop recalling memories, and keep their notes."""
    return _report(terminal, services.deprecate_memories(find_memories(ids)))


@command("restore")
def restore(terminal: Terminal, ids: Ids) -> ActionResult:
    """Make deprecated or held memories active."""
    memories = find_memories(ids)
    _refuse_if_hidden(terminal, memories)
    return _report(terminal, services.restore_memories(memories))


@command("delete")
def delete(
    terminal: Terminal,
    ids: Ids,
    *,
    erase: Annotated[bool, Arg("remove the text from every file of memem's; no undo")] = False,
    yes: Annotated[bool, Arg("do not ask before erasing")] = False,
) -> ActionResult:
    """Move memories to the vault's trash, or erase their text for good."""
    outcome = _erase(terminal, ids, yes=yes) if erase else services.delete_memories(find_memories(ids))
    return _report(terminal, outcome)


def _erase(terminal: Terminal, ids: list[str], *, yes: bool) -> ActionResult:
    catch_up()
    titles = erasing.find_memories(ids)
    named = ", ".join(f"“{title}”" for title in titles.values())
    if not (yes or terminal.confirm(f"Erase {named}, with all history? This has no undo.")):
        raise MememError("Nothing was erased.")
    return erase(list(titles))


@command("pin")
def pin(terminal: Terminal, ids: Ids, *, off: Off = False) -> ActionResult:
    """Give memories in full at the start of every context."""
    return _report(terminal, services.pin_memories(find_memories(ids), on=not off))


@command("guard")
def guard(
    terminal: Terminal,
    ids: Ids,
    *,
    off: Off = False,
    dry_run: Annotated[bool, Arg("try one rule on the project's past sessions, and change nothing")] = False,
) -> ActionResult | dict[str, object]:
    """Let memories stop a command or edit that breaks them."""
    memories = find_memories(ids)
    if not dry_run:
        return _report(terminal, services.guard_memories(memories, on=not off))
    if off or len(memories) > 1:
        raise MememError("--dry-run tries one rule, and does not go with --off")
    return _try_rule(terminal, memories[0])


def _try_rule(terminal: Terminal, memory: Memory) -> dict[str, object]:
    rule = replace(memory.as_note(), guard=True)
    if screening.is_blind_guard(rule):
        raise MememError(f"{memory.short_id} names no commands or paths, so there is nothing to try")
    worker.read_what_is_new(wait=True)
    [trial] = replay.try_rules([rule])
    terminal.say(trial.summary)
    for each in trial.examples:
        terminal.say(f"{timezone.localtime(each.time):%Y-%m-%d} {each.session[:8]}  {each.call}\n  {each.wrong}")
        if each.refused or each.said_next:
            terminal.say(f"  you {'refused it' if each.refused else 'said next'}: {each.said_next}".removesuffix(": "))
    examples = [asdict(each) for each in trial.examples]
    return {"sessions": trial.sessions, "occasions": trial.occasions, "broken": len(trial.breaks), "examples": examples}


@command("review")
def review_waiting(
    terminal: Terminal,
    id: Annotated[str, Arg("only what waits about this memory", metavar="ID")] = "",
    *,
    choose: Annotated[str, Arg("answer without being asked; --json lists the choices", metavar="CHOICE")] = "",
) -> ActionResult | dict[str, object] | None:
    """Settle held memories, conflicts and proposals."""
    catch_up()
    tidying.run()
    instructions.check()
    waiting = review.open_questions()
    if id:
        memory = queries.get_memory(id)
        waiting = (question for question in waiting if memory in question.memories)
    outcome = None
    if choose:
        if not (id and (question := next(waiting, None))):
            raise NotFoundError("--choose needs the id of a memory that awaits review.")
        if choose != "reject":
            _refuse_if_hidden(terminal, question.memories)
        if question.diff and choose == "accept" and terminal.audience.is_agent:
            raise MememError(_EDIT_IS_THE_USERS)
        outcome = _settle(terminal, question, choose)
    elif terminal.as_json:
        return {"waiting": [_question_as_json(each) for each in waiting if _may_show(terminal, each)]}
    elif terminal.audience.is_agent:
        _list_for_agent(terminal, list(waiting))
    else:
        for question in waiting:
            if not _ask(terminal, question):
                break
    left = len(list(review.open_questions()))
    terminal.say(f"Still waiting: {left:,}." if left else "Nothing awaits review.")
    return outcome


def _list_for_agent(terminal: Terminal, questions: list[ReviewQuestion]) -> None:
    """List the first questions with their choices, for the agent to put to the user."""
    shown = [each for each in questions if _may_show(terminal, each)]
    for question in shown[:_MOST_FOR_AN_AGENT]:
        id = question.subject.short_id if question.subject else "(settle it in the admin)"
        terminal.say("", f"Question {id}: {question.reason}")
        for side in question.sides:
            terminal.say(*_side_lines(side))
        if question.diff:
            terminal.say(*question.diff.splitlines(), _EDIT_IS_THE_USERS)
        terminal.say("Choices: " + "; ".join(f"{each.choice} ({each.label})" for each in question.answers))
    if hidden := len(questions) - len(shown):
        terminal.say("", f"Not shown: {hidden:,}. {_FOR_THE_USER}")


def _may_show(terminal: Terminal, question: ReviewQuestion) -> bool:
    return all(map(terminal.audience.may_see_note, question.memories))


def _refuse_if_hidden(terminal: Terminal, memories: Sequence[Memory]) -> None:
    if not all(map(terminal.audience.may_see_note, memories)):
        raise MememError(_FOR_THE_USER)


def _ask(terminal: Terminal, question: ReviewQuestion) -> bool:
    """Ask until there is an answer. Returns whether to go on to the next question."""
    terminal.say("", "─" * 40, question.reason)
    for side in question.sides:
        terminal.say("", *_side_lines(side))
    if question.diff:
        terminal.say("", *question.diff.splitlines())
    terminal.say("")
    choices = {word: answer.choice for answer in question.answers for word in (answer.key, answer.choice)}
    while (word := _read_answer(terminal, question)) not in (_SKIP, _QUIT):
        try:
            if word in choices:
                _settle(terminal, question, choices[word])
                return True
            if word == _EDIT and question.subject:
                drafts.edit(question.subject)
        except MememError as error:
            terminal.say(str(error))
        if word in (*choices, _EDIT):
            again = review.refreshed_question(question)
            return _ask(terminal, again) if again else True
    return word == _SKIP


def _read_answer(terminal: Terminal, question: ReviewQuestion) -> str:
    keys = [f"[{answer.key}] {answer.label}" for answer in question.answers]
    terminal.say("  ".join(keys), "[e] Edit  [s] Skip  [q] Quit", "> ", end="")
    line = sys.stdin.readline()
    if not line.endswith("\n") or not sys.stdin.isatty():
        terminal.say("")
    word = line.strip().lower() if line else _QUIT
    return {"edit": _EDIT, "skip": _SKIP, "quit": _QUIT}.get(word, word)


def _settle(terminal: Terminal, question: ReviewQuestion, choice: str) -> ActionResult:
    return _report(terminal, review.settle(question, choice, combine=merged_text))


def _side_lines(side: ReviewSide) -> list[str]:
    memory = side.memory
    heading = " · ".join(filter(None, [side.label, _byline(memory)]))
    if memory.dated:
        heading += f" · {timezone.localdate(review.stated_at(memory))}"
    text = screening.as_scanned(memory.as_note()) or f"{memory.title}\n{memory.content}"
    if memory.content.startswith(memory.title):
        text = text.removeprefix(f"{memory.title}\n")
    lines = text.splitlines()
    if memory.evidence:
        lines.append(f"“{memory.evidence}”")
    return [heading, *(f"  {line}" for line in lines)]


def _question_as_json(question: ReviewQuestion) -> dict[str, object]:
    return {
        "kind": question.kind,
        "reason": question.reason,
        "diff": question.diff,
        "memories": [dict(MemoryOut.from_orm(side.memory)) | {"label": side.label} for side in question.sides],
        "choices": {answer.choice: answer.label for answer in question.answers},
    }


@command("events")
def list_events(terminal: Terminal, *, limit: Count = 20) -> dict[str, object]:
    """Show the latest changes to memories."""
    keys = ("timestamp", "change", "op", "actor", "memory_id", "title", "project")
    events = list(Event.objects.order_by("-pk").values(*keys)[:limit])[::-1]
    for event in events:
        time = f"{timezone.localtime(event['timestamp']):%Y-%m-%d %H:%M}"
        terminal.say(time + "  change {change:.8}  {op:9} {actor:6} {memory_id:8.8}  {title}".format(**event))
    if not events:
        terminal.say("Nothing has changed yet.")
    return {"events": events}


@command("undo")
def undo(
    terminal: Terminal,
    change: Annotated[str, Arg("another action, as `memem events` names it", metavar="CHANGE")] = "",
    *,
    yes: Annotated[bool, Arg("go ahead even if that overwrites a later change")] = False,
    dry_run: Annotated[bool, Arg("only say what would be taken back")] = False,
) -> dict[str, object]:
    """Take back the last action. Run it again for the one before."""
    catch_up()
    change = find_change_set(change) if change else last_action()
    if dry_run:
        what = describe(list(Event.objects.filter(change=change).order_by("pk")[:50]))
        terminal.say(f"`memem undo {change[:8]}` would take back {what}.")
        return {"change": change, "what": what, "dry_run": True}
    try:
        undone = undo_change_set(change, force=yes)
    except ChangedSinceError as error:
        _confirm_overwriting(terminal, error.summary)
        undone = undo_change_set(change, force=True)
    terminal.say(undone.message, *undone.skipped)
    if not undone.did_something:
        terminal.exit_code = 1
    return asdict(undone) | {"message": undone.message}


def _confirm_overwriting(terminal: Terminal, summary: str) -> None:
    try:
        agreed = terminal.confirm(f"{summary} Undo it anyway?")
    except MememError as nobody:
        raise MememError(f"{summary} {nobody}") from None
    if not agreed:
        raise MememError("Nothing changed.")


def find_memories(ids: list[str]) -> list[Memory]:
    """Look up all the ids first, so that nothing is changed if one of them is unknown."""
    catch_up()
    return [queries.get_memory(id) for id in ids]


def _report(terminal: Terminal, outcome: ActionResult) -> ActionResult:
    for failure in outcome.failures:
        terminal.fail(failure)
    hint = " `memem undo` takes it back." if outcome.change else ""
    terminal.say(outcome.message + hint, *outcome.warnings)
    return outcome


def _marks(memory: Memory) -> list[str]:
    """List what sets a memory apart from a plain active one."""
    marks = []
    if memory.status != Status.ACTIVE:
        marks.append(memory.status)
    elif memory.contradicts:
        marks.append("in conflict")
    if memory.pinned:
        marks.append("pinned")
    if memory.guard:
        marks.append("guard")
    if memory.only_on_branch:
        marks.append(f"only on {memory.only_on_branch}")
    return marks


def _byline(memory: Memory) -> str:
    return " · ".join(filter(None, [memory.short_id, memory.project_id, memory.kind, *_marks(memory)]))
