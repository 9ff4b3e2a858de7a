"""Invented files in the layouts of BORIS, ELAN, Label Studio and Cataract-21."""

import json

import pytest

from phaselib.formats.annotation_loader import read_entries
from phaselib.formats.options import ImportOptions
from tests.formats.tables import EXPECTED, ROWS, list_remedies, list_spans, read_rows
from tests.synthetic import CATARACT, PREP, make_timeline, write_synthetic_video

EVENTS = [
    (t, row[0], event) for row in ROWS for t, event in zip(row[1:], ["START", "STOP"], strict=True)
]
EVENTS.insert(1, (40, "Bubble", "POINT"))


@pytest.mark.parametrize(
    "rows",
    [
        [
            [
                "Observation id",
                "Observation date",
                "Media file",
                "Total length",
                "FPS",
                "Subject",
                "Behavior",
                "Behavior type",
                "Start (s)",
                "Stop (s)",
                "Duration (s)",
            ],
            *(
                ["obs", "2024-03-01 10:00", "/v/x.mp4", 760, 25, "", s, "STATE", a, b, b - a]
                for s, a, b in ROWS
            ),
            ["obs", "2024-03-01 10:00", "/v/x.mp4", 760, 25, "", "Bubble", "POINT", 40, 40, "NA"],
        ],
        [
            [
                "Observation id",
                "Observation duration",
                "Source",
                "Time offset (s)",
                "Media duration (s)",
                "Behavior",
                "Behavior type",
                "Time",
                "Media file name",
                "Image index",
                "Image file path",
            ],
            *(
                ["obs", 720, "player #1:/v/x.mp4", 0, 760, s, event, t, "/v/x.mp4", t * 25, "NA"]
                for t, s, event in EVENTS
            ),
        ],
        [
            *(["Observation id", "obs"], [], ["Media file(s)"], [], ["Player #1", "/v/x.mp4"], []),
            *(
                ["Observation date", "2024-03-01 10:00"],
                ["Time offset (s)", 0],
                ["variable", "value"],
                [],
            ),
            [
                "Time",
                "Media file path",
                "Total length",
                "FPS",
                "Subject",
                "Behavior",
                "Comment",
                "Status",
            ],
            *([t, "/v/x.mp4", 760, 25, "", s, "", event] for t, s, event in EVENTS),
        ],
    ],
    ids=["aggregated", "tabular", "tabular with preamble"],
)
def test_read_annotations_reads_boris_states_and_reports_point_events(tmp_path, rows):
    annotations = read_rows(tmp_path, rows)
    [entry] = annotations.entries
    assert (entry.name, entry.video_name, entry.metadata.date) == ("obs", "/v/x.mp4", None)
    assert list_spans(entry) == EXPECTED
    assert any("point events" in notice.text for notice in annotations.notices)


def test_read_annotations_names_row_of_boris_start_without_stop(tmp_path):
    [entry] = read_rows(tmp_path, [["Time", "Behavior", "Status"], *EVENTS[:-1]]).entries
    assert 'row 9 (cell B9): "IOL" starts, but no later row stops it' in str(entry.error)


def test_read_entries_selects_elan_tier_with_step_labels(tmp_path):
    def format_tier(name, labels):
        annotations = "".join(
            f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}{i}" '
            f'TIME_SLOT_REF1="t{row[1]}" TIME_SLOT_REF2="t{row[2]}">'
            f"<ANNOTATION_VALUE>{label}</ANNOTATION_VALUE>"
            "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            for i, (label, row) in enumerate(zip(labels, ROWS, strict=True))
        )
        return f'<TIER TIER_ID="{name}">{annotations}</TIER>'

    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{t}" TIME_VALUE="{t}000"/>' for r in ROWS for t in r[1:]
    )
    (tmp_path / "a.eaf").write_text(
        "<ANNOTATION_DOCUMENT>"
        '<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///v/case%207.mp4"/></HEADER>'
        f"<TIME_ORDER>{slots}</TIME_ORDER>{format_tier('Talk', 'abcd')}"
        f"{format_tier('Main', [row[0] for row in ROWS])}</ANNOTATION_DOCUMENT>"
    )
    [entry] = read_entries(tmp_path / "a.eaf", CATARACT)
    assert (entry.name, list_spans(entry)) == ("case 7", EXPECTED)
    assert entry.warnings == ('The tier "Talk" was not read as steps.',)


@pytest.mark.parametrize("is_minimal", [False, True])
def test_read_entries_requires_fps_for_label_studio_even_with_recording(tmp_path, is_minimal):
    values = [
        {"ranges": [{"start": a * 24 + 1, "end": b * 24}], "timelinelabels": [s]}
        for s, a, b in ROWS
    ]
    data = {"video": "/data/upload/3/0a1b2c3d-x.mp4"}
    annotations = [
        {"result": [{"value": value} for value in values]},
        {"was_cancelled": True, "result": []},
    ]
    task = (
        {"id": 1, **data, "steps": values}
        if is_minimal
        else {"id": 1, "data": data, "annotations": annotations}
    )
    (path := tmp_path / "project.json").write_text(json.dumps([task]))
    recording = write_synthetic_video(tmp_path / "x.mp4", make_timeline((PREP, 760)), fps=0.125)
    assert list_remedies(read_entries(path, CATARACT)[0]) == ["fps N"]
    [entry] = read_entries(path, CATARACT, ImportOptions(fps=24))
    assert (entry.recording, list_spans(entry)) == (recording, EXPECTED)


def test_read_annotations_maps_german_labels_and_requires_fps_for_cataract_21(tmp_path):
    labels = ["not_initialized", "Phako", "Visco-Absaugung", "Tonisieren"]
    rows = [[frame, labels[frame // 2500]] for frame in range(10000)]
    assert list_remedies(read_rows(tmp_path, rows, "case_01.csv").entries[0]) == ["fps N"]
    [entry] = read_rows(tmp_path, rows, "case_01.csv", fps=25).entries
    assert list_spans(entry) == [
        ("phacoemulsification", 100, 200),
        ("remove_viscoelastic", 200, 300),
        ("close_wound", 300, 400),
    ]
    assert entry.source_name == "Cataract-21"
