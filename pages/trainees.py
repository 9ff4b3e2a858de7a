"""An overview of all trainees, or one trainee's progress."""

from dataclasses import replace

import streamlit as st

from phaselib.library.department import ComparisonOptions, Department
from phaselib.web.context import get_current_view
from phaselib.web.urls import make_case_log_url, make_report_url
from phaselib.web.views import trainees
from phaselib.web.widgets import query_params
from phaselib.web.widgets.navigation import (
    end_page,
    render_empty_library,
    render_page_title,
    select_procedure,
)
from phaselib.web.widgets.text import render_download_links, render_notice

view = get_current_view()
render_page_title(view, "trainees")
if not view.list_cases(limit=1):
    render_empty_library(view)

with (filters := st.container(horizontal=True, vertical_alignment="bottom")):
    department = Department(view, select_procedure(view))
    procedure = department.procedure.id
    if not (names := {str(person.id): person.name for person in department.trainees}):
        render_notice(
            "info", "No trainee has a case of this procedure. On Cases, give cases their surgeon."
        )
        end_page()
    all_option = {"all": "All"} if view.viewer.is_educator else {}
    selected_key = query_params.select_option(
        "Trainee", "person", all_option | names, 170, ("against",)
    )
    person_id = None if selected_key == "all" else int(selected_key)

with (toolbar := st.container(horizontal=True, vertical_alignment="center")):
    selected_tab = query_params.render_tabs("view", trainees.get_tabs(view, person_id))

options = ComparisonOptions()
if selected_tab == "ratings":
    trainees.render_ratings(department, person_id)
elif selected_tab == "complications":
    trainees.render_complications(department, person_id)
else:
    with filters:
        options = query_params.select_comparison_options()
        subject = (
            department.make_person_subject(person_id, options)
            if person_id
            else department.make_trainees_subject(options)
        )
        reference = query_params.select_reference(department, subject)
    options = replace(options, against=reference.key)
    if selected_tab == "overview":
        trainees.render_overview(department, options, reference)
    else:
        trainees.render_learning_curves(department, person_id, options, reference)

with toolbar:
    st.space("stretch")
    report_url = make_report_url(options, procedure=procedure, person=person_id or "")
    render_download_links({"PDF report": report_url})
    render_download_links({"Case log (Excel)": make_case_log_url("xlsx", procedure, person_id)})
    render_download_links({"Case log (CSV)": make_case_log_url("csv", procedure, person_id)})
