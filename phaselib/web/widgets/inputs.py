"""Time inputs, and helpers for all inputs."""

from collections.abc import Callable, Mapping

import streamlit as st
from streamlit.typing import UploadedFile

from phaselib.errors import PhaselibError
from phaselib.formats.times import parse_seconds
from phaselib.formatting import deduplicate_names
from phaselib.timeline import Span, format_duration


def render_span_input(span: Span | None, label: str) -> Callable[[], Span | None]:
    """Render start and end inputs, and return their parser. It gives None if both are empty."""
    bounds_s = (span.start_s, span.end_s) if span else (None, None)
    initial_texts = ["" if value is None else format_duration(value) for value in bounds_s]
    with st.container(horizontal=True):
        texts = [
            st.text_input(name, text, placeholder="12:05", width=scale_width(140)).strip()
            for name, text in zip((label, "To"), initial_texts, strict=True)
        ]

    def parse_span() -> Span | None:
        if not any(texts):
            return None
        start_s, end_s = (
            exact_s if exact_s is not None and text == initial_text else parse_seconds(text)
            for exact_s, text, initial_text in zip(bounds_s, texts, initial_texts, strict=True)
        )
        if end_s <= start_s:
            raise PhaselibError("The end must come after the start.")
        return Span(start_s, end_s)

    return parse_span


def scale_width(pixels: int) -> int:
    """Return the width in `pixels`, scaled for the larger font of presentation mode."""
    return round(pixels * (1.4 if st.session_state.get("presenting") else 1))


def deduplicate_labels(names: Mapping[str, str]) -> dict[str, str]:
    """Return unique labels, which Streamlit needs. No stored name has a double space."""
    return dict(zip(names, deduplicate_names(names.values(), "  "), strict=True))


def render_file_form(
    label: str, suffix: str, max_mb: int, button_label: str, hint: str | None = None
) -> UploadedFile | None:
    """Render a file input and its button, and return the file once the button is pressed.

    The button is enabled only when the server has the file. In an `st.form`, an earlier press would
    submit no file and clear the input.
    """
    counter_key = f"submission_count_{label}"
    key = f"file_{label}_{st.session_state.setdefault(counter_key, 0)}"
    file = st.file_uploader(label, suffix, key=key, max_upload_size=max_mb)
    if hint:
        st.caption(hint)
    if not st.button(button_label, disabled=file is None):
        return None
    st.session_state[counter_key] += 1  # a new key clears the input
    return file
