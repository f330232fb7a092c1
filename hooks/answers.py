"""Answering a session's events, whichever agent sent them."""

from functools import partial
from os.path import normpath
from pathlib import Path

from hooks import greeting
from hooks.hosts.base import Host, Json
from memories import projects
from memories.search.commonness import says_something
from memories.system import deferred
from mining.conversations import discovery
from recall import briefing, gate, ranking
from recall.by_file import about_file
from recall.framing import Context
from recall.models import Trigger
from recall.moments.events import AfterTool, Answer, BeforeTool, Ended, Event, Prompted, Start, Started
from recall.moments.place import Place
from recall.session_start import standing


def respond(host: Host, payload: Json) -> Json:
    try:
        event = host.read(payload)
    except ValueError:
        return {}
    return host.write(payload, answer(event) if event else Answer())


def answer(event: Event) -> Answer:
    match event:
        case Started():
            return _on_start(event)
        case Prompted():
            return _on_prompt(event)
        case BeforeTool() | AfterTool():
            return _on_tool(event)
        case Ended():
            deferred.submit(partial(discovery.look_now, event.origin.transcript))
    return Answer()


def _on_start(event: Started) -> Answer:
    place = Place(event.origin)
    greeted = place.window.greeted or event.how == Start.COMPACT
    if event.how == Start.CLEAR:
        place.window.briefed = False
    if event.how in (Start.COMPACT, Start.CLEAR):
        text = place.give(Trigger.RESET, event.how, standing(place.project, place.folder))
    elif not place.window.started:
        text = place.give(Trigger.START, event.how, standing(place.project, place.folder, place.window.seen))
    else:
        text = ""
    # A resumed session may be days old, and the miner may have stopped since.
    return Answer(text) if greeted and event.how != Start.RESUME else _with_greeting(place, text)


def _on_prompt(event: Prompted) -> Answer:
    prompt = event.text
    if len(prompt) < 200 and not says_something(prompt):
        return Answer()
    place = Place(event.origin)
    if place.window.briefed:
        return place.give_unseen(Trigger.PROMPT, prompt, ranking.relevant(prompt, place.project), gate.MOST)
    greeted, obstacle = place.window.greeted, briefing.obstacle()
    found = briefing.brief(prompt, place.project, folder=place.folder, seen=place.window.seen, local=place.is_private)
    text = place.give(Trigger.BRIEFING, prompt, Context(found.text, found.ids))
    if not greeted:
        return _with_greeting(place, text)
    gave_up = not obstacle and briefing.obstacle() == briefing.TOO_SLOW
    return Answer(text, f"[memem] assembly {briefing.assembly_state()}" if gave_up else "")


def _on_tool(event: BeforeTool | AfterTool) -> Answer:
    if isinstance(event, BeforeTool) and not event.origin.agent.takes_context_before_tools:
        return Answer()
    place = Place(event.origin)
    if isinstance(event, AfterTool) and event.failed and event.output:
        return place.give_unseen(Trigger.ERROR, event.output, ranking.relevant(event.output, place.project), 2)
    names = [*event.call.edits, *event.call.reads]
    files = [Path(normpath(Path(event.origin.cwd, name))) for name in names]
    memories = [each for file in files for each in about_file(file, projects.root_of(place.folder), place.project)]
    return place.give_unseen(Trigger.FILE, ", ".join(names), list(dict.fromkeys(memories)), 5)


def _with_greeting(place: Place, text: str) -> Answer:
    place.window.greeted = True
    if welcome := greeting.welcome():
        return Answer("\n\n".join(filter(None, [welcome, text])))
    return Answer(text, greeting.banner())
