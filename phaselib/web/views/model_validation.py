"""The validation section of the Models page."""

from collections.abc import Mapping

import streamlit as st

from phaselib.evaluation import plots, tables
from phaselib.evaluation.report import Report, ValidationResult, compute_means
from phaselib.library import View
from phaselib.procedures import Procedure
from phaselib.timeline import format_duration
from phaselib.web.views.model_list import format_model_title
from phaselib.web.widgets import charts
from phaselib.web.widgets.navigation import open_case
from phaselib.web.widgets.text import render_notice, render_paragraph

_VIEWS = ("Cases", "Timelines", "Steps", "Mix-ups", "Curves")


def render_validation(view: View, procedure: Procedure) -> None:
    installed_models = view.registry.list_installed(procedure.id)
    models = {model.id: model for model in installed_models if view.models.has_validation(model)}
    if not models:
        render_paragraph(
            "After training, the new model's scores appear here beside those of the model in use. "
            "Each case is scored by a model that was trained without it."
        )
        return
    model = next(iter(models.values()))
    if len(models) > 1:
        model = models[
            st.selectbox("Model", models, 0, lambda key: format_model_title(models[key]))
        ]
    validation, active_model = (
        view.models.read_validation(model),
        view.registry.get_active(procedure.id),
    )
    assert validation
    with st.container(horizontal=True, vertical_alignment="center"):
        render_paragraph(validation.summarize(), "lead")
        if not (active_model and active_model.id == model.id):
            st.button(
                "Use this model",
                type="primary" if validation.is_better else "secondary",
                on_click=view.models.activate,
                args=[model],
            )
    for note in validation.report.notes:
        render_notice("info", note)
    if validation.incumbent_scores:
        st.html(tables.render_html_table(_build_comparison_rows(validation)))
    library_titles = view.list_titles()
    titles = {
        score.case: library_titles.get(score.case, "Deleted case")
        for score in validation.report.cases
    }
    _render_details(
        validation,
        procedure,
        titles,
        st.segmented_control("Show", _VIEWS, default="Cases", required=True),
    )


def _build_comparison_rows(validation: ValidationResult) -> tables.Rows:
    shared_case_ids = {score.case for score in validation.incumbent_scores}
    sides = {
        "This model": compute_means(
            [score for score in validation.report.cases if score.case in shared_case_ids]
        ),
        "The model then in use": compute_means(validation.incumbent_scores),
    }
    return [
        {
            "On the same unseen cases": name,
            "Accuracy": tables.format_percent(scores["accuracy"]),
            "Macro-F1": f"{scores['macro_f1']:.3f}",
            "Edit score": tables.format_percent(scores["edit_score"]),
            "Duration error": ""
            if (error_s := scores["duration_error_s"]) is None
            else format_duration(error_s),
        }
        for name, scores in sides.items()
    ]


def _render_details(
    validation: ValidationResult,
    procedure: Procedure,
    titles: Mapping[str, str],
    selected_view: str,
) -> None:
    report = validation.report
    if selected_view == "Cases":
        rows = tables.build_case_rows(report, titles)
        incumbent_accuracies = {score.case: score.accuracy for score in validation.incumbent_scores}
        column = [incumbent_accuracies.get(score.case) for score in report.cases]
        column.append(
            None if None in column else compute_means(validation.incumbent_scores)["accuracy"]
        )
        for row, accuracy in zip(rows, column, strict=True):
            row |= (
                {"Model then in use": tables.format_percent(accuracy)}
                if incumbent_accuracies
                else {}
            )
        st.html(tables.render_html_table(rows))
        st.caption(
            "  \n".join(f"{term}: {text}." for term, text in tables.METRIC_DEFINITIONS.items())
        )
    elif selected_view == "Timelines":
        _render_timelines(report, procedure, titles)
    elif selected_view == "Steps":
        st.html(tables.render_html_table(tables.build_step_rows(report, procedure)))
        render_paragraph(tables.describe_top_n(report))
    elif selected_view == "Mix-ups":
        render_paragraph("Each row is a true step, and shows what the model took its time for.")
        charts.render_chart(plots.plot_confusion(report, procedure))
    else:
        roc, precision = st.columns(2)
        with roc:
            render_paragraph("ROC, with the area under each curve", "strong")
            charts.render_chart(plots.plot_curves(report, procedure, "roc"))
        with precision:
            render_paragraph("Precision and recall, with average precision", "strong")
            charts.render_chart(plots.plot_curves(report, procedure, "precision_recall"))


def _render_timelines(report: Report, procedure: Procedure, titles: Mapping[str, str]) -> None:
    st.caption("Click a bar to watch that moment.")
    for point in charts.render_clickable(
        plots.plot_timelines(report, procedure, titles), "timelines"
    ):
        open_case(point["customdata"][0], point["customdata"][1])
