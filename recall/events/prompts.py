"""Answers a prompt: with the notes that fit it, and with corrections to those that were given before."""

import re
from dataclasses import replace

from memories import queries
from memories.models import Memory, Revision
from memories.notes.note import Kind, Status
from memories.queries import Retraction
from memories.search.terms import has_keywords, keywords_in, share_within
from mining.llm.route import Route
from recall import briefing, framing
from recall.events import continuity, history, new_rules, starts
from recall.events.hook_context import HookContext
from recall.framing import Frame, FramedText
from recall.models import Trigger
from recall.ranking import Ranked

# Later prompts lean on the conversation, so their own words say less about the work and fit more notes by chance.
LATER_BAR = 0.7
LATER_HIGH_BAR = 0.9
_LEAST_RECORDED = 0.1
_MOST_OF_A_CUE = 0.8
_CORRECTION_HEADING = "memem correction"
_ID_OF_ENTRY = re.compile(r"(?m)^\[([^\s,\]]{8})[,\]]")


def on_prompt(hook: HookContext, prompt: str, *, route: Route | None = None, local: bool = False) -> None:
    """Answer a prompt. `route` is the session's, for a briefing, and `local` keeps the model out of it."""
    starts.drop_waiting_tasks(hook.origin.session)
    revision = Revision.current()
    _retract_outdated(hook, revision)
    starts.make_up_for_start(hook)
    new_rules.give(hook, revision)
    continuity.hand_over(hook, prompt)
    if not is_searchable(prompt):
        return
    ranked = [each for each in hook.rank(prompt) if hook.is_for_here(each.memory, prompt)]
    hook.record_matches({each.memory.id: each.confidence for each in ranked if each.confidence >= _LEAST_RECORDED})
    hook.mark_in_use(each.memory.id for each in ranked if each.passes)
    # A briefing may sum a note up, and steps must come whole.
    procedures = [each.memory for each in ranked if _asks_for_procedure(prompt, each)][:1]
    hook.deliver_notes(Trigger.PROMPT, prompt, list(filter(hook.is_needed, procedures)))
    if not any(each.passes for each in ranked):
        history.quote(hook, prompt)
    if hook.window.briefed:
        hook.deliver_notes(Trigger.PROMPT, prompt, list(filter(hook.is_needed, _sure_enough_later(ranked))))
        return
    frame = hook.new_frame(framing.BRIEFING)
    local = local or hook.scope.excluded
    found = briefing.assemble(prompt, hook.scope.project, ranked, hook.is_needed, frame, route=route, local=local)
    hook.deliver(Trigger.BRIEFING, prompt, FramedText(found.text, found.ids), [each.memory for each in ranked])


def is_searchable(prompt: str) -> bool:
    """Return whether the prompt says enough to search for. "ok" does not."""
    return len(prompt) >= 200 or has_keywords(prompt)


def _asks_for_procedure(prompt: str, found: Ranked) -> bool:
    """Return whether the prompt has one of a procedure's cues, and fits it or says little else."""
    if found.memory.kind != Kind.PROCEDURE:
        return False
    said = keywords_in(prompt)
    for cue in map(keywords_in, [found.memory.title, *found.memory.cues]):
        if share_within(cue, set(said)) >= _MOST_OF_A_CUE and (found.passes or share_within(said, set(cue)) >= 0.5):
            return True
    return False


def _sure_enough_later(ranked: list[Ranked]) -> list[Memory]:
    """Return the notes that fit a later prompt surely enough.

    The high bar is for all but the best note, and for one that its file or its error would bring anyway.
    """
    surest = sorted((each for each in ranked if each.passes), key=lambda each: -each.confidence)
    sure = []
    for position, each in enumerate(surest):
        can_wait = position > 0 or each.memory.paths or each.memory.errors
        if each.confidence >= (LATER_HIGH_BAR if can_wait else LATER_BAR):
            sure.append(each.memory)
    return sure


# Corrections


def watch_fetched(hook: HookContext, text: str) -> None:
    """Log the notes that the agent looked up by itself, as they can go out of date too."""
    ids = _ID_OF_ENTRY.findall(text)
    memories = list(Memory.objects.named(ids).filter(status=Status.ACTIVE)) if ids else []
    if memories:
        hook.log_delivery(Trigger.FETCH, "", FramedText("The tool's answer", [memory.id for memory in memories]))


def _retract_outdated(hook: HookContext, revision: int) -> None:
    """Tell the agent of each note that it was given which has since been corrected or withdrawn."""
    window = hook.window
    if not window.given_at or revision == window.checked_revision:
        return
    changes = queries.retractions(window.given_at)
    notice = hook.new_frame(_CORRECTION_HEADING)
    told = []
    for change in changes:
        successor = _successor(hook, change)
        if not _add_correction(notice, change, successor):
            continue
        told.append(change.id)
        if successor:
            hook.tell_user("corrected", [successor.title])
        else:
            hook.tell_user("withdrawn", [change.title])
    if told:
        cause = "; ".join(id[:8] for id in told)
        hook.deliver(Trigger.RETRACTION, cause, replace(notice.render(), withdrawn=told))
    if len(told) == len(changes):  # or the rest are told at the next prompt
        window.checked_revision = revision


def _successor(hook: HookContext, change: Retraction) -> Memory | None:
    now = change.now
    return now if now and now.project_id in hook.projects and hook.applies(now) else None


def _add_correction(notice: Frame, change: Retraction, now: Memory | None) -> bool:
    """Say what has become of a note, and return whether that fitted."""
    old = f"The note {change.id[:8]} that you were given"
    if not now:
        return notice.add_text(f'{old}, "{framing.shortened(change.title, 200)}", is withdrawn. Do not rely on it.')
    if now.id in notice.ids:
        return notice.add_text(f"{old} is replaced by {now.short_id} too.")
    verb = "corrected. It now says" if now.id == change.id else "replaced by this one"
    return notice.add_whole_or_title(now, lead=f"{old} has been {verb}:\n")
