"""Inputs and dialogs that change cases and people."""

import datetime
from collections.abc import Callable
from functools import partial
from typing import Literal, cast

import streamlit as st

from phaselib.formatting import format_count
from phaselib.library import Case, Person, View
from phaselib.library.access.people import MAX_NAME_LENGTH, MAX_TRAINING_YEAR
from phaselib.library.records import MAX_NOTES_LENGTH, MAX_TITLE_LENGTH, ROLES
from phaselib.library.view import Changes
from phaselib.web.widgets.dialogs import define_dialog, get_dialog_state, render_confirm_button
from phaselib.web.widgets.navigation import navigate_to
from phaselib.web.widgets.text import (
    get_procedure_name,
    render_notice,
    render_paragraph,
    show_errors_inline,
)

_DATE_RANGE = (datetime.date(1, 1, 1), datetime.date(9999, 12, 31))


def render_surgeon_input(
    view: View,
    current: int | None = None,
    empty: str = "Unknown",
    key: str | None = None,
    fixed: bool = False,
    persist_state: Literal["session"] | None = None,
    on_change: Callable[[], None] | None = None,
) -> int | None:
    names = view.roster.get_names()
    options = [
        *dict.fromkeys([*view.roster.get_names(include_outside=False), *{current} & names.keys()])
    ]
    index = options.index(current) if current in options else None
    return st.selectbox(
        "Surgeon",
        options,
        index,
        names.__getitem__,
        placeholder=empty,
        key=key,
        on_change=on_change,
        disabled=fixed,
        persist_state=persist_state,
    )


def render_operating_surgeon_input(
    view: View, key: str, on_change: Callable[[], None] | None = None
) -> int | None:
    """Render the surgeon input for a new case. For a trainee it is fixed to themselves."""
    if view.viewer.is_educator:
        return render_surgeon_input(view, key=key, on_change=on_change)
    return render_surgeon_input(view, view.viewer.id, fixed=True)


def _render_supervisor_input(view: View, current_id: int | None, empty_label: str) -> int | None:
    names = {0: empty_label} | view.roster.get_supervisor_names()
    if current_id:
        names.setdefault(current_id, view.roster.get_name(current_id) or "")
    index = list(names).index(current_id or 0)
    return st.selectbox("Supervisor", names, index, names.__getitem__) or None


def render_date_input(
    current: datetime.date | None = None,
    label: str = "Date of the operation",
    hint: str | None = None,
) -> datetime.date | None:
    """Render a date input without limits, since Streamlit silently drops out-of-range dates."""
    return st.date_input(label, current, *_DATE_RANGE, format="YYYY-MM-DD", help=hint)


@define_dialog("Edit case")
def edit_case(view: View, case: Case) -> None:
    with st.form("case", border=False):
        title = st.text_input("Title", case.title, max_chars=MAX_TITLE_LENGTH)
        procedures = view.procedures.list_ids()
        procedure = st.selectbox(
            "Procedure",
            procedures,
            procedures.index(case.procedure) if case.procedure else None,
            partial(get_procedure_name, view),
            help="Changing it replaces the draft. A confirmed case keeps its procedure.",
            disabled=case.confirmed or not case.parts,
        )
        surgeon_id = render_surgeon_input(view, case.surgeon_id, fixed=not view.viewer.is_educator)
        supervisor_id = _render_supervisor_input(view, case.supervisor_id, "None")
        date = render_date_input(case.date)
        # A field that starts with a value cannot be emptied.
        with st.container(horizontal=True):
            if case.surgeon_id and view.viewer.is_educator and st.checkbox("Surgeon unknown"):
                surgeon_id = None
            if case.date and st.checkbox("Date unknown"):
                date = None
        notes = st.text_area("Notes", case.notes, max_chars=MAX_NOTES_LENGTH)
        is_saved = st.form_submit_button("Save", type="primary")
    if is_saved:
        # Only what changed is written, so that an edit made meanwhile in another tab survives.
        form_values = {
            "title": title,
            "surgeon_id": surgeon_id,
            "supervisor_id": supervisor_id,
            "date": date,
            "notes": notes,
        }
        changed_values = {
            name: value for name, value in form_values.items() if value != getattr(case, name)
        }
        with show_errors_inline():
            view.edit([case.id], **cast(Changes, changed_values))
            if not procedure or procedure == case.procedure:
                st.rerun()
            get_dialog_state()["procedure"] = procedure
    if new_procedure := get_dialog_state().get("procedure"):
        change_procedure(view, case, new_procedure)


def change_procedure(view: View, case: Case, procedure: str, anyway: bool = False) -> None:
    """Change the procedure, after a confirmation if that would delete manual labels."""
    with show_errors_inline():
        if has_labels := bool(view.count_manual_labels(case.id)):
            render_notice(
                "warning",
                f"Changing to {get_procedure_name(view, procedure).lower()} deletes the "
                "steps that were "
                "marked by hand and not confirmed, and who performed each step.",
            )
            with st.container(horizontal=True):
                is_confirmed = st.button("Delete them and change it", type="primary")
                if st.button("Keep the procedure"):
                    st.rerun()
            if not is_confirmed:
                return
        view.change_procedure(case.id, procedure, anyway, discard_labels=has_labels)
        st.rerun()


@define_dialog("Edit the selected cases")
def edit_cases(view: View, case_ids: list[str]) -> None:
    render_paragraph(
        f"{format_count(len(case_ids), 'case')} selected. What you leave empty stays as it is."
    )
    changes = Changes()
    with st.form("cases", border=False):
        if surgeon_id := render_surgeon_input(view, empty="Leave as it is"):
            changes["surgeon_id"] = surgeon_id
        if supervisor_id := _render_supervisor_input(view, None, "Leave as it is"):
            changes["supervisor_id"] = supervisor_id
        if date := render_date_input():
            changes["date"] = date
        if kind := st.selectbox("Kind", ("Routine", "Complex"), None, placeholder="Leave as it is"):
            changes["complex"] = kind == "Complex"
        masks = {key: mask.name for key, mask in view.masks.list_all().items()}
        mask_id = None
        if masks:
            label = "Add a recorder's mask"
            mask_id = st.selectbox(label, masks, None, masks.__getitem__, placeholder="Add none")
        is_uneventful = st.checkbox("No complication, where none is recorded yet")
        with st.container(horizontal=True):
            if st.checkbox("Surgeon unknown"):
                changes["surgeon_id"] = None
            if st.checkbox("Date unknown"):
                changes["date"] = None
        is_saved = st.form_submit_button("Save", type="primary")
    if is_saved:
        with show_errors_inline():
            view.edit(case_ids, **changes)
            if mask_id:
                view.masks.assign(case_ids, mask_id)
            if is_uneventful:
                cases = filter(None, map(view.get_case, case_ids))
                view.edit(
                    [c.id for c in cases if c.teaching.complications is None], complications=[]
                )
            st.rerun()


@define_dialog("Use as a reference")
def save_reference(view: View, case_ids: list[str]) -> None:
    render_paragraph(
        f"{format_count(len(case_ids), 'case')} selected. Each counts once it is confirmed."
    )
    names = view.reference_sets.get_names()
    with st.form("reference", border=False), show_errors_inline():
        hint = "Choose one to add to, or type a new name"
        name = st.selectbox(
            "Reference", list(names.values()), None, accept_new_options=True, placeholder=hint
        )
        if st.form_submit_button("Save", type="primary"):
            view.reference_sets.add(name or "", case_ids)
            st.rerun()
    for set_id, other_name in names.items():
        with st.container(horizontal=True, vertical_alignment="center"):
            render_paragraph(other_name)
            if render_confirm_button("Dissolve", "Its cases stay in the library.", f"set_{set_id}"):
                view.reference_sets.delete(set_id)
                st.rerun(scope="fragment")


@define_dialog("Delete for good?")
def confirm_deletion(view: View, case_ids: list[str]) -> None:
    cases = [case for case_id in case_ids if (case := view.get_case(case_id))]
    remainder_text = f"\nand {len(cases) - 5} more" if len(cases) > 5 else ""
    render_paragraph("\n".join(case.title for case in cases[:5]) + remainder_text, "lead")
    upload_flags = [part.uploaded for case in cases for part in case.parts]
    upload_count = sum(upload_flags)
    render_paragraph(
        "Timelines, notes, comments and ratings are deleted, and cannot be brought back."
        + (
            f" That includes {format_count(upload_count, 'uploaded recording')}."
            if upload_count
            else ""
        )
        + (
            " Files added from a folder stay where they are."
            if upload_count < len(upload_flags)
            else ""
        )
    )
    with st.container(horizontal=True), show_errors_inline():
        if st.button(f"Delete {format_count(len(cases), 'case')}", type="primary"):
            view.delete(case_ids)
            navigate_to("/cases")
        if st.button("Keep"):
            st.rerun()


@define_dialog("Surgeon")
def edit_person(view: View, person: Person | None = None, *, preselect: bool = False) -> None:
    """Add or edit a person. With `preselect`, store the id in `session_state.added_surgeon`."""
    with st.form("person", border=False):
        name = st.text_input("Name", person.name if person else "", max_chars=MAX_NAME_LENGTH)
        role = st.radio("Role", ROLES, ROLES.index(person.role) if person else 0, horizontal=True)
        year = st.selectbox(
            "Training year",
            range(MAX_TRAINING_YEAR + 1),
            (person.training_year or 0) if person else 0,
            lambda year: f"Year {year}" if year else "None",
        )
        since = render_date_input(
            person.since if person else None,
            "In this role and year since",
            "It tells in which year each case was done, and keeps a staff surgeon's cases "
            "as a trainee out of the staff reference. Without it, all count as of now.",
        )
        if person and person.since and st.checkbox("Remove this date"):
            since = None
        is_saved = st.form_submit_button("Save", type="primary")
    if is_saved:
        with show_errors_inline():
            person_id = person.id if person else None
            saved_id = view.roster.save(person_id, name, role, year or None, since)
            st.session_state.added_surgeon = saved_id if preselect else None
            st.rerun()
