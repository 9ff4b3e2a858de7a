"""Each trainee's record for a period beside the period before, with the committee's decision."""

import streamlit as st

from phaselib.library.assessment.committee import Committee
from phaselib.report.committee import build_figures, build_overview
from phaselib.web import components
from phaselib.web.context import get_current_view
from phaselib.web.urls import make_packet_url
from phaselib.web.views import committee
from phaselib.web.widgets import query_params
from phaselib.web.widgets.navigation import end_page, render_page_title
from phaselib.web.widgets.text import render_download_links, render_notice

view = get_current_view()
render_page_title(view, "committee")
names = {
    str(person.id): person.name
    for person in view.roster.list_people()
    if view.viewer.is_educator or person.id == view.viewer.id
    if person.role != "Staff" or view.reviews.list_signed_periods(person.id)
}
if not names:
    render_notice("info", "There is no trainee to review. Add trainees under Settings, Surgeons.")
    end_page()

with st.container(horizontal=True, vertical_alignment="bottom"):
    all_option = {"all": "All"} if view.viewer.is_educator else {}
    selected_key = query_params.select_option("Trainee", "person", all_option | names, 200)
    person_id = None if selected_key == "all" else int(selected_key)
    period = query_params.select_period()
    for label, kind in (("Packet (PDF)", "pdf"), ("Packet (Excel)", "xlsx")):
        render_download_links({label: make_packet_url(kind, period, person_id)})

reviews = Committee(view, period, person_id).list_reviews(include_steps=bool(person_id))
if person_id:
    committee.render_signed_links(view, reviews[0])
    components.render_blocks(build_figures(reviews[0]), "figures")
    committee.render_goals(view, reviews[0])
    committee.render_decision(view, reviews[0])
else:
    components.render_blocks(build_overview(view, reviews), "overview")
