import numpy as np
import pytest

from phaselib.media.frames import read_frames
from phaselib.media.recording import probe_recording
from phaselib.media.redaction import Redaction
from phaselib.text_detection.detector import TextDetector
from phaselib.timeline import Span
from tests.synthetic import CALOT, draw_name, draw_wide_scene, encode

DURATION_S = 24


def detect_text(tmp_path, draw_overlay, trim=None):
    """Return the redaction of a recording on whose frames `draw_overlay(pixels, second)` draws."""
    rng = np.random.default_rng(0)
    frames = (draw_overlay(draw_wide_scene(CALOT, rng), second) for second in range(DURATION_S))
    recording = probe_recording(encode(tmp_path / "a.mp4", frames, 1)).apply_trim(trim)
    detector = TextDetector(recording)
    times_s = np.arange(recording.start_s, recording.duration_s, 2)
    list(detector.add_frames(read_frames(recording, times_s, 448)))
    return Redaction(text_regions=detector.find_regions())


def is_covered(redaction, position, second):
    name = draw_name(np.zeros((216, 384, 3), np.uint8), position)
    return not redaction.apply_masks(name, second).any()


def test_find_regions_returns_nothing_without_text(tmp_path):
    assert detect_text(tmp_path, lambda pixels, _: pixels).text_regions == ()


def test_find_regions_separates_permanent_name_from_temporary_caption(tmp_path):
    def draw_overlay(pixels, second):
        pixels = draw_name(pixels, (6, 4))
        return draw_name(pixels, (180, 170)) if 9 <= second < 14 else pixels

    redaction = detect_text(tmp_path, draw_overlay)
    assert [(region.start_s, region.end_s) for region in redaction.text_regions] == [
        (0, 24),
        (8, 14),
    ]
    assert all(is_covered(redaction, (6, 4), second) for second in range(DURATION_S))
    assert all(is_covered(redaction, (180, 170), second) for second in range(9, 14))
    assert sum(region.box.area for region in redaction.text_regions) < 0.2


def test_find_regions_covers_name_in_single_sample(tmp_path):
    redaction = detect_text(
        tmp_path, lambda p, second: draw_name(p, (90, 90)) if second == 6 else p
    )
    assert is_covered(redaction, (90, 90), 6)
    assert not redaction.list_boxes_at(12)


def test_find_regions_covers_whole_inset_around_its_text(tmp_path):
    def draw_inset(pixels, second):
        if not 8 <= second < 16:
            return pixels
        pixels[60:200, 20:220] = 250
        return draw_name(pixels, (40, 170), (0, 0, 0))

    [region] = detect_text(tmp_path, draw_inset).text_regions
    assert region.box.top == pytest.approx(60 / 216, abs=0.05)


def test_find_regions_stays_inside_trim(tmp_path):
    redaction = detect_text(tmp_path, lambda pixels, _: draw_name(pixels, (6, 4)), Span(5, 15))
    assert [(region.start_s, region.end_s) for region in redaction.text_regions] == [(5, 15)]
