"""Reading the tables of the public data sets Cataract-101 and Cataract-1K."""

from pathlib import Path

from phaselib.formats.case_metadata import CaseMetadata
from phaselib.formats.labels import LabelRow, Labels
from phaselib.formats.sheet_reader import Cell, Sheet
from phaselib.formats.tables.fixed_headings import Row, Table, read_rows
from phaselib.formats.times import TimeUnit, has_decimal_commas, normalize_integer, parse_seconds

_CATARACT_101_HEADINGS = {
    name: {name}
    for name in ("videoid", "frameno", "phase", "frames", "fps", "surgeon", "experience")
}
_CATARACT_101_PHASES = (
    *("Incision", "Viscous agent injection", "Rhexis", "Hydrodissection", "Phacoemulsification"),
    *("Irrigation and aspiration", "Capsule polishing", "Lens implant setting-up"),
    *("Viscous agent removal", "Tonifying and antibiotics"),
)
CATARACT_101_COMPANIONS = ("videos.csv", "phases.csv")
_CATARACT_1K_HEADINGS = {name: {name} for name in ("caseid", "comment", "sec", "endsec")}


def read_cataract_101(sheet: Sheet) -> list[Labels] | None:
    """Return the cases in a Cataract-101 table, or None if `sheet` is not one.

    The table has only start frames. `videos.csv` in the same directory gives each case's frame
    count, frame rate and surgeon.
    """
    if not (
        table := Table.find(sheet, "videoid", "frameno", "phase", headings=_CATARACT_101_HEADINGS)
    ):
        return None
    names = {str(number): name for number, name in enumerate(_CATARACT_101_PHASES, 1)}
    cases: dict[str, Labels] = {}
    for row in table.iter_rows():
        phase = row.get_cell("phase")
        label_row = LabelRow(
            phase._replace(text=names.get(normalize_integer(phase.text), phase.text)),
            row.get_cell("frameno"),
        )
        _get_or_create_case(
            cases, row, "videoid", "Cataract-101", "frame", marks_idle=False
        ).rows.append(label_row)
    for row in _read_video_rows(sheet.path.with_name("videos.csv")):
        with row.locate_errors():
            if labels := cases.get(normalize_integer(row.get_text("videoid"))):
                labels.fps = parse_seconds(row.get_text("fps").replace(",", ".")) or None
                labels.rows.append(LabelRow(Cell("idle", ""), row.get_cell("frames")))
                if "surgeon" in row and "experience" in row:
                    name = f"Cataract-101 surgeon {normalize_integer(row.get_text('surgeon'))}"
                    role = (
                        "Staff"
                        if normalize_integer(row.get_text("experience")) == "2"
                        else "Trainee"
                    )
                    labels.metadata = CaseMetadata(name, role=role)
    return list(cases.values())


def read_cataract_1k(sheet: Sheet) -> list[Labels] | None:
    """Return the cases in a Cataract-1K table, or None if `sheet` is not one.

    It reads the columns in seconds, since the frame rate differs between cases.
    """
    if not (table := Table.find(sheet, *_CATARACT_1K_HEADINGS, headings=_CATARACT_1K_HEADINGS)):
        return None
    rows = list(table.iter_rows())
    decimal_commas = has_decimal_commas(
        row.get_cell(heading).text for row in rows for heading in ("sec", "endsec")
    )
    cases: dict[str, Labels] = {}
    for row in rows:
        labels = _get_or_create_case(
            cases, row, "caseid", "Cataract-1K", "s", marks_idle=True, decimal_commas=decimal_commas
        )
        # The published data set has a row of zero duration.
        if row.get_cell("sec").text != row.get_cell("endsec").text:
            labels.rows.append(LabelRow(*map(row.get_cell, ("comment", "sec", "endsec"))))
    return list(cases.values())


def _get_or_create_case(
    cases: dict[str, Labels],
    row: Row,
    column: str,
    source_name: str,
    unit: TimeUnit,
    **layout: bool,
) -> Labels:
    row.check_width()
    with row.locate_errors():
        name = normalize_integer(row.get_text(column))
    return cases.setdefault(name, Labels(name, fixed_unit=unit, source_name=source_name, **layout))  # type: ignore[arg-type]


def _read_video_rows(path: Path) -> list[Row]:
    return (
        read_rows(path, "videoid", "frames", "fps", headings=_CATARACT_101_HEADINGS)
        if path.is_file()
        else []
    )
