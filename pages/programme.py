"""A procedure's case minimum, CUSUM rates and rubrics."""

import streamlit as st

from phaselib.web.context import get_current_view
from phaselib.web.views.programme import render_rubrics, render_settings
from phaselib.web.widgets.navigation import render_page_title, select_procedure

view = get_current_view()
render_page_title(view, "programme")
procedure_id = select_procedure(view)

st.subheader("Minimum and complication rates", anchor=False)
render_settings(view, procedure_id)

st.subheader("Rubrics", anchor=False)
render_rubrics(view, procedure_id)
