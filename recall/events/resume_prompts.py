"""Tells whether a prompt asks to pick up earlier work, or what that work was, in English or Chinese.

Words such as "continue" and "yesterday" are as often about the code. So a sentence counts if it speaks of nothing but
the work itself, or if it has one of a few shapes that tie those words to the people who did it.
"""

import re
from dataclasses import dataclass
from datetime import date, timedelta

_READ_CHARS = 400  # from each end; the middle of a long prompt is pasted
# The traditional forms of the characters that are used below, and a typographer's apostrophe.
_ONE_SPELLING = str.maketrans(
    "們繼續著裡裏麼甚進務顧總結憶說寫幹處個這還沒週禮會話對幫從嗎兒點態況狀討論復複遺辦項請記’",
    "们继续着里里么什进务顾总结忆说写干处个这还没周礼会话对帮从吗儿点态况状讨论复复遗办项请记'",
)
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_DAY = "|".join(_WEEKDAYS)
_WE = r"(?:we|i|you)"
_PAST = rf"""(?:\b(?:yesterday|recently|lately|previously|{_DAY}|the\ other\ day|this\ (?:morning|week|month)
    |earlier(?:\ today|$)|while\ i\ was\ \w+
    |last\ (?:time|night|week|weekend|month|sprint)|(?:hour|day|week|while)s?\ ago
    |(?:last|latest|recent|previous|prior|past|earlier|other)\ (?:\w+\ ){{0,2}}?(?:session|chat|conversation|day|week)s?
    |(?:last|previous|earlier)\ (?:task|work|thing)
    |before\ (?:the\ |my\ )?(?:weekend|break|lunch|holidays?|vacation|restart|crash|/?clear|i\ left|we\ stopped))\b
    |上一?[次回]|昨[天晚日]|前天|[上这本]个?(?:周|星期|礼拜|月)|上一?[个轮场段](?:会话|对话)|之前|先前|此前|最近|[前这][几两]天|天前
    |(?:周|星期)[一二三四五六日]|今天?早上)"""
_RESUME = r"""(?:continue|continuing|resume|resuming|carry\ on|keep\ (?:going|working|at)|go\ on|press\ on|finish
    |pick(?:ing)?\ (?:\w+\ ){0,2}?up|wrap\ up|(?:(?:get|go|jump|dive|come)\ )?back\ (?:to|in|into|on)|return\ to)\b"""
_OPENING = r"""^(?:(?:ok|okay|so|now|hi|hey|hello|morning|good|alright|right|and|please|just|claude|let'?s|let\ us|can
    |could|shall|we|you|i|i'd|want|would|like|need|time|to|help|me|ready)\W+)*"""
_END = rf"(?=\W*$|,|\ (?:with|on|in|at|before|again|exactly|and|earlier|today)\b|\ {_PAST})"

# Whatever else the sentence is about, these ask for earlier work.
_SHAPES = re.compile(
    rf"""
    # pick up the importer where we left off
    \b{_WE}(?:'d|'ve)?\ (?:\w+\ )?(?:left|leave)\ (?:(?:it|things|this|that)\ )?off\b{_END}
    # where were we with the importer
    |\b(?:where|how\ far|how(?=\ did\ we\ leave))\ (?:were|was|did|had|have)\ (?:we|i)
        (?:\ (?:at|up\ to|stop|stopped|get|got|get\ to|got\ to|end\ up|land|leave\ \w+))?{_END}
    # go on from where you stopped
    |\b(?:from|me|up|on|continue|resume)\ where\ {_WE}\ (?:were|was|stopped|ended|got\ to|left\ \w+){_END}
    # remind me what I was working on
    |\bwhat\ (?:(?:were|was|had)\ (?:we|i)|(?:we|i)\ (?:were|was)|have\ (?:we|i)\ been)
        \ (?:last\ |been\ )?(?:working\ on|doing|up\ to|in\ the\ middle\ of){_END}
    # continue the refactor from Friday; resume yesterday's refactor
    |{_OPENING}{_RESUME}.{{0,60}}\b(?:from|since|started|began|did|doing|on|left)\ (?:\w+\ )?{_PAST}(?!'s)
    |{_OPENING}{_RESUME}\ (?:\w+\ )?{_PAST}'s\b
    # did we finish the migration yesterday
    |{_OPENING}(?:did|have|had)\ (?:we|i)\ (?:\w+\ )?(?:finish|complete|get\ to|get\ through|wrap).{{0,50}}{_PAST}
    # what did we change in the parser last week
    |{_OPENING}(?:what|what's|which|recap|summari[sz]e|(?:remind|tell|show)\ me)\b.{{0,40}}
        \b(?:(?:did|were|was|have|had)\ {_WE}|{_WE}\ (?:did|were|was|got|made|built|wrote|\w+ed))\b.{{0,50}}{_PAST}
    # 上次重构做到哪了; 我们卡在哪里
    |(?:我们|咱们?|{_PAST}).{{0,12}}(?:[做干聊说写改弄搞讲忙]|进行|进展|讨论|推进|处理)到(?:哪|什么(?:地方|程度|阶段))
    |(?:我们|咱们?|{_PAST}).{{0,6}}[停卡]在了?(?:哪|什么)
    # 接着昨天的重构; 昨天的重构继续吧
    |(?:继续|接着|接上|续上|回到)(?:[做干写改弄搞]|完成|处理|一下|我们|咱们)*(?!之前(?![的没未那])){_PAST}
    |{_PAST}.{{0,20}}(?:继续|接着)(?:往下|[做干写改弄搞来吧]|完成?|处理|下去|一下)*\W*$
    # 上周都做了什么; 上次没写完的导入
    |{_PAST}(?:我们|咱们?|[我你都在还]|主要|一共|一起|\W)*(?:[做干改忙搞弄写聊]|完成|处理)[了过些点的是]*(?:什么|啥|嘛|哪些)
    |{_PAST}(?:还?[没未][做干改弄搞写]完|.{{0,15}}[做干改弄搞写]完了?[吗没])""",
    re.VERBOSE,
)
# As a first prompt, this can only mean an earlier session's work.
_RESUMING_WORK = re.compile(rf"{_OPENING}{_RESUME}.{{0,40}}\b(?:work|working|task)\b", re.VERBOSE)

# All that it takes to talk about work without naming what it is on.
_ENGLISH_WORDS = f"""
    a about accomplish accomplished achieve achieved afternoon again ago all alright am an and any anything are at away
    back been before begin began break brief briefly bring busy by can carry catch change changed changes chat chats
    claude clear come complete completed context continue continuing conversation conversations could couple cover
    covered current date day days did didn dive do does doing done earlier end ended everything far few fill finish
    finished for forgot from get give go going good got had half hand handoff handover happen happened has have hello
    help here hey hi hour hours how i in into is it item items job jump just keep last lately latest leave left let lets
    like list loose lost lunch made me memory middle month morning most much my need next night now of off ok okay on
    one open other our out outstanding over overview past paused pending pick picking please press previous previously
    prior proceed progress project quick quickly ready recall recap recent recently refresh remain remaining remains
    remember remind repo restart resume resuming return right rundown session sessions shall ship shipped should show
    since so speed stand standup start started state status step steps still stop stopped stuff sum summarise summarize
    summary task tasks tell that the there thing things this three through time to today todo together touched track
    two unfinished up update us walk want was we week weekend weeks went were what whatever when where which while with
    work worked working would wrap yesterday whats yet you your d ll m re s t ve ends same threads remained write
    building business check forget holiday state vacation {" ".join(_WEEKDAYS)}
"""
_CHINESE_WORDS = """
    我们 咱们 继续 接着 工作 任务 进度 进展 情况 状态 内容 事情 东西 地方 什么 哪些 哪里 怎么样 如何 完成 处理
    进行 结束 中断 暂停 回顾 总结 回忆 复盘 汇报 提醒 告诉 记得 会话 对话 项目 开始 现在 今天 刚才 目前 主要
    已经 可以 麻烦 一下 下去 往下 剩下 遗留 待办 时候 讨论 恢复 简单 我 咱 你 请 帮 给 从 把 的 了 过 着 吧
    吗 呢 啊 好 那 这 个 些 都 还 在 是 有 没 未 到 做 干 弄 搞 忙 聊 说 讲 写 改 完 停 剩 活 儿 事
    干嘛 来着 哪 啥 步 一 下 来 看 要 处 里 中 点
"""
_WORK_WORDS = frozenset(_ENGLISH_WORDS.split())
_CHINESE_WORK_WORD = re.compile("|".join(sorted(_CHINESE_WORDS.split(), key=len, reverse=True)))
_PAST_TIME = re.compile(_PAST, re.VERBOSE)
# In a sentence of only those words, one of these makes it a request to go on or to be told.
_REQUEST = re.compile(
    rf"""\b{_RESUME}|\b(?:recap|summar|sum\ up|rundown|overview|remind|refresh|catch|fill\ me|up\ to\ speed|hand\W?o
    |status|progress|standup|unfinished|outstanding|remain|pending|left|loose\ ends|where|how\ far|what.*\b(?:done|did))
    |继续|接着|恢复|回顾|总结|回忆|复盘|汇报|进度|进展|剩|遗留|待办|没.?完|未完|到哪|停在|[了过在].?(?:什么|啥|嘛|哪些)""",
    re.VERBOSE,
)
_QUESTION = re.compile(r"\b(?:what|which|how|show|list|tell|walk|remember|anything)\b|^did\b|什么|啥|哪|吗|怎么样|如何")


@dataclass(frozen=True)
class Period:
    first: date
    last: date


def asks_to_resume(prompt: str, *, is_first: bool) -> bool:
    """Return whether the prompt is about earlier work. A bare "continue" is only as a session's first prompt."""
    text = _readable(prompt)
    if is_first and _REQUEST.search(text) and not _other_words(text):
        return True
    if is_first and _RESUMING_WORK.match(text):
        return True
    for sentence in map(str.strip, re.split(r"[.!?;:](?:\s|$)|[\n。！？；—]", text)):
        if _SHAPES.search(sentence):
            return True
        is_request = _REQUEST.search(sentence) or _QUESTION.search(sentence)
        if is_request and _PAST_TIME.search(sentence) and not _other_words(sentence):
            return True
    return False


def period(prompt: str, today: date) -> Period | None:
    """Return the days that the prompt names, if it does."""
    text = _readable(prompt)
    monday = today - timedelta(days=today.weekday())
    for number, name in enumerate(_WEEKDAYS):
        if re.search(f"{name}|(?:周|星期){'一二三四五六日'[number]}", text):
            day = today - timedelta(days=(today.weekday() - number) % 7 or 7)
            return Period(day, day)
    periods = {
        "before yesterday|前天": Period(today - timedelta(days=2), today - timedelta(days=2)),
        "yesterday|last night|昨": Period(today - timedelta(days=1), today - timedelta(days=1)),
        "last week|上个?(?:周|星期|礼拜)": Period(monday - timedelta(days=7), monday - timedelta(days=1)),
        "month|月": Period(today - timedelta(days=62), today),
        "week|days|recently|lately|周|星期|[几两]天|最近": Period(today - timedelta(days=14), today),
    }
    return next((days for words, days in periods.items() if re.search(words, text)), None)


def subject(prompt: str) -> str:
    """Return the prompt without the words that only ask."""
    return " ".join(_other_words(_readable(prompt)))


def _readable(prompt: str) -> str:
    if len(prompt) > 2 * _READ_CHARS:
        prompt = f"{prompt[:_READ_CHARS]}\n{prompt[-_READ_CHARS:]}"
    prose = re.sub(r'(?s)```.*?(?:```|$)|`[^`\n]*`|"[^"\n]*"|“[^”\n]*”', " quotation ", prompt)
    return re.sub(r"[^\S\n]+", " ", prose.casefold().translate(_ONE_SPELLING))


def _other_words(text: str) -> list[str]:
    rest = _CHINESE_WORK_WORD.sub(" ", _PAST_TIME.sub(" ", text))
    return [word for word in re.findall(r"[^\W\d]+", rest) if word not in _WORK_WORDS]
