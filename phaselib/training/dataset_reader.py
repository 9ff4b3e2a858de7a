"""The reader of a directory of labeled cases. `docs/training.md` describes its layout."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.formats.annotation_loader import read_annotations, read_entries
from phaselib.formats.entry import AnnotatedCase
from phaselib.formats.options import ImportOptions
from phaselib.formats.tables.fixed_headings import Row, read_rows
from phaselib.formats.times import parse_seconds
from phaselib.media.discovery import list_recordings
from phaselib.procedures import Procedure, ProcedureRegistry, normalize_label
from phaselib.timeline import Segment, Span, Timeline
from phaselib.training.dataset import Dataset, LabeledCase, Still

_UNLABELED = ("", "unclear")


def read_dataset(directory: Path, procedure: Procedure, fps: float | None = None) -> Dataset:
    timelines: dict[str, Timeline] = {}
    recordings: dict[str, Path | None] = {}
    for entry in _read_entries(directory, procedure, fps):
        if entry.recording_conflict:
            raise PhaselibError(entry.recording_conflict)
        if entry.is_draft:
            raise PhaselibError(
                f"{entry.name} is a draft in {entry.source.name}, and drafts never train or score "
                "a model. Confirm it and export it again, or remove its rows."
            )
        if entry.name in timelines:
            first = recordings[entry.name]
            raise PhaselibError(f"{first} and {entry.recording} claim the same case name.")
        timelines[entry.name], recordings[entry.name] = entry.get_timeline(), entry.recording
    stills, untimed = _read_stills(directory, timelines)
    instruments = _read_instruments(directory / "tools.csv")
    cases = [
        LabeledCase(
            name,
            timeline,
            tuple(filter(None, [recordings[name]])),
            tuple(sorted(stills[name])),
            instruments[name],
        )
        for name, timeline in sorted(timelines.items())
    ]
    cases += [_build_untimed_case(name, rows, procedure) for name, rows in sorted(untimed.items())]
    if not any(case.has_frames for case in cases):
        raise PhaselibError(
            f"{directory} has no labelled recording. Name each recording as its case in the labels."
        )
    return Dataset(procedure, tuple(cases))


def detect_procedure(
    directory: Path, procedures: ProcedureRegistry, fps: float | None = None
) -> str:
    """Return the id of the procedure that matches the labels. Bare numbers are Cholec80's."""
    case_counts = {
        procedure_id: sum(
            bool(entry.timeline)
            for entry in _read_entries(directory, procedures.load(procedure_id), fps)
        )
        for procedure_id in procedures.list_ids()
    }
    best_ids = [name for name, count in case_counts.items() if count == max(case_counts.values())]
    if len(best_ids) > 1 and "cholecystectomy" not in best_ids:
        raise PhaselibError(f"Name the procedure with --procedure: {', '.join(best_ids)}.")
    return best_ids[0] if len(best_ids) == 1 else "cholecystectomy"


def _read_entries(directory: Path, procedure: Procedure, fps: float | None) -> list[AnnotatedCase]:
    """Return the annotated cases. If `timelines.csv` exists, other tables are ignored."""
    if not directory.is_dir():
        raise PhaselibError(f"{directory} is not a folder.")
    options = ImportOptions(fps=fps, allow_partial_labels=True)
    if not (table := directory / "timelines.csv").exists():
        return read_entries(directory, procedure, options)
    recordings = list_recordings(directory)
    label_paths = (path.with_name(f"{path.stem}-phase.txt") for path in recordings)
    files = [table, *filter(Path.exists, label_paths)]
    return read_annotations(None, procedure, options, files, recordings).entries


def _read_stills(
    directory: Path, timelines: Mapping[str, Timeline]
) -> tuple[dict[str, list[Still]], dict[str, list[Row]]]:
    """Return, by case, the stills with a time in `timelines` and the rows with only a step."""
    stills, untimed = defaultdict(list), defaultdict(list)
    for table in sorted(directory.rglob("stills.csv")):
        for row in read_rows(table, "file", "case"):
            with row.locate_errors():
                case, path = row.get_text("case"), table.parent / row.get_text("file")
                if not path.is_file():
                    raise PhaselibError(f"{path} is missing.")
                if case in timelines:
                    stills[case].append(Still(parse_seconds(row.get_text("time")), path))
                elif "step" not in row:
                    raise PhaselibError(f'the case "{case}" has no timeline.')
                elif normalize_label(row.get_cell("step").text) not in _UNLABELED:
                    untimed[case].append(row)
    return stills, untimed


def _build_untimed_case(name: str, rows: Sequence[Row], procedure: Procedure) -> LabeledCase:
    stills, segments = [], []
    for second, row in enumerate(rows):
        with row.locate_errors():
            segments.append(
                Segment(second, second + 1, procedure.get_step_id(row.get_text("step")))
            )
        stills.append(Still(second, row.table.sheet.path.parent / row.get_text("file")))
    timeline = Timeline.from_spans(procedure.id, segments, procedure.marks_idle)
    return LabeledCase(name, timeline, (), tuple(stills), timed=False)


def _read_instruments(table: Path) -> dict[str, dict[str, list[Span]]]:
    cases: dict[str, dict[str, list[Span]]] = defaultdict(dict)
    for row in read_rows(table, "case", "tool", "start", "end") if table.exists() else ():
        with row.locate_errors():
            cases[row.get_text("case")].setdefault(
                normalize_label(row.get_text("tool")), []
            ).append(row.parse_span())
    return cases
