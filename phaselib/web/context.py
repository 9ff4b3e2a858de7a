"""Access to the library and the viewer for pages and routes."""

from functools import cache

import streamlit as st
from starlette.requests import HTTPConnection

from phaselib.library import Library, View
from phaselib.library.access.permissions import PermissionDeniedError
from phaselib.library.access.sessions import Sessions
from phaselib.playback.pool import TranscoderPool
from phaselib.system.paths import resolve_library_directory

SESSION_COOKIE = "phaselib_session"


@cache
def get_library() -> Library:
    return Library(resolve_library_directory())


@cache
def get_transcoder_pool() -> TranscoderPool:
    return TranscoderPool()


def get_sessions() -> Sessions:
    return Sessions(get_library())


def get_current_view() -> View:
    """Return the view for a page. The session is looked up again on every script run."""
    session = get_sessions().find(st.context.cookies.get(SESSION_COOKIE))
    if session is None or session.temporary:
        raise PermissionDeniedError("You have been signed out. Reload the page.")
    return View(get_library(), session.viewer)


def get_request_view(request: HTTPConnection) -> View:
    """Return the view for a route, for the viewer that `AuthMiddleware` has authenticated."""
    return View(get_library(), request.scope["viewer"])
