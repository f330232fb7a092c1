"""A day as the user gives it to `recent` and to transcript search."""

import re
from argparse import ArgumentTypeError
from contextlib import suppress
from datetime import date, timedelta
from typing import Annotated

from django.utils import timezone
from pydantic import BeforeValidator

FORMS = "YYYY-MM-DD, today, yesterday, or so many days or weeks ago, such as 3d or 2w"
_NAMED = {"today": "0d", "yesterday": "1d"}


def parse_day(given: object) -> date:
    text = str(given).strip().lower()
    if ago := re.fullmatch(r"(\d{1,3})([dw])", _NAMED.get(text, text)):
        return timezone.localdate() - timedelta(days=int(ago[1]) * (7 if ago[2] == "w" else 1))
    with suppress(ValueError):
        day = date.fromisoformat(text)
        if 1970 <= day.year < 3000:
            return day
    raise ValueError(f"{str(given)[:40]!r} is not a day; give {FORMS}")


def day_argument(text: str) -> date:
    """For argparse, which hides the message of any other error."""
    try:
        return parse_day(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


Day = Annotated[date, BeforeValidator(parse_day)]
