"""Masks: rectangles that hide the text that a recorder burns into its frames."""

from collections.abc import Collection, Iterable

from phaselib.errors import PhaselibError
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.records import Mask, validate_single_line
from phaselib.media.redaction import Box
from phaselib.serialization import from_json, to_json


class Masks(ViewerScopedStore):
    def list_all(self) -> dict[int, Mask]:
        with self._library.begin_read() as db:
            rows = db.execute(
                "SELECT *, (SELECT count(*) FROM case_masks WHERE mask_id = masks.id) AS cases "
                "FROM masks ORDER BY fold(name)"
            )
            return {
                row["id"]: Mask(
                    row["name"],
                    from_json(tuple[Box, ...], row["boxes"]),
                    bool(row["for_new_cases"]),
                    row["cases"],
                )
                for row in rows
            }

    def save(
        self, mask_id: int | None, name: str, boxes: Iterable[Box], for_new_cases: bool = False
    ) -> int:
        """Change a mask for all its cases, or add one if `mask_id` is None."""
        name = validate_single_line(name, "a name for the recorder")
        with self._library.begin_write() as db:
            duplicate_query = "SELECT 1 FROM masks WHERE fold(name) = fold(?) AND id IS NOT ?"
            if db.execute(duplicate_query, (name, mask_id)).fetchone():
                raise PhaselibError(f"There is a mask named {name} already.")
            if for_new_cases:
                db.execute("UPDATE masks SET for_new_cases = 0")
            cursor = db.execute(
                "INSERT INTO masks VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET name = "
                "excluded.name, boxes = excluded.boxes, for_new_cases = excluded.for_new_cases "
                "RETURNING id",
                (mask_id, name, to_json(list(boxes)), for_new_cases),
            )
            return int(cursor.fetchall()[0]["id"])

    def assign(self, case_ids: Collection[str], mask_id: int) -> None:
        """Apply a mask to cases, in addition to any that they have."""
        with self._begin_write_as_editor(*case_ids) as db:
            if not db.execute("SELECT 1 FROM masks WHERE id = ?", (mask_id,)).fetchall():
                raise PhaselibError("That mask has been deleted.")
            db.executemany(
                "REPLACE INTO case_masks SELECT id, ? FROM cases WHERE id = ?",
                [(mask_id, case_id) for case_id in case_ids],
            )

    def unassign(self, case_id: str, mask_id: int) -> None:
        with self._begin_write_as_editor(case_id) as db:
            query = "DELETE FROM case_masks WHERE case_id = ? AND mask_id = ?"
            db.execute(query, (case_id, mask_id))

    def delete(self, mask_id: int) -> None:
        """Delete a mask that no case uses. Deleting one in use could expose a patient's name."""
        with self._library.begin_write() as db:
            if db.execute("SELECT 1 FROM case_masks WHERE mask_id = ?", (mask_id,)).fetchall():
                raise PhaselibError("Cases have this mask. Take it off them first.")
            db.execute("DELETE FROM masks WHERE id = ?", (mask_id,))
