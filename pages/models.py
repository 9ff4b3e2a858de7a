"""The active model of a procedure, and training and validation of a new one."""

import streamlit as st

from phaselib.web.context import get_current_view
from phaselib.web.views import model_list, model_training, model_validation
from phaselib.web.views.speech_model import render_speech_model
from phaselib.web.widgets.navigation import render_page_title, select_procedure
from phaselib.web.widgets.text import render_paragraph

view = get_current_view()
render_page_title(view, "models")
procedure = view.procedures.load(select_procedure(view))
render_paragraph(
    "A model from one hospital does worse at the next. A few of your own cases put that right."
)
model_list.render_active_model(view, procedure)
confirmed_cases = view.models.list_confirmed_cases(procedure.id)

st.subheader("1. Label five cases", anchor=False)
model_training.render_labeling(view, procedure, confirmed_cases)

st.subheader("2. Train", anchor=False)
with st.container():
    model_training.render_training(view, procedure, confirmed_cases)

st.subheader("3. Check", anchor=False)
with st.container():
    model_validation.render_validation(view, procedure)

st.subheader("Speech", anchor=False)
with st.container():
    render_speech_model(view, procedure, confirmed_cases)

st.subheader("All video models", anchor=False)
model_list.render_all_models(view, procedure)
