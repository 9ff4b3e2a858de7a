"""The route through which the player edits a timeline without a page rerun."""

import json
from typing import Any

from anyio.to_thread import run_sync
from starlette.requests import Request

from phaselib.decoding.editing import Edit, EditState
from phaselib.errors import PhaselibError
from phaselib.library import View
from phaselib.library.cases.editor import Editor
from phaselib.serialization import deserialize, serialize
from phaselib.web.routes.handlers import read_limited_body

_MAX_BODY_BYTES = 4 * 2**20


async def handle_edit(view: View, request: Request) -> Any:
    error_message = "This timeline has too many segments to be corrected here."
    body = await read_limited_body(request, _MAX_BODY_BYTES, error_message)
    return await run_sync(_apply_request, view.editor, request.path_params["case_id"], body)


def _apply_request(editor: Editor, case_id: str, body: bytes) -> Any:
    try:
        payload = json.loads(body)
        action, edit_state = payload["action"], deserialize(EditState, payload["work"])
        version = str(payload["version"])
        edit = Edit(**payload["edit"]) if action == "edit" else None
    except (KeyError, TypeError, ValueError) as error:
        raise PhaselibError(f"The request cannot be read: {error}.") from error
    if action == "ask":
        return {"moments_s": editor.rank_review_times(case_id, version, edit_state)}
    if action == "discard":
        return serialize(editor.discard(case_id, version))
    if action == "confirm":
        return serialize(
            editor.confirm(case_id, version, edit_state, bool(payload.get("complete")))
        )
    return serialize(editor.edit(case_id, version, edit_state, edit))
