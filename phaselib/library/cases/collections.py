"""User-defined collections: playlists of case spans, and sets of cases used as references."""

import sqlite3
from collections.abc import Collection

from phaselib.errors import PhaselibError
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.records import Case, PlaylistItem, validate_single_line
from phaselib.timeline import Span

MAX_PLAYLIST_ITEMS = 100


class _NamedCollectionStore(ViewerScopedStore):
    """Base class for a table of named collections. Presentation mode names them by id."""

    _table: str
    _noun: str

    def get_names(self) -> dict[int, str]:
        with self._library.begin_read() as db:
            names = dict(db.execute(f"SELECT id, name FROM {self._table} ORDER BY id DESC"))
        return (
            {collection_id: f"{self._noun} {collection_id}" for collection_id in names}
            if self._viewer.presenting
            else names
        )

    def delete(self, collection_id: int) -> None:
        self._require_educator()
        with self._library.begin_write() as db:
            db.execute(f"DELETE FROM {self._table} WHERE id = ?", (collection_id,))

    def _find_or_add(self, db: sqlite3.Connection, name: str) -> int:
        self._require_educator()
        name = validate_single_line(name, f"a name for the {self._noun.lower()}")
        query = f"SELECT id FROM {self._table} WHERE fold(name) = fold(?)"
        rows = db.execute(query, (name,)).fetchall()
        insert_sql = f"INSERT INTO {self._table} (name) VALUES (?) RETURNING id"
        return int((rows or db.execute(insert_sql, (name,)).fetchall())[0]["id"])

    def _require_educator(self) -> None:
        self._viewer.require("educator", f"change a {self._noun.lower()}")


class Playlists(_NamedCollectionStore):
    _table = "playlists"
    _noun = "Playlist"

    def list_items(self, playlist_id: int) -> list[PlaylistItem]:
        with self._library.begin_read() as db:
            query = "SELECT * FROM moments WHERE playlist_id = ? ORDER BY place"
            return [
                PlaylistItem(
                    row["case_id"],
                    Span(row["start_s"], row["end_s"]),
                    "" if self._viewer.presenting else row["note"],
                    row["id"],
                    row["caption"],
                )
                for row in db.execute(query, (playlist_id,))
            ]

    def add(self, name: str, items: Collection[tuple[Case, Span, str]], caption: str = "") -> int:
        """Append `items` to the playlist `name`, creating it if needed, and return its id.

        Each item is a case, a span of that case, and a note. All of them get `caption`.
        """
        with self._library.begin_write() as db:
            playlist_id = self._find_or_add(db, name)
            for case, span, note in items:
                case.check_within(span.start_s)
                db.execute(
                    "INSERT INTO moments SELECT NULL, ?, id, ?, ?, ?, "
                    "(SELECT ifnull(max(place), 0) + 1 FROM moments), ? FROM cases WHERE id = ?",
                    (
                        playlist_id,
                        span.start_s,
                        span.end_s,
                        validate_single_line(note, None),
                        validate_single_line(caption, None),
                        case.id,
                    ),
                )
            count_query = "SELECT count(*) FROM moments WHERE playlist_id = ?"
            if db.execute(count_query, (playlist_id,)).fetchone()[0] > MAX_PLAYLIST_ITEMS:
                raise PhaselibError(f"A playlist holds at most {MAX_PLAYLIST_ITEMS} moments.")
        return playlist_id

    def set_caption(self, item_id: int, caption: str) -> None:
        with self._library.begin_write() as db:
            values = (validate_single_line(caption, None), item_id)
            db.execute("UPDATE moments SET caption = ? WHERE id = ?", values)

    def swap(self, first_id: int, second_id: int) -> None:
        with self._library.begin_write() as db:
            query = "SELECT id, place FROM moments WHERE id IN (?, ?)"
            positions = dict(db.execute(query, (first_id, second_id)))
            swapped_rows = zip(reversed(positions.values()), positions, strict=True)
            db.executemany("UPDATE moments SET place = ? WHERE id = ?", swapped_rows)

    def remove(self, item_id: int) -> None:
        with self._library.begin_write() as db:
            db.execute("DELETE FROM moments WHERE id = ?", (item_id,))


class ReferenceSets(_NamedCollectionStore):
    _table = "reference_sets"
    _noun = "Reference"

    def list_sources(self) -> list[str]:
        """Return the names of the outside data sets in the library."""
        with self._library.begin_read() as db:
            query = "SELECT DISTINCT source FROM cases WHERE source NOTNULL ORDER BY source"
            return [row[0] for row in db.execute(query)]

    def get_members(self) -> dict[int, set[str]]:
        members: dict[int, set[str]] = {}
        with self._library.begin_read() as db:
            for set_id, case_id in db.execute("SELECT set_id, case_id FROM reference_cases"):
                members.setdefault(set_id, set()).add(case_id)
        return members

    def add(self, name: str, case_ids: Collection[str]) -> int:
        """Add cases to the set `name`, creating it if needed, and return its id.

        A case counts in comparisons only once it is confirmed.
        """
        with self._library.begin_write() as db:
            set_id = self._find_or_add(db, name)
            db.executemany(
                "REPLACE INTO reference_cases SELECT ?, id FROM cases WHERE id = ?",
                [(set_id, case_id) for case_id in case_ids],
            )
        return set_id
