"""The progress of the privacy scans that a page waits for."""

from collections.abc import Sequence

import streamlit as st

from phaselib.formatting import format_count
from phaselib.library import Case, View
from phaselib.web.widgets.dialogs import request_rerun
from phaselib.web.widgets.job_progress import render_job_progress
from phaselib.web.widgets.text import render_notice


def render_pending_scans(view: View, cases: Sequence[Case]) -> None:
    """Request the scans that `cases` lack, and rerun the page as each one finishes."""
    pending_ids = {case.id: None for case in cases if not (case.is_scanned or case.missing_parts)}
    if pending_ids:
        _poll_scans(view, list(pending_ids))


@st.fragment(run_every=1)
def _poll_scans(view: View, case_ids: Sequence[str]) -> None:
    cases = [case for case in map(view.get_case, case_ids) if case and not case.is_scanned]
    if len(cases) < len(case_ids):
        request_rerun()
    view.scans.request(cases)
    jobs = [job for case in cases for job in (case.scan, case.analysis) if job and job.active]
    stopped_cases = [c for c in cases if c.scan and c.scan.state in ("failed", "cancelled")]
    if scanning_count := len(cases) - len(stopped_cases):
        with st.container(horizontal=True, vertical_alignment="center"):
            subject = format_count(scanning_count, "recording")
            render_notice("info", f"Scanning {subject} for names and out-of-body frames.")
            if jobs:
                render_job_progress(max(jobs, key=lambda job: job.state == "running"))
    for case in stopped_cases:
        cause = case.scan and case.is_editable and case.scan.error
        with st.container(horizontal=True, vertical_alignment="center"):
            render_notice("error", f"{case.title} could not be scanned. {cause or ''}")
            st.button("Try again", f"rescan_{case.id}", on_click=view.retry, args=(case.id, "scan"))
