"""The tabs of the Trainees page."""

from dataclasses import replace

import plotly.graph_objects as go
import streamlit as st

from phaselib.formatting import format_count
from phaselib.library import View
from phaselib.library.assessment.outcomes import Outcomes
from phaselib.library.department import ComparisonOptions, Department, Reference
from phaselib.report import outcomes as outcome_blocks
from phaselib.report import trainees
from phaselib.report.blocks import Text
from phaselib.report.durations import build_caveats, build_summary, get_display_name
from phaselib.report.learning_curves import describe_trend, fit_curve, list_curve_keys, list_points
from phaselib.web import components
from phaselib.web.widgets import charts, progress_charts, query_params
from phaselib.web.widgets.navigation import navigate_to
from phaselib.web.widgets.text import render_notice, render_paragraph
from phaselib.workflow.complications import CUSUM_ERROR_RATE

_NO_CASES_MESSAGE = "No case counts yet. Confirm the drafts, or change Kind or Drafts above."


def get_tabs(view: View, person_id: int | None) -> dict[str, str]:
    tabs = {} if person_id else {"overview": "Overview"}
    tabs["curves"] = "Learning curves"
    return (
        tabs if view.presenting else tabs | {"ratings": "Ratings", "complications": "Complications"}
    )


def render_overview(
    department: Department, options: ComparisonOptions, reference: Reference
) -> None:
    components.render_blocks(trainees.build_overview(department, options, reference), "overview")
    subjects = [
        department.make_person_subject(person.id, options) for person in department.trainees
    ]
    if not any(subject.participations for subject in subjects):
        render_notice("info", _NO_CASES_MESSAGE)
        return
    st.subheader("Each trainee's steps", anchor=False)
    render_paragraph("How much longer or shorter each step takes them than in the reference.")
    results = [department.compare(subject, reference) for subject in subjects]
    components.render_blocks([trainees.build_step_comparison(results)], "steps")


def render_learning_curves(
    department: Department, person_id: int | None, options: ComparisonOptions, reference: Reference
) -> None:
    if person_id:
        result = department.compare(department.make_person_subject(person_id, options), reference)
        description = Text(trainees.describe_trainee(department, person_id, options), "note")
        components.render_blocks([description, *build_summary(department, result)], "trainee")
    _render_curve_chart(department, person_id, replace(options, last=None), reference)
    if person_id:
        advanced_steps = trainees.build_advanced_steps(department, person_id, options)
        components.render_blocks([*build_caveats(result), *advanced_steps], "advanced_steps")


def render_ratings(department: Department, person_id: int | None) -> None:
    outcomes = Outcomes(department, person_id)
    if not person_id:
        blocks = outcome_blocks.build_rating_overview(outcomes, department.trainees)
        components.render_blocks(blocks, "ratings")
        return
    if figure := progress_charts.plot_autonomy(outcomes, person_id):
        st.subheader("Autonomy over time", anchor=False)
        charts.render_chart(figure, "autonomy")
        st.caption(f"Means of supervisors' ratings by quarter. {outcome_blocks.AUTONOMY_LEGEND}")
    else:
        render_notice(
            "info", "No supervisor has rated a case with a date. Open a case, and press Rate."
        )
    components.render_blocks(outcome_blocks.build_latest_ratings(outcomes, person_id), "ratings")


def render_complications(department: Department, person_id: int | None) -> None:
    outcomes = Outcomes(department, person_id)
    if not person_id:
        blocks = outcome_blocks.build_complication_overview(outcomes, department.trainees)
        components.render_blocks(blocks, "complications")
        return
    components.render_blocks(outcome_blocks.build_complication_rates(outcomes, person_id), "rates")
    if series := outcomes.compute_cusum(person_id):
        cusum = outcomes.settings.cusum
        st.subheader("CUSUM", anchor=False)
        _render_linked_chart(progress_charts.plot_cusum(series, cusum), "cusum")
        st.caption(
            f"Each of the {format_count(len(series), 'recorded case')} with a date adds "
            f"{1 - cusum.decrement:.3f} if it had a complication, and otherwise subtracts "
            f"{cusum.decrement:.3f}. The acceptable rate is {100 * cusum.acceptable_rate:g}%, the "
            f"unacceptable rate is {100 * cusum.unacceptable_rate:g}%, and both error rates are "
            f"{CUSUM_ERROR_RATE:.0%}. The chart is not adjusted for the difficulty of the cases."
        )
    components.render_blocks(
        outcome_blocks.build_complication_events(outcomes, person_id), "events"
    )


def _render_curve_chart(
    department: Department, person_id: int | None, options: ComparisonOptions, reference: Reference
) -> None:
    procedure, names = department.procedure, {p.id: p.name for p in department.trainees}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        step_names = {key: get_display_name(key, procedure) for key in list_curve_keys(procedure)}
        key = query_params.select_option("Step", "step", step_names)
        axes = {"date": "Date", "number": "Their case number"}
        has_date_axis = (
            not department.view.presenting
            and query_params.select_option("Along", "axis", axes, 190) == "date"
        )
        person_ids = (
            [person_id] if person_id else list(names)[: progress_charts.MAX_OVERLAY_COUNT // 2]
        )
        if len(names) > 1:
            person_ids = st.multiselect(
                "Trainees to overlay",
                names,
                person_ids,
                names.__getitem__,
                f"overlay_{procedure.id}_{person_id}_{department.view.presenting}",
                max_selections=progress_charts.MAX_OVERLAY_COUNT,
            )
    results = [
        department.compare(department.make_person_subject(other_id, options), reference)
        for other_id in person_ids
    ]
    points_by_name = {result.subject.name: list_points(result, key) for result in results}
    if not any(points_by_name.values()):
        render_notice(
            "info",
            "No counted case with a date has this step. Confirm drafts, or add dates on Cases.",
        )
        return
    series = [
        progress_charts.Series(
            f"{name}: {describe_trend(curve).lower()} (n = {len(points)})", points, curve
        )
        for name, points in points_by_name.items()
        if points
        for curve in [fit_curve(points)]
    ]
    distribution = results[0].comparison.reference_durations.get(key)
    figure = progress_charts.plot_learning_curves(series, key, distribution, has_date_axis)
    _render_linked_chart(figure, "curves")
    undated_count = sum(
        not participation.case.reference_date
        for result in results
        for participation in result.subject.participations
    )
    render_paragraph(
        "Click a dot to watch that case. A hollow dot is a draft. A line is a trend, shaded by its "
        f"95% uncertainty. Grey is the middle half of {reference.label}, dashed at its median."
        + f" Left out: {format_count(undated_count, 'case')} without a date."
        * bool(undated_count),
        "note",
    )


def _render_linked_chart(figure: go.Figure, key: str) -> None:
    for point in charts.render_clickable(figure, key):
        if link := point.get("customdata"):
            navigate_to(link[0])
