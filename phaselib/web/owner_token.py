"""The access token of a library without accounts. This module does not import Streamlit."""

import hashlib
import os
import secrets
import sys
import webbrowser
from contextlib import suppress
from functools import cache
from html import escape
from pathlib import Path
from threading import Thread
from urllib.parse import urlencode

from phaselib.errors import PhaselibError
from phaselib.system.files import write_atomically

TOKEN_VARIABLE = "PHASELIB_TOKEN"
TOKEN_PARAMETER = "token"
_MIN_LENGTH = 16


@cache
def get_token(library_root: Path) -> str:
    """Return `PHASELIB_TOKEN`, or else a token that is stored in the library across restarts."""
    if token := os.environ.get(TOKEN_VARIABLE):
        if len(token) < _MIN_LENGTH:
            raise PhaselibError(
                f"{TOKEN_VARIABLE} needs {_MIN_LENGTH} characters, not {len(token)}."
            )
        return token
    path = library_root / "token"
    with suppress(OSError, ValueError):
        if len(token := path.read_text("ascii").strip()) >= _MIN_LENGTH:
            return token
    token = secrets.token_hex(24)
    with suppress(OSError):  # on a full or read-only disk it lasts until the server stops
        _write_private_file(path, token)
    return token


def get_cookie_name(token: str) -> str:
    """Return a cookie name specific to `token`, since all ports of a host share cookies."""
    return f"phaselib_owner_{hashlib.sha256(token.encode()).hexdigest()[:8]}"


def add_token(origin: str, token: str) -> str:
    return f"{origin}/?{urlencode({TOKEN_PARAMETER: token})}"


def open_browser(url: str, library_root: Path) -> None:
    """Open `url` through a private file, since other users can read a browser's command line."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        return
    path, target = library_root / "open.html", escape(url)
    with suppress(OSError):
        redirect = f'<meta http-equiv="refresh" content="0;url={target}">'
        _write_private_file(path, f'<!doctype html>{redirect}<a href="{target}">Open phaselib</a>')
        Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()


def _write_private_file(path: Path, text: str) -> None:
    with write_atomically(path) as partial:
        partial.touch(0o600)
        partial.write_text(text, "utf-8")
