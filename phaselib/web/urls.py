"""Builders and parsers of the routes' URLs."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

from phaselib.formats.dates import parse_range_bound
from phaselib.library import Case
from phaselib.library.cases.clips import Cuts
from phaselib.library.department import RECENT_CASE_COUNT, ComparisonOptions
from phaselib.vision.registry import InstalledModel
from phaselib.workflow.periods import Period

FILE_ORDER_URL = "/api/file-order"
UPLOAD_URL = "/api/uploads"
LIVE_URL = "/api/live"
SESSION_URL = "/api/session"
EVENTS_URL = "/api/events"


def make_case_url(case: Case, part: str) -> str:
    return f"/api/cases/{case.id}/{part}"


def make_export_url(kind: str, case_ids: list[str] | None) -> str:
    return f"/api/exports/{kind}" + ("" if case_ids is None else f"?cases={'-'.join(case_ids)}")


def make_model_url(model: InstalledModel) -> str:
    return f"/api/models/{quote(model.id)}"


def make_clip_url(cuts: Cuts) -> str:
    cut_parameters = (f"{case.id}_{span.start_s!r}_{span.end_s!r}" for case, span in cuts)
    return f"/api/clips?{urlencode({'cut': list(cut_parameters)}, doseq=True)}"


def make_report_url(options: ComparisonOptions, **subject: str | int) -> str:
    """`subject` is a `case`, or a `procedure` with a `person` or without."""
    parameters = {
        "against": options.against,
        "kind": options.complex and "complex",
        "drafts": options.drafts and "counted",
        "cases": not options.last and "all",
    }
    return (
        f"/api/reports?{urlencode(subject | {k: name for k, name in parameters.items() if name})}"
    )


def parse_comparison_options(query: Mapping[str, str]) -> ComparisonOptions:
    return ComparisonOptions(
        query.get("against"),
        query.get("kind") == "complex",
        query.get("drafts") == "counted",
        None if query.get("cases") == "all" else RECENT_CASE_COUNT,
    )


def make_case_log_url(kind: str, procedure: str, person_id: int | None) -> str:
    return f"/api/logs/{kind}?{urlencode({'procedure': procedure, 'person': person_id or ''})}"


def make_packet_url(kind: str, period: Period, person_id: int | None) -> str:
    query = {"from": period.since, "to": period.until, "person": person_id or ""}
    return f"/api/packets/{kind}?{urlencode(query)}"


def parse_period(query: Mapping[str, str]) -> Period:
    since, until = (text and parse_range_bound(text) for text in map(query.get, ("from", "to")))
    return Period.from_bounds(since or None, until or None)


def make_rubric_url(rubric_id: str) -> str:
    return f"/api/rubrics/{quote(rubric_id)}"
