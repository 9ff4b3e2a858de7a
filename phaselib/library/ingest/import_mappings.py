"""Saved column and label mappings for table imports."""

import json
import sqlite3
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from phaselib.errors import PhaselibError
from phaselib.formats.options import ImportOptions
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.records import validate_single_line

_SETTING_NAME = "import_mappings"


@dataclass(frozen=True)
class SavedMapping:
    options: ImportOptions
    signatures: frozenset[str]
    """The heading signatures of the tables that the mapping was saved for."""


class ImportMappings(ViewerScopedStore):
    """Mappings are stored per procedure, since labels map to the procedure's steps."""

    def list_all(self, procedure_id: str) -> dict[str, SavedMapping]:
        with self._library.begin_read() as db:
            stored_mappings = _read_setting(db).get(procedure_id, {})
        return {
            name: SavedMapping(
                ImportOptions(
                    columns=stored["columns"],
                    labels=stored["labels"],
                    header_rows=stored["header_rows"],
                    time_unit=stored["time_unit"],
                    fps=stored["fps"],
                    date_order=stored["date_order"],
                    fix_overlaps=stored["fix_overlaps"],
                ),
                frozenset(stored["signatures"]),
            )
            for name, stored in stored_mappings.items()
        }

    def get_options(self, procedure_id: str, name: str) -> ImportOptions:
        if name not in (mappings := self.list_all(procedure_id)):
            hint = f" Choose from: {', '.join(mappings)}." if mappings else ""
            raise PhaselibError(f'No mapping is saved as "{name}".{hint}')
        return mappings[name].options

    def find_name(self, procedure_id: str, signatures: Collection[str]) -> str | None:
        """Return the name of the last saved mapping that covers all `signatures`, if any."""
        mappings = reversed(self.list_all(procedure_id).items())
        return next(
            (
                name
                for name, mapping in mappings
                if signatures and mapping.signatures >= {*signatures}
            ),
            None,
        )

    def save(
        self, procedure_id: str, name: str, options: ImportOptions, signatures: Iterable[str]
    ) -> str:
        """Save `options`, except case-specific overrides, and return the normalized `name`."""
        name, header_rows = (
            validate_single_line(name, "a name for the mapping"),
            {*options.header_rows.values()},
        )
        stored = {
            "columns": dict(options.columns),
            "labels": dict(options.labels),
            "header_rows": {"": header_rows.pop()} if len(header_rows) == 1 else {},
            "time_unit": options.time_unit,
            "fps": options.fps,
            "date_order": options.date_order,
            "fix_overlaps": options.fix_overlaps,
            "signatures": sorted(signatures),
        }
        self._replace(procedure_id, name, stored)
        return name

    def delete(self, procedure_id: str, name: str) -> None:
        self._replace(procedure_id, name, None)

    def _replace(self, procedure_id: str, name: str, stored: dict[str, object] | None) -> None:
        with self._library.begin_write() as db:
            setting = _read_setting(db)
            setting.setdefault(procedure_id, {}).pop(name, None)
            if stored:
                setting[procedure_id][name] = stored
            db.execute("REPLACE INTO settings VALUES (?, ?)", (_SETTING_NAME, json.dumps(setting)))


def _read_setting(db: sqlite3.Connection) -> dict[str, dict[str, Any]]:
    row = db.execute("SELECT value FROM settings WHERE name = ?", (_SETTING_NAME,)).fetchone()
    setting: dict[str, dict[str, Any]] = json.loads(row[0]) if row else {}
    return setting
