"""The cost of one stream, and the frames that it must omit to keep up with playback."""

from dataclasses import dataclass

from phaselib.media.segments import SEGMENT_DURATION_S

_MAX_DECIMATION = 8
_LOAD_SMOOTHING = 0.3
_WINDOW_SEGMENT_COUNT = 3
# In seconds of encoding for each second of playback. Halving the decimation can double it.
_MAX_TIME_RATIO, _MIN_TIME_RATIO = 0.95, 0.35


@dataclass
class StreamPacer:
    load: float = 0.5
    """The cores that the stream needs to play without stalling."""
    min_decimation: int = 1
    """The factor by which its frame rate is reduced."""
    _time_ratios: tuple[float, ...] = ()

    def record(self, cpu_time_s: float, wall_time_s: float, rate: float) -> None:
        """Account for one segment that was encoded for playback at `rate`, or 0 if paused.

        >>> pacer = StreamPacer()
        >>> for wall_time_s in (3, 3, 3, 1.5, 1.5, 1.5, 0.8, 0.8, 0.8, 0.2, 0.2, 0.2):
        ...     pacer.record(1, wall_time_s, rate=1)
        ...     print(pacer.min_decimation, end="")
        112224444442
        """
        load = cpu_time_s / SEGMENT_DURATION_S * max(rate, 1)
        self.load += _LOAD_SMOOTHING * (load - self.load)
        if not rate:
            return
        self._time_ratios += (wall_time_s / SEGMENT_DURATION_S * rate,)
        if len(self._time_ratios) == _WINDOW_SEGMENT_COUNT:
            if min(self._time_ratios) > _MAX_TIME_RATIO:
                self.min_decimation = min(2 * self.min_decimation, _MAX_DECIMATION)
            elif max(self._time_ratios) < _MIN_TIME_RATIO:
                self.min_decimation = max(self.min_decimation // 2, 1)
            self._time_ratios = ()
