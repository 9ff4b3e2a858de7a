"""The routes through which the player comments and rates without a page rerun."""

from typing import Annotated, Any, Union

import msgspec
from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from phaselib.errors import PhaselibError
from phaselib.formats.times import parse_seconds
from phaselib.library import Case, View
from phaselib.library.access.permissions import PermissionDeniedError
from phaselib.library.assessment.ratings import RaterRole
from phaselib.web.components.feedback import serialize_feedback
from phaselib.web.context import get_request_view
from phaselib.web.routes.handlers import make_image_response, make_json_endpoint, read_limited_body

_MAX_BODY_BYTES = 2**18
_Id = Annotated[int, msgspec.Meta(gt=0, lt=2**62)]
_Seconds = Annotated[float, msgspec.Meta(ge=0)]


class _Change(msgspec.Struct, tag_field="action", tag=str.lower):
    """A request body. Its `action` is the subclass's name in lower case."""


class SaveComment(_Change):
    time: str
    text: str
    id: _Id | None = None


class DeleteComment(_Change):
    id: _Id


class RequestReview(_Change):
    time: str
    text: str
    reviewer_id: _Id


class Reply(_Change):
    id: _Id
    text: str


class SetAnswered(_Change):
    id: _Id
    is_answered: bool


class MarkRead(_Change):
    ids: list[_Id]


class SetScore(_Change):
    role: RaterRole
    rubric_id: str
    item_id: str
    score: int | None


class RemoveRating(_Change):
    role: RaterRole
    rater_id: _Id
    rubric_id: str


class AddStill(_Change):
    rubric_id: str
    at_s: _Seconds


class RemoveStill(_Change):
    id: _Id


class AddComplication(_Change):
    name: str
    at_s: _Seconds | None


class RemoveComplication(_Change):
    name: str
    at_s: _Seconds | None


class RecordNoComplication(_Change):
    is_uneventful: bool


FEEDBACK_CHANGES = (
    *(SaveComment, DeleteComment, RequestReview, Reply, SetAnswered, MarkRead),
    *(SetScore, RemoveRating, AddStill, RemoveStill),
    *(AddComplication, RemoveComplication, RecordNoComplication),
)
_DECODER = msgspec.json.Decoder(Union[FEEDBACK_CHANGES])  # noqa: UP007


async def _handle_change(view: View, request: Request) -> dict[str, Any]:
    body = await read_limited_body(request, _MAX_BODY_BYTES)
    return await run_sync(_apply_request, view, request.path_params["case_id"], body)


def _apply_request(view: View, case_id: str, body: bytes) -> dict[str, Any]:
    if not (case := view.get_case(case_id)):
        raise PermissionDeniedError("This case is not in the library.")
    try:
        change = _DECODER.decode(body)
    except msgspec.DecodeError as error:
        raise PhaselibError(f"The request cannot be read: {error}.") from error
    _apply_change(view, case, change)
    # A change, such as deleting a request, can end the viewer's access.
    current_case = view.get_case(case_id)
    return {"feedback": current_case and serialize_feedback(view, current_case)}


def _apply_change(view: View, case: Case, change: _Change) -> None:
    match change:
        case SaveComment(time, text, comment_id):
            view.comments.save_comment(case, parse_seconds(time), text, comment_id)
        case DeleteComment(comment_id):
            view.comments.delete_comment(case, comment_id)
        case RequestReview(time, text, reviewer_id):
            view.comments.request_review(case, parse_seconds(time), text, reviewer_id)
        case Reply(comment_id, text):
            view.comments.reply(case, comment_id, text)
        case SetAnswered(comment_id, is_answered):
            view.comments.set_answered(case, comment_id, is_answered)
        case MarkRead(comment_ids):
            view.comments.mark_read(case, comment_ids)
        case SetScore(role, rubric_id, item_id, score):
            view.ratings.set_score(case, role, rubric_id, item_id, score)
        case RemoveRating(role, rater_id, rubric_id):
            view.ratings.remove(case, role, rater_id, rubric_id)
        case AddStill(rubric_id, at_s):
            view.rubric_stills.add(case, rubric_id, at_s)
        case RemoveStill(still_id):
            view.rubric_stills.remove(case, still_id)
        case AddComplication(name, at_s):
            view.complications.add(case, name, at_s)
        case RemoveComplication(name, at_s):
            view.complications.remove(case, name, at_s)
        case RecordNoComplication(is_uneventful):
            view.complications.record_none(case, is_uneventful)


def _serve_rubric_still(request: Request) -> Response:
    view, parameters = get_request_view(request), request.path_params
    case, still_id = view.get_case(parameters["case_id"]), min(parameters["number"], 2**63 - 1)
    return make_image_response(view.rubric_stills.get_image(case, still_id) if case else None)


FEEDBACK_ROUTES = [
    Route("/api/cases/{case_id}/feedback", make_json_endpoint(_handle_change), methods=["POST"]),
    Route("/api/cases/{case_id}/rubric-stills/{number:int}", _serve_rubric_still),
]
