"""The hook: it passes an agent's input to the server and prints the answer. On any failure it prints nothing."""

import _signal  # type: ignore[import-not-found]  # `signal` would load `enum`
import _socket
import os
import sys

from hooks import __version__, hosts
from hooks.connection import Server, find_server, receive, report_trouble, state_file

AGENT = sys.argv[-1] if sys.argv[-2:-1] == ["--agent"] else hosts.DEFAULT
START, PROMPT = hosts.AGENTS[AGENT]

# Each is under that hook's timeout in hooks.json. A prompt may have to start the server and then await a briefing.
_DEADLINES = {PROMPT: 13, START: 7, b"": 2}
_START_SECONDS = 4
_PATIENCE_SECONDS = 1.2
_MAX_BYTES = 3_900_000  # the server's limit


def main() -> None:
    _signal.signal(_signal.SIGALRM, lambda *_: os._exit(0))
    _signal.alarm(2)  # the input may never end
    payload = sys.stdin.buffer.read()
    if not payload.lstrip().startswith(b"{"):
        return None
    # Inside a JSON string these quotation marks would be escaped, so only a whole value can match.
    event = next(name for name in _DEADLINES if name in payload)
    _signal.alarm(_DEADLINES[event])
    try:
        if os.environ.get("MEMEM_OFF", "").strip().lower() not in ("", "0", "false", "no", "off"):
            return _keep_out(payload)
        output = _answer(_shortened(payload) if len(payload) > _MAX_BYTES else payload, event)
    except Exception as error:  # noqa: BLE001  the edge of a hook
        report_trouble(f"a hook failed ({error})")
    else:
        sys.stdout.buffer.write(b"" if output == b"{}" else output)
        sys.stdout.flush()


def _keep_out(payload: bytes) -> None:
    """Leave a mark that stops this session from ever being read. It needs no server, nor an installed memem."""
    import json
    from pathlib import Path

    if name := Path(json.loads(payload).get("session_id", "")).name:
        folder = Path(state_file("off"))
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / name).touch(mode=0o600)


def _answer(payload: bytes, event: bytes) -> bytes:
    server = find_server()
    if not server or server.is_older_than(__version__):
        from hooks import launch

        banner = launch.obstacle()
        server = launch.ensure_server(wait=_START_SECONDS if event else 0)
        if not server:
            return launch.as_banner(banner) if banner and event == START else b""
    try:
        line = server.send("POST", f"/hooks?agent={AGENT}", payload, _PATIENCE_SECONDS)
        if event:
            _wait_while_it_lives(line, server)
        status, body = receive(line)
    except OSError:
        from hooks import launch

        launch.start()  # which replaces the server only if it stays silent
        raise
    return body if status == 200 else b""


def _wait_while_it_lives(line: _socket.socket, server: Server) -> None:
    """A server that is writing a briefing still answers a ping. One that hangs is not worth the wait."""
    while True:
        try:
            line.recv(1, _socket.MSG_PEEK)
        except TimeoutError:
            if not server.answers(2 * _PATIENCE_SECONDS):
                raise TimeoutError("the server did not answer") from None
        else:
            return


def _shortened(payload: bytes) -> bytes:
    """Only the two ends of a huge paste or file are ever read."""
    import json

    def cut(record: dict[str, object]) -> dict[str, object]:
        long = {key: text for key, text in record.items() if isinstance(text, str) and len(text) > 200_000}
        return record | {key: f"{text[:100_000]}\n{text[-100_000:]}" for key, text in long.items()}

    return json.dumps(json.loads(payload, object_hook=cut)).encode()
