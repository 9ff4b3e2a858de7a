"""Damaged databases, interrupted backups, and full or read-only disks."""

import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from phaselib import PhaselibError
from phaselib.library import CaseDetails, Library
from phaselib.library.access.sessions import Sessions
from phaselib.library.storage import backup
from phaselib.media.recording import probe_recording
from phaselib.progress import ignore_progress
from phaselib.system.paths import resolve_library_directory
from tests.media.segments import write_played_video
from tests.support import PASSWORD, create_account, insert_case_row, mark_scanned, run_cli, run_jobs
from tests.synthetic import make_canonical_timeline

KILLED_BACKUP = """
import os, sys
from pathlib import Path
from phaselib.library import Library
from phaselib.library.storage import backup
library_directory, target = map(Path, sys.argv[1:])
backup.backup_library(
    Library(library_directory), target, lambda _, fraction: fraction and os._exit(9)
)
"""


def corrupt_table(path, table):
    with closing(sqlite3.connect(path)) as db:
        [page] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xa5" * 4096)


@pytest.mark.parametrize("command", ["backup", "doctor"])
def test_command_fails_on_corrupt_database(library, tmp_path, capsys, command):
    corrupt_table(library.root / "library.sqlite", "comments")
    status, _, error = run_cli(capsys, command, *[tmp_path / "backup"] * (command == "backup"))
    assert status == 2
    assert "library.sqlite is damaged" in error
    assert not (tmp_path / "backup").exists()


def test_restore_fails_on_backup_of_corrupt_database(library, tmp_path, capsys):
    backup.backup_library(library, tmp_path / "backup", ignore_progress)
    corrupt_table(path := tmp_path / "backup/library.sqlite", "comments")
    index = {"sha256": {path.name: hashlib.sha256(path.read_bytes()).hexdigest()}}
    path.with_name("backup.json").write_text(json.dumps(index))
    status, _, error = run_cli(capsys, "restore", path.parent, "--library", tmp_path / "new")
    assert status == 2
    assert "database is corrupt" in error


@pytest.mark.parametrize("state", ["empty", "missing"])
def test_library_rejects_lost_database_if_uploads_exist(library, add_case, state):
    add_case(upload=True)
    path = library.root / "library.sqlite"
    path.write_bytes(b"") if state == "empty" else path.unlink()
    with pytest.raises(PhaselibError, match=f"library.sqlite is {state}"):
        Library(resolve_library_directory())


def test_backup_and_restore_fill_symlinked_directories(add_case, tmp_path, capsys):
    add_case(upload=True)
    for name in ("backup", "restored"):
        (tmp_path / f"real-{name}").mkdir()
        (tmp_path / name).symlink_to(tmp_path / f"real-{name}")
    assert run_cli(capsys, "backup", tmp_path / "backup")[0] == 0
    assert (
        run_cli(capsys, "restore", tmp_path / "backup", "--library", tmp_path / "restored")[0] == 0
    )
    assert len(list(tmp_path.glob("real-restored/cases/*/recording"))) == 1
    assert not list(tmp_path.rglob("*.part"))


def test_restore_opens_no_database_by_uri(library, tmp_path, monkeypatch):
    """SQLite refuses the URI of a Windows share, which has a host."""
    backup.backup_library(library, tmp_path / "backup", ignore_progress)
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file://server{path}")
    backup.restore(tmp_path / "backup", tmp_path / "new", ignore_progress)
    assert (tmp_path / "new/library.sqlite").is_file()


def test_backup_removes_partial_copy_of_killed_backup(library, add_case, tmp_path):
    for name in "ab":
        add_case(name, upload=True)
    subprocess.run(
        [sys.executable, "-c", KILLED_BACKUP, library.root, tmp_path / "old/monday"], check=False
    )
    assert list(tmp_path.glob("old/*.part/cases/*/recording"))
    backup.backup_library(library, tmp_path / "tuesday", ignore_progress)
    assert not list(tmp_path.glob("old/*"))


def test_backup_holds_no_lock_while_opening_target(library, add_case, tmp_path, monkeypatch):
    add_case(upload=True)
    connect, locked_states = sqlite3.connect, []

    def record_lock_state(path, *arguments, **options):
        if "target" in str(Path(path).parent.name):
            with closing(connect(library.root / "library.sqlite", timeout=0)) as db:
                try:
                    db.execute("BEGIN EXCLUSIVE")
                    locked_states.append(False)
                except sqlite3.OperationalError:
                    locked_states.append(True)
        return connect(path, *arguments, **options)

    monkeypatch.setattr(sqlite3, "connect", record_lock_state)
    backup.backup_library(library, tmp_path / "target", ignore_progress)
    assert set(locked_states) == {False}


@pytest.fixture
def fill_disk(library, monkeypatch):
    """Return a function after which only space that the library frees is free."""

    def count_bytes():
        return sum(path.stat().st_size for path in library.root.rglob("*") if path.is_file())

    def fill():
        capacity_bytes, transaction = count_bytes(), Library._begin_transaction

        @contextmanager
        def fail_without_space(self, mode):
            with transaction(self, mode) as db:
                if mode == "IMMEDIATE" and count_bytes() >= capacity_bytes:
                    db.execute("PRAGMA max_page_count = 1")
                    db.execute("INSERT INTO settings VALUES ('journal', zeroblob(1000000))")
                yield db

        usage = lambda _: SimpleNamespace(free=capacity_bytes - count_bytes())  # noqa: E731
        monkeypatch.setattr(shutil, "disk_usage", usage)
        monkeypatch.setattr(Library, "_begin_transaction", fail_without_space)

    return fill


def test_library_on_full_disk_allows_sign_in_playback_and_deletion(library, add_case, fill_disk):
    case_id = add_case(upload=True)
    administrator = create_account(library, "Admin A", "administrator")
    fill_disk()
    assert Sessions(library).sign_in("Admin A", PASSWORD, "127.0.0.1")
    administrator.audit_log.record_view(case_id, "played")
    assert administrator.is_disk_full()
    administrator.delete([case_id])
    assert not library.get_case_directory(case_id).exists()
    assert [event.action for event in administrator.audit_log.list_latest()[:2]] == [
        "deleted",
        "played",
    ]


def test_record_export_falls_back_to_server_log_on_full_disk_without_reserve(
    library, fill_disk, caplog
):
    administrator = create_account(library, "Admin A", "administrator")
    (library.root / "reserve").unlink(missing_ok=True)
    fill_disk()
    administrator.audit_log.record_export("a report")
    assert "Admin A exported a report" in caplog.text


def test_read_only_library_allows_export_and_rejects_changes(library, view, tmp_path, capsys):
    insert_case_row(view, "a", make_canonical_timeline())
    with (library.root / "library.sqlite").open("r+b") as file:
        file.seek(18)
        file.write(b"\3")  # SQLite treats an unknown write version as read-only, even for root
    assert run_cli(capsys, "export", "--out", tmp_path / "a.csv")[0] == 0
    arguments = ("accounts", "add", "Admin A", "--role", "administrator", "--temporary")
    status, _, error = run_cli(capsys, *arguments)
    assert status == 2
    assert "library is read-only" in error


@pytest.mark.skipif(os.name == "nt", reason="Windows has no limit on a process's file size")
def test_export_leaves_no_file_if_write_fails(view, tmp_path):
    insert_case_row(view, "a", make_canonical_timeline())
    script = (
        "import resource, sys; from phaselib.cli import main; sys.dont_write_bytecode = True;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", script, "export", "--out", tmp_path / "a.csv"]
    assert subprocess.run(command, capture_output=True).returncode == 2
    assert not list(tmp_path.glob("a.csv*"))


def test_remove_audio_keeps_damaged_upload_and_serves_it_without_audio(
    library, view, damaged_recordings, tmp_path
):

    content = (damaged_recordings / "damaged-fragment.mp4").read_bytes()
    (path := tmp_path / "a.mp4").write_bytes(content)
    case_id = view.uploads.add_file(path, path.name, CaseDetails("cholecystectomy")).case_id
    view.transcripts.remove_audio(view.get_case(case_id))
    mark_scanned(library, case_id)
    with pytest.raises(PhaselibError, match="The sound stays in the file"):
        run_jobs(library, "scan")
    case = view.get_case(case_id)
    assert case.parts[0].path.read_bytes() == content
    assert not probe_recording(write_played_video(view, case_id, tmp_path / "played.mp4")).has_audio
    assert "gap without pictures" in case.warnings[0]
