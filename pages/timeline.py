"""One case's video and timeline."""

import streamlit as st

from phaselib.web.context import get_current_view
from phaselib.web.views.case_header import (
    render_case_header,
    render_speech_status,
    render_video_status,
)
from phaselib.web.views.timeline import render_case_toolbar, render_review
from phaselib.web.widgets.navigation import get_requested_case
from phaselib.web.widgets.text import render_paragraph

view = get_current_view()
case = get_requested_case(view)

# A fixed container keeps the player mounted when a notice appears or disappears.
with st.container():
    render_case_header(view, case, "timeline")
    render_video_status(view, case)
    render_speech_status(view, case)

render_review(view, case)
render_case_toolbar(view, case)

if case.notes:
    st.subheader("Notes", anchor=False)
    render_paragraph(case.notes)
