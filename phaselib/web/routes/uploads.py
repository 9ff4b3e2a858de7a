"""Resumable uploads that stream to disk. Streamlit's uploader would buffer them in memory."""

import datetime
from contextlib import ExitStack
from typing import Any

from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.routing import Route

from phaselib.errors import PhaselibError
from phaselib.formatting import get_recording_sort_key
from phaselib.library import CaseDetails, View
from phaselib.library.ingest.uploads import Upload
from phaselib.web.routes.handlers import (
    make_json_endpoint,
    parse_query_parameter,
    read_limited_body,
)
from phaselib.web.urls import FILE_ORDER_URL, UPLOAD_URL


def parse_details(request: Request) -> CaseDetails:
    return CaseDetails(
        parse_query_parameter(request, "procedure", str),
        parse_query_parameter(request, "surgeon", int),
        parse_query_parameter(request, "date", datetime.date.fromisoformat),
        parse_query_parameter(request, "case", str),
    )


async def _write_body(view: View, upload: Upload, request: Request) -> int:
    """Write the body at the query's `offset`, and return the end offset once it is on disk."""
    with ExitStack() as stack:
        file_context = view.uploads.open_for_writing(
            upload, parse_query_parameter(request, "offset", int) or 0
        )
        file = await run_sync(stack.enter_context, file_context)
        async for chunk in request.stream():
            if file.tell() + len(chunk) > (upload.size_bytes or 0):
                raise PhaselibError(f"{upload.name} is larger than it was said to be.")
            await run_sync(file.write, chunk)
        end = file.tell()
        await run_sync(stack.close)
    return end


async def _handle_upload(view: View, request: Request) -> dict[str, Any]:
    """Receive a recording or a microphone file. With a `key`, it may arrive in several PUTs.

    GET checks that `size` fits and returns the received offset. DELETE discards the upload.
    """
    name, key = (
        parse_query_parameter(request, "name", str) or "recording",
        parse_query_parameter(request, "key", str),
    )
    size_bytes = parse_query_parameter(request, "size", int) or int(
        request.headers.get("content-length", 0)
    )
    details, case_id = parse_details(request), request.path_params.get("case_id")
    await run_sync(view.recording_importer.authorize_details, details)
    await run_sync(view.check_editable, *filter(None, [case_id, details.case_id]))
    if request.method != "PUT":
        existing_upload = await run_sync(view.uploads.find_resumable, key, size_bytes)
        if existing_upload and request.method == "DELETE":
            await run_sync(view.uploads.discard, existing_upload)
        offset = existing_upload.received_bytes if existing_upload else 0
        await run_sync(view.uploads.check_free_space, name, size_bytes, offset)
        return {"offset": offset}
    upload = await run_sync(view.uploads.begin, name, size_bytes, key)
    try:
        if (end := await _write_body(view, upload, request)) < size_bytes:
            if key:
                return {"offset": end}
            raise PhaselibError(f"Only a part of {name} has arrived.")
    except Exception:
        if not key:
            await run_sync(view.uploads.discard, upload)
        raise
    return await run_sync(
        _finish_upload, view, upload, details, case_id, parse_query_parameter(request, "after", str)
    )


def _finish_upload(
    view: View,
    upload: Upload,
    details: CaseDetails,
    case_id: str | None,
    previous_case_id: str | None,
) -> dict[str, Any]:
    if case_id:
        try:
            view.transcripts.attach(case_id, upload.path, upload.name)
        finally:
            view.uploads.discard(upload)
        return {"case": case_id, "new": True}
    result = view.uploads.finish(upload, details)
    if previous_case_id and not result.is_new and result.case_id != previous_case_id:
        raise PhaselibError(
            f"{upload.name} is already in the library as another case, so it was not joined. "
            "To join those cases, select them on Cases."
        )
    joined_case_id = (
        view.parts.join([previous_case_id, result.case_id]) if previous_case_id else result.case_id
    )
    return {"case": joined_case_id, "new": result.is_new}


async def _sort_file_names(view: View, request: Request) -> list[int]:
    """Return the indices of the body's file names, a line each, in the order of their recording."""
    names = (await read_limited_body(request, 2**20)).decode(errors="replace").split("\n")
    return sorted(range(len(names)), key=lambda index: get_recording_sort_key(names[index]))


UPLOAD_ROUTES = [
    Route(FILE_ORDER_URL, make_json_endpoint(_sort_file_names), methods=["POST"]),
    *(
        Route(path, make_json_endpoint(_handle_upload), methods=["GET", "PUT", "DELETE"])
        for path in (UPLOAD_URL, "/api/cases/{case_id}/microphone")
    ),
]
