import re
from base64 import b64encode
from datetime import date

import pytest
from playwright.sync_api import expect

from benchmarks.support.navigation import open_page
from phaselib.library import CaseDetails
from phaselib.media.recording import probe_recording
from phaselib.timeline import format_duration
from tests.support import (
    EDGE_CASE_RECORDINGS,
    mark_scanned,
    read_displayed_second,
    suspend_workers,
    wait_until,
)
from tests.synthetic import CLIP, STEPS, draw_stripes, encode, make_timeline, write_synthetic_video
from tests.web.player import open_segment_stream, select_case_action

MARKUP = "<img src=x onerror=alert(1)> **b** ![a](http://localhost:1/a.png) :red[c] $x$"
DRAW_FRAME = """async (video, time_s) => {
    if (time_s !== null) video.currentTime = time_s;
    while (video.seeking || video.readyState < 2) await new Promise((go) => setTimeout(go, 20));
    await new Promise((go) => setTimeout(go, 60));
    const canvas = new OffscreenCanvas(4, 4).getContext("2d");
    canvas.drawImage(video, video.videoWidth * 0.28, video.videoHeight * 0.45, 4, 4, 0, 0, 4, 4);
    return [...canvas.getImageData(1, 1, 1, 1).data.slice(0, 3)];
}"""


def get_playhead_s(page):
    return page.locator("video").evaluate("video => video.currentTime")


def add_clips(view, directory, *names, procedure="hernia"):
    """Without a model for the procedure, their jobs end at once."""
    paths = [
        write_synthetic_video(directory / f"{name}.mp4", make_timeline((CLIP, 4)), seed)
        for seed, name in enumerate(names)
    ]
    case_ids = [
        view.recording_importer.add_by_path(path, CaseDetails(procedure)).case_id for path in paths
    ]
    for case_id in case_ids:
        mark_scanned(view._library, case_id)
    return case_ids


def test_timeline_page_navigates_steps_of_uploaded_recording(page, view, cholecystectomy_video):
    page.goto("/cases")
    page.get_by_role("button", name="Add a recording").click()
    page.get_by_role("button", name="New surgeon").click()
    page.get_by_label("Name", exact=True).fill("Trainee A")
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(page.get_by_role("combobox", name="Surgeon")).to_have_value("Trainee A")
    page.locator(".zone input").set_input_files(cholecystectomy_video)
    expect(page.locator(".badge.analysing")).to_be_visible()
    page.reload()
    expect(page.locator(".badge.draft")).to_be_visible()
    page.get_by_role("link", name="operation", exact=True).click()
    expect(page.locator(".heading")).to_contain_text("Trainee A")

    starts_s = [segment.start_s for segment in view.list_cases()[0].timeline.segments]
    expect(page.locator("button.step")).to_have_count(len(STEPS))
    page.locator("button.step", has_text="Clipping and cutting").click()
    expect(page.locator(".now")).to_contain_text("Clipping and cutting")
    wait_until(lambda: abs(get_playhead_s(page) - starts_s[2]) < 0.1)
    assert starts_s[2] == pytest.approx(210, abs=5)
    page.keyboard.press("ArrowRight")
    assert page.locator("video").evaluate(DRAW_FRAME, None) == pytest.approx([255, 255, 0], abs=30)

    for key, segment in (("n", 3), ("n", 4), ("p", 3)):
        page.keyboard.press(key)
        wait_until(lambda start_s=starts_s[segment]: abs(get_playhead_s(page) - start_s) < 0.1)
    bar = page.locator(".bar")
    bar.click(position={"x": bar.bounding_box()["width"] * (starts_s[1] - 3) / 590, "y": 10})
    wait_until(lambda: abs(get_playhead_s(page) - (starts_s[1] - 3)) < 1)
    for key in ("+", "+", "Space"):
        page.keyboard.press(key)
    expect(page.locator("video")).to_have_js_property("playbackRate", 2)
    expect(page.locator("button.step[aria-current=true]")).to_contain_text("Calot")

    open_page(page, "durations")
    row = page.get_by_role("row", name="Clipping and cutting").last
    lasted = format_duration(starts_s[3] - starts_s[2])
    share = f"{(starts_s[3] - starts_s[2]) / 590:.0%}"
    expect(row.locator("td")).to_have_text(
        ["Clipping and cutting", lasted, share, "1", lasted, lasted, lasted]
    )
    row.get_by_role("link").first.click()
    wait_until(lambda: abs(get_playhead_s(page) - starts_s[2]) < 0.1)
    open_page(page, "durations")
    page.locator(".barlayer .point").nth(1).click(force=True)
    wait_until(lambda: abs(get_playhead_s(page) - starts_s[1]) < 0.1)


def test_upload_page_shows_one_message_per_invalid_or_duplicate_file(page, view, tmp_path):
    add_clips(view, tmp_path, "known")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("some notes")
    page.goto("/upload")
    page.locator(".zone input").set_input_files(
        [tmp_path / f"{n}.mp4" for n in ("empty", "text", "known")]
    )
    messages = ["empty.mp4 is empty", "text.mp4 is not a video", "Already in the library"]
    expect(page.locator(".item [role=alert]")).to_contain_text(messages)
    assert len(view.list_cases()) == 1


def test_upload_page_accepts_dropped_file_and_directory(page, view, tmp_path):
    (tmp_path / "stick" / "day").mkdir(parents=True)
    (tmp_path / "stick" / "notes.txt").write_text("no recording")
    for seed, name in enumerate(("single.mp4", "stick/day/inside.MOV")):
        write_synthetic_video(tmp_path / name, make_timeline((CLIP, 4)), seed)
    page.goto("/upload")
    page.locator(".zone").hover()
    zone, files = (
        page.locator(".zone").bounding_box(),
        [str(tmp_path / n) for n in ("single.mp4", "stick")],
    )
    drag = {
        "x": zone["x"] + 50,
        "y": zone["y"] + 50,
        "data": {"items": [], "files": files, "dragOperationsMask": 1},
    }
    mouse = page.context.new_cdp_session(page)
    for event in ("dragEnter", "dragOver", "drop"):
        mouse.send("Input.dispatchDragEvent", {"type": event} | drag)
    expect(page.locator(".row .title")).to_have_text(["inside", "single"])
    expect(page.locator(".item")).to_have_count(0)


def test_upload_page_adds_directory_by_path_and_analyzes_rejected_case_once_procedure_is_set(
    page, view, tmp_path
):
    (tmp_path / "archive").mkdir()
    encode(tmp_path / "archive" / "pattern.mp4", [draw_stripes()] * 10, 2)
    (tmp_path / "archive" / "empty.mp4").touch()
    page.goto("/upload")
    page.get_by_role("tab", name="Use a folder").click()
    page.get_by_role("textbox", name="Folder").fill(f' "{tmp_path / "archive"}" ')
    page.get_by_role("button", name="Add recordings").click()
    expect(page.locator(".notice")).to_contain_text(["Added 1 recording.", "empty.mp4 is empty"])
    page.get_by_role("link", name="pattern", exact=True).click()
    page.get_by_role("button", name="Choose the procedure").click()
    with suspend_workers():  # so that the job ends while a note is being typed
        page.get_by_role("button", name="Laparoscopic cholecystectomy").click()
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        select_case_action(page, "Edit")
        page.get_by_label("Notes").fill("half a thought")
    wait_until(lambda: view.list_cases()[0].timeline)
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(page.locator("button.step")).to_have_count(1)
    assert (view.list_cases()[0].notes, view.list_cases()[0].uploaded) == ("half a thought", False)


def test_cases_page_searches_bulk_edits_and_deletes_after_confirmation(page, view, tmp_path):
    add_clips(view, tmp_path, "monday one", "monday two", "friday")
    view.edit(view.list_titles(), date=date(2026, 1, 5))
    wait_until(lambda: all(case.status != "working" for case in view.list_cases()))
    page.goto("/cases")
    page.get_by_label("Select friday").check()
    expect(page.get_by_text("3 cases, 1 selected")).to_be_visible()
    page.get_by_role("textbox", name="Search").fill("MONDAY")
    page.keyboard.press("Enter")
    expect(page.locator(".row")).to_have_count(2)
    page.get_by_role("checkbox", name="Select all").check()
    expect(page.get_by_text("2 cases, 2 selected")).to_be_visible()
    page.get_by_role("button", name=re.compile("Edit$")).click()
    page.get_by_role("dialog").get_by_text("Date unknown").click()
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(page.locator(".row", has_text="Date unknown")).to_have_count(2)
    assert [case.date for case in view.list_cases()] == [date(2026, 1, 5), None, None]

    for answer, left in (("Keep", 3), ("Delete 2 cases", 1)):
        page.get_by_role("button", name=re.compile("Delete$")).click()
        page.get_by_role("dialog").get_by_role("button", name=answer).click()
        expect(page.get_by_role("dialog")).to_have_count(0)
        assert len(view.list_cases()) == left


def test_pages_escape_markup_in_user_text(page, view, tmp_path):
    [case_id] = add_clips(view, tmp_path, "**b** `c` [d](e)")
    surgeon = view.roster.save(None, MARKUP, "Staff", None)
    view.edit([case_id], title=MARKUP, notes=MARKUP, surgeon_id=surgeon)
    for path, expected_counts in {
        "/": 2,
        "/upload": 2,
        "/timeline": 3,
        "/durations": 2,
        "/gallery": 2,
        "/surgeons": 1,
    }.items():
        page.goto(path)
        expect(page.get_by_text(MARKUP)).to_have_count(expected_counts)
    page.goto("/timeline")
    select_case_action(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)


def test_timeline_page_explains_missing_file_and_unknown_case(page, view, tmp_path):
    [case_id] = add_clips(view, tmp_path, "offline")
    wait_until(lambda: view.get_case(case_id).status != "working")
    (tmp_path / "offline.mp4").unlink()
    page.goto(f"/timeline?case={case_id}&t=nonsense")
    expect(page.get_by_text("Connect its drive")).to_be_visible()
    page.goto("/timeline?case=unknown")
    expect(page.get_by_text("This case is not in the library")).to_be_visible()


def test_timeline_page_plays_segments_of_unsupported_codec(page, view, edge_case_recordings):
    case_id = view.recording_importer.add_by_path(
        edge_case_recordings / "mpeg2.mpg", CaseDetails("hernia")
    ).case_id
    mark_scanned(view._library, case_id)
    page.goto(f"/timeline?case={case_id}")
    check_clock(page, "mpeg2.mpg")


@pytest.mark.parametrize("name", EDGE_CASE_RECORDINGS)
def test_browser_plays_edge_case_recording_with_same_timestamps(
    browser, edge_case_recordings, tmp_path, name
):
    path = edge_case_recordings / name
    with browser.new_page() as page:
        if probe_recording(path).is_plain_mp4:
            content = b64encode(path.read_bytes()).decode()
            page.set_content(f'<video src="data:video/mp4;base64,{content}">')
            check_clock(page, name)
        open_segment_stream(page, path, tmp_path)
        check_clock(page, name)


def test_segment_stream_shows_exact_frame_after_fast_playback(
    browser, edge_case_recordings, tmp_path
):
    with browser.new_page() as page:
        open_segment_stream(page, edge_case_recordings / "hevc-10bit.mp4", tmp_path)
        video = page.locator("video")
        video.evaluate("video => { video.playbackRate = 8; return video.play(); }")
        wait_until(lambda: video.evaluate("video => video.ended"))
        wait_until(
            lambda: abs(read_displayed_second(video.evaluate(DRAW_FRAME, 18.8)[1]) - 18.8) < 0.25
        )


def check_clock(page, name):
    duration_s, first_s = EDGE_CASE_RECORDINGS[name]
    video = page.locator("video")
    expect(video).to_be_visible()
    for time_s in (0, 8, 1, 4, min(16, int(duration_s))):
        grey = video.evaluate(DRAW_FRAME, time_s + 0.01)[1]
        assert read_displayed_second(grey) - first_s == pytest.approx(time_s, abs=0.25)
    assert video.evaluate("video => video.duration") == pytest.approx(duration_s, abs=0.3)
    assert video.evaluate("v => v.videoHeight > v.videoWidth") == (name == "rotated.mp4")
    video.evaluate("video => { video.currentTime = 9.8; video.muted = true; return video.play(); }")
    wait_until(lambda: get_playhead_s(page) > 10.2)
