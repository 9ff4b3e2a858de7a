"""Frames that a rater keeps as documentation of a rubric, such as the critical view of safety."""

from dataclasses import dataclass

from phaselib.errors import PhaselibError
from phaselib.library.access.permissions import PermissionDeniedError, ViewerScopedStore
from phaselib.library.assessment.ratings import RatingStore
from phaselib.library.cases.queries import fetch_case
from phaselib.library.cases.stills import decode_masked_still
from phaselib.library.records import Case
from phaselib.media.image import encode_jpeg
from phaselib.system import subprocesses

_TIMEOUT_S = 120


@dataclass(frozen=True)
class RubricStill:
    id: int
    rubric_id: str
    at_s: float
    is_removable: bool


class RubricStillStore(ViewerScopedStore):
    """Stills are stored unredacted, and redacted on every read."""

    def list_stills(self, case: Case) -> list[RubricStill]:
        with self._begin_read_as_viewer(case.id) as db:
            query = "SELECT id, rubric, at_s, author_id FROM rubric_stills WHERE case_id = ?"
            rows = [] if self._viewer.presenting else db.execute(query, (case.id,)).fetchall()
        return [
            RubricStill(still_id, rubric_id, at_s, self._can_remove(author_id))
            for still_id, rubric_id, at_s, author_id in sorted(rows, key=lambda row: row["at_s"])
        ]

    def get_image(self, case: Case, still_id: int) -> bytes | None:
        """Return a JPEG with the case's masks applied, or None if its moment is blanked."""
        with self._begin_read_as_viewer(case.id) as db:
            query = "SELECT at_s, jpeg FROM rubric_stills WHERE case_id = ? AND id = ?"
            row = db.execute(query, (case.id, still_id)).fetchone()
        is_hidden = self._viewer.presenting or case.is_withheld
        if not row or is_hidden or case.redaction.is_blanked(row["at_s"]):
            return None
        return encode_jpeg(decode_masked_still(case, row["at_s"], row["jpeg"]))

    def add(self, case: Case, rubric_id: str, at_s: float) -> None:
        """Extract the frame at `at_s` in a child process, and store it."""
        ratings = RatingStore(self._library, self._viewer)
        if not ratings.get_rater_ids(case):
            raise PermissionDeniedError("Only someone who can rate this case can keep a frame.")
        rubric = ratings.get_rubric(case.procedure, rubric_id)
        case.check_within(at_s)
        if not case.parts or case.redaction.is_blanked(at_s):
            raise PhaselibError("This moment has no picture to keep, or it is blanked.")
        jpeg: bytes = subprocesses.call_in_subprocess(
            "phaselib.jobs.frame_extraction:extract_jpeg",
            self._library.root,
            case.id,
            at_s,
            crash_message="The frame could not be read.",
            timeout_s=_TIMEOUT_S,
        )
        with self._begin_write_as_viewer(case.id) as db:
            current_case = fetch_case(self._library, db, case.id)
            if not current_case or current_case.media_version != case.media_version:
                raise PhaselibError("This case's recording has changed. Reload the page.")
            query = "SELECT count(*) FROM rubric_stills WHERE case_id = ? AND rubric = ?"
            if db.execute(query, (case.id, rubric_id)).fetchone()[0] >= rubric.still_count:
                raise PhaselibError(
                    f"{rubric.name} keeps {rubric.still_count} frames. Remove one first."
                )
            db.execute(
                "INSERT INTO rubric_stills VALUES (NULL, ?, ?, ?, ?, ?)",
                (case.id, rubric_id, at_s, self._viewer.id, jpeg),
            )

    def remove(self, case: Case, still_id: int) -> None:
        with self._begin_write_as_viewer(case.id) as db:
            query = "DELETE FROM rubric_stills WHERE case_id = ? AND id = ? RETURNING author_id"
            for [author_id] in db.execute(query, (case.id, still_id)).fetchall():
                if not self._can_remove(author_id):
                    raise PermissionDeniedError("Only an educator can remove another's frame.")

    def _can_remove(self, author_id: int) -> bool:
        return author_id == self._viewer.id or self._viewer.is_educator
