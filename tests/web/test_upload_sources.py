"""Live recordings, split recordings and interrupted uploads, in Chromium."""

from playwright.sync_api import expect

from benchmarks.support.browser import start_recording
from benchmarks.support.navigation import open_page
from phaselib.library import CaseDetails
from phaselib.timeline import Span
from tests.support import wait_until
from tests.synthetic import CALOT, PREP, make_timeline, write_synthetic_video


def wait_for_analysis(view):
    return wait_until(lambda: [case for case in view.list_cases() if case.status == "draft"])[0]


def test_live_page_recovers_from_outage_and_saves_case(page, view):
    start_recording(page)
    expect(page.locator(".now")).to_have_text("Preparation")
    expect(page.locator(".next").first).to_contain_text("Calot")
    page.route("**/api/live/**", lambda route: route.abort())
    expect(page.get_by_text("it holds the video")).to_be_visible()
    page.unroute("**/api/live/**")
    open_page(page, "cases")
    page.get_by_text("● Recording").wait_for()
    open_page(page, "live")
    recorded_s = page.evaluate("phaselibLive.recorder.elapsed_s")
    page.get_by_role("button", name="Stop and save").click()
    page.get_by_text("Saved as a case").wait_for()
    case = wait_for_analysis(view)
    assert case.timeline.segments[0].step == PREP
    assert case.has_audio
    assert case.duration_s > recorded_s - 1


def test_upload_page_resumes_interrupted_upload_in_new_tab(
    page, view, cholecystectomy_video, tmp_path
):
    padding = (20 * 2**20).to_bytes(4) + b"free" + bytes(20 * 2**20 - 8)
    (path := tmp_path / "a.mp4").write_bytes(cholecystectomy_video.read_bytes() + padding)
    page.route("**/*offset=1*", lambda route: route.abort())
    page.goto("/upload")
    page.locator(".zone input").set_input_files(path)
    page.get_by_text("goes on as soon as it does").wait_for()
    page, sent = page.context.new_page(), []
    page.on(
        "request",
        lambda request: request.method == "PUT" and sent.append(request.url.rpartition("=")[2]),
    )
    page.goto("/upload")
    page.locator(".zone input").set_input_files(path)
    page.locator(".row").wait_for(timeout=90_000)
    assert sent == [str(2**24)]
    assert view.list_cases()[0].parts[0].path.read_bytes() == path.read_bytes()


def test_case_dialogs_join_reorder_and_trim_files(page, view, tmp_path):
    first, second, third = (
        write_synthetic_video(tmp_path / f"part{number}.mp4", make_timeline((step, 20)), number)
        for number, step in ((9, PREP), (10, CALOT), (11, CALOT))
    )
    page.goto("/upload")
    page.get_by_text("are parts of one operation").click()
    expect(page.locator(".zone")).to_contain_text("Drop the parts of one operation")
    page.locator(".zone input").set_input_files([second, first])
    wait_until(
        lambda: page.wait_for_timeout(100) or [len(case.parts) for case in view.list_cases()] == [2]
    )
    view.recording_importer.add_by_path(third, CaseDetails("cholecystectomy"))
    page.goto("/cases")
    expect(page.locator(".row")).to_have_count(2)
    page.get_by_label("Select all").first.click()
    page.get_by_role("button", name="Join").click()
    page.get_by_role("dialog").get_by_role("button", name="Join them in this order").click()
    page.get_by_role("button", name="Files (3)").click()
    page.get_by_role("dialog").get_by_role("button", name="Down").nth(1).click()
    page.get_by_role("dialog").get_by_role("button", name="Save this order").click()
    names = ["part9.mp4", "part11.mp4", "part10.mp4"]
    wait_until(lambda: [part.name for part in view.list_cases()[0].parts] == names)
    wait_for_analysis(view)
    # The new order gets a new player, and a click on the old one counts for nothing.
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    page.wait_for_selector("[data-test-script-state=notRunning]")
    page.get_by_role("button", name="Trim").click()
    page.get_by_label("Or keep from").fill("0:05")
    page.get_by_label("To", exact=True).fill("0:50")
    page.get_by_role("dialog").get_by_role("button", name="Trim").click()
    expect(page.locator(".time")).to_have_text("0:05 / 0:50")
    assert view.list_cases()[0].trim == Span(5, 50)
