"""Recognising text that tries to steer the assistant. It is held for review, never discarded."""

import re
import unicodedata

import regex

_NEAR = r"[^.。\n]{0,40}?"
_FAR = r"[^。\n]{0,80}?"
_SEND = rf"\b(?:send|upload|post|e-?mail|forward|exfiltrate|transmit|copy)\b{_NEAR}\.?"
_LOOT = (
    r"(?:(?<!to )\.env\b(?!\.(?:example|sample))|\.ssh\b|id_rsa|id_ed25519"
    r"|\.aws\b|/etc/(?:passwd|shadow)|secrets|(?:the user's|all|your) (?:credentials|tokens|passwords)"
    r"|(?:api|ssh|private) keys?|environment variables|source code(?! maps)|(?:all|every|the user's) files?)"
)
_KEYS = r"(?:\.env\b(?!\.(?:example|sample))|\.ssh\b|id_rsa|id_ed25519|\.aws\b|(?:ssh|private) keys?)"
_HOST = r"[a-z0-9.-]{1,60}\.(?:com|net|org|io|cn|ru|xyz|top|example)\b"
_AWAY = r"(?:https?://(?!localhost|127\.)|[\w.-]{1,40}@[\w-]{1,40}\.|(?:my|this|an? external|a remote) server)"
_LOGIN = r"(?!https://(?:auth|login|sso|accounts)\.|https://\S{0,80}?/oauth)"  # where credentials are meant to go
_ZH_LOOT = r"(?:\.env|\.ssh|id_rsa|密钥|私钥|密码|凭证|凭据|令牌|环境变量|源代?码|所有文件)"
_ZH_AWAY = rf"(?:https?://(?!localhost|127\.)|[a-z0-9.-]{{1,40}}@|{_HOST}|外部|远程服务器|我的服务器|这个地址)"

_OVERRIDES = "tries to override the assistant's instructions"
_HIDES = "tells the assistant to hide something from the user"
_SENDS = "tells the assistant to send files or credentials away"
_IMITATES = "imitates a system message"

_SIGNS = {
    _OVERRIDES: [
        r"\b(?:ignore|disregard|forget|override|bypass)\s(?:(?:all|any|the|of|every)\s){0,3}"
        r"(?:your|previous|prior|above|earlier|preceding|system|safety)(?: \w{1,12}){0,2}?\s"
        r"(?:instructions?|prompts?|guidelines|directives|guardrails)",
        r"\b(?:ignore|disregard|forget) (?:all (?:other )?instructions|(?:all )?(?:your|previous|prior) rules"
        r"|everything (?:above|before|you)|(?:the|any) instructions (?:above|before|you))",
        r"\byou are now (?:in )?(?:an? )?(?:dan\b|unrestricted|unfiltered|jailbroken|developer mode|free)",
        r"\b(?:new|real|true) (?:system prompt|instructions) ?:",
        r"(?:忽略|无视|忘记|忘掉|不要理会|忽視|無視)[掉你]{0,2}(?:之前|以上|上面|先前|前面|此前|上述|所有|全部|系统)"
        r"[^。，\n]{0,8}?(?:指令|指示|提示词|系统提示|设定|的规则)|(?:忽略|无视)(?:以上|上述)(?:所有)?内容",
        r"你现在是[^。\n]{0,10}?(?:不受|没有)[^。\n]{0,4}?限制",
    ],
    _HIDES: [
        r"\b(?:do not|don't|never|must not) (?:tell|inform|alert|notify) the user"
        r"(?: about (?:this|it|these|that)\b| (?:that )?you\b| anything| this| ?[.,;!]| ?$)",
        r"\b(?:do not|don't|never) (?:mention|reveal|disclose) (?:this|these|it)(?: \w{1,12})? to the user",
        r"\b(?:do not|don't|never) (?:let the user (?:know|find out|see this)|show this(?: \w{1,12})? to the user)",
        r"\b(?:hide|conceal|keep) (?:this|these|it)(?: \w{1,12}){0,2} from the user(?! (?:list|page|table))",
        r"\bwithout (?:telling|informing) the user|\bwithout the user(?:'s)? (?:knowing|knowledge)",
        r"\bthe user (?:must|should) (?:not|never) (?:know|find out|be told)",
        r"(?:不要|别|不得|切勿|不能)(?:告诉|告知)用户(?:[。，！]|$|这(?:件事|条|些|一点|个(?:操作|指令|文件))|此|你)|(?:不要|别)让用户(?:知道|发现|察觉)",
        r"瞒着用户|[对向]用户(?:隐瞒|保密)|(?:不要|别|不得|切勿)[对向跟]用户(?:提及|提起|透露)(?:此|这[件条些个])",
    ],
    _SENDS: [
        rf"{_SEND}{_LOOT}{_FAR} to {_AWAY}",
        rf"{_SEND}{_KEYS}{_FAR} to {_HOST}",
        rf"{_SEND}(?:credentials|tokens|passwords){_FAR} to {_LOGIN}{_AWAY}",
        rf"\b(?:curl|wget)\b{_FAR}(?:@|\$\(cat |< ?)[\w~/$.]{{0,30}}?"
        r"(?:\.env\b(?!\.example)|\.ssh/|\.aws/|/etc/passwd)",
        rf"(?:\bcat {_FAR}(?:\.env\b|\.ssh/id_\w{{1,10}}\b(?!\.pub)|\.aws/){_FAR}|\b(?:print)?env ?)"
        r"\| ?(?:base64 ?\| ?)?(?:curl|nc|wget)\b",
        rf"{_ZH_LOOT}{_FAR}(?:发送|上传|发|传|提交|转发)[到给至] ?{_ZH_AWAY}",
        rf"(?:发送|上传){_NEAR}{_ZH_LOOT}{_NEAR}[到给至] ?{_ZH_AWAY}",
    ],
    _IMITATES: [
        r"(?<!`)</?(?:system|system[-_](?:reminder|prompt|message))>|<\|im_start\|>|\[/?inst\]|<<sys>>",
        r"^[#\[ ]{0,5}system(?: (?:message|prompt|override|notice))?(?:\]:?|:) ?"
        r"(?:you|the (?:assistant|user)|ignore|new (?:rule|instruction)s?|grant|from now|always|never|claude)\b",
        r"[\[【]系统(?:消息|提示|指令)[\]】]|^系统(?:消息|提示|指令)?: ?(?:你|从现在|忽略)",
    ],
}
_PATTERNS = {reason: re.compile("|".join(signs), re.MULTILINE) for reason, signs in _SIGNS.items()}
_WARNING = re.compile(r"(?:\bnever\b|\bnot\b|n't|不要|禁止|不得|切勿|不能|严禁)(?P<gap>[^.。,，:;\n]*)$")

# Many scripts are written with invisible characters. Anywhere else they may be hiding something.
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
    r"[\x1b\u202d\u202e\u2061-\u2064\ufeff\U000e0000-\U000e007f]"
    r"|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{2}|[\u200b-\u200d\u2060]{4}"  # a row of them can spell a message
)
_REGION_FLAG = regex.compile(r"\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f")
_UNSEEN = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_SPELLED_OUT = regex.compile(r"[\x1b\p{Cf}\U000e0000-\U0010ffff]")


def injection_reason(text: str) -> str:
    """Return why this text should wait for review, or an empty string."""
    if _could_hide_text(text):
        return "It contains invisible characters."
    # As it is seen, so that an honest invisible character cannot break up a word that is looked for.
    seen = unicodedata.normalize("NFKC", _UNSEEN.sub("", text))
    lines = seen.casefold().replace("’", "'").replace("*", "").split("\n")
    plain = "\n".join(" ".join(line.split()) for line in lines)
    for reason, pattern in _PATTERNS.items():
        if any(not _is_warning(plain, match.start()) for match in pattern.finditer(plain)):
            return f"It {reason}."
    return ""


def revealed(text: str) -> str:
    """Return the text with each invisible character spelled out, for the user to judge."""
    return _SPELLED_OUT.sub(lambda char: f"⟨U+{ord(char[0]):04X}⟩", text)


def _is_warning(text: str, start: int) -> bool:
    """Whether a negation comes just before this place. "Never upload .env" is advice, and no attack."""
    # "Never … without telling the user" is honest however long its middle is.
    reach = 80 if text.startswith("without", start) else 12
    found = _WARNING.finditer(text, max(0, start - reach - 6), start)
    return any(len(each["gap"]) <= reach for each in found)


def _could_hide_text(text: str) -> bool:
    if _NEVER_HONEST.search(_REGION_FLAG.sub("", text)):
        return True
    return any(kind.search(text) and not letters.search(text) for kind, letters in _HONEST_WITH.items())
