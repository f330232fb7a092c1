import io
import json
import zipfile

import pytest

from memem_site.operations import importing
from mining.models import Message, Session
from mining.sessions import lifecycle


def node(parent, role, *parts, time=1.7e9, **fields):
    message = {"author": {"role": role}, "content": {"parts": list(parts)}, "create_time": time, **fields}
    return {"parent": parent, "message": message}


def chat(*texts, id="chat", time=1.7e9):
    nodes = {
        str(at): node(str(at - 1), ("user", "assistant")[at % 2], text, time=time) for at, text in enumerate(texts)
    }
    return {"id": id, "mapping": nodes}


def zipped(**files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return buffer.getvalue()


def imported(home, *chats):
    (file := home.path / "conversations.json").write_text(json.dumps(chats))
    return importing.import_path(file)


def said():
    return [each.text for each in Message.objects.order_by("session", "position")]


def test_a_zip_inside_the_zip_is_read_and_a_bad_part_is_named(home):
    inner = zipped(**{"conversations.json": [chat("Hello")], "file-1-upload.zip": b"not opened"})
    (file := home.path / "a.zip").write_bytes(zipped(**{"Activity/part-1.zip": inner, "Activity/part-2.zip": b"x"}))

    (skipped,) = importing.import_path(file).skipped

    assert said() == ["Hello"] and skipped.source.endswith("part-2.zip") and "not a sound zip" in skipped.reason


@pytest.mark.parametrize("time", [1.7e9, 1.7e12])
def test_a_time_is_in_seconds_or_milliseconds(home, time):
    imported(home, chat("Hello", time=time))

    assert Message.objects.get().said_at.isoformat() == "2023-11-14T22:13:20+00:00"


def test_a_folder_of_parts_is_read(home):
    (folder := home.path / "export").mkdir()
    for number in range(2):
        part = zipped(**{"conversations.json": [chat(f"Part {number}", id=str(number))]})
        (folder / f"conversations-00{number}.zip").write_bytes(part)
    (folder / "conversations-002.zip").write_bytes(b"cut short")
    (folder / "memories-000.zip").write_bytes(zipped())

    report = importing.import_path(folder)

    assert sorted(said()) == ["Part 0", "Part 1"]
    assert [each.source.rpartition("/")[2] for each in report.skipped] == [
        "conversations-002.zip",
        "memories-000.zip",
    ]


def test_the_limit_covers_inner_archives(home, monkeypatch):
    monkeypatch.setattr(importing, "MAX_EXPORT_BYTES", 10**6)
    part = zipped(**{"conversations.json": b"[" + b" " * 600_000 + b"]"})
    (file := home.path / "a.zip").write_bytes(zipped(**{"1.zip": part, "2.zip": part}))

    with pytest.raises(Exception, match="over the limit of 1 MB"):
        importing.import_path(file)


def test_voice_is_read_and_an_empty_conversation_is_skipped_with_its_reason(home):
    recording = {"content_type": "audio_asset_pointer"}
    voice = {"a": node(None, "user", {"content_type": "audio_transcription", "text": "Spoken"}, recording)}
    tools = {"a": node(None, "assistant", "search()", recipient="web"), "b": node("a", "tool", "results")}
    call = {"sender": "assistant", "text": "This block is not supported.", "content": [{"type": "tool_use"}]}
    silent = {"a": node(None, "user", recording)}

    report = imported(home, {"mapping": voice}, {"mapping": tools}, {"chat_messages": [call]}, {"mapping": silent})

    assert said() == ["Spoken"]
    assert [each.reason.partition(", only ")[2] for each in report.skipped] == [
        *("tool messages", "tool messages", "pictures, files or recordings without text")
    ]


def test_only_the_newest_branch_of_an_edited_message_is_read(home):
    def message(uuid, parent, text, minute):
        time = f"2026-01-01T10:0{minute}:00Z"
        return {"uuid": uuid, "parent_message_uuid": parent, "sender": "human", "text": text, "created_at": time}

    thread = [message("a", "root", "Start", 0), message("c", "a", "Port 6380", 2), message("b", "a", "Port 6379", 1)]
    imported(home, {"uuid": "x", "chat_messages": thread})

    assert said() == ["Start", "Port 6380"]


def test_a_message_edited_since_the_last_export_replaces_the_old_one_and_is_mined(home):
    old = chat("Start", "Yes", "Port 6379", "Noted")
    imported(home, old)
    (session,) = lifecycle.request(Session.objects.all())
    lifecycle.advance(session, list(session.dialogue()))

    imported(home, chat("Start", "Yes", "Port 6380", "Noted", time=1.8e9))

    assert imported(home, old).duplicates == 1
    assert said() == ["Start", "Yes", "Port 6380", "Noted"]
    assert [each.text for each in Message.objects.filter(mined=False)] == ["Port 6380"]


def test_messages_of_an_unknown_role_are_named_and_the_rest_is_read(home):
    roles = ["system", "user", "critic", "tool", "critic", None]
    report = imported(home, {"messages": [{"role": role, "content": f"By {role}"} for role in roles]}, None)

    assert said() == ["By user"]
    assert [each.reason for each in report.skipped] == [
        "left out 3 of its messages, of an unknown role ('', 'critic')",
        "it is not shaped like a conversation",
    ]


def test_messages_that_share_an_id_are_all_read(home):
    imported(home, {"chat_messages": [{"uuid": "a", "sender": "human", "text": text} for text in ("One", "Two")]})

    assert said() == ["One", "Two"]


def test_a_numbered_part_beside_the_conversations_is_read(home):
    part = zipped(**{"conversations.json": [chat("Two", id="2")]})
    (file := home.path / "a.zip").write_bytes(
        zipped(**{"conversations.json": [chat("One")], "conversations-1.zip": part})
    )

    importing.import_path(file)

    assert sorted(said()) == ["One", "Two"]
