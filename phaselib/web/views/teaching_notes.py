"""The dialogs for a case's teaching notes and sharing."""

from typing import cast

import streamlit as st

from phaselib.library import Case, View
from phaselib.library.records import MAX_TITLE_LENGTH
from phaselib.library.view import Changes
from phaselib.web.widgets.dialogs import define_dialog
from phaselib.web.widgets.text import render_paragraph, show_errors_inline

_NOT_ON_ROSTER = 0


@define_dialog("Teaching notes", width="medium")
def open_notes_dialog(view: View, case: Case) -> None:
    assert case.procedure
    procedure, notes = view.procedures.load(case.procedure), case.teaching
    with st.form("teaching", border=False):
        kind = st.radio("Kind of case", ("Routine", "Complex"), int(notes.complex), horizontal=True)
        choices = dict.fromkeys((*procedure.complications, *(notes.complications or ())))
        complications = st.multiselect(
            "Complications", choices, notes.complications, placeholder="Choose any that occurred"
        )
        is_uneventful = st.checkbox(
            "There was no complication",
            notes.complications == (),
            help="With neither this nor a complication, they count as not recorded.",
        )
        excluded = st.text_input(
            "Leave it out of all figures, because",
            notes.excluded or "",
            MAX_TITLE_LENGTH,
            placeholder="Empty: the case counts",
            disabled=not view.viewer.is_educator,
        )
        performers = _select_performers(view, case) if view.viewer.is_educator else {}
        is_saved = st.form_submit_button("Save", type="primary")
    if is_saved:
        # Only what changed is written, so that an edit made meanwhile in another tab survives.
        form_values = {
            "complex": kind == "Complex",
            "complications": tuple(complications) if complications or is_uneventful else None,
            "excluded": excluded.strip() or None,
        }
        changed_values = {
            name: value for name, value in form_values.items() if value != getattr(notes, name)
        }
        with show_errors_inline():
            view.edit([case.id], **cast(Changes, changed_values))
            view.performers.assign(case, performers)
            st.rerun()


@define_dialog("Share")
def open_share_dialog(view: View, case: Case) -> None:
    render_paragraph(
        "Educators see every case. A trainee that you choose can comment, and can watch it with "
        "masks and without sound."
    )
    recipients = view.sharing.list_recipients(case)
    with st.form("share", border=False), show_errors_inline():
        selection = st.multiselect(
            "Shared with",
            recipients,
            [key for key, (_, is_shared) in recipients.items() if is_shared],
            lambda key: recipients[key][0],
            placeholder="Nobody",
        )
        if st.form_submit_button("Save", type="primary"):
            view.sharing.share(case, selection)
            st.rerun()


def _select_performers(view: View, case: Case) -> dict[str, int | None]:
    """Render a selector for each step, and return the changed performers by step id."""
    assert case.procedure
    render_paragraph("Who performed each step", "strong")
    if not case.surgeon_id:
        render_paragraph("Give the case its surgeon first, with Edit.")
        return {}
    names = view.roster.get_names(include_outside=bool(case.source)) | {
        _NOT_ON_ROSTER: "Someone else"
    }
    present_steps = {segment.step for segment in case.timeline.segments} if case.timeline else set()
    steps = [
        step
        for step in view.procedures.load(case.procedure).steps
        if not step.optional or step.id in present_steps
    ]
    changed_values = {}
    for step in steps:
        stored_id = case.teaching.performers.get(step.id, case.surgeon_id) or _NOT_ON_ROSTER
        with st.container(horizontal=True, vertical_alignment="center"):
            render_paragraph(step.name)
            selection = st.selectbox(
                f"Performer of `{step.id}`",
                names,
                list(names).index(stored_id),
                names.__getitem__,
                label_visibility="collapsed",
                width=280,
            )
        if selection != stored_id:
            changed_values[step.id] = selection or None
    return changed_values
