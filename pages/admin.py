"""Accounts, the audit log and settings."""

from phaselib.web.context import get_current_view
from phaselib.web.views import admin
from phaselib.web.widgets import query_params
from phaselib.web.widgets.navigation import render_page_title

view = get_current_view()
render_page_title(view, "admin")
titles = {key: title for key, (title, _) in admin.VIEWS.items()}
selected_tab = query_params.render_tabs("view", titles) if view.signed_in else None

if selected_tab:
    admin.VIEWS[selected_tab][1](view)
else:
    admin.render_first_account(view)
