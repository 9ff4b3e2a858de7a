"""Rendering a recording's frames for an H.264 encoder: scaled, upright and redacted."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from av.filter import Graph
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter

from phaselib.media import pyav_reader
from phaselib.media.color import convert_for_encoder, set_colorspace
from phaselib.media.recording import Recording
from phaselib.media.redaction import Box, Redaction
from phaselib.timeline import Floats

MAX_SIZE = (1280, 1280)
_BLACK_YUV = (16, 128, 128)

Size = tuple[int, int]


def build_encoder_options(recording: Recording) -> dict[str, str]:
    """Return x264 options that tag the color matrix and drop captions, which can hold names."""
    return {"colorspace": str(recording.output_colorspace), "a53cc": "0"}


def fit_size(recording: Recording, max_size: Size = MAX_SIZE, allow_upscale: bool = False) -> Size:
    """Return the upright frame size scaled to fit `max_size`, in even numbers as H.264 requires."""
    axis_step = -1 if recording.orientation.swaps_axes else 1
    width, height = (recording.width, recording.height)[::axis_step]
    scale = min(max_size[0] / width, max_size[1] / height, np.inf if allow_upscale else 1)
    return max(round(width * scale / 2) * 2, 2), max(round(height * scale / 2) * 2, 2)


def make_black_frame(size: Size) -> VideoFrame:
    frame = VideoFrame(*size, "yuv420p")
    _fill_black(frame, 0, 0, *size)
    return frame


def render_frames(
    recording: Recording, times_s: Floats, redaction: Redaction, size: Size, colorspace: int
) -> Iterator[VideoFrame]:
    """Yield the frame displayed at each of the sorted `times_s`, centered in `size`.

    A blanked frame is black, and is not decoded unless another frame depends on it. An unreadable
    frame is black too. The same object may be yielded several times.
    """
    presentation_times_s = recording.snap_to_frame_times(times_s)
    time_pairs = list(zip(times_s.tolist(), presentation_times_s.tolist(), strict=True))
    is_blanked = np.array([any(map(redaction.is_blanked, pair)) for pair in time_pairs], bool)
    decoded_frames = pyav_reader.decode_frames(
        recording, np.unique(presentation_times_s[~is_blanked])
    )
    transformer = _FrameTransformer(recording, size, colorspace)
    black_frame = make_black_frame(size)
    decoded_s, decoded_frame, rendered_key, frame = -1.0, None, None, black_frame
    for (time_s, presentation_s), is_blank in zip(time_pairs, is_blanked, strict=True):
        while not is_blank and decoded_s < presentation_s:
            decoded_s, decoded_frame = next(decoded_frames, (np.inf, None))
        if is_blank or decoded_frame is None or decoded_s != presentation_s:
            yield black_frame
            continue
        boxes = redaction.list_boxes_at(presentation_s, time_s)
        if rendered_key != (rendered_key := (decoded_s, boxes)):
            frame = transformer.transform(decoded_frame, boxes)
        yield frame


class _FrameTransformer:
    """Scales a frame, rotates it upright, centers it in the output size and masks it."""

    def __init__(self, recording: Recording, size: Size, colorspace: int) -> None:
        self._colorspace = colorspace
        is_already_fitted = size == fit_size(recording)  # fitting it again could round it down
        width, height = size if is_already_fitted else fit_size(recording, size, allow_upscale=True)
        self._upright_size = width, height
        self._stored_size = (height, width) if recording.orientation.swaps_axes else (width, height)
        self._offset = left, top = (size[0] - width) // 4 * 2, (size[1] - height) // 4 * 2
        filters = [
            *recording.orientation.filters,
            *[("pad", f"{size[0]}:{size[1]}:{left}:{top}")] * (size != self._upright_size),
            ("buffersink", None),
        ]
        self._scaler = VideoReformatter()
        self._graph = graph = Graph()
        source = graph.add_buffer(None, *self._stored_size, "yuv420p", time_base=Fraction(1))
        graph.link_nodes(source, *(graph.add(*description) for description in filters)).configure()

    def transform(self, frame: VideoFrame, boxes: Sequence[Box]) -> VideoFrame:
        field = _drop_second_field(set_colorspace(frame))
        self._graph.vpush(
            convert_for_encoder(field, self._stored_size, self._colorspace, self._scaler)
        )
        output = self._graph.vpull()
        x, y = self._offset
        for box in boxes:
            output.make_writable()  # an unscaled frame shares its buffer with the decoder
            left, top, right, bottom = box.to_pixels(*self._upright_size)
            _fill_black(output, x + left, y + top, x + right, y + bottom)
        return output


def _fill_black(frame: VideoFrame, left: int, top: int, right: int, bottom: int) -> None:
    for plane, level, scale in zip(frame.planes, _BLACK_YUV, (1, 2, 2), strict=True):
        rows = np.frombuffer(plane, np.uint8).reshape(-1, abs(plane.line_size))
        rows = rows[:: 1 if plane.line_size > 0 else -1]
        rows[top // scale : -(-bottom // scale), left // scale : -(-right // scale)] = level


def _drop_second_field(frame: VideoFrame) -> VideoFrame:
    """Return one field of `frame` if it is interlaced. Later scaling restores the full height."""
    if not frame.interlaced_frame:
        return frame
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("field"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()
