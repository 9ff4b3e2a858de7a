import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

from phaselib.jobs import worker
from phaselib.library import CaseDetails, Library, View
from phaselib.library.storage import schema
from phaselib.library.storage.job_queue import JobQueue
from tests.support import finish_next_analysis, mark_scanned, parse_json_lines, run_cli
from tests.synthetic import (
    CALOT,
    CLIP,
    PREP,
    list_steps,
    make_timeline,
    write_synthetic_video,
    write_table,
)

SHORT = make_timeline((PREP, 4), (CALOT, 6))
OTHER = make_timeline((PREP, 5), (CLIP, 5))


@pytest.fixture
def run_import(capsys, tmp_path):
    def import_timelines(timelines, *options):
        path = write_table(tmp_path / "labels.csv", timelines)
        _, out, _ = run_cli(
            capsys, "import", path, "--procedure", "cholecystectomy", "--json", "--anyway", *options
        )
        return {line["case"]: line.get("error", line["status"]) for line in parse_json_lines(out)}

    return import_timelines


def test_import_confirms_valid_cases_despite_invalid_case(capsys, view, tmp_path):
    (tmp_path / "steps.csv").write_text(
        "case,step,start,end\na,prep,0,4\nb,prep,0,4\nb,Klipsen 2,4,9\na,calot,4,10\n"
    )
    command = (
        "import",
        tmp_path / "steps.csv",
        "--procedure",
        "cholecystectomy",
        "--json",
        "--anyway",
    )
    assert run_cli(capsys, *command, "--preview")[0] == 2
    assert not view.list_cases()
    status, out, error = run_cli(capsys, *command)
    assert [(line["case"], line["status"]) for line in parse_json_lines(out)] == [
        ("a", "added"),
        ("b", "failed"),
    ]
    assert status == 2
    assert error.startswith('steps.csv, row 4 (cell B4): "Klipsen 2" is not')
    assert '--label "Klipsen 2=' in error
    assert [(case.title, case.status, case.timeline) for case in view.list_cases()] == [
        ("a", "confirmed", SHORT)
    ]
    status, out, _ = run_cli(capsys, *command, "--label", "Klipsen 2=clipping")
    assert (status, [line["status"] for line in parse_json_lines(out)]) == (
        0,
        ["skipped", "added"],
    )


def test_import_overwrites_confirmed_labels_only_with_replace(run_import, view):
    run_import({"a": SHORT})
    assert "pass --replace" in run_import({"a": OTHER})["a"]
    assert view.list_cases()[0].timeline == SHORT
    assert run_import({"a": OTHER}, "--replace") == {"a": "added"}
    assert [case.timeline for case in view.list_cases()] == [OTHER]


def test_import_attaches_recording_unless_labels_exceed_its_duration(
    run_import, view, library, tmp_path
):
    paths = [
        write_synthetic_video(tmp_path / f"{name}.mp4", SHORT, seed)
        for seed, name in enumerate("ab")
    ]
    outcomes = run_import({"a": SHORT, "b": make_timeline((PREP, 100))})
    assert outcomes["a"] == "added"
    assert "last 1:40, but b.mp4 lasts 0:10" in outcomes["b"]
    [case] = view.list_cases()
    mark_scanned(library, case.id)
    worker.run(library, JobQueue(library).claim("scan"))
    assert (view.playback.open_original(case.id).path, case.analysis) == (
        paths[0],
        None,
    )
    assert view.stills.get_thumbnail(case)


def test_add_by_path_matches_imported_case_by_name_and_duration(run_import, view, tmp_path):
    run_import({"Case 1": SHORT, "Case 2": make_timeline((PREP, 100))})
    for seed, name in enumerate(("case_01", "case_02")):
        view.recording_importer.add_by_path(
            write_synthetic_video(tmp_path / f"{name}.mp4", SHORT, seed), CaseDetails(None)
        )
    assert {case.title: (case.file_name, case.status) for case in view.list_cases()} == {
        "Case 1": ("case_01.mp4", "confirmed"),
        "Case 2": (None, "confirmed"),
        "case_02": ("case_02.mp4", "working"),
    }


def test_upload_to_imported_case_closes_its_last_step(capsys, view, tmp_path):
    (tmp_path / "a.csv").write_text("step,start\nprep,0\ncalot,4\n")
    run_cli(capsys, "import", tmp_path / "a.csv", "--procedure", "cholecystectomy", "--anyway")
    details = CaseDetails(None, case_id=view.list_cases()[0].id)
    view.uploads.add_file(write_synthetic_video(tmp_path / "x.mp4", SHORT), "any name.mp4", details)
    assert [(case.timeline, case.uploaded) for case in view.list_cases()] == [(SHORT, True)]
    assert (
        "skipped"
        in run_cli(
            capsys, "import", tmp_path / "a.csv", "--procedure", "cholecystectomy", "--anyway"
        )[1]
    )


def test_import_replaces_draft_and_prevents_reanalysis(
    run_import, view, library, add_case, tmp_path
):
    case_id = add_case("a")
    finish_next_analysis(library, OTHER)
    (tmp_path / "a.mp4").unlink()
    assert run_import({"a": SHORT}) == {"a": "added"}
    assert view.analyze([case_id]) == 0
    assert [(case.id, case.timeline, case.model) for case in view.list_cases()] == [
        (case_id, SHORT, None)
    ]


def test_import_rejects_case_with_same_name_and_different_duration(
    run_import, view, library, add_case, tmp_path
):
    add_case("a")
    finish_next_analysis(library, length_s=2400)
    (tmp_path / "a.mp4").unlink()
    assert "last 0:10, but the library's a lasts 40:00" in run_import({"a": SHORT})["a"]


def test_import_attaches_no_recording_if_two_match_name(run_import, view, tmp_path):
    for name in ("a.mp4", "a.mkv"):
        write_synthetic_video(tmp_path / name, SHORT)
    assert run_import({"a": SHORT}) == {"a": "added"}
    assert view.list_cases()[0].parts == ()


def test_remove_abandoned_files_deletes_features_of_deleted_case(library, add_case):
    retained, orphan = (library.get_features_directory(case_id) for case_id in (add_case(), "gone"))
    for directory in (retained, orphan):
        directory.mkdir(parents=True)
    library.remove_abandoned_files()
    assert retained.exists()
    assert not orphan.exists()


def test_import_reads_cataract_101_layout_with_surgeons(capsys, view, tmp_path):
    (tmp_path / "set" / "videos").mkdir(parents=True)
    write_synthetic_video(tmp_path / "set" / "videos" / "case_269.mp4", SHORT)
    (tmp_path / "set" / "phases.csv").write_text("Phase;Meaning\n1;Incision\n")
    (tmp_path / "set" / "annotations.csv").write_text(
        "VideoID;FrameNo;Phase\n269;25;1\n269;100;6\n269;150;7\n270;0;5\n"
    )
    (tmp_path / "set" / "videos.csv").write_text(
        "VideoID;Frames;FPS;Surgeon;Experience\n269;250;25;4;1\n270;50;25;1;2\n"
    )
    assert (
        run_cli(capsys, "import", tmp_path / "set", "--procedure", "cataract", "--anyway")[0] == 0
    )
    roles = {person.id: person.role for person in view.roster.list_people(include_outside=True)}
    assert [
        (roles[case.surgeon_id], case.file_name, list_steps(case.timeline))
        for case in view.list_cases()
    ] == [
        ("Staff", None, ["phacoemulsification"]),
        ("Trainee", "case_269.mp4", ["idle", "create_wound", "irrigation_aspiration"]),
    ]


def test_export_writes_file_and_rejects_existing_path(capsys, run_import, tmp_path):
    run_import({"a": SHORT, "b": OTHER})
    assert run_cli(capsys, "export", "b", "--out", tmp_path / "b.vtt")[0] == 0
    assert "Clipping and cutting" in (tmp_path / "b.vtt").read_text()
    assert "exists already" in run_cli(capsys, "export", "a", "--out", tmp_path / "b.vtt")[2]
    assert run_cli(capsys, "export")[1].splitlines()[1] == "a,preparation,0.0,4.0,confirmed"


def test_library_migrates_schema_1(tmp_path):
    (tmp_path / "old").mkdir()
    timeline = (
        '{"procedure": "cholecystectomy", "segments": [{"start_s": 0, "end_s": 9, "step": '
        '"packaging", "confidence": 0.5, "cut_off": true}], "marks_idle": false, "doubts": [], '
        '"out_of_view": [], "not_assessed": []}'
    )
    with sqlite3.connect(tmp_path / "old" / "library.sqlite") as db:
        db.executescript("\n;".join(schema.MIGRATIONS[0]) + "\n; PRAGMA user_version = 1")
        db.execute("INSERT INTO people VALUES (2, 'Trainee A', 'Trainee', 3)")
        db.execute(
            "INSERT INTO cases VALUES "
            "('c', 'cholecystectomy', 'Monday', 'notes', '2026-01-05', 2, 1, 0, NULL, '[\"hm\"]')"
        )
        db.execute("INSERT INTO recordings VALUES ('c', 'print', 'a.mp4', NULL, 9, 1)")
        db.execute("INSERT INTO revisions VALUES (1, 'c', 0, 'model', ?)", (timeline,))
    [case] = View(Library(tmp_path / "old")).list_cases()
    assert (case.title, case.notes, case.surgeon_id, case.warnings) == (
        "Monday",
        "notes",
        2,
        ("hm",),
    )
    assert (case.status, case.model, list_steps(case.timeline)) == ("draft", "model", ["packaging"])
    assert case.parts[0].path == tmp_path / "old" / "cases" / "c" / "recording"


def test_library_migrates_schema_2(tmp_path):
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old" / "library.sqlite")) as db, db:
        statements = [*schema.MIGRATIONS[0], *schema.MIGRATIONS[1], "PRAGMA user_version = 2"]
        db.executescript("\n;".join(statements))
        db.execute("INSERT INTO people VALUES (2, 'Trainee A', 'Trainee', 3)")
        db.execute(
            "INSERT INTO cases VALUES "
            "('c', 'cholecystectomy', 'Monday', '', NULL, 2, 1, 0, NULL, '[]', 'monday')"
        )
        timeline = json.dumps(SHORT.to_dict())
        db.execute("INSERT INTO revisions VALUES (1, 'c', 0, NULL, ?, 1, '[]')", (timeline,))
        steps = hashlib.sha256(repr([(PREP, 4), (CALOT, 10)]).encode()).hexdigest()[:16]
        db.execute("INSERT INTO exhibits VALUES (7, 'c', 'm', ?, '{}', x'FF')", (steps,))
    view = View(Library(tmp_path / "old"))
    [case], [entry] = view.list_cases(), view.list_case_summaries("cholecystectomy")
    assert (case.title, case.confirmed, case.timeline, entry.timeline) == (
        "Monday",
        True,
        SHORT,
        SHORT,
    )
    assert view.roster.get_names() == {2: "Trainee A"}
    assert view.galleries.get_image(case, 7) == b"\xff"
