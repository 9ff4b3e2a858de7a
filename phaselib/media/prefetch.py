"""Decoding frames in background threads, so that decoding overlaps with their processing."""

import heapq
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np

from phaselib.media import pyav_reader
from phaselib.media.frames import Frame, read_frames
from phaselib.media.recording import Recording
from phaselib.timeline import Floats

_MAX_PREFETCHED_FRAMES = 224
_MAX_WORKER_COUNT = 8


@contextmanager
def prefetch_frames(
    recording: Recording, times_s: Floats, longest_side: int, dense: bool = False
) -> Iterator[Iterator[Frame]]:
    """Start `read_frames` in background threads, and yield an iterator over its frames.

    One decoder cannot use several cores for a single key frame, so the key frames are distributed
    round-robin over several decoders.
    """
    times_s, core_count = recording.snap_to_frame_times(times_s), os.process_cpu_count() or 1
    key_ranks = np.searchsorted(recording.key_times_s, times_s, side="right")
    distinct_key_ranks, group_indices = np.unique(key_ranks, return_inverse=True)
    is_parallel = pyav_reader.can_seek(recording) and not dense
    worker_count = (
        max(min(core_count, _MAX_WORKER_COUNT, len(distinct_key_ranks)), 1) if is_parallel else 1
    )
    worker_indices = group_indices % worker_count
    frame_iterators = (
        read_frames(
            recording,
            times_s[worker_indices == worker_index],
            longest_side,
            dense=dense,
            thread_count=core_count // worker_count,
        )
        for worker_index in range(worker_count)
    )
    with ExitStack() as stack:
        prefetchers = [
            stack.enter_context(read_ahead(frame_iterator, _MAX_PREFETCHED_FRAMES // worker_count))
            for frame_iterator in frame_iterators
        ]
        yield heapq.merge(*prefetchers, key=lambda frame: frame.time_s)


@contextmanager
def read_ahead(frames: Iterator[Frame], max_frame_count: int) -> Iterator[Iterator[Frame]]:
    """Start consuming `frames` in a thread, at most `max_frame_count` ahead of the caller."""

    def iter_in_order() -> Iterator[Frame]:
        while frame := futures.popleft().result():
            futures.append(executor.submit(next, frames, None))
            yield frame

    executor = ThreadPoolExecutor(1, "decoder")
    futures = deque(executor.submit(next, frames, None) for _ in range(max_frame_count))
    try:
        yield iter_in_order()
    finally:
        executor.shutdown(cancel_futures=True)
