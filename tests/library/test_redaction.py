"""Masks and blanks, on every picture that leaves the player."""

import io
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

from phaselib import PhaselibError
from phaselib.library import CaseDetails
from phaselib.library.cases.revisions import add_revision
from phaselib.media.clips import Cut, write_clip
from phaselib.media.recording import probe_recording
from phaselib.media.redaction import Box, Redaction
from phaselib.playback.transcoder import render_filmstrip
from phaselib.progress import ignore_progress
from phaselib.report.documents import build_case_report
from phaselib.report.pdf import render_pdf
from phaselib.timeline import Span
from tests.support import EDGE_CASE_RECORDINGS, mark_scanned, read_displayed_second, run_jobs
from tests.synthetic import CALOT, PREP, draw_scene, encode, make_timeline

NAME = Box(0.4, 0.4, 0.6, 0.6)
TRUTH = make_timeline((PREP, 20), (CALOT, 20))


def count_secret_pixels(pixels):
    """Count the pixels in cyan, the colour of the name and of the room."""
    red, green, blue = np.moveaxis(np.asarray(pixels).astype(int), -1, 0)
    return int(((red < 90) & (green > 170) & (blue > 170)).sum())


def decode_frames(path):
    with av.open(path) as mp4:
        assert not mp4.streams.audio
        assert "title" not in mp4.metadata
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in mp4.decode(video=0)]


@pytest.fixture
def case_id(view, library_with_model, tmp_path):
    """The name lies in the middle, and the room shows from 16 to 30 s."""
    rng = np.random.default_rng(0)
    frames = [draw_scene(step, rng).copy() for step in TRUTH.get_steps_at(range(40))]
    for second, pixels in enumerate(frames):
        pixels[np.s_[:60] if 16 <= second < 30 else np.s_[46:62, 80:112]] = 0, 255, 255
    case_id = view.recording_importer.add_by_path(
        encode(tmp_path / "a.mp4", frames, 1), CaseDetails("cholecystectomy")
    ).case_id
    view.revisions.store(view.get_case(case_id), TRUTH)
    mark_scanned(library_with_model, case_id)
    return case_id


def find_leaks(view, library, case_id):
    case, model = view.get_case(case_id), view.registry.get_active("cholecystectomy")
    cuts = [(case, Span(10, 35))]
    view.galleries.request_job(case, model)
    view.clips.make(cuts)
    run_jobs(library, "gallery", "clip")
    pdf = PdfReader(io.BytesIO(render_pdf(build_case_report(view, case, None), False)))
    jpegs = {
        "thumbnail": [view.stills.get_thumbnail(case)],
        "gallery": [
            view.galleries.get_image(case, sample)
            for sample in view.galleries.list_samples(case, model)
        ],
        "report": [image_file.data for page in pdf.pages for image_file in page.images],
    }
    rendered = {
        name: [Image.open(io.BytesIO(content)) for content in source_jpegs]
        for name, source_jpegs in jpegs.items()
    }
    filmstrip_source = view.playback.get_filmstrip_source(case_id)
    filmstrip = render_filmstrip(filmstrip_source, Span(0, 40), 16, ignore_progress)
    rendered["filmstrip"] = [Image.open(io.BytesIO(filmstrip))]
    rendered["clip"] = [pixels for _, pixels in decode_frames(view.clips.get_file(cuts))]
    return {name: max(map(count_secret_pixels, frames)) > 0 for name, frames in rendered.items()}


def test_redaction_applies_to_every_output_even_if_set_later(view, library, case_id):
    assert set(find_leaks(view, library, case_id).values()) == {True}
    before, model = view.get_case(case_id), view.registry.get_active("cholecystectomy")
    old = min(view.galleries.list_samples(before, model))
    view.masks.assign([case_id], view.masks.save(None, "Theatre", [NAME]))
    view.edit([case_id], blanked=[Span(16, 30)])
    assert not view.galleries.get_image(view.get_case(case_id), old)
    assert not view.clips.get_file([(view.get_case(case_id), Span(10, 35))])
    assert set(find_leaks(view, library, case_id).values()) == {False}
    view.delete([case_id])
    assert not list(library.root.rglob("*.mp4"))


def test_redaction_keeps_detected_out_of_view_span_after_manual_labels(view, library, add_case):

    case_id = add_case()
    with library.begin_write() as db:
        add_revision(db, case_id, replace(TRUTH, out_of_view=(Span(20, 25),)), model="m")
    view.revisions.store(view.get_case(case_id), TRUTH)
    assert view.get_case(case_id).redaction.blanks == (Span(16, 29),)
    view.edit([case_id], blank_detected=False)
    assert view.get_case(case_id).redaction == Redaction()


def test_mask_for_new_cases_applies_only_to_later_cases(view, add_case):
    earlier = add_case("a")
    view.masks.save(None, "Theatre", [NAME], for_new_cases=True)
    assert [view.get_case(other_id).redaction.boxes for other_id in (earlier, add_case("b"))] == [
        (),
        (NAME,),
    ]


def test_get_thumbnail_serves_legacy_file_until_case_has_mask(view, library, add_case):
    case_id = add_case()
    library.get_case_directory(case_id).mkdir()
    library.get_thumbnail_path(case_id).write_bytes(b"jpeg")
    assert view.stills.get_thumbnail(view.get_case(case_id)) == b"jpeg"
    view.masks.assign([case_id], view.masks.save(None, "Theatre", [NAME]))
    assert not view.stills.has_thumbnail(view.get_case(case_id))


@pytest.mark.parametrize("name", EDGE_CASE_RECORDINGS)
def test_write_clip_keeps_timing_and_mask_for_edge_case_recording(
    edge_case_recordings, tmp_path, name
):
    cut = Cut(
        probe_recording(edge_case_recordings / name),
        Span(9.5, 10.5),
        Redaction((Box(0, 0, 0.5, 0.25),)),
    )
    write_clip([cut], tmp_path / "clip", ignore_progress)
    rendered = decode_frames(tmp_path / "clip")
    assert len(rendered) in (25, 30)
    for time_s, pixels in rendered[::6]:
        height, width, _ = pixels.shape
        assert (height > width) == (name == "rotated.mp4")
        assert pixels[: height // 4, : width // 2].max() < 12
        second = (
            read_displayed_second(pixels[height // 2, width // 2, 1])
            - EDGE_CASE_RECORDINGS[name][1]
        )
        assert second == pytest.approx(9.5 + time_s, abs=0.3)


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_write_clip_joins_rotated_and_differently_sized_cuts_upright(tmp_path, rotation):
    pixels = np.full((60, 120, 3), 99, np.uint8)
    pixels[:30, :60] = 0, 255, 255
    paths = [
        encode(tmp_path / "a.mp4", [pixels] * 2, 1, rotation=rotation),
        encode(tmp_path / "b.mp4", [pixels[:40]] * 2, 1),
    ]
    write_clip(
        [Cut(probe_recording(path), Span(0, 0.2), Redaction()) for path in paths],
        tmp_path / "clip",
        ignore_progress,
    )
    rendered = decode_frames(tmp_path / "clip")
    upright = np.rot90(rendered[0][1], -rotation // 90)
    top_left = upright[: upright.shape[0] // 2, : upright.shape[1] // 2]
    assert count_secret_pixels(upright) > 0
    assert count_secret_pixels(top_left) > 0.95 * count_secret_pixels(upright)
    assert (len(rendered), rendered[-1][1].shape) == (20, (720, 1280, 3))


def test_mask_delete_rejects_assigned_mask(view, case_id):
    view.masks.assign([case_id], (mask_id := view.masks.save(None, "Theatre", [NAME])))
    with pytest.raises(PhaselibError, match="Cases have this mask"):
        view.masks.delete(mask_id)
    view.masks.unassign(case_id, mask_id)
    view.masks.delete(mask_id)
    assert not view.masks.list_all()
