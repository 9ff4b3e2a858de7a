"""Storage of privacy scans, and of the text regions that a person can adjust or dismiss."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from phaselib.errors import PhaselibError
from phaselib.library.access.audit_log import record_event
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.cases import queries
from phaselib.library.cases.time_mapping import Move
from phaselib.library.records import Case
from phaselib.library.storage.job_queue import UNFINISHED_STATES, enqueue, list_jobs
from phaselib.library.storage.store import Library
from phaselib.media.redaction import PrivacyScan, TextRegion
from phaselib.serialization import from_json, to_json

# A new scan samples other frames, so it finds the same text with slightly other bounds.
_RESCAN_MARGIN, _RESCAN_MARGIN_S = 0.02, 10


@dataclass(frozen=True)
class TextMask:
    id: int
    region: TextRegion
    is_dismissed: bool


class Scans(ViewerScopedStore):
    def request(self, cases: Sequence[Case]) -> None:
        """Give priority to the scans that `cases` lack. A failed scan is not retried."""
        pending_ids = [
            case.id
            for case in cases
            if not (case.is_scanned or case.missing_parts)
            and not (case.scan and case.scan.state in ("running", "failed", "cancelled"))
            and not (case.analysis and case.analysis.state == "running")  # it scans too
        ]
        if pending_ids:
            with self._begin_write_as_viewer(*pending_ids) as db:
                for case_id in pending_ids:
                    enqueue(db, case_id, "scan", interactive=True)

    def list_text_masks(self, case: Case) -> list[TextMask]:
        with self._begin_read_as_viewer(case.id) as db:
            rows = db.execute("SELECT * FROM text_regions WHERE case_id = ? ORDER BY id", [case.id])
            return [
                TextMask(row["id"], from_json(TextRegion, row["region"]), bool(row["dismissed"]))
                for row in rows
            ]

    def save_text_mask(self, case: Case, mask: TextMask) -> None:
        """Store a person's version of `mask`, which a later scan keeps."""
        case.check_within(mask.region.start_s)
        with self._begin_write_as_editor(case.id) as db:
            cursor = db.execute(
                "UPDATE text_regions SET detected = ifnull(detected, region), region = ?, "
                "dismissed = ? WHERE id = ? AND case_id = ?",
                (to_json(mask.region), mask.is_dismissed, mask.id, case.id),
            )
            if not cursor.rowcount:
                raise PhaselibError("This recording has been scanned again. Reload the page.")
            record_event(db, self._viewer.name, "changed a text mask", [case.id])


def store_scan(db: sqlite3.Connection, case_id: str, scan: PrivacyScan) -> None:
    """Replace the stored scan and its unedited regions, unless it already tells as much."""
    if db.execute(
        "SELECT 1 FROM scans WHERE case_id = ? AND scanned_from_s <= ? AND scanned_to_s >= ? "
        "AND scene_known >= ?",
        (case_id, scan.span.start_s, scan.span.end_s, scan.is_scene_known),
    ).fetchall():
        return
    db.execute(
        "REPLACE INTO scans VALUES (?, ?, ?, ?, ?)",
        (
            case_id,
            scan.span.start_s,
            scan.span.end_s,
            to_json(scan.out_of_view),
            scan.is_scene_known,
        ),
    )
    db.execute("DELETE FROM text_regions WHERE case_id = ? AND detected ISNULL", (case_id,))
    rows = db.execute("SELECT detected FROM text_regions WHERE case_id = ?", (case_id,))
    reviewed_regions = [from_json(TextRegion, row["detected"]) for row in rows]
    db.executemany(
        "INSERT INTO text_regions (case_id, region) VALUES (?, ?)",
        [
            (case_id, to_json(region))
            for region in scan.text_regions
            if not any(r.covers(region, _RESCAN_MARGIN, _RESCAN_MARGIN_S) for r in reviewed_regions)
        ],
    )


def move_text_masks(db: sqlite3.Connection, moves: Sequence[Move]) -> None:
    """Move the regions that a person has edited with their files, splitting them between files."""
    query = "DELETE FROM text_regions WHERE case_id = ? AND detected NOTNULL RETURNING *"
    source_ids = {move.source.id for move in moves}
    for row in [row for case_id in source_ids for row in db.execute(query, [case_id]).fetchall()]:
        edited, detected = (from_json(TextRegion, row[key]) for key in ("region", "detected"))
        for move in (move for move in moves if move.source.id == row["case_id"]):
            for region in move.map_spans([edited]):
                moved = next(move.map_spans([detected]), region)
                values = (move.target_id, to_json(region), to_json(moved), row["dismissed"])
                db.execute("INSERT INTO text_regions VALUES (NULL, ?, ?, ?, ?)", values)


def enqueue_missing_scan(library: Library, db: sqlite3.Connection, case_id: str) -> None:
    if (case := queries.fetch_case(library, db, case_id)) and not case.is_scanned:
        enqueue(db, case_id, "scan", interactive=False)


def enqueue_missing_scans(library: Library) -> None:
    """Enqueue a background scan of each readable recording that has none, newest first."""
    with library.begin_read() as db:
        query = "SELECT * FROM parts WHERE case_id NOT IN (SELECT case_id FROM scans) ORDER BY -id"
        part_rows = db.execute(query).fetchall()
        jobs = list_jobs(db, ("scan", "analysis"), states=UNFINISHED_STATES)
    skipped_ids = {job.case_id for job in jobs}
    skipped_ids |= {
        row["case_id"]
        for row in part_rows
        if row["case_id"] not in skipped_ids
        and not queries.parse_part_row(library, row).path.is_file()
    }
    if case_ids := [row["case_id"] for row in part_rows if row["case_id"] not in skipped_ids]:
        with library.begin_write() as db:
            for case_id in case_ids:
                with suppress(sqlite3.IntegrityError):  # the case has just been deleted
                    enqueue(db, case_id, "scan", interactive=False)
