"""Grad-CAM images for each step of one case."""

import streamlit as st

from phaselib.web import components
from phaselib.web.context import get_current_view
from phaselib.web.views.case_header import render_case_header, render_job_status
from phaselib.web.views.model_list import format_model_title
from phaselib.web.views.scans import render_pending_scans
from phaselib.web.widgets.inputs import scale_width
from phaselib.web.widgets.navigation import end_page, get_requested_case
from phaselib.web.widgets.text import render_notice, render_paragraph

view = get_current_view()
case = get_requested_case(view)
render_case_header(view, case, "gallery")
if not (case.timeline and case.procedure and case.parts):
    render_notice("info", "The gallery appears here once the case has a recording and a timeline.")
    end_page()
if case.is_withheld:
    render_pending_scans(view, [case])
    end_page()
models = {model.id: model for model in view.registry.list_installed(case.procedure)}
if not models:
    render_notice("info", "The gallery shows what a model looks at. Train one on the Models page.")
    end_page()

with st.container(horizontal=True, vertical_alignment="center"):
    render_paragraph(
        "The pictures of each step that the model is most and least sure of. The colours "
        "(Grad-CAM) show where it found its reasons. They are coarse, and prove nothing."
    )
    active_model = view.registry.get_active(case.procedure)
    matching_ids = [key for key, model in models.items() if model.manifest.name == case.model]
    default_id = (
        matching_ids[0] if matching_ids else active_model.id if active_model else next(iter(models))
    )
    model_id = st.selectbox(
        "Model",
        models,
        list(models).index(default_id),
        lambda key: format_model_title(models[key], dated=not view.presenting),
        label_visibility="collapsed",
        width=scale_width(400),
    )

if samples := view.galleries.list_samples(case, models[model_id]):
    components.render_gallery(view, case, samples)
else:
    render_job_status(view, case, view.galleries.request_job(case, models[model_id]))
