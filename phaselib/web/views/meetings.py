"""The tabs of the Meetings page: one step across cases, and playlists."""

import streamlit as st

from phaselib.library import Case, View
from phaselib.library.records import PlaylistItem
from phaselib.timeline import Span
from phaselib.web.components.players import render_playlist_player
from phaselib.web.views import clips
from phaselib.web.views.scans import render_pending_scans
from phaselib.web.widgets import query_params
from phaselib.web.widgets.dialogs import define_dialog
from phaselib.web.widgets.navigation import select_procedure
from phaselib.web.widgets.text import render_notice, render_paragraph

_MAX_CASES = 20


def render_step_across_cases(view: View) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        procedure = view.procedures.load(select_procedure(view))
        step = query_params.select_option(
            "Step", "step", {step.id: step.name for step in procedure.steps}
        )
        names = {"all": "Everyone"} | {
            str(key): name for key, name in view.roster.get_names(include_outside=False).items()
        }
        person = query_params.select_option("Performed by", "person", names, 220)
    moments: list[tuple[Case, PlaylistItem]] = []
    summaries = [
        summary
        for summary in view.list_case_summaries(procedure.id)[::-1]
        if summary.has_recording and summary.timeline
        if person in ("all", str(summary.teaching.performers.get(step, summary.surgeon_id)))
        if any(segment.step == step for segment in summary.timeline.segments)
    ]
    summaries.sort(key=lambda summary: not summary.teaching.starred)
    for case in filter(None, (view.get_case(summary.id) for summary in summaries[:_MAX_CASES])):
        occurrences = (
            occurrence
            for occurrence in (case.timeline.list_occurrences() if case.timeline else ())
            if occurrence.step == step
        )
        moments += [
            (case, PlaylistItem(case.id, Span(occurrence.start_s, occurrence.end_s)))
            for occurrence in occurrences
        ]
    if not moments:
        render_notice(
            "info", "No case with a recording has this step. Choose another, or add recordings."
        )
        return
    _render_player(view, moments, "step_reel")
    with st.container(horizontal=True, vertical_alignment="center"):
        cuts = [(case, moment.span) for case, moment in moments]
        clips.render_mp4_export(view, cuts)
        if len(summaries) > _MAX_CASES:
            render_paragraph(
                f"These are {_MAX_CASES} of {len(summaries):,} cases: the starred, then the latest."
            )
        if view.viewer.is_educator and not view.presenting:
            with st.popover("Save as a playlist", icon=":material/playlist_add:"):
                clips.render_playlist_form(view, cuts)


def render_playlist(view: View) -> None:
    if not (names := view.playlists.get_names()):
        render_notice(
            "info", "There is no playlist yet. On a case's Timeline, press Clip to start one."
        )
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        options = {str(key): name for key, name in names.items()}
        playlist_id = int(query_params.select_option("Playlist", "playlist", options, 340))
        if not view.presenting and st.button("Delete", icon=":material/delete:"):
            _confirm_deletion(view, playlist_id, names[playlist_id])
    items = view.playlists.list_items(playlist_id)
    if not (moments := [(case, item) for item in items if (case := view.get_case(item.case_id))]):
        render_notice(
            "info", "This playlist is empty. On a case's Timeline, press Clip to add to it."
        )
        return
    _render_player(view, moments, f"playlist_{playlist_id}", editable=not view.presenting)
    clips.render_mp4_export(view, [(case, moment.span) for case, moment in moments])


def _render_player(
    view: View, moments: list[tuple[Case, PlaylistItem]], key: str, editable: bool = False
) -> None:
    with st.container():
        render_pending_scans(view, [case for case, _ in moments])
    if action := render_playlist_player(view, moments, key, editable):
        if action["kind"] == "caption":
            for item in (item for _, item in moments if item.id == action["ids"][0]):
                _open_caption_dialog(view, item)
            return
        if action["kind"] == "raise":
            view.playlists.swap(*action["ids"])
        else:
            view.playlists.remove(action["ids"][0])
        st.rerun()


@define_dialog("Caption")
def _open_caption_dialog(view: View, item: PlaylistItem) -> None:
    with st.form("caption", border=False):
        caption = clips.render_caption_input(item.caption)
        if st.form_submit_button("Save", type="primary"):
            view.playlists.set_caption(item.id, caption)
            st.rerun()


@define_dialog("Delete this playlist?")
def _confirm_deletion(view: View, playlist_id: int, name: str) -> None:
    render_paragraph(name, "lead")
    render_paragraph("Its cases stay.")
    if st.button("Delete the playlist", type="primary"):
        view.playlists.delete(playlist_id)
        st.rerun()
