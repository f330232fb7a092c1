"""Finding the credentials in shell commands by their place among the words.

The surer the place, the less a value must look like a secret. Any line is read as a command, so that one that is quoted
in prose counts too.
"""

import re
from collections.abc import Iterator
from itertools import dropwhile, pairwise

from memories.safety.secret_values import is_literal, is_noise
from memories.system import shell
from memories.system.shell import ShellCommand, Word

_MAX_NESTING = 3  # as in `ssh host "sudo sh -c '…'"`
_LINE = re.compile(r"(?:[^\n\\|<]++|\\\r?\n|\|[ \t]*+\n|<<-?[ '\"]{0,2}\w[^\n]{0,200}+\n|[^\n])++")
# Most lines have none of these, and need no parsing.
_WORTH_PARSING = re.compile(
    r"[ \t]--?[A-Za-z]|passwd|/p:|/user:|(?:password|add_user|AUTH) \S|\w/[^\s/@]++@"  # an option, or a login
    r"|(?i:pass|pw|pin|secret|token|auth|cred|key)\w{0,8}+(?:=|[\"']:)|[_.](?i:pass|pw|secret|token|auth|key)\w{0,8}+ "
    r"|(?<!\S)(?=\S{0,99}?\d)(?=\S{0,99}?[A-Z])\S{10}"  # a word that may be random
)
_NOT_SHELL = re.compile(r"(?<=\w)'(?=(?:[tsdm]|ll|re|ve)\b)|#|``+")  # an apostrophe, a heading, a fence
_PROSE_WORD = re.compile(r"(?i)the|an|is|are|was|and|or|to|of|in|with|for|that|it|not|when|if|[^\0-\x7f].*")

# The places are patterns on a command's words, with a space around each word and a NUL for each space inside one.
_PASSWORD = r"(?i:pass(?:w(?:or)?d|phrase|code|in|out)|(?<!by)(?<!com)pass|[_.-](?:pwd?|pin))"  # how a name ends
_KEY = r"(?i:secret|token|auth(?:orization)?|credentials?|creds|bearer|(?:api|[_.-])key)"
_IS = r"""(?:=|["']:\0?["'])"""
_VALUE = r"(?P<value>(?!-)\S++)"  # not the next option, which may have a credential of its own
_INNER_VALUE = r"""(?P<value>[^&;"' \0]++)"""
_HEX_VALUE = r"""(?P<value>[\da-f]{20,}+)(?![^&;"' \0])"""
_OPTION = r"(?=-)(?!--no-)\S*?"  # up to how its name ends
_USER_OPTION = r"(?<!sudo) (?:-[a-zA-Z]{0,4}[uU]|--?(?:[\w-]*-)?(?:user|username|login)|-D)"
_LOGIN = rf"(?:{_USER_OPTION}(?:=\S*+)?|(?<!sudo) -u\w\S*+| login| \w+pass)(?= )"
_NO_PORT_OR_FILE = r"(?![\d.-]*:[\d.:-]+(?:/\w+)? |[\w./-]+\.[a-z]{1,5} )(?=\S{6})"
_AFTER_USER = r"(?!\d+:\d+ )(?P<user>[\w.@\\/-]*+)[:%](?!(?P=user) )"  # and not an owner, as in `-u 1000:1000`
_DATABASE_LOGIN = r"\w++/(?P<value>[^\s/]+)@[\w.:/-]++"  # user/X@database

# The options of these everyday programs only look like a login: `mkdir -p build2`, `journalctl -u web -p warning`.
_WITHOUT_LOGIN = re.compile(
    r"(?:^| (?!-)\S++)"  # not as an option's value, which may be a user's name
    r" (?:(?:git|cargo) \w++|mkdir|journalctl|systemctl|mvn|cmake|tsc|rsync|diff|grep|ps)"
    r"(?: --?\w\S*+(?: (?!-)\S++)?)++"
)
_LOGIN_LETTER = re.compile(r" -[pPwaD](?= )")

_PASSWORD_OPTION = re.compile(rf" {_OPTION}{_PASSWORD} (?:pass:)?{_VALUE}")
# Here a password may look like anything.
_SURE_PLACES = [
    rf" (?:(?=-)[\w.-]*?|(?:\$env:)?(?=[A-Z\d_]++=)\w*?){_PASSWORD}={_VALUE}",  # --password=X, DB_PASSWORD=X
    rf" -(?:\S++ )?\S*?{_PASSWORD}{_IS}{_INNER_VALUE}",  # -d 'user=ann&password=X'
    rf"(?:{_USER_OPTION}[ =]| -[uU]| --[\w-]*(?:auth|creds)[ =]){_AFTER_USER}{_VALUE}",  # -u ann:X
    rf"{_LOGIN}(?: \S++){{0,3}}? (?:-[pP] ?|-w ){_NO_PORT_OR_FILE}{_VALUE}",  # -u ann -p X
    rf" (?:-[pP] ?|-w ){_NO_PORT_OR_FILE}{_VALUE}{_LOGIN}",  # -p X -u ann
    rf"(?:(?: {_OPTION}|\w[_.]\S{{0,40}}?){_KEY} |{_KEY}(?:{_IS}|:\0?)){_HEX_VALUE}",  # --token X, token=X
]
# Here it must be made as people make passwords.
_LIKELY_PLACES = [
    rf" (?:-[pP] ?|-w |-a (?:{_AFTER_USER})?|/p:|-u \w++,){_VALUE}",  # a letter can mean anything
    rf" (?:{_OPTION}|(?=\S*?\w[_.]\w)\S*?)(?:{_PASSWORD}|{_KEY}) {_VALUE}",  # --token X, db.password X
    rf"(?:{_PASSWORD}|{_KEY}){_IS}{_INNER_VALUE}",  # token=X, "token": "X"
    rf" -[\w-]++[ =][\w-]*?(?:{_PASSWORD}|{_KEY}):\0?(?:[A-Za-z]{{3,10}}\0)?{_VALUE}",  # -H 'X-Auth: X'
    rf" (?:sql\w++|\w\wpdp|rman|conn(?:ect)?)(?: \S++){{0,2}}? {_DATABASE_LOGIN}",  # elsewhere it may be a package
    rf"(?:^(?: sudo)? \w+passwd -.*| add_user \S++| AUTH| /user:\S++) {_VALUE} $",  # as the last word
    rf" password (?![A-Za-z]++!){_VALUE} $",  # but not "I forgot the password again!"
]
_SURE = [re.compile(place) for place in _SURE_PLACES]
_LIKELY = [re.compile(place) for place in _LIKELY_PLACES]

_COOKIES = re.compile(r"(?i)(?:\bcookie: ?|(?<!\S)--cookie[ =]|(?<!\S)-b )[\"']?((?:[\w.-]++=[^\s;\"'`]*+(?:; ?)?)++)")
_COOKIE_VALUE = re.compile(r"=([^;]{6,})")
_SQL_PASSWORD = re.compile(
    r"""\b(?:PASSWORD|(?i:with password|identified (?:with \w+ )?by)) \\?['"]([^\s'"\\]{4,100}+)\\?['"]"""
)
_READS_A_PASSWORD = re.compile(
    r"\bsudo (?:\S+ ){0,4}?(?:-[a-zA-Z]*S|--stdin)|^(?:sudo )?(?:\w*passw|su\b)| -\S*(?:pass|token)| login\b"
)

# Values that stand where a password does, and keep nothing secret.
_WELL_KNOWN = re.compile(
    r"(?i)(?:my|your|the|db|new|old)?[_-]?(?:pass(?:w(?:or)?d|phrase)?|secret|token)"
    r"|postgres|mysql|root|admin|guest|test|true|false|none|null|stdin|prompt|str|string|(?:env|file|fd):.*"
)
_NAME_OR_NUMBER = re.compile(r"[a-z\d]++(?:[_.:/@=,-]++[a-z\d]*+)++|[\d.:]++\w{0,2}|[\da-f]{7,}|.*\.[a-z]{1,5}")
_IDENTIFIER = re.compile(r"[A-Za-z]{1,8}_|sha\d|.*(?:\0|\.[a-z]{1,5}$|\.\.|\d\d:?\d\dZ|[{}()\[\]|\\])")
_LETTERS_AND_MORE = re.compile(r"(?=.*[A-Za-z])(?=.*[\d!@%^&*])\S{6,}")
_PROGRAM = re.compile(r"[\w./~$-]+")
_LABEL = re.compile(r"^/?[\w.-]+[=:]")

Found = Iterator[tuple[Word, str]]  # a credential, and the word that holds it


def spans_in(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each credential."""
    spans = []
    for line in _LINE.finditer(text):
        if _WORTH_PARSING.search(line[0]):
            spans += [(line.start() + start, line.start() + end) for start, end in _spans_in_line(line[0], depth=0)]
    found = list(_SQL_PASSWORD.finditer(text))
    for header in _COOKIES.finditer(text):
        found += _COOKIE_VALUE.finditer(text, *header.span(1))
    return spans + [match.span(1) for match in found if _may_be_password(match[1])]


def _spans_in_line(line: str, depth: int) -> Iterator[tuple[int, int]]:
    line = _NOT_SHELL.sub(lambda match: (" " if "`" in match[0] else "%") * len(match[0]), line)
    for command, following in pairwise([*shell.parse(line), ShellCommand()]):
        found = [*_by_place(command), *_by_look(command), *_in_input(command, following)]
        for word in command.words:
            if " " in word.text and word.end - word.start > len(word.text) and depth < _MAX_NESTING:
                found += [(word, word.text[start:end]) for start, end in _spans_in_line(word.text, depth + 1)]
        for word, value in found:
            if _may_be_password(value):
                # With quotes or escapes inside it, the value is not written as it reads, and the whole word goes.
                start = line.rfind(value, word.start, word.end)
                yield (start, start + len(value)) if start >= 0 else (word.start, word.end)


def _is_prose(command: ShellCommand) -> bool:
    return any(_PROSE_WORD.fullmatch(word) for word in command.argv)


def _as_matched(word: Word, *, is_prose: bool) -> str:
    """Return the word as the patterns see it: with a NUL for each space, and without a sentence's punctuation."""
    return re.sub(r"\s", "\0", word.text.rstrip(".,:") if is_prose else word.text)


def _by_place(command: ShellCommand) -> Found:
    """Yield the values that stand in a credential's place."""
    words = [value._replace(text=f"{name}={value.text}") for name, value in command.assignments] + command.words
    is_prose = _is_prose(command)
    texts = [_as_matched(word, is_prose=is_prose) for word in words]
    line = _WITHOUT_LOGIN.sub(lambda options: _LOGIN_LETTER.sub(" -_", options[0]), f" {' '.join(texts)} ")
    sure = _SURE if is_prose else [*_SURE, _PASSWORD_OPTION]  # "Pass the --password flag"
    for place in [*sure, *_LIKELY]:
        for match in place.finditer(line):
            value = match["value"].replace("\0", " ")
            if place in sure or _looks_chosen(value):
                yield words[line.count(" ", 1, match.start("value"))], value


def _by_look(command: ShellCommand) -> Found:
    """Yield the arguments that are too random to be names."""
    is_prose = _is_prose(command)
    arguments = command.words[1:]
    if is_prose or not _PROGRAM.fullmatch("".join(command.argv[:1])):  # then only an option shows that it is a command
        arguments = list(dropwhile(lambda each: not each.text.startswith("-"), arguments))
    for word in arguments:
        value = _LABEL.sub("", _as_matched(word, is_prose=is_prose))
        if login := re.fullmatch(_DATABASE_LOGIN, value):
            value = login["value"]
        if is_noise(value) and not _IDENTIFIER.match(value):
            yield word, value


def _in_input(command: ShellCommand, following: ShellCommand) -> Found:
    """Yield what is fed to a program that reads a password: by `echo` or `printf`, `<<<` or a here-document."""
    fed = []
    if command.operator == "|" and _READS_A_PASSWORD.search(" ".join(following.argv)):
        fed += list(dropwhile(lambda word: word.text not in ("echo", "printf", "yes"), command.words))[1:]
    if _READS_A_PASSWORD.search(" ".join(command.argv)):
        fed += [each.target for each in command.redirections if each.operator == "<<<"]
        fed += command.here_documents
    return ((word, word.text.strip()) for word in fed)


def _may_be_password(value: str) -> bool:
    is_something_else = value.startswith(("-", "/", "./", "~/", "`", "%{", "%s")) or _WELL_KNOWN.fullmatch(value)
    return len(value) >= 4 and value.isascii() and not is_something_else and (is_literal(value) or is_noise(value))


def _looks_chosen(value: str) -> bool:
    """Return whether the value is made as people make passwords: of letters with digits or signs, and no name."""
    return bool(_LETTERS_AND_MORE.fullmatch(value)) and not _NAME_OR_NUMBER.fullmatch(value)
