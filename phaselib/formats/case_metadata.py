"""Parsing a case's surgeon, date, supervisor and other details from table cells."""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from phaselib.errors import PhaselibError
from phaselib.formats.dates import DateOrder, DateOrderError, parse_date
from phaselib.formats.options import AmbiguityError, Field, Remedy
from phaselib.formats.sheet_reader import Cell
from phaselib.procedures import Procedure, normalize_label
from phaselib.procedures.label_matching import extract_stems, split_words
from phaselib.rubrics import AUTONOMY_LEVELS

METADATA_FIELDS: tuple[Field, ...] = (
    "surgeon",
    "date",
    "role",
    "complexity",
    "complication",
    "supervisor",
    "autonomy",
)

_UNKNOWN_VALUES = {"", "na", "nan", "unknown", "notrecorded"}
_NO_VALUES = {"no", "n", "0", "false", "none", "nil", "nein"}
_YES_VALUES = {"yes", "y", "1", "true", "x", "ja"}
_ROLE_PATTERNS = {
    "Trainee": r"(senior|junior|chief)?(trainee|resident|registrar|intern)\d*|(pgy|st|ct|r)\d+",
    "Fellow": r"(senior|junior|clinical)?fellow\d*",
    "Staff": r"(staff|attending|consultant|faculty)(surgeon)?",
}
_ROUTINE_VALUES = {"routine", "simple", "standard", "easy", "low", "straightforward", "normal"}
_COMPLEX_VALUES = {"complex", "difficult", "hard", "high", "challenging"}
_NO_COMPLICATION_VALUES = {"uneventful", "uncomplicated", "nocomplication", "nocomplications"}
_NO_SUPERVISOR_VALUES = {"no", "none", "nil", "nobody", "unsupervised"}
_NOT_RATED_VALUES = {"notrated", "unrated", "notassessed"}
_AUTONOMY_BY_NAME = {
    normalize_label(name): level for level, name in enumerate(AUTONOMY_LEVELS, 1)
} | {"showtell": 1, "active": 2, "passive": 3, "supervision": 4}


@dataclass(frozen=True)
class CaseMetadata:
    """The metadata of one case. A field is None if the source does not give it."""

    surgeon: str | None = None
    date: datetime.date | None = None
    role: str | None = None
    """The surgeon's role on `date`."""
    is_complex: bool | None = None
    complications: tuple[str, ...] | None = None
    supervisor: str | None = None
    autonomy: int | None = None
    """The supervisor's rating, as a 1-based index into `AUTONOMY_LEVELS`."""

    def fill_from(self, other: CaseMetadata) -> CaseMetadata:
        """Return these values, with those of `other` where they are None."""
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return CaseMetadata(*(fallback if value is None else value for value, fallback in pairs))

    def find_conflict(self, other: CaseMetadata) -> str | None:
        """Return the first field that both set to different values, or None. Case is ignored."""
        for field_name, attribute in zip(METADATA_FIELDS, fields(self), strict=True):
            values = (getattr(self, attribute.name), getattr(other, attribute.name))
            if None not in values and str(values[0]).casefold() != str(values[1]).casefold():
                return field_name
        return None


def parse_metadata(
    cells: Mapping[Field, Sequence[Cell]], procedure: Procedure | None, date_order: DateOrder | None
) -> CaseMetadata:
    """Parse one case's `cells`. The non-empty cells for each field must agree."""
    return CaseMetadata(
        *(_parse_cells(cells.get(f, ()), f, procedure, date_order) for f in METADATA_FIELDS)
    )


def is_valid_value(text: str, field: Field) -> bool:
    try:
        _parse_value(text, field, None, None)
    except PhaselibError as error:
        return isinstance(error, DateOrderError)
    return True


def _parse_cells(
    cells: Sequence[Cell], field: Field, procedure: Procedure | None, date_order: DateOrder | None
) -> Any:
    first_cell, first_value = None, None
    for cell in {cell.text: cell for cell in reversed(cells)}.values():
        try:
            value = _parse_value(cell.text, field, procedure, date_order)
        except DateOrderError as error:
            raise AmbiguityError(
                f'{cell.location}: "{cell.text}" may have the day or the month first.',
                Remedy("the day is first", "dates", "dmy"),
                Remedy("the month is first", "dates", "mdy"),
            ) from error
        except PhaselibError as error:
            raise AmbiguityError(
                f"{cell.location}: {error}", _suggest_ignoring(field, cell)
            ) from error
        if value is None:
            continue
        if first_cell and str(value).casefold() != str(first_value).casefold():
            raise AmbiguityError(
                f'{first_cell.location}: the {field} is "{first_cell.text}", but '
                f'"{cell.text}" in another row of the same case.',
                _suggest_ignoring(field, cell),
            )
        first_cell, first_value = cell, value
    return first_value


def _suggest_ignoring(field: Field, cell: Cell) -> Remedy:
    return Remedy(f"the {field} is not needed", "column", f"{cell.heading}=ignore")


def _parse_value(
    text: str, field: Field, procedure: Procedure | None, date_order: DateOrder | None
) -> object:
    key = normalize_label(text)
    if key in _UNKNOWN_VALUES:
        return None
    if field == "date":
        return parse_date(text, date_order)
    if field == "role":
        for role, pattern in _ROLE_PATTERNS.items():
            if re.fullmatch(pattern, key):
                return role
        raise PhaselibError(f'"{text}" is not a role. Write Trainee, Fellow or Staff.')
    if field == "complexity":
        if key not in _NO_VALUES | _YES_VALUES | _ROUTINE_VALUES | _COMPLEX_VALUES:
            raise PhaselibError(f'"{text}" is not a complexity. Write Routine or Complex.')
        return key in _YES_VALUES | _COMPLEX_VALUES
    if field == "complication":
        if key in _NO_VALUES | _NO_COMPLICATION_VALUES:
            return ()
        known_names = procedure.complications if procedure else ()
        names = ["Other"] if key in _YES_VALUES else filter(None, re.split(r" ?[;,] ?", text))
        return tuple(dict.fromkeys(_match_complication(name, known_names) for name in names))
    if field == "autonomy":
        return _parse_autonomy(text)
    return None if field == "supervisor" and key in _NO_SUPERVISOR_VALUES else text


def _parse_autonomy(text: str) -> int | None:
    """Parse a level's number, its name, or both.

    >>> [_parse_autonomy(text) for text in ("2", "3.0", "Show & tell", "4 - Supervision only")]
    [2, 3, 1, 4]
    """
    if normalize_label(text) in _NOT_RATED_VALUES:
        return None
    match = re.fullmatch(
        r"(?:level|zwisch)?\s*(?:([1-4])(?:[.,]0+)?(?:\s*/\s*4)?)?(\D*?)(?:\(([1-4])\))?",
        text,
        re.I,
    )
    if match:
        levels: set[int | None] = {int(number) for number in (match[1], match[3]) if number}
        if name := normalize_label(match[2].replace("&", " and ")):
            levels.add(_AUTONOMY_BY_NAME.get(name))
        if len(levels) == 1 and None not in levels:
            return levels.pop()
    names = ", ".join(AUTONOMY_LEVELS)
    raise PhaselibError(f'"{text}" is not a level of autonomy. Write 1 to 4, or one of: {names}.')


def _match_complication(text: str, known_names: Sequence[str]) -> str:
    """Return the known name that matches `text` by stems or initials (PCR), or else `text`."""
    for name in known_names:
        initials = "".join(word[0] for word in split_words(name))
        if extract_stems(text) == extract_stems(name) or (
            len(initials) > 2 and normalize_label(text) == initials
        ):
            return name
    return text
