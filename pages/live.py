"""Recording from the browser's camera, with live step recognition."""

from dataclasses import replace
from typing import Any

import streamlit as st

from phaselib.library.department import Department
from phaselib.web import components
from phaselib.web.context import get_current_view
from phaselib.web.views import case_forms
from phaselib.web.widgets.navigation import render_page_title, select_procedure

view = get_current_view()
upload = view.uploads.get(components.get_live_upload_id())
# The selectors show the details of a recording in progress. Only a change to one of them writes
# those details, in a callback, since leaving the page can interrupt this script at any call.
if upload:
    if upload.details.procedure not in (None, st.query_params.get("procedure")):
        st.query_params["procedure"] = upload.details.procedure
    st.session_state.live_surgeon = upload.details.surgeon_id


def save_details(**changes: Any) -> None:
    if current := upload and view.uploads.get(upload.id):
        view.uploads.set_live_details(current, replace(current.details, **changes))


render_page_title(view, "live")
with st.container(horizontal=True, vertical_alignment="bottom"):
    department = Department(
        view, select_procedure(view, lambda procedure: save_details(procedure=procedure))
    )
    with st.container(width=240):
        surgeon_id = case_forms.render_operating_surgeon_input(
            view, "live_surgeon", lambda: save_details(surgeon_id=st.session_state.live_surgeon)
        )
components.render_live(
    department.procedure, surgeon_id, department.get_default_reference(surgeon_id)[0].label
)
