"""Correcting, confirming, comparing and downloading, in the browser."""

import io
import json
import re
import zipfile
from dataclasses import replace
from datetime import date

import av
import pytest
from playwright.sync_api import expect

from benchmarks.support.navigation import open_page
from phaselib.media.redaction import Box
from phaselib.timeline import IDLE, Span
from tests.support import (
    extract_pdf_text,
    insert_case_row,
    select_option,
    strip_whitespace,
    wait_until,
)
from tests.synthetic import (
    CALOT,
    CLIP,
    GALLBLADDER_DISSECTION,
    PREP,
    STEPS,
    list_steps,
    make_canonical_timeline,
    make_timeline,
)
from tests.web.player import locate_steps, open_player, seek

MARKUP = "<img src=x onerror=alert(1)> **b** =1+1"
SHORT = make_canonical_timeline(3, 4, 3, 3, 3, 3, 3)


def insert_transcript(view, case_id, texts):
    tracks = json.dumps(dict.fromkeys(("video", "speech", "both"), SHORT.to_dict()))
    with view._library.begin_write() as db:
        row = "INSERT INTO speech (case_id, transcribed, language, tracks) VALUES (?, 1, 'en', ?)"
        db.execute(row, (case_id, tracks))
        lines = [(case_id, 5 * n, 5 * n + 2, text, CLIP) for n, text in enumerate(texts)]
        db.executemany("INSERT INTO utterances VALUES (NULL, ?, ?, ?, ?, ?)", lines)


def download_bytes(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link).click()
    return download.value.path().read_bytes()


def test_timeline_page_corrects_draft_and_opens_next_after_confirmation(page, view, add_video_case):
    following, case_id = (
        add_video_case(name, make_canonical_timeline(), draft=True)
        for name in ("following", "first")
    )
    open_player(page, case_id)
    page.keyboard.press("d")
    expect(page.get_by_text("Which step is this?")).to_be_visible()
    seek(page, 190)
    page.keyboard.press("Shift+Digit3")
    expect(page.locator(".now")).to_contain_text("Clipping")

    bar, grip = page.locator(".bar").bounding_box(), page.locator(".grip").first
    grip.hover()
    page.mouse.down()
    page.mouse.move(bar["x"] + bar["width"] * 100 / 590, bar["y"] + 10, steps=3)
    page.mouse.up()
    seek(page, 350)
    page.get_by_label("Split here…").select_option(label="Clipping and cutting")
    expect(locate_steps(page)).to_have_count(8)
    page.get_by_label("Relabel…").select_option(label="Preparation")
    expect(page.locator(".now")).to_contain_text("Preparation")
    page.get_by_role("button", name="Merge left").click()
    expect(locate_steps(page)).to_have_count(7)
    page.keyboard.press("Control+z")
    expect(locate_steps(page)).to_have_count(8)
    page.reload()
    expect(locate_steps(page)).to_have_count(8)
    assert not view.get_case(case_id).confirmed

    page.get_by_role("button", name="Confirm and next").click()
    expect(page.locator(".heading h1")).to_have_text("following")
    timeline = view.get_case(case_id).timeline
    assert list_steps(timeline)[:5] == [PREP, CALOT, CLIP, GALLBLADDER_DISSECTION, PREP]
    assert [segment.start_s for segment in timeline.segments[1:5]] == pytest.approx(
        [100, 190, 280, 350], abs=2
    )
    page.get_by_role("button", name="Confirm", exact=True).click()
    expect(page.locator(".heading .badge")).to_have_text("Confirmed")
    page.get_by_role("button", name="Back to draft").click()
    expect(page.get_by_role("button", name="Next uncertain moment")).to_be_visible()
    assert not view.get_case(following).confirmed


def test_timeline_page_merges_manual_labels_with_concurrent_revision(page, view, add_video_case):
    case_id = add_video_case("blank", make_timeline((CLIP, 40)), draft=None)
    open_player(page, case_id)
    expect(page.locator("button.key")).to_have_count(4)
    for time_s, key in ((2, "1"), (10, "e"), (12, "2"), (20, "e")):
        seek(page, time_s)
        page.keyboard.press(key)
    expect(locate_steps(page)).to_have_count(5)
    concurrent = make_timeline((IDLE, 40)).assign_step(Span(30, 40), "close")
    concurrent = replace(concurrent, procedure="hernia")
    view.revisions.store(view.get_case(case_id), concurrent)
    page.get_by_role("button", name="Confirm", exact=True).click()
    expect(page.get_by_text("changed elsewhere meanwhile")).to_be_visible()
    assert view.get_case(case_id).timeline == concurrent
    page.get_by_role("button", name="Confirm", exact=True).click()
    expect(page.locator(".heading .badge")).to_have_text("Confirmed")
    assert list_steps(view.get_case(case_id).timeline) == [
        IDLE,
        "open",
        IDLE,
        "mesh",
        IDLE,
        "close",
    ]
    page.get_by_role("button", name="Revisions").click()
    page.get_by_role("dialog").get_by_role("button", name="Confirm it as a new revision").click()
    expect(locate_steps(page)).to_have_count(2)


def test_timeline_page_saves_notes_masks_clips_and_playlists(page, view, add_video_case):
    trainee, staff = (
        view.roster.save(None, f"{role} N", role, None) for role in ("Trainee", "Staff")
    )
    case_id = add_video_case("case", SHORT, surgeon_id=trainee)
    open_player(page, case_id)
    seek(page, 8)
    page.keyboard.press("c")
    page.get_by_role("textbox", name="Comment").fill(MARKUP)
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".comment .text")).to_have_text(MARKUP)
    expect(page.locator(".comment a")).to_have_attribute("href", f"/timeline?case={case_id}&t=8")

    page.get_by_role("button", name="Teaching notes").click()
    page.get_by_text("Complex", exact=True).click()
    select_option(page, re.compile("Performer of .*clipping"), "Staff N")
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(page.locator(".heading")).to_contain_text("Complex")
    assert view.get_case(case_id).teaching.performers == {CLIP: staff}

    page.get_by_role("button", name="Masks (").click()
    page.get_by_role("button", name="Hide a name", exact=True).click()
    frame_box = page.locator(".picture").bounding_box()
    page.mouse.move(
        frame_box["x"] + frame_box["width"] / 2, frame_box["y"] + frame_box["height"] / 4
    )
    page.mouse.down()
    page.mouse.move(frame_box["x"] - 5, frame_box["y"] - 5, steps=3)
    page.mouse.up()
    page.get_by_role("textbox", name="Recorder").fill("Theatre 9")
    page.get_by_role("button", name="Save the mask").click()
    expect(page.locator(".mask")).to_have_count(1)
    [box] = wait_until(lambda: view.get_case(case_id).redaction.boxes)
    assert list(vars(box).values()) == pytest.approx([0, 0, 0.5, 0.25], abs=0.01)

    page.get_by_role("button", name="Clip", exact=True).click()
    page.get_by_role("button", name="Save or export").click()
    page.get_by_role("dialog").get_by_role("button", name="Make an MP4").click()
    with av.open(io.BytesIO(download_bytes(page, "Download the MP4"))) as mp4:
        assert mp4.duration == 3 * av.time_base
    page.get_by_role("combobox", name="Playlist").fill("Friday")
    page.keyboard.press("Enter")
    page.get_by_role("dialog").get_by_role("button", name="Add to the playlist").click()
    expect(page.get_by_text("Added.")).to_be_visible()
    playlist_id = view.playlists.add("friday", [(view.get_case(case_id), Span(0, 1), MARKUP)])

    page.goto("/meetings?view=playlists")
    page.get_by_role("button", name="Move up").last.click()
    expect(page.locator(".item").first).to_contain_text(MARKUP)
    page.locator(".item > button").first.click()
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator(".item[aria-current=true]")).to_contain_text("cutting · Staff N")
    page.get_by_role("button", name="Make an MP4").click()
    with av.open(io.BytesIO(download_bytes(page, "Download the MP4"))) as mp4:
        assert mp4.duration == 4.4 * av.time_base
    view.playlists.delete(playlist_id)


def test_transcript_tab_follows_searches_corrects_exports_and_removes_transcript(
    page, view, add_video_case
):
    case_id = add_video_case("case", SHORT)
    insert_transcript(view, case_id, ["Clip, please", "Señora Müller", MARKUP + " --> x"])
    open_player(page, case_id)
    expect(page.locator(".track b")).to_have_text(["Video", "Speech", "Both"])
    page.get_by_role("tab", name="Transcript").click()
    seek(page, 11)
    expect(page.locator(".transcript [aria-current=true]")).to_contain_text(MARKUP)
    page.get_by_role("searchbox").press_sequentially("senora m")
    page.locator("button.line").click()
    expect(page.locator(".now")).to_contain_text("0:05")
    page.locator(".transcript").get_by_role("button", name="Correct").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete the line").click()
    expect(page.get_by_text("Nobody says that")).to_be_visible()

    page.get_by_role("button", name="Sound and speech").click()
    vtt = download_bytes(page, "Transcript (WebVTT)").decode()
    assert vtt.count("-->") == 2
    assert "00:00:10.000 --> 00:00:12.000\n&lt;img" in vtt
    microphone = {"name": "mic.wav", "mimeType": "audio/wav", "buffer": b"RIFF"}
    page.locator(".zone input").set_input_files(microphone)
    expect(page.get_by_text("Microphone file: mic.wav")).to_be_visible()
    page.get_by_text("Remove the sound and the transcript for good").click()
    page.get_by_role("button", name="Remove them for good").press("Enter")  # it is still moving
    expect(page.get_by_role("tab", name="Transcript")).to_have_count(0)
    assert not view._library.get_microphone_path(case_id).exists()


def test_comparison_pages_show_statistics_and_downloads(page, view, add_video_case):
    trainee, staff = (
        view.roster.save(None, MARKUP + role, role, None) for role in ("Trainee", "Staff")
    )
    for seconds in range(1, 6):
        insert_case_row(
            view, f"usual {seconds}", make_canonical_timeline(*[1 + seconds / 5] * 7), staff
        )
        insert_case_row(
            view,
            f"own {seconds}",
            make_canonical_timeline(*[20 / seconds] * 7),
            trainee,
            date(2026, 1, seconds),
        )
    add_video_case("expert", make_canonical_timeline(*[2] * 7), surgeon_id=staff)
    case_id = add_video_case(
        "own", make_timeline(*((name, 3) for name in (PREP, CALOT, *STEPS[3:]))), surgeon_id=trainee
    )
    view.edit([case_id], title=MARKUP)

    page.goto(f"/durations?case={case_id}")
    expect(page.locator("p.lead")).to_contain_text("76% longer than staff (n = 6)")
    select_option(page, "Compared with", "Cholec80")
    expect(page.get_by_text("It gives no advice")).to_be_visible()
    open_page(page, "compare")
    expect(page.locator(".sides")).to_be_visible()
    page.get_by_text("Deviations and order").click()
    expect(page.locator("figure svg").first).to_contain_text("100% !")
    assert strip_whitespace(MARKUP) in extract_pdf_text(download_bytes(page, "PDF report"))
    page.get_by_text("Transition matrices").click()
    expect(page.locator(".hm")).to_have_count(2)
    page.get_by_text("Timelines", exact=True).click()
    expect(page.locator(".mini")).to_have_count(7)
    page.get_by_text("Side by side").click()
    page.get_by_role("button", name="Gallbladder dissection").click()
    wait_until(
        lambda: (
            [
                round(time_s)
                for time_s in page.locator("video").evaluate_all("e => e.map((v) => v.currentTime)")
            ]
            == [6, 6]
        )
    )
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".steps [aria-current=true]")).to_contain_text("Packaging")
    page.get_by_text("Deviations and order").click()
    page.get_by_role("row", name="Skipped").get_by_role("link").click()
    expect(page.locator(".now")).to_contain_text("0:06")

    open_page(page, "trainees")
    expect(page.get_by_role("row", name=MARKUP).first).to_contain_text("less time than at first")
    assert download_bytes(page, "Case log (CSV)").count(MARKUP.encode()) == 13
    page.get_by_role("link", name=MARKUP + "Trainee").click()
    expect(page.locator(".xtitle")).to_have_text("Date of the operation")
    page.locator(".scatterlayer .point").first.click(force=True)
    expect(page.locator(".heading h1")).to_have_text("own 1")


def test_trainees_page_explains_draft_only_trainee_until_drafts_are_counted(
    page, view, add_video_case
):
    for number in range(5):
        insert_case_row(view, f"usual {number}", SHORT)
    trainee = view.roster.save(None, "Trainee C", "Trainee", None)
    add_video_case("own", SHORT, draft=True, procedure="cholecystectomy", surgeon_id=trainee)
    page.goto("/trainees")
    expect(page.get_by_text("No case counts yet")).to_be_visible()
    select_option(page, "Drafts", "Counted")
    expect(page.locator(".heat").first).to_contain_text("+0%")


def test_presentation_mode_removes_names_from_every_page_and_download(
    page, view, add_video_case, tmp_path
):
    name, day = "Zebulon", date(2019, 3, 14)
    trainee, staff = (
        view.roster.save(None, f"{name} {role}", role, 3, day) for role in ("Trainee", "Staff")
    )
    ids = [
        add_video_case(f"{name}{n}", SHORT, surgeon_id=number, date=day)
        for n, number in enumerate((staff, trainee))
    ]
    ids.insert(0, add_video_case(f"{name} gone", SHORT, draft=None))
    (tmp_path / f"{name} gone.mp4").unlink()
    view.analyze(ids[:1])
    mask_id = view.masks.save(None, name, [Box(0, 0, 0.5, 0.5)])
    view.masks.assign(ids, mask_id)
    view.edit(ids, notes=name, blanked=[Span(4, 6)])
    view.edit([insert_case_row(view, name, SHORT, trainee, day)], excluded=name)
    case = view.get_case(ids[-1])
    view.comments.request_review(case, 1, name, staff)
    view.complications.add(case, name, 2)
    view.ratings.set_score(case, "supervisor", "overall", "autonomy", 4)
    view.reviews.add_goal(trainee, name)
    insert_transcript(view, case.id, [name])
    with view._library.begin_write() as db:
        db.execute("UPDATE speech SET microphone = ?1, warnings = json_array(?1)", (name,))
    view.performers.assign(case, {CLIP: staff})
    playlist_id = view.playlists.add(name, [(case, Span(0, 1), name)])
    against = f"set:{view.reference_sets.add(name, ids)}"
    with view._library.begin_write() as db:
        db.execute("UPDATE cases SET warnings = ?", (f'["{name}.mp4 is cut short"]',))
    wait_until(lambda: view.get_case(ids[0]).status == "failed")

    whose = f"procedure=cholecystectomy&person={trainee}"
    downloads = [
        *(f"/api/exports/{kind}?cases={case.id}" for kind in ("csv", "xlsx", "via", "json", "vtt")),
        *(f"/api/logs/{kind}?{whose}" for kind in ("csv", "xlsx")),
        *(
            f"/api/reports?{name}&against={against}"
            for name in (f"case={case.id}", whose, whose[:25])
        ),
    ]

    def download_text(address):
        answer = page.request.get(address)
        body = answer.body()
        assert answer.ok, body
        if body.startswith(b"PK"):
            body = b"".join(map((book := zipfile.ZipFile(io.BytesIO(body))).read, book.namelist()))
        text = extract_pdf_text(body) if body.startswith(b"%PDF") else body.decode()
        return text + answer.headers["content-disposition"]

    assert all(name in download_text(download) for download in downloads)
    open_player(page, case.id)
    expect(page.locator(".heading")).to_contain_text(name)
    page.get_by_text("Present", exact=True).click()
    try:
        expect(page.locator(".heading h1")).to_have_text(f"Case {case.number}")
        expect(page.locator("video")).to_have_attribute("src", re.compile("^blob:"))
        wait_until(lambda: page.locator("video").evaluate("video => video.readyState"))
        seek(page, 5)
        expect(page.locator(".blank")).to_be_visible()
        sent = []  # all that the server sends, so lists that are not open count too
        page.on("websocket", lambda socket: socket.on("framereceived", sent.append))
        for address, ready in {
            "/": "section a",
            "/committee": "text=closed in presentation mode",
            "/programme": "text=closed in presentation mode",
            "/cases": ".row",
            f"/timeline?case={ids[0]}": ".notice.error",
            f"/compare?case={case.id}&against={against}&view=timelines": ".bars",
            "/meetings?view=playlists": ".item",
            "/upload": "text=closed in presentation mode",
            "/models": "text=closed in presentation mode",
            "/surgeons": "text=closed in presentation mode",
            f"/timeline?case={case.id}": "button.step",
        }.items():
            page.goto(address)
            expect(page.locator(ready).first).to_be_visible()
        for text, ready in {
            "Revisions": ".bars",
            "Durations": ".barlayer",
            "Compare": ".sides",
            "Deviations and order": "figure svg",
            "Gallery": "text=where it found its reasons",
            "Meetings": ".item",
            "Trainees": ".heat",
        }.items():
            page.get_by_text(text, exact=True).first.click()
            expect(page.locator(ready).first).to_be_visible()
            page.keyboard.press("Escape")
        page.locator("td a").first.click()
        expect(page.locator(".xtitle")).to_have_text("Their case number")
        traffic = b"".join(sent).decode(errors="ignore") + "".join(map(download_text, downloads))
        assert f"Case {case.number}" in traffic
        assert not re.findall(rf".{{0,40}}(?:{name}|2019-03|Mar ?2019).{{0,40}}", traffic)
        assert not page.request.get(f"/api/cases/{case.id}/transcript").ok
        assert "Supervision only" not in traffic
        assert not page.request.get("/api/packets/pdf").ok
        assert not page.request.get("/api/models/bundled/cataract").ok
    finally:
        view.set_presenting(False)
        view.playlists.delete(playlist_id)
