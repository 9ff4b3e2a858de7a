"""Dialogs that join, reorder, trim and relink a case's files."""

from collections.abc import Mapping

import streamlit as st

from phaselib.formatting import get_recording_sort_key
from phaselib.library import Case, View
from phaselib.timeline import Span, format_duration
from phaselib.web.widgets.dialogs import define_dialog, get_dialog_state
from phaselib.web.widgets.inputs import render_span_input
from phaselib.web.widgets.navigation import open_case
from phaselib.web.widgets.text import render_notice, render_paragraph, show_errors_inline

_REGROUPING_NOTE = (
    "Steps, revisions, comments, masks and blanks move with their file. A draft is made anew. "
    "What was trimmed off stays so at the two ends, and is blanked elsewhere. No file is changed."
)


@define_dialog("Join into one case", width="medium")
def open_join_dialog(view: View, case_ids: list[str]) -> None:
    cases = [case for case_id in case_ids if (case := view.get_case(case_id))]
    cases.sort(key=lambda case: get_recording_sort_key(case.file_name or case.title))
    order = _render_ordering({case.id: (case.title, case.duration_s) for case in cases})
    st.caption(f"The first gives the case its title. {_REGROUPING_NOTE}")
    with show_errors_inline():
        if order and st.button("Join them in this order", type="primary"):
            open_case(view.parts.join(order))


@define_dialog("Files of this case", width="medium")
def open_files_dialog(view: View, case: Case) -> None:
    order = _render_ordering({part.id: (part.name, part.duration_s) for part in case.parts})
    st.caption(_REGROUPING_NOTE)
    with show_errors_inline(), st.container(horizontal=True):
        is_unchanged = order == [part.id for part in case.parts]
        if st.button("Save this order", type="primary", disabled=is_unchanged):
            view.parts.reorder(case, order)
            st.rerun()
        if st.button("Make each a case of its own"):
            view.parts.split(case)
            st.rerun()


@define_dialog("Trim")
def open_trim_dialog(view: View, case: Case, at_s: float) -> None:
    render_paragraph(
        "What lies outside is not analysed, counted or shown. The recording and its clock stay "
        "as they are, so you can bring it back."
    )
    span = Span(case.start_s, case.length_s)
    with show_errors_inline():
        with st.container(horizontal=True):
            is_inside = span.start_s < at_s < span.end_s
            is_start_clicked = st.button(
                f"Start at {format_duration(at_s)}", disabled=not is_inside
            )
            is_end_clicked = st.button(f"End at {format_duration(at_s)}", disabled=not is_inside)
        with st.form("trim", border=False):
            read_span = render_span_input(span, "Or keep from")
            with st.container(horizontal=True):
                is_saved = st.form_submit_button("Trim", type="primary")
                is_reset = case.trim and st.form_submit_button("Bring it all back")
        if is_start_clicked or is_end_clicked:
            view.parts.trim(
                case, Span(at_s, span.end_s) if is_start_clicked else Span(span.start_s, at_s)
            )
        elif is_saved or is_reset:
            view.parts.trim(case, read_span() if is_saved else None)
        else:
            return
        st.rerun()


def render_missing_notice(view: View, case: Case) -> None:
    part, is_administrator = case.missing_parts[0], view.viewer.is_administrator
    location_text = (
        f"The recording is not at {part.path}." if is_administrator else f"{part.name} is missing."
    )
    advice = (
        "Connect its drive, or say where it is now."
        if is_administrator
        else "Tell an administrator."
    )
    render_notice("warning", f"{location_text} {advice} The timeline and durations do not need it.")
    if not is_administrator:
        return
    with show_errors_inline(), st.form("relink", border=False):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            typed_path = st.text_input("Folder to search", placeholder="Its full path")
            is_submitted = st.form_submit_button("Find missing recordings")
        if is_submitted:
            with st.spinner("Searching"):
                view.recording_importer.relink(
                    view.recording_importer.parse_server_path(typed_path)
                )
            if part.fingerprint not in (
                part.fingerprint for part in view.recording_importer.list_missing_files()
            ):
                st.rerun()
            render_notice("info", "This case's recording is not in that folder.")


def _render_ordering[K](items: Mapping[K, tuple[str, float | None]]) -> list[K]:
    """Render `items` with buttons that reorder them, and return their keys in order."""
    order: list[K] = get_dialog_state().setdefault("order", list(items))

    def swap(index: int) -> None:
        order[index : index + 2] = order[index + 1], order[index]

    order[:] = [key for key in order if key in items]
    for position, key in enumerate(order):
        name, length_s = items[key]
        with st.container(horizontal=True, vertical_alignment="center"):
            render_paragraph(
                f"{position + 1}. {name}" + (f" · {format_duration(length_s)}" if length_s else "")
            )
            for label, icon, swap_index in (
                ("Up", "upward", position - 1),
                ("Down", "downward", position),
            ):
                st.button(
                    label,
                    f"{label}_{key}",
                    on_click=swap,
                    args=[swap_index],
                    icon=f":material/arrow_{icon}:",
                    disabled=not 0 <= swap_index < len(order) - 1,
                )
    return order
