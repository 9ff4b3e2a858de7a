"""Surgeons, dates and other details, from columns, logs and paths."""

import datetime
from pathlib import Path

import pytest

from phaselib import PhaselibError
from phaselib.formats.path_pattern import PathPattern
from phaselib.jobs import worker
from phaselib.library import CaseDetails
from phaselib.library.access.permissions import PermissionDeniedError
from phaselib.library.department import Department
from phaselib.library.storage.job_queue import JobQueue
from phaselib.media.discovery import list_recordings
from phaselib.report.trainees import build_case_log
from phaselib.timeline import Span
from tests.formats.tables import ROWS, write_rows
from tests.support import (
    add_procedure,
    create_account,
    finish_next_analysis,
    mark_scanned,
    parse_json_lines,
    run_cli,
)
from tests.synthetic import CLIP, make_timeline, write_synthetic_video

MARCH = datetime.date(2024, 3, 1)


@pytest.fixture
def import_rows(capsys, tmp_path):
    def run_import(rows, *options, name="table.csv"):
        path = write_rows(tmp_path / name, rows)
        return run_cli(capsys, "import", path, "--procedure", "cataract", *options)

    return run_import


def build_step_rows(*names, shift_s=0):
    rows = (
        [name, step, a, b + shift_s + index]
        for index, name in enumerate(names)
        for step, a, b in ROWS
    )
    return [["case", "step", "start", "end"], *rows]


def get_details(view):
    names = view.roster.get_names()
    return {c.title: (names.get(c.surgeon_id), c.date, c.confirmed) for c in view.list_cases()}


def test_import_with_sheet_stores_metadata_and_adds_unmatched_rows_to_log(
    import_rows, view, tmp_path
):
    log = [
        ["Video", "Resident", "Attending", "Date", "Theatre"],
        ["Case_01.mp4", "Trainee A", "Staff A", MARCH, "East"],
    ]
    log += [["", "Trainee A", "Staff A", MARCH, "East"]] * 2
    options = ("--sheet", write_rows(tmp_path / "log.xlsx", log))
    status, _, error = import_rows(build_step_rows("case-1"), *options)
    assert (status, error) == (0, 'Not read in log.xlsx: column "Theatre".\n')
    assert {view.roster.get_name(case.supervisor_id) for case in view.list_cases()} == {"Staff A"}
    assert get_details(view) == {
        "case-1": ("Trainee A", MARCH, True),
        "2024-03-01 Trainee A": ("Trainee A", MARCH, False),
        "2024-03-01 Trainee A (2)": ("Trainee A", MARCH, False),
    }
    assert [row[2] for row in build_case_log(Department(view, "cataract"), None)][1:] == [1, 2, 3]
    assert "0 added, 3 skipped" in import_rows(build_step_rows("case-1"), *options)[1]


def test_import_of_log_fills_metadata_and_overwrites_only_with_replace(import_rows, view):
    import_rows(build_step_rows("a"))
    header = ["Case", "Surgeon", "Role", "Complex", "Complication"]
    import_rows([header, ["A", "Staff A", "Consultant", "yes", "none"]])
    [case] = view.list_cases()
    assert (case.teaching.complex, case.teaching.complications) == (True, ())
    assert [person.role for person in view.roster.list_people()] == ["Staff"]
    rows = [header, ["a", "Trainee B", "", "no", ""]]
    assert "keeps surgeon Staff A, not Trainee B" in import_rows(rows)[1]
    assert get_details(view) == {"a": ("Staff A", None, True)}
    assert "details of a (Staff A, date unknown)" in import_rows(rows, "--replace")[1]
    assert get_details(view) == {"a": ("Trainee B", None, True)}
    assert view.list_cases()[0].teaching.complications == ()


def test_import_of_log_dates_role_change_from_first_occurrence(import_rows, view):
    import_rows(
        [["Surgeon", "Role", "Date"], ["A", "Resident", "2023-01-05"], ["A", "Staff", MARCH]]
    )
    assert [(person.role, person.since) for person in view.roster.list_people()] == [
        ("Staff", MARCH)
    ]


def test_import_conflict_names_surgeon_and_date_of_existing_case(import_rows):
    import_rows(build_step_rows("a"))
    import_rows([["Case", "Surgeon", "Date"], ["a", "Trainee A", MARCH]])
    assert (
        "a (Trainee A, 1 Mar 2024) already has" in import_rows(build_step_rows("a", shift_s=5))[2]
    )


@pytest.mark.parametrize(
    "names", [("OR 1.1", "OR 1.01"), ("OR-A+", "OR-A-"), ("कम", "काम"), ("case-1", "Case 01", "1")]
)
def test_import_keeps_similar_names_as_separate_cases(import_rows, view, names):
    import_rows(build_step_rows(*names), "--replace")
    import_rows(build_step_rows(*names[::-1], shift_s=10), "--replace")
    assert {case.title: case.timeline.duration_s for case in view.list_cases()} == {
        name: 760 + index for index, name in enumerate(names[::-1])
    }


def test_import_reports_shared_error_once(import_rows):
    rows = [["case", "step", "start", "end"], *([n, "Phaco", 1, 3 + n / 100] for n in range(218))]
    status, out, error = import_rows(rows)
    assert (status, out) == (2, "218 cases: 0 added, 0 skipped, 218 failed.\n")
    assert error.count("\n") == 1
    assert "This stops 218 cases" in error


def test_import_preview_fails_same_cases_as_import(import_rows, view, tmp_path):
    (tmp_path / "damaged.mp4").write_text("no video")
    content = write_synthetic_video(
        tmp_path / "first.mp4", make_timeline((CLIP, 760)), fps=0.125
    ).read_bytes()
    (tmp_path / "copy.mp4").write_bytes(content)
    rows = [
        [*row, "x" * 101 * (row[0] == "long")]
        for row in build_step_rows("damaged", "first", "copy", "long")
    ]
    rows[0][-1] = "surgeon"
    results = [
        parse_json_lines(import_rows(rows, "--json", *flags)[1]) for flags in (["--preview"], [])
    ]
    for lines in results:
        assert [line["status"] for line in lines] == ["failed", "added", "failed", "failed"]


def test_import_reuses_saved_mapping(import_rows, view):
    def build_rows(name):
        return [["Fall", "Was", "T1", "T2"], [name, "Schnitt", 1, 2], [name, "Phaco", 3, 9]]

    flags = (
        "--column",
        "Was=step",
        "--column",
        "T1=start",
        "--label",
        "Schnitt=incision",
        "--time-unit",
        "min",
    )
    import_rows(build_rows("a"), *flags, "--save-mapping", "Ours")
    assert import_rows(build_rows("b"), "--mapping", "Ours")[0] == 0
    assert [case.timeline.duration_s for case in view.list_cases()] == [540, 540]


def test_import_with_unknown_column_heading_stores_nothing(import_rows, view):
    status, _, error = import_rows(build_step_rows("a"), "--column", "Ende=duration")
    assert (status, view.list_cases()) == (2, [])
    assert error.startswith('No table has a column "Ende".')


def test_import_with_pattern_reads_metadata_from_path(capsys, view, tmp_path):
    (directory := tmp_path / "labels" / "Trainee_A").mkdir(parents=True)
    write_rows(directory / "OR1_3_2024-03-01.csv", [["step", "start", "end"], *ROWS])
    run_cli(
        capsys,
        "import",
        directory.parent,
        "--procedure",
        "cataract",
        "--pattern",
        "{surgeon}/*{date}*",
    )
    assert get_details(view) == {"OR1_3_2024-03-01": ("Trainee A", MARCH, True)}


def test_add_by_path_matches_log_row_unless_date_differs(import_rows, view, library, tmp_path):
    import_rows([["Case", "Video", "Date"], ["a", "v1.mp4", MARCH], ["b", "v2.mp4", MARCH]])
    for seed, (name, date) in enumerate([("v1", None), ("v2", MARCH.replace(day=2))]):
        view.recording_importer.add_by_path(
            write_synthetic_video(tmp_path / f"{name}.mp4", make_timeline((CLIP, 4)), seed),
            CaseDetails(None, date=date),
        )
    assert {case.title: (case.file_name, case.status) for case in view.list_cases()} == {
        "a": ("v1.mp4", "working"),
        "b": (None, "no_timeline"),
        "v2": ("v2.mp4", "working"),
    }


def test_import_of_log_matches_joined_trimmed_case_and_keeps_its_timeline(
    capsys, view, library, add_case, tmp_path
):
    case_ids = [add_case(name) for name in "ab"]
    for case_id in case_ids:
        finish_next_analysis(library)
        view.revisions.store(view.get_case(case_id), make_timeline((CLIP, 10)))
    case_id = view.parts.join(case_ids)
    mark_scanned(library, case_id)
    worker.run(library, JobQueue(library).claim("scan"))
    view.parts.trim(view.get_case(case_id), Span(2, 8))
    before = view.get_case(case_id)
    (tmp_path / "b.mp4").unlink()
    path = write_rows(tmp_path / "log.csv", [["Video", "Date"], ["a.mp4", MARCH], ["b.mp4", MARCH]])
    assert run_cli(capsys, "import", path, "--procedure", "cholecystectomy")[0] == 0
    [case] = view.list_cases()
    assert (case.date, case.trim, case.timeline) == (MARCH, before.trim, before.timeline)


@pytest.fixture
def add_with_sheet(capsys, library, tmp_path):
    add_procedure(library.root)
    (tmp_path / "videos").mkdir()
    for seed, name in enumerate("ab"):
        write_synthetic_video(tmp_path / "videos" / f"{name}.mp4", make_timeline((CLIP, 4)), seed)

    def run_add(rows, *options):
        sheet = write_rows(tmp_path / "log.csv", rows)
        return run_cli(
            capsys, "add", tmp_path / "videos", "--procedure", "hernia", "--sheet", sheet, *options
        )

    return run_add


def test_add_rejects_two_surgeon_columns_until_one_is_selected(add_with_sheet, view):
    rows = [
        ["Video", "Resident", "Surgeon", "Complications"],
        *([n, "Trainee A", "Staff A", "Bleeding"] for n in "ab"),
    ]
    status, _, error = add_with_sheet(rows)
    assert (status, view.list_cases()) == (2, [])
    assert 'pass --column "Resident=surgeon"' in error
    add_with_sheet(rows, "--column", "Resident=surgeon")
    assert get_details(view) == dict.fromkeys("ab", ("Trainee A", None, False))
    assert view.list_cases()[0].teaching.complications == ("Bleeding",)


def test_add_with_join_does_not_group_by_operation_code(add_with_sheet, view):
    add_with_sheet(
        [["File", "Date", "Operation"], *([name, MARCH, "66984"] for name in "ab")], "--join"
    )
    assert len(view.list_cases()) == 2


def test_list_recordings_orders_parts_and_skips_nas_directories(tmp_path):
    names = ["case-1.mp4", "case-1 (2).mp4", "case-1 (10).mp4", "case-2.mp4"]
    names += ["GH010007.MP4", "GH020007.MP4", "GH010008.MP4", "GOPR0009.MP4", "GP010009.MP4"]
    for name in (
        *names,
        "@eaDir/case-1.mp4/SYNOVIDEO.mp4",
        "#recycle/old.mp4",
        "x/@Recycle/old.mp4",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in list_recordings(tmp_path)] == names


@pytest.mark.parametrize(
    "name",
    [
        "OR1_3_2024-03-15",
        "OR_1_3_2024_03_15",
        "12345678_20240315",
        "15.03.2024_1",
        "x_15-03-2024_10-30",
    ],
)
def test_path_pattern_finds_date_among_other_numbers(name):
    match = PathPattern("*{date}*").match(Path(f"{name}.mp4"))
    assert match[0].date == datetime.date(2024, 3, 15)


def test_edit_individually_stores_all_changes_or_none(import_rows, view, library):
    import_rows(build_step_rows("a", "b"))
    first_id, second_id = view.list_titles()
    with pytest.raises(PhaselibError, match=r"^[ab]: .* in the future"):
        view.edit_individually(
            {first_id: {"date": MARCH}, second_id: {"date": datetime.date(2999, 1, 1)}}, {}
        )
    assert {case.date for case in view.list_cases()} == {None}
    create_account(library, "Admin A", "administrator")
    with pytest.raises(PermissionDeniedError):
        create_account(library, "Trainee A", "trainee").edit_individually(
            {first_id: {"date": MARCH}}, {}
        )
    with pytest.raises(PermissionDeniedError):
        create_account(library, "Educator A", "educator").edit_individually({}, {1: "Staff"})
