from datetime import date

import pytest

from recall.events.resume_prompts import Period, asks_to_resume, period

ASKING = """
continue from yesterday
What did we do last week?
Where were we?
ok, let’s pick up where we left off
Can you remind me what I was working on?
Morning! Carry on with the auth refactor from Friday.
finish what we started the other day
what did we change in the parser last time
give me a recap of the previous session
how far did we get with the migration?
what's still left from yesterday
catch me up on what happened since Tuesday
I'm back. Resume yesterday's work on the importer
what have we been working on lately?
did we finish the migration yesterday?
please continue the previous task
繼續昨天的工作
how did we leave things?
把上次没弄完的登录功能收个尾
我们上次做到哪里
接着昨天的活儿干
上周我们都做了些什么？
帮我回顾一下之前的进度
昨天没写完的支付模块，继续吧
上回那个重构进行到哪一步了
前几天还剩什么没做完
"""
NOT_ASKING = """
continue the loop when the row is empty
Add a resume upload to the profile page
make the download resume from where it left off
Yesterday's logs are full of 500s
show orders from last week
The build broke. It worked yesterday.
what did the API return last time?
where did we define the retry cap?
How do I get the last session from the store?
what does the `continue from yesterday` button do?
why did we pick Postgres last month?
write a query for what customers did last week
continue processing orders from yesterday's batch even if one fails
pick up the config from the environment
继续之前先备份数据库
昨天的订单接口继续报错
上次登录时间存在哪个字段
统计一下上周的销售额
循环里遇到空行就继续
"""
ONLY_AS_THE_FIRST = ["continue", "keep going please", "what's left?", "pick up the export work", "继续", "接着做吧"]


@pytest.mark.parametrize("is_first", [True, False])
def test_prompts_that_ask_for_earlier_work_are_told_from_those_that_share_its_words(is_first):
    assert [each for each in ASKING.strip().splitlines() if not asks_to_resume(each, is_first=is_first)] == []
    assert [each for each in NOT_ASKING.strip().splitlines() if asks_to_resume(each, is_first=is_first)] == []
    assert {asks_to_resume(each, is_first=is_first) for each in ONLY_AS_THE_FIRST} == {is_first}


@pytest.mark.parametrize(
    ("prompt", "first", "last"),
    [("from yesterday", 9, 9), ("last week", 1, 7), ("上周", 1, 7), ("on Friday", 5, 5), ("上周三", 3, 3)],
)
def test_the_days_that_a_prompt_names(prompt, first, last):
    wednesday = date(2026, 6, 10)

    assert period(prompt, wednesday) == Period(date(2026, 6, first), date(2026, 6, last))
