"""Authentication of every HTTP request and websocket, by owner token or session cookie."""

import ipaddress
import re
from html import escape
from secrets import compare_digest
from urllib.parse import urlencode

from anyio.to_thread import run_sync
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from phaselib.errors import get_user_message
from phaselib.library.access.permissions import OWNER
from phaselib.library.access.sessions import Session
from phaselib.web import context
from phaselib.web.context import SESSION_COOKIE, get_sessions
from phaselib.web.owner_token import TOKEN_PARAMETER, get_cookie_name, get_token
from phaselib.web.routes.form_page import render_form_page
from phaselib.web.routes.handlers import NO_STORE

LOGIN_PATH, PASSWORD_PATH, LOGOUT_PATH = "/login", "/password", "/logout"
_PUBLIC_PATHS = (LOGIN_PATH, LOGOUT_PATH, "/_stcore/health")
_LOCAL_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_STREAMLIT_STATIC_PATH = re.compile(r"/static(/[\w-][\w.-]*)+")
_DATA_PREFIXES = ("/api/", "/_stcore/", "/media/")
_COOKIE_MAX_AGE_S = 365 * 24 * 3600
_TOKEN_HINT = (
    "Other people who use this computer must not see your cases. Open the address that phaselib "
    "printed when it started, or paste the token at the end of that address here."
)
_POLICY_VIOLATION = 1008
_HEADERS = {
    # Injected markup can load nothing from another host, and no site can frame a page.
    "Content-Security-Policy": (
        "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'; "
        "form-action 'self'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AuthMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._has_accounts = False
        """Cached once true, since accounts cannot be turned off again."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_started = False

        async def send_hardened(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                (headers := MutableHeaders(scope=message)).update(_HEADERS)
                if headers.get("content-type", "").startswith("text/html"):
                    headers.update(NO_STORE)  # otherwise Back shows a page after sign-out
            await send(message)

        try:
            await self._dispatch(scope, receive, send_hardened)
        except Exception as error:
            if scope["type"] != "http" or has_started or not (cause := get_user_message(error)):
                raise
            await PlainTextResponse(cause, 503)(scope, receive, send_hardened)

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif rejection := await self._build_rejection(connection := HTTPConnection(scope)):
            response = (
                WebSocketClose(_POLICY_VIOLATION) if scope["type"] == "websocket" else rejection
            )
            await response(scope, receive, send)
        elif scope["type"] == "websocket":
            await self._app(scope, _wrap_receive(connection, receive, send), send)
        else:
            await self._app(scope, receive, send)

    async def _build_rejection(self, connection: HTTPConnection) -> Response | None:
        path = connection.scope["path"]
        if not self._has_accounts and _check_local(connection):
            self._has_accounts = await run_sync(get_sessions().is_required)
        if reason := (_check_encrypted if self._has_accounts else _check_local)(
            connection
        ) or _check_origin(connection):
            return PlainTextResponse(reason, 403)
        if path in _PUBLIC_PATHS or _STREAMLIT_STATIC_PATH.fullmatch(path):
            return None
        session = await _find_session(connection)
        if session and session.viewer.id == OWNER.id and (response := _check_token(connection)):
            return response
        if session and (path == PASSWORD_PATH or not session.temporary):
            connection.scope["viewer"] = session.viewer
            return None
        if path.startswith(_DATA_PREFIXES):
            return _reject_data_request("You have been signed out. Reload the page.")
        requested_path = path + f"?{connection.url.query}" * bool(connection.url.query)
        query = f"?{urlencode({'next': requested_path})}" * (requested_path != "/")
        return RedirectResponse((PASSWORD_PATH if session else LOGIN_PATH) + query, 303)


def _check_token(connection: HTTPConnection) -> Response | None:
    """Return None if the token cookie is valid, or else the response to send.

    A valid token in the query is exchanged for the cookie through a redirect.
    """
    token = get_token(context.get_library().root)
    cookie_name, query_token = get_cookie_name(token), connection.query_params.get(TOKEN_PARAMETER)
    is_valid = any(
        compare_digest(text.strip().encode(), token.encode())
        for text in (query_token or "", connection.cookies.get(cookie_name, ""))
    )
    if connection.scope["path"].startswith(_DATA_PREFIXES):
        return (
            None
            if is_valid
            else _reject_data_request("Open phaselib by the address with its token.")
        )
    if not is_valid:
        inputs = "".join(
            f'<input type="hidden" name="{escape(name)}" value="{escape(value)}">'
            for name, value in connection.query_params.multi_items()
            if name != TOKEN_PARAMETER
        )
        inputs += f'<label>Token<input name="{TOKEN_PARAMETER}" type="password" autofocus></label>'
        error = "" if query_token is None else "That is not this library's token."
        return render_form_page("Open phaselib", inputs, _TOKEN_HINT, error, 401, "get")
    if query_token is None:
        return None
    query = connection.url.remove_query_params(TOKEN_PARAMETER).query
    response = RedirectResponse(
        f"/{connection.url.path.lstrip('/\\')}{'?' * bool(query)}{query}", 303
    )
    response.set_cookie(cookie_name, token, _COOKIE_MAX_AGE_S, httponly=True, samesite="lax")
    return response


def _reject_data_request(cause: str) -> Response:
    return JSONResponse({"error": cause, "signed_out": True}, 401)


async def _find_session(connection: HTTPConnection) -> Session | None:
    return await run_sync(get_sessions().find, connection.cookies.get(SESSION_COOKIE))


def _wrap_receive(connection: HTTPConnection, receive: Receive, send: Send) -> Receive:
    """Return a `receive` that closes the websocket once its session has ended."""

    async def receive_checked() -> Message:
        message = await receive()
        if message["type"] == "websocket.receive" and not await _find_session(connection):
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
            return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}
        return message

    return receive_checked


def _check_local(connection: HTTPConnection) -> str | None:
    # Streamlit's flags can bind the socket to every interface before this code runs.
    is_proxied = any(
        name.startswith(("forwarded", "x-forwarded", "x-real-ip")) for name in connection.headers
    )
    if is_proxied or not _is_loopback(connection):
        return "phaselib has no accounts, so it answers only the computer that it runs on."
    if not _LOCAL_HOST.fullmatch(connection.headers.get("host", "")):
        return "Open phaselib as localhost or 127.0.0.1."
    return None


def _check_encrypted(connection: HTTPConnection) -> str | None:
    if connection.scope.get("scheme") in ("https", "wss") or _is_loopback(connection):
        return None
    return "phaselib answers other computers only over HTTPS. A proxy must send X-Forwarded-Proto."


def _check_origin(connection: HTTPConnection) -> str | None:
    headers, host = connection.headers, connection.headers.get("host", "")
    is_cross_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if headers.get("origin") not in (None, f"http://{host}", f"https://{host}") or (
        is_cross_site and connection.scope["path"].startswith("/api/")
    ):
        return "phaselib does not answer other websites."
    return None


def _is_loopback(connection: HTTPConnection) -> bool:
    try:
        peer = connection.client.host if connection.client else ""
        return ipaddress.ip_address(peer.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
