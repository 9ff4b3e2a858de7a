"""The owner's token, and what the video route lets out."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack

import av
import httpx
import pytest
from websockets.exceptions import InvalidStatus

from benchmarks.support.server import SERVE, run_server
from benchmarks.support.streamlit_client import StreamlitClient
from phaselib import PhaselibError
from phaselib.library import CaseDetails, View
from phaselib.media.frames import read_frames
from phaselib.media.recording import probe_recording
from phaselib.web.server_config import find_free_port, wait_for_server
from tests.media.segments import write_played_video
from tests.support import add_procedure, mark_scanned, run_jobs

pytestmark = pytest.mark.slow

NAME = "PATIENT_NAME"


@pytest.fixture
def view(library):
    return View(library)


def test_server_without_accounts_admits_only_printed_token(library):
    port, environment = find_free_port(), os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"}
    with ExitStack() as stack:
        server = stack.enter_context(
            subprocess.Popen(
                [*SERVE, str(port)], stdout=subprocess.PIPE, text=True, env=environment
            )
        )
        stack.callback(server.terminate)
        assert wait_for_server(server, port)
        origin = f"http://127.0.0.1:{port}"
        client = stack.enter_context(httpx.Client(base_url=origin, trust_env=False, timeout=120))
        paths = ("/", "/timeline?case=a", "/?token=wrong", "/api/session", "/api/exports/csv")
        assert {client.get(path).status_code for path in paths} == {401}
        with pytest.raises(InvalidStatus), StreamlitClient(origin).open_tab():
            pass
        token = re.fullmatch(rf"phaselib is at {origin}/\?token=(\w+)\n", server.stdout.readline())[
            1
        ]
        response = client.get(f"/timeline?case=a&token={token}")
        assert response.headers["location"] == "/timeline?case=a"
        assert "httponly" in response.headers["set-cookie"].lower()
        assert client.get("/api/session").status_code == 200
    if sys.platform != "win32":
        assert not (library.root / "token").stat().st_mode & 0o077


@pytest.fixture(scope="module")
def tagged_recordings(damaged_recordings, tmp_path_factory):
    """Recordings that hold `NAME` in user data, tags, a subtitle track and unreferenced bytes."""
    directory = tmp_path_factory.mktemp("tagged")
    (directory / "a.srt").write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{NAME}\n")
    inputs = [
        "-i",
        damaged_recordings / "user-data.mkv",
        "-i",
        damaged_recordings / "part-1-48k.mp4",
        "-i",
        "a.srt",
    ]
    tracks = ["-map", "0:v", "-map", "1:a", "-map", "2", "-c", "copy", "-c:s", "mov_text"]
    tags = ["-metadata", f"title={NAME}", "-metadata:s:v", f"handler_name={NAME}"]
    tags += ["-metadata", "creation_time=2024-03-01T08:00:00Z"]
    command = ["ffmpeg", "-v", "error", *inputs, *tracks, *tags, "a.mp4"]
    subprocess.run(command, check=True, cwd=directory, stdin=subprocess.DEVNULL)
    with (directory / "a.mp4").open("ab") as file:
        file.write(b"\0\0\0\x14junk" + NAME.encode())
    return directory / "a.mp4", damaged_recordings / "user-data.mkv"


def test_video_route_serves_same_frames_without_metadata(
    library, view, tagged_recordings, tmp_path
):
    details = CaseDetails(add_procedure(library.root))
    path, unplayable_path = tagged_recordings
    case_id, unplayable_id = (
        view.recording_importer.add_by_path(file, details).case_id for file in tagged_recordings
    )
    for key in (case_id, unplayable_id):
        mark_scanned(library, key)
    run_jobs(library, "analysis")
    with run_server(library.root) as server, StreamlitClient(server.url) as visitor:
        url = f"/api/cases/{case_id}/video"
        (served := tmp_path / "served.mp4").write_bytes(content := visitor.get(url).content)
        assert NAME.encode() not in content
        with av.open(served) as container:
            assert "creation_time" not in container.metadata
        frames = (read_frames(probe_recording(file), [0, 1.5, 59], 160) for file in (path, served))
        assert all((a.pixels == b.pixels).all() for a, b in zip(*frames, strict=True))
        for header, expected in (("41-999", content[41:1000]), ("-70", content[-70:])):
            assert visitor.get(url, headers={"Range": f"bytes={header}"}).content == expected
        assert visitor.get(url, headers={"Range": f"bytes={len(content)}-"}).status_code == 416

        assert NAME.encode() in unplayable_path.read_bytes()
        assert visitor.get(f"/api/cases/{unplayable_id}/video").status_code == 404
        segment = visitor.get(f"/api/cases/{unplayable_id}/segment").raise_for_status()
        assert NAME.encode() not in segment.content
        for query in ("index=-1", "index=x", "rate=nan"):
            assert visitor.get(f"/api/cases/{unplayable_id}/segment?{query}").status_code == 400


def test_playback_refuses_overwritten_file(library, view, damaged_recordings, tmp_path):
    (path := tmp_path / "a.mp4").write_bytes((damaged_recordings / "part-1-48k.mp4").read_bytes())
    case_id = view.recording_importer.add_by_path(
        path, CaseDetails(add_procedure(library.root))
    ).case_id
    run_jobs(library, "analysis")
    assert view.playback.open_original(case_id).path == path
    path.write_bytes((damaged_recordings / "part-2-44k.mp4").read_bytes())
    assert view.playback.open_original(case_id) is None
    with pytest.raises(PhaselibError, match="has changed since it was added"):
        write_played_video(view, case_id, tmp_path / "played.mp4")
