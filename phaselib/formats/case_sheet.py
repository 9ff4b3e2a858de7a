"""A case log whose rows are looked up by the path of a recording."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.formats.case_metadata import CaseMetadata
from phaselib.formats.detection import read_tables
from phaselib.formats.labels import Labels, Notice
from phaselib.formats.options import AmbiguityError, ImportOptions, Remedy
from phaselib.formats.sheet_reader import normalize_text
from phaselib.formats.times import normalize_integer
from phaselib.procedures import Procedure

type _PathKey = tuple[str, ...]


class CaseSheet:
    """A log in which a row identifies a file by its name, its stem, or the end of its path."""

    def __init__(
        self, path: Path, options: ImportOptions, procedure: Procedure | None = None
    ) -> None:
        self._path, self._options, self._procedure = path, options, procedure
        self._files: dict[_PathKey, set[Path]] = defaultdict(set)
        self.reload()

    def reload(self) -> None:
        content = read_tables(self._path, self._procedure, self._options, is_log=True)
        if content.error:
            raise content.error
        for mapping in (mapping for mapping in content.mappings if mapping.layout):
            # raise early, since an ambiguous column affects every row
            for row_index in mapping.row_indices:
                for field in mapping.columns_by_field:
                    if len(mapping.columns_by_field[field]) > 1:
                        mapping.get_cell(row_index, field)
        has_videos = any(labels.videos for labels in content.cases)
        self._rows: dict[_PathKey, list[Labels]] = defaultdict(list)
        self.notices = content.notices
        for labels in content.cases:
            if name := next(iter(labels.videos), "") if has_videos else labels.case_id:
                self._rows[_make_key(normalize_integer(name))].append(labels)
            else:
                reason = labels.error if labels.error and not labels.metadata_cells else "no video"
                self.notices.append(Notice(labels.location or labels.name, f"all of it ({reason})"))
        if not self._rows:
            raise AmbiguityError(
                f"{self._path.name} has no row that names a file.",
                Remedy("a column does", "column", "HEADING=video"),
            )

    def register_paths(self, paths: Sequence[Path]) -> None:
        for path in paths:
            if key := self._find_key(path):
                self._files[key].add(path)

    def match(self, path: Path) -> tuple[CaseMetadata, str | None] | None:
        """Return the metadata and the case id for `path`, or None if no row identifies it."""
        if not (key := self._find_key(path)):
            return None
        first_row, *other_rows = rows = self._rows[key]
        if len({file.parent for file in self._files[key]}) > 1:
            raise PhaselibError(
                f"{first_row.location}: {len(self._files[key])} recordings are named {path.name}. "
                "Give its folder too."
            )
        for row in rows:
            if error := row.error or row.metadata_error:
                raise error
        for other_row in other_rows:
            if (other_row.metadata, other_row.case_id) != (first_row.metadata, first_row.case_id):
                raise PhaselibError(
                    f"{other_row.location}: {first_row.location} says otherwise of this file."
                )
        return first_row.metadata, first_row.case_id or None

    def list_unmatched_names(self) -> list[str]:
        """Return the file names in the log that match no path passed to `register_paths`."""
        rows = (rows[0] for key, rows in self._rows.items() if not self._files[key])
        return [next(iter(row.videos), row.case_id) for row in rows]

    def _find_key(self, path: Path) -> _PathKey | None:
        """Return the key of the longest trailing part of `path` that a row has, or None."""
        full_key, stem_key = _make_key(path.as_posix()), _make_key(path.with_suffix("").as_posix())
        keys = (key[start:] for start in range(len(full_key)) for key in (full_key, stem_key))
        return next((key for key in keys if key in self._rows), None)


def _make_key(path: str) -> _PathKey:
    parts = re.split(r"[/\\]", normalize_text(path).casefold())
    return tuple(part for part in parts if part not in ("", "."))
