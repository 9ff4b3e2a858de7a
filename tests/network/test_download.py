"""Recordings from links. Every server here is this file's own, on loopback."""

import ssl
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote

import pytest
import trustme

from phaselib import PhaselibError
from phaselib.library import CaseDetails
from phaselib.library.job_options import (
    DownloadOptions,
)
from phaselib.media.recording import probe_recording
from phaselib.network import download
from tests.support import add_procedure, create_account, parse_json_lines, run_cli, run_jobs


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        kind, _, rest = self.path[1:].partition("/")
        body, status, headers = self.server.video, 200, {"Content-Type": "video/mp4"}
        if kind == "to":
            body, status, headers = b"", 302, {"Location": unquote(rest)}
        elif kind == "page":
            body = f'<title>A talk</title><video src="{unquote(rest)}"></video>'.encode()
            headers = {"Content-Type": "text/html"}
        elif kind == "named":
            headers["Content-Disposition"] = "attachment; filename*=UTF-8''..%2FGr%C3%B6%C3%9Fe.mp4"
        elif kind == "gone":
            status = 404
        lengths = {"huge": 10**12, "cut": 2 * len(body), "endless": None}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": lengths.get(kind, len(body))}).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        with ExitStack() as stack:
            stack.push(lambda kind, *_: kind and issubclass(kind, OSError))
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def sites(cholecystectomy_video):
    with ExitStack() as stack:
        servers = [stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Site)) for _ in "ab"]
        for server in servers:
            server.video, server.asked = cholecystectomy_video.read_bytes(), []
            server.host = f"127.0.0.1:{server.server_port}"
            Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
        yield servers


def fetch(view, url):
    job_id = view.links.add(url, CaseDetails("cholecystectomy"))
    run_jobs(view._library, "link")
    return view.get_case(view.links.list_jobs()[job_id].get_options(DownloadOptions).case_id)


def test_add_downloads_url_once_and_stores_no_token(
    library, view, sites, cholecystectomy_video, capsys
):
    site, options = (
        f"http://{sites[0].host}",
        ("--procedure", add_procedure(library.root), "--json"),
    )
    status, out, _ = run_cli(
        capsys,
        "add",
        f"{site}/to/{site}/named/x?token=secret",
        f"{site}/gone",
        f"{site}/a",
        *options,
    )
    assert status == 2
    assert [line["status"] for line in parse_json_lines(out)] == [
        "added",
        "failed",
        "skipped",
    ]
    [case] = view.list_cases()
    assert case.title == "Größe"
    assert case.parts[0].path.read_bytes() == cholecystectomy_video.read_bytes()
    assert b"secret" not in (library.root / "library.sqlite").read_bytes()


def test_download_extracts_video_from_page_or_names_missing_extra(
    view, sites, cholecystectomy_video, monkeypatch
):
    url = f"http://{sites[0].host}/page/%2Fa.mp4"
    assert fetch(view, url).parts[0].path.read_bytes() == cholecystectomy_video.read_bytes()
    monkeypatch.setitem(sys.modules, "yt_dlp", None)
    with pytest.raises(PhaselibError, match="extra `sites`"):
        fetch(view, url)


@pytest.mark.parametrize(
    ("path", "limits", "cause"),
    [
        ("huge", {}, "larger than the limit of 100 GB"),
        ("endless", {"MAX_DOWNLOAD_BYTES": 1000}, "larger than the limit"),
        ("a", {"DOWNLOAD_TIMEOUT_S": -1}, "took longer than the limit"),
        ("page/%2Fhuge%2Fa.mp4", {}, "larger than the limit"),
        ("cut", {}, "broke off"),
        ("to/file:%2F%2F%2Fnowhere.mp4", {}, "could not be reached"),
    ],
)
def test_download_names_cause_of_failure_and_leaves_no_file(
    library, view, sites, monkeypatch, path, limits, cause
):
    for name, value in limits.items():
        monkeypatch.setattr(download, name, value)
    with pytest.raises(PhaselibError, match=cause):
        fetch(view, f"http://{sites[0].host}/{path}")
    assert not view.list_cases()
    assert not list(library.root.glob("*/*"))


@pytest.mark.parametrize(
    "url", ["file:///a.mp4", "ftp://127.0.0.1/a", "http://", "http://[", "a.mp4"]
)
def test_links_add_rejects_non_http_url(view, url):
    with pytest.raises(PhaselibError, match="not a link"):
        view.links.add(url, CaseDetails(None))


@pytest.mark.slow
def test_download_with_accounts_allows_only_listed_private_hosts(library, sites):
    admin = create_account(library, "Admin A", "administrator")
    trainee, (listed, other) = create_account(library, "Trainee A", "trainee"), sites
    admin.accounts.save_settings(12, [f" http://{listed.host}/videos ", ""])
    for url in (
        *(
            f"http://{host}:{other.server_port}/a.mp4"
            for host in ("127.0.0.1", "2130706433", "127.1")
        ),
        f"http://{listed.host}/to/http://{other.host}/a.mp4",
        f"http://{listed.host}/page/http:%2F%2F{other.host}%2Fa.mp4",
    ):
        with pytest.raises(PhaselibError, match="private address"):
            fetch(trainee, url)
    assert not other.asked
    assert fetch(trainee, f"http://{listed.host}/a.mp4").surgeon_id == trainee.viewer.id
    assert not admin.links.list_jobs()


class FlakyFiles(SimpleHTTPRequestHandler):
    """Serves a directory, and answers 503 for a path as often as `server.failures` says."""

    def do_GET(self):
        self.server.failures[self.path] -= 1
        self.send_error(503) if self.server.failures[self.path] >= 0 else super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def file_server(tmp_path):
    (directory := tmp_path / "site").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(FlakyFiles, directory=directory)) as server:
        server.directory, server.failures = directory, Counter()
        yield server


@contextmanager
def serve_in_background(server, scheme="http"):
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"{scheme}://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()


def write_stream(damaged, path):
    command = ["ffmpeg", "-v", "error", "-i", damaged / "two-cameras.mp4", "-t", "10"]
    tracks = ["-map", "0:v:0", "-map", "0:a", "-c", "copy"]
    subprocess.run([*command, *tracks, path], check=True, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize("name", ["a.m3u8", "a.mpd"])
def test_download_completes_stream_with_audio_after_one_503(
    view, damaged_recordings, file_server, name
):
    write_stream(damaged_recordings, file_server.directory / name)
    file_server.failures.update(["/a2.ts", "/chunk-stream0-00002.m4s"])
    with serve_in_background(file_server) as origin:
        recording = probe_recording(fetch(view, f"{origin}/{name}").parts[0].path)
    assert (len(recording.index.presentation_order), recording.has_audio) == (250, True)


def test_download_rejects_stream_with_missing_fragment(
    view, damaged_recordings, file_server, monkeypatch
):
    monkeypatch.setattr(download, "_RETRY_COUNT", 1)
    write_stream(damaged_recordings, file_server.directory / "a.m3u8")
    file_server.failures["/a2.ts"] = 99
    with (
        serve_in_background(file_server) as origin,
        pytest.raises(PhaselibError, match="broke off"),
    ):
        fetch(view, f"{origin}/a.m3u8")


@pytest.mark.skipif(
    sys.platform != "linux", reason="SSL_CERT_FILE stands in for the system's store"
)
@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8"])
def test_download_trusts_authority_in_system_store(
    view, damaged_recordings, file_server, monkeypatch, name
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    file_server.socket = context.wrap_socket(file_server.socket, server_side=True)
    write_stream(damaged_recordings, file_server.directory / name)
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(variable, raising=False)
    with serve_in_background(file_server, "https") as origin, authority.cert_pem.tempfile() as path:
        with pytest.raises(PhaselibError, match="cannot be trusted"):
            fetch(view, f"{origin}/{name}")
        monkeypatch.setenv("SSL_CERT_FILE", path)
        assert fetch(view, f"{origin}/{name}").parts
