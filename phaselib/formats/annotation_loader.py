"""Loading the cases in annotation files and logs, and matching each to a nearby recording."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from phaselib.errors import PhaselibError, wrap_error
from phaselib.formats.case_names import normalize_name
from phaselib.formats.detection import ANNOTATION_SUFFIXES, FileContent, read_file
from phaselib.formats.entry import AnnotatedCase, build_entry
from phaselib.formats.labels import Labels, Notice
from phaselib.formats.merging import merge_entries
from phaselib.formats.options import IGNORE, ImportOptions
from phaselib.formats.readers.cataract_datasets import CATARACT_101_COMPANIONS
from phaselib.formats.recording_index import RecordingIndex, list_nearby_recordings
from phaselib.formats.tables.mapping import TableMapping
from phaselib.formats.tables.mapping_inference import UnknownLayoutError
from phaselib.media.discovery import is_recording, list_files
from phaselib.procedures import Procedure, normalize_label

_MIN_CASES_FOR_VOCABULARY = 5
_MAX_LISTED_FILES = 20
_OTHER_FILE_TEXT = "all of it (no annotation file)"
_DEFAULT_OPTIONS = ImportOptions()


@dataclass
class Annotations:
    entries: list[AnnotatedCase] = field(default_factory=list)
    mappings: list[TableMapping] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    """Every file, sheet, row and column that was not read."""
    step_ids_by_label: dict[str, str | None] = field(default_factory=dict)
    """Each label that has times, with its step, `IGNORE`, or None if it is unknown."""


def read_entries(
    path: Path, procedure: Procedure, options: ImportOptions = _DEFAULT_OPTIONS
) -> list[AnnotatedCase]:
    """Return the cases that have steps in the file `path`, or at any depth of that directory."""
    annotations = read_annotations(path, procedure, options)
    if entries := [entry for entry in annotations.entries if not entry.is_log_only]:
        return entries
    raise PhaselibError(f"{path} holds no steps in a layout that phaselib knows.")


def read_annotations(
    path: Path | None,
    procedure: Procedure,
    options: ImportOptions = _DEFAULT_OPTIONS,
    more_files: Sequence[Path] = (),
    recordings: Iterable[Path] | None = None,
) -> Annotations:
    """Read the file or directory `path`, and `more_files`, as one import.

    A file that is passed explicitly gives an error if its layout is unknown. One that is only
    discovered in the directory gives a notice. If `recordings` is None, the recordings in or near
    `path` are used.
    """
    if path and not path.exists():
        raise PhaselibError(f"{path} does not exist.")
    discovered_files = list_files(path) if path and path.is_dir() else []
    named_files = [*([path] if path and not path.is_dir() else []), *more_files]
    if recordings is None:
        is_file = path and not path.is_dir()
        recordings = (
            list_nearby_recordings(path)
            if path and is_file
            else filter(is_recording, discovered_files)
        )
    loader = _Loader(procedure, options, RecordingIndex(recordings))
    named_paths = {file.resolve() for file in named_files}
    loader.read_files(
        [f for f in discovered_files if not is_recording(f) and f.resolve() not in named_paths],
        list(dict.fromkeys(named_files)),
    )
    return loader.build_annotations()


class _Loader:
    def __init__(self, procedure: Procedure, options: ImportOptions, index: RecordingIndex) -> None:
        steps_by_label = {text: step for text, step in options.labels.items() if step != IGNORE}
        self._procedure = procedure.with_labels(steps_by_label)
        self._options, self._recording_index = options, index
        self._annotations = Annotations()
        self._cases: list[tuple[Path, Labels]] = []

    def read_files(self, discovered_files: list[Path], named_files: list[Path]) -> None:
        contents: dict[Path, FileContent] = {}
        other_names = defaultdict(list)
        for file in (*discovered_files, *named_files):
            is_named = file in named_files
            # Cholec80 stores a second copy of each case's labels, as timestamps, next to its video.
            if is_named or (
                file.suffix.lower() in ANNOTATION_SUFFIXES and not file.stem.endswith("-timestamp")
            ):
                contents[file] = self._read_file(file, is_named)
            else:
                other_names[file.suffix.lower()].append(file.name)
        for suffix, names in other_names.items():
            exceeds_limit = len(names) > _MAX_LISTED_FILES
            sources = [f"{len(names):,} {suffix} files"] if exceeds_limit else names
            self._annotations.notices += [Notice(source, _OTHER_FILE_TEXT) for source in sources]
        companion_files = {
            file.with_name(name)
            for file, content in contents.items()
            if any(labels.source_name == "Cataract-101" for labels in content.cases[:1])
            for name in CATARACT_101_COMPANIONS
        }
        for file, content in contents.items():
            if file not in companion_files:
                self._add_content(file, content, file in named_files)

    def _read_file(self, file: Path, is_named: bool) -> FileContent:
        try:
            return read_file(file, self._procedure, self._options, is_named)
        except (PhaselibError, OSError) as error:
            return FileContent(error=wrap_error(error))

    def _add_content(self, file: Path, content: FileContent, is_named: bool) -> None:
        self._annotations.mappings += content.mappings
        self._cases += [(file, labels) for labels in content.cases]
        if content.error and (is_named or not isinstance(content.error, UnknownLayoutError)):
            self._cases.append((file, Labels(file.name, error=content.error)))
        elif content.error and not content.notices:
            self._annotations.notices.append(Notice(file.name, "all of it (in no known layout)"))
        else:
            self._annotations.notices += content.notices

    def build_annotations(self) -> Annotations:
        names = (name for _, labels in self._cases for name in (labels.name, *labels.videos))
        exact_names, entries = set(map(normalize_name, names)), []
        for file, labels in self._cases:
            recordings = self._find_recordings(file, labels, exact_names)
            entries.append(build_entry(labels, file, recordings, self._procedure, self._options))
        self._annotations.entries = self._mark_not_assessed(merge_entries(entries))
        self._collect_labels(entries)
        return self._annotations

    def _find_recordings(self, file: Path, labels: Labels, exact_names: set[str]) -> list[Path]:
        if len(labels.videos) > 1:
            labels.warnings = [*labels.warnings, "It names several videos, so none was attached."]
            return []
        if labels.is_unnamed or not self._recording_index.paths:
            return []
        return self._recording_index.find_nearest(
            next(iter(labels.videos), labels.name), file, exact_names
        )

    def _collect_labels(self, entries: list[AnnotatedCase]) -> None:
        ignored_labels = {
            normalize_label(text) for text, step in self._options.labels.items() if step == IGNORE
        }
        rows_by_label = {row.label.text: row for entry in entries for row in entry.rows}
        for text, row in rows_by_label.items():
            step_id = (
                IGNORE
                if normalize_label(text) in ignored_labels
                else self._procedure.find_step_id(text)
            )
            if text and (step_id or not row.is_end_marker):
                self._annotations.step_ids_by_label[text] = step_id

    def _mark_not_assessed(self, entries: list[AnnotatedCase]) -> list[AnnotatedCase]:
        """Return `entries` with the steps that no file mentions added to `not_assessed`.

        The annotators may have had no label for such a step. This is assumed for an optional step,
        and for any step if there are at least `_MIN_CASES_FOR_VOCABULARY` cases. In an excerpt,
        every absent step is not assessed.
        """
        labeled_ids = {step for entry in entries for step in entry.labeled_steps or ()}
        has_many_cases = sum(bool(entry.timeline) for entry in entries) >= _MIN_CASES_FOR_VOCABULARY
        unlabeled_ids = {
            step.id
            for step in self._procedure.steps
            if step.id not in labeled_ids and (step.optional or has_many_cases)
        }

        def mark_entry(entry: AnnotatedCase) -> AnnotatedCase:
            if not (timeline := entry.timeline):
                return entry
            step_ids = {
                *timeline.not_assessed,
                *(() if entry.labeled_steps is None else unlabeled_ids),
            }
            if self._options.is_excerpt:
                step_ids |= {*self._procedure.step_ids} - {s.step for s in timeline.segments}
            if step_ids == {*timeline.not_assessed}:
                return entry
            not_assessed = tuple(step.id for step in self._procedure.steps if step.id in step_ids)
            return replace(entry, timeline=replace(timeline, not_assessed=not_assessed))

        return list(map(mark_entry, entries))
