"""Reading a plain MP4 with decord, in a child process since damage can hang or crash decord."""

import json
import sys
from collections.abc import Iterator
from itertools import batched
from threading import Timer

import numpy as np
from numpy.typing import NDArray

from phaselib.media.orientation import Orientation
from phaselib.media.recording import Recording
from phaselib.system import subprocesses
from phaselib.timeline import Floats

_BATCH_SIZE = 32
_READ_TIMEOUT_S = 120
# decord keeps every frame from one key frame to the next, at full size and about 4 bytes a pixel.
_MAX_BUFFERED_PIXELS = 100_000_000


def supports_recording(recording: Recording) -> bool:
    """Return whether decord reads `recording` correctly and in bounded memory."""
    buffered_frame_count = np.diff(
        recording.index.keyframe_indices, append=len(recording.index.times_s)
    ).max()
    fits_in_memory = (
        buffered_frame_count * recording.width * recording.height <= _MAX_BUFFERED_PIXELS
    )
    is_untransformed = recording.orientation == Orientation() and recording.has_default_colors
    return recording.is_plain_mp4 and is_untransformed and bool(fits_in_memory)


def decode_frames(
    recording: Recording, times_s: Floats, size: tuple[int, int]
) -> Iterator[NDArray[np.uint8]]:
    """Yield the frames with the sorted presentation times `times_s`, scaled to `size`.

    Stop early if decord fails or times out.
    """
    index = recording.index
    frame_indices = np.searchsorted(index.presentation_times_s, times_s).tolist()
    width, height = size
    with subprocesses.start_module(__name__, recording.path.absolute(), width, height) as reader:
        assert reader.stdin and reader.stdout
        try:
            reader.stdin.write(json.dumps(frame_indices).encode())
            reader.stdin.close()
            for _ in frame_indices:
                watchdog = Timer(_READ_TIMEOUT_S, reader.kill)
                watchdog.start()
                try:
                    frame_bytes = reader.stdout.read(width * height * 3)
                finally:
                    watchdog.cancel()
                if len(frame_bytes) < width * height * 3:
                    return
                yield np.frombuffer(frame_bytes, np.uint8).reshape(height, width, 3)
        finally:
            reader.kill()


def _serve_frames(path: str, width: int, height: int) -> None:
    frame_indices = json.load(sys.stdin)
    import decord

    decord.logging.set_level(decord.logging.QUIET)
    try:
        video = decord.VideoReader(path, width=width, height=height)
        for batch in batched(frame_indices, _BATCH_SIZE, strict=False):
            frames = video.get_batch(list(batch)).asnumpy()
            # Without a seek, decord decodes ahead without bound while the pipe is blocked.
            video.seek(0)
            sys.stdout.buffer.write(frames.tobytes())
            sys.stdout.buffer.flush()
    except decord.DECORDError, RuntimeError:
        sys.exit(1)


if __name__ == "__main__":
    _serve_frames(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
