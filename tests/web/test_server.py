import errno
import http.client
import json
import os
import socket
import sys
import tomllib

import anyio
import psutil
import pytest
from starlette.applications import Starlette

from benchmarks.support.server import OWNER_COOKIE, SERVE, run_server
from phaselib import PhaselibError
from phaselib.formats import sheet_reader
from phaselib.library import Library, View, Viewer
from phaselib.vision import model_archive
from phaselib.web import context
from phaselib.web.routes import registry
from phaselib.web.routes.auth_middleware import AuthMiddleware
from tests.support import ROOT, add_procedure, wait_until

pytestmark = pytest.mark.slow

STREAMLIT_RUN = (sys.executable, "-m", "streamlit", "run", str(ROOT / "app.py"), "--server.port")
UPLOAD = "/api/uploads?procedure=hernia&name=case.mp4"
HEADERS = f"Host: localhost\r\nCookie: {OWNER_COOKIE}\r\n"
WEBSOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


@pytest.fixture(scope="module", params=[SERVE, STREAMLIT_RUN], ids=["serve", "streamlit run"])
def site(request, tmp_path_factory):
    library = Library(tmp_path_factory.mktemp("site"))
    add_procedure(library.root)
    with run_server(library.root, request.param, cwd=library.root) as server:
        yield server, library


def send_request(server, method, path, body=None, **headers):
    headers.setdefault("Cookie", OWNER_COOKIE)
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
    return connection.getresponse()


def list_uploads(library):
    return list(library.root.glob("cases/*/*"))


def call(app, scope, chunks=(b"",)):
    """Send one request straight to an ASGI app. Give the status, the body and what was not read."""
    waiting, sent = list(chunks), []

    async def receive():
        return {"type": "http.request", "body": waiting.pop(0), "more_body": bool(waiting)}

    async def send(message):
        sent.append(message)

    anyio.run(app, {"type": "http", "headers": [(b"host", b"localhost")]} | scope, receive, send)
    return sent[0]["status"], sent[1]["body"], waiting


def test_server_listens_only_on_loopback(site):
    listening = [
        connection
        for connection in psutil.Process(site[0].pid).net_connections()
        if connection.status == "LISTEN"
    ]
    assert {address.laddr.ip for address in listening} == {"127.0.0.1"}


@pytest.mark.parametrize("path", ["/", "/timeline", "/_stcore/health", UPLOAD])
def test_server_rejects_foreign_host_and_origin(site, path):
    server, _ = site
    assert send_request(server, "GET", path, Origin=server.url).status == 200
    for host in ("attacker.example", "localhost.attacker.example", "localhost@attacker.example"):
        assert send_request(server, "GET", path, Host=host).status == 403
    for origin in ("http://attacker.example", "null", f"http://127.0.0.1:{server.port + 1}"):
        assert send_request(server, "GET", path, Origin=origin).status == 403


def test_server_rejects_cross_site_websocket_and_image_requests(site):
    server, _ = site
    assert (
        send_request(server, "GET", "/_stcore/stream", Origin=server.url, **WEBSOCKET).status == 101
    )
    assert (
        send_request(
            server, "GET", "/_stcore/stream", Origin="http://localhost:1", **WEBSOCKET
        ).status
        == 403
    )
    assert (
        send_request(server, "GET", "/api/cases/x/thumbnail", Sec_Fetch_Site="cross-site").status
        == 403
    )


def test_auth_middleware_rejects_remote_client_without_accounts(library, monkeypatch):
    monkeypatch.setattr(context, "get_library", lambda: library)
    status, body, _ = call(AuthMiddleware(None), {"client": ("192.0.2.7", 1), "path": "/"})
    assert (status, body) == (
        403,
        b"phaselib has no accounts, so it answers only the computer that it runs on.",
    )


def test_server_rejects_proxied_request_without_accounts(site):
    assert send_request(site[0], "GET", "/", X_Forwarded_For="127.0.0.1").status == 403


def test_video_route_serves_byte_range_of_upload(site, cholecystectomy_video):
    server, library = site
    content = cholecystectomy_video.read_bytes()
    first, second = (json.load(send_request(server, "PUT", UPLOAD, content)) for _ in range(2))
    assert first["new"]
    assert second == first | {"new": False}
    view = View(library)
    wait_until(lambda: view.get_case(first["case"]).status != "working")
    part = send_request(server, "GET", f"/api/cases/{first['case']}/video", Range="bytes=1000-1999")
    assert (part.status, part.read()) == (206, content[1000:2000])
    view.delete([first["case"]])
    assert send_request(server, "GET", f"/api/cases/{first['case']}/video").status == 404


@pytest.mark.parametrize(
    ("query", "body", "cause"),
    [
        ("", b"", "case.mp4 is empty"),
        ("", b"some notes\n" * 99, "case.mp4 is not a video recording"),
        (f"&size={10**18}", b"x" * 10**6, "case.mp4 is larger than the limit of 500 GB"),
        ("&date=yesterday", b"x", "The request's date cannot be read"),
    ],
    ids=["empty", "text", "too large", "date"],
)
def test_upload_route_names_cause_of_invalid_upload_and_stores_nothing(site, query, body, cause):
    server, library = site
    answer = send_request(server, "PUT", UPLOAD + query, body)
    assert answer.status == 400
    assert json.load(answer)["error"].startswith(cause)
    assert not View(library).list_cases()
    assert not list_uploads(library)


def test_upload_route_removes_file_after_disconnect(site):
    server, library = site
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"PUT {UPLOAD} HTTP/1.1\r\n{HEADERS}Content-Length: 99999\r\n\r\n"
        connection.sendall(head.encode() + bytes(500))
        wait_until(lambda: list_uploads(library))
    wait_until(lambda: not list_uploads(library))
    assert not View(library).list_cases()


def test_upload_route_resumes_from_received_offset(site, cholecystectomy_video):
    server, library = site
    content = cholecystectomy_video.read_bytes()
    url = f"{UPLOAD}&key=k&size={len(content)}"
    assert json.load(send_request(server, "PUT", url, content[:1000])) == {"offset": 1000}
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"PUT {url}&offset=1000 HTTP/1.1\r\n{HEADERS}Content-Length: 9999\r\n\r\n"
        connection.sendall(head.encode() + content[1000:1500])
    offset = json.load(send_request(server, "GET", url))["offset"]
    assert 1000 <= offset <= 1500
    assert (
        "is missing" in json.load(send_request(server, "PUT", f"{url}&offset=2000", b"x"))["error"]
    )
    added = json.load(send_request(server, "PUT", f"{url}&offset={offset}", content[offset:]))
    assert View(library).get_case(added["case"]).parts[0].path.read_bytes() == content
    View(library).delete([added["case"]])


def test_upload_route_reports_full_disk_and_stores_nothing(library, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    monkeypatch.setattr(context, "get_library", lambda: library)
    scope = {"method": "PUT", "path": "/api/uploads", "query_string": b"size=3", "viewer": Viewer()}
    status, body, _ = call(Starlette(routes=registry.ROUTES), scope, [b"a", b"b", b"c"])
    assert status == 400
    assert json.loads(body)["error"].startswith("The disk is full.")
    assert not View(library).list_cases()
    assert not list_uploads(library)


def test_uploads_begin_rejects_file_larger_than_free_space(library, monkeypatch):
    monkeypatch.setattr(library, "get_free_bytes", lambda: 10**9)
    with pytest.raises(PhaselibError, match=r"The disk is full: case\.mp4 needs 20 GB"):
        View(library).uploads.begin("case.mp4", 20 * 10**9)


def test_max_upload_size_covers_model_and_sheet_limits():
    config = tomllib.loads((ROOT / ".streamlit" / "config.toml").read_text())
    assert config["server"]["maxUploadSize"] >= max(
        model_archive.MAX_MB, sheet_reader.MAX_ANNOTATION_BYTES / 2**20
    )
