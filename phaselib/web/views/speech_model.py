"""The speech model section of the Models page."""

import streamlit as st

from phaselib.formatting import format_count
from phaselib.library import Case, View
from phaselib.procedures import Procedure
from phaselib.speech.model import MIN_CASE_COUNT, get_bundled_directory
from phaselib.web.widgets.text import render_paragraph, show_errors_inline


def render_speech_model(view: View, procedure: Procedure, confirmed_cases: list[Case]) -> None:
    models, counts = view.speech_models, view.transcripts.count_utterances()
    custom_model, trained_model = models.get_active(procedure.id), models.get_trained(procedure.id)
    active_description = "none"
    if custom_model:
        active_description = (
            f"your own, from {format_count(custom_model.metadata['cases'], 'case')}"
        )
    elif get_bundled_directory(procedure.id).is_dir():
        active_description = (
            "the bundled one, which learned from sentences that a language model wrote"
        )
    transcribed_count = sum(bool(counts.get(case.id)) for case in confirmed_cases)
    render_paragraph(
        f"In use: {active_description}. Your own also learns your words and your language, "
        "from the "
        f"transcripts of confirmed cases. It needs {MIN_CASE_COUNT}, and there are "
        f"{transcribed_count}."
    )
    if trained_model:
        metadata = trained_model.metadata
        render_paragraph(
            "The last one trained was checked on "
            f"{format_count(metadata['utterances'], 'line')} of cases "
            f"that it had not seen. It named the right step for {metadata['own']['right']} and a "
            f"wrong one for {metadata['own']['wrong']}. Without your transcripts, that is "
            f"{metadata['plain']['right']} right and {metadata['plain']['wrong']} wrong."
        )
    untranscribed_ids = [
        case.id
        for case in confirmed_cases
        if case.parts and case.id not in counts and case.has_audio is not False
        if not (case.audio_removed or (case.speech and case.speech.active))
    ]
    with show_errors_inline(), st.container(horizontal=True):
        if untranscribed_ids and st.button(
            f"Transcribe {format_count(len(untranscribed_ids), 'confirmed case')}"
        ):
            view.transcripts.transcribe_pending(untranscribed_ids)
            st.rerun()
        if st.button("Train a speech model", disabled=transcribed_count < MIN_CASE_COUNT):
            models.train(procedure.id)
            st.rerun()
        if trained_model and not (
            custom_model and (custom_model.weights == trained_model.weights).all()
        ):
            st.button("Use that speech model", on_click=models.activate, args=[procedure.id])
        if custom_model:
            st.button("Stop using your own", on_click=models.deactivate, args=[procedure.id])
