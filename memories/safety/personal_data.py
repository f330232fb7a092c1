"""Finding email addresses, and card, account, identity and phone numbers, in a program's output."""

import re

# Not `git@host`, `user@host:path`, `package@1.2.3`, `logo@2x.png` or `getty@tty1.service`.
_EMAIL = re.compile(
    r"(?<![\w.%+-])(?<!://)(?!git@)[\w.%+-]{1,64}+(?:@|%40)(?!\dx\.)(?:[A-Za-z\d-]{1,63}+\.){1,6}+"
    r"(?!(?:service|socket|timer|js|ts|json)\b)[A-Za-z]{2,24}+(?![\w-]|:[/~\w])"
)
_CARD = re.compile(r"(?<![\w.-])[2-6]\d{3}([ -]?)\d{4,6}\1\d{4,5}(?:\1\d{3,4})?(?![\w-]|\.\d)")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?\b")
_OTHER_NUMBERS = re.compile(
    r"(?<![\w.+-])(?:\d{3}-\d\d-\d{4}"  # social security, in the United States
    r"|[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dX]"  # a resident's identity, in China
    r"|\+[1-9](?:[ ()-]{0,2}\d){9,13}|(?:\(\d{3}\) ?|\d{3}-)\d{3}-\d{4}|1[3-9]\d{9})"  # phones
    r"(?![\w-]|\.\d)",
    re.ASCII,
)


def spans_in(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each piece of personal data."""
    found = [*_EMAIL.finditer(text), *_OTHER_NUMBERS.finditer(text)]
    found += filter(_is_card_number, _CARD.finditer(text))
    found += filter(_is_iban, _IBAN.finditer(text))
    return [match.span() for match in found]


def _is_card_number(found: re.Match[str]) -> bool:
    """Apply Luhn's check, which tells a card from any other long number."""
    digits = [int(digit) for digit in reversed(found[0]) if digit.isdigit()]
    doubled = [sum(divmod(2 * digit, 10)) for digit in digits[1::2]]
    return len(digits) >= 14 and (sum(digits[::2]) + sum(doubled)) % 10 == 0


def _is_iban(found: re.Match[str]) -> bool:
    compact = found[0].replace(" ", "")
    return int("".join(str(int(character, 36)) for character in compact[4:] + compact[:4])) % 97 == 1
