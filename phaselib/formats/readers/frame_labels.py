"""Files with a line for each frame: Cholec80, HeiChole, CATARACTS and Cataract-21."""

import csv
import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path

from phaselib.formats.labels import LabelRow, Labels
from phaselib.formats.sheet_reader import Cell, normalize_text, read_text
from phaselib.formats.tables.headings import TIME_FIELDS, parse_heading
from phaselib.procedures import Procedure, load_bundled_procedure, normalize_label

_MAX_HEADER_LINES = 10
_SAMPLE_LINE_COUNT = 200
_CATARACT_21_HINT = "Neither its file nor a recording gives the frame rate. Cataract-21's is 25."
_CHOLEC80_NAME = re.compile(r"(.*)-phase(?: ?\(\d+\))?", re.I)
_HEICHOLE_NAME = re.compile(r"(.*)_Annotation_Phase(?: ?\(\d+\))?", re.I)
_LINE = re.compile(r'["\s]*(\d{1,9})(?:\.0+)?"?[\s,;|]+"?(.*?)(?:\.0+)?["\s,;|]*')
_CATARACTS_LABELS = (
    *("idle", "Toric Marking", "Implant Ejection", "Incision", "Viscodilatation", "Capsulorhexis"),
    *("Hydrodissetion", "Nucleus Breaking", "Phacoemulsification", "Vitrectomy"),
    *("Irrigation/Aspiration", "Preparing Implant", "Manual Aspiration", "Implantation"),
    *("Positioning", "OVD Aspiration", "Suturing", "Sealing Control", "Wound Hydratation"),
)


def read_frame_list(path: Path, procedure: Procedure) -> list[Labels] | None:
    """Return the labels in `path`, or None if its name and header match no per-frame layout.

    A subsampled copy, which keeps only some of the lines, is accepted.
    """
    lines = _select_two_columns(read_text(path).splitlines())
    headers = {normalize_label(line) for line in lines[:_MAX_HEADER_LINES]}
    cholec80, heichole = (name.fullmatch(path.stem) for name in (_CHOLEC80_NAME, _HEICHOLE_NAME))
    name = normalize_text(name_match[1] if (name_match := cholec80 or heichole) else path.stem)
    if "framesteps" in headers:
        labels = Labels(name, fixed_unit="frame", default_fps=30, marks_idle=True)
        labels.source_name = "CATARACTS" if re.fullmatch(r"(train|dev|test)\d\d", name) else None
        return [_fill_rows(labels, path, lines, procedure, _CATARACTS_LABELS, first_frame=1)]
    if heichole:
        labels = Labels(name, fixed_unit="frame", marks_idle=False)
        labels.source_name = "HeiChole" if re.fullmatch(r"Hei-?Chole\d+", name) else None
        return [
            _fill_rows(
                labels, path, lines, procedure, load_bundled_procedure("cholecystectomy").step_ids
            )
        ]
    if cholec80 or "framephase" in headers:
        labels = Labels(name, fixed_unit="frame", fps=25, marks_idle=False)
        labels.source_name = "Cholec80" if cholec80 and re.fullmatch(r"video\d\d", name) else None
        return [_fill_rows(labels, path, lines, procedure, [step.id for step in procedure.steps])]
    if _has_row_per_frame(lines):
        labels = Labels(name, fixed_unit="frame", fps_hint=_CATARACT_21_HINT)
        is_published = re.fullmatch(r"case_?\d+", name) and "not_initialized" in lines[0]
        labels.source_name = "Cataract-21" if is_published else None
        return [_fill_rows(labels, path, lines, procedure, ())]
    return None


def _has_row_per_frame(lines: list[str]) -> bool:
    """Return whether `lines` are evenly spaced frames with repeated labels, and no other unit."""
    top_lines = list(takewhile(lambda line: not _LINE.fullmatch(line), lines[:_MAX_HEADER_LINES]))
    headings = (parse_heading(text) for line in top_lines for text in re.split(r"[\t,;|]", line))
    if any(heading.field in TIME_FIELDS and heading.unit != "frame" for heading in headings):
        return False
    lines = lines[len(top_lines) :]
    matches = [_LINE.fullmatch(line) for line in lines[:_SAMPLE_LINE_COUNT] if line.strip(' ,;\t"')]
    rows = [(int(match[1]), match[2]) for match in matches if match]
    if len(rows) < max(len(matches), 3) or any(re.search(r"[,;\t|]", label) for _, label in rows):
        return False
    is_even = len({later - earlier for (earlier, _), (later, _) in pairwise(rows)}) == 1
    is_repeated = any(earlier == later for (_, earlier), (_, later) in pairwise(rows))
    return is_even and is_repeated and not rows[0][1].isdecimal()


def _select_two_columns(lines: list[str]) -> list[str]:
    """Return `lines` reduced to a frame and a step column, in that order."""
    for line_number, line in enumerate(lines[:_MAX_HEADER_LINES]):
        separator = max("\t,;|", key=line.count)
        cells = [normalize_label(cell) for cell in line.split(separator)]
        steps = [index for index, cell in enumerate(cells) if cell in ("phase", "steps")]
        if steps and "frame" in cells and "start" not in cells and cells[1:] != [cells[steps[0]]]:
            rows = csv.reader(lines[line_number:], delimiter=separator)
            column_indices = (cells.index("frame"), steps[0])
            pairs = (
                "\t".join(row[index] for index in column_indices if index < len(row))
                for row in rows
            )
            return [*lines[:line_number], *pairs]
    return lines


def _fill_rows(
    labels: Labels,
    path: Path,
    lines: list[str],
    procedure: Procedure,
    numbered_steps: Sequence[str],
    first_frame: int = 0,
) -> Labels:
    starts: list[tuple[Cell, Cell]] = []
    frame, spacing, label = -1, 1, None
    for line_number, line in enumerate(lines, 1):
        match = _LINE.fullmatch(line)
        if not match and _is_ignorable(line, procedure, heading=not starts):
            continue
        location = f"{path.name}, row {line_number}"
        if not match or int(match[1]) <= frame:
            labels.error = Cell("", location).make_error(
                "expected a higher frame number and then a step."
            )
            break
        frame, spacing = int(match[1]), int(match[1]) - frame
        first_frame = min(first_frame, frame)
        if match[2] != label:
            label = match[2]
            is_step_number = (
                label.isdecimal()
                and not procedure.has_label(label)
                and int(label) < len(numbered_steps)
            )
            step = numbered_steps[int(label)] if is_step_number else normalize_text(label)
            starts.append((Cell(step, location), Cell(str(frame - first_frame), location)))
    ends = [start for _, start in starts[1:]] + [Cell(str(frame + spacing - first_frame), "")]
    labels.has_row_per_frame = True
    labels.rows = [LabelRow(*start, end) for start, end in zip(starts, ends, strict=False)]
    return labels


def _is_ignorable(line: str, procedure: Procedure, heading: bool) -> bool:
    """Return whether `line` is empty, or is a title or header if `is_header` is true."""
    cells = [cell for cell in re.split(r"[\t,;|]", line) if cell.strip(' "')]
    return not any(map(procedure.has_label, cells)) if heading else not cells
