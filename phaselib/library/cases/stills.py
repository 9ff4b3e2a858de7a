"""A case's stills, used as its thumbnail and as its steps' key frames."""

import io
import sqlite3
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
from PIL import Image

from phaselib.errors import PhaselibError
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.cases import queries
from phaselib.library.records import Case, Stills
from phaselib.media.image import Pixels, encode_jpeg
from phaselib.media.redaction import Redaction
from phaselib.system import subprocesses
from phaselib.timeline import Span, Timeline
from phaselib.vision.preprocessing import crop_field

_THUMBNAIL_SIZE = (256, 144)
_TIMEOUT_S = 600


class StillStore(ViewerScopedStore):
    """Stills are stored unredacted, and redacted on every read."""

    def has_thumbnail(self, case: Case) -> bool:
        return bool(self._list_visible_times_s(case) or self._read_legacy_thumbnail(case))

    def get_thumbnail(self, case: Case) -> bytes | None:
        """Return a JPEG from the middle, since the start and end often show people in the room."""
        if not (times_s := self._list_visible_times_s(case)):
            return self._read_legacy_thumbnail(case)
        time_s = min(
            times_s, key=lambda candidate_s: abs(candidate_s - 0.45 * (case.duration_s or 0))
        )
        return encode_jpeg(crop_field(self._load_masked(case, time_s), _THUMBNAIL_SIZE))

    def prepare_export(self, case: Case) -> Case:
        """Make the privacy scan and the stills that `case` lacks, and return the updated case."""
        if not (case.timeline and case.parts):
            return case
        is_incomplete = not case.is_scanned or find_spans_without_still(
            case.timeline, case.redaction, self._list_visible_times_s(case)
        )
        if is_incomplete and not case.missing_parts:
            with suppress(PhaselibError, TimeoutError):  # the report omits the missing stills
                function_name = "phaselib.jobs.stills:store_missing_stills"
                root = self._library.root
                subprocesses.call_in_subprocess(
                    function_name, root, case.id, crash_message="", timeout_s=_TIMEOUT_S
                )
            if updated := queries.get_case(self._library, case.id, self._viewer):
                return replace(case, is_scanned=updated.is_scanned, redaction=updated.redaction)
        return case

    def get_key_frames(self, case: Case) -> dict[str, tuple[float, bytes]]:
        """Return a time in seconds and a JPEG by step id, for each step with a visible still."""
        if not (case.timeline and case.is_scanned):
            return {}
        times_s = self._list_visible_times_s(case)
        return {
            step: (time_s, encode_jpeg(self._load_masked(case, time_s)))
            for step, span in _find_representative_spans(case.timeline, case.redaction).items()
            if (span_times_s := list(filter(span.contains, times_s)))
            for time_s in [
                min(
                    span_times_s,
                    key=lambda candidate_s: abs(2 * candidate_s - span.start_s - span.end_s),
                )
            ]
        }

    def _list_visible_times_s(self, case: Case) -> list[float]:
        with self._begin_read_as_viewer(case.id) as db:
            return [
                still_time_s
                for still_time_s in list_still_times_s(db, case.id)
                if not (case.is_withheld or case.redaction.is_blanked(still_time_s))
            ]

    def _load_masked(self, case: Case, time_s: float) -> Pixels:
        with self._begin_read_as_viewer(case.id) as db:
            query = "SELECT jpeg FROM stills WHERE case_id = ? AND time_s = ?"
            [jpeg] = db.execute(query, (case.id, time_s)).fetchone()
        return decode_masked_still(case, time_s, jpeg)

    def _read_legacy_thumbnail(self, case: Case) -> bytes | None:
        """Return the thumbnail file of an older library, unless it might need redaction.

        The file is a crop of a frame at 40% to 60% of the duration, so masks cannot be applied.
        """
        path, length_s = self._library.get_thumbnail_path(case.id), case.duration_s or 1
        middle = Span(0.35 * length_s, 0.65 * length_s)
        is_masked = case.is_withheld or case.redaction.list_boxes_at(middle.start_s, middle.end_s)
        is_unredacted = not is_masked and case.redaction.list_visible_spans(middle) == [middle]
        return path.read_bytes() if is_unredacted and path.is_file() else None


def decode_masked_still(case: Case, time_s: float, jpeg: bytes) -> Pixels:
    return case.redaction.apply_masks(np.asarray(Image.open(io.BytesIO(jpeg))), time_s)


def list_still_times_s(db: sqlite3.Connection, case_id: str) -> list[float]:
    return [row[0] for row in db.execute("SELECT time_s FROM stills WHERE case_id = ?", (case_id,))]


def store_stills(db: sqlite3.Connection, case_id: str, stills: Stills) -> None:
    rows = [(case_id, time_s, jpeg) for time_s, jpeg in stills.items()]
    db.executemany("REPLACE INTO stills VALUES (?, ?, ?)", rows)


def find_spans_without_still(
    timeline: Timeline, redaction: Redaction, still_times_s: Collection[float]
) -> list[Span]:
    """Return the representative span of each step that contains none of `still_times_s`."""
    spans = _find_representative_spans(timeline, redaction).values()
    return [span for span in spans if not any(map(span.contains, still_times_s))]


def _find_representative_spans(timeline: Timeline, redaction: Redaction) -> dict[str, Span]:
    """Return each step's longest unblanked span, in the order of the steps' first occurrences."""
    spans_by_step: dict[str, list[Span]] = {
        occurrence.step: [] for occurrence in timeline.list_occurrences()
    }
    for segment in timeline.segments:
        spans_by_step.get(segment.step, []).extend(redaction.list_visible_spans(segment))
    return {
        step: max(step_spans, key=lambda span: span.duration_s)
        for step, step_spans in spans_by_step.items()
        if step_spans
    }
