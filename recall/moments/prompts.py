"""What a prompt is answered with."""

from memories.models import Memory
from memories.search.commonness import says_something
from recall import briefing, framing
from recall.framing import Context
from recall.models import Trigger
from recall.moments import continuity, retraction, starts
from recall.moments.place import Place
from recall.ranking import Ranked

# Later prompts lean on the conversation, so their own words say less about the work and fit more notes by chance.
LATER_BAR = 0.7
LATER_HIGH_BAR = 0.9
_LEAST_RECORDED = 0.1


def on_prompt(place: Place, prompt: str, *, profile: str = "", local: bool = False) -> None:
    """`profile` names the login that pays for a briefing, and `local` keeps the model out of it."""
    starts.drop_waiting_tasks(place.origin.session)
    retraction.tell(place)
    starts.make_up_for_start(place)
    continuity.hand_over(place, prompt)
    if not is_real(prompt):
        return
    ranked = place.rank(prompt)
    place.record({each.memory.id: each.confidence for each in ranked if each.confidence >= _LEAST_RECORDED})
    place.report(each.memory.id for each in ranked if each.passes)
    if place.window.briefed:
        place.give_notes(Trigger.PROMPT, prompt, list(filter(place.lacks, _sure_enough_later(ranked))))
        return
    frame, local = place.frame(framing.BRIEFING), local or place.scope.excluded
    found = briefing.assemble(prompt, place.scope.project, ranked, place.lacks, frame, profile=profile, local=local)
    place.give(Trigger.BRIEFING, prompt, Context(found.text, found.ids), [each.memory for each in ranked])


def is_real(prompt: str) -> bool:
    """Whether it says enough to search for, as "ok" does not."""
    return len(prompt) >= 200 or says_something(prompt)


def _sure_enough_later(ranked: list[Ranked]) -> list[Memory]:
    """The high bar is for all but the best note, and for one that its file or its error would bring anyway."""
    surest = sorted((each for each in ranked if each.passes), key=lambda each: -each.confidence)
    sure = []
    for place, each in enumerate(surest):
        can_wait = place > 0 or each.memory.paths or each.memory.errors
        if each.confidence >= (LATER_HIGH_BAR if can_wait else LATER_BAR):
            sure.append(each.memory)
    return sure
