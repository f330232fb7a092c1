"""Where each session stopped. A hand-off is stored with its session and erased with it; it is never a note."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import filterfalse, islice

from django.db.models import QuerySet
from filelock import Timeout
from pydantic import computed_field

from memories import projects
from memories.safety.injection import injection_reason
from memories.safety.redaction import clean
from memories.system import state
from mining import control
from mining.models import Message, Role, Session, TurnKind
from mining.sessions import discovery, ingest, lifecycle, messages, positions, privacy

_PART_CHARS = 600
_REQUEST_CHARS = 300
_MAX_FILES = 10
_CATCH_UP_SESSIONS, _CATCH_UP_BYTES = 8, 25_000_000
_CATCH_UP_SECONDS = 1.5


@dataclass(frozen=True)
class SessionHandoff:
    session: str
    agent: str
    project: str
    ended: datetime
    title: str
    goal: str  # `goal`, `done` and `left` are the model's, and empty until the session is mined
    done: str
    left: str
    last_request: str  # these two are there when the model has not read the session to its end
    last_reply: str
    branch: str
    files: list[str]
    pull_request: str

    @property
    def parts(self) -> list[tuple[str, str]]:
        """Return all but the title, the date and the project, with their labels."""
        parts = {
            "For": self.goal,
            "Done": self.done,
            "Left": self.left,
            "Last request": self.last_request,
            "Last reply": self.last_reply,
            "Branch": self.branch,
            "Files": ", ".join(self.files),
            "Pull request": self.pull_request,
        }
        return [(label, part) for label, part in parts.items() if part]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return "\n".join(f"{label}: {part}" for label, part in self.parts)


def store(session: Session, *, goal: str, done: str, left: str, up_to: Message) -> None:
    """Keep the model's account of a session as far as the message `up_to`, in place of its earlier one."""
    written = {"goal": _start(clean(goal)), "done": _start(clean(done)), "left": _start(clean(left))}
    if any(written.values()):
        lifecycle.update(session, handoff=written | {"position": up_to.position})


def catch_up(project: str | None) -> None:
    """Read the project's newest sessions now, settled or not, as far as a hook has time for."""
    if control.FILE.damage() or positions.damage():  # the hook must still answer, and its banner names the file
        return
    discovery.scan()
    unread = Session.objects.filter(unread=True)
    if project:  # which is not known of a session that was never read
        unread = unread.filter(project__in=["", *messages.names_of(project)])
    room = _CATCH_UP_BYTES
    # A session that has just ended is being read now, and is worth a moment. A long read must not hold up a hook.
    with suppress(Timeout), state.lock("read").acquire(timeout=_CATCH_UP_SECONDS):
        for session in unread.order_by("-modified")[:_CATCH_UP_SESSIONS]:
            size = int(session.stamp.partition(":")[2] or 0) - ingest.start_of_read(session)
            if size <= room:
                room -= size
                ingest.read_session(session)


def latest(project: str | None, *, since: datetime | None = None, limit: int = 10) -> list[SessionHandoff]:
    """Return the newest hand-offs of a project, or of all."""
    sessions = filterfalse(privacy.is_excluded, worked_in(project, since=since).iterator(limit))
    return list(map(of, islice(sessions, limit)))


def worked_in(project: str | None, *, since: datetime | None = None) -> QuerySet[Session]:
    """Return the sessions that have a hand-off, newest first."""
    sessions = Session.objects.exclude(last_turn_at=None).exclude(state__in=lifecycle.CLOSED)
    if project:
        sessions = sessions.filter(project__in=messages.names_of(project))
    if since:
        sessions = sessions.filter(last_turn_at__gte=since)
    return sessions.defer("recalled", "extracted").order_by("-last_turn_at")


def of(session: Session) -> SessionHandoff:
    """Return a session's hand-off: the model's account, and the last exchange if the model has not read it."""
    written = session.handoff or {}
    unread_by_model = session.dialogue().filter(project="", position__gt=written.get("position", -1))
    request = unread_by_model.filter(role=Role.USER, kind__in=[TurnKind.TEXT, TurnKind.COMMAND]).last()
    reply = unread_by_model.filter(role=Role.ASSISTANT, kind__in=[TurnKind.TEXT, TurnKind.PLAN]).last()
    return SessionHandoff(
        session=session.id,
        agent=session.agent,
        project=projects.canonical(session.project_id) if session.project_id else "",
        ended=session.last_turn_at or session.modified,
        title=_harmless(session.title),
        goal=written.get("goal", ""),
        done=written.get("done", ""),
        left=written.get("left", ""),
        last_request=_start(request.in_full, _REQUEST_CHARS) if request else "",
        last_reply=_end(reply.text, _PART_CHARS) if reply else "",
        branch=session.branch,
        files=session.edited[-_MAX_FILES:],
        pull_request=session.pull_request,
    )


def _start(text: str, chars: int = _PART_CHARS) -> str:
    text = " ".join(text.split())
    return _harmless(text if len(text) <= chars else text[:chars] + "…")


def _end(text: str, chars: int) -> str:
    text = " ".join(text.split())
    return _harmless(text if len(text) <= chars else "…" + text[-chars:])


def _harmless(text: str) -> str:
    """Blank a text that would steer an agent, since a hand-off goes into a later session with no review."""
    return "" if injection_reason(text) else text
