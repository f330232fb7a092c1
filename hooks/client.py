"""The hook: it passes an agent's input to the server and prints the answer. On any failure it prints nothing.

It runs around every command, so what it imports on its usual path is counted in tenths of a millisecond.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would load `enum`
import _socket
import posix
import sys

from hooks import __version__, hosts
from hooks.connection import Server, find_server, is_off, parse_json, receive, report_trouble, state_file

AGENT = sys.argv[-1] if sys.argv[-2:-1] == ["--agent"] else hosts.DEFAULT
START, PROMPT = hosts.AGENTS[AGENT]

# Each is under that hook's timeout in hooks.json. A prompt may have to start the server and then await a briefing.
_DEADLINES = {PROMPT: 13, START: 7, b"": 2}
_START_SECONDS = 4
_PATIENCE_SECONDS = 1.2
_WHOLE_OUTPUT_BYTES, _OUTPUT_END_BYTES = 100_000, 8_000  # the model too is shown only the ends of a long output
_WHOLE_PROMPT_BYTES, _PROMPT_END_BYTES = 3_900_000, 100_000  # the first is the server's limit


def main() -> None:
    _signal.signal(_signal.SIGALRM, lambda *_: posix._exit(0))
    _signal.alarm(2)  # the input may never end
    payload = sys.stdin.buffer.read()
    if not payload[:100].lstrip().startswith(b"{"):
        return
    try:
        output = _output(payload)
    except Exception as error:  # noqa: BLE001  the edge of a hook
        report_trouble(f"a hook failed ({error})")
    else:
        sys.stdout.buffer.write(b"" if output == b"{}" else output)
        sys.stdout.flush()


def _output(whole: bytes) -> bytes:
    payload = _within(whole, _WHOLE_OUTPUT_BYTES, _OUTPUT_END_BYTES)
    if is_off():
        _keep_out(payload)
        return b""
    # Inside a JSON string these quotation marks would be escaped, so only a whole value can match.
    event = next(name for name in _DEADLINES if name in payload)
    _signal.alarm(_DEADLINES[event])
    if event == PROMPT:
        payload = _within(whole, _WHOLE_PROMPT_BYTES, _PROMPT_END_BYTES)
    return _answer(payload, event)


def _within(payload: bytes, most: int, ends: int) -> bytes:
    if len(payload) <= most:
        return payload
    from hooks.shortening import shortened

    return shortened(payload, ends)


def _keep_out(payload: bytes) -> None:
    """Leave a mark that stops this session from ever being read. It needs no server, nor an installed memem."""
    from pathlib import Path

    event = parse_json(payload.decode(errors="replace").encode())
    if name := Path(event.get("session_id") or "").name:
        folder = Path(state_file("off"))
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / name).touch(mode=0o600)
        (folder / name).write_text(event.get("transcript_path") or "", "utf-8", "replace")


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
