"""One step across many cases, and playlists."""

import streamlit as st

from phaselib.web.context import get_current_view
from phaselib.web.views import meetings
from phaselib.web.widgets import query_params
from phaselib.web.widgets.navigation import render_empty_library

view = get_current_view()
with st.container(horizontal=True, vertical_alignment="center"):
    st.title("Meetings", anchor=False)
    views = {"step": "One step across cases", "playlists": "Playlists"}
    selected_tab = query_params.render_tabs("view", views) if view.viewer.is_educator else "step"
if not view.list_cases(limit=1):
    render_empty_library(view)

if selected_tab == "step":
    meetings.render_step_across_cases(view)
else:
    meetings.render_playlist(view)
