"""An editable table of the details of many cases."""

import datetime
from typing import Any

import pandas as pd
import streamlit as st

from phaselib.formatting import format_count
from phaselib.library import Case, View
from phaselib.library.records import MAX_TITLE_LENGTH, ROLES
from phaselib.library.view import Changes
from phaselib.web.widgets.dialogs import define_dialog, get_dialog_state
from phaselib.web.widgets.text import render_paragraph, show_errors_inline

MAX_GRID_ROWS = 2000
_NO_COMPLICATION = "No complication"


@define_dialog("Edit in a table", width="large")
def edit_case_grid(view: View, case_ids: list[str]) -> None:
    """Render the table. Only edited cells are written, so another tab's changes survive."""
    state = get_dialog_state()
    if "cases" not in state:  # the rows must not move while they are edited
        state["cases"] = [case for i in case_ids[:MAX_GRID_ROWS] if (case := view.get_case(i))]
        state["people"] = {
            person.id: person for person in view.roster.list_people(include_outside=True)
        }
    cases: list[Case] = state["cases"]
    people = state["people"]
    render_paragraph(
        f"{format_count(len(cases), 'case')}"
        + f" of {len(case_ids):,}. Use the filters for the others" * (len(case_ids) > len(cases))
        + ". Double-click a cell to change it. Paste a column from a spreadsheet, or drag a cell's "
        "corner to fill those below. A role is the surgeon's own, for all their cases."
    )
    frame = pd.DataFrame(
        {
            "title": case.title,
            "surgeon": person and person.name,
            "role": person and person.role,
            "date": case.date,
            "complex": case.teaching.complex,
            "complications": [_NO_COMPLICATION] if names == () else list(names or ()),
        }
        for case in cases
        for person, names in [(people.get(case.surgeon_id), case.teaching.complications)]
    )
    procedures = (view.procedures.load(i) for i in {case.procedure for case in cases} if i)
    complications = [
        *(name for procedure in procedures for name in procedure.complications),
        *(name for case in cases for name in case.teaching.complications or ()),
    ]
    config = st.column_config
    with st.form("case_grid", border=False):
        st.data_editor(
            frame.astype({"surgeon": "string", "role": "string", "date": "date32[pyarrow]"}),
            hide_index=True,
            placeholder="",
            key="case_grid_editor",
            column_config={
                "title": config.TextColumn("Case", required=True, max_chars=MAX_TITLE_LENGTH),
                "surgeon": config.SelectboxColumn(
                    "Surgeon",
                    options=[person.name for person in people.values() if not person.source],
                ),
                "role": config.SelectboxColumn(
                    "Role", options=ROLES, disabled=not view.viewer.is_administrator
                ),
                "date": config.DateColumn("Date", format="YYYY-MM-DD"),
                "complex": config.CheckboxColumn("Complex"),
                "complications": config.MultiselectColumn(
                    "Complications",
                    width="large",
                    options=list(dict.fromkeys([_NO_COMPLICATION, *complications])),
                ),
            },
        )
        is_saved = st.form_submit_button("Save", type="primary")
    if is_saved:
        with show_errors_inline():
            ids_by_name = {person.name: person.id for person in people.values()}
            edits = st.session_state.case_grid_editor["edited_rows"]
            changes, roles = {}, {}
            for row_index, cells in edits.items():
                case = cases[int(row_index)]
                changes[case.id] = _to_changes(cells, ids_by_name)
                surgeon_id = changes[case.id].get("surgeon_id", case.surgeon_id)
                if cells.get("role") and surgeon_id:
                    roles[surgeon_id] = cells["role"]
            view.edit_individually(changes, roles)
            st.rerun()


def _to_changes(cells: dict[str, Any], ids_by_name: dict[str, int]) -> Changes:
    changes = Changes()
    if "title" in cells:
        changes["title"] = cells["title"] or ""
    if "surgeon" in cells:
        changes["surgeon_id"] = ids_by_name.get(cells["surgeon"])
    if "date" in cells:
        changes["date"] = datetime.date.fromisoformat(cells["date"][:10]) if cells["date"] else None
    if "complex" in cells:
        changes["complex"] = bool(cells["complex"])
    if "complications" in cells:
        names = cells["complications"]
        changes["complications"] = [n for n in names if n != _NO_COMPLICATION] if names else None
    return changes
