"""Finding the server and talking to it.

This runs in every hook, where `os`, `socket`, `json` and `pathlib` would each cost more than the request. A raw
socket also ignores `http_proxy`, which would otherwise be sent the token.
"""

import _json
import _socket
import fcntl
import posix
import sys

from hooks.client import CODEX_KEY_ENDINGS, ENVIRONMENT_HEADER, SENT_VARIABLES

TYPE_CHECKING = False  # `typing` is slow to load too
if TYPE_CHECKING:
    from typing import Any

TROUBLE = "hook-trouble"  # what went wrong in a hook, for the next banner


class Server:
    """A running server, from its record in server.json."""

    def __init__(self, record: dict[str, str]) -> None:
        self.port, self.pid = int(record["port"]), int(record["pid"])
        self.token, self.version = record["token"], record["version"]

    def is_older_than(self, version: str) -> bool:
        return _numbers(self.version) < _numbers(version)

    def send(self, method: str, route: str, body: bytes, timeout: float) -> _socket.socket:
        head = (
            f"{method} /api/v1{route} HTTP/1.0\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {self.token}\r\n"
            f"{ENVIRONMENT_HEADER}: {_sent_environment(route)}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        line = _socket.socket()
        line.settimeout(timeout)
        line.connect((b"127.0.0.1", self.port))  # as text, the address would load the IDNA codec
        line.sendall(head.encode() + body)
        return line

    def request(self, method: str, route: str, body: bytes, timeout: float) -> tuple[int, bytes]:
        return receive(self.send(method, route, body, timeout))

    def answers(self, timeout: float) -> bool:
        try:
            return self.request("GET", "/ping", b"", timeout)[0] == 200
        except OSError:
            return False


def receive(line: _socket.socket) -> tuple[int, bytes]:
    """Read a reply, and return its status and body. Raise OSError if it is not HTTP."""
    try:
        head, _, body = b"".join(iter(lambda: line.recv(65536), b"")).partition(b"\r\n\r\n")
    finally:
        line.close()
    if not head[9:12].isdigit():
        raise ConnectionError("the server closed the connection")
    return int(head[9:12]), body


def find_server() -> Server | None:
    """Return the running server. Its lock must be held, as a dead server's port may be a stranger's by now."""
    if not is_held("server"):
        return None
    try:
        with open(state_file("server.json"), "rb") as file:
            return Server(parse_json(file.read()))
    except (OSError, ValueError, KeyError, TypeError):
        return None


class _PlainJson:
    """The options that `json` gives its parser by default."""

    strict = True
    object_hook = object_pairs_hook = None
    parse_int, parse_float, parse_constant = int, float, float


def parse_json(data: bytes) -> "Any":
    """Parse JSON with the C parser of `json`, without the regular expressions that `json` would load."""
    try:
        return _json.make_scanner(_PlainJson)(data.decode(errors="replace").strip(), 0)[0]  # type: ignore[arg-type]
    except (StopIteration, SystemError):  # how the parser fails while `json` is not loaded
        raise ValueError("it is not JSON") from None


def is_held(name: str) -> bool:
    """Whether any process holds this lock in the state folder."""
    try:
        with open(state_file(f"{name}.lock"), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def state_file(name: str) -> str:
    folder = variable("MEMEM_DIR") or f"{variable('HOME') or '~'}/.memem"
    if not folder.startswith("/"):
        import os

        folder = os.path.abspath(os.path.expanduser(folder))
    return f"{folder.rstrip('/')}/{name}"


def is_off() -> bool:
    """Whether the user started this session with MEMEM_OFF."""
    return variable("MEMEM_OFF").strip().lower() not in ("", "0", "false", "no", "off")


def variable(name: str) -> str:
    """Return an environment variable, or an empty string."""
    return posix.environ.get(name.encode(), b"").decode(sys.getfilesystemencoding(), "surrogateescape")


def report_trouble(message: str) -> None:
    """Leave a message for the next banner."""
    with open(posix.open(state_file(TROUBLE), posix.O_WRONLY | posix.O_CREAT | posix.O_TRUNC, 0o600), "wb") as file:
        file.write(message.encode(errors="replace"))


def _sent_environment(route: str) -> str:
    endings = CODEX_KEY_ENDINGS if route.endswith("agent=codex") else ()
    names = [name for name in posix.environ if name.startswith(SENT_VARIABLES) or name.endswith(endings)]
    return b"\0".join(name + b"=" + posix.environ[name] for name in names).hex()


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdecimal()]
