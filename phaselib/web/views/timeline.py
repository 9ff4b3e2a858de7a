"""The Timeline page's player actions, toolbar, revisions and export menu."""

import datetime
from functools import partial

import streamlit as st

from phaselib.formats.export import FORMATS
from phaselib.formatting import format_date
from phaselib.library import Case, CaseFilter, View
from phaselib.library.department import ComparisonOptions
from phaselib.report.blocks import Bar, Bars, Cell, make_case_link, serialize_segments
from phaselib.serialization import deserialize
from phaselib.timeline import Span, format_duration
from phaselib.web import components
from phaselib.web.components.players import render_player
from phaselib.web.urls import make_export_url, make_report_url
from phaselib.web.views import masks, recording_files, teaching_notes, transcript
from phaselib.web.views.clips import open_clip_dialog
from phaselib.web.widgets.dialogs import define_dialog
from phaselib.web.widgets.navigation import get_requested_time_s, open_case
from phaselib.web.widgets.text import render_download_links, render_paragraph, show_errors_inline


def render_review(view: View, case: Case) -> None:
    draft_ids = [
        title for title in view.list_titles(CaseFilter(status="draft")) if title != case.id
    ]
    action = render_player(view, case, get_requested_time_s(), len(draft_ids)) or {"kind": None}
    if action["kind"] == "confirmed" and action["next"] and draft_ids:
        open_case(draft_ids[-1])
    elif action["kind"] == "mask" and not view.presenting:
        masks.open_masks_dialog(view, case, action["box"])
    elif action["kind"] == "line":
        transcript.open_utterance_dialog(view, case, action["id"])
    elif action["kind"] == "trim":
        recording_files.open_trim_dialog(view, case, action["at_s"])
    elif action["kind"] == "clip":
        open_clip_dialog(view, case, deserialize(Span, action["span"]))
    elif action["kind"] == "text_mask" and not view.presenting:
        masks.save_text_mask(view, case, action)


def render_case_toolbar(view: View, case: Case) -> None:
    with show_errors_inline(), st.container(horizontal=True, vertical_alignment="center"):
        if case.is_editable and not view.presenting:
            _render_edit_buttons(view, case)
        if not case.timeline:
            return
        if st.button("Revisions", icon=":material/history:"):
            _open_revisions_dialog(view, case)
        can_revert = case.is_editable and case.confirmed and case.model
        if can_revert and st.button("Back to draft", icon=":material/undo:"):
            view.revisions.revert_to_draft(case)
            st.rerun()
        render_export_menu([case.id])
        render_download_links({"PDF report": make_report_url(ComparisonOptions(), case=case.id)})


def _render_edit_buttons(view: View, case: Case) -> None:
    if case.procedure and st.button("Teaching notes", icon=":material/school:"):
        teaching_notes.open_notes_dialog(view, case)
    if case.parts and case.timeline and view.viewer.is_educator:
        is_starred = case.teaching.starred
        st.button(
            "Unstar" if is_starred else "Star",
            help="Side by side and Meetings show starred teaching examples first.",
            icon=":material/star:",
            on_click=partial(view.edit, [case.id], starred=not is_starred),
        )
    if case.parts and st.button("Hide patient details", icon=":material/visibility_off:"):
        masks.open_masks_dialog(view, case, None)
    if case.parts and st.button("Sound and speech", icon=":material/mic:"):
        transcript.open_audio_dialog(view, case)
    files = f"Files ({len(case.parts)})"
    if len(case.parts) > 1 and st.button(files, icon=":material/stacks:"):
        recording_files.open_files_dialog(view, case)
    if view.signed_in and st.button("Share", icon=":material/group_add:"):
        teaching_notes.open_share_dialog(view, case)


def render_export_menu(case_ids: list[str] | None, disabled: bool = False) -> None:
    """Render the export links for `case_ids`, or for all cases if it is None."""
    kinds = [kind for kind in FORMATS if kind != "vtt" or len(case_ids or ()) == 1]
    with st.popover("Export", icon=":material/download:", disabled=disabled):
        render_download_links(
            {FORMATS[kind].name: make_export_url(kind, case_ids) for kind in kinds}
        )


@define_dialog("Revisions", width="large")
def _open_revisions_dialog(view: View, case: Case) -> None:
    assert case.procedure
    procedure, history = view.procedures.load(case.procedure), view.revisions.list_history(case)
    bars, names = [], {}
    for number, revision in zip(range(len(history), 0, -1), history, strict=True):
        saved_at = datetime.datetime.fromtimestamp(revision.created_at)
        facts = [
            *["in use"] * (revision.id == case.revision),
            "confirmed" if revision.confirmed else "draft",
            *[f"{format_date(saved_at)} {saved_at:%H:%M}"] * (not view.presenting),
        ]
        names[revision] = f"Revision {number}"
        name = Cell(names[revision], make_case_link(case.id), remark=", ".join(facts))
        length_s = revision.timeline.duration_s
        bars.append(
            Bar(
                name,
                serialize_segments(revision.timeline, procedure),
                case.length_s,
                format_duration(length_s),
            )
        )
    components.render_blocks([Bars(bars, [])], "revisions")
    if not case.is_editable:
        return
    if not (
        other_revisions := {
            names[other_revision]: other_revision
            for other_revision in history
            if other_revision.id != case.revision
        }
    ):
        render_paragraph("Each time that the steps are confirmed, the earlier ones are kept here.")
        return
    with show_errors_inline(), st.container(horizontal=True, vertical_alignment="bottom"):
        selected_revision = other_revisions[st.selectbox("Go back to", other_revisions, width=200)]
        if st.button("Confirm it as a new revision"):
            view.revisions.store(case, selected_revision.timeline)
            st.rerun()
