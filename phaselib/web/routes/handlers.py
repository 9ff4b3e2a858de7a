"""Helpers for route handlers."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from phaselib.errors import PhaselibError, get_user_message
from phaselib.library import View
from phaselib.library.access.permissions import PermissionDeniedError
from phaselib.web.context import get_request_view

# Keeps patient images out of the browser's disk cache.
NO_STORE = {"Cache-Control": "no-store"}
Endpoint = Callable[[Request], Awaitable[Response]]


def make_json_endpoint(handler: Callable[[View, Request], Awaitable[Any]]) -> Endpoint:
    """Return an endpoint that sends the result of `handler`, or its error, as JSON."""

    async def handle_request(request: Request) -> Response:
        try:
            return JSONResponse(await handler(get_request_view(request), request), headers=NO_STORE)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            if not (error_message := get_user_message(error)):
                raise
            return JSONResponse(
                {"error": error_message}, 403 if isinstance(error, PermissionDeniedError) else 400
            )

    return handle_request


def make_image_response(jpeg: bytes | None) -> Response:
    return Response(jpeg, 200, NO_STORE, "image/jpeg") if jpeg else Response(status_code=404)


async def read_limited_body(
    request: Request, limit_bytes: int, error_message: str = "That is too large."
) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit_bytes:
            raise PhaselibError(error_message)
    return bytes(body)


def parse_query_parameter(request: Request, name: str, parse: Callable[[str], Any]) -> Any:
    """Return `parse` of the query parameter `name`, or None if it is absent or empty."""
    with suppress(ValueError):
        return parse(text) if (text := request.query_params.get(name)) else None
    raise PhaselibError(f"The request's {name} cannot be read.")
