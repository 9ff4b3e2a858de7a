"""Plotly figures of a trainee's progress: learning curves, autonomy and the CUSUM."""

import datetime
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from statistics import fmean
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

from phaselib.formatting import format_date
from phaselib.library.assessment.outcomes import Outcomes
from phaselib.library.records import CaseSummary
from phaselib.report.blocks import make_case_link
from phaselib.report.durations import format_pace
from phaselib.report.learning_curves import Point, list_ticks
from phaselib.rubrics import AUTONOMY_ID, AUTONOMY_LEVELS, OVERALL_ID, STEP_AUTONOMY_ID
from phaselib.timeline import format_duration
from phaselib.web.widgets.charts import plot_heat_map
from phaselib.workflow.cohort import PACE, Distribution
from phaselib.workflow.complications import Cusum
from phaselib.workflow.learning_curve import Curve
from phaselib.workflow.periods import Period

# Each trainee has a marker shape too, so that color is never the only cue.
_STYLES = (
    *(("#1B8FA6", "circle"), ("#E08214", "square"), ("#9467BD", "diamond")),
    *(("#3A9E4F", "triangle-up"), ("#D6456B", "star"), ("#A08C2A", "triangle-down")),
    *(("#5B7FE0", "pentagon"), ("#B0705A", "hexagon")),
)
MAX_OVERLAY_COUNT = len(_STYLES)
_NEUTRAL_COLOR = "#8592A0"
_MAX_QUARTER_COUNT = 12
_MAX_TICK_COUNT = 8


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[Point]
    curve: Curve | None


def plot_learning_curves(
    all_series: Sequence[Series], key: str, reference: Distribution | None, has_date_axis: bool
) -> go.Figure:
    """Return the curves of the step `key` on a logarithmic axis. Custom data are case URLs."""
    is_pace = key == PACE
    traces = [
        trace
        for series, style in zip(all_series, _STYLES, strict=False)
        for trace in _build_curve_traces(series, *style, is_pace, has_date_axis)
    ]
    values, shapes = [point.value for series in all_series for point in series.points], []
    if reference:
        low, middle, high = (
            max(value, 0.5 * (not is_pace))
            for value in (*reference.get_range(0.25, 0.5), reference.get_range(0.25, 0.75)[1])
        )
        values += [low, high]
        band = {"type": "rect", "y0": low, "y1": high, "fillcolor": _NEUTRAL_COLOR, "opacity": 0.2}
        shapes = [_make_full_width(band | {"line": {"width": 0}}), _build_level_line(middle)]
    y_range = (min(values) / 1.15, max(values) * 1.15)
    ticks = list_ticks(*y_range, is_pace, _MAX_TICK_COUNT) or values[:1]
    y_axis = {
        "type": "log",
        "range": np.log10(y_range).tolist(),
        "tickvals": ticks,
        "ticktext": [*map(format_pace if is_pace else format_duration, ticks)],
    }
    x_title = "Date of the operation" if has_date_axis else "Their case number"
    y_title = "Time against the reference" if is_pace else "Time (minutes:seconds)"
    return _build_figure(traces, x_title, y_title, y_axis, height=410, shapes=shapes)


def plot_cusum(series: Sequence[tuple[CaseSummary, float]], cusum: Cusum) -> go.Figure:
    cases, values = [case for case, _ in series], [value for _, value in series]
    names = [", ".join(case.teaching.complications or ()) for case in cases]
    trace = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": list(range(1, len(cases) + 1)),
        "y": values,
        "line": {"color": _STYLES[0][0]},
        "marker": {
            "color": [_STYLES[bool(name)][0] for name in names],
            "symbol": [_STYLES[bool(name)][1] for name in names],
            "size": [11 if name else 7 for name in names],
        },
        "customdata": [[make_case_link(case.id) + "&panel=rate"] for case in cases],
        "hovertext": [
            escape(f"{format_date(case.date)}: {name or 'no complication'}")
            for case, name in zip(cases, names, strict=True)
        ],
        "hoverinfo": "text",
        "showlegend": False,
    }
    shapes = [
        _build_level_line(cusum.limit, "Upper limit: nearer the unacceptable rate"),
        _build_level_line(-cusum.limit, "Lower limit: nearer the acceptable rate"),
    ]
    y_range = [min(*values, -cusum.limit) - 0.6, max(*values, cusum.limit) + 0.9]
    titles = ("Recorded cases, in date order", "Cumulative sum")
    return _build_figure([trace], *titles, {"range": y_range}, height=340, shapes=shapes)


def plot_autonomy(outcomes: Outcomes, person_id: int) -> go.Figure | None:
    """Return a heat map of mean autonomy by step and quarter, or None if nothing is rated."""
    scores: dict[tuple[str, int], list[int]] = defaultdict(list)
    for rubric_id in (OVERALL_ID, STEP_AUTONOMY_ID):
        for case, rating in outcomes.list_ratings(person_id, rubric_id, Period()):
            assert case.reference_date
            quarter = 4 * case.reference_date.year + (case.reference_date.month - 1) // 3
            for item_id, score in rating.scores.items():
                if rubric_id == STEP_AUTONOMY_ID or item_id == AUTONOMY_ID:
                    scores[item_id if rubric_id == STEP_AUTONOMY_ID else "", quarter].append(score)
    if not scores:
        return None
    rated_keys, rated_quarters = ({*column} for column in zip(*scores, strict=True))
    quarters = range(min(rated_quarters), max(rated_quarters) + 1)[-_MAX_QUARTER_COUNT:]
    steps = outcomes.department.procedure.steps
    names = {"": "Whole case"} | {step.id: step.name for step in steps if step.id in rated_keys}
    cells = [[scores.get((key, quarter)) for quarter in quarters] for key in names]
    return plot_heat_map(
        list(names.values()),
        [
            (
                f"{datetime.date(q // 4, 3 * (q % 4) + 1, 1):%b} to "
                f"{datetime.date(q // 4, 3 * (q % 4) + 3, 1):%b %Y}"
            )
            for q in quarters
        ],
        [[fmean(cell) if cell else None for cell in row] for row in cells],
        [
            [f"{fmean(cell):.1f} <sub>n = {len(cell)}</sub>" if cell else "" for cell in row]
            for row in cells
        ],
        {"zmin": 1, "zmax": len(AUTONOMY_LEVELS), "colorscale": [[0, "#EEF5F6"], [1, "#58B0BF"]]},
        slanted=False,
    )


def _build_curve_traces(
    series: Series, color: str, symbol: str, is_pace: bool, has_date_axis: bool
) -> list[dict[str, Any]]:
    points, curve = series.points, series.curve
    numbers, days = [point.number for point in points], [point.date.toordinal() for point in points]

    def to_x(case_numbers: Sequence[float]) -> list[Any]:
        if not has_date_axis:
            return list(case_numbers)
        ordinals = np.interp(case_numbers, numbers, days).round().astype(int).tolist()
        return [datetime.date.fromordinal(ordinal) for ordinal in ordinals]

    format_value = format_pace if is_pace else format_duration
    common = {"type": "scatter", "legendgroup": series.label}
    traces: list[dict[str, Any]] = []
    if curve:
        x, line = (
            to_x(curve.numbers.tolist()),
            {"mode": "lines", "hoverinfo": "skip", "showlegend": False},
        )
        band = {
            "x": [*x, *x[::-1]],
            "y": [*curve.low.tolist(), *curve.high[::-1].tolist()],
            "fill": "toself",
            "fillcolor": f"rgba{(*hex_to_rgb(color), 0.13)}",
            "line": {"width": 0},
        }
        trend = {"x": x, "y": curve.fitted.tolist(), "line": {"color": color, "width": 2.5}}
        traces += [common | line | band, common | line | trend]
    markers = {
        "name": escape(series.label, quote=False),
        "mode": "markers",
        "x": to_x(numbers),
        "y": [point.value for point in points],
        "marker": {
            "color": color,
            "size": 10 if len(points) < 60 else 7,
            "symbol": [symbol + "-open" * point.draft for point in points],
        },
        "customdata": [[point.link] for point in points],
        "hovertext": [
            f"Their case {point.number}{f', {format_date(point.date)}' * has_date_axis}: "
            f"{format_value(point.value)}"
            for point in points
        ],
        "hoverinfo": "text",
        "showlegend": True,
    }
    return [*traces, common | markers]


def _build_level_line(y: float, label: str = "") -> dict[str, Any]:
    line = {"color": _NEUTRAL_COLOR, "dash": "dash", "width": 1.5}
    label_options = {"text": label, "textposition": "start", "yanchor": "bottom"}
    return _make_full_width(
        {"type": "line", "y0": y, "y1": y, "line": line, "label": label_options}
    )


def _make_full_width(shape: dict[str, Any]) -> dict[str, Any]:
    return shape | {"xref": "paper", "x0": 0, "x1": 1, "layer": "below"}


def _build_figure(
    traces: list[dict[str, Any]], x_title: str, y_title: str, y_axis: dict[str, Any], **layout: Any
) -> go.Figure:
    axis = {"tickfont": {"size": 14}, "automargin": True}
    return go.Figure(
        traces,
        {
            "xaxis": axis | {"title": {"text": x_title}},
            "yaxis": axis | {"title": {"text": y_title}, "fixedrange": True} | y_axis,
            "legend": {"orientation": "h", "yanchor": "bottom", "y": 1, "font": {"size": 14}},
            "margin": {"l": 0, "r": 10, "t": 10, "b": 0},
            "dragmode": False,
            **layout,
        },
    )
