"""Pages over reloads, second tabs, double clicks and the Back button."""

import re
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from benchmarks.support.browser import sign_in
from benchmarks.support.navigation import open_page
from benchmarks.support.server import run_server
from phaselib.decoding.editing import Edit
from phaselib.media.redaction import Box
from phaselib.timeline import Span
from tests.support import PASSWORD, create_account, insert_case_row, select_option, wait_until
from tests.synthetic import (
    CALOT,
    CATARACT_TIMELINE,
    PREP,
    make_canonical_timeline,
    make_timeline,
    write_synthetic_video,
)
from tests.web.player import open_player, select_case_action

SHORT = make_canonical_timeline(6, 6, 6, 6, 6, 6, 6)


def click_in_dialog(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def type_date(page, label, value):
    page.get_by_role("dialog").get_by_label(label).get_by_role("spinbutton").first.click()
    page.keyboard.type(value.strftime("%Y%m%d"))
    page.get_by_role("dialog").get_by_role("heading").first.click()


def test_cases_url_opens_cases_page_without_dialog(page, add_video_case):
    add_video_case("a", SHORT)
    page.goto("/cases")
    expect(page.get_by_text("1 case", exact=True)).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_timeline_url_seeks_to_timestamp_in_trimmed_case(page, view, add_video_case):
    view.parts.trim(view.get_case(case_id := add_video_case("a", SHORT)), Span(5, 40))
    page.goto(f"/timeline?case={case_id}&t=20")
    expect(page.locator("video")).to_have_js_property("currentTime", 20)


def test_timeline_url_of_joined_case_seeks_to_mapped_timestamp(page, view, add_video_case):
    first_id, second_id = (add_video_case(name, SHORT) for name in "ab")
    view.parts.join([first_id, second_id])
    page.goto(f"/timeline?case={second_id}&t=7")
    expect(page.locator(".time")).to_have_text("0:49 / 1:24")


def test_files_dialog_shows_stored_order_after_two_swaps(page, view, add_video_case):
    case_id = view.parts.join([add_video_case(name, SHORT) for name in "ab"])
    page.goto(f"/timeline?case={case_id}")
    for first_name in ("a.mp4", "b.mp4", "a.mp4"):
        wait_until(lambda: view.get_case(case_id).duration_s)
        expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
        page.wait_for_selector("[data-test-script-state=notRunning]")
        page.get_by_role("button", name="Files (2)").click()
        expect(page.get_by_role("dialog")).to_contain_text(f"1. {first_name}")
        page.get_by_role("dialog").get_by_role("button", name="Down").first.click()
        click_in_dialog(page, "Save this order")
        expect(page.get_by_role("dialog")).to_have_count(0)


def test_comment_form_receives_keys_typed_right_after_shortcut(page, view, add_video_case):
    open_player(page, case_id := add_video_case("a", SHORT, draft=True))
    page.keyboard.type("c2 clips, 1 cut")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".comment .text")).to_have_text("2 clips, 1 cut")
    assert not view.editor.open(view.get_case(case_id)).unsaved


def test_comment_form_keeps_text_for_invalid_time(page, add_video_case):
    open_player(page, add_video_case("a", SHORT))
    page.keyboard.type("cGood")
    page.get_by_label("At", exact=True).fill("9:00")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".side").get_by_role("alert")).to_contain_text("after the end")
    expect(page.get_by_role("textbox", name="Comment")).to_have_value("Good")


@pytest.mark.parametrize("name", ["Trainees", "Models"])
def test_page_keeps_procedure_after_reload(page, view, name):
    case_id = insert_case_row(view, "eye", CATARACT_TIMELINE)
    insert_case_row(view, "newest", make_canonical_timeline())
    page.goto(f"/timeline?case={case_id}")
    page.get_by_text("eye", exact=True).wait_for()
    open_page(page, name.lower())
    expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
    page.wait_for_selector("[data-test-script-state=notRunning]")
    page.wait_for_timeout(500)
    page.reload()
    expect(page.get_by_role("combobox", name="Procedure")).to_have_value(re.compile("Cataract"))


def test_cases_page_keeps_search_after_back_navigation(page, view):
    for title in ("monday", "tuesday"):
        insert_case_row(view, title, make_canonical_timeline())
    page.goto("/cases")
    page.get_by_label("Search").fill("mon")
    page.keyboard.press("Enter")
    expect(page.locator(".row")).to_have_count(1)
    page.get_by_role("link", name="monday").click()
    page.locator(".heading").wait_for()
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("mon")
    expect(page.locator(".row")).to_have_count(1)


def test_surgeons_page_removes_since_date(page, view):
    person_id = view.roster.save(None, "A since", "Trainee", 1, date(2025, 7, 1))
    page.goto("/surgeons")
    page.get_by_role("button", name="Edit").first.click()
    page.get_by_text("Remove this date").click()
    click_in_dialog(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert view.roster.list_anonymous_people()[person_id].since is None


def test_edit_dialog_rejects_future_date_and_stays_open(page, view):
    page.goto(f"/timeline?case={insert_case_row(view, 'a', make_canonical_timeline())}")
    select_case_action(page, "Edit")
    type_date(page, "Date of the operation", date.today() + timedelta(400))
    click_in_dialog(page, "Save")
    expect(page.get_by_role("dialog").get_by_text("lies in the future")).to_be_visible()


def test_edit_dialog_confirms_before_procedure_change_deletes_manual_labels(
    page, view, add_video_case
):
    case_id = add_video_case("a", SHORT, draft=None)
    session = view.editor.open(view.get_case(case_id))
    view.editor.edit(case_id, session.version, session.work, Edit("starts", 3, "open"))
    page.goto(f"/timeline?case={case_id}")
    select_case_action(page, "Edit")
    select_option(page, "Procedure", "Cataract")
    click_in_dialog(page, "Save")
    expect(page.get_by_text("deletes the steps that were marked by hand")).to_be_visible()
    assert view.editor.open(view.get_case(case_id)).unsaved
    click_in_dialog(page, "Delete them and change it")
    wait_until(lambda: view.get_case(case_id).procedure == "cataract")


def test_mask_dialog_adds_new_recorder_mask_to_existing_mask(page, view, add_video_case):
    case_id = add_video_case("a", SHORT)
    view.masks.assign([case_id], view.masks.save(None, "Earlier", [Box(0.8, 0.8, 1, 1)]))
    open_player(page, case_id)
    page.get_by_role("button", name="Masks (").click()
    page.get_by_role("button", name="Hide a name", exact=True).click()
    box = page.locator(".picture").bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 90, box["y"] + 60, steps=3)
    page.mouse.up()
    select_option(page, "Recorder's mask", "A new recorder")
    expect(page.get_by_role("textbox", name="Recorder")).to_have_value("")
    page.get_by_role("textbox", name="Recorder").fill("Later")
    click_in_dialog(page, "Save the mask")
    expect(page.locator(".mask")).to_have_count(2)


def test_presentation_mode_hides_names_in_other_tab(page, view):
    insert_case_row(view, "Patient Name", make_canonical_timeline())
    other_tab = page.context.new_page()
    for tab in (other_tab, page):
        tab.goto("/durations")
        tab.get_by_role("heading", name="Patient Name").wait_for()
    try:
        page.get_by_text("Present", exact=True).click()
        expect(other_tab.get_by_role("heading", name=re.compile(r"Case \d"))).to_be_visible()
        assert "Patient Name" not in other_tab.inner_text("body")
        expect(other_tab.locator("html")).to_have_css("opacity", "1")
    finally:
        view.set_presenting(False)


def test_upload_page_does_not_join_files_of_existing_cases(page, view, tmp_path):
    paths = [
        write_synthetic_video(tmp_path / f"{n}.mp4", make_timeline((step, 9)))
        for n, step in enumerate((PREP, CALOT))
    ]
    page.goto("/upload")
    page.locator(".zone input").set_input_files(paths)
    expect(page.locator(".row")).to_have_count(2)
    page.get_by_text("are parts of one operation").click()
    expect(page.locator(".zone")).to_contain_text("Drop the parts of one operation")
    page.locator(".zone input").set_input_files(paths)
    expect(page.get_by_text("so it was not joined")).to_be_visible()
    assert len(view.list_cases()) == 2


@pytest.fixture
def administrator_page(browser, library):
    create_account(library, "Admin A", "administrator")
    with run_server(library.root) as server, browser.new_context(base_url=server.url) as context:
        page = context.new_page()
        page.set_default_timeout(90_000)
        page.goto("/admin")
        sign_in(page, "Admin A", PASSWORD)
        yield page


def test_admin_page_shows_password_after_double_click_on_add(administrator_page):
    (page := administrator_page).get_by_role("button", name="New account").click()
    page.get_by_role("combobox", name="Name").fill("Trainee A")
    page.get_by_role("option", name="Trainee A").click()
    page.get_by_role("button", name="Add", exact=True).dblclick(delay=60)
    page.wait_for_timeout(1500)
    expect(page.locator("code")).to_have_text(re.compile(r"(\w{4}-){3}\w{4}"))


def test_admin_page_confirms_before_removing_account(administrator_page, library):
    accounts = create_account(library, "Second admin", "administrator").accounts
    (page := administrator_page).reload()
    expect(page.get_by_role("button", name="Manage")).to_have_count(2)
    page.get_by_role("button", name="Manage").last.click()
    page.get_by_role("button", name="Remove the account").first.click()
    expect(page.get_by_text("can no longer sign in")).to_be_visible()
    assert len(accounts.list_all()) == 2
    page.get_by_role("button", name="Yes, remove the account").click()
    wait_until(lambda: len(accounts.list_all()) == 1)


def test_back_navigation_after_sign_out_shows_sign_in(administrator_page):
    open_page(page := administrator_page, "upload")
    page.get_by_role("tab", name="From a link").wait_for()
    page.get_by_text("Admin A").click()
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/login")
    page.go_back()
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
