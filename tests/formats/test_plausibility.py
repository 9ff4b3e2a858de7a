from dataclasses import replace

import pytest

from phaselib import PhaselibError, read_timelines
from phaselib.formats.annotation_loader import read_entries
from phaselib.timeline import format_duration
from phaselib.workflow.profile import OPERATING_TIME, Profile
from tests.formats.tables import EXPECTED, ROWS, list_remedies, list_spans, read_rows, write_rows
from tests.synthetic import CATARACT, CHOLECYSTECTOMY, PREP, make_timeline, write_synthetic_video

HEADER = ["step", "start", "end"]


def convert_rows(convert):
    return [HEADER, *([label, convert(start_s), convert(end_s)] for label, start_s, end_s in ROWS)]


@pytest.mark.parametrize(
    ("unit", "convert"),
    [
        ("min", lambda s: s / 60),
        ("min.s", lambda s: f"{s // 60}.{s % 60:02}"),
        ("ms", lambda s: s * 1000),
        ("frame", lambda s: s * 25),
        ("day", lambda s: s / 86400),
    ],
)
def test_read_annotations_requires_time_unit_if_seconds_are_implausible(tmp_path, unit, convert):
    [entry] = read_rows(tmp_path, convert_rows(convert)).entries
    assert f"time-unit {unit}" in list_remedies(entry)
    [entry] = read_rows(tmp_path, convert_rows(convert), time_unit=unit, fps=25).entries
    assert list_spans(entry) == EXPECTED


@pytest.mark.parametrize("origin_s", [3600, 13 * 3600 - 100, 13 * 3600 + 5, 24 * 3600 - 100])
def test_read_annotations_counts_times_of_day_from_first_step_on_request(tmp_path, origin_s):
    def format_time(time_s):
        time_s = (origin_s + time_s) % 86400
        return f"{time_s // 3600}:{time_s // 60 % 60:02}:{time_s % 60:02}"

    assert "time-unit time-of-day" in list_remedies(
        read_rows(tmp_path, convert_rows(format_time)).entries[0]
    )
    [entry] = read_rows(tmp_path, convert_rows(format_time), time_unit="time-of-day").entries
    assert list_spans(entry) == [
        (step, start_s - 30, end_s - 30) for step, start_s, end_s in EXPECTED
    ]


@pytest.mark.parametrize("template", ["1:{} PM", "2024-03-01 13:{}"])
def test_read_annotations_detects_times_of_day_from_meridiem_or_date(tmp_path, template):
    [entry] = read_rows(
        tmp_path, convert_rows(lambda s: template.format(format_duration(s).zfill(5)))
    ).entries
    assert entry.timeline.duration_s == 720
    assert "times of day" in entry.warnings[0]


def test_read_annotations_suggests_durations_for_decreasing_starts(tmp_path):
    rows = [["Step", "Time"], ["Incision", "0:45"], ["Rhexis", "1:30"], ["Hydro", "0:25"]]
    assert "column Time=duration" in list_remedies(read_rows(tmp_path, rows).entries[0])
    [entry] = read_rows(tmp_path, rows, columns={"Time": "duration"}).entries
    assert [segment.end_s for segment in entry.timeline.segments] == [45, 135, 160]


def test_read_annotations_accepts_excerpt_on_request_without_operating_time(tmp_path):
    rows = [HEADER, ["Rhexis", 0, 5], ["Phaco", 9, 20]]
    assert "excerpt" in list_remedies(read_rows(tmp_path, rows).entries[0])
    [entry] = read_rows(tmp_path, rows, is_excerpt=True).entries
    profile = Profile(entry.timeline, CATARACT)
    assert profile.assessed == {"capsulorrhexis", "phacoemulsification"}
    assert OPERATING_TIME not in profile.get_durations_s(False)


@pytest.mark.parametrize(("duration_s", "is_plausible"), [(400, False), (760, True), (2000, False)])
def test_read_annotations_requires_labels_to_fit_recording_duration(
    tmp_path, duration_s, is_plausible
):
    write_synthetic_video(tmp_path / "a.mp4", make_timeline((PREP, duration_s)), fps=0.125)
    [entry] = read_rows(tmp_path, [HEADER, *ROWS]).entries
    assert (entry.error is None) == is_plausible


def test_read_annotations_enforces_24_hour_limit_when_forced(tmp_path):
    [entry] = read_rows(tmp_path, [HEADER, ["Phaco", 0, 90000]], allow_implausible=True).entries
    assert "the limit is 24 hours" in str(entry.error)


def test_read_entries_suggests_fps_for_implausible_frame_list(tmp_path):
    (tmp_path / "v-phase.txt").write_text("".join(f"{n}\t{n // 300}\n" for n in range(2100)))
    assert "fps N" in list_remedies(read_entries(tmp_path / "v-phase.txt", CHOLECYSTECTOMY)[0])


def test_read_timelines_names_keyword_for_ambiguous_time_unit(tmp_path):
    path = write_rows(tmp_path / "a.csv", convert_rows(lambda s: s / 60))
    with pytest.raises(PhaselibError, match="pass time_unit='min'"):
        read_timelines(path, "cataract")
    assert read_timelines(path, "cataract", time_unit="min")["a"].duration_s == 750


def test_read_entries_takes_duration_limits_from_procedure(tmp_path):
    path = write_rows(tmp_path / "a.csv", [HEADER, *ROWS])
    assert read_entries(path, replace(CATARACT, min_duration_s=1800))[0].error


@pytest.mark.parametrize(
    ("name", "procedure", "case_count"),
    [
        ("cholecystectomy/timelines.csv", "cholecystectomy", 78),
        ("cataract-operations/operations/coach-timelines.csv", "cataract", 4),
    ],
)
def test_read_timelines_accepts_real_operations_as_plausible(
    real_data, name, procedure, case_count
):
    assert len(read_timelines(real_data / name, procedure)) == case_count
