"""A live recording through outages, sign-outs and changes of mind."""

import os

from playwright.sync_api import expect

from benchmarks.support.browser import sign_in, start_recording
from benchmarks.support.navigation import open_page
from benchmarks.support.server import run_server
from phaselib.library import View
from phaselib.library.ingest.uploads import expire_stale_uploads
from phaselib.media.recording import probe_recording
from tests.support import PASSWORD, create_account, select_option, wait_until

FAKE_WAKE_LOCK = """
window.wakeLockCount = 0;
Object.defineProperty(navigator, "wakeLock", {
  value: { request: async () => (window.wakeLockCount++, { release() {} }) },
});
"""


def wait_for_video(page, duration_s):
    condition = (
        f"phaselibLive.recorder?.offset > 0 && phaselibLive.recorder.elapsed_s > {duration_s}"
    )
    page.wait_for_function(condition)


def stop_recording(page):
    """Return the seconds that were recorded."""
    recorded_s = page.evaluate("phaselibLive.recorder.elapsed_s")
    page.get_by_role("button", name="Stop and save").click()
    page.get_by_text("Saved as a case").wait_for()
    return recorded_s


def outlast_outage(page, library):
    """Cut the page off until the server has made a case of what it has."""
    wait_for_video(page, 3)
    page.route("**/api/live/**", lambda route: route.abort())
    page.get_by_text("phaselib does not answer").wait_for()
    expire_stale_uploads(library, awake_s=999)
    assert not View(library).list_cases()
    [path] = library.root.glob("cases/*/recording")
    os.utime(path, (0, 0))
    expire_stale_uploads(library, awake_s=999)


def test_live_page_appends_video_to_same_case_after_long_outage(page, view, dashboard):
    start_recording(page)
    outlast_outage(page, dashboard[1])
    interrupted = wait_until(
        lambda: [case for case in view.list_cases() if case.status == "draft"]
    )[0]
    page.unroute("**/api/live/**")
    expect(page.get_by_text("phaselib does not answer")).to_have_count(0)
    recorded_s = stop_recording(page)
    wait_until(lambda: view.get_case(interrupted.id).status == "draft")
    [case] = view.list_cases()
    assert 1 < interrupted.duration_s < recorded_s - 1
    assert case.timeline.duration_s > recorded_s - 1


def test_live_page_offers_unsent_video_if_case_was_deleted(page, view, dashboard):
    start_recording(page)
    outlast_outage(page, dashboard[1])
    view.delete(view.list_titles())
    wait_for_video(page, 9)
    page.unroute("**/api/live/**")
    with page.expect_download() as download:
        page.get_by_role("link", name="Save the video that was not sent").click()
    assert probe_recording(download.value.path()).duration_s > 7


def test_live_page_saves_surgeon_and_procedure_selected_after_start(page, view):
    surgeon_id = view.roster.save(None, "Trainee L", "Trainee", 1)
    start_recording(page)
    wait_for_video(page, 2)
    select_option(page, "Surgeon", "Trainee L")
    select_option(page, "Procedure", "Cataract")
    page.wait_for_url("**procedure=cataract*")
    open_page(page, "cases")
    page.get_by_text("● Recording").wait_for()
    open_page(page, "live")
    expect(page.get_by_role("combobox", name="Surgeon")).to_have_value("Trainee L")
    stop_recording(page)
    assert [(case.surgeon_id, case.procedure) for case in view.list_cases()] == [
        (surgeon_id, "cataract")
    ]


def test_live_page_renews_wake_lock_and_shows_encoder_error(page, view):
    page.add_init_script(FAKE_WAKE_LOCK)
    start_recording(page)
    wait_for_video(page, 2)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    wait_until(lambda: page.evaluate("wakeLockCount") == 2)
    page.evaluate("phaselibLive.recorder.media.dispatchEvent(new ErrorEvent('error'))")
    expect(page.get_by_text("video encoder failed")).to_be_visible()
    assert len(view.list_cases()) == 1


def test_live_page_keeps_recording_after_session_is_revoked(browser, library):
    administrator = create_account(library, "Admin A", "administrator")
    with run_server(library.root) as server, browser.new_context(base_url=server.url) as context:
        context.set_default_timeout(90_000)
        (page := context.new_page()).goto("/")
        sign_in(page, "Admin A", PASSWORD)
        page.get_by_role("heading", name="Home").wait_for()
        start_recording(page)
        wait_for_video(page, 2)
        administrator.accounts.revoke(administrator.accounts.find_by_name("Admin A"))
        with context.expect_page() as new_tab:
            page.get_by_role("link", name="Sign in, in a new tab").click()
        wait_for_video(page, 8)
        sign_in(new_tab.value, "Admin A", PASSWORD)
        expect(page.get_by_text("You have been signed out")).to_be_hidden()
        recorded_s = stop_recording(page)
    assert probe_recording(administrator.list_cases()[0].parts[0].path).duration_s > recorded_s - 1
