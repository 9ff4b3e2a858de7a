"""The sections of the Programme page."""

import streamlit as st

from phaselib.formatting import format_count
from phaselib.library import View
from phaselib.library.assessment.programme import MAX_MINIMUM, ProgrammeSettings
from phaselib.web.urls import make_rubric_url
from phaselib.web.widgets.dialogs import render_confirm_button
from phaselib.web.widgets.inputs import render_file_form
from phaselib.web.widgets.text import (
    render_download_links,
    render_list_row,
    render_notice,
    show_errors_inline,
)


def render_settings(view: View, procedure_id: str) -> None:
    settings = view.programme.get_settings(procedure_id)
    with st.form(f"programme_{procedure_id}", border=False), show_errors_inline():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            min_case_count = st.number_input(
                "Cases required of a trainee",
                0,
                MAX_MINIMUM,
                settings.min_case_count,
                help="Over the whole programme. 0 means that there is no minimum.",
                width=220,
            )
            acceptable_percent, unacceptable_percent = (
                st.number_input(label, 0.0, 100.0, 100.0 * rate, 0.5, "%.1f", width=260)
                for label, rate in (
                    ("Acceptable complication rate (%)", settings.acceptable_rate),
                    ("Unacceptable complication rate (%)", settings.unacceptable_rate),
                )
            )
            is_submitted = st.form_submit_button("Save", type="primary")
        st.caption(
            "The committee sees cases against the minimum. The two rates set the CUSUM chart."
        )
        if is_submitted:
            rates = (
                round(percent / 100, 6) for percent in (acceptable_percent, unacceptable_percent)
            )
            view.programme.save_settings(procedure_id, ProgrammeSettings(min_case_count, *rates))
            render_notice("success", "Saved.")


def render_rubrics(view: View, procedure_id: str) -> None:
    rubrics, error_messages = view.rubrics.load_all()
    with st.container():
        for message in error_messages:
            render_notice("error", message)
        for rubric in (rubric for rubric in rubrics if rubric.procedure == procedure_id):
            is_bundled = view.rubrics.is_bundled(rubric)
            origin = ("Bundled" if is_bundled else "Your own") + ", not validated" * (
                not rubric.validated
            )
            item_count_text = format_count(len(rubric.items), "item")
            with show_errors_inline(), render_list_row(rubric.name, item_count_text, origin):
                render_download_links({"Download": make_rubric_url(rubric.id)})
                consequence = "A rubric that has been used cannot be deleted."
                if not is_bundled and render_confirm_button(
                    "Delete", consequence, f"rubric_{rubric.id}"
                ):
                    view.rubrics.delete(rubric)
                    st.rerun()
    with show_errors_inline():
        hint = "Download one to start from. A file with the same name replaces that rubric."
        if file := render_file_form(
            "Add a rubric as a TOML file", ".toml", 1, "Add the rubric", hint
        ):
            st.query_params["procedure"] = view.rubrics.add(file.name, file.getvalue()).procedure
            st.rerun()
