"""The dashboard application: pages, routes, authentication and the job supervisor."""

import os
import tomllib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.middleware import Middleware

from phaselib.errors import DISK_FULL_MESSAGE, get_user_message
from phaselib.jobs.supervisor import Supervisor
from phaselib.system.paths import get_bundled_path
from phaselib.web import components
from phaselib.web.context import get_current_view, get_library, get_sessions, get_transcoder_pool
from phaselib.web.owner_token import add_token, get_token, open_browser
from phaselib.web.routes.auth_middleware import AuthMiddleware
from phaselib.web.routes.registry import ROUTES
from phaselib.web.server_config import LOOPBACK_HOSTS, ServerConfig, check_accounts
from phaselib.web.warmup import warm_up
from phaselib.web.widgets import presentation_toggle
from phaselib.web.widgets.dialogs import reset_dialog_state
from phaselib.web.widgets.navigation import (
    PAGES,
    PageEnded,
    get_denial_reason,
    make_page,
    render_menu,
)
from phaselib.web.widgets.text import render_notice


def build_app_arguments(opens_browser: bool = False) -> dict[str, Any]:
    # The entry point is a callable, since a direct visit to a page would skip a script.
    return {
        "script_path": _main,
        "routes": ROUTES,
        "middleware": [Middleware(AuthMiddleware)],
        "lifespan": partial(_run_supervisor, opens_browser),
        "on_script_error": _show_error,
    }


def serve(library_directory: Path, server_config: ServerConfig) -> None:
    """Serve the library in `library_directory`, and block until stopped."""
    # Streamlit runs pages as scripts without arguments, as it does under `streamlit run app.py`.
    os.environ["PHASELIB_LIBRARY"] = str(library_directory)
    get_token(get_library().root)  # report a library or token error before the server starts
    config_text = (get_bundled_path(".streamlit") / "config.toml").read_text("utf-8")
    config = dict(_flatten_table(tomllib.loads(config_text)))
    if server_config.proxy:
        os.environ["FORWARDED_ALLOW_IPS"] = server_config.proxy
    is_headless = os.environ.get("STREAMLIT_SERVER_HEADLESS", "").lower() in ("true", "1")
    opens_browser = server_config.host in LOOPBACK_HOSTS and not is_headless
    st.App(**build_app_arguments(opens_browser)).run(
        config=config | server_config.to_streamlit_config()
    )


def _flatten_table(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten_table(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _main() -> None:
    reset_dialog_state()
    st.session_state.address_defaults = None
    st.set_page_config(page_icon=str(get_bundled_path("pages") / "icon.svg"), layout="wide")
    st.html(get_bundled_path("pages") / "style.css")
    st.logo(str(get_bundled_path("pages") / "logo.svg"))
    view = get_current_view()
    page = st.navigation([*map(make_page, PAGES)], position="hidden")
    page_name = page.url_path or "home"
    render_menu(view, page_name)
    with st.container(key="corner", horizontal=True, width="content", vertical_alignment="center"):
        presentation_toggle.render_presentation_toggle(view)
        components.render_account(view)
    if view.is_sample:
        st.html('<div class="sample">Sample department: every case is simulated</div>')
    if view.is_disk_full():
        render_notice("error", DISK_FULL_MESSAGE)
    if denial_reason := get_denial_reason(page_name, view):
        render_notice("info", denial_reason)
    else:
        with suppress(PageEnded):
            page.run()
        if defaults := st.session_state.address_defaults:
            components.add_query_defaults(f"/{page.url_path}", defaults)


@asynccontextmanager
async def _run_supervisor(opens_browser: bool, _: object) -> AsyncIterator[None]:
    check_accounts(
        st.get_option("server.address"), get_sessions().is_required()
    )  # flags can set it
    _print_address(opens_browser)
    warm_up()
    with Supervisor(get_library()), closing(get_transcoder_pool()):
        yield


def _print_address(opens_browser: bool) -> None:
    root, host = get_library().root, st.get_option("browser.serverAddress")
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{st.get_option('server.port')}"
    if not get_sessions().is_required():
        url = add_token(url, get_token(root))
    print(f"phaselib is at {url}\nPress Ctrl+C to stop it.", flush=True)
    if opens_browser:
        open_browser(url, root)


def _show_error(error: Exception) -> bool:
    fallback_message = (
        "Something went wrong. Reload the page. The details are in the server's window."
    )
    render_notice("error", get_user_message(error) or fallback_message)
    return True
