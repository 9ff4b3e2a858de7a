"""The routes of a live recording: video chunks to store, and single frames to classify."""

from math import isfinite
from threading import Lock
from typing import Any

from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.routing import Route

from phaselib.errors import PhaselibError
from phaselib.library import CaseDetails, View
from phaselib.library.department import Department
from phaselib.library.ingest.uploads import Upload
from phaselib.limits import MAX_DURATION_S
from phaselib.live.client import LiveWorkerClient, find_live_model
from phaselib.web.context import SESSION_COOKIE, get_library, get_sessions
from phaselib.web.routes.handlers import (
    make_json_endpoint,
    parse_query_parameter,
    read_limited_body,
)
from phaselib.web.routes.uploads import parse_details
from phaselib.web.urls import LIVE_URL

MAX_LIVE_WORKERS = 4
"""Each worker takes about 1 GB. Further recordings are stored without live labels."""
_MAX_FRAME_BYTES = 2**21
_MAX_CHUNK_BYTES = 2**27
_SESSION_EXTENSION_S = 1200
_workers: dict[str, tuple[CaseDetails, LiveWorkerClient]] = {}
_workers_lock = Lock()


async def _begin_recording(view: View, request: Request) -> dict[str, Any]:
    suffix = ".webm" if parse_query_parameter(request, "kind", str) == "webm" else ".mp4"
    upload = await run_sync(view.uploads.begin_live, parse_details(request), suffix)
    return {"id": upload.id, "url": f"{LIVE_URL}/{upload.id}"}


async def _receive_chunk(view: View, request: Request) -> dict[str, Any]:
    chunk, offset = (
        await read_limited_body(request, _MAX_CHUNK_BYTES),
        parse_query_parameter(request, "offset", int) or 0,
    )
    upload = await run_sync(_find_upload, view, request)
    if not (
        upload := upload or await run_sync(view.uploads.resume_live, request.path_params["id"])
    ):
        return {"ended": True}
    if (end := await run_sync(view.uploads.append, upload, offset, chunk)) is None:
        raise PhaselibError("The recording so far is being saved.")
    await run_sync(
        get_sessions().extend, request.cookies.get(SESSION_COOKIE, ""), _SESSION_EXTENSION_S
    )
    return {"offset": end}


async def _receive_frame(view: View, request: Request) -> dict[str, Any]:
    time_s = parse_query_parameter(request, "t", float) or 0
    if not (isfinite(time_s) and 0 <= time_s <= MAX_DURATION_S):
        raise PhaselibError("A recording can last at most 24 hours.")
    jpeg = await read_limited_body(request, _MAX_FRAME_BYTES)
    worker = await run_sync(_get_worker_client, view, request)
    return await run_sync(worker.label, time_s, jpeg) or {"busy": True}


async def _end_recording(view: View, request: Request) -> dict[str, Any]:
    def end() -> dict[str, Any]:
        upload = _find_upload(view, request)
        view.uploads.close_live(request.path_params["id"])
        if upload and (entry := _workers.pop(upload.id, None)):
            entry[1].close()
        case = view.get_case(request.path_params["id"])
        return {"case": case and case.id}

    return await run_sync(end)


def _find_upload(view: View, request: Request) -> Upload | None:
    upload = view.uploads.get(request.path_params["id"])
    return upload if upload and upload.size_bytes is None else None


def _get_worker_client(view: View, request: Request) -> LiveWorkerClient:
    """Return the upload's worker, starting one if there is none, as after a restart."""
    if not (upload := _find_upload(view, request)):
        raise PhaselibError("This recording has ended.")
    with _workers_lock:
        for key in [key for key, (_, worker) in _workers.items() if not worker.alive]:
            del _workers[key]
        if upload.id in _workers and _workers[upload.id][0] != upload.details:
            _workers.pop(upload.id)[1].close()
        if upload.id not in _workers:
            procedure = upload.details.procedure
            if not (procedure and (model := find_live_model(view.registry, procedure))):
                raise PhaselibError("There is no model that can follow this procedure live.")
            if len(_workers) >= MAX_LIVE_WORKERS:
                raise PhaselibError(f"{MAX_LIVE_WORKERS} other operations are being followed.")
            _, reference = Department(view, procedure).get_default_reference(
                upload.details.surgeon_id
            )
            _workers[upload.id] = (
                upload.details,
                LiveWorkerClient(get_library().root, model.directory, reference),
            )
        return _workers[upload.id][1]


LIVE_ROUTES = [
    Route(LIVE_URL, make_json_endpoint(_begin_recording), methods=["POST"]),
    Route(LIVE_URL + "/{id}", make_json_endpoint(_receive_chunk), methods=["PUT"]),
    Route(LIVE_URL + "/{id}/picture", make_json_endpoint(_receive_frame), methods=["POST"]),
    Route(LIVE_URL + "/{id}/end", make_json_endpoint(_end_recording), methods=["POST"]),
]
