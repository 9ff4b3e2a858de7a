"""Comparing the names of cases and of recordings."""

import re
import unicodedata
from functools import lru_cache
from pathlib import PureWindowsPath

from phaselib.formats.sheet_reader import normalize_text
from phaselib.media.discovery import RECORDING_SUFFIXES

# A decimal fraction keeps its zeros, and a name keeps its signs and its combining marks.
_TOKEN_PATTERN = re.compile(
    r"(?<![\d.])(\d+\.0\d+)(?![.\d])|(\d+)|([^\W\d_]|[+]|-+$|[^\w\x00-\x7f])"
)


def has_recording_suffix(name: str) -> bool:
    return name.lower().endswith(RECORDING_SUFFIXES)


def get_recording_stem(name: str) -> str:
    """Return the stem of `name` if it is the path of a recording, or else `name` unchanged."""
    return normalize_text(PureWindowsPath(name).stem) if has_recording_suffix(name) else name


def normalize_name(name: str) -> str:
    """Return the key for exact matching: normalized, case-folded, and a recording's stem only."""
    return get_recording_stem(normalize_text(name)).casefold()


@lru_cache(maxsize=2**14)
def make_name_key(name: str) -> str:
    """Return the key for loose matching of `name`, which is used if no name matches exactly.

    >>> make_name_key("case_269") == make_name_key("269") == make_name_key("Case 0269.mp4")
    True
    >>> len({make_name_key(n) for n in ("1-12", "11-2", "1.1", "1.01", "A+", "A-", "कम", "काम")})
    8
    """
    tokens = (
        f"{decimal}." if decimal else f"{number.lstrip('0')}." if number else character
        for decimal, number, character in _TOKEN_PATTERN.findall(normalize_name(name))
        if character.isascii() or unicodedata.category(character)[0] != "P"
    )
    return re.sub(r"^case(?=\d)", "", "".join(tokens)) or name
