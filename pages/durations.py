"""The step durations of one case, compared with a reference."""

import streamlit as st

from phaselib.library.department import ComparisonOptions, Department
from phaselib.report.durations import (
    build_case_summary,
    build_caveats,
    build_duration_table,
    build_occurrence_table,
    build_summary,
)
from phaselib.web import components
from phaselib.web.context import get_current_view
from phaselib.web.urls import make_report_url
from phaselib.web.views.case_header import render_case_header
from phaselib.web.widgets import charts, query_params
from phaselib.web.widgets.navigation import end_page, get_requested_case, open_case
from phaselib.web.widgets.text import render_download_links, render_notice
from phaselib.workflow.durations import compute_step_durations

view = get_current_view()
case = get_requested_case(view)
render_case_header(view, case, "durations")
if case.timeline is None:
    render_notice("info", "Durations appear here once the case has a timeline.")
    end_page()

department = Department(view, case.timeline.procedure)
subject = department.make_case_subject(case.id)
with st.container(horizontal=True, vertical_alignment="bottom"):
    result = department.compare(subject, query_params.select_reference(department, subject))
    render_download_links(
        {"PDF report": make_report_url(ComparisonOptions(result.reference.key), case=case.id)}
    )

reference_blocks = [build_duration_table(department, result), *build_caveats(result)] * bool(
    result.reference.case_count
)
durations = compute_step_durations(case.timeline, department.procedure).values()
case_blocks = [
    *build_case_summary(case.timeline, durations),
    build_occurrence_table(case.id, durations),
]
components.render_blocks(
    [*build_summary(department, result), *reference_blocks, *case_blocks], "durations"
)

st.caption("Click a time or a bar to watch that moment.")
if performed_durations := [duration for duration in durations if duration.occurrences]:
    for point in charts.render_clickable(charts.plot_durations(performed_durations), "bars"):
        open_case(case.id, point["customdata"][0])
