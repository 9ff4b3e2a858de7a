"""Sign-in, sign-out and password change, as HTML forms outside Streamlit."""

from collections.abc import Callable
from html import escape
from urllib.parse import parse_qsl, urlsplit

from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from phaselib.errors import PhaselibError
from phaselib.library.access.sessions import MIN_PASSWORD_LENGTH, LoginRateLimitError
from phaselib.web.context import SESSION_COOKIE, get_sessions
from phaselib.web.routes.auth_middleware import LOGIN_PATH, LOGOUT_PATH, PASSWORD_PATH
from phaselib.web.routes.form_page import render_form_page
from phaselib.web.routes.handlers import read_limited_body
from phaselib.web.widgets.navigation import PAGES

_MAX_FORM_BYTES = 2**15
_Fields = dict[str, tuple[str, str]]
"""Each field's label and `autocomplete` attribute, by name."""


async def _handle_login(request: Request) -> Response:
    def sign_in(form: dict[str, str], address: str) -> str:
        return get_sessions().sign_in(form["name"], form["password"], address)

    fields = {"name": ("Name", "username"), "password": ("Password", "current-password")}
    hint = "Forgotten it? Your administrator can give you a new one."
    return await _handle_form(request, "Sign in", fields, hint, sign_in)


async def _handle_password(request: Request) -> Response:
    def change_password(form: dict[str, str], address: str) -> str:
        if form["new"] != form["again"]:
            raise PhaselibError("The two new passwords differ.")
        viewer = request.scope["viewer"]
        return get_sessions().change_password(viewer, form["password"], form["new"], address)

    fields = {
        "password": ("Present password", "current-password"),
        "new": ("New password", "new-password"),
        "again": ("New password, once more", "new-password"),
    }
    hint = f"At least {MIN_PASSWORD_LENGTH} characters. Four words are easy to remember."
    return await _handle_form(request, "Choose a password", fields, hint, change_password)


def _handle_logout(request: Request) -> Response:
    get_sessions().sign_out(request.cookies.get(SESSION_COOKIE, ""))
    response = RedirectResponse(LOGIN_PATH, 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


async def _handle_form(
    request: Request,
    title: str,
    fields: _Fields,
    hint: str,
    submit: Callable[[dict[str, str], str], str],
) -> Response:
    """Serve a form. Once `submit` returns a session token, set the cookie and redirect."""
    if not await run_sync(get_sessions().is_required):
        return RedirectResponse("/", 303)
    form, error, status = dict.fromkeys(fields, ""), "", 200
    if request.method == "POST":
        try:
            form |= parse_qsl(
                (await read_limited_body(request, _MAX_FORM_BYTES)).decode(errors="replace")
            )
            address = request.client.host if request.client else "unknown"
            return _redirect_signed_in(request, await run_sync(submit, form, address))
        except PhaselibError as refusal:
            error, status = str(refusal), 429 if isinstance(refusal, LoginRateLimitError) else 401
    inputs = (
        f'<label>{label}<input name="{name}" autocomplete="{kind}" required '
        + (f'value="{escape(form[name])}"' if kind == "username" else 'type="password"')
        + f"{' autofocus' * (index == 0)}></label>"
        for index, (name, (label, kind)) in enumerate(fields.items())
    )
    return render_form_page(title, "".join(inputs), hint, error, status)


def _redirect_signed_in(request: Request, token: str) -> Response:
    """Redirect to the `next` parameter if it is a page of the dashboard, or else to `/`."""
    path, _, query = request.query_params.get("next", "").partition("?")
    is_page_path = path.startswith("/") and path[1:] in PAGES
    response = RedirectResponse(path + f"?{query}" * bool(query) if is_page_path else "/", 303)
    secure = "https" in (request.url.scheme, urlsplit(request.headers.get("origin", "")).scheme)
    response.set_cookie(SESSION_COOKIE, token, httponly=True, samesite="lax", secure=secure)
    return response


LOGIN_ROUTES = [
    Route(LOGIN_PATH, _handle_login, methods=["GET", "POST"]),
    Route(PASSWORD_PATH, _handle_password, methods=["GET", "POST"]),
    Route(LOGOUT_PATH, _handle_logout, methods=["POST"]),
]
