"""Plotly figures."""

from collections.abc import Collection, Sequence
from html import escape
from textwrap import wrap
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from phaselib.report.workflow_graph import get_state_name
from phaselib.timeline import format_duration
from phaselib.workflow.cohort import Cohort
from phaselib.workflow.durations import StepDuration
from phaselib.workflow.profile import END

_CONFIG = {"displayModeBar": False}
_TICKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400)


def render_chart(figure: go.Figure, key: str | None = None) -> None:
    st.plotly_chart(figure, key=key, config=_CONFIG)


def render_clickable(figure: go.Figure, key: str) -> list[dict[str, Any]]:
    """Render `figure`, and return the points whose click triggered this rerun."""
    chart = st.plotly_chart(
        figure, key=key, on_select="rerun", selection_mode="points", config=_CONFIG
    )
    return chart["selection"]["points"]


def plot_transitions(
    cohort: Cohort, steps: Collection[str], rare_transitions: Collection[tuple[str, str]]
) -> go.Figure:
    """Return a heat map of transition probabilities among `steps` and all required steps."""
    procedure = cohort.procedure
    rows = [step.id for step in procedure.steps if not step.optional or step.id in steps]
    columns = [*rows, END]
    probabilities = [
        [cohort.get_transition_probability(row, column) or None for column in columns]
        for row in rows
    ]
    texts = [
        [
            ""
            if probability is None
            else f"{probability:.0%}" + " !" * ((row, column) in rare_transitions)
            for column, probability in zip(columns, line, strict=True)
        ]
        for row, line in zip(rows, probabilities, strict=True)
    ]
    names = [get_state_name(column, procedure) for column in columns]
    scale = {"zmin": 0, "zmax": 1, "colorscale": [[0, "#DCEBEE"], [1, "#58B0BF"]]}
    return plot_heat_map(names[:-1], names, probabilities, texts, scale, slanted=True)


def plot_heat_map(
    rows: Sequence[str],
    columns: Sequence[str],
    values: Sequence[Sequence[float | None]],
    texts: Sequence[Sequence[str]],
    scale: dict[str, Any],
    slanted: bool,
) -> go.Figure:
    def build_axis(names: Sequence[str], wrap_at: int, direction: int = 1) -> dict[str, Any]:
        labels = [
            "<br>".join(escape(name, quote=False) for name in wrap(n, wrap_at)) for n in names
        ]
        return {
            "tickvals": list(range(len(names))),
            "ticktext": labels,
            "range": [-0.5, len(names) - 0.5][::direction],
            "tickfont": {"size": 14},
            "ticklabeloverflow": "allow",
            "showgrid": False,
            "zeroline": False,
            "fixedrange": True,
        }

    cells = {
        "text": texts,
        "texttemplate": "%{text}",
        "textfont": {"size": 14, "color": "#1B2530"},
        "xgap": 2,
        "ygap": 2,
    }
    layout = {
        "height": (170 if slanted else 60) + 38 * len(rows),
        "margin": {"l": 0, "r": 30 * slanted, "t": 0, "b": 0},
        "minreducedheight": 2,  # otherwise a single row shrinks the label margin
        "plot_bgcolor": "rgba(133, 146, 160, 0.1)",
        "xaxis": build_axis(columns, 40 if slanted else 19)
        | {"side": "top", "tickangle": -50 if slanted else None},
        "yaxis": build_axis(rows, 40, direction=-1),
    }
    return go.Figure(
        go.Heatmap(z=values, showscale=False, hoverinfo="skip", **cells, **scale), layout
    )


def plot_durations(durations: Collection[StepDuration]) -> go.Figure:
    """Return stacked bars, with each occurrence's start time as its custom data."""
    figure = go.Figure()
    for duration in durations:
        name, occurrences = escape(duration.step.name, quote=False), duration.occurrences
        figure.add_bar(
            y=[name] * len(occurrences),
            x=[occurrence.active_s for occurrence in occurrences],
            customdata=[[occurrence.start_s] for occurrence in occurrences],
            hovertext=[
                (
                    f"{format_duration(occurrence.active_s)}, from "
                    f"{format_duration(occurrence.start_s)}"
                )
                for occurrence in occurrences
            ],
            hoverinfo="text",
            orientation="h",
            marker={"color": duration.step.color, "line": {"color": "white", "width": 2}},
        )
        figure.add_annotation(
            x=duration.total_s,
            y=name,
            text=format_duration(duration.total_s),
            xanchor="left",
            xshift=4,
            showarrow=False,
        )
    longest_s = max(duration.total_s for duration in durations)
    tick_s = next((tick for tick in _TICKS_S if longest_s / tick <= 7), _TICKS_S[-1])
    ticks_s = list(range(0, int(longest_s) + 1, tick_s))
    figure.update_layout(
        barmode="stack",
        showlegend=False,
        height=50 + 38 * len(durations),
        margin={"l": 0, "r": 0, "t": 0, "b": 0},
        font={"size": 15},
        dragmode=False,
    )
    figure.update_xaxes(
        range=[0, longest_s * 1.08],
        tickvals=ticks_s,
        ticktext=[format_duration(tick) for tick in ticks_s],
        showgrid=True,
        fixedrange=True,
    )
    figure.update_yaxes(
        type="category",
        autorange="reversed",
        fixedrange=True,
        tickfont={"size": 15},
    )
    return figure
