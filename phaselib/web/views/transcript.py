"""The dialogs for a case's audio and transcript."""

import streamlit as st

from phaselib.formatting import format_count
from phaselib.library import Case, View
from phaselib.library.records import MAX_COMMENT_LENGTH
from phaselib.speech.utterance import LANGUAGES
from phaselib.timeline import format_duration
from phaselib.web import components
from phaselib.web.urls import make_case_url
from phaselib.web.widgets.dialogs import define_dialog
from phaselib.web.widgets.text import (
    render_download_links,
    render_notice,
    render_paragraph,
    show_errors_inline,
)


@define_dialog("Transcript")
def open_utterance_dialog(view: View, case: Case, utterance_id: int) -> None:
    utterances = {
        utterance.id: utterance for utterance in view.transcripts.get_state(case.id).utterances
    }
    if not (utterance := utterances.get(utterance_id)):
        render_notice("info", "This line is no longer in the transcript.")
        return
    with st.form("line", border=False):
        text = st.text_area(
            f"Said at {format_duration(utterance.start_s)}",
            utterance.text,
            max_chars=MAX_COMMENT_LENGTH,
        )
        with st.container(horizontal=True):
            is_saved = st.form_submit_button("Save", type="primary")
            is_deleted = st.form_submit_button("Delete the line")
    st.caption("The sound stays as it is.")
    if is_saved or is_deleted:
        with show_errors_inline():
            view.transcripts.correct(case, utterance.id, "" if is_deleted else text)
            st.rerun()


@define_dialog("Sound and speech", width="medium")
def open_audio_dialog(view: View, case: Case) -> None:
    if case.audio_removed:
        render_paragraph("This case's sound and transcript have been removed for good.")
        return
    speech = view.transcripts.get_state(case.id)
    with st.container(horizontal=True, vertical_alignment="center"):
        if speech.utterances:
            language = LANGUAGES.get(speech.language or "", speech.language)
            render_paragraph(
                f"The transcript has {format_count(len(speech.utterances), 'line')} in {language}."
            )
            render_download_links({"Transcript (WebVTT)": make_case_url(case, "transcript")})
        else:
            render_paragraph(
                "No speech was heard." if speech.transcribed else "There is no transcript yet."
            )
    if speech.microphone:
        with st.container(horizontal=True, vertical_alignment="center"):
            render_paragraph(f"Microphone file: {speech.microphone}")
            st.button("Detach", on_click=view.transcripts.detach, args=[case])
    else:
        components.render_microphone_uploader(case)
    with st.form("listening", border=False), show_errors_inline():
        names = {"": "Detect it"} | LANGUAGES
        with st.container(horizontal=True):
            index = [*names].index(speech.chosen_language or "")
            selected_language = st.selectbox("Language", names, index, names.__getitem__)
            offset_s = speech.offset_s
            if speech.microphone:
                label = "The file starts this many seconds after the video"
                hint = "Use a minus if it starts before."
                offset_s = st.number_input(label, value=float(offset_s), step=1.0, help=hint)
        submit_label = (
            "Transcribe again, and drop corrections" if speech.utterances else "Transcribe"
        )
        has_audio = bool(speech.microphone) or case.has_audio is not False
        if st.form_submit_button(submit_label, type="primary", disabled=not has_audio):
            view.transcripts.transcribe(case, selected_language or None, offset_s)
            st.rerun()
    with st.expander("Remove the sound and the transcript for good"):
        render_paragraph(
            "Sound can hold names. This cannot be undone, and the steps stay. "
            + (
                "The sound is taken out of the uploaded recording."
                if case.uploaded
                else "The file in its folder stays as it is, but its sound is never used again."
            )
        )
        if st.button("Remove them for good"):
            view.transcripts.remove_audio(case)
            st.rerun()
