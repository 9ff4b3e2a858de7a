"""The pool of transcoder processes, with a cache of their results and admission control."""

import os
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import fmean
from threading import Lock, Timer

from phaselib.errors import PhaselibError
from phaselib.playback.pacing import StreamPacer
from phaselib.playback.source import PlaybackSource
from phaselib.playback.transcoder import EncodedSegment, encode_segment, render_filmstrip
from phaselib.system.subprocesses import ReusableProcess
from phaselib.timeline import Span

MAX_CACHE_BYTES = 256 * 2**20
_CRASH_MESSAGE = "This part of the recording could not be read."
# Long enough to probe a large file on a network drive.
_CALL_TIMEOUT_S = 600
_IDLE_TIMEOUT_S = 60
# A stream that is playing requests a segment every second.
_STREAM_TIMEOUT_S = 4
# Side by side needs two streams, so that many are always admitted.
_MIN_STREAM_COUNT = 2
_MAX_STREAMS_PER_CORE = 4
_MAX_LOAD_PER_CORE = 0.8
_FILMSTRIP_STREAM_ID = ("filmstrip",)


class PoolFullError(PhaselibError):
    """Another stream would make those that are playing stall."""


@dataclass(eq=False)
class _Worker:
    stream_id: Hashable
    process: ReusableProcess | None = None
    lock: Lock = field(default_factory=Lock)
    pending_count: int = 0
    last_used_at: float = 0
    pacer: StreamPacer = field(default_factory=StreamPacer)
    idle_timer: Timer | None = None

    @property
    def is_active(self) -> bool:
        return self.pending_count > 0 or time.monotonic() - self.last_used_at < _STREAM_TIMEOUT_S

    def call[T](self, function: Callable[..., T], *arguments: object) -> T:
        with self.lock:
            if self.idle_timer:
                self.idle_timer.cancel()
            if not (self.process and self.process.is_alive):
                self.process = ReusableProcess()
            try:
                return self.process.call(
                    function, *arguments, crash_message=_CRASH_MESSAGE, timeout_s=_CALL_TIMEOUT_S
                )
            finally:
                # Exiting closes the recording, which Windows cannot delete while it is open.
                self.idle_timer = Timer(_IDLE_TIMEOUT_S, self.close)
                self.idle_timer.daemon = True
                self.idle_timer.start()

    def close(self) -> None:
        with self.lock:
            if self.process:
                self.process.close()
            self.process = None


class TranscoderPool:
    """Gives each stream, which is one video element, its own process. Any thread may call it.

    Results are cached in memory only, so no copy of a recording is left on the disk.
    """

    def __init__(self, core_count: int = 0, max_cache_bytes: int = MAX_CACHE_BYTES) -> None:
        self._core_count = core_count or os.process_cpu_count() or 1
        self._max_cache_bytes = max_cache_bytes
        self._lock = Lock()
        self._workers: list[_Worker] = []
        self._cache: OrderedDict[Hashable, EncodedSegment | bytes] = OrderedDict()
        self.cached_bytes = 0

    def get_segment(
        self, source: PlaybackSource, index: int, rate: float, stream_id: Hashable
    ) -> EncodedSegment:
        """Return segment `index` for playback at `rate`, or the last one if there are fewer.

        A `rate` of 0 means paused, and gives every frame. During playback, frames are omitted if
        the transcoder would otherwise fall behind.

        Raises:
            PoolFullError: The segment is not cached, and the other streams use all cores.
        """
        decimation = next(factor for factor in (8, 4, 2, 1) if factor <= max(rate, 1))
        if isinstance(cached := self._get((source.version, index, decimation)), EncodedSegment):
            return cached
        with self._reserve_worker(stream_id) as worker:
            decimation = max(decimation, worker.pacer.min_decimation if rate else 1)
            started_at = time.monotonic()
            segment = worker.call(encode_segment, source, index, decimation)
            if segment.cpu_time_s is not None:
                worker.pacer.record(segment.cpu_time_s, time.monotonic() - started_at, rate)
        self._put((source.version, index, decimation), segment)
        return segment

    def get_filmstrip(self, source: PlaybackSource, span: Span, count: int) -> bytes:
        if isinstance(cached := self._get(key := (source.version, span, count)), bytes):
            return cached
        with self._reserve_worker(_FILMSTRIP_STREAM_ID) as worker:
            jpeg = worker.call(render_filmstrip, source, span, count)
        self._put(key, jpeg)
        return jpeg

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    @contextmanager
    def _reserve_worker(self, stream_id: Hashable) -> Iterator[_Worker]:
        with self._lock:
            worker = next((w for w in self._workers if w.stream_id == stream_id), None)
            if not (worker and worker.is_active) and stream_id != _FILMSTRIP_STREAM_ID:
                self._check_capacity()
            if not worker:
                if not (worker := next((w for w in self._workers if not w.is_active), None)):
                    self._workers.append(worker := _Worker(stream_id))
                worker.stream_id, worker.pacer = stream_id, StreamPacer()
            worker.pending_count += 1
        try:
            yield worker
        finally:
            with self._lock:
                worker.pending_count -= 1
                worker.last_used_at = time.monotonic()

    def _check_capacity(self) -> None:
        loads = [
            worker.pacer.load
            for worker in self._workers
            if worker.is_active and worker.stream_id != _FILMSTRIP_STREAM_ID
        ]
        if len(loads) >= _MIN_STREAM_COUNT and (
            len(loads) >= _MAX_STREAMS_PER_CORE * self._core_count
            or sum(loads) + fmean(loads) > _MAX_LOAD_PER_CORE * self._core_count
        ):
            raise PoolFullError(
                f"The server is converting video for {len(loads)} other viewers. "
                "This video starts as soon as one of them pauses."
            )

    def _get(self, key: Hashable) -> EncodedSegment | bytes | None:
        with self._lock:
            if key in self._cache:
                self._cache.move_to_end(key)
            return self._cache.get(key)

    def _put(self, key: Hashable, value: EncodedSegment | bytes) -> None:
        with self._lock:
            if key not in self._cache:
                self._cache[key] = value
                self.cached_bytes += _count_bytes(value)
            while self.cached_bytes > self._max_cache_bytes:
                self.cached_bytes -= _count_bytes(self._cache.popitem(last=False)[1])


def _count_bytes(value: EncodedSegment | bytes) -> int:
    return len(value if isinstance(value, bytes) else value.content)
