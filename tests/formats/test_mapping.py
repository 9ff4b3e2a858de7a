import datetime
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font

from phaselib import PhaselibError, read_timelines
from phaselib.formats.annotation_loader import read_annotations
from phaselib.formats.case_metadata import CaseMetadata
from phaselib.formats.summary import summarize_notices
from phaselib.timeline import format_duration
from tests.formats.tables import EXPECTED, ROWS, list_remedies, list_spans, read_rows, write_rows
from tests.synthetic import CATARACT

HEADER = ["step", "start", "end"]
UNITS = {
    "s": str,
    "min": lambda s: s / 60,
    "ms": lambda s: s * 1000,
    "frame": lambda s: s * 25,
    "mm.ss": lambda s: f"{s // 60}.{s % 60:02}",
}
CASE_TIMES = [time_s for _, *times_s in ROWS for time_s in times_s]
LABELS = [label for label, *_ in ROWS]


def build_segment_rows(cases, headings):
    rows = [[name, *row] for name, case_rows in cases.items() for row in case_rows]
    return [["Case", "Step", *headings], *rows]


def build_stacked_rows(cases, headings):
    blocks = ([[name], ["Step", *headings], *rows, []] for name, rows in cases.items())
    return [row for block in blocks for row in block]


def build_step_rows(cases, headings):
    rows = [
        [label, *(t for case in cases.values() for t in case[i][1:])]
        for i, label in enumerate(LABELS)
    ]
    return [
        ["", *(cell for name in cases for cell in (name, ""))],
        ["Step", *headings * len(cases)],
        *rows,
    ]


def build_case_rows(cases, headings):
    header = ["Case", *(f"{label} {heading}" for label in LABELS for heading in headings)]
    return [
        header,
        *([name, *(t for _, *times in rows for t in times)] for name, rows in cases.items()),
    ]


def build_two_header_case_rows(cases, headings):
    names = ["Case", *(cell for label in LABELS for cell in (label, ""))]
    return [names, ["", *headings * len(LABELS)], *build_case_rows(cases, headings)[1:]]


@settings(max_examples=60)
@given(
    st.sampled_from(
        [
            build_segment_rows,
            build_stacked_rows,
            build_step_rows,
            build_case_rows,
            build_two_header_case_rows,
        ]
    ),
    st.sampled_from(list(UNITS)),
    st.sampled_from(["{} ({})", "{}_{}", "{} time [{}]"]),
    st.sampled_from([("Start", "End"), ("BEGIN", "finish")]),
    st.lists(st.integers(0, 300), min_size=2, max_size=3),
    st.sampled_from(["a.csv", "a.xlsx"]),
)
def test_read_annotations_gives_same_timelines_for_every_layout_and_unit(
    tmp_path_factory, build_rows, unit, template, words, offsets_s, name
):
    cases = {
        f"Case {number}": [
            (label, *(UNITS[unit](t + offset_s) for t in times)) for label, *times in ROWS
        ]
        for number, offset_s in enumerate(offsets_s)
    }
    rows = build_rows(cases, [template.format(word, unit) for word in words])
    if unit == "mm.ss" and template == "{}_{}":
        rows = build_rows(cases, [f"{word} mm.ss" for word in words])
    entries = read_rows(tmp_path_factory.mktemp("table"), rows, name, fps=25).entries
    assert {entry.name: list_spans(entry) for entry in entries} == {
        f"Case {number}": [
            (step, start_s + offset_s, end_s + offset_s) for step, start_s, end_s in EXPECTED
        ]
        for number, offset_s in enumerate(offsets_s)
    }


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, ["", "min", "min"], *([label, a / 60, b / 60] for label, a, b in ROWS)],
        [
            ["step", "start", "Duration (min)"],
            *([label, format_duration(a), (b - a) / 60] for label, a, b in ROWS),
        ],
        [["Phase", "Start", "Done by"], *ROWS],
        [["Phase", "What", "From", "To"], *([number, *row] for number, row in enumerate(ROWS))],
        [["Tätigkeit", "Beginn", "Ende"], *ROWS],
        [HEADER, *([label, f"{a // 60}m {a % 60}s", f"{b} sec"] for label, a, b in ROWS)],
        [
            ["Time", "Step", "Type"],
            *(
                [t, row[0], name]
                for row in ROWS
                for t, name in zip(row[1:], ["START", "STOP"], strict=True)
            ),
        ],
        [
            ["Time", "Event"],
            *(
                [t, f"{row[0]} {name}"]
                for row in ROWS
                for t, name in zip(row[1:], ["start", "end"], strict=True)
            ),
        ],
        [
            ["step", "start_frame", "end_frame", "start_s", "end_s"],
            *([label, 7 * a, 7 * b, a, b] for label, a, b in ROWS),
        ],
        [["Step", "Step start", "Step end"], *ROWS],
        [
            ["Time", "Step", "Kind"],
            *([t, row[0], "an" if t == row[1] else "aus"] for row in ROWS for t in row[1:]),
        ],
        [["Case", *HEADER], *(["x", *row] for row in ROWS), ["* checked in May"]],
        [HEADER, *ROWS[:2], ["Posterior segment"], *ROWS[2:]],
        [["Log"], HEADER, *ROWS[:2], ["Log"], HEADER, *ROWS[2:]],
    ],
)
def test_read_annotations_infers_column_mapping(tmp_path, rows):
    [entry] = read_rows(tmp_path, rows).entries
    assert list_spans(entry) == EXPECTED


def test_read_annotations_requires_column_mapping_for_unknown_headings(tmp_path):
    rows = [["Was", "T1", "T2"], *ROWS]
    [entry] = read_rows(tmp_path, rows).entries
    assert list_remedies(entry)[0] == "column HEADING=start"
    [entry] = read_rows(tmp_path, rows, columns={"t1": "start"}).entries
    assert list_spans(entry) == EXPECTED


def test_read_annotations_maps_headerless_table_by_column_letters(tmp_path):
    [entry] = read_rows(tmp_path, ROWS, columns={"B": "start", "C": "end"}).entries
    assert list_spans(entry) == EXPECTED


def test_read_annotations_maps_step_columns_by_heading_and_label(tmp_path):
    rows = [["Case", "Schnitt", "Fertig", "Phaco start", "Phaco end"], ["x", 30, 60, 210, 600]]
    options = {"columns": {"Schnitt": "start", "Fertig": "end"}}
    labels = {"Schnitt": "incision", "Fertig": "incision"}
    [entry] = read_rows(tmp_path, rows, labels=labels, **options).entries
    assert list_spans(entry) == [EXPECTED[0], EXPECTED[2]]


def test_read_annotations_finds_recordings_from_video_column(tmp_path):
    for path in (tmp_path / "x" / "v.mp4", tmp_path / "y" / "v.mp4", tmp_path / "w.mov"):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    names = ("D:\\films\\x\\v.mp4", "y/v.mp4", "w.mp4")
    entries = read_rows(
        tmp_path, [["Source", *HEADER], *([n, *row] for n in names for row in ROWS)]
    ).entries
    assert [entry.recording.relative_to(tmp_path).as_posix() for entry in entries] == [
        "x/v.mp4",
        "y/v.mp4",
        "w.mov",
    ]


def test_read_annotations_splits_cases_at_title_rows(tmp_path):
    entries = read_rows(tmp_path, [HEADER, ["Monday"], *ROWS, ["Tuesday"], *ROWS]).entries
    assert {entry.name: list_spans(entry) for entry in entries} == dict.fromkeys(
        ["Monday", "Tuesday"], EXPECTED
    )


def test_read_annotations_rejects_case_split_by_mistyped_name(tmp_path):
    rows = [["case", *HEADER], ["x.", *ROWS[0]], *(["x", *row] for row in ROWS[1:])]
    assert [list_remedies(entry) for entry in read_rows(tmp_path, rows).entries] == [["anyway"]] * 2


def test_read_annotations_reports_footnote_without_creating_case(tmp_path):
    annotations = read_rows(tmp_path, [["Case", "Surgeon"], ["x", "Trainee A"], ["* see notes"]])
    assert [entry.name for entry in annotations.entries] == ["x"]
    assert annotations.notices == [("a.csv", "row 3 (at most one value)")]


def test_read_annotations_separates_adjacent_tables(tmp_path):
    rows = [
        ["x", "", "", "y"],
        HEADER * 2,
        *([*a, *b] for a, b in zip(ROWS, ROWS[::-1], strict=True)),
    ]
    entries = read_rows(tmp_path, rows).entries
    assert {entry.name: list_spans(entry) for entry in entries} == dict.fromkeys("xy", EXPECTED)


def test_read_annotations_adds_no_idle_for_inclusive_ends(tmp_path):
    rows = [
        HEADER,
        ["Incision", "0:00", "0:30"],
        ["Rhexis", "0:31", "2:00"],
        ["Phaco", "2:01", "9:00"],
    ]
    [entry] = read_rows(tmp_path, rows).entries
    assert [segment.end_s for segment in entry.timeline.segments] == [31, 121, 540]
    assert not entry.timeline.marks_idle


def test_read_annotations_marks_unknown_start_and_previous_step_not_assessed(tmp_path):
    rows = [
        ["step", "start"],
        ["Incision", 0],
        ["OVD", 30],
        ["Rhexis", "?"],
        ["Phaco", 200],
        ["End", 600],
    ]
    [entry] = read_rows(tmp_path, rows).entries
    assert list_spans(entry) == [("create_wound", 0, 30), ("phacoemulsification", 200, 600)]
    assert entry.timeline.not_assessed[:2] == ("injection", "capsulorrhexis")


def test_read_annotations_fixes_small_overlap_only_on_request(tmp_path):
    rows = [HEADER, ["Incision", 30, 92], *ROWS[1:]]
    assert list_remedies(read_rows(tmp_path, rows).entries[0]) == ["fix-overlaps"]
    assert list_spans(read_rows(tmp_path, rows, fix_overlaps=True).entries[0])[0] == (
        "create_wound",
        30,
        90,
    )


def test_read_annotations_replaces_invalid_case_with_corrections(tmp_path):
    corrections = {"a": [tuple(map(str, row)) for row in ROWS]}
    [entry] = read_rows(tmp_path, [HEADER, ["Incision", 60, 30]], corrections=corrections).entries
    assert list_spans(entry) == EXPECTED


def test_read_annotations_skips_rows_of_ignored_label(tmp_path):
    [entry] = read_rows(
        tmp_path, [HEADER, *ROWS, ["Bubble", 40, 300]], labels={"bubble": "ignore"}
    ).entries
    assert list_spans(entry) == EXPECTED


def test_read_annotations_reports_every_unread_part(tmp_path):
    def add_sheets(sheet):
        sheet.row_dimensions[7].hidden = True
        sheet["A8"].font = Font(strike=True)
        sheet.parent.create_sheet("Means").append(["Step", "Duration"])
        sheet.parent["Means"].append(["Phaco", 300])
        sheet.parent.create_sheet("Old").sheet_state = "hidden"

    (tmp_path / "notes.pdf").touch()
    (tmp_path / "readme.txt").write_text("Labels of 2024")
    rows = [
        ["Log"],
        [*HEADER, "Note"],
        *([*row, "-"] for row in ROWS),
        ["OVD", 61, 70],
        ["Hydro", 151, 160],
        ["Total", 0, 750],
    ]
    write_rows(tmp_path / "a.xlsx", rows, add_sheets)
    annotations = read_annotations(tmp_path, CATARACT)
    assert [list_spans(entry) for entry in annotations.entries] == [EXPECTED]
    assert [
        line.removeprefix("Not read in ") for line in summarize_notices(annotations.notices)
    ] == [
        "notes.pdf: all of it (no annotation file).",
        'a.xlsx, sheet "Old": all of it (hidden).',
        'a.xlsx, sheet "Sheet": column "Note".',
        'a.xlsx, sheet "Sheet": row 1 (above the header).',
        'a.xlsx, sheet "Sheet": row 9 (totals).',
        'a.xlsx, sheet "Sheet": row 7 (hidden).',
        'a.xlsx, sheet "Sheet": row 8 (struck through).',
        'a.xlsx, sheet "Means": all of it (its times may be a summary, so import it by itself).',
        "readme.txt: all of it (in no known layout).",
    ]


def test_read_annotations_reads_rows_hidden_by_filter(tmp_path):
    def apply_filter(sheet):
        sheet.auto_filter.ref = "A1:C5"
        sheet.auto_filter.add_filter_column(0, ["Phaco"])
        sheet.row_dimensions[2].hidden = True

    assert (
        list_spans(read_rows(tmp_path, [HEADER, *ROWS], "a.xlsx", apply_filter).entries[0])
        == EXPECTED
    )


@pytest.mark.parametrize("number_format", ["[$-en-US]h:mm;@", 'h:mm" s"', "h:mm\\s", "h:mm AM/PM"])
def test_read_annotations_ignores_literals_in_number_format(tmp_path, number_format):
    def set_format(sheet):
        sheet["B2"].number_format = sheet["C2"].number_format = number_format

    rows = [HEADER, ["Phaco", datetime.time(0, 30), datetime.time(6, 10)]]
    [entry] = read_rows(tmp_path, rows, "a.xlsx", set_format).entries
    assert list_spans(entry) == [("phacoemulsification", 30, 370)]


def test_read_annotations_names_cell_of_formula_without_value(tmp_path):
    [entry] = read_rows(tmp_path, [HEADER, ROWS[0], ["Phaco", "=C2", "=B3+99"]], "a.xlsx").entries
    assert "(cell B3): its formula has no stored value" in str(entry.error)


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ('<row r="2000000000"><c r="A2000000000" s="0"/></row>', None),
        ("".join(f'<row r="{n}"><c r="XFD{n}" s="0"/></row>' for n in range(9, 3000)), None),
        ('<row r="2000000000"><c r="A2000000000"><v>1</v></c></row>', "2,000,000 rows"),
        (
            "".join(f'<row r="{n}"><c r="XFD{n}"><v>1</v></c></row>' for n in range(9, 3000)),
            "20,000,000 cells",
        ),
    ],
    ids=["empty row", "empty column", "filled row", "filled column"],
)
def test_read_annotations_skips_empty_and_rejects_filled_cells_beyond_limits(tmp_path, xml, cause):
    source = write_rows(tmp_path / "source.xlsx", [HEADER, *ROWS])
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as copy:
        for name in original.namelist():
            copy.writestr(
                name, original.read(name).replace(b"</sheetData>", f"{xml}</sheetData>".encode())
            )
    if cause:
        with pytest.raises(PhaselibError, match=cause):
            read_timelines(tmp_path / "a.xlsx", "cataract")
    else:
        assert list_spans(read_annotations(tmp_path / "a.xlsx", CATARACT).entries[0]) == EXPECTED


METADATA_HEADINGS = ["Resident", "Procedure Date", "Grade", "Complexity", "Complications"]
METADATA_CELLS = ["Trainee A", "25/03/2024", "PGY-3", "Difficult", "PCR; vitreous loss"]


@pytest.mark.parametrize(
    "rows",
    [
        [
            [*METADATA_HEADINGS, *HEADER],
            [*METADATA_CELLS, *ROWS[0]],
            *([""] * 5 + list(row) for row in ROWS[1:]),
        ],
        [*zip(METADATA_HEADINGS, METADATA_CELLS, strict=True), [], HEADER, *ROWS],
        [["", "x"], *zip(METADATA_HEADINGS, METADATA_CELLS, strict=True), HEADER, *ROWS],
        [
            [*build_case_rows({}, HEADER[1:])[0], *METADATA_HEADINGS],
            ["x", *CASE_TIMES, *METADATA_CELLS],
        ],
    ],
    ids=["columns", "preamble", "wide", "row for each case"],
)
def test_read_annotations_reads_metadata_in_every_layout(tmp_path, rows):
    [entry] = read_rows(tmp_path, rows).entries
    complications = ("Posterior capsule rupture", "Vitreous loss")
    assert list_spans(entry) == EXPECTED
    assert entry.metadata == CaseMetadata(
        "Trainee A", datetime.date(2024, 3, 25), "Trainee", True, complications
    )


def test_read_timelines_ignores_ambiguous_date(tmp_path):
    path = write_rows(
        tmp_path / "a.csv", [["Date", *HEADER], *(["01/02/2024", *row] for row in ROWS)]
    )
    [entry] = read_annotations(path, CATARACT).entries
    assert [remedy.value for remedy in entry.metadata_error.remedies] == ["dmy", "mdy"]
    assert read_timelines(path, "cataract") == {"a": entry.timeline}
