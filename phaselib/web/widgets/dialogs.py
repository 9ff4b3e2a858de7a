"""Dialogs that stay open when a background job requests a rerun."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Literal

import streamlit as st

from phaselib.web.widgets.text import render_paragraph


def define_dialog[**P](
    title: str, width: Literal["small", "medium", "large"] = "small"
) -> Callable[[Callable[P, None]], Callable[P, None]]:
    def decorate(render: Callable[P, None]) -> Callable[P, None]:
        @st.dialog(title, width=width, on_dismiss="rerun")
        @wraps(render)
        def open_dialog(*arguments: P.args, **options: P.kwargs) -> None:
            st.session_state.dialog_open = True
            render(*arguments, **options)

        return open_dialog

    return decorate


def reset_dialog_state() -> None:
    """Clear the dialog state, since a full script run closes any dialog."""
    st.session_state.dialog_open = False
    st.session_state.dialog_state = {}


def get_dialog_state() -> dict[str, Any]:
    """Return a dictionary that persists across reruns until the open dialog closes."""
    state: dict[str, Any] = st.session_state.dialog_state
    return state


def render_confirm_button(label: str, consequence: str, key: str) -> bool:
    """Return True once `label` has been pressed and then confirmed beside its `consequence`."""
    with st.popover(label):
        render_paragraph(consequence)
        return st.button(f"Yes, {label.lower()}", key, type="primary")


def request_rerun() -> None:
    """Rerun the page, unless a dialog is open. Closing the dialog reruns it anyway."""
    if not st.session_state.dialog_open:
        st.rerun()
