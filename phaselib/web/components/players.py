"""The components that play video."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import streamlit as st

from phaselib.library import Case, View
from phaselib.library.records import PlaylistItem
from phaselib.media.segments import SEGMENT_DURATION_S
from phaselib.report.blocks import serialize_segments
from phaselib.serialization import serialize
from phaselib.speech.hmm import MISSING_HMMLEARN_MESSAGE, has_hmmlearn
from phaselib.timeline import IDLE, Span
from phaselib.web.components.feedback import serialize_feedback
from phaselib.web.components.loader import mount
from phaselib.web.urls import make_case_url

UNKNOWN_SCENE_CAUTION = "No model knows this kind of video, so out-of-body frames may be missed."


def render_player(
    view: View, case: Case, start_s: float, draft_count: int
) -> dict[str, Any] | None:
    """Render the video, its timeline and the editing tools, and return the user's action."""
    procedure, session = (
        case.procedure and view.procedures.load(case.procedure),
        view.editor.open(case),
    )
    steps = [*procedure.steps, procedure.get_step(IDLE)] if procedure else []
    status = "confirmed" if case.confirmed else "draft" if case.timeline else "none"
    speech = view.transcripts.get_state(case.id)
    tracks = {
        name: serialize_segments(timeline, procedure)
        for name, timeline in speech.tracks.items()
        if procedure
    }
    data = {
        "case": case.id,
        "transcript": [serialize(utterance) for utterance in speech.utterances],
        "tracks": tracks,
        "track_notice": MISSING_HMMLEARN_MESSAGE
        if tracks and "speech" not in tracks and not has_hmmlearn()
        else None,
        "procedure": case.procedure,
        "source": _describe_source(view, case, is_redacted=case.needs_redaction),
        "start_s": max(start_s, case.start_s),
        "trim": case.trim and serialize(case.trim),
        "is_editable": case.is_editable,
        "masks": view.viewer.is_educator,
        "text_masks": None if case.needs_redaction else _serialize_text_masks(view, case),
        "is_scanned": case.is_scanned,
        "length_s": case.length_s,
        "steps": [serialize(step) for step in steps],
        "edit_session": session and serialize(session),
        "work_url": make_case_url(case, "work"),
        "feedback_url": make_case_url(case, "feedback"),
        "status": status,
        "unreliable": bool(status == "draft" and case.timeline and case.timeline.is_unreliable),
        "drafts_waiting": draft_count,
        "presenting": view.presenting,
        "feedback": serialize_feedback(view, case),
        "requested_panel": st.query_params.get("panel"),
        "requested_comment": st.query_params.get("comment"),
    }
    return mount("player", f"player_{case.id}_{case.media_version}", data)


def render_playlist_player(
    view: View, moments: Sequence[tuple[Case, PlaylistItem]], key: str, editable: bool = False
) -> dict[str, Any] | None:
    names, items = view.roster.get_names(), []
    for case, moment in moments:
        span, step = moment.span, None
        if case.timeline:
            step_id = str(case.timeline.get_steps_at((span.start_s + span.end_s) / 2))
            step = view.procedures.load(case.timeline.procedure).get_step(step_id)
        performer = case.teaching.performers.get(step.id if step else "", case.surgeon_id)
        details = [step.name if step else None, names.get(performer or 0), moment.note]
        items.append(
            {
                "id": moment.id,
                "case": case.id,
                "title": _format_title(case),
                "about": " · ".join(filter(None, details)),
                "colour": step and step.color,
                "caption": moment.caption,
                "caution": None if case.is_scene_known else UNKNOWN_SCENE_CAUTION,
                "source": _describe_source(view, case, is_redacted=True),
            }
            | serialize(span)
        )
    return mount("playlist_player", key, {"items": items, "editable": editable})


def render_side_by_side(view: View, first: Case, second: Case) -> None:
    """Render two videos, pairing the n-th occurrence of a step in both cases."""
    assert first.timeline and second.timeline
    procedure, names = view.procedures.load(first.timeline.procedure), view.roster.get_names()
    sides: list[dict[tuple[str, int], Span]] = [{}, {}]
    for side, timeline in zip(sides, (first.timeline, second.timeline), strict=True):
        occurrence_counts: Counter[str] = Counter()
        for occurrence in timeline.list_occurrences():
            occurrence_counts[occurrence.step] += 1
            side[occurrence.step, occurrence_counts[occurrence.step]] = Span(
                occurrence.start_s, occurrence.end_s
            )
    order, index = list(sides[0]), 0
    for key in sides[1]:  # insert an occurrence that only `second` has after its predecessor
        if key not in sides[0]:
            order.insert(index, key)
        index = order.index(key) + 1
    steps = [
        {
            "name": procedure.get_step(step).name
            + f" ({occurrence_number})" * (occurrence_number > 1),
            "colour": procedure.get_step(step).color,
            "spans": [
                serialize(side[step, occurrence_number])
                if (step, occurrence_number) in side
                else None
                for side in sides
            ],
        }
        for step, occurrence_number in order
    ]
    cases = [
        {
            "title": " · ".join(
                filter(None, [_format_title(case), names.get(case.surgeon_id or 0)])
            ),
            "source": _describe_source(view, case, is_redacted=True),
        }
        for case in (first, second)
    ]
    if steps:
        mount("side_by_side", "side_by_side", {"cases": cases, "steps": steps})


def _format_title(case: Case) -> str:
    is_draft = bool(case.timeline and not case.confirmed)
    return "★ " * case.teaching.starred + case.title + " (draft)" * is_draft


def _serialize_text_masks(view: View, case: Case) -> list[dict[str, Any]]:
    return [
        {
            "id": mask.id,
            "region": serialize(mask.region),
            "is_dismissed": mask.is_dismissed,
            "position": mask.region.box.describe_position().capitalize(),
        }
        for mask in view.scans.list_text_masks(case)
    ]


def _describe_source(view: View, case: Case, is_redacted: bool) -> dict[str, Any]:
    description = {
        "case": case.id,
        "video": None,
        "placeholder": _describe_unavailability(case),
        "redaction": serialize(case.redaction),
        "is_redacted": is_redacted,
    }
    source = view.playback.get_source(case.id, is_redacted)
    if not (source and (filmstrip_source := view.playback.get_filmstrip_source(case.id))):
        return description
    # A new URL makes the browser discard buffered data of the previous version.
    query = f"?version={source.version}" + "&redacted" * is_redacted
    is_original = view.playback.open_original(case.id, is_redacted) is not None
    return description | {
        "video": make_case_url(case, "video" if is_original else "segment") + query,
        "segment_duration_s": None if is_original else SEGMENT_DURATION_S,
        "filmstrip": make_case_url(case, f"filmstrip?version={filmstrip_source.version}"),
    }


def _describe_unavailability(case: Case) -> str:
    if not case.parts:
        return "No recording"
    if case.is_scanned or case.missing_parts:
        return "The video is not available at the moment."
    if case.scan and case.scan.state in ("failed", "cancelled"):
        return "The scan for names and out-of-body frames did not finish."
    return "Still being scanned for names and out-of-body frames."
