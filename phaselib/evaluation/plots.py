"""The charts of an evaluation report, and the HTML file that contains them."""

from collections.abc import Mapping
from html import escape
from typing import Literal

import numpy as np
import plotly.graph_objects as go

from phaselib.evaluation import tables
from phaselib.evaluation.report import Report
from phaselib.procedures import Procedure
from phaselib.timeline import format_duration

_AVERAGE_COLOR = "#75828E"
_AXES = {
    "roc": ("False positive rate", "Sensitivity"),
    "precision_recall": ("Sensitivity", "Precision"),
}
_STYLE = """
body { font-family: sans-serif; color: #1b2530; max-width: 70rem; margin: 2rem auto; }
table { border-collapse: collapse; width: 100%; }
th, td { padding: 0.35rem 0.6rem; border-bottom: 1px solid #dde3e8; text-align: right; }
th:first-child, td:first-child { text-align: left; }
"""


def plot_timelines(report: Report, procedure: Procedure, titles: Mapping[str, str]) -> go.Figure:
    """Plot each true timeline above the prediction. Custom data is a case and a time."""
    figure = go.Figure()
    pairs = [(case, kind) for case in report.cases if case.truth for kind in ("truth", "timeline")]
    positions = [1.5 * index - 0.5 * (index % 2) for index in range(len(pairs))]
    for step in (procedure.get_step(score.step) for score in report.steps):
        bars = [
            (position, case.case, segment)
            for position, (case, kind) in zip(positions, pairs, strict=True)
            for segment in getattr(getattr(case, kind), "segments", ())
            if segment.step == step.id
        ]
        name = escape(step.name, quote=False)
        figure.add_bar(
            name=name,
            y=[position for position, _, _ in bars],
            base=[bar.start_s / 60 for _, _, bar in bars],
            x=[bar.duration_s / 60 for _, _, bar in bars],
            customdata=[[case, bar.start_s] for _, case, bar in bars],
            hovertext=[
                f"{name}, {format_duration(bar.start_s)} to {format_duration(bar.end_s)}"
                for _, _, bar in bars
            ],
            hoverinfo="text",
            orientation="h",
            width=0.9,
            marker={"color": step.color, "line": {"width": 0}},
        )
    labels = [
        f"{escape(titles.get(case.case, case.case)[:40], quote=False)}, true"
        if kind == "truth"
        else "model"
        for case, kind in pairs
    ]
    figure.update_yaxes(tickvals=positions, ticktext=labels, autorange="reversed", showgrid=False)
    figure.update_xaxes(title="Minutes")
    legend = {"orientation": "h", "yanchor": "bottom", "y": 1.02}
    return _apply_style(figure, 150 + 30 * len(pairs), barmode="overlay", legend=legend)


def plot_confusion(report: Report, procedure: Procedure) -> go.Figure:
    names = [escape(procedure.get_step(score.step).name, quote=False) for score in report.steps]
    counts = np.array(report.confusion)
    fractions = counts / np.maximum([[score.count] for score in report.steps], 1)
    heatmap = go.Heatmap(
        z=fractions,
        x=names,
        y=names,
        text=[
            [f"{fraction:.0%}" if fraction >= 0.005 else "" for fraction in row]
            for row in fractions
        ],
        texttemplate="%{text}",
        customdata=counts,
        hovertemplate="%{y}, taken for %{x}: %{customdata}<extra></extra>",
        colorscale=[[0, "#F4F8F9"], [1, "#0B6678"]],
        zmin=0,
        zmax=1,
        showscale=False,
        xgap=2,
        ygap=2,
    )
    figure = go.Figure(heatmap)
    figure.update_xaxes(title="The model's answer", type="category")
    figure.update_yaxes(title="True step", type="category", autorange="reversed")
    return _apply_style(figure, 220 + 40 * len(names))


def plot_curves(
    report: Report, procedure: Procedure, kind: Literal["roc", "precision_recall"]
) -> go.Figure:
    figure = go.Figure()
    for score in (*report.steps, report.micro):
        if points := getattr(score, kind):
            step = None if score is report.micro else procedure.get_step(score.step)
            name = escape(step.name, quote=False) if step else "Micro average"
            area = score.auc if kind == "roc" else score.average_precision
            x, y = zip(*points, strict=True)
            line = {"color": step.color} if step else {"color": _AVERAGE_COLOR, "dash": "dash"}
            figure.add_scatter(x=x, y=y, mode="lines", name=f"{name} ({area:.2f})", line=line)
    for axis, title in zip((figure.update_xaxes, figure.update_yaxes), _AXES[kind], strict=True):
        axis(title=title, range=[-0.02, 1.02], tickformat=".0%")
    return _apply_style(figure, 520, legend={"orientation": "h", "yanchor": "top", "y": -0.2})


def render_html(report: Report, procedure: Procedure, titles: Mapping[str, str]) -> str:
    """Return a self-contained HTML page of `report`."""
    charts = {
        "Which steps it mixes up": plot_confusion(report, procedure),
        "ROC curves": plot_curves(report, procedure, "roc"),
        "Precision-recall curves": plot_curves(report, procedure, "precision_recall"),
    }
    if any(case.truth for case in report.cases):
        charts = {
            "True and predicted timelines": plot_timelines(report, procedure, titles)
        } | charts
    title = escape(f"{procedure.name}: scores on unseen cases")
    lines = [
        *report.notes,
        *(f"{term}: {text}." for term, text in tables.METRIC_DEFINITIONS.items()),
    ]
    parts = [
        f'<!doctype html><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>',
        f"<h1>{title}</h1>{tables.render_html_table(tables.build_case_rows(report, titles))}",
        *(f"<p>{escape(line)}</p>" for line in (*lines, tables.describe_top_n(report))),
        f"<h2>Steps</h2>{tables.render_html_table(tables.build_step_rows(report, procedure))}",
        *(
            f"<h2>{name}</h2>{figure.to_html(full_html=False, include_plotlyjs=not index)}"
            for index, (name, figure) in enumerate(charts.items())
        ),
    ]
    return "\n".join(parts)


def _apply_style(figure: go.Figure, height: int, **layout: object) -> go.Figure:
    margin = {"l": 0, "r": 10, "t": 10, "b": 0}
    font = {"size": 14}
    figure.update_layout(
        template="plotly_white", height=height, margin=margin, font=font, dragmode=False, **layout
    )
    figure.update_xaxes(automargin=True, fixedrange=True)
    figure.update_yaxes(automargin=True, fixedrange=True)
    return figure
