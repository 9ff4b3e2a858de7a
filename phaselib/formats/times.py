"""Parsing times in the formats that people and spreadsheets write."""

import re
from collections.abc import Callable, Iterable
from typing import Literal

from phaselib.errors import PhaselibError

type TimeUnit = Literal["s", "min", "ms", "frame", "min.s", "m:ss", "h:mm", "day", "time-of-day"]

TIME_UNITS: dict[TimeUnit, str] = {
    "s": "seconds",
    "min": "minutes",
    "ms": "milliseconds",
    "frame": "frame numbers",
    "min.s": "minutes.seconds",
    "m:ss": "minutes:seconds",
    "h:mm": "hours:minutes",
    "day": "fractions of a day",
    "time-of-day": "times of day",
}
MISSING_FORMULA_VALUE = "#FORMULA!"
"""The text of a workbook's cell whose formula was never calculated."""

_TIME = re.compile(
    r"(?:(?:(\d+):)?(\d+):(?=[0-5]\d(?!\d)))?(\d+(?:\.\d*)?(?:e[+-]?\d+)?)\s*s?", re.I
)
_TIMECODE = re.compile(r"(\d+:[0-5]\d:[0-5]\d)[:;](\d{1,3})")
_WITH_HOURS = re.compile(r"(\d+):([0-5]\d):([\d.,]+)")
_AMBIGUOUS_COMMA = re.compile(r"[1-9]\d?,\d{3}")
_WITH_MERIDIEM = re.compile(r"(0?[1-9]|1[0-2])(:[\d:.,]+) ?([ap])\.?m\.?", re.I)
_WITH_DATE = re.compile(r"\d{1,4}[-./]\d\d?[-./]\d{1,4},?[ T](\d\d?:.*)")
_NUMBER = r"(\d{1,9}(?:\.\d+)?)"
_SPELLED_OUT = re.compile(
    rf"""(?:{_NUMBER} ?h(?:rs?|ours?)? ?)?(?:{_NUMBER} ?(?:m|min|mins|minutes?|'|’) ?)?"""  # noqa: RUF001
    rf"""(?:{_NUMBER} ?(?:s|sec|secs|seconds?|"|”|'')?)?(?<=.)""",
    re.I,
)
_MAX_TIME_S = 1e9
_SECONDS_PER_UNIT = {"min": 60, "ms": 0.001, "day": 86400}


def has_decimal_commas(texts: Iterable[str]) -> bool:
    """Return whether any of `texts` has a definite decimal comma, which disambiguates `1,250`."""
    return any(re.search(r",\d+ ?s?$", t) and not _AMBIGUOUS_COMMA.fullmatch(t) for t in texts)


def is_timecode(text: str) -> bool:
    return bool(_TIMECODE.fullmatch(text))


def parse_seconds(
    text: str, decimal_commas: bool = False, get_fps: Callable[[], float] | None = None
) -> float:
    """Parse `text` as seconds or a clock time. `get_fps` is called only for a timecode.

    >>> [parse_seconds(text) for text in ("83.5", "83,5", "1:23", "0:01:23.5", "1 083", "1,083.5")]
    [83.5, 83.5, 83.0, 83.5, 1083.0, 1083.5]
    >>> parse_seconds("00:01:23:15", get_fps=lambda: 30)
    83.5
    >>> parse_seconds("1.083", decimal_commas=True)
    1083.0
    """
    if get_fps and (timecode := _TIMECODE.fullmatch(text)):
        if int(timecode[2]) >= get_fps():
            raise PhaselibError(f'"{text}" cannot be a timecode at {get_fps():g} frames a second.')
        return parse_seconds(timecode[1]) + int(timecode[2]) / get_fps()
    if _AMBIGUOUS_COMMA.fullmatch(text) and not decimal_commas:
        raise PhaselibError(
            f'the comma in "{text}" may mark thousands or decimals. '
            f"Write {text.replace(',', '')} or {text.replace(',', '.')}."
        )
    grouping = r"[ '’]|,(?=\d{3}\.)|\.(?=\d{3},)" + (r"|\.(?=\d{3}$)" if decimal_commas else "")  # noqa: RUF001
    number = re.sub(rf"^([1-9]\d?)(?:{grouping})(?=\d{{3}}\b)", r"\1", text).replace(",", ".")
    match = _TIME.fullmatch(number)
    if not match or float(match[3]) > _MAX_TIME_S or len(number) > 40:
        raise PhaselibError(f'"{text}" is not a time. Write seconds (83.5) or minutes (1:23.5).')
    return int(match[1] or 0) * 3600 + int(match[2] or 0) * 60 + float(match[3])


def normalize_integer(text: str) -> str:
    """Remove the digit grouping or zero decimals that a spreadsheet adds to an integer `text`.

    >>> [normalize_integer(text) for text in ("12.0", "1.043", "1,043,200", "1.5")]
    ['12', '1043', '1043200', '1.5']
    """
    if re.fullmatch(r"[1-9]\d{0,2}([., ]\d{3})+", text):
        return re.sub(r"\D", "", text)
    return re.sub(r"^(\d+)[.,]0+$", r"\1", text)


def parse_time(
    text: str, unit: TimeUnit | None, decimal_commas: bool, get_fps: Callable[[], float]
) -> float:
    """Return `text` in seconds. A unit in the text itself, as in `1:23`, overrides `unit`.

    >>> cases = [("1.5", "min"), ("1.3", "min.s"), ("2250", "frame"), ("1:30", "min")]
    >>> cases += [("1m 30s", None), ("12:01:30 AM", None), ("1:30:00", "m:ss")]
    >>> {parse_time(text, unit, False, lambda: 25) for text, unit in cases}
    {90.0}
    """
    if unit in (None, "s") and text.isdecimal() and len(text) < 9:
        return float(text)
    if ":" in text:
        text = convert_to_24_hours(text)
        if unit == "m:ss" and (match := _WITH_HOURS.fullmatch(text)):
            text = f"{match[1]}:{match[2]}"
        has_hours = unit in ("h:mm", "time-of-day") and text.count(":") == 1
        return parse_seconds(text, decimal_commas, get_fps) * (60 if has_hours else 1)
    if not text[-1:].isdigit() and (match := _SPELLED_OUT.fullmatch(text.replace(",", "."))):
        hours, minutes, second_count = (float(number or 0) for number in match.groups())
        if match[1] or match[2]:
            return 3600 * hours + 60 * minutes + second_count
        return parse_seconds(re.sub(r"\D+$", "", text), decimal_commas)
    if unit == "frame":
        return parse_seconds(normalize_integer(text)) / get_fps()
    if unit == "min.s":
        if not (match := re.fullmatch(r"(\d{1,9})(?:[.,]([0-5]\d?))?", text)):
            raise PhaselibError(f'"{text}" is not minutes and then seconds, as 1.23 is.')
        return 60.0 * int(match[1]) + int((match[2] or "").ljust(2, "0"))
    number = parse_seconds(normalize_integer(text) if unit == "ms" else text, decimal_commas)
    if unit == "time-of-day":
        if number >= 1:
            raise PhaselibError(f'"{text}" is not a time of day. Write it as 13:05 or 13:05:30.')
        unit = "day"
    return round(number * _SECONDS_PER_UNIT[unit], 3) if unit in _SECONDS_PER_UNIT else number


def convert_to_24_hours(text: str) -> str:
    """Return the time of day in `text` on a 24-hour clock, without any leading date.

    >>> convert_to_24_hours("2024-03-01 1:05 PM"), convert_to_24_hours("12:00:10 AM")
    ('13:05', '0:00:10')
    """
    if match := _WITH_DATE.fullmatch(text):
        text = match[1]
    if match := _WITH_MERIDIEM.fullmatch(text):
        return f"{int(match[1]) % 12 + 12 * (match[3].lower() == 'p')}{match[2]}"
    return text


def find_longest_in_whole_minutes(texts: Iterable[str]) -> tuple[int, str] | None:
    """Return the hours and the text of the largest `h:mm:00` in `texts`.

    Return None if there is none, or if any `h:mm:ss` has seconds. A spreadsheet turns a typed
    `25:30` into `25:30:00`.
    """
    matches = [match for text in texts if (match := _WITH_HOURS.fullmatch(text))]
    if not matches or not all(_is_zero(match[3]) for match in matches):
        return None
    return max((int(match[1]), match[0]) for match in matches)


def _is_zero(text: str) -> bool:
    return not text.strip("0.,")
