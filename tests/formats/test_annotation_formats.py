import csv
import datetime
import json
from dataclasses import replace

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phaselib import PhaselibError, read_timelines
from phaselib.formats.annotation_loader import read_entries
from phaselib.formats.entry import MissingFrameRateError
from phaselib.formats.export import FORMATS, ExportRecord
from phaselib.formats.options import ImportOptions
from phaselib.timeline import IDLE, format_duration
from tests.strategies import any_timeline, timelines
from tests.synthetic import (
    CALOT,
    CATARACT,
    CATARACT_TIMELINE,
    CHOLECYSTECTOMY,
    CLIP,
    PREP,
    list_steps,
    make_timeline,
    write_synthetic_video,
)

TWO_STEPS = make_timeline((PREP, 83), (CALOT, 1447))


def save(path, rows, separator=",", number_format=None):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cell in (cell for row in book.active for cell in row):
            if number_format and cell.is_date:
                cell.number_format = number_format
        book.save(path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=separator).writerows(rows)
    return path


def read(path, procedure="cholecystectomy", **options):
    """These drawn operations last seconds, which is not plausible."""
    return read_timelines(path, procedure, anyway=True, **options)


def list_spans(timeline):
    return [(segment.step, segment.start_s, segment.end_s) for segment in timeline.segments]


def format_timecode(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}:00"


@settings(max_examples=25)
@given(
    st.lists(timelines(), min_size=1, max_size=3),
    st.sampled_from(
        [int, format_duration, format_timecode, lambda s: datetime.timedelta(seconds=s)]
    ),
    st.sampled_from([".csv", ".xlsx"]),
    st.sampled_from(["NA", "", "n/a"]),
)
def test_read_timelines_gives_same_result_for_long_and_wide_tables(
    tmp_path_factory, truths, time, suffix, not_done
):
    cases = {f"Case {number}": truth for number, truth in enumerate(truths)}
    marks = [
        (name, segment.step, time(segment.start_s), time(segment.end_s))
        for name, truth in cases.items()
        for segment in truth.segments
    ]
    long = [["Log 2026"], [], ["Case", "Step", "Start", "End"], *map(list, marks)]
    wide = [["Log 2026"], ["", *(cell for name in cases for cell in (name, ""))]]
    wide += [["Step", *["Start", "End"] * len(cases)]]
    wide += [
        [step, *(cell for other in cases for cell in (times if other == name else [not_done] * 2))]
        for name, step, *times in marks
    ]
    for rows in (long, wide):
        assert read(save(tmp_path_factory.mktemp("table") / f"t{suffix}", rows), fps=25) == cases


@pytest.mark.parametrize(
    ("name", "times", "number_format"),
    [
        ("a.xlsx", [datetime.time(0), datetime.time(0, 1, 23), datetime.time(0, 25, 30)], "mm:ss"),
        # What spreadsheets make of a typed 0:00, 1:23 and 25:30:
        (
            "a.xlsx",
            [datetime.time(0), datetime.time(1, 23), datetime.timedelta(hours=25.5)],
            "h:mm",
        ),
        ("a.csv", ["0:00", "1:23", "25:30:00"], None),
        ("a.csv", ["00:00:00", "01:23:00", "25:30:00"], None),
        ("a.csv", ["0,0", "83,000", "1.530"], None),
        ("a.csv", ["0", "83", "1,530.0"], None),
    ],
)
def test_read_timelines_parses_spreadsheet_time_formats(tmp_path, name, times, number_format):
    rows = [["step", "start", "end"], ["prep", *times[:2]], ["calot", *times[1:]]]
    assert read(save(tmp_path / name, rows, ";", number_format)) == {"a": TWO_STEPS}


def test_read_timelines_rejects_times_ambiguous_between_hours_and_minutes(tmp_path):
    rows = [["step", "start", "end"], ["prep", "00:00:00", "07:10:00"]]
    with pytest.raises(PhaselibError, match="may be hours, or minutes"):
        read(save(tmp_path / "a.csv", rows))


def test_read_timelines_without_end_column_ends_step_at_next_start(tmp_path):
    rows = [["Phase", "Start"], ["calot", "1:23"], ["prep", "0"]]
    [open_ended] = read(save(tmp_path / "a.csv", rows)).values()
    assert list_steps(open_ended) == [PREP, CALOT]
    assert open_ended.segments[-1].cut_off
    assert read(save(tmp_path / "a.csv", [*rows, ["End", "25:30"]])) == {"a": TWO_STEPS}
    write_synthetic_video(tmp_path / "a.mp4", make_timeline((PREP, 100)), fps=0.5)
    assert read(save(tmp_path / "a.csv", rows)) == {"a": make_timeline((PREP, 83), (CALOT, 17))}


def test_read_timelines_forward_fills_case_name_and_accepts_durations(tmp_path):
    rows = [["case", "step", "start", "duration"], ["x", "prep", 0, 83], ["", "calot", 83, 1447]]
    assert read(save(tmp_path / "a.xlsx", rows)) == {"x": TWO_STEPS}


def test_read_timelines_skips_unit_and_total_rows(tmp_path):
    rows = [["case", "step", "start", "end"], ["", "", "s", "s"], ["x", "prep", 0, 83]]
    rows += [["x", "calot", 83, 1530], ["x", "Total", "", 1530], ["Total", "", "", 1530]]
    assert read(save(tmp_path / "a.csv", rows)) == {"x": TWO_STEPS}


def test_read_entries_reports_wide_table_case_with_misspelled_heading(tmp_path):
    rows = [
        ["", "a", "", "b", ""],
        ["Step", "Strat", "End", "Start", "End"],
        ["prep", 0, 50, 0, 50],
    ]
    entries = read_entries(save(tmp_path / "w.csv", rows), CHOLECYSTECTOMY)
    assert [(entry.name, bool(entry.error)) for entry in entries] == [("a", True), ("b", False)]


@pytest.mark.parametrize("frame", ["2075", "2.075", "2,075", "2075.0"])
def test_read_timelines_parses_frame_number_as_integer(tmp_path, frame):
    rows = [["VideoID", "FrameNo", "Phase"], [7, 0, "1.0"], ["7.0", frame, 3]]
    [timeline] = read(save(tmp_path / "annotations.csv", rows, ";"), "cataract", fps=25).values()
    assert list_spans(timeline)[0] == ("create_wound", 0, 83)


def test_read_timelines_accepts_frame_list_with_extra_reordered_columns(tmp_path):
    rows = [["Note", "Phase", "Frame"], *(["a, b", n // 2, 25 * n] for n in range(4))]
    assert read(save(tmp_path / "v-phase.txt", rows)) == {"v": make_timeline((PREP, 2), (CALOT, 2))}


def test_read_timelines_reads_each_worksheet_as_case(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this workbook"])
    for title in ("first", "second"):
        sheet = book.create_sheet(title)
        for row in (["step", "start", "end"], ["prep", 0, 83], ["calot", 83, 1530]):
            sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == {"first": TWO_STEPS, "second": TWO_STEPS}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "step,start,Endpoint\nprep,0,5\n", r"cell C1.*may be an end"),
        ("a.csv", 'step,start,end,note\nprep,0,5,"hm\ncalot,5,9,\n', "row 2: a quotation mark"),
        ("a.csv", "step,start,end\nprep,00:00:00:00,00:00:05:00\n", "gives the frame rate"),
        ("a.xlsx", "step,start,end\n", "damaged or has a password"),
        ("a.xls", "", "Save it as XLSX or CSV"),
        ("a.json", '{"metadata": {"a": {}}, "file": {}, "view": {}}', "is damaged"),
        ("a.json", "{", "is damaged"),
    ],
)
def test_read_timelines_names_cause_for_unreadable_file(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(PhaselibError, match=cause):
        read(tmp_path / name)


def test_read_entries_names_cell_of_invalid_case_and_keeps_valid_case(tmp_path):
    rows = [
        ["", "good", "", "overlap", "", "backwards", "", "unknown", ""],
        ["Step", *["Start", "End"] * 4],
        ["prep", 0, 83, 0, 90, 0, 83, 0, 83],
        ["calot", 83, 1530, 83, 100, 83, 80, "NA", "NA"],
        ["Klipsen", "NA", "NA", "", "", "", "", 83, 99],
    ]
    good, *faulty = read_entries(save(tmp_path / "w.xlsx", rows), CHOLECYSTECTOMY)
    assert good.timeline == TWO_STEPS
    assert not any(entry.timeline for entry in faulty)
    assert [str(entry.error).split(":")[0] for entry in faulty] == [
        "w.xlsx, row 4 (cell D4)",
        "w.xlsx, row 4 (cell G4)",
        "w.xlsx, row 5 (cell A5)",
    ]
    mapped = read_entries(
        tmp_path / "w.xlsx",
        CHOLECYSTECTOMY,
        ImportOptions(labels={"klipsen": "clipping"}, allow_implausible=True),
    )
    assert mapped[-1].timeline == make_timeline((PREP, 83), (CLIP, 16))


def test_read_timelines_reads_via_project_with_several_videos_and_attributes(tmp_path):
    def make_item(view, times, **values):
        return {"vid": view, "z": times, "av": values}

    items = [
        make_item("1", [83, 1530], a="1", b="blurred"),
        make_item("1", [0, 83], a="Preparation"),
        make_item("1", [40], a="1"),
        make_item("2", [0, 5], a="1"),
    ]
    project = {
        "attribute": {"a": {"aname": "Step", "options": {"1": "Calot"}}, "b": {"aname": "Quality"}},
        "file": {"7": {"fname": "x.mp4"}, "8": {"fname": "C:\\films\\y.mp4"}},
        "view": {"1": {"fid_list": ["7"]}, "2": {"fid_list": [8]}},
        "metadata": dict(enumerate(items)),
    }
    (tmp_path / "p.json").write_text(json.dumps(project))
    assert read(tmp_path / "p.json") == {"x": TWO_STEPS, "y": make_timeline((CALOT, 5))}
    assert "Quality" in read_entries(tmp_path / "p.json", CHOLECYSTECTOMY)[0].warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        """# Exported using VGG Image Annotator
# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata
"1_b","[""x.mp4""]",83,1530.0,"{""Step"":""Calot"",""Note"":""a, b""}"
"1_a","[""x.mp4""]",0,83,"{""Step"":""Preparation""}"
""",
        """# ATTRIBUTE = {"1":{"aname":"Step","options":{"0":"Preparation","1":"Calot"}}}
# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata
"1_b","[""x.mp4""]",0,"[83,1530]","[]","{""1"":""1""}"
"1_c","[""x.mp4""]",0,"[12]","[2,1,1,5,5]","{""1"":""1""}"
"1_a","[""x.mp4""]",0,"[0,83]","[]","{""1"":""0""}"
""",
    ],
)
def test_read_timelines_reads_both_via_csv_layouts(tmp_path, text):
    (tmp_path / "via.csv").write_text(text)
    assert read(tmp_path / "via.csv") == {"x": TWO_STEPS}


def test_read_timelines_requires_fps_or_recording_for_heichole(tmp_path):
    path = save(tmp_path / "Hei-Chole3_Annotation_Phase.csv", [[n, n // 20] for n in range(40)])
    with pytest.raises(MissingFrameRateError):
        read(path)
    assert read(path, fps=10) == {"Hei-Chole3": make_timeline((PREP, 2), (CALOT, 2))}
    write_synthetic_video(tmp_path / "HeiChole3.avi", make_timeline((PREP, 8)), fps=5)
    assert read(path) == {"Hei-Chole3": make_timeline((PREP, 4), (CALOT, 4))}


def test_read_timelines_reads_one_based_frames_and_idle_for_cataracts(tmp_path):
    steps = [0] * 30 + [3] * 60 + [0] * 30 + [7] * 30 + [8] * 30 + [9] * 30
    path = save(tmp_path / "train01.csv", [["Frame", "Steps"], *enumerate(steps, 1)])
    parts = [(IDLE, 1), ("create_wound", 2), (IDLE, 1), ("phacoemulsification", 2)]
    truth = make_timeline(*parts, ("advanced_technique", 1), procedure=CATARACT)
    unnamed = ("trypan_blue", "iris_manipulation", "subconjunctival_injection")
    assert read(path, "cataract") == {"train01": replace(truth, not_assessed=unnamed)}


def test_read_timelines_rejects_conflicting_files_for_one_case(tmp_path):
    for name, end in (("a.csv", 5), ("b.csv", 6)):
        save(tmp_path / name, [["case", "step", "start", "end"], ["x", "prep", 0, end]])
    with pytest.raises(PhaselibError, match="x is labelled twice, in different ways"):
        read(tmp_path)


@settings(max_examples=40)
@given(any_timeline, st.sampled_from(["csv", "xlsx", "json", "via"]))
def test_export_round_trips_through_read_timelines(tmp_path_factory, truth, kind):
    path = tmp_path_factory.mktemp("table") / f"export{FORMATS[kind].suffix}"
    cases = [
        ExportRecord("=Größe", None, CHOLECYSTECTOMY, truth, True),
        ExportRecord("=Größe", None, CHOLECYSTECTOMY, truth, False),
    ]
    path.write_bytes(FORMATS[kind].write(cases))
    timelines_by_name = read(path, truth.procedure)
    assert list(timelines_by_name) == ["=Größe", "=Größe (2)"]
    assert timelines_by_name["=Größe"].list_occurrences() == truth.list_occurrences()
    if kind != "via":
        assert list_spans(timelines_by_name["=Größe"]) == list_spans(truth)


def test_export_csv_preserves_marks_idle(tmp_path):
    for truth in (CATARACT_TIMELINE, CATARACT_TIMELINE.remove_idle()):
        (tmp_path / "a.csv").write_bytes(
            FORMATS["csv"].write([ExportRecord("a", None, CHOLECYSTECTOMY, truth, True)])
        )
        assert replace(read(tmp_path / "a.csv", "cataract")["a"], not_assessed=()) == truth


def test_export_escapes_case_name_that_looks_like_formula(tmp_path):
    cases = [ExportRecord("=1+1", None, CHOLECYSTECTOMY, TWO_STEPS, True)]
    assert "\n'=1+1," in FORMATS["csv"].write(cases).decode()
    (tmp_path / "a.xlsx").write_bytes(FORMATS["xlsx"].write(cases))
    assert openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"].data_type == "s"


def test_export_vtt_names_steps_and_marks_draft():
    assert FORMATS["vtt"].write(
        [ExportRecord("a", None, CHOLECYSTECTOMY, TWO_STEPS, False)]
    ).decode() == (
        "WEBVTT\n\n00:00:00.000 --> 00:01:23.000\nPreparation (draft)\n\n"
        "00:01:23.000 --> 00:25:30.000\nCalot's triangle dissection (draft)\n"
    )


def test_read_entries_reads_real_cataract_datasets(real_data):
    entries = read_entries(real_data / "cataract", CATARACT)
    without, marked = entries[:101], entries[101:]
    assert [entry.get_timeline().marks_idle for entry in entries] == [False] * 101 + [True] * 56
    assert len({entry.metadata.surgeon for entry in without}) == 4
    assert list_spans(without[0].timeline)[1] == ("create_wound", 68 / 25, 1043 / 25)
    assert without[0].timeline.duration_s == 14734 / 25
    assert list_spans(marked[0].timeline)[1:3] == [
        ("create_wound", 13.28, 16.9),
        (IDLE, 16.9, 19.369),
    ]


def test_read_entries_names_unknown_label_in_real_via_project(real_data):
    [entry] = read_entries(real_data / "via" / "01NVb-003-060-1-4CV.json", CATARACT)
    assert entry.error.label == "4CV"
    [entry] = read_entries(
        entry.source, CATARACT, ImportOptions(labels={"4CV": "phaco"}, is_excerpt=True)
    )
    assert list_spans(entry.timeline)[1] == ("phacoemulsification", 268.022, 272.69913)
