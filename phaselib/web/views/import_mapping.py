"""The editable column and label mapping of the import tab."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import batched
from typing import Any

import streamlit as st

from phaselib.formats.annotation_loader import Annotations
from phaselib.formats.dates import DATE_ORDERS
from phaselib.formats.options import IGNORE, MAX_FPS, Field, ImportOptions
from phaselib.formats.tables.mapping import TableMapping
from phaselib.formats.times import TIME_UNITS
from phaselib.formatting import format_column_name, format_count
from phaselib.library import View
from phaselib.library.records import MAX_TITLE_LENGTH
from phaselib.procedures import normalize_label
from phaselib.timeline import IDLE
from phaselib.web.views.import_session import ImportSession
from phaselib.web.widgets.text import render_notice, render_paragraph, show_errors_inline

_MAX_TABLE_COUNT = 8
_MAX_WIDGET_COUNT = 60
_GRID_WIDTH = 6
_FIELD_NAMES: dict[Field, str] = {
    "case": "Case",
    "video": "Video file",
    "step": "Step",
    "start": "Start",
    "end": "End",
    "duration": "Duration",
    "event": "Start or stop",
    "status": "Draft or confirmed",
    "surgeon": "Surgeon",
    "date": "Date",
    "role": "Surgeon's role",
    "complexity": "Complexity",
    "complication": "Complication",
    "supervisor": "Supervisor",
    "autonomy": "Autonomy",
    IGNORE: "Not read",
}


def render_mapping(view: View, session: ImportSession, annotations: Annotations) -> None:
    tables: dict[str, list[TableMapping]] = defaultdict(list)
    for mapping in annotations.mappings:
        tables[mapping.signature].append(mapping)
    groups = list(tables.values())[:_MAX_TABLE_COUNT]
    with st.expander("How the files are read", expanded=session.is_mapping_open):
        _render_units(session)
        for mappings in groups:
            _render_table(session, mappings)
        known_labels = {t: s for t, s in annotations.step_ids_by_label.items() if s}
        if known_labels:
            render_paragraph("Labels", "lead")
            _render_labels(session, known_labels, "Known label")
        _render_saved_mappings(view, session, set(tables))


def render_unknown_labels(session: ImportSession, annotations: Annotations) -> None:
    if session.mapping_name:
        render_paragraph(f"Read with the saved mapping “{session.mapping_name}”.")
    if unknown_labels := {t: s for t, s in annotations.step_ids_by_label.items() if not s}:
        procedure_name = session.procedure.name.lower()
        render_notice(
            "warning", f"These labels are not steps of {procedure_name}. Say what each is."
        )
        _render_labels(session, unknown_labels, "Unknown label")


def _render_select(
    session: ImportSession,
    label: str,
    names: Mapping[Any, str],
    value: Any,
    *key: object,
    **options: Any,
) -> Any:
    """Render a select box set to `value`. `key` distinguishes boxes with the same label."""
    index = list(names).index(value) if value in names else None
    widget_key = session.make_key(label, value, *key)
    return st.selectbox(label, list(names), index, names.__getitem__, widget_key, **options)


def _render_units(session: ImportSession) -> None:
    options, columns = session.options, st.columns(_GRID_WIDTH)
    unit_names = {"": "As the file says"} | {u: name.capitalize() for u, name in TIME_UNITS.items()}
    with columns[0]:
        time_unit = _render_select(session, "Times are", unit_names, options.time_unit or "")
    fps = columns[1].number_input(
        "Frames a second",
        0.0,
        float(MAX_FPS),
        options.fps,
        placeholder="As the file says",
        key=session.make_key("fps", options.fps),
        help="For frame numbers and timecodes. 0 clears it.",
    )
    with columns[2]:
        order_names = {"": "As the other dates say"} | {str(k): v for k, v in DATE_ORDERS.items()}
        date_order = _render_select(
            session, "01/02/2024 means", order_names, options.date_order or ""
        )
    session.update_options(
        time_unit=time_unit or None, fps=fps or None, date_order=date_order or None
    )


def _render_table(session: ImportSession, mappings: list[TableMapping]) -> None:
    """Render one set of column selectors for `mappings`, which have the same headings."""
    mapping, options = mappings[0], session.options
    others_text = f", and {format_count(len(mappings) - 1, 'other')} like it" * (len(mappings) > 1)
    title_container, number_container = st.columns(
        [_GRID_WIDTH - 1, 1], vertical_alignment="bottom"
    )
    with title_container:
        render_paragraph(f"{mapping.sheet.name}{others_text}: {mapping.describe_layout()}", "lead")
    row_number = mapping.header_index + 1
    typed_number = number_container.number_input(
        "Header row",
        0,
        None,
        row_number,
        help="0 if there is none",
        key=session.make_key("header", mapping.sheet.name, row_number),
    )
    if typed_number != row_number:
        header_rows = {other.sheet.name: typed_number for other in mappings}
        session.update_options(header_rows={**options.header_rows, **header_rows})
    table_columns = mapping.list_distinct_columns()[:_MAX_WIDGET_COUNT]
    heading_counts = Counter(normalize_label(column.heading) for column in table_columns)
    for row in batched(table_columns, _GRID_WIDTH, strict=False):
        for column, container in zip(row, st.columns(_GRID_WIDTH), strict=False):
            current_field, letter = column.field or IGNORE, format_column_name(column.index)
            samples = ", ".join(mapping.list_samples(column))
            with container, st.container(gap=None):
                render_paragraph(column.heading or f"Column {letter}", "clipped")
                render_paragraph(samples.replace(" 00:00:00", "") or "Empty", "clipped examples")
                field = _render_select(
                    session,
                    f"Column {letter}",
                    _FIELD_NAMES,
                    current_field,
                    mapping.sheet.name,
                    repr(options.columns),
                    label_visibility="collapsed",
                )
            if field != current_field:
                name = (
                    column.name if heading_counts[normalize_label(column.heading)] == 1 else letter
                )
                session.update_options(columns={**options.columns, name: field})


def _render_labels(session: ImportSession, step_ids: Mapping[str, str | None], noun: str) -> None:
    procedure = session.procedure
    names = {step.id: step.name for step in procedure.steps}
    names |= {IDLE: "Idle time", IGNORE: "Leave its rows out"}
    items = enumerate(list(step_ids.items())[:_MAX_WIDGET_COUNT], 1)
    for row in batched(items, _GRID_WIDTH, strict=False):
        for (number, (label, step_id)), container in zip(
            row, st.columns(_GRID_WIDTH), strict=False
        ):
            closest = None if step_id else procedure.make_label_error(label).closest
            with container, st.container(gap=None):
                render_paragraph(label, "clipped")
                chosen_id = _render_select(
                    session,
                    f"{noun} {number}",
                    names,
                    step_id,
                    label,
                    label_visibility="collapsed",
                    placeholder=f"{names[closest]}?" if closest else "Choose a step",
                )
            if chosen_id and chosen_id != step_id:
                session.update_options(labels={**session.options.labels, label: chosen_id})


def _render_saved_mappings(view: View, session: ImportSession, signatures: set[str]) -> None:
    render_paragraph("For the next file", "lead")
    store, procedure_id = view.import_mappings, session.procedure.id
    saved_mappings = store.list_all(procedure_id)
    with show_errors_inline(), st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input(
            "Name of this mapping", session.mapping_name or "", MAX_TITLE_LENGTH, width=260
        )
        if st.button("Save the mapping"):
            session.mapping_name = store.save(procedure_id, name, session.options, signatures)
            st.rerun()
        if not saved_mappings:
            return
        names = {"": "None"} | {name: f"“{name}”" for name in saved_mappings}
        chosen_name = _render_select(
            session, "Saved mapping", names, session.mapping_name or "", width=260
        )
        if (chosen_name or None) != session.mapping_name:
            session.mapping_name = chosen_name or None
            session.replace_options(
                saved_mappings[chosen_name].options if chosen_name else ImportOptions()
            )
        if chosen_name and st.button("Delete it"):
            store.delete(procedure_id, chosen_name)
            session.mapping_name = None
            st.rerun()
