"""Adding recordings from an upload, a URL or a directory, and importing labels."""

from functools import partial

import streamlit as st

from phaselib.formats.dates import check_date
from phaselib.library import CaseDetails, CaseFilter
from phaselib.web import components
from phaselib.web.context import get_current_view
from phaselib.web.views import case_forms, upload
from phaselib.web.views.annotation_import import render_annotation_import
from phaselib.web.widgets.navigation import render_page_title
from phaselib.web.widgets.text import (
    describe_host,
    get_procedure_name,
    render_notice,
    render_paragraph,
    show_errors_inline,
)

view = get_current_view()
render_page_title(view, "upload")
render_paragraph(
    "Say what you know about the operation, then add its recording. It stays on "
    f"{describe_host(view)}."
)
columns = st.columns(
    [3, 3, *[1.7] * view.viewer.is_administrator, 2.3], vertical_alignment="bottom"
)
procedure = columns[0].selectbox(
    "Procedure",
    view.procedures.list_ids(),
    None,
    partial(get_procedure_name, view),
    placeholder="Recognise it from the video",
)
with columns[1]:
    if added_surgeon := st.session_state.pop("added_surgeon", None):
        st.session_state.upload_surgeon = added_surgeon
    surgeon_id = case_forms.render_operating_surgeon_input(view, "upload_surgeon")
if view.viewer.is_administrator and columns[2].button(
    "New surgeon", icon=":material/person_add:", width="stretch"
):
    case_forms.edit_person(view, preselect=True)
with columns[-1]:
    details = CaseDetails(procedure, surgeon_id, case_forms.render_date_input())
with show_errors_inline():
    check_date(details.date)

if procedure and procedure not in view.registry.get_active_directories():
    render_notice(
        "info",
        "There is no model for this procedure yet. Its recordings play and can be labelled by "
        "hand, and the Models page trains one from them.",
    )

renderers = {"Upload files": upload.render_file_upload, "From a link": upload.render_link_form}
if view.viewer.is_administrator:
    renderers[f"Use a folder on {describe_host(view)}"] = upload.render_directory_form
if view.viewer.is_educator:
    renderers["Import labels"] = render_annotation_import
for tab, render_tab in zip(st.tabs(list(renderers)), renderers.values(), strict=True):
    with tab:
        render_tab(view, details)

if view.list_cases(limit=1):
    st.subheader("Last added", anchor=False)
    components.render_case_list(view, CaseFilter(), 10, 0, "last_added")
