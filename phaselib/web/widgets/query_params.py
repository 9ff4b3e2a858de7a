"""Widgets whose value is stored in the URL query, so that reloads and links keep it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import streamlit as st

from phaselib.errors import PhaselibError
from phaselib.formats.dates import MIN_DATE
from phaselib.library.department import (
    RECENT_CASE_COUNT,
    ComparisonOptions,
    Department,
    Reference,
    Subject,
)
from phaselib.web.urls import parse_comparison_options, parse_period
from phaselib.web.widgets.inputs import deduplicate_labels, scale_width
from phaselib.web.widgets.text import render_notice
from phaselib.workflow.periods import MAX_DATE, Period


def select_option(
    label: str,
    name: str,
    options: Mapping[str, str],
    width: int = 260,
    resets: tuple[str, ...] = (),
    on_change: Callable[[str], None] | None = None,
) -> str:
    """Render a select box for parameter `name`. A change clears the `resets` parameters."""
    current = _get_current(name, options)
    return _render_select(label, name, options, current, width, resets, on_change)


def render_tabs(name: str, options: Mapping[str, str], default: str | None = None) -> str:
    current = _get_current(name, options, default)
    st.segmented_control(
        name.capitalize(),
        options,
        format_func=options.__getitem__,
        required=True,
        label_visibility="collapsed",
        **_bind_to_query(name, name, current),
    )
    return current


def select_comparison_options() -> ComparisonOptions:
    """Render the filters that select which of a trainee's cases are included."""
    select_option("Kind", "kind", {"routine": "Routine", "complex": "Complex"}, 125)
    select_option("Cases", "cases", {"last": f"Last {RECENT_CASE_COUNT}", "all": "All"}, 120)
    select_option("Drafts", "drafts", {"left": "Left out", "counted": "Counted"}, 125)
    return replace(parse_comparison_options(st.query_params), against=None)


def select_period() -> Period:
    """Render the dates of a review period."""
    try:
        period = parse_period(st.query_params)
    except PhaselibError as error:
        render_notice("error", f"{error} The last six months are shown.")
        period = Period.from_bounds(None, None)
    bounds = {"from": period.since, "to": period.until}

    def write_query() -> None:
        since, until = (st.session_state[f"period_{name}"] or bounds[name] for name in bounds)
        # The user may be about to move the other bound, so it follows instead of causing an error.
        if until < since:
            since, until = (since, since) if since != period.since else (until, until)
        st.query_params.update({"from": str(since), "to": str(until)})

    for name, date in bounds.items():
        st.session_state[f"period_{name}"] = date
        st.date_input(
            name.capitalize(),
            "today",
            MIN_DATE,
            MAX_DATE,
            f"period_{name}",
            on_change=write_query,
            format="YYYY-MM-DD",
            width=170,
        )
    return period


def select_reference(department: Department, subject: Subject, single: bool = False) -> Reference:
    """Render the reference selector. With `single`, also offer each surgeon and each case."""
    references = department.list_references(subject)
    try:
        selected = department.get_reference(subject, st.query_params.get("against"), references)
    except PhaselibError:  # the URL's reference belongs to another subject
        selected = next(iter(references.values()))
    options = {key: reference.label for key, reference in references.items()}
    cases = {}
    if single:
        other_people = (
            person for person in department.people.values() if person.id not in subject.people
        )
        options |= {
            f"person:{person.id}": person.name
            for person in other_people
            if department.list_participations(person.id)
        }
        subject_ids = {participation.case.id for participation in subject.participations}
        other_summaries = [
            summary
            for summary in department.summaries[::-1]
            if summary.timeline and summary.id not in subject_ids
        ]
        other_summaries.sort(key=lambda summary: not (summary.has_recording and summary.confirmed))
        cases = {f"case:{summary.id}": summary.title for summary in other_summaries}
    current_key = selected.key if selected.key in cases else next(iter(cases), None)
    options |= {current_key: "One case"} if current_key else {}
    options.setdefault(selected.key, selected.label)
    _render_select("Compared with", "against", options, selected.key, 310)
    if selected.key in cases:
        _render_select("Other case", "against", cases, selected.key, 240)
    return selected


def _get_current(name: str, options: Mapping[str, str], default: str | None = None) -> str:
    default = default or next(iter(options))
    return value if (value := st.query_params.get(name, "")) in options else default


def _render_select(
    label: str,
    name: str,
    options: Mapping[str, str],
    current: str,
    width: int,
    resets: tuple[str, ...] = (),
    on_change: Callable[[str], None] | None = None,
) -> str:
    labels = deduplicate_labels(options)
    widget_options = _bind_to_query(label, name, current, resets, on_change)
    st.selectbox(
        label, labels, format_func=labels.__getitem__, width=scale_width(width), **widget_options
    )
    return current


def _bind_to_query(
    label: str,
    name: str,
    current: str,
    resets: tuple[str, ...] = (),
    on_change: Callable[[str], None] | None = None,
) -> dict[str, Any]:
    """Return widget options that show `current` and write changes to parameter `name`."""
    key = f"choice_{label}"
    st.session_state[key] = current

    def write_query() -> None:
        if on_change:
            on_change(st.session_state[key])
        retained_parameters = {
            other: value for other, value in st.query_params.items() if other not in resets
        }
        st.query_params.from_dict(retained_parameters | {name: st.session_state[key]})

    return {"key": key, "on_change": write_query}
