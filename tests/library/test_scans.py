"""Privacy scans: when they run, what waits for them, and a person's edits of text regions."""

from dataclasses import replace

import numpy as np
import pytest

from phaselib import PhaselibError
from phaselib.library import CaseDetails, View
from phaselib.library.access.permissions import OWNER
from phaselib.library.cases.scans import enqueue_missing_scans, store_scan
from phaselib.media.redaction import Box, PrivacyScan, TextRegion
from phaselib.timeline import Span
from tests.support import create_account, finish_next_analysis, insert_case_row, run_jobs
from tests.synthetic import (
    CALOT,
    CLIP,
    draw_name,
    draw_stripes,
    draw_wide_scene,
    encode,
    make_timeline,
)

CORNER, CAPTION = TextRegion(0, 10, Box(0, 0, 0.3, 0.1)), TextRegion(2, 6, Box(0.5, 0.8, 1, 1))


def store_regions(library, case_id, span, *regions):
    with library.begin_write() as db:
        store_scan(db, case_id, PrivacyScan(span, regions, (), True))


def add_confirmed_case(library, view, add_case, name="a"):
    """Return a confirmed case that has been read, but not scanned."""
    case_id = add_case(name)
    finish_next_analysis(library, make_timeline((CLIP, 10)))
    view.revisions.store(view.get_case(case_id), make_timeline((CLIP, 10)))
    with library.begin_write() as db:
        db.execute("DELETE FROM scans WHERE case_id = ?", (case_id,))
    return case_id


def test_scan_job_finds_name_and_out_of_body_frames_of_imported_case(
    library_with_model, view, tmp_path
):
    rng = np.random.default_rng(0)
    frames = [draw_name(draw_wide_scene(CALOT, rng), (6, 4)) for _ in range(40)]
    frames[20:24] = [np.resize(draw_stripes(), frames[0].shape)] * 4
    case_id = insert_case_row(view, "imported", make_timeline((CALOT, 40)))
    details = CaseDetails("cholecystectomy", case_id=case_id)
    view.recording_importer.add_by_path(encode(tmp_path / "a.mp4", frames, 1), details)
    assert not view.get_case(case_id).is_scanned
    run_jobs(library_with_model, "scan")
    redaction = view.get_case(case_id).redaction
    assert [redaction.is_blanked(time_s) for time_s in (10, 20, 23, 33)] == [
        False,
        True,
        True,
        False,
    ]
    assert not redaction.apply_masks(draw_name(np.zeros_like(frames[0]), (6, 4)), 10).any()


def test_unscanned_case_is_withheld_from_presenter_and_shared_viewer(library, view, add_case):
    case_id = add_confirmed_case(library, view, add_case)
    with library.begin_write() as db:
        db.execute("INSERT INTO stills VALUES (?, 5, x'00')", (case_id,))
    create_account(library, "Admin A", "administrator")
    trainee = create_account(library, "Trainee A", "trainee")
    view.sharing.share(view.get_case(case_id), [trainee.viewer.id])

    def list_available(viewer):
        playback = viewer.playback
        sources = (playback.open_original, playback.get_source, playback.get_filmstrip_source)
        has_thumbnail = viewer.stills.has_thumbnail(viewer.get_case(case_id))
        return {has_thumbnail, *(bool(get_source(case_id)) for get_source in sources)}

    restricted_views = (trainee, View(library, replace(OWNER, presenting=True)))
    assert list_available(view) == {True}
    assert list(map(list_available, restricted_views)) == [{False}, {False}]
    with pytest.raises(PhaselibError, match="have been scanned"):
        view.clips.make([(view.get_case(case_id), Span(0, 5))])
    store_regions(library, case_id, Span(0, 10))
    assert list(map(list_available, restricted_views)) == [{True}, {True}]


def test_enqueue_missing_scans_skips_scanned_case_and_missing_file(
    library, view, add_case, tmp_path
):
    case_ids = [add_confirmed_case(library, view, add_case, name) for name in "abc"]
    store_regions(library, case_ids[0], Span(0, 10))
    (tmp_path / "b.mp4").unlink()
    enqueue_missing_scans(library)
    assert [bool(view.get_case(case_id).scan) for case_id in case_ids] == [False, False, True]


def test_widening_trim_needs_new_scan_that_keeps_edited_regions(library, view, add_case):
    case_id = add_confirmed_case(library, view, add_case)
    view.parts.trim(view.get_case(case_id), Span(0, 7))
    store_regions(library, case_id, Span(0, 7), CORNER, CAPTION)
    corner, _ = view.scans.list_text_masks(case := view.get_case(case_id))
    assert case.is_scanned
    view.scans.save_text_mask(case, replace(corner, is_dismissed=True))
    view.parts.trim(case, None)
    assert not view.get_case(case_id).is_scanned
    later_caption = replace(CAPTION, end_s=9)
    store_regions(library, case_id, Span(0, 10), CORNER, later_caption)
    assert view.get_case(case_id).redaction.text_regions == (later_caption,)


def test_join_and_split_move_edited_region_and_need_new_scan(library, view, add_case):
    case_ids = [add_confirmed_case(library, view, add_case, name) for name in "ab"]
    store_regions(library, case_ids[1], Span(0, 10), CORNER, CAPTION)
    _, caption = view.scans.list_text_masks(case := view.get_case(case_ids[1]))
    edited = replace(CAPTION, end_s=8)
    view.scans.save_text_mask(case, replace(caption, region=edited))
    joined = view.get_case(view.parts.join(case_ids))
    assert joined.redaction.text_regions == (replace(edited, start_s=12, end_s=18),)
    assert (joined.is_scanned, joined.scan.state) == (False, "queued")
    with pytest.raises(PhaselibError, match="scanned again"):
        view.scans.save_text_mask(joined, caption)
    view.parts.split(joined)
    assert {case.redaction.text_regions for case in view.list_cases()} == {(), (edited,)}
