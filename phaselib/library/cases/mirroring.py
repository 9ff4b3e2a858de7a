"""Repair of mirrored recordings in libraries of schema 5 and earlier, whose images are flipped."""

import sqlite3
from collections.abc import Iterator

from phaselib.library.cases.derived_data import invalidate_derived_data
from phaselib.library.records import Axis, Case
from phaselib.library.storage.store import Library
from phaselib.media.redaction import Box
from phaselib.serialization import to_json

_ORIENTATION_UNKNOWN_SQL = "mirrored ISNULL AND duration_s NOTNULL"


def correct_flipped_case(library: Library, db: sqlite3.Connection, case: Case, axis: Axis) -> None:
    """Delete the images of `case` stored flipped along `axis`, and mirror its masks, once."""
    query = f"SELECT plays_as_is FROM recordings WHERE case_id = ? AND {_ORIENTATION_UNKNOWN_SQL}"
    if not (row := db.execute(query, (case.id,)).fetchone()):
        return
    invalidate_derived_data(library, db, case.id, "orientation")
    if case.redaction.boxes and not row["plays_as_is"]:  # drawn on a flipped playback copy
        boxes = to_json(list(_flip_boxes(case.redaction.boxes, axis)))
        mask_values = (f"Case {case.number}, mirrored", boxes)
        mask_id = db.execute("INSERT INTO masks VALUES (NULL, ?, ?, 0)", mask_values).lastrowid
        db.execute("INSERT INTO case_masks VALUES (?, ?)", (case.id, mask_id))


def _flip_boxes(boxes: tuple[Box, ...], axis: Axis) -> Iterator[Box]:
    for box in boxes:
        if axis == "x":
            yield Box(1 - box.right, box.top, 1 - box.left, box.bottom)
        else:
            yield Box(box.left, 1 - box.bottom, box.right, 1 - box.top)
