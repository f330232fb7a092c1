"""Cleaning again what an earlier version stored, since this one may mask more."""

import json
from contextlib import suppress

from memories.errors import MememError
from memories.exchange import playbooks
from memories.models import Event, Memory, NoteFile, Playbook
from memories.safety.redaction import clean, clean_output, each_text, without_credentials_of
from memories.search import keywords
from memories.system import state
from memories.system.files import write_atomically
from memories.vault import audit, writer
from mining.models import Message, Session, TurnKind
from mining.sessions import privacy
from recall.models import Delivery, Trigger

_NOTE_TEXTS = ("title", "content", "evidence", "reason", "cues", "commands", "errors")


def run() -> None:
    _clean_sessions()
    _clean_history()
    _clean_notes()


def _clean_sessions() -> None:
    for failure in Message.objects.filter(kind=TurnKind.FAILURE):
        if (text := clean_output(without_credentials_of(failure.about, failure.text))) != failure.text:
            Message.objects.filter(pk=failure.pk).update(text=text)
    privacy.clean_rows(Delivery.objects.filter(trigger=Trigger.ERROR), ("cause",), clean_output)
    privacy.clean_rows(Delivery.objects.all(), ("cause", "text"), clean)
    for session in Session.objects.all():
        privacy.clean_session(session, clean)
        if echoes := privacy.echoes_in(session.agent, session.path):
            privacy.clean_session(session, echoes.hide)
            privacy.clean_rows(Delivery.objects.filter(session=session.id), ("cause",), echoes.hide)


def _clean_history() -> None:
    for rename in Event.objects.filter(after__has_key="own_text"):
        assert rename.after
        rename.after["own_mark"] = playbooks.mark_of(rename.after.pop("own_text"))
        rename.save()
    privacy.clean_rows(Event.objects.all().iterator(), ("title", "label", "before", "after"), clean)
    for log in state.path("").glob("events.jsonl*"):
        lines = []
        for line in log.read_bytes().splitlines():
            with suppress(ValueError):  # a half-written line is of no use to anyone
                lines.append(json.dumps(each_text(json.loads(line), clean), ensure_ascii=False) + "\n")
        write_atomically(log, "".join(lines).encode())


def _clean_notes() -> None:
    """Clean every note's row, and its file if no person has had a hand in that. `doctor` names the other files."""
    privacy.clean_rows(Playbook.objects.all(), ("overview",), clean)
    changed = Memory.objects.filter(pk__in=privacy.clean_rows(Memory.objects.all(), _NOTE_TEXTS, clean))
    NoteFile.objects.filter(path__in=changed.values("path")).update(stamp="")
    for memory in changed:
        with suppress(MememError), writer.change(audit.MINER) as change:
            change.mask_secrets(memory)
    keywords.put(list(changed.all()))
    keywords.purge()
