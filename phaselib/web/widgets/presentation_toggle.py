"""The toggle for presentation mode. `View` does the anonymization."""

import streamlit as st

from phaselib.library import View

_LARGE_TYPE = "<style>html { font-size: clamp(18px, 1.25vw, 26px) !important; }</style>"


def render_presentation_toggle(view: View) -> None:
    st.session_state.presenting = view.presenting  # another tab may have switched it
    st.toggle(
        "Present",
        key="presenting",
        help="Large type, masks on video, and no names, dates, titles, notes or comments.",
        on_change=lambda: view.set_presenting(st.session_state.presenting),
    )
    if view.presenting:
        st.html(_LARGE_TYPE)
