"""The search, filters and sort order of the Cases page."""

import datetime
from functools import partial
from typing import Any

import streamlit as st

from phaselib.formats.dates import MIN_DATE
from phaselib.library import CaseFilter, View
from phaselib.library.records import COMPLICATION_STATES, CaseOrder, Status
from phaselib.web.views.case_forms import render_surgeon_input
from phaselib.web.widgets.text import get_procedure_name

_STATUS_NAMES: dict[Status, str] = {
    "draft": "Draft",
    "confirmed": "Confirmed",
    "working": "Waiting or analysing",
    "failed": "Failed",
    "no_timeline": "No timeline",
}
_ORDER_NAMES: dict[CaseOrder, str] = {
    "added": "Last added",
    "newest": "Newest operation",
    "oldest": "Oldest operation",
    "title": "Title",
    "surgeon": "Surgeon",
    "longest": "Longest",
}


def render_case_filter(view: View) -> CaseFilter:
    """Render the inputs. Presentation mode omits those that would reveal text or dates."""
    text, complication, order = "", None, CaseFilter().order
    dates: tuple[datetime.date, ...] = ()
    with st.container(key="case_filter", horizontal=True):
        if not view.presenting:
            hint = "Title, notes, comments…"
            text = st.text_input("Search", placeholder=hint, **_get_options("search"))
        procedure = st.selectbox(
            "Procedure",
            view.procedures.list_ids(),
            None,
            partial(get_procedure_name, view),
            placeholder="Any",
            **_get_options("procedure"),
        )
        surgeon_id = render_surgeon_input(view, empty="Any", **_get_options("surgeon"))
        status = st.selectbox(
            "Status",
            _STATUS_NAMES,
            None,
            _STATUS_NAMES.__getitem__,
            placeholder="Any",
            **_get_options("status"),
        )
        if not view.presenting:
            complication = st.selectbox(
                "Complication",
                dict.fromkeys([*COMPLICATION_STATES, *view.list_complication_names()]),
                None,
                placeholder="All cases",
                **_get_options("complication"),
            )
            dates = st.date_input(
                "Operated between", [], MIN_DATE, format="YYYY-MM-DD", **_get_options("dates")
            )
            order = st.selectbox(
                "Sort by", _ORDER_NAMES, 0, _ORDER_NAMES.__getitem__, **_get_options("order")
            )
    since, until = (*dates, None, None)[:2]
    return CaseFilter(text, procedure, surgeon_id, status, since, until, complication, order=order)


def _get_options(name: str) -> dict[str, Any]:
    """Return the widget options that persist filter `name` in the session, not in the URL."""
    return {"key": f"cases_{name}", "persist_state": "session"}
