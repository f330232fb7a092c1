"""What a prompt is answered with."""

from memories.search.commonness import says_something
from recall import briefing, framing, ranking
from recall.framing import Context
from recall.models import Trigger
from recall.moments import continuity, retraction, starts
from recall.moments.place import Place
from recall.ranking import Ranked

# Later prompts lean on the conversation, so their own words say less about the work and fit more notes by chance.
LATER_BAR = 0.7
_LEAST_RECORDED = 0.1


def on_prompt(place: Place, prompt: str, *, profile: str = "", local: bool = False) -> None:
    """`profile` names the login that pays for a briefing, and `local` keeps the model out of it."""
    starts.drop_waiting_tasks(place.origin.session)
    retraction.tell(place)
    starts.make_up_for_start(place)
    continuity.hand_over(place, prompt)
    if not is_real(prompt):
        return
    ranked = rank(place, prompt)
    place.record({each.memory.id: each.confidence for each in ranked if each.confidence >= _LEAST_RECORDED})
    place.report(each.memory.id for each in ranked if each.passes)
    if place.window.briefed:
        sure = [each.memory for each in ranked if each.passes and each.confidence >= LATER_BAR]
        place.give_notes(Trigger.PROMPT, prompt, list(filter(place.lacks, sure)))
        return
    frame, local = place.frame(framing.BRIEFING), local or place.scope.excluded
    found = briefing.assemble(prompt, place.scope.project, ranked, place.lacks, frame, profile=profile, local=local)
    place.give(Trigger.BRIEFING, prompt, Context(found.text, found.ids), [each.memory for each in ranked])


def rank(place: Place, prompt: str) -> list[Ranked]:
    """Notes that the context has keep their places, so that weaker ones do not move up behind them."""
    return ranking.rank(prompt, place.scope.project, most=briefing.MAX_MEMORIES, skip=place.withholds)


def is_real(prompt: str) -> bool:
    """Whether it says enough to search for, as "ok" does not."""
    return len(prompt) >= 200 or says_something(prompt)
