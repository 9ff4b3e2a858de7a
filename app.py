"""Start the dashboard with `streamlit run app.py`."""

import streamlit as st

from phaselib.web.app import build_app_arguments

# Streamlit detects the app by parsing this file. Without a literal `st.App(...)`, it would start
# without the routes and the authentication middleware.
app = st.App(**build_app_arguments())
