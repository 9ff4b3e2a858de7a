"""What is waiting for the viewer: reviews, replies, ratings, drafts and failed jobs."""

import streamlit as st

from phaselib.web import components
from phaselib.web.context import get_current_view
from phaselib.web.views.home import list_waiting_sections, make_latest_section
from phaselib.web.widgets.navigation import make_page, render_empty_library
from phaselib.web.widgets.text import render_notice

view = get_current_view()
header = st.container(horizontal=True, vertical_alignment="center")
header.title("Home", anchor=False)
if not view.list_cases(limit=1):
    render_empty_library(view)
if not view.presenting:
    header.page_link(make_page("upload"), label="Add a recording", icon=":material/upload:")

sections = list_waiting_sections(view)
with st.container():
    if view.presenting:
        render_notice("info", "Questions, replies and ratings are hidden in presentation mode.")
    elif not sections:
        render_notice("success", "Nothing is waiting for you.")
components.render_inbox([*sections, make_latest_section(view)])
