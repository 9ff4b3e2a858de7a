"""The labeling and training sections of the Models page."""

from functools import partial

import streamlit as st

from phaselib.formatting import format_count
from phaselib.library import Case, CaseFilter, Job, View
from phaselib.library.job_options import (
    TrainingOptions,
)
from phaselib.procedures import Procedure
from phaselib.progress import format_estimate
from phaselib.vision.recipes import RECIPES
from phaselib.web.views.model_list import format_step_names
from phaselib.web.widgets.dialogs import request_rerun
from phaselib.web.widgets.inputs import deduplicate_labels
from phaselib.web.widgets.job_progress import render_job_progress
from phaselib.web.widgets.navigation import navigate_to, open_case
from phaselib.web.widgets.text import (
    render_notice,
    render_paragraph,
    show_errors_inline,
)

RECOMMENDED_CASE_COUNT = 5

_MIN_CASES = 3


def render_labeling(view: View, procedure: Procedure, confirmed_cases: list[Case]) -> None:
    ready_count = sum(bool(case.parts) for case in confirmed_cases)
    if ready_count < RECOMMENDED_CASE_COUNT:
        st.progress(
            ready_count / RECOMMENDED_CASE_COUNT,
            f"{ready_count} of {RECOMMENDED_CASE_COUNT} are ready",
            width=400,
        )
        render_paragraph(
            "A case is ready once it has a recording and a person has confirmed its steps. "
            "Correct a draft and confirm it, or import labels that you have."
        )
    else:
        render_paragraph(
            f"{format_count(ready_count, 'case')} are ready. More make a better model."
        )
    if unrecorded_count := len(confirmed_cases) - ready_count:
        render_paragraph(
            "The order of steps is also learned from "
            f"{format_count(unrecorded_count, 'case')} with no "
            "recording."
        )
    unconfirmed_ids = [
        case_id
        for status in ("draft", "no_timeline")
        for case_id in view.list_titles(CaseFilter(procedure=procedure.id, status=status))
    ]
    with st.container(horizontal=True):
        if unconfirmed_ids and st.button(f"Label the next case ({len(unconfirmed_ids):,} waiting)"):
            open_case(unconfirmed_ids[0])
        if st.button("Add recordings or labels", icon=":material/upload:"):
            navigate_to("/upload")


def render_training(view: View, procedure: Procedure, confirmed_cases: list[Case]) -> None:
    job = view.models.get_training_job()
    if job and job.active:
        _poll_job(view)
        return
    if job and job.state != "done" and job.get_options(TrainingOptions).procedure == procedure.id:
        _render_stopped_job(view, job)
    recorded_cases = [case for case in confirmed_cases if case.parts and case.timeline]
    if len(recorded_cases) < _MIN_CASES:
        render_paragraph(
            f"Training needs at least {_MIN_CASES} cases that are ready: two to learn from, "
            "and one to check on."
        )
        return
    case_ids = _select_cases(recorded_cases)
    left, right = st.columns([2, 3], vertical_alignment="bottom")
    recipe = RECIPES[left.selectbox("Kind of model", RECIPES, 0, lambda key: RECIPES[key].name)]
    cost_note = " Without a graphics card it takes hours." * recipe.fine_tuned
    right.caption(
        recipe.summary + " It needs whole recordings." * recipe.needs_whole_recording + cost_note
    )
    can_warm_start = recipe.can_warm_start and view.models.get_base_model(procedure.id) is not None
    is_warm_start = can_warm_start and st.checkbox(
        "Build on the bundled model",
        True,
        help="It keeps what that model knows of instruments, and takes on its terms of use.",
    )
    if case_ids and (
        missing_steps := view.models.build_dataset(procedure.id, case_ids).list_missing_steps()
    ):
        render_notice(
            "warning",
            f"No chosen case has: {format_step_names(procedure, missing_steps)}. The new model "
            "will not find "
            "these, and its timelines will call them not assessed.",
        )
    with show_errors_inline():
        if st.button(f"Train on {format_count(len(case_ids), 'case')}", type="primary"):
            view.models.train(procedure.id, case_ids, recipe.id, is_warm_start)
            st.rerun()


def _select_cases(cases: list[Case]) -> list[str]:
    labels = deduplicate_labels({case.id: case.title for case in cases})
    return st.multiselect("Cases to learn from", labels, list(labels), labels.__getitem__)


def _render_stopped_job(view: View, job: Job) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        if job.state == "failed":
            render_notice("error", f"Training failed. {job.error}")
        else:
            render_notice("info", "Training was cancelled. It can go on from where it stopped.")
        st.button("Go on", on_click=view.retry, args=(None, "training"))


@st.fragment(run_every=1)
def _poll_job(view: View) -> None:
    job = view.models.get_training_job()
    if job is None or not job.active:
        request_rerun()
        return
    options = job.get_options(TrainingOptions)
    estimate_s, cases = options.estimate_s, options.case_ids
    render_paragraph(
        (
            f"Training on {format_count(len(cases), 'case')}. "
            if cases
            else "Training a speech model. "
        )
        + (f"In all it should take {format_estimate(estimate_s)}. " if estimate_s else "")
        + "You can leave this page. If phaselib is closed, training goes on at its next start."
    )
    render_job_progress(job, partial(view.cancel, None, "training"))
