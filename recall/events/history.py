"""Quotes an earlier conversation that clearly fits a prompt, as long as it is not mined and so has left no note."""

import re
from dataclasses import replace

from memories.safety.injection import injection_reason
from memories.search import semantic
from memories.search.keywords import Document
from memories.search.matches import Found, Scorer
from memories.search.query import Query, understand
from memories.search.terms import indexed
from mining.llm import routing
from mining.models import Message, Role, Session, State, TurnKind
from mining.sessions import messages
from recall import framing, gate, transcripts
from recall.events import resume_prompts
from recall.events.hook_context import HookContext
from recall.models import Trigger
from recall.transcripts import TranscriptHit

_HEADING = "memem: an earlier conversation here, quoted as background. Things may have changed since."
_UNMINED = (State.HISTORY, State.WAITING, State.FAILED, State.PARKED)
_FEWEST_TERMS = 3
_FEWEST_RARE_WORDS = 2  # what is all in the project's everyday words, such as a merge conflict, is routine
_CANDIDATES, _HITS = 30, 4
_TURN_CHARS, _OUTCOME_CHARS = 250, 600
_MOST_POSTINGS = 5000  # turns that one search ranks
_BAR, _LATER_BAR = 0.7, 0.9  # for a session's first prompt, and for the others
_LEAST_COVERAGE = 0.45
_MOST_OF_REQUEST, _MOST_OF_PROMPT = 0.6, 0.7
_LEAST_COSINE = 0.55
_LEAST_IN_REQUEST, _LEAST_IN_REVISION = 0.3, 0.2  # of the prompt, which the user's own earlier words must have

# An order is given anew each time, and how the last one went says nothing about this one.
_ORDER = re.compile(
    r"(?im)(?:^|[.,;!?] )\W*(?:(?:and|then|now|also|please) )*(?:yes|ok|okay|good|cool|go|let['’]?s|commit|push|merge"
    r"|rebase|create|open|update|bump|publish|release|run|plan|ask|review|check|read|write|add|make|use|file)\b"
    r"|\b(?:(?:can|should|shall) (?:we|you)|(?:we|i) (?:should|need to|want to)|what next)\b"
    r"|^(?:好的?|可以|请|帮我)?[，,]?(?:提交|推送|合并|发布|创建|更新|运行)"
)
_TROUBLE_OR_QUESTION = re.compile(
    r"(?i)\b(?:bugs?|\w*errors?|\w*exception|fail\w*|crash\w*|broken?|wrong|hangs?|slow|flaky|times? out|twice"
    r"|cannot|(?:ca|wo)n['’]t|is back|why|how (?:do|did) we|(?:what|which)\b.{0,40}\b(?:did|do) we)\b"
    r"|(?:n['’]t|not) work|\b(?:is|are)\b.{0,60}\bagain\b"
    r"|错|失败|异常|乱码|超时|崩溃|又|为什么"
)
# To name the same file, branch or helper is not to have the same subject.
_REFERENCE = re.compile(r'@"[^"]{1,80}"|(?<![!-~])(?:@|[!-~]{0,200}/[!-~]{0,200}[-/.]\w)[!-~]*')


def quote(hook: HookContext, prompt: str) -> None:
    """Give the passage that settled what the prompt asks, if there is one."""
    said = understand(prompt).text
    if hook.scope.excluded or not _may_be_settled(said, is_first=not hook.window.briefed):
        return
    others = Session.objects.filter(project=hook.scope.project, state__in=_UNMINED).exclude(id=hook.origin.session)
    if not others.filter(messages__mined=False).exists():
        return
    hit = _clear_fit(hook, said)
    if not hit or (mark := f"session {hit.passage.session}") in hook.window.seen:
        return
    frame = framing.Frame(_HEADING, hook.room, hook.origin.agent.size, preface=False)
    if frame.add_text(_entry(hit)):
        hook.window.seen.add(mark)
        hook.quote_sessions(Trigger.PROMPT, prompt, frame.render().text, [hit.passage.session])
        hook.tell_user("recalled", [f"a conversation of {hit.passage.date}"])


def _clear_fit(hook: HookContext, said: str) -> TranscriptHit | None:
    """Return the latest word on the prompt's subject, unless that is mined: then the notes speak for it."""
    query = understand(said if _TROUBLE_OR_QUESTION.search(said) else _REFERENCE.sub(" ", said))
    if not query.has_keywords or len(query.terms) < _FEWEST_TERMS:
        return None
    counts, total = messages.frequencies(query.entries)
    scorer = Scorer(query, counts, total)
    if scorer.query_weight < _FEWEST_RARE_WORDS:
        return None
    hits = _hits(hook, query, counts)
    bar = _LATER_BAR if hook.window.briefed else _BAR
    first = next((hit for hit in hits if _confidence(hit, query, scorer, total) >= bar), None)
    if not first:
        return None
    on_subject = [each for each in hits if _asked_before(each, query, scorer) >= _LEAST_IN_REVISION]
    hit = next((each for each in on_subject if transcripts.revises(each, first)), first)
    if hit.turns[-1].mined or hit.match.session.state not in _UNMINED or injection_reason(_entry(hit)):
        return None
    return hit


def _may_be_settled(said: str, *, is_first: bool) -> bool:
    """Return whether an earlier conversation could answer this. Most later prompts only steer the present one."""
    if resume_prompts.asks_to_resume(said, is_first=is_first):
        return False
    return bool(_TROUBLE_OR_QUESTION.search(said)) or (is_first and not _ORDER.search(said))


def _hits(hook: HookContext, query: Query, counts: dict[str, int]) -> list[TranscriptHit]:
    """Search the other sessions that a person led in this project, on this route, by the query's rarest words."""
    rare, postings = [], 0
    for entry in sorted(counts, key=counts.__getitem__):
        postings += counts[entry]
        if counts[entry] and postings <= _MOST_POSTINGS:
            rare.append(entry)
    if not rare:
        return []
    keys = messages.search(rare, hook.scope.project, _CANDIDATES)
    said = Message.objects.filter(pk__in=keys).exclude(role=Role.TOOL).exclude(session__state=State.SKIPPED)
    said = said.exclude(kind=TurnKind.REPORT).exclude(session__automated=True, session__wanted=False)
    said = said.exclude(session=hook.origin.session).exclude(forks=hook.origin.session)
    wanted = set(said.values_list("pk", flat=True))
    is_shown = routing.shown_to(hook.origin.session, hook.origin.cwd)
    hits = transcripts.hits_among([key for key in keys if key in wanted], query, is_shown, _HITS)
    return [hit for hit in hits if len(hit.turns) > 1]  # a question with no answer settles nothing


def _asked_before(hit: TranscriptHit, query: Query, scorer: Scorer) -> float:
    """Return the share of the prompt that the passage's request has. An agent's long reply fits much by chance."""
    return scorer.match(Document(0, query.read(indexed(_excerpts(hit)[0])), [], [])).coverage


def _confidence(hit: TranscriptHit, query: Query, scorer: Scorer, total: int) -> float:
    """Judge a passage as the gate would a note, with the user's request as its title."""
    if _asked_before(hit, query, scorer) < _LEAST_IN_REQUEST:
        return 0
    request, *rest = excerpts = _excerpts(hit)
    match = scorer.match(Document(0, query.read(indexed(request)), query.read(indexed(" ".join(rest))), []))
    # Another fault of the same part shares the part's name, which is about half of each report.
    if match.phrase < _MOST_OF_REQUEST and match.coverage < _MOST_OF_PROMPT:
        return 0
    found = Found([match], total, scorer.query_weight, understood=0)
    if index := semantic.index():
        embedder = index.embedder
        cosine = float(embedder.query(query.text) @ embedder.note(["\n".join(excerpts), request]))
        match.cosine = embedder.calibration.scaled(cosine)
        understood = embedder.understands(query.text)
        found = replace(found, understood=understood, by_default_model=embedder.calibration.is_default)
    signals = gate.signals_of(match, found, query, behind=0, ahead=0)
    is_close = signals["meaning"] >= _LEAST_COSINE if "meaning" in signals else match.coverage >= _LEAST_COVERAGE
    return gate.confidence(signals, gate.weights_for(signals)) if is_close else 0


def _excerpts(hit: TranscriptHit) -> list[str]:
    return [
        framing.shortened(turn.in_full, _TURN_CHARS if turn.role == Role.USER else _OUTCOME_CHARS) for turn in hit.turns
    ]


def _entry(hit: TranscriptHit) -> str:
    lines = [f"[{hit.passage.date}, turn {hit.turns[-1].pk}]"]
    for turn, excerpt in zip(hit.turns, _excerpts(hit), strict=True):
        lines.append(f"{transcripts.speaker_of(turn, hit.match.session.agent)}: {excerpt}")
    return "\n".join(lines)
