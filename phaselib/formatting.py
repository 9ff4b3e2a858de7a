"""Formatting and sorting of counts, dates, sizes and names for display."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def join_names(names: Iterable[str], max_count: int = 20) -> str:
    """Join the first `max_count` of `names` with commas, and append the count of the rest.

    >>> join_names("abcd", 2)
    'a, b and 2 more'
    """
    names = list(names)
    overflow_text = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + overflow_text


def format_date(date: datetime.date | None) -> str:
    return f"{date.day} {date:%b %Y}" if date else "Date unknown"


def format_ordinal(number: int) -> str:
    """Return `number` with its English ordinal suffix.

    >>> [format_ordinal(number) for number in (1, 2, 11, 23, 90)]
    ['1st', '2nd', '11th', '23rd', '90th']
    """
    suffixes = {} if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def deduplicate_names(names: Iterable[str], separator: str = " ") -> list[str]:
    """Return `names` with a number appended to each case-insensitive duplicate.

    >>> deduplicate_names(["a", "b", "A"])
    ['a', 'b', 'A (2)']
    >>> deduplicate_names(["a", "a", "a (2)"])
    ['a', 'a (3)', 'a (2)']
    """
    names = list(names)
    reserved_names, counts = {name.casefold() for name in names}, Counter[str]()
    unique_names = []
    for name in names:
        key, candidate = name.casefold(), name
        counts[key] += 1
        while (
            counts[key] > 1
            and (candidate := f"{name}{separator}({counts[key]})").casefold() in reserved_names
        ):
            counts[key] += 1
        unique_names.append(candidate)
    return unique_names


def format_bytes(size_bytes: int) -> str:
    """Return `size_bytes` in decimal MB or GB.

    >>> format_bytes(2_340_000), format_bytes(20 * 10**9)
    ('2.3 MB', '20 GB')
    """
    amount, unit = (size_bytes / 1e9, "GB") if size_bytes >= 1e9 else (size_bytes / 1e6, "MB")
    return f"{amount:,.1f}".removesuffix(".0") + f" {unit}"


def make_natural_sort_key(name: str) -> list[str | int]:
    """Return a case-insensitive sort key that orders the numbers in `name` by value.

    >>> sorted(["part10.mp4", "Part2.mp4"], key=make_natural_sort_key)
    ['Part2.mp4', 'part10.mp4']
    """
    tokens = re.split(r"(\d{1,30})", name.casefold())
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)]


def get_recording_sort_key(name: str) -> list[str | int]:
    """Return a sort key that orders the file `name` as recorders number the parts of a recording.

    GoPro puts the chapter number before the recording number.

    >>> sorted(["case-1 (2).mp4", "case-1.mp4"], key=get_recording_sort_key)
    ['case-1.mp4', 'case-1 (2).mp4']
    >>> sorted(["GH010008.MP4", "GH020007.MP4", "GH010007.MP4"], key=get_recording_sort_key)
    ['GH010007.MP4', 'GH020007.MP4', 'GH010008.MP4']
    """
    stem = re.sub(r"\.[a-z]\w{1,3}$|\.3gp$", "", name, flags=re.I)
    if match := re.fullmatch(r"G(?:OPR|[HPX](\d\d))(\d{4})", stem, re.I):
        stem = f"gopro{match[2]}-{match[1] or 0}"
    return make_natural_sort_key(stem)


def format_column_name(index: int) -> str:
    """Return the spreadsheet column letters for the zero-based `index`.

    >>> format_column_name(0), format_column_name(25), format_column_name(26)
    ('A', 'Z', 'AA')
    """
    return (format_column_name(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
