import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import pytest

from phaselib import PhaselibError
from phaselib.library import CaseDetails, CaseFilter, Library, View
from phaselib.media.probe_cache import probe_files
from phaselib.system.files import evict_cache

DETAILS = CaseDetails("cholecystectomy")


def list_stored_files(library):
    return [
        path
        for directory in library.root.iterdir()
        if directory.is_dir()
        for path in directory.rglob("*")
    ]


def test_upload_detects_duplicate_by_content_not_name(view, add_case, tmp_path):
    case_id = add_case("a")
    again = view.uploads.add_file(
        shutil.copy(tmp_path / "a.mp4", tmp_path / "b.mp4"), "b.mp4", DETAILS
    )
    assert (again.case_id, again.is_new) == (case_id, False)
    assert add_case("a") != case_id


def test_add_by_path_creates_one_case_for_concurrent_duplicates(view, cholecystectomy_video):
    with ThreadPoolExecutor() as pool:
        added = list(
            pool.map(
                lambda _: view.recording_importer.add_by_path(cholecystectomy_video, DETAILS),
                range(3),
            )
        )
    assert sorted(add_result.is_new for add_result in added) == [False, False, True]
    assert len(view.list_cases()) == 1


def test_add_by_path_relinks_moved_recording(view, add_case, tmp_path):
    case_id = add_case("a")
    moved = (tmp_path / "a.mp4").rename(tmp_path / "moved.mp4")
    assert view.recording_importer.add_by_path(moved, DETAILS).case_id == case_id
    assert view.get_case(case_id).parts[0].path == moved.resolve()


def test_upload_ignores_directories_in_file_name(library, view, cholecystectomy_video, tmp_path):
    received = shutil.copy(cholecystectomy_video, tmp_path / "received")
    case = view.get_case(view.uploads.add_file(received, "..\\../x/Größe #1.mp4", DETAILS).case_id)
    assert (case.title, case.parts[0].path.parent) == (
        "Größe #1",
        library.get_case_directory(case.id),
    )


def test_upload_leaves_no_case_or_file_if_commit_fails(library, view, add_case, monkeypatch):
    writing = library.begin_write

    @contextmanager
    def raise_disk_full():
        with writing() as db:
            yield db
            if db.total_changes:
                raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(library, "begin_write", raise_disk_full)
    with pytest.raises(sqlite3.OperationalError):
        add_case(upload=True)
    assert not view.list_cases()
    assert not list_stored_files(library)


def test_delete_removes_upload_and_keeps_external_file(library, view, add_case, tmp_path):
    uploaded, outside = add_case("up", upload=True), add_case("out")
    probe_files(view.get_case(outside).parts, library.probe_cache)
    assert list(library.probe_cache.iterdir())
    view.edit([outside], notes="a very private remark")
    view.delete([uploaded, outside])
    assert not view.list_cases()
    assert not list_stored_files(library)
    assert (tmp_path / "out.mp4").exists()
    assert b"very private" not in (library.root / "library.sqlite").read_bytes()


def test_remove_deleted_files_finishes_interrupted_deletion(library, view, add_case, monkeypatch):
    def raise_permission_error(*_, **__):
        raise PermissionError

    case_id = add_case(upload=True)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", raise_permission_error)
        view.delete([case_id])
    assert not view.list_cases()
    assert list_stored_files(library)
    library.remove_deleted_files()
    assert not list_stored_files(library)


def test_uploads_append_ignores_chunk_after_live_recording_ends(view, cholecystectomy_video):
    upload, content = (
        view.uploads.begin_live(CaseDetails(None), ".mp4"),
        cholecystectomy_video.read_bytes(),
    )
    assert view.uploads.append(upload, 0, content) == len(content)
    late = view.uploads.get(upload.id)
    case = view.get_case(view.uploads.finish_live(upload).case_id)
    assert view.uploads.append(late, len(content), b"late") is None
    assert case.parts[0].verify_path()


def test_list_cases_applies_search_text_and_filters(view, add_case):
    surgeon = view.roster.save(None, "Trainee Ä", "Trainee", 2)
    add_case("first", surgeon_id=surgeon, date=date(2026, 3, 1))
    view.edit([add_case("second", "cataract")], notes="100% DENSE lens")

    def search_titles(**filters):
        return [case.title for case in view.list_cases(CaseFilter(**filters))]

    assert search_titles() == ["second", "first"]
    assert search_titles(status="working") == ["second", "first"]
    assert search_titles(text="trainee a FIRST") == ["first"]
    assert search_titles(surgeon_id=surgeon) == ["first"]
    assert search_titles(text="lens dense") == ["second"]
    assert search_titles(text="%") == ["second"]
    assert search_titles(procedure="cataract") == ["second"]
    assert search_titles(since=date(2026, 3, 1), until=date(2026, 3, 1)) == ["first"]
    assert search_titles(text="' OR 1=1 --") == []
    assert search_titles(since=date(2026, 3, 2)) == []
    assert search_titles(status="draft") == []


def test_edit_of_several_cases_changes_only_given_fields(view, add_case):
    ids = [add_case(name, date=date(2026, 1, 5)) for name in "abc"]
    surgeon = view.roster.save(None, "Trainee A", "Trainee", 1)
    view.edit(ids[:2], surgeon_id=surgeon)
    view.edit(ids[:1], date=None)
    assert [(case.title, case.surgeon_id, case.date) for case in view.list_cases()] == [
        ("c", None, date(2026, 1, 5)),
        ("b", surgeon, date(2026, 1, 5)),
        ("a", surgeon, None),
    ]


def test_edit_rejects_invalid_field_value(view, add_case):
    ids = [add_case(name) for name in "ab"]
    for wrong in ({"title": " "}, {"surgeon_id": 99}, {"notes": "x" * 20_001}):
        with pytest.raises(PhaselibError):
            view.edit(ids, **wrong)


def test_roster_rejects_duplicate_name_and_removal_of_person_with_cases(view, add_case):
    surgeon = view.roster.save(None, "Trainee A", "Trainee", 1)
    with pytest.raises(PhaselibError, match="already on the roster"):
        view.roster.save(None, " trainee  a", "Staff", None)
    view.roster.save(surgeon, "Trainee A", "Fellow", 6)
    case_id = add_case(surgeon_id=surgeon)
    with pytest.raises(PhaselibError, match="has cases"):
        view.roster.remove(surgeon)
    assert [(person.role, person.training_year) for person in view.roster.list_people()] == [
        ("Fellow", 6)
    ]
    view.delete([case_id])
    view.roster.remove(surgeon)
    assert not view.roster.get_names()


def test_library_finds_uploads_after_root_is_moved(library, add_case, tmp_path):
    add_case(upload=True)
    [case] = View(Library(library.root.rename(tmp_path / "elsewhere"))).list_cases()
    assert case.parts[0].path.is_file()


def test_library_rejects_newer_schema_without_modifying_it(library):
    with library.begin_write() as db:
        db.execute("PRAGMA user_version = 999")
    before = (library.root / "library.sqlite").read_bytes()
    with pytest.raises(PhaselibError, match="newer phaselib"):
        Library(library.root)
    assert (library.root / "library.sqlite").read_bytes() == before


def test_library_cleanup_removes_oldest_clips_and_abandoned_uploads(library):
    files = [
        *map(library.get_clip_path, "abc"),
        library.incoming / "999999999-killed.part",
        library.incoming / f"{os.getpid()}-busy.part",
    ]
    for age, path in enumerate(files):
        path.write_bytes(bytes(100))
        os.utime(path, None if path.suffix == ".part" else (age, age))
    evict_cache(files[0].parent, 250)
    library.remove_abandoned_files()
    assert {path.stem[-4:] for path in list_stored_files(library)} == {"b", "c", "busy"}
