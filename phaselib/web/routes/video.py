"""The video routes. The server applies all redaction, so hidden content is never sent."""

import json
import re
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from phaselib.errors import PhaselibError
from phaselib.library import Case, View
from phaselib.limits import MAX_DURATION_S
from phaselib.playback.pool import PoolFullError
from phaselib.playback.source import PlaybackSource
from phaselib.playback.transcoder import EncodedSegment
from phaselib.timeline import Span
from phaselib.web.context import get_request_view, get_transcoder_pool
from phaselib.web.routes.handlers import NO_STORE, make_image_response

_BYTE_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))")
_MAX_RATE = 16
_MAX_THUMBNAIL_COUNT = 32
_UNAVAILABLE_MESSAGE = "The video is not available at the moment."


def _serve_original(view: View, case: Case, request: Request) -> Response | None:
    if not (video := view.playback.open_original(case.id, "redacted" in request.query_params)):
        return None
    view.audit_log.record_view(case.id, "played")
    size_bytes = video.size_bytes
    headers = NO_STORE | {
        "Accept-Ranges": "bytes",
        "ETag": f'"{size_bytes}-{video.file_version[1]}-{len(video.samples)}"',
    }
    start, end, status = 0, size_bytes, 200
    is_current = request.headers.get("if-range") in (None, headers["ETag"])
    if is_current and (match := _BYTE_RANGE.fullmatch(request.headers.get("range", ""))):
        first, last, suffix_length = (int(text) if text else None for text in match.groups())
        start = max(size_bytes - (suffix_length or 0), 0) if first is None else first
        end, status = size_bytes if last is None else min(last + 1, size_bytes), 206
        if start >= end:
            return Response(None, 416, {"Content-Range": f"bytes */{size_bytes}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size_bytes}"
    headers["Content-Length"] = str(end - start)
    chunks = () if request.method == "HEAD" else video.read_range(start, end)
    return StreamingResponse(chunks, status, headers, "video/mp4")


def _serve_segment(view: View, case: Case, request: Request) -> Response | None:
    if not (source := view.playback.get_source(case.id, "redacted" in request.query_params)):
        return None
    index = int(_parse_number(request, "index", 0, 0, MAX_DURATION_S))
    rate = _parse_number(request, "rate", 1, 0, _MAX_RATE)
    stream_id = (view.viewer.id, request.query_params.get("stream"))
    segment = get_transcoder_pool().get_segment(source, index, rate, stream_id)
    view.audit_log.record_view(case.id, "played")
    return Response(
        segment.content, 200, NO_STORE | describe_segment(source, segment, rate), "video/mp4"
    )


def describe_segment(
    source: PlaybackSource, segment: EncodedSegment, rate: float
) -> dict[str, str]:
    """Return the header from which a player learns the properties of the stream."""
    description = {
        "version": source.version,
        "duration_s": segment.recording_duration_s,
        "segment_count": segment.segment_count,
        "has_audio": segment.has_audio,
        "min_rate": min(rate, segment.decimation) if segment.decimation > 1 else 0,
    }
    return {"X-Segment": json.dumps(description)}


def _serve_filmstrip(view: View, case: Case, request: Request) -> Response | None:
    if not (source := view.playback.get_filmstrip_source(case.id)):
        return None
    start_s = _parse_number(request, "from", 0, 0, MAX_DURATION_S)
    end_s = _parse_number(request, "to", max(case.length_s, 1), start_s + 0.01, 2 * MAX_DURATION_S)
    count = int(_parse_number(request, "count", 1, 1, _MAX_THUMBNAIL_COUNT))
    jpeg = get_transcoder_pool().get_filmstrip(source, Span(start_s, end_s), count)
    return make_image_response(jpeg)


def _parse_number(
    request: Request, name: str, default: float, minimum: float, maximum: float
) -> float:
    if not minimum <= (value := float(request.query_params.get(name, default))) <= maximum:
        raise ValueError(f"{name} must be between {minimum} and {maximum}, got {value}.")
    return value


def _make_route(name: str, respond: Callable[[View, Case, Request], Response | None]) -> Route:
    def handle_request(request: Request) -> Response:
        view = get_request_view(request)
        case = view.get_case(request.path_params["case_id"])
        try:
            response = case and respond(view, case, request)
        except PoolFullError as error:
            return PlainTextResponse(str(error), 503, {"Retry-After": "1"})
        except PhaselibError as error:  # its message may name the file
            is_hidden = not case or case.needs_redaction or "redacted" in request.query_params
            return PlainTextResponse(_UNAVAILABLE_MESSAGE if is_hidden else str(error), 422)
        except ValueError as error:
            return PlainTextResponse(str(error), 400)
        return response or PlainTextResponse(_UNAVAILABLE_MESSAGE, 404)

    return Route(f"/api/cases/{{case_id}}/{name}", handle_request)


VIDEO_ROUTES = [
    _make_route("video", _serve_original),
    _make_route("segment", _serve_segment),
    _make_route("filmstrip", _serve_filmstrip),
]
