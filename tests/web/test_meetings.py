"""Adjusting text masks, and preparing and showing a playlist, in the browser."""

import pytest
from playwright.sync_api import expect

from phaselib.media.redaction import Box, TextRegion
from phaselib.timeline import Span
from tests.support import mark_scanned, wait_until
from tests.synthetic import make_canonical_timeline
from tests.web.player import open_player, seek

TIMELINE = make_canonical_timeline(*[6] * 7)
CAPTION = "<b>Watch</b> the **duct**"
CORNER = TextRegion(0, 42, Box(0, 0, 0.3, 0.2))
HAS_INK = "e => e.getContext('2d').getImageData(0, 0, e.width, e.height).data.some(Boolean)"


def drag_across(page, selector):
    box = page.locator(selector).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + box["height"] / 4)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()


def delete_scan(view, case_id):
    """Leave the case unscanned, with a scan job that no worker will take."""
    with view._library.begin_write() as db:
        db.execute("DELETE FROM scans WHERE case_id = ?", (case_id,))
        job = (
            "REPLACE INTO jobs (case_id, kind, options, interactive, state) VALUES (?, ?, ?, 1, ?)"
        )
        db.execute(job, (case_id, "scan", "{}", "running"))


def test_timeline_page_adjusts_text_mask_stars_case_and_adds_clip_at_playhead(
    page, view, add_video_case
):
    case_id = add_video_case("case", TIMELINE)
    delete_scan(view, case_id)
    mark_scanned(view._library, case_id, CORNER)
    open_player(page, case_id)
    page.get_by_role("button", name="Masks (1)").click()
    expect(page.locator(".text-mask")).to_contain_text("Top left, throughout")
    expect(page.locator(".mask")).to_be_visible()
    page.get_by_role("button", name="Redraw").click()
    drag_across(page, ".picture")
    expect(page.locator(".text-mask")).to_contain_text("Middle centre")
    seek(page, 20)
    page.get_by_role("button", name="End here").click()
    expect(page.locator(".text-mask")).to_contain_text("0:00 to 0:20")
    [region] = view.get_case(case_id).redaction.text_regions
    assert list(vars(region.box).values()) == pytest.approx([0.25, 0.25, 0.5, 0.5], abs=0.01)
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("button", name="Masks (0)")).to_be_visible()
    page.get_by_role("button", name="Star").click()
    expect(page.locator(".heading")).to_contain_text("Teaching example")

    page.get_by_role("button", name="Clip", exact=True).click()
    for time_s, label in ((9, "Start here"), (27, "End here")):
        seek(page, time_s)
        page.get_by_role("group", name="Clip").get_by_role("button", name=label).click()
    page.get_by_role("button", name="Save or export").click()
    page.get_by_role("textbox", name="Caption for the audience").fill(CAPTION)
    page.get_by_role("combobox", name="Playlist").fill("Monday")
    page.keyboard.press("Enter")
    page.get_by_role("dialog").get_by_role("button", name="Add to the playlist").click()
    expect(page.get_by_text("Added.")).to_be_visible()
    [playlist_id] = view.playlists.get_names()
    [item] = view.playlists.list_items(playlist_id)
    view.playlists.delete(playlist_id)
    assert (item.span.start_s, item.span.end_s) == pytest.approx((9, 27), abs=0.5)
    assert item.caption == CAPTION


def test_playlist_shows_sheet_then_runs_in_full_screen_by_clicker(page, view, add_video_case):
    first_id, second_id = (add_video_case(name, TIMELINE) for name in "ab")
    delete_scan(view, second_id)
    view.playlists.add("Friday", [(view.get_case(first_id), Span(0, 40), "private")], CAPTION)
    playlist_id = view.playlists.add("Friday", [(view.get_case(second_id), Span(12, 40), "")])
    view.set_presenting(True)
    try:
        page.goto("/meetings?view=playlists")
        page.get_by_role("button", name="Full screen").click()
        expect(page.locator(".sheet-row").last).to_contain_text("Still being scanned")
        mark_scanned(view._library, second_id, CORNER)
        expect(page.locator(".sheet-heading")).to_contain_text("Every case has been scanned")
        wait_until(lambda: page.locator(".sheet canvas").last.evaluate(HAS_INK))

        page.get_by_role("button", name="Start in full screen").click()
        video = page.locator("video")
        wait_until(
            lambda: video.evaluate("e => e.clientHeight === innerHeight && e.readyState > 1")
        )
        expect(page.locator(".audience-caption")).to_have_text(CAPTION)
        page.keyboard.press("d")
        drag_across(page, ".sketch")
        assert page.locator(".sketch").evaluate(HAS_INK)
        page.keyboard.press("PageDown")
        expect(page.locator(".sketch")).to_be_hidden()
        page.keyboard.press("PageDown")
        wait_until(lambda: video.evaluate("e => e.src.startsWith('blob:') && e.currentTime > 12.5"))
        page.keyboard.press("b")
        expect(video).to_be_hidden()
        expect(video).to_have_js_property("paused", True)
        page.keyboard.press("b")
        page.keyboard.press("PageUp")
        expect(page.locator(".audience-caption")).to_be_visible()
    finally:
        view.set_presenting(False)
        view.playlists.delete(playlist_id)
