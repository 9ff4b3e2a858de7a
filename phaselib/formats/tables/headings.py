"""Parsing a column's heading into a field and a time unit."""

import re
from functools import lru_cache
from typing import NamedTuple

from phaselib.formats.options import Field
from phaselib.formats.times import TimeUnit
from phaselib.procedures import normalize_label
from phaselib.procedures.label_matching import split_words

USER_RANK, PRIMARY_RANK, SECONDARY_RANK, GROUPED_RANK, FALLBACK_RANK = range(5)


class Heading(NamedTuple):
    field: Field | None = None
    rank: int = PRIMARY_RANK
    """Of several columns for one field, those with the lowest rank are read."""
    unit: TimeUnit | None = None
    group: str = ""
    """The rest of a heading such as "Phaco start", which names a step or a case."""


def _combine_suffixes(words: str, *suffixes: str) -> set[str]:
    return {word + suffix for word in words.split() for suffix in ("", *suffixes)}


_ID_SUFFIXES = ("id", "name", "no", "nr", "number")
_START_WORDS = "start starts started begin begins beginn onset anfang inicio debut début"
_END_WORDS = "end ends ended stop stopped finish finished offset ende fin"
_PRIMARY_HEADINGS: dict[Field, set[str]] = {
    "case": _combine_suffixes("case", *_ID_SUFFIXES),
    "video": _combine_suffixes("video recording mediafile videofile", *_ID_SUFFIXES, "path"),
    "step": _combine_suffixes("step phase label surgicalstep surgicalphase", "s", "name"),
    "start": _combine_suffixes("start begin from", "time"),
    "end": _combine_suffixes("end stop finish to until", "time"),
    "duration": _combine_suffixes("duration length dauer timetaken timespent"),
    "status": {"status"},
    "surgeon": _combine_suffixes(
        "surgeon operator primarysurgeon operatingsurgeon performedby trainee resident registrar "
        "operateur chirurg cirujano",
        "name",
    ),
    "date": _combine_suffixes(
        "date operationdate dateofoperation surgerydate dateofsurgery proceduredate "
        "dateofprocedure casedate opdate datum opdatum fecha"
    ),
    "role": _combine_suffixes("role surgeonrole grade surgeongrade level traininglevel seniority"),
    "complexity": _combine_suffixes(
        "complexity casecomplexity complex complexcase difficulty kind"
    ),
    "complication": _combine_suffixes(
        "complication intraoperativecomplication adverseevent", "s", "type"
    ),
    "supervisor": _combine_suffixes("supervisor supervisedby supervisingsurgeon trainer", "name"),
    "autonomy": _combine_suffixes("autonomy zwisch", "level", "score", "rating", "scale")
    | {"levelofautonomy"},
}
_SECONDARY_HEADINGS: dict[Field, set[str]] = {
    "case": _combine_suffixes("operation surgery observation fall caso", *_ID_SUFFIXES),
    "video": _combine_suffixes("file media clip", *_ID_SUFFIXES, "path") | {"path"},
    "step": _combine_suffixes(
        "stage behavior behaviour activity task schritt paso étape", "s", "name"
    ),
    "start": _combine_suffixes(f"{_START_WORDS} von in", "time", "at") | {"timein", "timestart"},
    "end": _combine_suffixes(f"{_END_WORDS} bis out", "time", "at") | {"timeout", "timeend"},
    "surgeon": _combine_suffixes("fellow", "name"),
    "supervisor": _combine_suffixes("attending consultant", "name", "surgeon"),
    "date": {"day", "dos"},
}
_FALLBACK_HEADINGS: dict[Field, set[str]] = {
    "start": {"time", "timestamp", "timecode", "zeit", "tiempo"},
}
_HEADINGS = {
    text: Heading(field, rank)
    for rank, table in (
        (FALLBACK_RANK, _FALLBACK_HEADINGS),
        (SECONDARY_RANK, _SECONDARY_HEADINGS),
        (PRIMARY_RANK, _PRIMARY_HEADINGS),
    )
    for field, texts in table.items()
    for text in texts
}
_UNITS: dict[str, TimeUnit | None] = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "sek"), "s"),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes", "minuten"), "min"),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), "ms"),
    **dict.fromkeys(_combine_suffixes("frame", "s", "no", "number", "index", "idx"), "frame"),
    **dict.fromkeys(("mmss", "mss", "minsec", "minutesseconds"), "s"),
    **dict.fromkeys(("hhmm", "hmm"), "h:mm"),
    **dict.fromkeys(("timeofday", "ofday", "clock", "clocktime"), "time-of-day"),
    **dict.fromkeys(("hmmss", "hhmmss", "hms", "hhmmssff", "timecode")),
}
_DOTTED_MINUTES = re.compile(r"\b(mm?|min)\.(ss?|sec)\b", re.I)
_BOUNDARY_WORDS: dict[str, Field] = {
    **dict.fromkeys(_START_WORDS.split(), "start"),
    **dict.fromkeys(_END_WORDS.split(), "end"),
}
TIME_FIELDS: tuple[Field, ...] = ("start", "end", "duration")


def parse_unit(text: str) -> TimeUnit | None:
    """Return the unit that all of `text` names, as in a row of units, or None."""
    return "min.s" if _DOTTED_MINUTES.search(text) else _UNITS.get(normalize_label(text))


def is_unit(text: str) -> bool:
    return normalize_label(text) in _UNITS


@lru_cache(maxsize=4096)
def parse_heading(text: str) -> Heading:
    """Return the meaning of the heading `text`. Its `field` is None if it is unknown.

    >>> [parse_heading(text)[::2] for text in ("Duration (min)", "end_frame", "Frame", "Notes")]
    [('duration', 'min'), ('end', 'frame'), ('start', 'frame'), (None, None)]
    >>> parse_heading("Phaco start time (s)").group
    'phaco'
    """
    words, unit = _split_unit(split_words(text))
    if not unit and (heading := _HEADINGS.get(normalize_label(text))):
        return heading
    unit = "min.s" if _DOTTED_MINUTES.search(text) else unit
    if unit and not words:
        return Heading("start", FALLBACK_RANK, unit)
    heading = _HEADINGS.get("".join(words)) or _HEADINGS.get(
        normalize_label(text.partition("(")[0])
    )
    if heading and (heading.field in TIME_FIELDS or "(" in text):
        return heading._replace(unit=unit if heading.field in TIME_FIELDS else None)
    if heading := _HEADINGS.get(normalize_label(text)):  # as "Complication(s)"
        return heading
    group, field = split_boundary(" ".join(word for word in words if word != "time"))
    return Heading(field, GROUPED_RANK, unit, group) if field else Heading(unit=unit)


def split_boundary(text: str) -> tuple[str, Field | None]:
    """Return `text` without a leading or trailing word such as "start", and that word's field.

    >>> split_boundary("I/A end"), split_boundary("Start of phaco"), split_boundary("End")
    (('I/A', 'end'), ('phaco', 'start'), ('End', None))
    """
    if (match := re.fullmatch(r"(.*[^\W_]\)?)[\W_]+([^\W_]+)\W*", text)) and (
        field := _BOUNDARY_WORDS.get(match[2].casefold())
    ):
        return match[1], field
    if (match := re.fullmatch(r"([^\W_]+)[\W_]+(?:of )?(.+)", text)) and (
        field := _BOUNDARY_WORDS.get(match[1].casefold())
    ):
        return match[2], field
    return text, None


def _split_unit(words: list[str]) -> tuple[list[str], TimeUnit | None]:
    """Return `words` without a trailing unit ("time in minutes") or a leading one, and the unit."""
    for word_count in (4, 3, 2, 1):
        if len(words) >= word_count and (suffix := "".join(words[-word_count:])) in _UNITS:
            remaining_words = words[:-word_count]
            return remaining_words[:-1] if remaining_words[1:][-1:] == [
                "in"
            ] else remaining_words, _UNITS[suffix]
    if words and words[0] in ("frame", "sec", "ms"):
        return words[1:], _UNITS[words[0]]
    return words, None
