"""The blocks of a report. They hold plain text, which no renderer interprets as markup."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from phaselib.procedures import Procedure
from phaselib.timeline import Timeline


def make_case_link(case_id: str, at_s: float | None = None) -> str:
    return f"/timeline?case={case_id}" + ("" if at_s is None else f"&t={round(at_s, 2):.10g}")


@dataclass(frozen=True)
class Cell:
    text: str = ""
    link: str | None = None
    """A URL in the dashboard."""
    colour: str | None = None
    """The color of a step, shown as a swatch before the text."""
    remark: str = ""
    gauge: float | None = None
    """A value from 0 to 1, shown on a small scale."""
    warning: bool = False
    heat: float | None = None
    """A value from -1 (blue) to 1 (orange) that shades the cell on a page."""


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_column_count: int = 1
    """The number of leading columns that are left-aligned. The rest hold numbers."""


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["title", "heading", "lead", "plain", "note", "warning"] = "plain"


@dataclass(frozen=True)
class Drawing:
    title: str
    svg: str
    note: str = ""
    colour: str | None = None


@dataclass(frozen=True)
class Drawings:
    drawings: Sequence[Drawing]
    column_count: int
    """The number of drawings in a row."""


@dataclass(frozen=True)
class Bar:
    name: Cell
    segments: Sequence[dict[str, Any]]
    duration_s: float
    """The duration that the bar's full width represents."""
    duration_text: str
    """The formatted duration of the timeline."""


@dataclass(frozen=True)
class Bars:
    """Timelines as vertically stacked bars."""

    bars: Sequence[Bar]
    legend: Sequence[Cell]
    second_group_index: int | None = None
    """The index of the first bar of a second group, or None for a single group."""


Block = Table | Text | Drawings | Bars


def serialize_block(block: Block) -> dict[str, Any]:
    return {"kind": type(block).__name__, **json.loads(json.dumps(block, default=vars))}


def serialize_segments(timeline: Timeline, procedure: Procedure) -> list[dict[str, Any]]:
    return [
        {
            "start_s": segment.start_s,
            "end_s": segment.end_s,
            "name": step.name,
            "colour": step.color,
        }
        for segment in timeline.segments
        for step in [procedure.get_step(segment.step)]
        if segment.end_s > timeline.trimmed_s
    ]
