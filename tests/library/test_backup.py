import json
import sqlite3
from contextlib import closing

import pytest

from phaselib.library import Library, View
from phaselib.library.access.sessions import Sessions
from phaselib.library.storage import backup, schema
from tests.support import PASSWORD, create_account, finish_next_analysis, run_cli
from tests.synthetic import CLIP, make_timeline


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_backup_library_takes_consistent_snapshot_during_changes(
    library_with_model, view, add_case, tmp_path
):
    library, doomed = library_with_model, add_case("doomed", upload=True)
    retained = add_case("kept", upload=True)
    finish_next_analysis(library, make_timeline((CLIP, 10)))
    create_account(library, "Admin A", "administrator")
    token, late = Sessions(library).sign_in("Admin A", PASSWORD, "here"), []

    def delete_concurrently(*_):
        if not late:
            late.append(add_case("late", upload=True))
            view.delete([doomed])

    backup.backup_library(library, tmp_path / "backup", delete_concurrently)
    backup.restore(tmp_path / "backup", tmp_path / "new", delete_concurrently)
    restored = View(new := Library(tmp_path / "new"))
    assert {*restored.list_titles()} == {retained, *late}
    assert {path.name for path in new.root.glob("cases/*")} == {retained, *late}
    assert all(
        case.parts[0].verify_path().is_relative_to(new.root) for case in restored.list_cases()
    )
    assert restored.registry.get_active("cholecystectomy").id == "library/cholecystectomy"
    assert Sessions(new).find(token) is None
    assert Sessions(new).sign_in("Admin A", PASSWORD, "here")


@pytest.mark.parametrize("fault", ["newer", "changed", "missing", "escapes", "occupied"])
def test_restore_names_cause_of_failure_and_changes_no_file(
    library, add_case, tmp_path, capsys, fault
):
    add_case(upload=True)
    saved, target = tmp_path / "backup", tmp_path / "target"
    assert run_cli(capsys, "backup", saved)[0] == 0
    [recording] = saved.glob("cases/*/*")
    if fault == "newer":
        with closing(sqlite3.connect(saved / "library.sqlite")) as db:
            db.execute(f"PRAGMA user_version = {len(schema.MIGRATIONS) + 1}")
    elif fault == "changed":
        recording.write_bytes(b"x")
    elif fault == "missing":
        recording.unlink()
    elif fault == "escapes":
        index = json.loads((saved / backup.INDEX_FILE).read_text())
        index["sha256"]["../library/library.sqlite"] = ""
        (saved / backup.INDEX_FILE).write_text(json.dumps(index))
    else:
        target = library.root
    before = read_files(tmp_path)
    status, _, error = run_cli(capsys, "restore", saved, "--library", target)
    causes = {"newer": "newer phaselib", "occupied": "nothing is overwritten"}
    assert status == 2
    assert causes.get(fault, "is damaged") in error
    assert read_files(tmp_path) == before


def test_library_migrates_schema_4_and_finishes_pending_deletions(tmp_path):
    for name in ("up/picture", "gone/recording"):
        (tmp_path / "cases" / name).parent.mkdir(parents=True)
        (tmp_path / "cases" / name).write_bytes(b"x")
    with closing(sqlite3.connect(tmp_path / "library.sqlite")) as db, db:
        statements = [name for step in schema.MIGRATIONS[:4] for name in step]
        db.executescript("\n;".join([*statements, "PRAGMA user_version = 4"]))
        for key, path, silenced in (("up", None, 1), ("out", b"/archive/a.mp4", 0)):
            columns = "id, procedure, title, added_by, added_at"
            db.execute(f"INSERT INTO cases ({columns}) VALUES (?, '', 't', 1, 0)", (key,))
            row = (key, key, path, silenced)
            db.execute("INSERT INTO recordings VALUES (?, ?, 'a.mp4', ?, 9, 1, 0, ?4, ?4)", row)
        db.execute("INSERT INTO deleted_cases VALUES ('gone')")
    view = View(library := Library(tmp_path))
    library.remove_deleted_files()
    up, out = view.get_case("up"), view.get_case("out")
    assert (up.parts[0].path, up.audio_removed, up.duration_s) == (
        tmp_path / "cases/up/picture",
        True,
        9,
    )
    assert (out.parts[0].path.as_posix(), out.uploaded, out.file_name) == (
        "/archive/a.mp4",
        False,
        "a.mp4",
    )
    assert [path.name for path in (tmp_path / "cases").iterdir()] == ["up"]


def test_delete_keeps_target_of_symlink_in_case_directory(library, view, add_case, tmp_path):
    case_id, elsewhere = add_case(upload=True), tmp_path / "elsewhere"
    (elsewhere / "folder").mkdir(parents=True)
    (elsewhere / "folder" / "file").write_text("mine")
    (library.get_case_directory(case_id) / "link").symlink_to(elsewhere / "folder")
    view.delete([case_id])
    assert (elsewhere / "folder" / "file").exists()
    assert not library.get_case_directory(case_id).exists()


def test_doctor_with_fetch_writes_usable_backbone_directory(view, tmp_path, capsys, monkeypatch):
    from phaselib.cli import doctor
    from phaselib.network import model_hub

    monkeypatch.setattr(
        doctor,
        "_list_required_models",
        lambda _: [model_hub.get_backbone("convnext_tiny.fb_in22k")],
    )
    monkeypatch.setattr("phaselib.system.subprocesses.call_in_subprocess", lambda *_, **__: None)
    assert run_cli(capsys, "doctor", "--fetch", tmp_path / "stick")[0] == 0
    monkeypatch.setenv("PHASELIB_BACKBONES", str(tmp_path / "stick"))
    report = json.loads(run_cli(capsys, "doctor", "--json")[1])
    assert report["models"] == {
        "convnext_tiny.fb_in22k": str(tmp_path / "stick/convnext_tiny.fb_in22k")
    }
    assert report["free_bytes"] > 0
    assert set(report["in_use"]) == {"cataract", "cholecystectomy"}
