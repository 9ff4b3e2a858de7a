"""The routes that serve files as attachments."""

import datetime
from collections.abc import Callable
from contextlib import ExitStack
from urllib.parse import quote

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from phaselib.errors import PhaselibError
from phaselib.formats.export import FORMATS, format_vtt
from phaselib.formats.sheet_writer import CSV_TYPE, XLSX_TYPE, encode_csv, encode_xlsx
from phaselib.library import Case, View
from phaselib.library.access.permissions import PermissionDeniedError
from phaselib.library.assessment.committee import Committee
from phaselib.library.department import Department
from phaselib.report import documents
from phaselib.report.committee import encode_packet
from phaselib.report.pdf import render_pdf
from phaselib.report.trainees import build_case_log
from phaselib.timeline import Span
from phaselib.vision import model_archive
from phaselib.web.context import get_request_view
from phaselib.web.routes.handlers import NO_STORE, parse_query_parameter
from phaselib.web.urls import EVENTS_URL, parse_comparison_options, parse_period


def _download_timelines(view: View, request: Request) -> Response:
    requested_ids = request.query_params.get("cases")
    if not (kind := FORMATS.get(request.path_params["kind"])):
        raise PhaselibError("There is no such format.")
    titles = view.list_titles()
    case_ids = list(titles) if requested_ids is None else requested_ids.split("-")
    content = view.export(case_ids, kind)
    name = titles[case_ids[0]] if len(case_ids) == 1 else "timelines"
    return Response(content, 200, _build_attachment_headers(name + kind.suffix), kind.media_type)


def _download_model(view: View, request: Request) -> Response:
    if view.presenting:
        raise PhaselibError("A model names its cases. Leave presentation mode to export it.")
    with ExitStack() as stack:
        model = view.models.registry.find_by_name(request.path_params["model_id"])
        file = stack.enter_context(view.models.export_to_temporary_file(model))
        view.audit_log.record_export("a model", what=model.manifest.name)
        headers = _build_attachment_headers(model.manifest.name + model_archive.SUFFIX)
        return FileResponse(
            file, 200, headers, "application/zip", BackgroundTask(stack.pop_all().close)
        )


def _download_report(view: View, request: Request) -> Response:
    query = request.query_params
    options = parse_comparison_options(query)
    if "case" in query:
        case = _get_case(view, query["case"])
        name, blocks = case.title, documents.build_case_report(view, case, options.against)
    else:
        department, person_id, name = _resolve_subject(view, request)
        blocks = documents.build_all_trainees_report(department, options)
        if person_id:
            blocks = documents.build_trainee_report(department, person_id, options)
    pdf = render_pdf(blocks, view.is_sample)
    view.audit_log.record_export("a report", [query["case"]] if "case" in query else (), name)
    return Response(pdf, 200, _build_attachment_headers(f"{name}.pdf"), "application/pdf")


def _download_case_log(view: View, request: Request) -> Response:
    department, person_id, name = _resolve_subject(view, request)
    rows = list(build_case_log(department, person_id))
    view.audit_log.record_export("the case log", what=name)
    name = f"{name}, case log" if person_id else "Case log"
    if request.path_params["kind"] == "xlsx":
        return Response(
            encode_xlsx(rows, "Case log"), 200, _build_attachment_headers(f"{name}.xlsx"), XLSX_TYPE
        )
    return Response(encode_csv(rows), 200, _build_attachment_headers(f"{name}.csv"), CSV_TYPE)


def _download_packet(view: View, request: Request) -> Response:
    person_id = parse_query_parameter(request, "person", int)
    period = parse_period(request.query_params)
    reviews = Committee(view, period, person_id).list_reviews()
    is_workbook = request.path_params["kind"] == "xlsx"
    suffix, media_type = ("xlsx", XLSX_TYPE) if is_workbook else ("pdf", "application/pdf")
    name = f"{reviews[0].name if person_id else 'Committee'}, {period.label}.{suffix}"
    content = encode_packet(view, reviews, is_workbook)
    return Response(content, 200, _build_attachment_headers(name), media_type)


def _download_rubric(view: View, request: Request) -> Response:
    if view.presenting:
        raise PhaselibError("Rubrics are hidden in presentation mode.")
    content = view.rubrics.read_file(rubric_id := request.path_params["rubric_id"])
    headers = _build_attachment_headers(f"{rubric_id}.toml")
    return Response(content, 200, headers, "application/toml")


def _download_clip(view: View, request: Request) -> Response:
    """Serve a clip. The URL names spans, not a file, so it never serves outdated masks."""
    try:
        cut_fields = [name.split("_") for name in request.query_params.getlist("cut")]
        cuts = [
            (_get_case(view, key), Span(float(start), float(end))) for key, start, end in cut_fields
        ]
    except ValueError as error:
        raise PhaselibError("This address names no clip.") from error
    if not (cuts and (file := view.clips.get_file(cuts))):
        raise PhaselibError("This clip is out of date. Make it again.")
    view.audit_log.record_export("a clip", {case.id for case, _ in cuts})
    case, span = cuts[0]
    name = "Moments"
    if len(cuts) == 1:
        name = f"{case.title} at {span.start_s // 60:.0f}m{int(span.start_s % 60):02}s"
    return FileResponse(file, 200, _build_attachment_headers(f"{name}.mp4"), "video/mp4")


def _download_transcript(view: View, request: Request) -> Response:
    case = _get_case(view, request.path_params["case_id"])
    if not (utterances := view.transcripts.get_state(case.id).utterances):
        raise PhaselibError("This case has no transcript to give.")
    vtt = format_vtt((utterance, utterance.text) for utterance in utterances)
    view.audit_log.record_export("the transcript", [case.id])
    return Response(
        vtt, 200, _build_attachment_headers(f"{case.title}, transcript.vtt"), "text/vtt"
    )


def _download_events(view: View, request: Request) -> Response:
    if view.presenting:
        raise PhaselibError("The log names people. Leave presentation mode to export it.")
    rows = [
        [
            f"{datetime.datetime.fromtimestamp(event.at):%Y-%m-%d %H:%M:%S}",
            event.who,
            event.action,
            event.what,
            event.title,
        ]
        for event in view.audit_log.list_latest()
    ]
    view.audit_log.record_export("the log")
    headings = ["When", "Who", "Did", "What", "Title"]
    return Response(
        encode_csv([headings, *rows]), 200, _build_attachment_headers("Log.csv"), CSV_TYPE
    )


def _get_case(view: View, case_id: str) -> Case:
    if not (case := view.get_case(case_id)):
        raise PhaselibError("This case is not in the library.")
    return case


def _resolve_subject(view: View, request: Request) -> tuple[Department, int | None, str]:
    department = Department(view, request.query_params.get("procedure", ""))
    if not (requested_person := request.query_params.get("person")):
        return department, None, "All trainees"
    for person in department.people.values():
        if str(person.id) == requested_person:
            return department, person.id, person.name
    raise PhaselibError("That surgeon is no longer on the roster.")


def _build_attachment_headers(name: str) -> dict[str, str]:
    return NO_STORE | {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, '')}"}


def _make_route(path: str, respond: Callable[[View, Request], Response]) -> Route:
    def handle_request(request: Request) -> Response:
        try:
            return respond(get_request_view(request), request)
        except PhaselibError as error:
            return PlainTextResponse(
                str(error), 403 if isinstance(error, PermissionDeniedError) else 404
            )

    return Route(path, handle_request)


DOWNLOAD_ROUTES = [
    _make_route("/api/exports/{kind}", _download_timelines),
    _make_route("/api/models/{model_id:path}", _download_model),
    _make_route("/api/reports", _download_report),
    _make_route("/api/logs/{kind}", _download_case_log),
    _make_route("/api/packets/{kind}", _download_packet),
    _make_route("/api/rubrics/{rubric_id}", _download_rubric),
    _make_route("/api/clips", _download_clip),
    _make_route(EVENTS_URL, _download_events),
    _make_route("/api/cases/{case_id}/transcript", _download_transcript),
]
