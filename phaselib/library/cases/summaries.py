"""Bulk loading of all cases of a procedure, with only the fields that comparisons need."""

import datetime
from collections import defaultdict

from phaselib.library.access.permissions import Viewer
from phaselib.library.cases.queries import (
    CURRENT_REVISION_SQL,
    SOURCE_SQL,
    parse_teaching_row,
    parse_trim,
)
from phaselib.library.cases.revisions import fetch_timeline
from phaselib.library.records import CaseSummary
from phaselib.library.storage.store import Library

_SUMMARIES_SQL = f"""
    SELECT cases.id, cases.rowid AS number, title, date, surgeon_id, supervisor_id, complex,
        starred, complications, complications_recorded, {SOURCE_SQL} AS source,
        excluded, revisions.id AS revision, confirmed_by IS NOT NULL AS confirmed,
        EXISTS (SELECT 1 FROM recordings WHERE case_id = cases.id) AS recorded, trimmed,
        {{viewer.can_read_sql}} AS is_visible
    FROM cases LEFT JOIN revisions ON revisions.id = ({CURRENT_REVISION_SQL})
    LEFT JOIN people ON people.id = surgeon_id
    WHERE procedure = ?
    ORDER BY ifnull(date, date(added_at, 'unixepoch')), added_at, cases.rowid
"""


def list_case_summaries(library: Library, procedure: str, viewer: Viewer) -> list[CaseSummary]:
    """Return the summaries, oldest first. A case without a date is sorted by when it was added."""
    cached_timelines, timelines = library.parsed_timelines.get(procedure, {}), {}
    performers: dict[str, dict[str, int | None]] = defaultdict(dict)
    with library.begin_read() as db:
        rows = db.execute(_SUMMARIES_SQL.format(viewer=viewer), (procedure,)).fetchall()
        for case_id, step, person_id in db.execute("SELECT * FROM performers"):
            performers[case_id][step] = person_id
        for case_id, revision in ((row["id"], row["revision"]) for row in rows if row["revision"]):
            if timeline := cached_timelines.get(revision) or fetch_timeline(db, case_id, revision):
                timelines[revision] = timeline
    library.parsed_timelines[procedure] = timelines
    return [
        CaseSummary(
            index,
            row["id"],
            row["number"],
            row["title"],
            date,
            row["surgeon_id"],
            timelines[row["revision"]].apply_trim(trim) if row["revision"] else None,
            row["revision"],
            bool(row["confirmed"]),
            bool(row["recorded"]),
            parse_teaching_row(row, performers.get(row["id"], {})),
            date,
            trim,
            row["supervisor_id"],
            bool(row["is_visible"]),
            row["source"],
        )
        for index, row in enumerate(rows)
        for trim in [parse_trim(row)]
        for date in [datetime.date.fromisoformat(row["date"]) if row["date"] else None]
    ]
