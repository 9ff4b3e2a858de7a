"""A server with accounts, as people who should get nothing from it."""

import os
import re
import shutil
import ssl
import subprocess
import sys
import time

import httpx
import pytest
import trustme
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from benchmarks.support.browser import add_owner_cookie, sign_in
from benchmarks.support.server import SERVE, run_server
from benchmarks.support.streamlit_client import StreamlitClient, fetch_token
from phaselib.library import CaseDetails, Library, View
from phaselib.library.assessment.committee import Committee
from phaselib.library.cases.transcripts import enqueue_speech_job
from phaselib.library.job_results import SpeechResults
from phaselib.library.storage.job_queue import JobQueue
from phaselib.serialization import serialize
from phaselib.speech.utterance import Transcript, Utterance
from phaselib.timeline import Span
from phaselib.web import context
from phaselib.web.routes.auth_middleware import AuthMiddleware
from phaselib.web.routes.registry import ROUTES
from phaselib.web.urls import make_clip_url
from phaselib.web.widgets.navigation import PAGES
from phaselib.workflow.periods import Period
from tests.support import (
    PASSWORD,
    ROOT,
    create_account,
    extract_pdf_text,
    insert_case_row,
    run_jobs,
)
from tests.synthetic import make_canonical_timeline

pytestmark = pytest.mark.slow

SECRET = "Zq7"
"""In every text of the case, and in its surgeon's name."""
VIEWS = {
    "compare": ("workflow", "times", "matrices", "timelines", "videos"),
    "trainees": ("overview", "curves", "ratings", "complications"),
    "meetings": ("step", "playlists"),
    "admin": ("accounts", "log", "settings"),
}


@pytest.fixture(scope="module")
def department(tmp_path_factory, synthetic_model, cholecystectomy_video):
    """Trainee A has a case with all that a case can have. Trainee B has a bare one."""
    view = View(library := Library(tmp_path_factory.mktemp("department")))
    shutil.copytree(synthetic_model, library.root / "models" / "cholecystectomy")
    create_account(library, "Admin A", "administrator")
    a, b = (
        create_account(library, name, "trainee") for name in (f"Trainee A {SECRET}", "Trainee B")
    )
    copy = shutil.copy(cholecystectomy_video, library.incoming / "a")
    case_id = a.uploads.add_file(copy, f"{SECRET}.mp4", CaseDetails("cholecystectomy")).case_id
    run_jobs(library, "analysis")
    view.revisions.store(view.get_case(case_id), make_canonical_timeline())
    view.edit([case_id], notes=SECRET)
    view.comments.save_comment(case := view.get_case(case_id), 1, SECRET)
    view.playlists.add(SECRET, [(case, Span(0, 2), SECRET)])
    view.clips.make([(case, Span(0, 2))])
    view.galleries.request_job(case, view.registry.get_active("cholecystectomy"))
    run_jobs(library, "clip", "gallery")
    with library.begin_write() as db:
        db.execute("UPDATE recordings SET has_sound = 1")
        enqueue_speech_job(db, case_id)
    job = JobQueue(library).claim("speech")
    SpeechResults(library, job, case).save_transcript(
        Transcript((Utterance(1, 2, SECRET),), "en", ())
    )
    JobQueue(library).end(job, "done")
    staff = view.roster.save(None, f"Staff {SECRET}", "Staff", None)
    view.comments.request_review(case, 2, SECRET, staff)
    view.complications.add(case, SECRET, 3)
    view.ratings.set_score(case, "supervisor", "overall", "autonomy", 2)
    view.rubric_stills.add(case, "critical-view", 100)
    view.rubrics.add(
        "own.toml",
        view.rubrics.read_file("parkland")
        .replace(b"Parkland", SECRET.encode())
        .replace(b'"cholecystectomy"', b'"cataract"')
        .replace(b"step =", b"#"),
    )
    view.reviews.add_goal(a.viewer.id, SECRET)
    [review] = Committee(view, Period.from_bounds(None, None), a.viewer.id).list_reviews()
    view.reviews.sign(review, SECRET, SECRET)
    for _ in range(5):
        insert_case_row(view, SECRET, make_canonical_timeline(), staff)
    insert_case_row(view, "own", make_canonical_timeline(), b.viewer.id)
    return library, a, view.get_case(case_id)


def list_case_requests(case, live_id):
    """Every method of every route, aimed at the case in each way that a route can be."""
    values = {"case_id": [case.id], "number:int": [1], "id": [live_id, case.id], "kind": ["csv"]}
    values["rubric_id"] = ["own"]
    values["model_id:path"] = ["library/cholecystectomy"]
    person = f"procedure=cholecystectomy&person={case.surgeon_id}"
    clip = make_clip_url([(case, Span(0, 2))]).partition("?")[2]
    queries = (f"case={case.id}&cases={case.id}&{clip}", person, "procedure=cholecystectomy")
    for route in (route for route in ROUTES if route.path != "/logout"):
        paths = [route.path]
        for name in re.findall(r"{(.*?)}", route.path):
            paths = [
                path.replace(f"{{{name}}}", str(value)) for path in paths for value in values[name]
            ]
        for method in sorted(route.methods - {"HEAD"}):
            yield from ((method, f"{path}?{query}") for path in paths for query in queries)


def list_case_pages(case):
    aims = (
        f"case={case.id}",
        f"procedure=cholecystectomy&person={case.surgeon_id}",
        f"against=case:{case.id}",
        "against=staff&playlist=1",
    )
    return [
        (page, f"{aim}&view={view}")
        for page in PAGES
        for view in VIEWS.get(page, [""])
        for aim in aims
    ]


def find_leaking_routes(visitor, department, live_id, changing=True):
    """The addresses that give away a text, a picture, a video or the steps of the case."""
    _, a, case = department
    body = serialize(a.editor.open(case)) | {"action": "discard"}
    leaking_routes = set()
    for method, url in list_case_requests(case, live_id):
        if changing or method == "GET" or "/work" in url or "/feedback" in url:
            payload = {"action": "markread", "ids": []} if "/feedback" in url else body
            answer = visitor.request(method, url, json=None if method == "GET" else payload)
            kind, content = answer.headers.get("content-type", ""), answer.content
            text = extract_pdf_text(content) if "pdf" in kind else content.decode(errors="replace")
            assert answer.status_code < 500, url
            if (
                SECRET in text
                or '"segments"' in text
                or kind.startswith(("image", "video", "application/zip"))
            ):
                leaking_routes.add(re.sub(r"[0-9a-f]{16}|\?.*", "", url))
    return leaking_routes


def find_leaking_pages(visitor, case):
    with visitor.open_tab() as tab:
        sent = [(page, tab.open(page, query)) for page, query in list_case_pages(case)]
    assert not [page for page, content in sent if b"notice error" in content]
    return {
        page
        for page, content in sent
        if SECRET.encode() in content or f"/api/cases/{case.id}".encode() in content
    }


def assert_shut_out(visitor, department, live_id):
    for page, query in list_case_pages(department[2]):
        assert visitor.get(f"/{page}?{query}").headers["location"].startswith("/login")
    assert visitor.get("/media/x.jpg").status_code == 401
    with pytest.raises(InvalidStatus), visitor.open_tab():
        pass
    assert not find_leaking_routes(visitor, department, live_id)


def test_server_leaks_no_case_data_to_unauthorized_client(department):
    library, a, case = department
    live = a.uploads.begin_live(CaseDetails("cholecystectomy"), ".webm")
    a.uploads.append(live, 0, b"")
    os.utime(live.path, (later := time.time() + 3600, later))  # or a minute's silence would end it
    with run_server(library.root) as server:
        other, left, admin = (
            fetch_token(server.url, name, PASSWORD)
            for name in ("Trainee B", a.viewer.name, "Admin A")
        )
        with (visitor := StreamlitClient(server.url, left)).open_tab() as tab:
            assert SECRET.encode() in tab.open("timeline")
            visitor.post("/logout")
            with pytest.raises(ConnectionClosed):
                tab.open("timeline")
        for token in (None, left, "made up"):
            assert_shut_out(StreamlitClient(server.url, token), department, live.id)
        assert not find_leaking_routes(StreamlitClient(server.url, other), department, live.id)
    for first in ("anonymous", "trainee"):  # each is the very first to call after a restart
        with run_server(library.root) as server:
            for token in (None, left) if first == "anonymous" else ():
                assert_shut_out(StreamlitClient(server.url, token), department, live.id)
            if first == "trainee":
                assert not find_leaking_pages(StreamlitClient(server.url, other), case)
                assert not find_leaking_routes(
                    StreamlitClient(server.url, other), department, live.id
                )
                # The same walk does find the case, for someone who may see it.
                assert find_leaking_pages(StreamlitClient(server.url, admin), case) >= {*PAGES} - {
                    "models",
                    "programme",
                }
                assert (
                    len(
                        find_leaking_routes(
                            StreamlitClient(server.url, admin), department, live.id, False
                        )
                    )
                    == 17
                )
    assert a.uploads.get(live.id)
    assert a.get_case(case.id).timeline == case.timeline


def test_server_with_certificate_uses_tls_and_secure_cookie(department, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "a.pem"
    )
    command = (*SERVE[:-1], "--cert", str(pem), "--key", str(pem), "--port")
    with run_server(department[0].root, command) as server:
        answer = httpx.post(
            f"https://127.0.0.1:{server.port}/login?next=//elsewhere.example",
            data={"name": "Trainee B", "password": PASSWORD},
            verify=context,
            trust_env=False,
        )
    assert answer.headers["location"] == "/"
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))


@pytest.mark.parametrize(("scheme", "status"), [("http", 403), ("https", 303)])
def test_auth_middleware_accepts_remote_client_only_over_tls(
    department, monkeypatch, scheme, status
):
    from tests.web.test_server import call

    monkeypatch.setattr(context, "get_library", lambda: department[0])
    scope = {"client": ("192.0.2.7", 1), "scheme": scheme, "path": "/", "query_string": b""}
    assert call(AuthMiddleware(None), scope)[0] == status


def test_streamlit_run_rejects_public_address_without_accounts(library):
    # A loopback address stands in for a public one, so that nothing is ever exposed.
    flags = ("--server.address", "127.0.0.2", "--server.headless", "true")
    command = [sys.executable, "-m", "streamlit", "run", ROOT / "app.py", *flags]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ended.returncode
    assert "This library has no accounts" in ended.stderr


def test_admin_page_creates_accounts_and_revocation_signs_trainee_out(browser, library):
    with run_server(library.root) as server:
        admin, trainee = (browser.new_page(base_url=server.url) for _ in range(2))
        for page in (admin, trainee):
            page.set_default_timeout(90_000)
        add_owner_cookie(admin).goto("/admin")
        admin.get_by_role("combobox", name="Your name").fill("Admin A")
        admin.get_by_role("option", name="Admin A").click()
        for label in ("Password", "Password, once more"):
            admin.get_by_label(label, exact=True).fill(PASSWORD)
        admin.get_by_role("button", name="Make my account").click()
        admin.wait_for_url("**/login*")
        sign_in(admin, "Admin A", PASSWORD)
        admin.get_by_role("button", name="New account").click()
        admin.get_by_role("combobox", name="Name").fill("<b>Trainee A")
        admin.get_by_role("option", name="Trainee A").click()
        admin.get_by_role("button", name="Add", exact=True).click()
        temporary_password = admin.locator("code").inner_text()

        trainee.goto("/upload")
        sign_in(trainee, "<b>Trainee A", temporary_password)
        trainee.wait_for_url("**/password*")
        assert trainee.request.get("/api/session").status == 401
        trainee.get_by_label("Present password").fill(temporary_password)
        for label in ("New password", "New password, once more"):
            trainee.get_by_label(label, exact=True).fill(PASSWORD)
        trainee.get_by_role("button").click()
        expect(trainee.get_by_role("tab")).to_have_text(["Upload files", "From a link"])
        expect(trainee.locator("summary")).to_have_text("<b>Trainee A")
        (accounts := View(library).accounts).revoke(accounts.find_by_name("<b>Trainee A"))
        trainee.wait_for_url("**/login*")
        admin.reload()
        admin.locator("summary").click()
        admin.get_by_role("button", name="Sign out").click()
        admin.wait_for_url("**/login")
