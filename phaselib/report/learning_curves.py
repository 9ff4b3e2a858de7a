"""A trainee's learning curves, each drawn over the reference's interquartile band."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil, log

from phaselib.formatting import format_count
from phaselib.library.department import ComparisonResult
from phaselib.procedures import Procedure
from phaselib.report import svg
from phaselib.report.blocks import Block, Drawing, Drawings, Text, make_case_link
from phaselib.report.durations import format_pace, get_color, get_display_name
from phaselib.timeline import format_duration
from phaselib.workflow.cohort import MIN_REFERENCE_SIZE, PACE, Distribution
from phaselib.workflow.learning_curve import Curve
from phaselib.workflow.profile import IDLE_TIME, OPERATING_TIME

_MIN_DATE_COUNT = 3
_WIDTH = 340
_HEIGHT = 180
_LEFT = 82
_BOTTOM = 156
_SECONDS_TICKS = (
    *(1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 450, 600, 900, 1200, 1800, 2700),
    *(3600, 5400, 7200, 10800, 14400),
)
_PACE_TICKS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4, 6, 8)


@dataclass(frozen=True)
class Point:
    number: int
    value: float
    link: str
    draft: bool
    date: datetime.date


def list_curve_keys(procedure: Procedure) -> list[str]:
    step_ids = (step.id for step in procedure.steps)
    return [PACE, OPERATING_TIME, *step_ids, *[IDLE_TIME] * procedure.marks_idle]


def list_ticks(low: float, high: float, is_pace: bool, max_count: int) -> list[float]:
    ticks = [tick for tick in (_PACE_TICKS if is_pace else _SECONDS_TICKS) if low < tick < high]
    return ticks[:: ceil(len(ticks) / max_count) or 1]


def list_points(result: ComparisonResult, key: str) -> list[Point]:
    """Return a point for each case with a date. Cases without one cannot be ordered."""
    comparison, points = result.comparison, []
    for participation, profile in zip(
        result.subject.participations, comparison.profiles, strict=True
    ):
        durations_s = profile.get_durations_s(comparison.with_pauses)
        value = comparison.compute_pace(profile) if key == PACE else durations_s.get(key)
        if value and (date := participation.case.reference_date):
            at_s = next(
                (
                    occurrence.start_s
                    for occurrence in profile.occurrences
                    if occurrence.step == key
                ),
                None,
            )
            link = make_case_link(participation.case.id, at_s)
            points.append(
                Point(participation.number, value, link, not participation.case.confirmed, date)
            )
    return points


def fit_curve(points: Sequence[Point]) -> Curve | None:
    if len({point.date for point in points}) < _MIN_DATE_COUNT:
        return None
    return Curve.fit([point.number for point in points], [point.value for point in points])


def describe_trend(curve: Curve | None) -> str:
    if curve is None:
        return f"Needs {MIN_REFERENCE_SIZE} cases on {_MIN_DATE_COUNT} dates"
    if curve.trend == "no clear change":
        return "No clear change"
    return f"{abs(curve.change):.0%} {'less' if curve.change < 0 else 'more'} time than at first"


def build_learning_curves(result: ComparisonResult) -> Iterator[Block]:
    procedure, drawings = result.comparison.reference.procedure, []
    for key in list_curve_keys(procedure):
        if points := list_points(result, key):
            curve, reference_duration = (
                fit_curve(points),
                result.comparison.reference_durations.get(key),
            )
            note = (
                f"{describe_trend(curve)} (n = {len(points)}; reference "
                f"{reference_duration.n if reference_duration else 0:,})"
            )
            panel = _draw_panel(points, curve, reference_duration, is_pace=key == PACE)
            drawings.append(
                Drawing(get_display_name(key, procedure), panel, note, get_color(key, procedure))
            )
    if drawings:
        yield Drawings(drawings, column_count=3)
        yield Text(
            "A dot is a case, by its number among theirs, and a hollow one is a draft. The line is "
            "their trend from the first case to the last, shaded by its 95% uncertainty. Grey is "
            f"the middle half of {result.reference.label}, dashed at its median.",
            "note",
        )
    if undated_count := sum(
        not participation.case.reference_date for participation in result.subject.participations
    ):
        cases_text = format_count(undated_count, "case")
        yield Text(
            f"Learning curves leave out {cases_text} without a date. Add dates on Cases.", "note"
        )


def _draw_panel(
    points: Sequence[Point],
    curve: Curve | None,
    reference_duration: Distribution | None,
    is_pace: bool,
) -> str:
    """Return one learning curve as SVG. The y axis is logarithmic, so equal ratios look equal."""
    band = (
        [max(value, 0.5 * (not is_pace)) for value in reference_duration.get_range(0.25, 0.75)]
        if reference_duration
        else []
    )
    values = [
        *(point.value for point in points),
        *band,
        *([*curve.low, *curve.high] if curve else ()),
    ]
    low, high = min(values) / 1.15, max(values) * 1.15
    first_number, last_number = points[0].number, points[-1].number
    format_value = format_pace if is_pace else format_duration

    def to_x(number: float) -> float:
        return (
            _LEFT
            + 10
            + (_WIDTH - _LEFT - 24) * (number - first_number) / max(last_number - first_number, 1)
        )

    def to_y(value: float) -> float:
        return _BOTTOM - (_BOTTOM - 6) * log(value / low) / log(high / low)

    def format_polyline(numbers: Sequence[float], heights: Sequence[float]) -> str:
        return " ".join(
            f"{to_x(n):.1f},{to_y(h):.1f}" for n, h in zip(numbers, heights, strict=True)
        )

    root = svg.create_canvas(_WIDTH, _HEIGHT)
    if reference_duration:
        top, height = to_y(band[1]), to_y(band[0]) - to_y(band[1])
        svg.add(root, "rect", x=_LEFT, y=top, width=_WIDTH - _LEFT, height=height, fill="#E3E7EA")
        median_path = f"M{_LEFT} {to_y(max(reference_duration.median, band[0])):.1f}H{_WIDTH}"
        svg.add(root, "path", d=median_path, stroke=svg.MUTED_COLOR, stroke_dasharray="4 3")
    axes = svg.add(root, "g", font_size=12, fill=svg.MUTED_COLOR)
    svg.add(axes, "path", d=f"M{_LEFT} 0V{_BOTTOM}H{_WIDTH}", stroke="#B4C3CD", fill="none")
    for tick in list_ticks(low, high, is_pace, 5) or [points[0].value]:
        svg.add(axes, "text", format_value(tick), x=_LEFT - 5, y=to_y(tick) + 4, text_anchor="end")
    for number in range(first_number, last_number + 1, ceil((last_number - first_number + 1) / 7)):
        svg.add(axes, "text", str(number), x=to_x(number), y=_BOTTOM + 16, text_anchor="middle")
    if curve:
        band_points = format_polyline(
            [*curve.numbers, *curve.numbers[::-1]], [*curve.low, *curve.high[::-1]]
        )
        svg.add(root, "polygon", points=band_points, fill=svg.ACCENT_COLOR, opacity="0.2")
        trend_points = format_polyline([*curve.numbers], [*curve.fitted])
        svg.add(
            root,
            "polyline",
            points=trend_points,
            fill="none",
            stroke=svg.ACCENT_COLOR,
            stroke_width=2,
        )
    radius = 3.2 if len(points) < 60 else 2
    for point in points:
        link, fill = (
            svg.add(root, "a", href=point.link),
            "white" if point.draft else svg.TEXT_COLOR,
        )
        svg.add(link, "title", f"Their case {point.number}: {format_value(point.value)}")
        svg.add(
            link,
            "circle",
            cx=to_x(point.number),
            cy=to_y(point.value),
            r=radius,
            fill=fill,
            stroke=svg.TEXT_COLOR,
        )
    return svg.to_string(root)
