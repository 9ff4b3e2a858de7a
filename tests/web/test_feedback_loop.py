"""Asking, rating and answering on a phone, and the committee's packet, with accounts."""

import io
from contextlib import ExitStack
from datetime import date

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from benchmarks.support.browser import sign_in
from benchmarks.support.navigation import open_page
from benchmarks.support.server import run_server
from phaselib.library import CaseDetails, CaseFilter, Library, View
from tests.formats.tables import write_rows
from tests.support import (
    PASSWORD,
    create_account,
    finish_next_analysis,
    run_cli,
    select_option,
    wait_until,
)
from tests.synthetic import make_canonical_timeline, write_synthetic_video

PHONE = {"width": 390, "height": 800}
LAPTOP = {"width": 1366, "height": 768}
QUESTION = "Was this <b>safe</b>?"


@pytest.fixture(scope="module")
def department(tmp_path_factory):
    """A draft by Trainee A, on a server where Staff A has only a trainee's access."""
    view = View(library := Library(tmp_path_factory.mktemp("feedback")))
    for name in ("Staff A", "Staff B"):
        view.roster.save(None, name, "Staff", None)
    create_account(library, "Staff B", "administrator")
    *_, trainee = (
        create_account(library, name, "trainee") for name in ("Staff A", "Trainee B", "Trainee A")
    )
    timeline = make_canonical_timeline()
    path = write_synthetic_video(library.incoming / "a.mp4", timeline, fps=1)
    details = CaseDetails("cholecystectomy", date=date.today())
    case_id = trainee.uploads.add_file(path, "Monday.mp4", details).case_id
    finish_next_analysis(library, timeline, timeline.duration_s)
    with run_server(library.root) as server:
        yield server.url, view, case_id


@pytest.fixture
def open_as(browser, department):
    """Return a function that signs a person in, in a new browser context, and returns the page."""
    script_errors = []
    with ExitStack() as stack:

        def open_signed_in(name, viewport, url="/"):
            context = browser.new_context(base_url=department[0], viewport=viewport)
            page = stack.enter_context(context).new_page()
            page.set_default_timeout(90_000)
            page.on("pageerror", lambda error: script_errors.append(error))
            page.goto(department[0] + url)
            sign_in(page, name, PASSWORD)
            return page

        yield open_signed_in
    assert not script_errors


def get_time_s(page):
    return page.locator("video").evaluate("video => video.currentTime")


def test_phone_takes_three_actions_to_ask_and_seven_to_watch_rate_and_reply(open_as, department):
    _, view, case_id = department
    trainee = open_as("Trainee A", PHONE, f"/timeline?case={case_id}&t=100")
    trainee.get_by_role("button", name="Ask for review").click()
    trainee.keyboard.type(QUESTION)
    trainee.get_by_role("button", name="Send to Staff A").click()
    expect(trainee.locator(".thread")).to_contain_text("Waiting")

    supervisor = open_as("Staff A", PHONE)
    supervisor.get_by_role("link", name=QUESTION).click()
    expect(supervisor.locator(".comment .text")).to_be_in_viewport()
    wait_until(lambda: get_time_s(supervisor) == 100)
    supervisor.keyboard.press("Space")
    wait_until(lambda: get_time_s(supervisor) > 100.5)
    for level in ("Passive help", "Intermediate", "Hardest third"):
        supervisor.get_by_role("button", name=level).click()
    supervisor.get_by_role("textbox", name="Reply").fill("Yes, 2 clips.")
    supervisor.get_by_role("button", name="Send reply").click()
    expect(supervisor.locator(".thread")).to_contain_text("Answered")
    [rating] = view.ratings.list_for_case(case_id)
    assert rating.scores == {"autonomy": 3, "performance": 3, "difficulty": 3}

    open_page(trainee, "home")
    trainee.get_by_role("link", name="Yes, 2 clips.").click()
    expect(trainee.locator(".reply")).to_contain_text("New")
    trainee.get_by_role("tab", name="Rate").click()
    expect(trainee.locator(".rating")).to_contain_text("Autonomy: Passive help")
    open_page(trainee, "home")
    expect(trainee.get_by_text("Drafts to confirm")).to_be_visible()
    expect(trainee.get_by_text("New replies")).to_have_count(0)


def test_laptop_shows_confirm_and_plays_and_documents_critical_view(open_as, department):
    _, view, case_id = department
    page = open_as("Staff B", LAPTOP, f"/timeline?case={case_id}")
    for locator in (
        page.locator("video"),
        page.locator(".bar"),
        page.get_by_role("button", name="Confirm"),
    ):
        expect(locator).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Critical view of safety").click()
    wait_until(lambda: 90 < get_time_s(page) < 150)  # clipping starts at 210 s
    for name in ("Two structures", "Triangle cleared", "Cystic plate"):
        page.get_by_role("group", name=name).get_by_role("button", name="2 Clearly shown").click()
    expect(page.get_by_text("6 of 6: satisfactory")).to_be_visible()
    page.get_by_role("button", name="Keep this frame").click()
    wait_until(lambda: page.locator(".stills img").evaluate("image => image.naturalWidth"))
    page.get_by_label("Add at this moment…").select_option("Bleeding")
    expect(page.locator(".heading")).to_contain_text("Bleeding")
    [event] = view.complications.list_events(view.get_case(case_id))
    assert 90 < event.at_s <= 211


def test_case_from_log_can_be_rated_and_failed_request_keeps_text(
    open_as, department, tmp_path, capsys
):
    _, view, _ = department
    log_path = write_rows(tmp_path / "log.csv", [["case", "surgeon"], ["Logged", "Trainee B"]])
    run_cli(capsys, "import", log_path, "--procedure", "cataract", "--library", view._library.root)
    [case] = view.list_cases(CaseFilter("Logged"))
    page = open_as("Trainee B", PHONE, f"/timeline?case={case.id}")
    page.get_by_role("button", name="Active help").click()
    expect(page.locator(".rating")).to_contain_text("Trainee B, self-rated")
    page.get_by_role("button", name="Comment", exact=True).click()
    page.keyboard.type("Unsent")
    page.route("**/feedback", lambda route: route.abort())
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("That was not saved")).to_be_in_viewport()
    expect(page.get_by_role("textbox", name="Comment")).to_have_value("Unsent")


def test_director_gets_packet_in_three_actions_and_trainee_sees_signed_decision(open_as):
    page = open_as("Staff B", LAPTOP)
    open_page(page, "committee")
    packet_url = page.get_by_role("link", name="Packet (PDF)").evaluate("link => link.href")
    assert len(PdfReader(io.BytesIO(page.request.get(packet_url).body())).pages) == 2

    select_option(page, "Trainee", "Trainee A")
    page.get_by_role("textbox", name="Decision").fill("Continue **as planned**.")
    page.get_by_role("button", name="Sign the review").click()
    expect(page.get_by_text("Signed by Staff B")).to_be_visible()

    trainee = open_as("Trainee A", PHONE, "/committee")
    expect(trainee.get_by_text("Continue **as planned**.")).to_be_visible()
    expect(trainee.get_by_role("button", name="Sign the")).to_have_count(0)
    assert trainee.request.get(packet_url).status == 403
