"""The demo's story: the report finds a habit, a rule is said once, and its break is stopped.

Only the model's reply is prepared. It passes the same checks of evidence and triggers as a live one.
"""

import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from string import Template

from django.utils import timezone

from hooks import answers
from hooks.answers import host_for
from hooks.client import DEFAULT_AGENT
from memem_site.operations import reporting
from memories.models import Memory
from memories.system import deferred
from mining import worker
from mining.environment import claude_dir
from mining.lessons import miner
from mining.lessons.extraction import Lessons
from mining.models import Session
from mining.sessions import discovery, handoffs, ingest, lifecycle
from mining.trials import arming

_FILES = Path(__file__).parent.with_name("demo_story")
_FOLDER = "/home/dev/storefront"  # as in session.jsonl
_EARLIER_REQUESTS = [
    ("Add a size filter to the product list.", "Now update the changelog."),
    ("The cart total ignores coupons.", "Update the changelog too."),
    ("Show delivery dates at checkout.", "Please update the changelog."),
    ("Search should find misspelled names.", "And update the changelog."),
]


def scenes() -> Iterator[tuple[str, str]]:
    """Play the story, and yield each scene's heading and text."""
    discovery.scan()  # the sample sessions, so that the admin has something to show
    lifecycle.request(Session.objects.all())
    worker.work()
    _store_earlier_sessions()
    yield "`memem report` reads your earlier sessions, with no model:", str(reporting.report(Path(_FOLDER).name))

    session = _mine_yesterday()
    yield (
        "Yesterday you refused a command, and said why:",
        "\n".join(f"{each.role}: {each.in_full}" for each in session.dialogue()),
    )
    arming.settle(arming.untried())
    notes = Memory.objects.filter(project=session.project_id).order_by("key")
    yield (
        "That becomes a rule, and the failure a fix (the model's reply is a prepared one):",
        "\n".join(f"{note.kind}: {note.title}{' (a guard)' if note.guard else ''}" for note in notes),
    )

    yield "Today's session starts, and the agent is given:", _given("SessionStart", source="startup")
    yield (
        "It tries `npm i sharp` all the same, and is stopped:",
        _given("PreToolUse", tool_name="Bash", tool_input={"command": "npm i sharp"}),
    )
    deferred.run()


def _transcript(name: str) -> Path:
    folder = claude_dir() / "projects" / "storefront"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{name}.jsonl"


def _store_earlier_sessions() -> None:
    for number, (task, afterthought) in enumerate(_EARLIER_REQUESTS):
        time = timezone.now() - timedelta(days=10 - number)
        turns = [("user", task), ("assistant", "Done."), ("user", afterthought), ("assistant", "Done.")]
        transcript = _transcript(f"earlier-{number}")
        with transcript.open("w", encoding="utf-8") as file:
            for place, (role, text) in enumerate(turns):
                record = {"type": role, "uuid": f"earlier-{number}-{place}", "message": {"content": text}}
                print(json.dumps(record | {"cwd": _FOLDER, "timestamp": time.isoformat()}), file=file)
        ingest.read_session(discovery.notice(transcript))


def _mine_yesterday() -> Session:
    yesterday = timezone.now() - timedelta(days=1)
    transcript = _transcript("yesterday")
    transcript.write_text(Template((_FILES / "session.jsonl").read_text()).substitute(yesterday=yesterday.isoformat()))
    ingest.read_session(discovery.notice(transcript))
    [session] = lifecycle.request(Session.objects.filter(id=transcript.stem))
    reply = Lessons.model_validate_json((_FILES / "reply.json").read_bytes())
    last = session.messages.latest("pk")
    assert reply.handoff
    handoffs.store(session, **reply.handoff.model_dump(), up_to=last)
    lifecycle.update(session, extracted={"up_to": last.pk, **reply.model_dump(mode="json", include={"memories"})})
    miner.mine_pieces([session])
    return session


def _given(event: str, **fields: object) -> str:
    """Return what the agent reads of a hook's answer."""
    payload = {"hook_event_name": event, "session_id": "today", "cwd": _FOLDER, **fields}
    output = answers.respond(host_for(DEFAULT_AGENT), payload).get("hookSpecificOutput", {})
    return output.get("permissionDecisionReason") or output.get("additionalContext", "(nothing)")
