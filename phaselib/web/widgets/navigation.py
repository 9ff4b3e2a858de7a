"""The page registry, and the case and time that the URL selects."""

from collections.abc import Callable
from typing import NoReturn
from urllib.parse import parse_qsl, urlsplit

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from phaselib.library import Case, View
from phaselib.library.access.permissions import Access
from phaselib.report.blocks import make_case_link
from phaselib.system.paths import get_bundled_path
from phaselib.web.widgets import demo_launcher
from phaselib.web.widgets.inputs import deduplicate_labels, scale_width
from phaselib.web.widgets.query_params import select_option
from phaselib.web.widgets.text import get_procedure_name, render_notice

# Pages that are tabs of one another, each with its tab's label.
_TAB_SETS = (
    {"home": "Home"},
    {"cases": "All cases", "upload": "Upload", "live": "Live"},
    {"timeline": "Timeline", "durations": "Durations", "compare": "Compare", "gallery": "Gallery"},
    {"trainees": "Progress", "committee": "Committee"},
    {"meetings": "Meetings"},
    {"programme": "Programme", "models": "Models", "surgeons": "Surgeons", "admin": "Admin"},
)
# The main menu's entries, each with its icon and its pages.
MENU = {
    "Home": ("home", [*_TAB_SETS[0]]),
    "Cases": ("video_library", [*_TAB_SETS[1], *_TAB_SETS[2]]),
    "Trainees": ("school", [*_TAB_SETS[3]]),
    "Meetings": ("co_present", [*_TAB_SETS[4]]),
    "Settings": ("settings", [*_TAB_SETS[5]]),
}
PAGES = tuple(name for tabs in _TAB_SETS for name in tabs)
_REQUIRED_ACCESS: dict[str, Access] = {
    "programme": "educator",
    "models": "educator",
    "surgeons": "administrator",
    "admin": "administrator",
}
# These pages show names, paths, judgments or unmasked video, so presentation mode hides them.
_IDENTIFYING_PAGES = ("upload", "live", "committee", "programme", "models", "surgeons", "admin")


class PageEnded(BaseException):
    """Raised by `end_page`. It is a `BaseException` so that `except Exception` ignores it."""


def end_page() -> NoReturn:
    """End the script run. After `st.stop`, a late fragment rerun would blank the page."""
    raise PageEnded


def get_denial_reason(name: str, view: View) -> str | None:
    """Return why page `name` is hidden from `view`. The library enforces access itself."""
    if not view.viewer.has_access(access := _REQUIRED_ACCESS.get(name, "trainee")):
        return f"This page is for {access}s."
    if view.presenting and name in _IDENTIFYING_PAGES:
        return "This page is closed in presentation mode, since it shows names."
    return None


def make_page(name: str) -> st.Page:
    path = get_bundled_path("pages") / f"{name}.py"
    return st.Page(path, title=name.capitalize(), default=name == "home")


def render_menu(view: View, current_page: str) -> None:
    """Render the main menu. `style.css` fixes it to the top, or to the bottom on a phone."""
    with st.container(key="menu", horizontal=True, wrap=False, gap=None, width="content"):
        for label, (icon, names) in MENU.items():
            if open_names := [name for name in names if not get_denial_reason(name, view)]:
                key = f"menu_{label}" + "_current" * (current_page in names)
                container = st.container(key=key, width="content")
                container.page_link(
                    make_page(open_names[0]), label=label, icon=f":material/{icon}:"
                )


def render_page_tabs(view: View, current_page: str, case_id: str | None = None) -> None:
    """Render links to the pages that belong with `current_page`, optionally for `case_id`."""
    tabs = next(tabs for tabs in _TAB_SETS if current_page in tabs)
    tabs = {name: label for name, label in tabs.items() if not get_denial_reason(name, view)}
    query = {"case": case_id} if case_id else None
    with st.container(key="page_tabs", horizontal=True, gap=None, width="content"):
        for name, label in tabs.items() if len(tabs) > 1 else ():
            key = f"tab_{name}" + "_current" * (name == current_page)
            container = st.container(key=key, width="content")
            container.page_link(make_page(name), label=label, query_params=query)


def render_page_title(view: View, current_page: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(current_page.capitalize(), anchor=False)
        render_page_tabs(view, current_page)


def navigate_to(url: str) -> None:
    parts = urlsplit(url)
    if (name := parts.path.lstrip("/") or "home") in PAGES and (run := get_script_run_ctx()):
        # In Streamlit 1.69, `switch_page` keeps a pending rerun of this page's fragments, which
        # blanks the next page. `fragment_storage` is private, so requirements.txt caps the version.
        run.fragment_storage.clear()
        st.switch_page(make_page(name), query_params=dict(parse_qsl(parts.query)))  # noqa: TID251


def open_case(case_id: str, at_s: float | None = None) -> None:
    navigate_to(make_case_link(case_id, at_s))


def get_requested_time_s() -> float:
    text = st.query_params.get("t", "")
    return float(text) if len(text) < 30 and text.replace(".", "", 1).isdecimal() else 0


def render_empty_library(view: View) -> NoReturn:
    """Render the instructions for an empty library, and end the page."""
    render_notice("info", "There are no cases yet. Add a recording, and its timeline appears here.")
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Add a recording", icon=":material/upload:", type="primary"):
            navigate_to("/upload")
        if not view.signed_in:  # the demo server listens on loopback only
            demo_launcher.render_demo_button()
    end_page()


def get_default_case(view: View) -> Case | None:
    """Return the last viewed case, or else the newest."""
    return view.get_case(st.session_state.get("last_case", "")) or next(
        iter(view.list_cases(limit=1)), None
    )


def get_requested_case(view: View) -> Case:
    if not (case_id := st.query_params.get("case")):
        if not (default_case := get_default_case(view)):
            render_empty_library(view)
        case_id = st.query_params["case"] = default_case.id
    if (case := view.get_case(case_id)) is None and (
        joined := view.parts.find_joined(case_id, get_requested_time_s())
    ):
        case, time_s = joined
        st.query_params.from_dict({**st.query_params, "case": case.id, "t": f"{time_s:.2f}"})
    if case is None:
        render_notice("info", "This case is not in the library. It may have been deleted.")
        st.page_link(make_page("cases"), label="Back to all cases")
        end_page()
    st.session_state.last_case = case.id
    view.audit_log.record_view(case.id)
    return case


def select_procedure(view: View, on_change: Callable[[str], None] | None = None) -> str:
    """Render the procedure selector, which defaults to the procedure of the current case."""
    current_case = view.get_case(st.query_params.get("case", "")) or get_default_case(view)
    default_id = (
        current_case.procedure if current_case and current_case.procedure else "cholecystectomy"
    )
    names = {
        procedure_id: get_procedure_name(view, procedure_id)
        for procedure_id in sorted(view.procedures.list_ids(), key=lambda name: name != default_id)
    }
    procedure = select_option(
        "Procedure", "procedure", names, 270, ("case", "person", "against", "step"), on_change
    )
    st.session_state.address_defaults = {"procedure": procedure}  # a reload loses the last case
    return procedure


def render_case_switcher(view: View, case: Case) -> None:
    labels = deduplicate_labels(dict(reversed(view.list_titles().items())))
    selected_id = st.selectbox(
        "Go to another case",
        list(reversed(labels)),
        index=None,
        format_func=labels.__getitem__,
        placeholder="Go to another case",
        label_visibility="collapsed",
        key=f"switch_from_{case.id}",
        width=scale_width(190),
    )
    if selected_id and selected_id != case.id:
        st.query_params.from_dict({"case": selected_id})
        st.rerun()
