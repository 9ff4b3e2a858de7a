"""The roster of surgeons."""

import streamlit as st

from phaselib.formatting import format_count
from phaselib.web.context import get_current_view
from phaselib.web.views import case_forms
from phaselib.web.widgets.navigation import render_page_title
from phaselib.web.widgets.text import render_list_row, render_notice

view = get_current_view()
render_page_title(view, "surgeons")
if st.button("New surgeon", icon=":material/person_add:", type="primary"):
    case_forms.edit_person(view)

people, case_counts, names = (
    view.roster.list_people(),
    view.roster.count_cases(),
    view.roster.get_names(),
)
if not people:
    render_notice(
        "info", "Nobody is on the roster yet. Add the surgeons whose cases you will keep."
    )

for person in people:
    case_count = case_counts.get(person.id, 0)
    role = person.role + (f", year {person.training_year}" if person.training_year else "")
    with render_list_row(names[person.id], role, format_count(case_count, "case")):
        if st.button("Edit", icon=":material/edit:", key=f"edit_{person.id}"):
            case_forms.edit_person(view, person)
        st.button(
            "Remove",
            icon=":material/person_remove:",
            key=f"remove_{person.id}",
            disabled=case_count > 0,
            help="Give this surgeon's cases to someone else first." if case_count else None,
            on_click=view.roster.remove,
            args=(person.id,),
        )
