"""The demo's story: yesterday's session is mined, and today's is answered by the real hooks.

Only the model's reply is prepared. It passes the same checks of evidence and triggers as a live one.
"""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from string import Template

from django.utils import timezone

from hooks import answers
from hooks.answers import host_for
from hooks.client import DEFAULT_AGENT
from memories.models import Memory
from mining import worker
from mining.environment import claude_dir
from mining.lessons import miner
from mining.lessons.extraction import Lessons
from mining.models import Session
from mining.sessions import discovery, handoffs, ingest, lifecycle
from recall import briefing

_FILES = Path(__file__).parent.with_name("demo_story")
_FAILURE = {"command": "pnpm start", "error": "Error: Cannot find module './generated/prisma'"}
_PROMPTS = [
    ("shop-api", "Can I edit the orders migration that we merged last week?"),
    ("报表", "帮我用 pip 装一下 pandas 依赖"),
    ("shop-api", "What is the capital of Australia?"),
]


def scenes() -> Iterator[tuple[str, str]]:
    """Mine the sample sessions, and yield each scene's heading and text."""
    discovery.scan()
    lifecycle.request(Session.objects.all())
    worker.work()
    by_rules = "\n".join(f"{each.project}: {each.content}" for each in Memory.objects.order_by("project", "key"))
    yield from _story(_mine_yesterday())
    yield "With no model at all, explicit statements are still mined. From three more sessions:", by_rules
    for project, prompt in _PROMPTS:
        given = briefing.brief(prompt, project).text or "(nothing)"
        yield f"A new session in {project} asks “{prompt}” Claude gets:", given


def _mine_yesterday() -> Session:
    yesterday = timezone.now() - timedelta(days=1)
    transcript = claude_dir() / "projects" / "storefront" / "yesterday.jsonl"
    transcript.parent.mkdir(parents=True)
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


def _story(session: Session) -> Iterator[tuple[str, str]]:
    yield (
        f"Yesterday, in {session.project_id}:",
        "\n".join(f"{each.role}: {each.in_full}" for each in session.dialogue()),
    )
    notes = Memory.objects.filter(project=session.project_id).order_by("key")
    yield (
        "The refusal becomes a rule, and the failure a fix (the model's reply is a prepared one):",
        "\n".join(f"{note.kind}: {note.title}" for note in notes),
    )
    yield "Today's session starts. Claude is warned before it runs anything:", _given(session, "SessionStart")
    yield "You type “where were we?” Claude gets:", _given(session, "UserPromptSubmit", prompt="where were we?")
    yield (
        f"Should the error come back, in `{_FAILURE['command']}`, its cure comes with it:",
        _given(
            session,
            "PostToolUseFailure",
            tool_name="Bash",
            tool_input={"command": _FAILURE["command"]},
            error=_FAILURE["error"],
        ),
    )


def _given(yesterday: Session, event: str, **fields: object) -> str:
    payload = {"hook_event_name": event, "session_id": "today", "cwd": yesterday.cwd, "source": "startup", **fields}
    output = answers.respond(host_for(DEFAULT_AGENT), payload)
    return str(output.get("hookSpecificOutput", {}).get("additionalContext", "(nothing)"))
