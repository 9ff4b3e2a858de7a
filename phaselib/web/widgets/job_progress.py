"""A job's progress bar."""

from collections.abc import Callable

import streamlit as st

from phaselib.library import Job
from phaselib.web.widgets.text import describe_job_progress


def render_job_progress(job: Job, cancel: Callable[[], None] | None = None) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(job.fraction if job.state == "running" else 0, describe_job_progress(job))
        if cancel:
            st.button("Cancel", f"cancel_{job.kind}_{job.id}", on_click=cancel)
