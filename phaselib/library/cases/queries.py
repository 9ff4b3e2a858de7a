"""Case queries, and parsing of their rows."""

import datetime
import json
import os
import sqlite3
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from phaselib.library.access.permissions import OWNER, Viewer
from phaselib.library.records import (
    COMPLICATION_STATES,
    Case,
    CaseFilter,
    CaseOrder,
    RecordingFile,
    Rejection,
    TeachingNotes,
)
from phaselib.library.storage.job_queue import ANALYSIS_JOIN_SQL, list_jobs
from phaselib.library.storage.store import Library, normalize_search_text
from phaselib.limits import MAX_DURATION_S
from phaselib.media.redaction import Box, Redaction, TextRegion
from phaselib.serialization import from_json
from phaselib.timeline import Span, Timeline

CURRENT_REVISION_SQL = """
    SELECT id FROM revisions WHERE revisions.case_id = cases.id
    ORDER BY confirmed_by IS NULL, id DESC LIMIT 1
"""
SOURCE_SQL = "iif(surgeon_id ISNULL, cases.source, people.source)"
# Frames are sampled every few seconds, so the field may be out of view for this much longer.
_BLANK_MARGIN_S = 4
_ROUNDING_TOLERANCE_S = 0.01
_CASES_SQL = f"""
    SELECT cases.rowid AS number, {SOURCE_SQL} AS outside_source, cases.*, recordings.*,
        revisions.timeline, revisions.model, people.name AS surgeon,
        revisions.id AS revision, revisions.cautions,
        {{viewer.can_edit_sql}} AS changeable, {{viewer.can_delete_sql}} AS deletable,
        CASE
            WHEN revisions.confirmed_by IS NOT NULL THEN 'confirmed'
            WHEN jobs.state IN ('queued', 'running') THEN 'working'
            WHEN jobs.state = 'failed' THEN 'failed'
            WHEN revisions.id IS NOT NULL THEN 'draft'
            ELSE 'no_timeline'
        END AS status
    FROM cases
    LEFT JOIN recordings ON recordings.case_id = cases.id
    LEFT JOIN people ON people.id = cases.surgeon_id
    {ANALYSIS_JOIN_SQL}
    LEFT JOIN revisions ON revisions.id = ({CURRENT_REVISION_SQL})
    WHERE {{viewer.can_read_sql}}
"""
_CONDITION_SQL = {
    "procedure": "procedure = ?",
    "surgeon_id": "surgeon_id = ?",
    "status": "status = ?",
    "since": "date >= ?",
    "until": "date <= ?",
    "is_editable": "changeable IS ?",
}
_COMPLICATION_SQL = {
    state: f"{condition} AND ? NOTNULL"
    for state, condition in zip(
        COMPLICATION_STATES,
        (
            "complications != '[]'",
            "complications_recorded AND complications = '[]'",
            "NOT complications_recorded",
        ),
        strict=True,
    )
}
_HAS_COMPLICATION_SQL = "? IN (SELECT value FROM json_each(complications))"
_COMMENTS_SQL = "(SELECT group_concat(text, ' ') FROM comments WHERE case_id = visible_cases.id)"
_FILE_NAMES_SQL = (
    "(SELECT group_concat(file_name) FROM parts WHERE parts.case_id = visible_cases.id)"
)
_CONTAINS_WORD_SQL = (
    f"instr(fold(printf('%s %s %s %s %s', title, notes, {_FILE_NAMES_SQL}, surgeon, "
    f"{_COMMENTS_SQL})), ?)"
)
_ORDER_SQL: dict[CaseOrder, str] = {
    "added": "",
    "newest": "date DESC,",
    "oldest": "date NULLS LAST,",
    "title": "title COLLATE natural_order,",
    "surgeon": "surgeon COLLATE natural_order NULLS LAST, date DESC,",
    "longest": (
        "ifnull(json_extract(trimmed, '$.end_s') - json_extract(trimmed, '$.start_s'), "
        "ifnull(duration_s, json_extract(timeline, '$.segments[#-1].end_s'))) DESC,"
    ),
}


def get_case(library: Library, case_id: str, viewer: Viewer = OWNER) -> Case | None:
    with library.begin_read() as db:
        return fetch_case(library, db, case_id, viewer)


def fetch_case(
    library: Library, db: sqlite3.Connection, case_id: str, viewer: Viewer = OWNER
) -> Case | None:
    """Like `get_case`, inside the caller's transaction."""
    row = db.execute(
        f"SELECT * FROM {_build_visible_cases_sql(viewer)} WHERE id = ?", (case_id,)
    ).fetchone()
    return _parse_case_row(library, db, row, viewer) if row else None


def list_cases(
    library: Library,
    case_filter: CaseFilter,
    limit: int = -1,
    offset: int = 0,
    viewer: Viewer = OWNER,
) -> list[Case]:
    filter_sql, values = _build_filter_sql(case_filter)
    source = _build_visible_cases_sql(viewer)
    query = f"SELECT * FROM {source} {filter_sql} LIMIT ? OFFSET ?"
    with library.begin_read() as db:
        return [
            _parse_case_row(library, db, row, viewer)
            for row in db.execute(query, [*values, limit, offset])
        ]


def list_titles(
    library: Library, case_filter: CaseFilter, viewer: Viewer
) -> list[tuple[str, int, str]]:
    """Return the id, number and title of each matching case, in the filter's order."""
    filter_sql, values = _build_filter_sql(case_filter)
    with library.begin_read() as db:
        query = f"SELECT id, number, title FROM {_build_visible_cases_sql(viewer)} {filter_sql}"
        return db.execute(query, values).fetchall()


def list_complication_names(library: Library, viewer: Viewer) -> list[str]:
    """Return the types of complication that occur in the cases that `viewer` can read."""
    with library.begin_read() as db:
        rows = db.execute(
            "SELECT DISTINCT value FROM cases, json_each(complications) "
            f"WHERE {viewer.can_read_sql} ORDER BY 1"
        )
        return [row[0] for row in rows]


def parse_part_row(library: Library, row: sqlite3.Row) -> RecordingFile:
    outside_path = row["outside_path"]
    path = (
        Path(os.fsdecode(outside_path))
        if outside_path
        else library.get_upload_path(row["folder"], row["stored"])
    )
    return RecordingFile(
        row["file_name"],
        row["fingerprint"],
        path,
        row["id"],
        not outside_path,
        row["size_bytes"],
        row["duration_s"],
    )


def parse_trim(row: sqlite3.Row) -> Span | None:
    return from_json(Span, row["trimmed"]) if row["trimmed"] else None


def _build_visible_cases_sql(viewer: Viewer) -> str:
    return f"({_CASES_SQL.format(viewer=viewer)}) AS visible_cases"


def parse_teaching_row(row: sqlite3.Row, performers: Mapping[str, int | None]) -> TeachingNotes:
    complications = (
        tuple(json.loads(row["complications"])) if row["complications_recorded"] else None
    )
    other_performers = {
        step: person_id for step, person_id in performers.items() if person_id != row["surgeon_id"]
    }
    return TeachingNotes(
        bool(row["complex"]), complications, row["excluded"], other_performers, bool(row["starred"])
    )


def _build_filter_sql(case_filter: CaseFilter) -> tuple[str, list[Any]]:
    terms = [
        (_CONTAINS_WORD_SQL, word) for word in normalize_search_text(case_filter.text).split()[:50]
    ]
    terms += [
        (_CONDITION_SQL[name], value.isoformat() if isinstance(value, datetime.date) else value)
        for name, value in asdict(case_filter).items()
        if name in _CONDITION_SQL and value is not None
    ]
    if complication := case_filter.complication:
        terms.append((_COMPLICATION_SQL.get(complication, _HAS_COMPLICATION_SQL), complication))
    conditions = " AND ".join(condition for condition, _ in terms)
    order_sql = f"ORDER BY {_ORDER_SQL[case_filter.order]} added_at DESC, id"
    return f"WHERE {conditions or 'true'} {order_sql}", [value for _, value in terms]


def _parse_case_row(
    library: Library, db: sqlite3.Connection, row: sqlite3.Row, viewer: Viewer
) -> Case:
    jobs = {job.kind: job for job in list_jobs(db, case_id=row["id"])}
    part_rows = db.execute("SELECT * FROM parts WHERE case_id = ? ORDER BY place", (row["id"],))
    trim = parse_trim(row)
    trimmed_spans = Span(0, MAX_DURATION_S).subtract(trim) if trim else ()
    timeline = library.parsed_timelines.get(row["procedure"], {}).get(row["revision"])
    if row["timeline"] and not timeline:
        timeline = Timeline.from_dict(json.loads(row["timeline"]))
    performers = db.execute(
        "SELECT step, person_id FROM performers WHERE case_id = ?", (row["id"],)
    )
    blanked_spans = from_json(tuple[Span, ...], row["blanked"])
    scan = db.execute("SELECT * FROM scans WHERE case_id = ?", (row["id"],)).fetchone()
    out_of_view = {
        *(timeline.out_of_view if timeline else ()),
        *(from_json(list[Span], scan["out_of_view"]) if scan else ()),
    }
    detected_blanks = tuple(
        Span(max(span.start_s - _BLANK_MARGIN_S, 0), span.end_s + _BLANK_MARGIN_S)
        for span in sorted(out_of_view)
    )
    region_rows = db.execute(
        "SELECT region FROM text_regions WHERE case_id = ? AND NOT dismissed ORDER BY id",
        [row["id"]],
    )
    text_regions = tuple(from_json(TextRegion, region_json) for [region_json] in region_rows)
    parts = tuple(parse_part_row(library, part_row) for part_row in part_rows)
    mask_rows = db.execute(
        "SELECT id, boxes FROM masks JOIN case_masks ON id = mask_id WHERE case_id = ? ORDER BY id",
        (row["id"],),
    ).fetchall()
    boxes = tuple(box for mask_row in mask_rows for box in from_json(list[Box], mask_row["boxes"]))
    return Case(
        id=row["id"],
        number=row["number"],
        procedure=row["procedure"] or None,
        title=row["title"],
        notes=row["notes"],
        date=datetime.date.fromisoformat(row["date"]) if row["date"] else None,
        surgeon_id=row["surgeon_id"],
        supervisor_id=row["supervisor_id"],
        status=row["status"],
        parts=parts,
        trim=trim,
        is_editable=bool(row["changeable"]),
        is_deletable=bool(row["deletable"]),
        duration_s=row["duration_s"],
        is_browser_playable=None if row["plays_as_is"] is None else bool(row["plays_as_is"]),
        timeline=timeline and timeline.apply_trim(trim),
        untrimmed_timeline=timeline,
        revision=row["revision"],
        confirmed=row["status"] == "confirmed",
        model=row["model"],
        rejection=from_json(Rejection, row["withheld"]) if row["withheld"] else None,
        warnings=(*json.loads(row["warnings"]), *json.loads(row["cautions"] or "[]")),
        analysis=jobs.get("analysis"),
        scan=jobs.get("scan"),
        gallery=jobs.get("gallery"),
        speech=jobs.get("speech"),
        has_audio=None if row["has_sound"] is None else bool(row["has_sound"]),
        audio_removed=bool(row["sound_removed"]),
        teaching=parse_teaching_row(row, dict(performers)),
        source=row["outside_source"],
        mask_ids=tuple(mask_row["id"] for mask_row in mask_rows),
        blanked=blanked_spans,
        blank_detected=bool(row["blank_detected"]),
        redaction=Redaction(
            boxes,
            (*blanked_spans, *detected_blanks * row["blank_detected"], *trimmed_spans),
            text_regions,
        ),
        needs_redaction=viewer.presenting or not row["changeable"],
        is_scanned=not parts or _covers_recording(scan, trim, row["duration_s"]),
        is_scene_known=not scan or bool(scan["scene_known"]),
        detected_blanks=detected_blanks,
    )


def _covers_recording(
    scan: sqlite3.Row | None, trim: Span | None, duration_s: float | None
) -> bool:
    if not scan:
        return False
    start_s, end_s = (trim.start_s, trim.end_s) if trim else (0, MAX_DURATION_S)
    end_s = min(end_s, duration_s or MAX_DURATION_S) - _ROUNDING_TOLERANCE_S
    return bool(scan["scanned_from_s"] <= start_s and scan["scanned_to_s"] >= end_s)
