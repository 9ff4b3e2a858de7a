"""Adding a whole archive. Its procedure has no model, so that each job ends at once."""

import datetime
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phaselib import PhaselibError, limits
from phaselib.formats import sheet_reader
from phaselib.formats.case_metadata import CaseMetadata
from phaselib.formats.case_sheet import CaseSheet
from phaselib.formats.dates import parse_date
from phaselib.formats.options import ImportOptions
from phaselib.formats.path_pattern import PathPattern
from phaselib.formats.sheet_writer import encode_xlsx
from phaselib.library import CaseDetails
from phaselib.library.bulk_import import DirectoryWatcher
from tests.support import add_procedure, parse_json_lines, run_cli
from tests.synthetic import CLIP, draw_stripes, encode, make_timeline, write_synthetic_video

MARCH = datetime.date(2024, 3, 1)


@pytest.fixture
def archive(library, tmp_path):
    add_procedure(library.root)

    def write_recordings(*names):
        for seed, name in enumerate(names):
            (path := tmp_path / "archive" / name).parent.mkdir(parents=True, exist_ok=True)
            write_synthetic_video(path, make_timeline((CLIP, 4)), seed)
        return tmp_path / "archive"

    return write_recordings


def get_details(view):
    names = view.roster.get_names()
    return {
        case.title: (names.get(case.surgeon_id), case.date, len(case.parts))
        for case in view.list_cases()
    }


@given(
    st.dates(datetime.date(1980, 1, 1), datetime.date(2025, 12, 31)),
    st.sampled_from(
        [
            *(
                (date_format, None)
                for date_format in ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%d 00:00:00")
            ),
            *(
                (date_format, None)
                for date_format in ("%d %B %Y", "%b %d, %Y", "%d-%b-%Y", "%Y-%m-%dT08:30")
            ),
            *(
                (date_format, "dmy")
                for date_format in ("%d/%m/%Y", "%d.%m.%y", "%d-%m-%Y 08:30", "%Y-%m-%d")
            ),
            *((date_format, "mdy") for date_format in ("%m/%d/%Y", "%m/%d/%y")),
        ]
    ),
)
def test_read_date_parses_any_supported_format(date, way):
    assert parse_date(date.strftime(way[0]), way[1]) == date


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2024", "day or the month first"),
        ("March 2024", "not a date"),
        ("31.02.2024", "not a date"),
        ("24-03-01", "not a date"),
        ("2999-01-01", "in the future"),
        ("7", "not a date"),
    ],
)
def test_read_date_rejects_ambiguous_or_invalid_text(text, cause):
    with pytest.raises(PhaselibError, match=cause):
        parse_date(text)


def test_add_with_sheet_stores_metadata_and_skips_invalid_files_and_rows(
    view, archive, tmp_path, capsys
):
    directory = archive("2024/a.mp4", "b.mp4", "c.mp4", "d.mp4")
    (directory / "broken.mp4").write_text("no video")
    sheet = tmp_path / "log.csv"
    sheet.write_text(
        "Theatre log\n\nFile name;Surgeon;Date\n2024\\A.MP4;Trainee A;01.03.2024\n"
        "b;trainee  a;25.03.2024\nc.mp4;Trainee B;soon\nlost.mp4;Trainee B;\n"
    )
    command = ("add", directory, "--procedure", "hernia", "--sheet", sheet, "--json")
    status, out, error = run_cli(capsys, *command)
    assert status == 2
    assert len(parse_json_lines(out)) == 5
    assert "5 recordings: 3 added, 0 skipped, 2 failed." in error
    assert "log.csv, row 6" in error
    assert "not found: lost.mp4." in error
    assert "Surgeons: Trainee A." in error
    assert get_details(view) == {
        "a": ("Trainee A", MARCH, 1),
        "b": ("Trainee A", MARCH.replace(day=25), 1),
        "d": (None, None, 1),
    }
    sheet.write_text("file,surgeon\na,Trainee B\nd,Trainee B\n")
    assert "1 added, 3 skipped, 1 failed" in run_cli(capsys, *command)[2]
    assert [get_details(view)[name][0] for name in "ad"] == ["Trainee A", "Trainee B"]


def test_case_sheet_rejects_name_that_matches_several_files(tmp_path):
    rows = [["file", "date"], ["v1.mp4", MARCH], ["y/v2.mp4", MARCH]]
    (tmp_path / "log.xlsx").write_bytes(encode_xlsx(rows, "Log"))
    sheet = CaseSheet(tmp_path / "log.xlsx", ImportOptions())
    sheet.register_paths(
        paths := [Path(name) for name in ("x/v1.mp4", "y/v1.mp4", "x/v2.mp4", "y/v2.mp4")]
    )
    assert [sheet.match(path) for path in paths[2:]] == [None, (CaseMetadata(date=MARCH), None)]
    with pytest.raises(PhaselibError, match="2 recordings are named v1"):
        sheet.match(paths[0])


def test_add_with_pattern_stores_metadata_and_joins_files_in_natural_order(view, archive, capsys):
    directory = archive(*(f"Trainee_A/2024-03-01_{name}.mp4" for name in ("x/p10", "x/p2", "y/q")))
    options = ("--procedure", "hernia", "--join")
    assert "say which belong together" in run_cli(capsys, "add", directory, *options)[2]
    for _ in range(2):
        assert (
            run_cli(capsys, "add", directory, *options, "--pattern", "{surgeon}/{date}_{case}")[0]
            == 0
        )
        assert get_details(view) == {"p2": ("Trainee A", MARCH, 2), "q": ("Trainee A", MARCH, 1)}


def test_path_pattern_rejects_unknown_placeholder():
    with pytest.raises(PhaselibError, match="not a pattern"):
        PathPattern("{patient}/*")


def test_relink_finds_moved_recording_and_adds_no_other(view, archive, tmp_path, capsys):
    directory = archive("a.mp4", "other.mp4")
    case_id = view.recording_importer.add_by_path(directory / "a.mp4", CaseDetails(None)).case_id
    (moved := directory.rename(tmp_path / "moved") / "a.mp4").rename(moved.with_name("renamed.mp4"))
    assert (
        "Found 1 recording again. Still missing: 0." in run_cli(capsys, "relink", moved.parent)[1]
    )
    assert [(case.id, case.parts[0].verify_path().name) for case in view.list_cases()] == [
        (case_id, "renamed.mp4")
    ]


def test_directory_watcher_yields_file_once_its_size_is_stable(tmp_path, monkeypatch):
    watch, path, settled_times_s = DirectoryWatcher(tmp_path, settle_s=30), tmp_path / "a.ts", []
    for now_s, size in ((0, 1), (20, 2), (40, 2), (60, 2), (99, 2), (100, 3), (140, 3)):
        monkeypatch.setattr(time, "monotonic", lambda now_s=now_s: now_s)
        if not path.exists() or path.stat().st_size != size:
            path.write_bytes(bytes(size))
        settled_times_s += [now_s for _ in watch.iter_stable_files()]
    assert settled_times_s == [60, 140]


@pytest.mark.slow
def test_add_with_watch_imports_new_and_grown_files_but_not_deleted_case(view, archive, tmp_path):
    directory = archive("deleted.mp4")
    view.delete(
        [view.recording_importer.add_by_path(directory / "deleted.mp4", CaseDetails(None)).case_id]
    )
    whole = write_synthetic_video(tmp_path / "whole.ts", make_timeline((CLIP, 20)), 5).read_bytes()
    command = [
        "-m",
        "phaselib",
        "add",
        directory,
        "--procedure",
        "hernia",
        "--watch",
        "--settle",
        "1",
    ]
    with subprocess.Popen(
        [sys.executable, *command, "--json"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `make test &` ignores it
    ) as adding:
        try:
            for content in (whole[: len(whole) // 376 * 188], whole):
                (directory / "new.ts").write_bytes(content)
                assert json.loads(adding.stdout.readline())["status"] == "added"
        finally:
            adding.send_signal(signal.SIGINT)
    assert [(case.title, case.duration_s) for case in view.list_cases()] == [("new", 20)]


def test_add_and_import_reject_input_beyond_limits(view, tmp_path, capsys):
    huge, rows = (
        write_synthetic_video(tmp_path / "huge.mp4", make_timeline((CLIP, 2))),
        tmp_path / "rows.csv",
    )
    with huge.open("r+b") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)  # sparse, so it takes no room
    long = encode(tmp_path / "long.mp4", [draw_stripes()] * 101, "1/900", bf="0")
    wide = encode(
        tmp_path / "wide.mp4", [draw_stripes().repeat(41, 0).repeat(43, 1)], 1, preset="ultrafast"
    )
    rows.write_text("step,start\n" + "preparation,0\n" * sheet_reader.MAX_ROW_COUNT)
    causes = {huge: "limit of 500 GB", long: "limit is 24 hours", wide: "limit is 8K"}
    for path, cause in causes.items():
        status, _, error = run_cli(capsys, "add", path)
        assert status == 2
        assert cause in error
    assert (
        "more than 2,000,000 rows" in run_cli(capsys, "import", rows, "--procedure", "cataract")[2]
    )
    assert not view.list_cases()
    huge.unlink()


def test_add_by_path_accepts_8_hours_of_4k_in_20_gb(view, tmp_path):
    frame = draw_stripes().repeat(20, 0).repeat(20, 1)
    path = encode(tmp_path / "a.mp4", [frame] * 8, "1/3600", preset="ultrafast")
    with path.open("ab") as file:
        file.write(b"\0\0\0\1free" + (20 * 10**9).to_bytes(8))
        file.truncate(file.tell() + 20 * 10**9 - 16)
    [part] = view.get_case(
        view.recording_importer.add_by_path(path, CaseDetails(None)).case_id
    ).parts
    assert part.size_bytes > 20 * 10**9
    assert part.duration_s == 8 * 3600
    path.unlink()
