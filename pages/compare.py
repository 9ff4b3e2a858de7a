"""Comparison of a case or a trainee with a case, a trainee or a reference."""

from dataclasses import replace

import streamlit as st

from phaselib.library.department import ComparisonOptions, Department
from phaselib.report.documents import DRAFT_WARNING
from phaselib.web.context import get_current_view
from phaselib.web.urls import make_report_url
from phaselib.web.views.compare import VIEWS, get_default_tab
from phaselib.web.widgets import query_params
from phaselib.web.widgets.navigation import (
    end_page,
    get_default_case,
    render_empty_library,
    render_page_tabs,
    select_procedure,
)
from phaselib.web.widgets.text import render_download_links, render_notice

view = get_current_view()
header = st.container(horizontal=True, vertical_alignment="center")
header.title("Compare", anchor=False)
if not view.list_cases(limit=1):
    render_empty_library(view)

with st.container(horizontal=True, vertical_alignment="bottom"):
    department = Department(view, select_procedure(view))
    if not (
        cases := {
            summary.id: summary.title for summary in department.summaries[::-1] if summary.timeline
        }
    ):
        render_notice("info", "No case of this procedure has a timeline yet.")
        end_page()
    people = {
        str(person.id): person.name
        for person in department.people.values()
        if department.list_participations(person.id)
    }
    person = query_params.select_option(
        "Whose", "person", {"none": "One case"} | people, 190, ("against",)
    )
    if person == "none":
        if (default_case := get_default_case(view)) and default_case.id in cases:
            st.query_params.setdefault("case", default_case.id)
        case_id = st.session_state.last_case = query_params.select_option(
            "Case", "case", cases, 240
        )
        view.audit_log.record_view(case_id)
        options, subject = ComparisonOptions(), department.make_case_subject(case_id)
        report_subject: dict[str, str | int] = {"case": case_id}
    else:
        options = query_params.select_comparison_options()
        subject = department.make_person_subject(int(person), options)
        report_subject = {"procedure": department.procedure.id, "person": person}
    result = department.compare(
        subject, query_params.select_reference(department, subject, single=True)
    )

with header:
    render_page_tabs(view, "compare", subject.case.id if subject.case else None)

with st.container(horizontal=True, vertical_alignment="center"):
    selected_tab = query_params.render_tabs(
        "view",
        {key: title for key, (title, _) in VIEWS.items()},
        get_default_tab(department, result),
    )
    render_download_links(
        {
            "PDF report": make_report_url(
                replace(options, against=result.reference.key), **report_subject
            )
        }
    )

with st.container():
    if not all(participation.case.confirmed for participation in subject.participations):
        render_notice("warning", DRAFT_WARNING)
    if not result.reference.case_count:
        render_notice("info", "This reference has no other confirmed case of the same kind yet.")
if subject.participations:
    VIEWS[selected_tab][1](department, result)
else:
    render_notice(
        "info", "None of their cases counts here. Confirm some, or change the choices above."
    )
