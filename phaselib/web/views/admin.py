"""The tabs of the Admin page."""

import datetime

import streamlit as st

from phaselib.errors import PhaselibError
from phaselib.formatting import format_count, format_date
from phaselib.library import View
from phaselib.library.access.accounts import MAX_SESSION_HOURS, Account, generate_temporary_password
from phaselib.library.access.permissions import ACCESS_LEVELS
from phaselib.report.blocks import Cell, Table, make_case_link
from phaselib.web import components
from phaselib.web.urls import EVENTS_URL
from phaselib.web.widgets.dialogs import define_dialog, get_dialog_state, render_confirm_button
from phaselib.web.widgets.text import (
    render_download_links,
    render_list_row,
    render_notice,
    render_paragraph,
    show_errors_inline,
)

_MAX_EVENTS = 200
_REMOVAL_EFFECT = (
    "They can no longer sign in, and lose what was shared with them. Their cases stay."
)
_ACCESS_CAPTIONS = [
    "Sees their own and shared cases, and references as statistics",
    "Sees every case, and chooses references and models",
    "Also manages people, settings and folders on the server",
]


def render_first_account(view: View) -> None:
    render_paragraph(
        "This library is yours alone: it has no accounts, and opens only with its token.", "lead"
    )
    render_paragraph(
        "To make it a department's, give yourself an administrator's account. Everything in it "
        "stays, and from then on everyone signs in, on this computer too. That cannot be undone."
    )
    with st.form("first", width=420), show_errors_inline():
        name = _render_name_input(view, "Your name")
        password, repeated_password = (
            st.text_input(label, type="password", autocomplete="new-password")
            for label in ("Password", "Password, once more")
        )
        if st.form_submit_button("Make my account", type="primary"):
            if password != repeated_password:
                raise PhaselibError("The two passwords differ.")
            view.accounts.add(name, "administrator", password)
            render_notice("success", "Done. In a moment you are asked to sign in.")


def render_accounts(view: View) -> None:
    if st.button("New account", icon=":material/person_add:", type="primary"):
        _render_new_account(view)
    for account in view.accounts.list_all():
        sessions = (
            format_count(account.session_count, "session")
            if account.session_count
            else "Signed out"
        )
        state = "Has yet to choose a password" if account.temporary else sessions
        with render_list_row(account.name, account.access.capitalize(), state):
            if st.button("Manage", f"manage_{account.id}", icon=":material/manage_accounts:"):
                _render_account_dialog(view, account)


def render_audit_log(view: View) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        text = st.text_input("Search", placeholder="A name, an action or a case")
        render_download_links({"The whole log (CSV)": EVENTS_URL})
    rows = [
        [
            Cell(f"{format_date(at)} {at:%H:%M}"),
            Cell(event.who),
            Cell(event.action),
            Cell(
                event.what,
                event.title and make_case_link(event.case_id or ""),
                remark=event.title or "",
            ),
        ]
        for event in view.audit_log.list_latest(text, _MAX_EVENTS)
        for at in [datetime.datetime.fromtimestamp(event.at)]
    ]
    components.render_blocks(
        [Table(["When", "Who", "Did", "What"], rows, text_column_count=4)], "log"
    )
    if len(rows) == _MAX_EVENTS:
        st.caption(f"These are the latest {_MAX_EVENTS}.")


def render_settings(view: View) -> None:
    hours, hosts = view.accounts.get_settings()
    with st.form("settings", border=False, width=560), show_errors_inline():
        hours = st.number_input("Hours until a session ends", 1, MAX_SESSION_HOURS, hours)
        hosts_text = st.text_area(
            "Hosts on your own network that links may lead to, one a line",
            "\n".join(hosts),
            placeholder="video.hospital.example\n10.1.2.3:8080",
        )
        st.caption("Everyone with an account can fetch recordings from these.")
        if st.form_submit_button("Save", type="primary"):
            view.accounts.save_settings(hours, hosts_text.splitlines())
            render_notice("success", "Saved.")


def _render_name_input(view: View, label: str) -> str:
    account_ids = {account.id for account in view.accounts.list_all()}
    available_names = [
        name
        for key, name in view.roster.get_names(include_outside=False).items()
        if key not in account_ids
    ]
    hint = "Choose from the roster, or type a new name"
    name = st.selectbox(label, available_names, None, placeholder=hint, accept_new_options=True)
    return name or ""


@define_dialog("New account")
def _render_new_account(view: View) -> None:
    state = get_dialog_state()  # a second click reruns the dialog, which must keep the password
    if "handover" not in state:
        with (form := st.empty()).form("account", border=False), show_errors_inline():
            name = _render_name_input(view, "Name")
            access = st.radio(
                "Role", ACCESS_LEVELS, format_func=str.capitalize, captions=_ACCESS_CAPTIONS
            )
            if st.form_submit_button("Add", type="primary"):
                view.accounts.add(
                    name, access, password := generate_temporary_password(), temporary=True
                )
                state["handover"] = name, password
        if "handover" not in state:
            return
        form.empty()
    _render_password(*state["handover"])


@define_dialog("Account")
def _render_account_dialog(view: View, account: Account) -> None:
    render_paragraph(account.name, "lead")
    access = st.radio(
        "Role",
        ACCESS_LEVELS,
        ACCESS_LEVELS.index(account.access),
        str.capitalize,
        captions=_ACCESS_CAPTIONS,
    )
    st.caption("Each of these signs them out everywhere.")
    with show_errors_inline():
        with st.container(horizontal=True):
            is_saved = st.button("Save the role", type="primary", disabled=access == account.access)
            is_viewer = (
                account.id == view.viewer.id
            )  # a reset would sign the viewer out before they could read it
            is_reset = not is_viewer and st.button("Give a new password")
            is_revoked = st.button("Sign them out", disabled=not account.session_count)
            is_removed = render_confirm_button(
                "Remove the account", _REMOVAL_EFFECT, "remove_account"
            )
        state = get_dialog_state()
        if is_reset and "handover" not in state:
            view.accounts.set_password(
                account, password := generate_temporary_password(), temporary=True
            )
            state["handover"] = account.name, password
        if "handover" in state:
            _render_password(*state["handover"])
        if is_saved:
            view.accounts.set_access(account, access)
        if is_revoked:
            view.accounts.revoke(account)
        if is_removed:
            view.accounts.remove(account)
        if is_saved or is_revoked or is_removed:
            st.rerun()


def _render_password(name: str, password: str) -> None:
    render_notice(
        "success",
        f"{name} signs in once with this, and then chooses their own. It is shown only now.",
    )
    st.code(password, None)


VIEWS = {
    "accounts": ("Accounts", render_accounts),
    "log": ("Log", render_audit_log),
    "settings": ("Settings", render_settings),
}
