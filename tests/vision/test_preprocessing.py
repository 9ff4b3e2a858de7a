import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phaselib.media.image import crop_and_resize, is_blank
from phaselib.vision.preprocessing import crop_field, find_disc_box
from tests.synthetic import CLIP, draw_scene

FIELD = draw_scene(CLIP, np.random.default_rng(0))


@pytest.mark.parametrize("borders", [((0, 0), (60, 60)), ((40, 40), (0, 0)), ((10, 70), (120, 4))])
def test_cut_field_removes_black_borders_with_captions(borders):
    framed = np.pad(FIELD, (*borders, (0, 0)))
    framed[2:8, 2:30] = 255
    cut, unframed = (crop_field(pixels, (96, 54))[1:-1, 1:-1] for pixels in (framed, FIELD))
    assert np.array_equal(cut, unframed)


def test_is_blank_accepts_only_frames_without_content():
    no_signal = np.full_like(FIELD, (0, 0, 200))
    caption_on_black = np.zeros_like(FIELD)
    caption_on_black[4:10, 4:60] = 255
    assert is_blank(no_signal)
    assert is_blank(caption_on_black)
    assert not is_blank(FIELD)
    assert not is_blank(FIELD // 4)


@given(st.integers(110, 210), st.integers(70, 110), st.integers(36, 60), st.booleans())
def test_find_disc_box_encloses_iris_on_sclera(x, y, radius, has_dark_surround):
    rows, columns = np.ogrid[:180, :320]
    distances = np.hypot(columns - x, rows - y)[..., None]
    pixels = np.where(distances < radius, (170, 50, 30), (230, 210, 200)).astype(np.uint8)
    if has_dark_surround:
        pixels = np.where(distances < 1.6 * radius, pixels, 30).astype(np.uint8)
    left, top, right, bottom = find_disc_box(pixels)
    assert right - left == pytest.approx(bottom - top)
    assert min(x - left, right - x, y - top, bottom - y) >= radius
    assert right - left <= 3.5 * radius


@given(st.integers(1, 200), st.integers(1, 200), st.integers(0, 2**32))
def test_find_disc_box_returns_croppable_box_for_any_frame(height, width, seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    assert crop_and_resize(pixels, find_disc_box(pixels), (32, 32)).shape == (32, 32, 3)
