"""MP4 export, and adding spans to playlists."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from phaselib.errors import PhaselibError
from phaselib.library import Case, View
from phaselib.library.cases.clips import Cuts
from phaselib.library.records import MAX_TITLE_LENGTH
from phaselib.timeline import Span
from phaselib.web.urls import make_clip_url
from phaselib.web.widgets.dialogs import define_dialog
from phaselib.web.widgets.inputs import render_span_input
from phaselib.web.widgets.job_progress import render_job_progress
from phaselib.web.widgets.text import (
    render_download_links,
    render_notice,
    render_paragraph,
    show_errors_inline,
)


@define_dialog("Clip")
def open_clip_dialog(view: View, case: Case, selected_span: Span) -> None:
    read_span = render_span_input(selected_span, "From")
    with show_errors_inline():
        if not (span := read_span()):
            raise PhaselibError("Give the clip's start and end.")
        case.check_within(span.start_s)
        cuts = [(case, Span(span.start_s, min(span.end_s, case.length_s)))]
        render_mp4_export(view, cuts)
        st.caption("It has no sound, and masks and blanks are applied.")
        render_playlist_form(view, cuts)


@st.fragment(run_every=1)
def render_mp4_export(view: View, cuts: Cuts) -> None:
    """Render the export button, its progress or the download link, by job state."""
    cuts = [(view.get_case(case.id) or case, span) for case, span in cuts]  # a scan may have ended
    job = view.clips.get_job(cuts)
    with st.container(horizontal=True, vertical_alignment="center"):
        if view.clips.get_file(cuts):
            render_download_links({"Download the MP4": make_clip_url(cuts)})
        elif job and job.active:
            render_job_progress(job, partial(view.clips.cancel, job))
        elif unscanned_cases := [case for case, _ in cuts if not case.is_scanned]:
            view.scans.request(unscanned_cases)
            render_paragraph("An MP4 can be made once the scan for names has finished.")
        else:
            st.button("Make an MP4", icon=":material/movie:", on_click=view.clips.make, args=[cuts])
            if job and job.error:
                render_notice("error", job.error)


def render_caption_input(caption: str) -> str:
    return st.text_input(
        "Caption for the audience",
        caption,
        MAX_TITLE_LENGTH,
        help="It stays on the video in presentation mode, so it must name nobody.",
    )


def render_playlist_form(view: View, cuts: Sequence[tuple[Case, Span]]) -> None:
    if view.presenting or not view.viewer.is_educator:
        return
    names = list(view.playlists.get_names().values())
    with st.form("playlist"):
        name = st.selectbox(
            "Playlist", names, accept_new_options=True, placeholder="Type a name for a new one"
        )
        note = caption = ""
        if len(cuts) == 1:
            caption = render_caption_input("")
            note = st.text_input("Note, hidden while presenting", max_chars=MAX_TITLE_LENGTH)
        if st.form_submit_button("Add to the playlist"):
            with show_errors_inline():
                view.playlists.add(name or "", [(case, span, note) for case, span in cuts], caption)
                render_notice("success", "Added. Playlists are on the Meetings page.")
