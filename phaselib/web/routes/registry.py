"""The route table, and the image routes. Streamlit's media routes check no viewer."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from phaselib.library import View
from phaselib.web.context import get_request_view
from phaselib.web.routes.downloads import DOWNLOAD_ROUTES
from phaselib.web.routes.edits import handle_edit
from phaselib.web.routes.feedback import FEEDBACK_ROUTES
from phaselib.web.routes.handlers import make_image_response, make_json_endpoint
from phaselib.web.routes.live import LIVE_ROUTES
from phaselib.web.routes.login import LOGIN_ROUTES
from phaselib.web.routes.uploads import UPLOAD_ROUTES
from phaselib.web.routes.video import VIDEO_ROUTES
from phaselib.web.urls import SESSION_URL


def _serve_gradcam_image(request: Request) -> Response:
    view, parameters = get_request_view(request), request.path_params
    case = view.get_case(parameters["case_id"])
    return make_image_response(
        view.galleries.get_image(case, min(parameters["number"], 2**63 - 1)) if case else None
    )


def _serve_thumbnail(request: Request) -> Response:
    view = get_request_view(request)
    case = view.get_case(request.path_params["case_id"])
    return make_image_response(view.stills.get_thumbnail(case) if case else None)


async def _describe_session(view: View, request: Request) -> dict[str, int]:
    """Return the session state, which pages poll to follow changes made in another tab."""
    return {"person": view.viewer.id, "presenting": view.presenting}


def _redirect_to_root(request: Request) -> Response:
    """Redirect to `/`: Streamlit shows a not-found dialog at its default page's own path."""
    return RedirectResponse("/")


ROUTES = [
    Route("/home", _redirect_to_root),
    Route(SESSION_URL, make_json_endpoint(_describe_session)),
    Route("/api/cases/{case_id}/thumbnail", _serve_thumbnail),
    Route("/api/cases/{case_id}/exhibits/{number:int}", _serve_gradcam_image),
    Route("/api/cases/{case_id}/work", make_json_endpoint(handle_edit), methods=["POST"]),
    *VIDEO_ROUTES,
    *FEEDBACK_ROUTES,
    *LOGIN_ROUTES,
    *UPLOAD_ROUTES,
    *LIVE_ROUTES,
    *DOWNLOAD_ROUTES,
]
