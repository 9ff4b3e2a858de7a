"""Parsing dates in the formats that people and spreadsheets write."""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from dateutil import parser

from phaselib.errors import PhaselibError

DateOrder = Literal["dmy", "mdy"]
DATE_ORDERS: dict[DateOrder, str] = {"dmy": "1 February", "mdy": "2 January"}
"""What 01/02/2024 means in each order."""
MIN_DATE = datetime.date(1980, 1, 1)
_TIME_SUFFIX = r"(?:[ T,]+\d\d?:.*)?"
_YEAR_FIRST = re.compile(r"(\d{4})(?:\D{1,2}(\d\d?)\D{1,2}(\d\d?)\.?|(\d\d)(\d\d))" + _TIME_SUFFIX)
_YEAR_LAST = re.compile(r"(\d\d?)\D{1,2}(\d\d?)(?:\D{1,2}(\d{4})|[./](\d\d))" + _TIME_SUFFIX)
_SERIAL_DATE_EPOCH = datetime.date(1899, 12, 30)


class DateOrderError(PhaselibError):
    """A date is ambiguous: either its day or its month may come first."""


def infer_date_order(texts: Iterable[str]) -> DateOrder | None:
    """Return the order that the unambiguous dates in `texts` imply, or None if they imply none."""
    matches = [match for text in texts if (match := _YEAR_LAST.fullmatch(text))]
    is_day_first, is_month_first = (
        any(int(match[group_index]) > 12 for match in matches) for group_index in (1, 2)
    )
    return None if is_day_first == is_month_first else "dmy" if is_day_first else "mdy"


def parse_date(text: str, order: DateOrder | None = None) -> datetime.date:
    """Parse `text` as the date of an operation, which must be from 1980 to today.

    >>> {parse_date(text, "dmy") for text in ("2024-03-01", "1.3.24", "1 March 2024", "45352")}
    {datetime.date(2024, 3, 1)}
    """
    with suppress(ValueError, OverflowError):
        check_date(date := _parse_date(text, order), f'"{text}"')
        return date
    raise PhaselibError(f'"{text}" is not a date. Write it as 2024-03-01.')


def parse_range_bound(text: str) -> datetime.date:
    """Parse `text` as the start or end of a date range, which may lie in the future."""
    with suppress(ValueError, OverflowError, DateOrderError):
        return _parse_date(text.strip(), None)
    raise PhaselibError(f'"{text}" is not a date, or is ambiguous. Write it as 2024-03-01.')


def check_date(date: datetime.date | None, name: str | None = None) -> None:
    if date and date > datetime.date.today():
        raise PhaselibError(f"{name or date} lies in the future.")
    if date and date < MIN_DATE:
        raise PhaselibError(f"{name or date} lies before {MIN_DATE.year}.")


def _parse_date(text: str, order: DateOrder | None) -> datetime.date:
    if match := _YEAR_FIRST.fullmatch(text):
        return datetime.date(*(int(group) for group in match.groups() if group))
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = int(match[1]), int(match[2]), int(match[3] or match[4])
        year += 0 if match[3] else 1900 if year >= MIN_DATE.year % 100 else 2000
        if not (order := order or infer_date_order([text])) and first != second:
            raise DateOrderError(
                f'"{text}" may have the day or the month first. Write it as 2024-03-01, or say '
                "which: the command has --dates for that."
            )
        return datetime.date(year, *((first, second) if order == "mdy" else (second, first)))
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # a spreadsheet's serial day number
        return _SERIAL_DATE_EPOCH + datetime.timedelta(int(text[:5]))
    # The month is a word. Parsing with two defaults detects a missing part, which would be taken
    # from the default.
    defaults = (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 2))
    dates: set[datetime.date] = {
        parser.parse(text, default=default, dayfirst=True).date() for default in defaults
    }
    if len(dates) > 1 or not re.search(r"[A-Za-z]{3}", text):
        raise ValueError(f"text must be a complete date, got {text!r}.")
    return dates.pop()
