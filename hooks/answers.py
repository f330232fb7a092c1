"""Answering a session's events, whichever agent sent them."""

from dataclasses import replace
from functools import partial

from hooks import greeting
from hooks.agents import claude_code, codex, gemini
from hooks.agents.base import HookInput, HookOutput, Host
from memories.errors import DamagedStateError, MememError
from memories.projects import scope, scope_of
from memories.system import deferred
from mining import profiles
from mining.lessons import urgency
from mining.llm import routing
from mining.llm.route import Route
from mining.models import Session
from mining.sessions import discovery
from mining.sources.turns import NOT_TYPED
from mining.trials import arming
from recall import briefing, deliveries, framing
from recall.events import prompts, starts, tools, watching
from recall.events.hook_context import HookContext
from recall.events.protocol import (
    AfterTool,
    BeforeTool,
    Delegated,
    Ended,
    Event,
    EventOrigin,
    Fetched,
    Finished,
    HookAnswer,
    Prompted,
    Start,
    Started,
    SubagentStarted,
)

HOSTS: dict[str, Host] = {"claude-code": claude_code, "codex": codex, "gemini": gemini}

_routed: set[str] = set()  # the sessions whose keys this process holds


def host_for(agent: str) -> Host:
    if agent not in HOSTS:
        raise MememError(f"memem has no hooks for {agent[:40]!r}; it has them for {', '.join(HOSTS)}")
    return HOSTS[agent]


def respond(host: Host, payload: HookInput, environment: dict[str, str] | None = None) -> HookOutput:
    """Return a hook's output for its input. A malformed input gets an empty one."""
    try:
        event = host.read(payload)
    except ValueError:
        return {}
    if event and environment:
        event = replace(event, origin=replace(event.origin, environment=environment))
    try:
        found = answer(event) if event else HookAnswer()
    except DamagedStateError as error:  # with the exclusions unknown, no note may be given
        found = HookAnswer(message=f"[memem] stopped: {error}") if isinstance(event, Started) else HookAnswer()
    return host.write(payload, found)


def answer(event: Event) -> HookAnswer:
    origin = event.origin
    # A session may be resumed on another route, and a server that has restarted has lost its keys.
    needs_route = (
        origin.environment and origin.session and (isinstance(event, Started) or origin.session not in _routed)
    )
    if needs_route and routing.remember(_as_session(origin), origin.environment):
        _routed.add(origin.session)
    match event:
        case Delegated():
            starts.on_delegation(event)
        case Ended():
            starts.on_end(event)
            scope.leave(event.origin.session)
            profiles.register(event.origin.transcript)
            deferred.submit(partial(discovery.look_now, event.origin.transcript))
        case Started() | SubagentStarted() | Prompted() | BeforeTool() | AfterTool() | Fetched() | Finished():
            hook = HookContext.for_event(event)
            hook.window.transcript = (event.origin.agent.name, event.origin.transcript)
            with hook.window.lock:
                found = _answer_in(hook, event)
            # What a subagent's hook says may never be shown.
            return found if origin.subagent else _with_message(found, "\n".join(arming.take_notices()))
    return HookAnswer()


def _as_session(origin: EventOrigin) -> Session:
    """Return what a hook tells of its session, which may have no row yet."""
    where = scope_of(origin.cwd)
    project = "" if where.excluded else where.project
    profile = profiles.register(origin.transcript)
    return Session(
        id=origin.session,
        agent=origin.agent.name,
        path=origin.transcript,
        profile=profile,
        cwd=origin.cwd,
        project_id=project,
    )


def _answer_in(hook: HookContext, event: Event) -> HookAnswer:
    match event:
        case Started():
            hook.window.answered = False
            return _with_first_report(hook, _on_start(hook, event.how))
        case Prompted() if hook.window.answered:
            return HookAnswer(context=NOT_TYPED)
        case Prompted():
            hook.window.last_prompt = event.text
            watching.on_prompt(hook, event)
            return _with_first_report(hook, _on_prompt(hook, event.text))
        case BeforeTool():
            return tools.before(hook, event.call)
        case AfterTool():
            return tools.after(hook, event.call, event.output, failed=event.failed)
        case Finished():
            return _on_finish(hook, event)
        case Fetched():
            prompts.watch_fetched(hook, event.text)
        case SubagentStarted():
            _pass_on_stated_rules(hook)
            starts.on_subagent_start(hook, event)
    return hook.answer()


def _pass_on_stated_rules(hook: HookContext) -> None:
    """Quote the rules in this turn's prompt to a subagent. They are mined only when the turn ends."""
    rules = urgency.rules_in(deliveries.window(hook.origin.session).last_prompt)
    if rules:
        hook.tell_agent(framing.aside(f"The user has just said: {' '.join(rules)}"))


def _on_start(hook: HookContext, how: Start) -> HookAnswer:
    route = routing.of_session(_as_session(hook.origin))
    # A resumed session may be days old, and the miner may have stopped since.
    is_greeting_due = how == Start.RESUME or not (hook.window.greeted or how == Start.COMPACT)
    starts.on_start(hook, how)
    return _with_greeting(hook, route) if is_greeting_due else hook.answer()


def _on_finish(hook: HookContext, event: Finished) -> HookAnswer:
    if hook.origin.agent.is_one_shot(hook.origin):
        hook.window.answered = True
    if hook.origin.transcript and not hook.origin.subagent:
        deferred.submit(partial(urgency.look_after_turn, hook.origin.transcript))
    return watching.at_finish(hook, event)


def _on_prompt(hook: HookContext, prompt: str) -> HookAnswer:
    if hook.window.briefed or not prompts.is_searchable(prompt):
        prompts.on_prompt(hook, prompt)
        return hook.answer()
    route = routing.of_session(_as_session(hook.origin))
    was_greeted, was_too_slow = hook.window.greeted, briefing.is_too_slow()
    prompts.on_prompt(hook, prompt, route=route, local=not routing.is_mined(hook.origin.agent.name))
    if not was_greeted:
        return _with_greeting(hook, route)
    if not was_too_slow and briefing.is_too_slow():
        return _with_message(hook.answer(), f"[memem] assembly {briefing.assembly_state(route)}")
    return hook.answer()


def _with_greeting(hook: HookContext, route: Route | None) -> HookAnswer:
    hook.window.greeted = True
    found = hook.answer()
    if welcome := greeting.welcome(route):
        return replace(found, context="\n\n".join(filter(None, [welcome, found.context])))
    return _with_message(found, greeting.banner(route))


def _with_first_report(hook: HookContext, found: HookAnswer) -> HookAnswer:
    return replace(found, context="\n\n".join(filter(None, [found.context, greeting.first_report(hook)])))


def _with_message(found: HookAnswer, message: str) -> HookAnswer:
    return replace(found, message="\n".join(filter(None, [message, found.message])))
