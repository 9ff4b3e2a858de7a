"""Guided mode, clearing a draft, and the filmstrip, in the browser."""

from dataclasses import replace

from playwright.sync_api import expect

from phaselib.media.redaction import Box
from phaselib.timeline import IDLE, Span
from tests.support import wait_until
from tests.synthetic import (
    CALOT,
    CLEAN,
    CLIP,
    GALLBLADDER_DISSECTION,
    PACKAGING,
    PREP,
    RETRACTION,
    list_steps,
    make_canonical_timeline,
    make_timeline,
)
from tests.web.player import locate_steps, open_player, seek

# Per thumbnail, the brightest channel at its top left and at its centre, or null if undrawn.
READ_THUMBNAILS = """canvases => canvases.map((canvas) => {
  const read = (x, y) => canvas.getContext("2d").getImageData(x, y, 1, 1).data;
  return read(80, 45)[3] ? [read(5, 5), read(80, 45)].map((p) => Math.max(...p.slice(0, 3))) : null;
})"""


def expect_proposal(page, name):
    expect(page.locator(".guide strong")).to_contain_text(name)


def confirm(page):
    page.get_by_role("button", name="Confirm", exact=True).click()
    expect(page.locator(".heading .badge")).to_have_text("Confirmed")


def list_starts(timeline):
    return [(segment.step, segment.start_s) for segment in timeline.segments]


def test_guided_mode_accepts_moves_rejects_and_undoes_starts(page, view, add_video_case):
    case_id = add_video_case("draft", make_canonical_timeline(), draft=True)
    open_player(page, case_id)
    page.keyboard.press("s")
    expect_proposal(page, "Preparation")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")  # before the first is answered
    expect_proposal(page, "Clipping")
    seek(page, 200.5)
    page.keyboard.press("Enter")
    expect_proposal(page, "Gallbladder dissection")
    page.keyboard.press("Enter")
    expect_proposal(page, "Packaging")
    page.keyboard.press("Control+z")
    expect_proposal(page, "Gallbladder dissection")
    page.keyboard.press("Enter")
    expect_proposal(page, "Packaging")
    page.keyboard.press("Enter")
    expect_proposal(page, "Cleaning")
    page.keyboard.press("x")
    expect_proposal(page, "extraction")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That was the last step.")).to_be_visible()
    confirm(page)
    expected = [
        (PREP, 0),
        (CALOT, 60),
        (CLIP, 200.5),
        (GALLBLADDER_DISSECTION, 280),
        (PACKAGING, 400),
        (RETRACTION, 530),
    ]
    assert list_starts(view.get_case(case_id).timeline) == expected


def test_player_marks_exact_step_with_default_start_and_end_keys(page, view, add_video_case):
    case_id = add_video_case("draft", make_canonical_timeline(), draft=True)
    open_player(page, case_id)
    seek(page, 100)
    page.keyboard.press("6")
    expect(page.locator(".now")).to_contain_text("Cleaning")
    seek(page, 300)
    page.keyboard.press("e")
    confirm(page)
    segments = view.get_case(case_id).timeline.segments
    assert (CLEAN, 100, 300) in [(s.step, s.start_s, s.end_s) for s in segments]


def test_player_labels_cleared_draft_manually_after_reload(page, view, add_video_case):
    segments = tuple(
        replace(segment, confidence=0.2) for segment in make_canonical_timeline().segments
    )
    case_id = add_video_case(
        "draft", replace(make_canonical_timeline(), segments=segments), draft=True
    )
    open_player(page, case_id)
    page.get_by_role("button", name="Clear draft and label by hand").click()
    expect(locate_steps(page)).to_have_count(1)
    open_player(page, case_id)
    expect(locate_steps(page)).to_have_count(1)
    for time_s, key in ((30, "4"), (500, "1")):
        seek(page, time_s)
        page.keyboard.press(key)
    confirm(page)
    assert list_starts(view.get_case(case_id).timeline) == [
        (IDLE, 0),
        (GALLBLADDER_DISSECTION, 30),
        (PREP, 500),
    ]


def test_undo_restores_cleared_draft(page, view, add_video_case):
    case_id = add_video_case("draft", make_canonical_timeline(), draft=True)
    open_player(page, case_id)
    page.get_by_role("button", name="Clear draft", exact=True).click()
    expect(page.get_by_role("button", name="Next uncertain moment")).to_have_count(0)
    page.keyboard.press("Control+z")
    expect(page.get_by_role("button", name="Next uncertain moment")).to_be_visible()
    confirm(page)
    assert list_steps(view.get_case(case_id).timeline) == list_steps(make_canonical_timeline())


def test_filmstrip_omits_blanked_frames_and_masked_pixels(page, view, add_video_case):
    case_id = add_video_case("masked", make_timeline((PREP, 160)), procedure="hernia", draft=True)
    mask_id = view.masks.save(None, "Corner", [Box(0, 0, 0.3, 0.3)])
    view.masks.assign([case_id], mask_id)
    view.edit([case_id], blanked=[Span(0, 20)])
    open_player(page, case_id)
    canvases = page.locator(".filmstrip canvas")
    wait_until(lambda: (canvases.evaluate_all(READ_THUMBNAILS) or [None])[-1])
    thumbnails = canvases.evaluate_all(READ_THUMBNAILS)
    assert thumbnails[:2] == [[0, 0], [0, 0]]
    assert max(corner for corner, _ in thumbnails[2:]) < 10
    assert min(centre for _, centre in thumbnails[2:]) > 100
