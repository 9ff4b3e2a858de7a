"""The intermediate form of every layout: cases as rows of text cells with their locations."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from phaselib.errors import PhaselibError
from phaselib.formats.case_metadata import CaseMetadata
from phaselib.formats.options import Field
from phaselib.formats.sheet_reader import Cell
from phaselib.formats.times import TimeUnit
from phaselib.formatting import join_names
from phaselib.procedures import normalize_label

_END_MARKERS = re.compile(
    r"(case|surgery|operation)?(end|finish|stop)(of)?(case|surgery|operation)?"
)


class LabelRow(NamedTuple):
    label: Cell
    start: Cell | None
    """None if the file gives only durations, which are then concatenated."""
    end: Cell | None = None
    """If both `end` and `duration` are None, the step lasts until the next one starts."""
    duration: Cell | None = None

    @property
    def time_cells(self) -> list[Cell]:
        return [cell for cell in self[1:] if cell is not None]

    @property
    def is_end_marker(self) -> bool:
        """Whether this row, such as "End" in a table of starts, only ends the last step."""
        return not (self.end or self.duration) and is_end_marker(self.label.text)


@dataclass
class Labels:
    """The unparsed rows and the properties of one case, as read from its file."""

    name: str
    rows: list[LabelRow] = field(default_factory=list)
    fixed_unit: TimeUnit | None = None
    """The unit that the layout defines. None for a table, where each cell has its own `unit`."""
    fps: float | None = None
    """The frame rate that the layout states."""
    default_fps: float | None = None
    """The frame rate to assume if neither the file nor the recording gives one."""
    fps_hint: str = ""
    uses_recording_fps: bool = True
    has_row_per_frame: bool = False
    marks_idle: bool | None = None
    """None if it must be inferred from the gaps between the steps."""
    decimal_commas: bool = False
    videos: list[str] = field(default_factory=list)
    """The names or paths of the case's recordings."""
    metadata: CaseMetadata = field(default_factory=CaseMetadata)
    metadata_cells: dict[Field, list[Cell]] = field(default_factory=lambda: defaultdict(list))
    metadata_error: PhaselibError | None = None
    source_name: str | None = None
    """The public data set that the case belongs to."""
    is_draft: bool = False
    is_export: bool = False
    """phaselib wrote the file, so the times are exact."""
    is_log_row: bool = False
    """The case comes from a row of a log, and so may have no steps."""
    location: str = ""
    case_id: str = ""
    """The text in the case column of a log's row."""
    is_unnamed: bool = False
    listed_labels: list[str] = field(default_factory=list)
    """All labels that the file lists for the case, including those without a time."""
    not_assessed: tuple[str, ...] | None = None
    """None unless the file states which steps are not assessed."""
    warnings: list[str] = field(default_factory=list)
    error: PhaselibError | None = None


class Notice(NamedTuple):
    """A part of the input that was not read."""

    source: str
    text: str


def is_end_marker(label: str) -> bool:
    return bool(_END_MARKERS.fullmatch(normalize_label(label)))


def describe_rows(row_indices: Sequence[int]) -> str:
    """Return the sorted, zero-based `row_indices` as row numbers and ranges.

    >>> describe_rows([0]), describe_rows([0, 1, 2, 6])
    ('row 1', 'rows 1-3, 7')
    """
    ranges: list[list[int]] = []
    for row_number in (index + 1 for index in row_indices):
        if ranges and ranges[-1][1] == row_number - 1:
            ranges[-1][1] = row_number
        else:
            ranges.append([row_number, row_number])
    texts = [f"{first}-{last}" if first < last else str(first) for first, last in ranges]
    return f"row{'s' * (len(row_indices) > 1)} {join_names(texts)}"
