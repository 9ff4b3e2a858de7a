"""The sections of the Home page."""

import datetime
from collections.abc import Sequence
from textwrap import shorten
from typing import Any

from phaselib.formatting import format_date
from phaselib.library import CaseFilter, View
from phaselib.library.assessment.inbox import InboxComment
from phaselib.report.blocks import make_case_link
from phaselib.report.documents import format_surgeon_and_date
from phaselib.timeline import format_duration
from phaselib.web.widgets.text import get_procedure_name

type Section = dict[str, Any]

_MAX_CASE_COUNT = 5
_MAX_COMMENT_COUNT = 30
_MAX_EXCERPT_LENGTH = 160


def list_waiting_sections(view: View) -> list[Section]:
    """Return the sections that are not empty, the most urgent first."""
    inbox = view.inbox
    draft_ids = list(view.list_titles(CaseFilter(status="draft", is_editable=True)))
    sections = [
        _make_comment_section("Reviews to answer", inbox.list_requests_to_answer()),
        _make_comment_section("New replies and comments", inbox.list_unread_comments()),
        _make_case_section(view, "Cases to rate", inbox.list_unrated_case_ids(), "&panel=rate"),
        _make_comment_section("Your open questions", inbox.list_unanswered_sent_requests()),
        _make_case_section(view, "Drafts to confirm", draft_ids),
        _make_case_section(view, "Failed jobs", inbox.list_failed_case_ids()),
        _make_training_section(view),
    ]
    return [section for section in sections if section["count"]]


def make_latest_section(view: View) -> Section:
    return _make_case_section(view, "Latest cases", list(view.list_titles()))


def _make_comment_section(title: str, comments: Sequence[InboxComment]) -> Section:
    rows = [
        {
            "href": f"{make_case_link(comment.case_id, comment.at_s)}&comment={comment.id}",
            "title": f"{comment.case_title}, at {format_duration(comment.at_s)}",
            "text": shorten(comment.text, _MAX_EXCERPT_LENGTH, placeholder=" …"),
            "details": " · ".join(
                filter(
                    None,
                    [
                        comment.author,
                        comment.reviewer and f"for {comment.reviewer}",
                        format_date(datetime.date.fromtimestamp(comment.written_at)),
                    ],
                )
            ),
        }
        for comment in comments[:_MAX_COMMENT_COUNT]
    ]
    return {"title": title, "count": len(comments), "rows": rows}


def _make_case_section(view: View, title: str, case_ids: list[str], query: str = "") -> Section:
    names = view.roster.get_names() if case_ids else {}
    rows = [
        {
            "href": make_case_link(case.id) + query,
            "title": case.title,
            "details": " · ".join(
                [
                    *format_surgeon_and_date(case, names, view.presenting),
                    get_procedure_name(view, case.procedure),
                ]
            ),
        }
        for case in filter(None, map(view.get_case, case_ids[:_MAX_CASE_COUNT]))
    ]
    return {"title": title, "count": len(case_ids), "rows": rows}


def _make_training_section(view: View) -> Section:
    job = view.viewer.is_educator and not view.presenting and view.models.get_training_job()
    rows = []
    if job and job.state == "failed":
        rows = [{"href": "/models", "title": "Training a model failed", "details": job.error}]
    return {"title": "Failed training", "count": len(rows), "rows": rows}
