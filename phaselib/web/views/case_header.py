"""The header of a case's pages: metadata and job status."""

from functools import partial

import streamlit as st

from phaselib.library import Case, CaseDetails, Job, View
from phaselib.library.records import Rejection
from phaselib.report.documents import format_surgeon_and_date, list_teaching_labels
from phaselib.timeline import format_duration
from phaselib.web import components
from phaselib.web.views import case_forms, recording_files
from phaselib.web.views.scans import render_pending_scans
from phaselib.web.widgets.dialogs import define_dialog, request_rerun
from phaselib.web.widgets.job_progress import render_job_progress
from phaselib.web.widgets.navigation import render_case_switcher, render_page_tabs
from phaselib.web.widgets.text import (
    get_procedure_name,
    render_heading,
    render_notice,
)

_JOB_NAMES = {
    "analysis": "The analysis",
    "scan": "The scan for names",
    "gallery": "Making the gallery",
    "speech": "Listening to the speech",
}


def render_case_header(view: View, case: Case, current_page: str) -> None:
    supervisor = view.roster.get_name(case.supervisor_id)
    facts = [
        get_procedure_name(view, case.procedure),
        *format_surgeon_and_date(case, view.roster.get_names(), view.presenting),
        *([f"Supervised by {supervisor}"] if supervisor else []),
        *([_format_length(case)] if case.duration_s else []),
        *list_teaching_labels(case),
    ]
    badge = "Confirmed" if case.confirmed else "Draft: not checked by a person"
    with st.container(key="case_header", horizontal=True, vertical_alignment="center"):
        render_heading(case.title, facts, badge if case.timeline else None, case.confirmed)
        render_page_tabs(view, current_page, case.id)
        render_case_switcher(view, case)
        actions = ["Edit"] * case.is_editable + ["Delete"] * case.is_deletable
        action = st.menu_button("More", actions) if actions and not view.presenting else None
    if action == "Edit":
        case_forms.edit_case(view, case)
    elif action == "Delete":
        case_forms.confirm_deletion(view, [case.id])
    for warning in case.warnings:
        render_notice("warning", warning)
    if case.analysis and case.analysis.state != "done":
        render_job_status(view, case, case.analysis)
    elif case.rejection and not case.is_editable:
        render_notice("warning", case.rejection.reason)
    elif case.rejection:
        _render_rejection(view, case, case.rejection)


def _format_length(case: Case) -> str:
    untrimmed_text = format_duration(case.duration_s or 0)
    return (
        f"{format_duration(case.trim.duration_s)}, trimmed from {untrimmed_text}"
        if case.trim
        else untrimmed_text
    )


def render_video_status(view: View, case: Case) -> None:
    """Explain why the video cannot play, and request its scan if the viewer needs one."""
    if case.needs_redaction:  # the player says that a file is missing, without naming its path
        render_pending_scans(view, [case])
    elif not case.parts:
        with st.expander("This case has no recording yet. Add it here."):
            components.render_uploader(CaseDetails(case.procedure, case_id=case.id))
    elif case.missing_parts:
        recording_files.render_missing_notice(view, case)
    elif case.scan and case.scan.error and case.is_scanned:  # its audio could not be deleted
        render_notice("warning", case.scan.error)
    elif case.scan and case.scan.state == "failed":
        render_job_status(view, case, case.scan)
    elif case.duration_s is None and not (case.analysis and case.analysis.state != "done"):
        render_pending_scans(view, [case])


def render_speech_status(view: View, case: Case) -> None:
    if case.speech and case.speech.state != "done":
        render_job_status(view, case, case.speech)
    for warning in view.transcripts.get_state(case.id).warnings:
        render_notice("warning", warning)


def render_job_status(view: View, case: Case, job: Job) -> None:
    if job.active:
        _poll_job(view, job)
        return
    job_name = _JOB_NAMES[job.kind]
    with st.container(horizontal=True, vertical_alignment="center"):
        if job.state == "failed" and job.kind == "speech":
            render_notice("warning", f"Speech was not used. {job.error}")
        elif job.state == "failed":
            render_notice("error", f"{job_name} failed. {job.error}")
        else:
            render_notice("info", f"{job_name} was cancelled.")
        st.button(
            "Try again", key=f"retry_{job.kind}", on_click=view.retry, args=(job.case_id, job.kind)
        )


@st.fragment(run_every=1)
def _poll_job(view: View, initial_job: Job) -> None:
    """Render a job's progress, and rerun the page when it ends."""
    case = view.get_case(initial_job.case_id or "")
    job = case.get_job(initial_job.kind) if case else None
    if case is None or job is None or not job.active:
        request_rerun()
        return
    render_job_progress(job, partial(view.cancel, case.id, job.kind))


def _render_rejection(view: View, case: Case, rejection: Rejection) -> None:
    other_procedure_ids = [
        procedure_id
        for procedure_id in view.procedures.list_ids()
        if procedure_id != case.procedure
    ]
    with st.container(horizontal=True, vertical_alignment="center"):
        render_notice("warning", rejection.reason)
        if case.procedure is None and not rejection.final:
            _render_procedure_buttons(
                "Choose the procedure", view, case, other_procedure_ids, anyway=True
            )
            return
        active_model = case.procedure and view.registry.get_active(case.procedure)
        if active_model and not rejection.final and st.button("Analyse anyway"):
            view.analyze([case.id], anyway=True)
            st.rerun()
        if not case.timeline:
            _render_procedure_buttons(
                "Other procedure", view, case, other_procedure_ids, anyway=False
            )


def _render_procedure_buttons(
    label: str, view: View, case: Case, procedures: list[str], anyway: bool
) -> None:
    with st.popover(label):
        for procedure in procedures:
            if not st.button(get_procedure_name(view, procedure)):
                continue
            if view.count_manual_labels(case.id):
                define_dialog("Change the procedure?")(case_forms.change_procedure)(
                    view, case, procedure, anyway
                )
            else:
                case_forms.change_procedure(view, case, procedure, anyway)
