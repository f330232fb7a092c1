"""The commands that show, change and review memories, and undo those changes."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from django.utils import timezone
from typer import Argument, BadParameter, Option

from memem_site.management.terminal import DryRun, Limit, Yes, indented, terminal
from memem_site.operations import erasing
from memem_site.operations.undo import describe, find_change_set, last_action, undo_change_set
from memories import projects, queries, services
from memories.api import MemoryOut
from memories.curation import drafts, review, tidying
from memories.curation.review import ReviewQuestion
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
from mining.models import Session
from mining.trials import replay

Ids = Annotated[list[str], Argument(help="Of each memory, its id or the first eight characters")]
Off = Annotated[bool, Option("--off", help="Make them ordinary memories again")]

_DETAILS = ("reason", "updated", "importance", "tags", "cues", "paths", "commands", "errors", *CONDITIONS, "at_finish")
_SOURCES_AND_LINKS = ("evidence", "replaced_by", "contradicts", "related")
_EVENT_KEYS = ("timestamp", "change", "op", "actor", "memory_id", "title", "project")
_MOST_FOR_AN_AGENT = 8
_EDIT_IS_THE_USERS = "Only the user can accept this edit: in the admin (`/memem open`), or in a terminal."
_FOR_THE_USER = (
    "A note that may steer an agent, or that came by another route, is for the user alone to read and approve: "
    "in the admin (`/memem open`), or with `memem review` in a terminal."
)


def save(
    text: str,
    title: str = "",
    project: Annotated[str, Option(help="Default: that of what it replaces, or this folder's")] = "",
    tags: Annotated[str, Option(help="Separated by commas")] = "",
    kind: Kind | None = None,
    replaces: Annotated[list[str], Option(metavar="ID")] = [],  # noqa: B006  typer makes a new list
) -> services.Saved:
    """Store one memory."""
    if replaces:
        catch_up()
    project = project or services.project_of(replaces) or known_project(Path.cwd()) or GENERAL
    note = services.draft(text, title=title, project=project, kind=str(kind or ""), tags=values.items(tags))
    note, remark = terminal.asker.placed(note, replaces)
    saved = services.save_memory(note, replaces=replaces, as_typed=text)
    if saved.id:
        where = queries.get_memory(saved.id).project_id
        terminal.say(f"{saved.outcome.capitalize()}: {saved.id[:8]}, in {where}. {saved.reason}".rstrip(), remark)
    else:
        terminal.fail(saved.reason)
    return saved


def list_memories(
    project: str = "",
    kind: Kind | None = None,
    status: Literal["active", "deprecated", "held", "all"] = "active",
    limit: Limit = 10**6,
) -> dict[str, object]:
    """List memories, the latest first."""
    catch_up()
    found = terminal.asker.visible(Memory.objects.order_by("-updated", "-key"))
    if project:
        found = found.filter(project=projects.canonical(project))
    if kind:
        found = found.filter(kind=kind)
    if status != "all":
        found = found.filter(status=status)
    total, shown = found.count(), found[:limit]
    width = max((len(memory.project_id) for memory in shown), default=0)
    for memory in shown:
        day = str(memory.updated) if memory.dated else ""
        title = memory.title + "".join(f" [{mark}]" for mark in _marks(memory))
        terminal.say(f"{memory.id:8.8}  {day:10}  {memory.project_id:{min(width, 24)}}  {memory.kind:10}  {title}")
    if not total:
        terminal.say("No memory fits. `memem status` names the projects, and `--status all` adds retired notes.")
    elif total > limit:
        terminal.say(f"… and {total - limit:,} more")
    return {"total": total, "results": list(map(MemoryOut.from_orm, shown))}


def show(id: str) -> MemoryOut:
    """Show one memory."""
    [memory] = _readable(find_memories([id]))
    shown = MemoryOut.from_orm(memory)
    terminal.say(memory.title, _byline(memory), "", memory.content, "", "")
    for key in _DETAILS + _SOURCES_AND_LINKS:
        if value := getattr(shown, key):
            terminal.say(f"{key:14} {', '.join(value) if isinstance(value, list) else value}")
    terminal.say(f"{'file':14} {vault_files.file(memory.path)}")
    return shown


def edit(id: str) -> dict[str, object]:
    """Edit a memory's note in $EDITOR."""
    [memory] = _readable(find_memories([id]))
    edited = drafts.edit(memory)
    if not edited:
        terminal.say("Nothing changed.")
    elif edited.id != memory.id:
        terminal.say(f"{services.EDIT_HELD} {edited.reason}")
    else:
        terminal.say(f"Saved “{edited.title}”. It is {edited.status}. {edited.reason}".rstrip())
    return dict(MemoryOut.from_orm(edited or memory)) | {"changed": bool(edited)}


def deprecate(ids: Ids) -> ActionResult:
    """Stop recalling memories, and keep their notes."""
    return _report(services.deprecate_memories(find_memories(ids)))


def restore(ids: Ids) -> ActionResult:
    """Make deprecated or held memories active."""
    return _report(services.restore_memories(_readable(find_memories(ids))))


def delete(
    ids: Ids,
    erase: Annotated[bool, Option("--erase", help="Remove the text from every file of memem's; no undo")] = False,
    yes: Yes = False,
) -> ActionResult:
    """Move memories to the vault's trash, or erase their text for good."""
    if not erase:
        return _report(services.delete_memories(find_memories(ids)))
    catch_up()
    titles = erasing.find_memories(ids)
    if not (yes or terminal.confirm(f"Erase “{'”, “'.join(titles.values())}”, with all history? This has no undo.")):
        raise MememError("Nothing was erased.")
    return _report(erasing.erase(list(titles)))


def pin(ids: Ids, off: Off = False) -> ActionResult:
    """Give memories in full at the start of every context."""
    return _report(services.pin_memories(find_memories(ids), on=not off))


def guard(ids: Ids, off: Off = False, dry_run: DryRun = False) -> ActionResult | dict[str, object]:
    """Let memories stop a command or edit that breaks them, or try one on the project's past sessions."""
    memories = find_memories(ids)
    if not dry_run:
        return _report(services.guard_memories(memories, on=not off))
    if off or len(memories) > 1:
        raise BadParameter("--dry-run tries one rule, and does not go with --off")
    rule = replace(memories[0].as_note(), guard=True)
    if screening.is_blind_guard(rule):
        raise MememError(f"{rule.id[:8]} names no commands or paths, so there is nothing to try")
    worker.read_what_is_new(wait=True)
    [trial] = replay.try_rules([rule])
    terminal.say(trial.summary)
    examples = []
    for each in trial.examples:
        if not terminal.asker.may_read(Session.objects.get(id=each.session).project_id, each.session):
            continue
        examples.append(each)
        terminal.say(f"{timezone.localdate(each.time)} {each.session[:8]}  {each.call}\n  {each.wrong}")
        if each.refused or each.said_next:
            terminal.say(f"  you {'refused it' if each.refused else 'said next'}: {each.said_next}".removesuffix(": "))
    return {"sessions": trial.sessions, "occasions": trial.occasions, "broken": len(trial.breaks), "examples": examples}


def review_waiting(
    id: Annotated[str, Argument(help="Only what waits about this memory")] = "",
    choose: Annotated[str, Option(help="Answer without being asked; --json lists the choices")] = "",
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
            _readable(question.memories)
        if question.diff and choose == "accept" and terminal.audience.is_agent:
            raise MememError(_EDIT_IS_THE_USERS)
        outcome = _report(review.settle(question, choose, combine=merged_text))
    elif terminal.as_json:
        return {"waiting": [_question_as_json(each) for each in waiting if _may_show(each)]}
    elif terminal.audience.is_agent:
        _list_for_agent(list(waiting))
    else:
        for question in waiting:
            if not _ask(question):
                break
    left = queries.awaiting_review()
    terminal.say(f"Still waiting: {left:,}." if left else "Nothing awaits review.")
    return outcome


def _list_for_agent(questions: list[ReviewQuestion]) -> None:
    """List the first questions with their choices, for the agent to put to the user."""
    shown = list(filter(_may_show, questions))
    for question in shown[:_MOST_FOR_AN_AGENT]:
        _say_question(question)
        terminal.say("Choices: " + "; ".join(f"{each.choice} ({each.label})" for each in question.answers))
    if hidden := len(questions) - len(shown):
        terminal.say("", f"Not shown: {hidden:,}. {_FOR_THE_USER}")


def _ask(question: ReviewQuestion | None) -> bool:
    """Ask until the question is settled or skipped. Returns whether to go on to the next."""
    while question:
        _say_question(question)
        keys = "  ".join(f"[{answer.key}] {answer.label}" for answer in question.answers)
        terminal.say(keys, "[e] Edit  [s] Skip  [q] Quit", "> ", end="")
        word = (sys.stdin.readline() or "quit").strip().lower()
        if word in ("s", "skip", "q", "quit"):
            return word.startswith("s")
        choices = {answer.key: answer.choice for answer in question.answers}
        try:
            if word in ("e", "edit") and question.subject:
                drafts.edit(question.subject)
            else:
                _report(review.settle(question, choices.get(word, word), combine=merged_text))
        except MememError as error:
            terminal.say(str(error))
        question = review.refreshed_question(question)
    return True


def _say_question(question: ReviewQuestion) -> None:
    id = question.subject.short_id if question.subject else "about no note"
    terminal.say("", f"Question {id}: {question.reason}")
    for side in question.sides:
        memory = side.memory
        day = timezone.localdate(review.stated_at(memory)) if memory.dated else "undated"
        text = screening.as_scanned(memory.as_note()) or f"{memory.title}\n{memory.content}"
        terminal.say("", f"{side.label} {_byline(memory)} · {day}".lstrip(), indented(text))
        if memory.evidence:
            terminal.say(indented(f"“{memory.evidence}”"))
    terminal.say(*question.diff.splitlines())


def _question_as_json(question: ReviewQuestion) -> dict[str, object]:
    return {
        "kind": question.kind,
        "reason": question.reason,
        "diff": question.diff,
        "memories": [dict(MemoryOut.from_orm(side.memory)) | {"label": side.label} for side in question.sides],
        "choices": {answer.choice: answer.label for answer in question.answers},
    }


def _may_show(question: ReviewQuestion) -> bool:
    """A question about no note is about a file in some repository, which may be any project's."""
    if not question.memories:
        return terminal.asker.may_enter("")
    return all(map(terminal.audience.may_see_note, question.memories))


def list_events(limit: Limit = 20) -> dict[str, object]:
    """Show the latest changes to memories."""
    latest = filter(terminal.audience.may_see_event, Event.objects.order_by("-pk").iterator())
    keys = [event.pk for event in islice(latest, limit)]
    events = list(Event.objects.filter(pk__in=keys).order_by("pk").values(*_EVENT_KEYS))
    for event in events:
        time = f"{timezone.localtime(event['timestamp']):%Y-%m-%d %H:%M}"
        terminal.say(time + "  change {change:.8}  {op:9} {actor:6} {memory_id:8.8}  {title}".format(**event))
    if not events:
        terminal.say("Nothing has changed yet.")
    return {"events": events}


def undo(
    change: Annotated[str, Argument(help="Another action, as `memem events` names it")] = "",
    yes: Yes = False,
    dry_run: DryRun = False,
) -> dict[str, object]:
    """Take back the last action. Run it again for the one before."""
    catch_up()
    change = find_change_set(change) if change else last_action()
    terminal.audience.admit({"change": change})
    if dry_run:
        what = describe(list(Event.objects.filter(change=change).order_by("pk")[:50]))
        terminal.say(f"`memem undo {change[:8]}` would take back {what}.")
        return {"change": change, "what": what, "dry_run": True}
    try:
        undone = undo_change_set(change, force=yes)
    except ChangedSinceError as error:
        if not terminal.confirm(f"{error.summary} Undo it anyway?"):
            raise MememError("Nothing changed.") from None
        undone = undo_change_set(change, force=True)
    terminal.say(undone.message, *undone.skipped)
    terminal.exit_code = int(not undone.did_something)
    return asdict(undone) | {"message": undone.message}


def find_memories(ids: list[str]) -> list[Memory]:
    """Look up all the ids first, so that nothing is changed if one of them is unknown."""
    catch_up()
    return list(map(queries.get_memory, ids))


def _readable(memories: Sequence[Memory]) -> Sequence[Memory]:
    """Return the memories, or refuse if the audience may not read one of them."""
    if not all(map(terminal.audience.may_see_note, memories)):
        raise MememError(_FOR_THE_USER)
    return memories


def _report(outcome: ActionResult) -> ActionResult:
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
