"""Characters that cannot be seen. Many scripts are written with them; anywhere else they may be hiding something."""

import regex

_RIGHT_TO_LEFT = r"\p{Bidi_Class=R}\p{Bidi_Class=AL}"
_WITHOUT_SPACES = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_JOINING = r"\p{Joining_Type=D}\p{Indic_Syllabic_Category=Consonant}"


def _letters(scripts: str) -> regex.Pattern[str]:
    return regex.compile(rf"[\p{{L}}&&[{scripts}]]", regex.V1)


# Each kind, and the letters that make it honest in a text that has them.
_HONEST_WITH = {
    # Joiners. Beside any other character than ASCII they are honest anyway, as in emoji.
    regex.compile(r"[ -~][\u200c\u200d](?![^\x00-\x7f\u200c\u200d])"): _letters(_JOINING + _RIGHT_TO_LEFT),
    regex.compile(r"[\u200b\u2060]"): _letters(_WITHOUT_SPACES),  # where a line may break, and may not
    regex.compile(r"[\u202a-\u202c\u2066-\u2069]"): _letters(_RIGHT_TO_LEFT),  # a passage in the other direction
}
_NEVER_HONEST = regex.compile(
    r"[\u202d\u202e\u2061-\u2064\ufeff\U000e0000-\U000e007f]"
    r"|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{2}|[\u200b-\u200d\u2060]{4}"  # a row of them can spell a message
)
_REGION_FLAG = regex.compile(r"\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f")
_UNSEEN = regex.compile(r"\p{Default_Ignorable_Code_Point}")


def could_hide_text(text: str) -> bool:
    if "\x1b" in text:
        return True
    if text.isascii():
        return False
    if _NEVER_HONEST.search(_REGION_FLAG.sub("", text)):
        return True
    return any(kind.search(text) and not letters.search(text) for kind, letters in _HONEST_WITH.items())


def removed(text: str) -> str:
    """The text as it is seen, so that an honest character cannot break up a word that a scanner looks for."""
    return text if text.isascii() else _UNSEEN.sub("", text)
