"""The hook: it passes an agent's input to the server and prints the answer. On any failure it prints nothing.

It runs around every command, so what it imports on its usual path is counted in tenths of a millisecond.
"""

import _json
import _signal  # type: ignore[import-not-found]  # `signal` would load `enum`
import _socket
import posix
import sys

from hooks import __version__
from hooks.client import AWAITED_EVENTS, DEFAULT_AGENT
from hooks.client.connection import Server, find_server, is_off, parse_json, receive, report_trouble, variable

AGENT = sys.argv[-1] if sys.argv[-2:-1] == ["--agent"] else DEFAULT_AGENT
START, PROMPT = AWAITED_EVENTS[AGENT]

# Each is under that hook's timeout in hooks.json. A prompt may have to start the server and then await a briefing.
_DEADLINES = {PROMPT: 13, START: 7, b"": 2}
_START_SECONDS = 4
_PATIENCE_SECONDS = 1.2
_WHOLE_OUTPUT_BYTES, _OUTPUT_END_CHARS = 100_000, 8_000  # the model too is shown only the ends of a long output
_WHOLE_PROMPT_BYTES, _PROMPT_END_CHARS = 3_900_000, 100_000  # the first is the server's limit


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


def _output(payload: bytes) -> bytes:
    if is_off() or variable("MEMEM_EXCLUDE"):
        from hooks.client import opting_out

        opting_out.keep_exclusions()
        if is_off():
            opting_out.mark_session_off(parse_json(payload))
    if is_off() or variable("MEMEM_HOOK_DISABLE") not in ("", "0"):
        return b""
    # Inside a JSON string these quotation marks would be escaped, so only a whole value can match.
    event = next(name for name in _DEADLINES if name in payload)
    _signal.alarm(_DEADLINES[event])
    if event == PROMPT:
        limit, ends = _WHOLE_PROMPT_BYTES, _PROMPT_END_CHARS
    else:
        limit, ends = _WHOLE_OUTPUT_BYTES, _OUTPUT_END_CHARS
    if len(payload) > limit:
        payload = shortened(parse_json(payload), ends).encode()
    return _answer(payload, event)


def shortened(value: object, ends: int) -> str:
    """Write a value as JSON, with each long string cut down to `ends` characters of its start and of its end."""
    match value:  # loading `json` for this would take as long as starting Python
        case str() if len(value) > 2 * ends:
            return _json.encode_basestring_ascii(f"{value[:ends]}\n{value[-ends:]}")
        case str():
            return _json.encode_basestring_ascii(value)
        case list():
            return "[" + ",".join(shortened(each, ends) for each in value) + "]"
        case dict():
            return "{" + ",".join(f"{shortened(key, ends)}:{shortened(value[key], ends)}" for key in value) + "}"
        case None:
            return "null"
    return str(value).lower()  # a number, true or false


def _answer(payload: bytes, event: bytes) -> bytes:
    """Return the server's answer, starting the server if there is none or only an older one."""
    server = find_server()
    if not server or server.is_older_than(__version__):
        from hooks.client import launch

        earlier = launch.obstacle()
        server = launch.ensure_server(wait=_START_SECONDS if event else 0)
        if not server:
            banner = launch.obstacle() or earlier  # this very start may have failed
            return launch.as_banner(banner) if banner and event == START else b""
    try:
        line = server.send("POST", f"/hooks?agent={AGENT}", payload, _PATIENCE_SECONDS)
        if event:
            _wait_for_reply(line, server)
        status, body = receive(line)
    except OSError:
        from hooks.client import launch

        launch.start()  # which replaces the server only if it stays silent
        raise
    return body if status == 200 else b""


def _wait_for_reply(line: _socket.socket, server: Server) -> None:
    """Wait while the server answers pings, as it does while it writes a briefing. Raise if it hangs."""
    while True:
        try:
            line.recv(1, _socket.MSG_PEEK)
        except TimeoutError:
            if not server.answers(2 * _PATIENCE_SECONDS):
                raise TimeoutError("the server did not answer") from None
        else:
            return
