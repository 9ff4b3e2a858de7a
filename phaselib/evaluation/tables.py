"""A report's figures as rows of text, for the terminal, the page and the report's file."""

from collections.abc import Mapping
from html import escape
from typing import Any

from phaselib.evaluation.report import HIGH_CONFIDENCE, Report, StepScore, compute_means
from phaselib.procedures import Procedure
from phaselib.serialization import serialize
from phaselib.timeline import format_duration

Rows = list[dict[str, str]]

METRIC_DEFINITIONS = {
    "Accuracy": "the share of seconds, or of stills, with the right step",
    "Before decoding": "the same for the model's own answers, without the usual order of steps",
    "Blind": "the same for a guess that sees no picture and knows only the share of time elapsed",
    "Edit score": "100% if the steps come in the true order, however long they last",
    "Duration error": "how far a step's total time is off, on average",
    "Right when sure": f"accuracy where the model's confidence is above {HIGH_CONFIDENCE:.0%}",
}


def format_percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:.1%}"


def build_case_rows(report: Report, titles: Mapping[str, str]) -> Rows:
    named_scores = [
        (titles.get(score.case, score.case) + " (refused)" * score.refused, serialize(score))
        for score in report.cases
    ]
    rows = [
        _build_case_row(name, scores)
        for name, scores in (*named_scores, ("Mean", compute_means(report.cases)))
    ]
    return _drop_empty_columns(rows)


def build_step_rows(report: Report, procedure: Procedure) -> Rows:
    rows = [_build_step_row(procedure.get_step(score.step).name, score) for score in report.steps]
    return _drop_empty_columns([*rows, _build_step_row("Micro average", report.micro)])


def describe_top_n(report: Report) -> str:
    top_n_text = ", ".join(
        f"top {n} {format_percent(fraction)}" for n, fraction in enumerate(report.top_n, 1)
    )
    return f"How often the true step is among the likeliest, over all cases: {top_n_text}."


def _build_case_row(name: str, scores: Mapping[str, Any]) -> dict[str, str]:
    counts = scores["segments"], scores["true_segments"]
    return {
        "Case": name,
        "Accuracy": format_percent(scores["accuracy"]),
        "Macro-F1": _format_decimal(scores["macro_f1"]),
        "Before decoding": format_percent(scores["undecoded_accuracy"]),
        "Blind": format_percent(scores["blind_accuracy"]),
        "Segments (true)": "" if None in counts else "{:.3g} ({:.3g})".format(*counts),
        "Edit score": format_percent(scores["edit_score"]),
        "Duration error": _format_length(scores["duration_error_s"]),
        "Right when sure": format_percent(scores.get("sure_accuracy")),
    }


def _build_step_row(name: str, score: StepScore) -> dict[str, str]:
    return {
        "Step": name,
        "Sensitivity": format_percent(score.sensitivity),
        "Specificity": format_percent(score.specificity),
        "Precision": format_percent(score.precision),
        "F1": _format_decimal(score.f1),
        "Jaccard": _format_decimal(score.jaccard),
        "ROC area": _format_decimal(score.auc),
        "Average precision": _format_decimal(score.average_precision),
        "Duration error": _format_length(score.duration_error_s),
    }


def _format_decimal(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _format_length(seconds: float | None) -> str:
    return "" if seconds is None else format_duration(seconds)


def _drop_empty_columns(rows: Rows) -> Rows:
    return [{key: row[key] for key in row if any(row[key] for row in rows)} for row in rows]


def render_html_table(rows: Rows) -> str:
    lines = [("th", list(rows[0])), *(("td", list(row.values())) for row in rows)]
    cells = ("".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) for tag, texts in lines)
    return f'<table class="figures">{"".join(f"<tr>{cell}</tr>" for cell in cells)}</table>'
