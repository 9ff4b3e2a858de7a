"""The user's options for an import, and the error that suggests options to set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from phaselib.errors import PhaselibError
from phaselib.formats.times import TIME_UNITS, TimeUnit

if TYPE_CHECKING:
    from phaselib.formats.dates import DateOrder

type Field = Literal[
    "case",
    "video",
    "step",
    "start",
    "end",
    "duration",
    "event",
    "status",
    "surgeon",
    "date",
    "role",
    "complexity",
    "complication",
    "supervisor",
    "autonomy",
    "ignore",
]
FIELDS: tuple[Field, ...] = get_args(Field.__value__)
IGNORE: Literal["ignore"] = "ignore"
MAX_FPS = 1000


@dataclass(frozen=True)
class ImportOptions:
    """Overrides of the inferred mapping. The defaults leave everything to inference."""

    columns: Mapping[str, Field] = field(default_factory=dict)
    """The field of a column, by heading, or by letter if the heading is empty or repeated."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The step of each label, or `IGNORE` to skip its rows."""
    header_rows: Mapping[str, int] = field(default_factory=dict)
    """The header row by `Sheet.name`, or "" for all sheets. It counts from 1; 0 means none."""
    time_unit: TimeUnit | None = None
    fps: float | None = None
    date_order: DateOrder | None = None
    fix_overlaps: bool = False
    read_hidden_rows: bool = False
    is_excerpt: bool = False
    """The cases are parts of operations, so the steps that they lack are not assessed."""
    allow_partial_labels: bool = False
    """Labels may end long before their recording does."""
    allow_implausible: bool = False
    corrections: Mapping[str, Sequence[tuple[str, str, str]]] = field(default_factory=dict)
    """By case name, the label, start and end of the rows that replace the case's rows."""

    def __post_init__(self) -> None:
        if self.fps is not None and not (isfinite(self.fps) and 0 < self.fps <= MAX_FPS):
            raise PhaselibError(f"A frame rate of {self.fps:g} is not possible.")
        if self.time_unit not in (None, *TIME_UNITS):
            raise PhaselibError(f'"{self.time_unit}" is not a time unit: {", ".join(TIME_UNITS)}.')
        if unknown_fields := {*self.columns.values()} - {*FIELDS}:
            raise PhaselibError(f'"{min(unknown_fields)}" is not a field: {", ".join(FIELDS)}.')
        if any(row_number < 0 for row_number in self.header_rows.values()):
            raise PhaselibError("The header row counts from 1, and is 0 if there is none.")


class Remedy(NamedTuple):
    """An option that resolves an ambiguity. Each user interface describes how to set it."""

    condition: str
    """The text that completes "If ...", such as "its times are minutes"."""
    option: str
    """The name of the command-line flag, without the leading dashes."""
    value: str = ""


class AmbiguityError(PhaselibError):
    def __init__(self, message: str, *remedies: Remedy) -> None:
        super().__init__(message)
        self.remedies = remedies


def describe_error(error: PhaselibError, describe_action: Callable[[Remedy], str | None]) -> str:
    """Return the message of `error`, and a sentence for each remedy that has an action."""
    remedies = error.remedies if isinstance(error, AmbiguityError) else ()
    sentences = (f"If {r.condition}, {action}." for r in remedies if (action := describe_action(r)))
    return " ".join([str(error), *sentences])
