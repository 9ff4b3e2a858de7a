"""The list of cases, with filters and bulk actions."""

import streamlit as st

from phaselib.formatting import format_count
from phaselib.web import components
from phaselib.web.context import get_current_view
from phaselib.web.views import case_forms, recording_files
from phaselib.web.views.case_filter import render_case_filter
from phaselib.web.views.timeline import render_export_menu
from phaselib.web.widgets.navigation import end_page, render_empty_library, render_page_title
from phaselib.web.widgets.text import (
    render_notice,
    render_paragraph,
    show_errors_inline,
)

PAGE_SIZE = 25

view = get_current_view()
render_page_title(view, "cases")
if not view.list_cases(limit=1):
    render_empty_library(view)

case_filter = render_case_filter(view)

titles = view.list_titles(case_filter)
if not titles:
    render_notice("info", "No case matches. Clear the search or a filter.")
    end_page()

selected_ids = [case_id for case_id in components.get_selection("case_list") if case_id in titles]
with show_errors_inline(), st.container(horizontal=True, vertical_alignment="center"):
    render_paragraph(
        format_count(len(titles), "case")
        + (f", {len(selected_ids)} selected" if selected_ids else "")
    )
    is_disabled = view.presenting or not selected_ids
    is_educator = view.viewer.is_educator
    if is_educator and st.button("Edit", icon=":material/edit:", disabled=is_disabled):
        case_forms.edit_cases(view, selected_ids)
    grid_help = "The selected cases, or else all that are listed"
    if is_educator and st.button(
        "Edit in a table", icon=":material/table:", help=grid_help, disabled=view.presenting
    ):
        from phaselib.web.views.case_grid import (
            edit_case_grid,
        )  # pandas takes half a second to import

        edit_case_grid(view, selected_ids or list(titles))
    if is_educator and st.button(
        "Use as a reference", icon=":material/bookmark_add:", disabled=is_disabled
    ):
        case_forms.save_reference(view, selected_ids)
    join_help = "For a recording that was split into several files"
    if st.button(
        "Join",
        icon=":material/merge:",
        help=join_help,
        disabled=is_disabled or len(selected_ids) < 2,
    ):
        recording_files.open_join_dialog(view, selected_ids)
    is_reanalysis_clicked = st.button(
        "Analyse again", icon=":material/refresh:", disabled=is_disabled
    )
    if is_reanalysis_clicked and (skipped_count := len(selected_ids) - view.analyze(selected_ids)):
        st.toast(
            f"{format_count(skipped_count, 'case')} not analysed: confirmed, or without a "
            "recording."
        )
    is_all_selected = len(selected_ids) == len(view.list_titles()) > 1
    render_export_menu(None if is_all_selected else selected_ids, disabled=not selected_ids)
    if st.button("Delete", icon=":material/delete:", disabled=is_disabled):
        case_forms.confirm_deletion(view, selected_ids)

list_container = st.container()
page_count = -(-len(titles) // PAGE_SIZE)
page_number = st.pagination(page_count) if page_count > 1 else 1
with list_container:
    components.render_case_list(
        view, case_filter, PAGE_SIZE, (page_number - 1) * PAGE_SIZE, "case_list", list(titles)
    )
