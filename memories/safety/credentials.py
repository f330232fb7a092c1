"""Finding the credentials in shell commands, by their place among the words and by how they look.

The surer the place, the less a value must look like a secret. Any line is read as a command, so that one that is quoted
in prose counts too.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from memories.safety.secret_values import is_literal, is_noise
from memories.system import shell
from memories.system.shell import ShellCommand, Word

_MAX_NESTING = 3  # as in `ssh host "sudo sh -c '…'"`
_LINE = re.compile(r"(?:[^\n\\|<]++|\\\r?\n|\|[ \t]*+\n|<<-?[ '\"]{0,2}\w[^\n]{0,200}+\n|[^\n])++")
# Most lines have none of these, and need no parsing.
_WORTH_PARSING = re.compile(
    r"[ \t]--?[A-Za-z]|passwd"  # an option, or a program that reads a password
    r"|(?i:pass|pw|pin|secret|token|auth|cred|key)\w{0,8}+(?:=|[\"']:)|[_.](?i:pass|pw|secret|token|auth|key)\w{0,8}+ "
    r"|(?<!\S)(?=\S{0,99}?\d)(?=\S{0,99}?[A-Z])\S{10}"  # a word that may be random
)
_NOT_SHELL = re.compile(r"(?<=\w)'(?=(?:[tsdm]|ll|re|ve)\b)|#|``+")  # an apostrophe, a heading, a fence
_PROSE_WORD = re.compile(r"(?i)the|an|is|are|was|and|or|to|of|in|with|for|that|it|not|when|if|[^\0-\x7f].*")

# What a name ends in, if its value is a credential.
_PASSWORD_NAME = re.compile(r"(?i)(?:pass(?:w(?:or)?d|phrase|code|in|out)|(?<!by)(?<!com)pass|[_.-](?:pwd?|pin))$")
_KEY_NAME = re.compile(r"(?i)(?:secret|token|auth|credentials?|creds|bearer|(?:api|[_.-])key)$")
_NAMED_VALUE = re.compile(r"""(?<![\w.-])(?P<name>[\w.-]++)(?:=|["']: ?["'])(?P<value>[^&;"']++)""")
_HEADER = re.compile(r"(?P<name>[\w-]++): ?(?:[A-Za-z]{3,10} (?=\S++$))?(?P<value>.*)")
_COOKIES = re.compile(r"(?i)(?:\bcookie: ?|(?<!\S)--cookie[ =]|(?<!\S)-b )[\"']?((?:[\w.-]++=[^\s;\"'`]*+(?:; ?)?)++)")
_SQL_PASSWORD = re.compile(
    r"""\b(?:PASSWORD|(?i:with password|identified (?:with \w+ )?by)) \\?['"]([^\s'"\\]{4,100}+)\\?['"]"""
)
_USER_OPTION = re.compile(r"-[a-zA-Z]{0,4}[uU]|--?(?:[\w-]*-)?(?:user|username|login)|-D")
_LOGIN_OPTION = re.compile(rf"{_USER_OPTION.pattern}|-a|--[\w-]*(?:auth|creds)")
_LOGS_IN = re.compile(rf"(?:{_USER_OPTION.pattern})(?:=|$)|-u\w|login$|\w+pass$")
_PORT_OR_FILE = re.compile(r"[\d.-]*:[\d.:-]+(?:/\w+)?|[\w./-]+\.[a-z]{1,5}")
_USER_AND_PASSWORD = re.compile(r"(?P<user>[\w.@\\/-]*+)[:%](?P<password>.+)")
_READS_A_PASSWORD = re.compile(
    r"\bsudo (?:\S+ ){0,4}?(?:-[a-zA-Z]*S|--stdin)|^(?:sudo )?(?:\w*passw|su\b)| -\S*(?:pass|token)| login\b"
)

# Values that stand where a password does, and keep nothing secret.
_WELL_KNOWN = re.compile(
    r"(?i)(?:my|your|the|db|new|old)?[_-]?(?:pass(?:w(?:or)?d|phrase)?|secret|token)"
    r"|postgres|mysql|root|admin|guest|test|true|false|none|null|stdin|prompt|str|string|(?:env|file|fd):.*"
)
_NAME_OR_NUMBER = re.compile(r"[a-z\d]++(?:[_.:/@=,-]++[a-z\d]*+)++|[\d.:]++\w{0,2}|[\da-f]{7,}|.*\.[a-z]{1,5}")
_IDENTIFIER = re.compile(r"[A-Za-z]{1,8}_|sha\d|.*(?:\.[a-z]{1,5}$|\.\.|\d\d:?\d\dZ|[{}()\[\]|\\])")

Found = Iterator[tuple[Word, str]]  # a credential, and the word that holds it


def spans_in(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each credential."""
    spans = []
    for line in _LINE.finditer(text):
        if not _WORTH_PARSING.search(line[0]):
            continue
        spans += [(line.start() + start, line.start() + end) for start, end in _spans_in_line(line[0], depth=0)]
    spans += [match.span(1) for match in _SQL_PASSWORD.finditer(text) if _may_be_password(match[1])]
    for header in _COOKIES.finditer(text):
        for cookie in re.finditer(r"=([^;]{6,})", header[1]):
            if is_literal(cookie[1]):
                spans.append((header.start(1) + cookie.start(1), header.start(1) + cookie.end(1)))
    return spans


def _spans_in_line(line: str, depth: int) -> Iterator[tuple[int, int]]:
    line = _NOT_SHELL.sub(lambda match: (" " if "`" in match[0] else "%") * len(match[0]), line)
    for command, following in pairwise([*shell.parse(line).commands, ShellCommand()]):
        found = [*_in_words(command), *_in_input(command, following)]
        for word in command.words:
            if " " in word.text and word.end - word.start > len(word.text) and depth < _MAX_NESTING:
                found += [(word, word.text[start:end]) for start, end in _spans_in_line(word.text, depth + 1)]
        for word, value in found:
            # With quotes or escapes inside it, the value is not written as it reads, and the whole word goes.
            start = line.rfind(value, word.start, word.end)
            yield (start, start + len(value)) if start >= 0 else (word.start, word.end)


def _in_words(command: ShellCommand) -> Found:
    words = [word.text for word in command.words]
    is_prose = any(map(_PROSE_WORD.fullmatch, words))
    for name, value in command.assignments:
        if _fits_name(name, value.text, may_be_plain=name.isupper()):
            yield value, value.text
    has_options = False
    for index, word in enumerate(command.words):
        text = word.text.rstrip(".,:") if is_prose else word.text
        before = words[max(0, index - 5) : index]
        values = [*_by_name(before, text, is_prose=is_prose), _by_letter(before, text, words[index + 1 : index + 2])]
        has_options |= text.startswith("-")
        if index and (has_options or (not is_prose and re.fullmatch(r"[\w./~$-]+", words[0]))):
            values.append(_by_look(text))
        yield from ((word, value) for value in values if value)


def _by_name(before: list[str], word: str, *, is_prose: bool) -> Iterator[str]:
    """Yield the credentials in `--password X`, `name=X`, `-H 'X-Auth: X'` and `-u user:X`."""
    previous = before[-1] if before else ""
    is_option = previous.startswith("-") and not previous.startswith("--no-")
    is_setting = bool(re.search(r"\w[_.]\w", previous))
    if (is_option or is_setting) and _fits_name(previous, word, may_be_plain=is_option and not is_prose):
        yield word.removeprefix("pass:")
    for pair in _NAMED_VALUE.finditer(word):
        name, value = pair["name"], pair["value"].partition(" ")[0]
        if _fits_name(name, value, may_be_plain=is_option or word.startswith("-") or name.isupper()):
            yield value
    header = _HEADER.fullmatch(word)
    if is_option and header and _fits_name(header["name"].removesuffix("orization"), header["value"]):
        yield header["value"]
    if attached := re.fullmatch(r"(--[\w-]+(?==)|-[uU])=?(.+)", word):
        previous, word = attached.groups()
    login = _USER_AND_PASSWORD.fullmatch(word)
    if login and _LOGIN_OPTION.fullmatch(previous):
        password = login["password"]
        is_owner = password == login["user"] or f"{login['user']}{password}".isdigit()  # `-u 1000:1000`
        if not is_owner and _may_be_password(password) and (_looks_chosen(password) or previous != "-a"):
            yield password


def _by_letter(before: list[str], word: str, after: list[str]) -> str:
    """Return the password in `-p X` or `-pX`. A letter can mean anything, so it helps if a user is named beside it."""
    if re.fullmatch(r"-[pP].+", word):
        letter, value, others = word[1], word[2:], before
    elif before and re.fullmatch(r"-[pPwa]", before[-1]):
        letter, value, others = before[-1][1], word, before[:-1]
    else:
        return ""
    if "mkdir" in others or not _may_be_password(value):
        return ""
    beside = [*(others[-2:] if "sudo" in others else others), *after]  # sudo's user is another matter
    if any(map(_LOGS_IN.match, beside)) and letter in "pPw" and len(value) >= 6 and not _PORT_OR_FILE.fullmatch(value):
        return value
    return value if _looks_chosen(value) else ""


def _by_look(word: str) -> str:
    """Return the value in the word, if it is too random to be a name. Hashes have one case, and ids a prefix."""
    value = re.sub(r"^/?[\w.-]+[=:]", "", word)
    if login := re.fullmatch(r"\w+/([^/]+)@[\w.:/-]+", value):  # user/password@database
        value = login[1]
    is_secret = " " not in value and is_noise(value) and not _IDENTIFIER.match(value) and _may_be_password(value)
    return value if is_secret else ""


def _in_input(command: ShellCommand, following: ShellCommand) -> Found:
    """Yield what is fed to a program that reads a password: by `echo` or `printf`, `<<<` or a here-document."""
    fed = []
    if command.operator == "|" and _reads_a_password(following):
        printers = [index for index, word in enumerate(command.words) if word.text in ("echo", "printf", "yes")]
        fed += command.words[printers[-1] + 1 :] if printers else []
    if _reads_a_password(command):
        fed += [each.target for each in command.redirections if each.operator == "<<<"]
        fed += [Word(*document) for document in command.here_documents]
    for word in fed:
        if not word.text.startswith("%s") and _may_be_password(word.text.strip()):
            yield word, word.text.strip()


def _reads_a_password(command: ShellCommand) -> bool:
    return bool(_READS_A_PASSWORD.search(" ".join(command.argv)))


def _fits_name(name: str, value: str, *, may_be_plain: bool = False) -> bool:
    """Return whether the name is a credential's, and the value can be one. `--auth basic` and `--key id` are not."""
    if not _may_be_password(value):
        return False
    if _PASSWORD_NAME.search(name):
        return may_be_plain or _looks_chosen(value)
    return bool(_KEY_NAME.search(name)) and (_looks_chosen(value) or bool(re.fullmatch(r"[\da-f]{20,}", value)))


def _may_be_password(value: str) -> bool:
    is_something_else = value.startswith(("-", "/", "./", "~/", "`", "%{")) or _WELL_KNOWN.fullmatch(value)
    return len(value) >= 4 and value.isascii() and not is_something_else and (is_literal(value) or is_noise(value))


def _looks_chosen(value: str) -> bool:
    """Return whether the value is made as people make passwords: of letters with digits or signs, and no name."""
    has_both = re.search(r"[A-Za-z]", value) and re.search(r"[\d!@%^&*]", value)
    return len(value) >= 6 and " " not in value and bool(has_both) and not _NAME_OR_NUMBER.fullmatch(value)
