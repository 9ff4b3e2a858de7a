"""Bulk import of recordings with their metadata, and polling a directory for new ones."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.formats.case_metadata import CaseMetadata
from phaselib.formats.case_sheet import CaseSheet
from phaselib.formats.path_pattern import PathPattern
from phaselib.formats.summary import summarize_notices
from phaselib.formatting import join_names
from phaselib.library import CaseDetails, View
from phaselib.library.records import AddResult
from phaselib.media.discovery import list_recordings


@dataclass
class BulkImporter:
    """Adds recordings with metadata from `sheet`, `pattern` and `details`, in that precedence."""

    view: View
    details: CaseDetails
    sheet: CaseSheet | None = None
    pattern: PathPattern | None = None
    join: bool = False
    """Join the files of one case. Files that are passed individually all belong to one case."""

    def __post_init__(self) -> None:
        self._initial_roster = self.view.roster.get_names(include_outside=False)
        self._unmatched_file_names: list[str] = []
        self._joined_file_names: list[str] = []
        self._case_ids_by_key: dict[object, str] = {}

    def register_paths(self, root: Path, paths: Sequence[Path]) -> None:
        """Register all `paths` before adding any, since one date can set the format of all."""
        if self.join and root.is_dir() and not (self.sheet or self.pattern):
            raise PhaselibError(
                "To join the files in a folder, say which belong together: with {case} in a "
                "pattern, or a column case in a spreadsheet."
            )
        if self.sheet:
            self.sheet.register_paths([path.absolute() for path in paths])
        if self.pattern:
            self.pattern.infer_date_order([_get_relative_path(root, path) for path in paths])

    def add(self, root: Path, path: Path) -> AddResult:
        """Add the recording at `path`, which is under the directory `root` or is `root` itself."""
        matches = (
            self.sheet.match(path.absolute()) if self.sheet else None,
            self.pattern.match(_get_relative_path(root, path)) if self.pattern else None,
        )
        metadata, case_name = CaseMetadata(), None
        for match in filter(None, matches):
            metadata, case_name = metadata.fill_from(match[0]), case_name or match[1]
        if (self.sheet or self.pattern) and not any(matches):
            self._unmatched_file_names.append(path.name)
        result = self.view.recording_importer.add_by_path(path, self.details, metadata)
        if self.join and (case_name or root == path):
            first_case_id = self._case_ids_by_key.setdefault(
                (case_name, metadata.surgeon, metadata.date), result.case_id
            )
            is_newly_joined = not result.is_new and first_case_id != result.case_id
            case_id = self.view.parts.join([first_case_id, result.case_id])
            self._joined_file_names += [path.name] * is_newly_joined
            return AddResult(case_id, result.is_new or is_newly_joined)
        return result

    def list_remarks(self) -> list[str]:
        """Return messages for the user to review after all recordings have been added."""
        new_trainee_names = [
            person.name
            for person in self.view.roster.list_people()
            if person.id not in self._initial_roster and person.role == "Trainee"
        ]
        names_by_remark = {
            "New on the roster as trainees, which you can change on Surgeons": new_trainee_names,
            "Already in the library, and now joined to their operation's case": (
                self._joined_file_names
            ),
            "Not in the spreadsheet or the pattern": self._unmatched_file_names,
            "In the spreadsheet, but not found": self.sheet.list_unmatched_names()
            if self.sheet
            else [],
        }
        remarks = [
            f"{text}: {join_names(names, 10)}." for text, names in names_by_remark.items() if names
        ]
        return remarks + summarize_notices(self.sheet.notices if self.sheet else ())


class DirectoryWatcher:
    """Polls a directory, since network drives do not send change notifications."""

    def __init__(self, directory: Path, settle_s: float) -> None:
        self.directory, self._settle_s = directory, settle_s
        self._file_states: dict[Path, tuple[tuple[int, int], float | None]] = {}

    def iter_stable_files(self) -> Iterator[Path]:
        """Yield each file once it is unchanged for `settle_s`, and again after a later change."""
        with suppress(OSError):  # the drive may be temporarily unavailable
            for path in list_recordings(self.directory):
                with suppress(OSError):
                    state = (path.stat().st_size, path.stat().st_mtime_ns)
                    previous_state, changed_at = self._file_states.get(path, (None, None))
                    if state != previous_state:
                        self._file_states[path] = state, time.monotonic()
                    elif changed_at is not None and time.monotonic() - changed_at >= self._settle_s:
                        self._file_states[path] = state, None
                        yield path


def _get_relative_path(root: Path, path: Path) -> Path:
    return Path(path.name) if root == path else path.relative_to(root)
