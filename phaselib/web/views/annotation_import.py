"""The import of annotation files and logs, with a preview and corrections."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import streamlit as st

from phaselib.errors import PhaselibError
from phaselib.formats.annotation_loader import Annotations
from phaselib.formats.detection import ANNOTATION_SUFFIXES
from phaselib.formats.entry import AnnotatedCase
from phaselib.formats.options import AmbiguityError, Remedy, describe_error
from phaselib.formats.path_pattern import PathPattern
from phaselib.formats.sheet_reader import MAX_ANNOTATION_BYTES
from phaselib.formats.summary import summarize_errors, summarize_notices, summarize_warnings
from phaselib.formatting import format_count, format_date
from phaselib.library import CaseDetails, View
from phaselib.library.ingest.annotation_import import Outcome
from phaselib.procedures import Procedure
from phaselib.report.blocks import serialize_segments
from phaselib.rubrics import AUTONOMY_LEVELS
from phaselib.timeline import format_duration
from phaselib.web import components
from phaselib.web.views.import_mapping import render_mapping, render_unknown_labels
from phaselib.web.views.import_session import ImportSession, get_import_session
from phaselib.web.widgets.batch_progress import Batch
from phaselib.web.widgets.text import (
    describe_host,
    render_notice,
    render_paragraph,
    show_errors_inline,
)

_MAX_PREVIEW_ROWS = 300
_MAX_MESSAGE_COUNT = 20
_ACTION_TEXTS = {
    "new": "New case",
    "labels": "Becomes the steps of {}",
    "recording": "Adds the recording to {}",
    "details": "Updates the details of {}",
    "nothing": "Already in the library",
}
_MAPPING_ACTIONS = {
    "time-unit": "choose that under “Times are”",
    "fps": "enter it under “Frames a second”",
    "dates": "choose that under “01/02/2024 means”",
    "column": "set that column's box",
    "header-row": "change “Header row”",
}
_SWITCHES = {
    "fix-overlaps": ("fix_overlaps", "Shorten steps that overlap by up to 2 s"),
    "excerpt": ("is_excerpt", "These are excerpts"),
    "anyway": ("allow_implausible", "Take the times as they are"),
    "hidden-rows": ("read_hidden_rows", "Read hidden and struck-through rows"),
}


def render_annotation_import(view: View, details: CaseDetails) -> None:
    """Render the import tab. `details` fill in what a file and the library both lack."""
    if not details.procedure:
        render_notice("info", "Choose the procedure above, so that the labels can be understood.")
        return
    left, right = st.columns(2)
    files = left.file_uploader(
        "Spreadsheets or annotation files",
        [suffix.lstrip(".") for suffix in ANNOTATION_SUFFIXES],
        accept_multiple_files=True,
        max_upload_size=MAX_ANNOTATION_BYTES // 2**20,
    )
    typed_path = view.viewer.is_administrator and right.text_input(
        f"Or a file or folder on {describe_host(view)}", placeholder="Its full path, then Enter"
    )
    right.caption(
        "From a path, recordings with the cases' names come along. " * view.viewer.is_administrator
        + "Recordings that you add later are matched by name and length."
    )
    pattern = typed_path and right.text_input(
        "Surgeon and date from each path", placeholder="A pattern, such as {surgeon}/{date}_*"
    )
    if not (files or typed_path):
        render_paragraph(
            "Add a table of steps, a log of surgeons and dates, or both at once. You will see how "
            "they are read before anything is stored. Files of VIA, BORIS, ELAN, Label Studio and "
            "the public data sets work as they are."
        )
        return
    with show_errors_inline():
        path = view.recording_importer.parse_server_path(typed_path) if typed_path else None
        session = get_import_session(files, path, view.procedures.load(details.procedure))
        if session.batch:
            session.batch.render()
            if st.button("Look at the files again", disabled=session.batch.is_alive()):
                session.replace_options(session.options)
            return
        annotations = session.read()
        _start_session(view, session, annotations)
        status_container = st.container()  # filled last, so that the mapping renders even on errors
        render_mapping(view, session, annotations)
        with status_container:
            render_unknown_labels(session, annotations)
            entries = annotations.entries
            if pattern and path:
                entries = PathPattern(pattern, session.options.date_order).apply(entries, path)
            outcomes = _render_status(view, session, entries, details)
        _render_timelines([outcome for outcome in outcomes if not outcome.error], session.procedure)


def _start_session(view: View, session: ImportSession, annotations: Annotations) -> None:
    """Apply the saved mapping for these headings, and expand the mapping if it is ambiguous."""
    if not session.is_new:
        return
    signatures, procedure_id = {m.signature for m in annotations.mappings}, session.procedure.id
    if not session.mapping_name and (
        name := view.import_mappings.find_name(procedure_id, signatures)
    ):
        session.mapping_name = name
        session.replace_options(view.import_mappings.get_options(procedure_id, name))
    errors = (entry.error or entry.metadata_error for entry in annotations.entries)
    session.is_new = False
    session.is_mapping_open = bool(_list_remedy_options(errors) & _MAPPING_ACTIONS.keys()) or (
        not annotations.entries
    )


def _list_remedy_options(errors: Iterator[PhaselibError | None]) -> set[str]:
    return {
        r.option for error in errors if isinstance(error, AmbiguityError) for r in error.remedies
    }


def _describe_action(remedy: Remedy) -> str:
    if remedy.option == "column" and not remedy.value.startswith("HEADING="):
        heading, _, field = remedy.value.rpartition("=")
        if remedy.condition.endswith("is right"):
            return "set the other column to “Not read”"
        return f"set “{heading}” to “{'Not read' if field == 'ignore' else field.capitalize()}”"
    if remedy.option in _SWITCHES:
        return f"tick “{_SWITCHES[remedy.option][1]}”"
    return _MAPPING_ACTIONS.get(remedy.option, "tick “Replace”")


def _summarize_failures(outcomes: Sequence[Outcome]) -> list[str]:
    errors = ((outcome.entry.name, outcome.error) for outcome in outcomes if outcome.error)
    return summarize_errors(errors, partial(describe_error, describe_action=_describe_action))


def _render_status(
    view: View, session: ImportSession, entries: Sequence[AnnotatedCase], details: CaseDetails
) -> list[Outcome]:
    """Render the import button and the errors, and return the previewed outcomes."""
    notices = summarize_notices(session.read().notices)
    with st.container(horizontal=True):
        _render_switches(session, entries)
        entries = _prompt_origin(entries)
        outcomes = list(view.importer.import_entries(entries, details, is_preview=True))
        conflict_count = sum(outcome.has_conflict for outcome in outcomes)
        label = f"Replace the stored steps or details of {format_count(conflict_count, 'case')}"
        if overwrite := bool(conflict_count) and st.checkbox(label, key=session.make_key(label)):
            outcomes = list(view.importer.import_entries(entries, details, True, is_preview=True))
    ready_count = sum(outcome.action not in ("failed", "nothing") for outcome in outcomes)
    failed_count = sum(outcome.action == "failed" for outcome in outcomes)
    with st.container(horizontal=True, vertical_alignment="center"):
        failed_text = f" {failed_count:,} cannot come in yet." if failed_count else ""
        render_paragraph(f"{format_count(len(entries), 'case')} found.{failed_text}", "lead")
        label = f"Import {format_count(ready_count, 'case')}"
        if st.button(label, type="primary", disabled=not ready_count):
            results = view.importer.import_entries(entries, details, overwrite)
            session.batch = _start_batch(results, len(entries), notices)
            st.rerun()
    for message in _summarize_failures(outcomes)[:_MAX_MESSAGE_COUNT]:
        render_notice("error", message)
    warnings = summarize_warnings((o.entry.name, text) for o in outcomes for text in o.warnings)
    if len(warnings) > _MAX_MESSAGE_COUNT:
        warnings[_MAX_MESSAGE_COUNT:] = [f"{len(warnings) - _MAX_MESSAGE_COUNT:,} more like these."]
    if notices or warnings:
        render_notice("warning", "\n".join([*notices, *warnings]))
    _render_correction(session, [entry for entry in entries if entry.error and entry.rows])
    return outcomes


def _render_timelines(outcomes: list[Outcome], procedure: Procedure) -> None:
    """Render the previewed timelines, with changes to existing cases first."""
    outcomes.sort(key=lambda outcome: outcome.action in ("new", "nothing"))
    components.render_import_preview([_to_row(o, procedure) for o in outcomes[:_MAX_PREVIEW_ROWS]])
    if len(outcomes) > _MAX_PREVIEW_ROWS:
        render_paragraph(f"These are the first {_MAX_PREVIEW_ROWS} of {len(outcomes):,}.")


def _render_switches(session: ImportSession, entries: Sequence[AnnotatedCase]) -> None:
    """Render each option that resolves an error or is already enabled."""
    relevant_options = _list_remedy_options(entry.error for entry in entries)
    if any(m.sheet.hidden_rows or m.sheet.struck_cells for m in session.read().mappings):
        relevant_options.add("hidden-rows")
    for option, (attribute, label) in _SWITCHES.items():
        if (is_on := getattr(session.options, attribute)) or option in relevant_options:
            is_checked = st.checkbox(label, is_on, key=session.make_key(option, is_on))
            session.update_options(**{attribute: is_checked})


def _prompt_origin(entries: Sequence[AnnotatedCase]) -> Sequence[AnnotatedCase]:
    """Offer to take drafts as confirmed, and a public layout's cases as the department's own."""
    draft_count = sum(entry.is_draft for entry in entries)
    label = f"Confirm the {format_count(draft_count, 'case')} that the file marks as drafts"
    if draft_count and st.checkbox(label):
        entries = [replace(entry, is_draft=False) for entry in entries]
    label = "These are our own operations, in the layout of a public data set"
    if any(entry.source_name for entry in entries) and st.checkbox(label):
        entries = [replace(entry, source_name=None) for entry in entries]
    return entries


def _render_correction(session: ImportSession, invalid_entries: Sequence[AnnotatedCase]) -> None:
    if not (entries_by_name := {entry.name: entry for entry in invalid_entries}):
        return
    name = st.selectbox(
        "Correct a case here", entries_by_name, None, placeholder="Choose a case", width=320
    )
    if not name:
        return
    entry = entries_by_name[name]
    last_heading = "Duration" if any(row.duration for row in entry.rows) else "End"
    rows = [
        {
            "Step": row.label.text,
            "Start": row.start.text if row.start else "",
            last_heading: last.text if (last := row.end or row.duration) else "",
        }
        for row in entry.rows
    ]
    with st.form(session.make_key("correction", name, rows), border=False, width=640):
        render_paragraph(f"{entry.error} The file itself is not changed.")
        edited_rows = st.data_editor(rows, num_rows="dynamic")
        if st.form_submit_button("Check it again"):
            corrected = [tuple(text or "" for text in row.values()) for row in edited_rows]
            session.update_options(corrections={**session.options.corrections, name: corrected})


def _to_row(outcome: Outcome, procedure: Procedure) -> dict[str, object]:
    entry, timeline, metadata = outcome.entry, outcome.entry.timeline, outcome.entry.metadata
    facts = [
        metadata.surgeon,
        format_date(metadata.date) if metadata.date else "",
        "Complex" if metadata.is_complex else "",
        *(metadata.complications or ()),
        metadata.supervisor and f"Supervised by {metadata.supervisor}",
        AUTONOMY_LEVELS[metadata.autonomy - 1] if metadata.autonomy else "",
        entry.recording.name if entry.recording else "",
        f"Kept apart, as the reference {entry.source_name}" if entry.source_name else "",
        "Draft" if entry.is_draft else "",
        "No idle time" if timeline and procedure.marks_idle and not timeline.marks_idle else "",
    ]
    return {
        "name": entry.name,
        "facts": " · ".join(filter(None, facts)),
        "segments": serialize_segments(timeline, procedure) if timeline else [],
        "length": format_duration(timeline.duration_s) if timeline else "",
        "outcome": _ACTION_TEXTS[outcome.action].format(outcome.case_description),
    }


def _start_batch(results: Iterator[Outcome], entry_count: int, notices: list[str]) -> Batch:
    outcomes: list[Outcome] = []

    def import_next() -> bool:
        # After an error such as a full disk the iterator is exhausted, and Batch has the cause.
        outcomes.extend(outcome := list(islice(results, 1)))
        return bool(outcome) and outcome[0].action not in ("failed", "nothing")

    def summarize() -> str:
        counts = Counter(outcome.action for outcome in outcomes)
        updated_count = counts["labels"] + counts["recording"] + counts["details"]
        return (
            f"Added {format_count(counts['new'], 'case')}."
            + f" Updated {updated_count:,}." * bool(updated_count)
            + f" The library already had {counts['nothing']:,}." * bool(counts["nothing"])
        )

    def list_remarks() -> list[str]:
        return [*_summarize_failures(outcomes)[:_MAX_MESSAGE_COUNT], *notices]

    return Batch("case", [import_next] * entry_count, list_remarks, summarize)
