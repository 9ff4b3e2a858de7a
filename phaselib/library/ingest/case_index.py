"""Constant-time lookup of the library's cases by name, during one import."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from phaselib.formats.case_names import make_name_key, normalize_name
from phaselib.formats.entry import AnnotatedCase
from phaselib.library.records import MAX_TITLE_LENGTH


class CaseIndex:
    def __init__(self, procedure_id: str, entries: Iterable[AnnotatedCase]) -> None:
        self._procedure_id, self._last_number = procedure_id, 0
        self._entry_names = {normalize_name(entry.name) for entry in entries}
        self._ids_by_key: dict[str, set[str]] = defaultdict(set)
        self._names_by_id: dict[str, set[str]] = defaultdict(set)
        self._claimed_ids: set[str] = set()
        self._created_ids: set[str] = set()

    def refresh(self, db: sqlite3.Connection) -> None:
        """Index the cases added since the last call, for example by another browser tab."""
        rows = db.execute(
            "SELECT cases.rowid, cases.id, title, imported_as, file_name FROM cases "
            "LEFT JOIN parts ON case_id = cases.id "
            "WHERE procedure IN (?, '') AND cases.rowid > ?",
            (self._procedure_id, self._last_number),
        )
        for number, case_id, title, imported_key, file_name in rows:
            self._last_number = max(self._last_number, number)
            if case_id not in self._created_ids:
                names = {title, (file_name or "").rpartition(".")[0]} - {""}
                self._names_by_id[case_id].update(map(normalize_name, names))
                for key in {imported_key, *map(make_name_key, names)} - {None}:
                    self._ids_by_key[key].add(case_id)

    def claim(self, case_id: str, is_new: bool) -> None:
        """Exclude a case that this import has created or matched from later matches."""
        (self._created_ids if is_new else self._claimed_ids).add(case_id)

    def find_ids(self, entry: AnnotatedCase) -> list[str]:
        """Return the ids of the cases that match the name of `entry`.

        Exact matches take precedence, and a case that another entry names exactly is reserved for
        that entry. Several rows of a log may match one case, such as the files of a joined case.
        """
        names = [name for name in (entry.video_name, entry.name[:MAX_TITLE_LENGTH]) if name]
        exact_names = set(map(normalize_name, names))
        for name in names:
            case_ids = self._ids_by_key.get(make_name_key(name), set())
            exact_ids = {
                case_id for case_id in case_ids if exact_names & self._names_by_id[case_id]
            }
            similar_ids = {
                case_id
                for case_id in case_ids
                if self._entry_names.isdisjoint(self._names_by_id[case_id])
            }
            if not entry.is_log_only:
                exact_ids -= self._claimed_ids
            if matching_ids := exact_ids or similar_ids - self._claimed_ids:
                return sorted(matching_ids)
        return []
