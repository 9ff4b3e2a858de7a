"""Audio aligned to a recording's time base, with silence where it starts late or has a gap."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self, cast

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.filter import Graph
from av.stream import Discard
from numpy.typing import NDArray

from phaselib.errors import PhaselibError
from phaselib.media.container import (
    DEMUXER_OPTIONS,
    Packet,
    demux_packets,
    open_container,
    open_video,
    select_audio_stream,
)
from phaselib.media.recording import Recording

SAMPLE_RATE = 16_000

Samples = NDArray[np.float32]

_TIME_BASE = Fraction(1, 90_000)
# Audio further than this from the adjacent video packet is on the other side of a clock jump.
_MAX_AUDIO_VIDEO_OFFSET_S = 10
_AUDIO_FORMATS = ",wav,w64,mp3,aac,flac,aiff,caf"
_PACKETS_PER_PULL = 500


class Resampler:
    """Converts audio packets to resampled frames that are contiguous from second 0."""

    def __init__(
        self, sample_rate: int, layout: str, duration_s: float, frame_size: int = 0
    ) -> None:
        self._sample_rate, self._layout, self._frame_size = sample_rate, layout, frame_size
        self._duration_s = duration_s
        self._graph: Graph | None = None
        self._input_format: tuple[str, str, int] | None = None
        self._converters: dict[tuple[str, str, int], av.AudioResampler] = {}
        self.damaged_count = self.packet_count = 0

    def add(self, packet: Packet, shift_s: float, video_time_s: float | None = None) -> None:
        """Decode `packet` and queue its audio. A damaged packet is counted and skipped.

        Args:
            shift_s: The offset from the file's timestamps to the recording's time.
            video_time_s: The time of the adjacent video packet, if the file's clock may jump.
        """
        self.packet_count += 1
        try:
            for chunk in cast(list[av.AudioFrame], packet.decode()):
                time_s = (chunk.time or 0) + shift_s
                is_across_jump = (
                    video_time_s and abs(time_s - video_time_s) > _MAX_AUDIO_VIDEO_OFFSET_S
                )
                if chunk.pts is not None and -1 < time_s <= self._duration_s and not is_across_jump:
                    chunk.pts, chunk.time_base = round(time_s * _TIME_BASE.denominator), _TIME_BASE
                    self._push(chunk)
        except av.FFmpegError:
            self.damaged_count += 1

    def pull_frames(self, flush: bool = False) -> Iterator[av.AudioFrame]:
        """Yield the frames that are ready. With `flush`, end the input and yield all the rest."""
        if self._graph and flush:
            self._graph.push(None)
        with suppress(av.BlockingIOError, av.EOFError):
            while self._graph:
                yield cast(av.AudioFrame, self._graph.pull())

    def _push(self, chunk: av.AudioFrame) -> None:
        """Push `chunk` into the filter graph, converted to the one input format that it accepts."""
        chunk_format = (chunk.format.name, chunk.layout.name, chunk.sample_rate)
        self._graph = self._graph or self._build_graph(chunk)
        self._input_format = self._input_format or chunk_format
        if chunk_format == self._input_format:
            self._graph.push(chunk)
            return
        if chunk_format not in self._converters:
            self._converters[chunk_format] = av.AudioResampler(*self._input_format)
        for converted_chunk in self._converters[chunk_format].resample(chunk):
            converted_chunk.pts = round((converted_chunk.time or 0) * _TIME_BASE.denominator)
            converted_chunk.time_base = _TIME_BASE
            self._graph.push(converted_chunk)

    def _build_graph(self, chunk: av.AudioFrame) -> Graph:
        graph = Graph()
        graph.threads = 1
        graph.link_nodes(
            graph.add_abuffer(
                None, chunk.sample_rate, chunk.format, chunk.layout, time_base=_TIME_BASE
            ),
            graph.add("aresample", f"{self._sample_rate}:async=1:first_pts=0"),
            graph.add("aformat", f"sample_fmts=fltp:channel_layouts={self._layout}"),
            graph.add("abuffersink"),
        ).configure()
        if self._frame_size:
            graph.set_audio_frame_size(self._frame_size)
        return graph


@dataclass(frozen=True)
class AudioSource:
    """The default audio track of one or more files, with its offsets to a recording's time."""

    name: str
    duration_s: float
    files: list[tuple[str, list[tuple[int, float]]]]
    """Each path, with pairs of a video packet index and the offset in seconds from there on."""

    @classmethod
    def from_recording(cls, recording: Recording) -> Self:
        files = []
        for start_s, part in (part for part in recording.parts if part[1].has_audio):
            index = part.index
            with open_video(part.path) as (_, video):
                shifts_s = start_s + index.times_s - index.pts * float(video.time_base or 0)
            jump_indices = np.flatnonzero((abs(np.diff(shifts_s)) > 1) & part.clock_may_jump) + 1
            later_shifts = [
                (int(packet_index), float(shifts_s[packet_index])) for packet_index in jump_indices
            ]
            files.append(
                (str(part.path), [(0, float(shifts_s[index.presentation_order[0]])), *later_shifts])
            )
        return cls(recording.name, recording.duration_s, files)

    @classmethod
    def from_microphone(cls, path: Path, name: str, offset_s: float, duration_s: float) -> Self:
        """Return the source for `path`, which starts `offset_s` after the first video frame."""
        with open_audio(path, name) as (_, track):
            start_s = float((track.start_time or 0) * (track.time_base or 0))
        return cls(name, duration_s, [(str(path), [(0, offset_s - start_s)])])

    def iter_blocks(
        self, block_duration_s: int, warnings: list[str] | None = None
    ) -> Iterator[Samples]:
        """Yield mono blocks at `SAMPLE_RATE`, from second 0. Only the last block is shorter.

        If more than 1% of the packets are damaged, and more than two, append to `warnings`.
        """
        resampler = Resampler(SAMPLE_RATE, "mono", self.duration_s, block_duration_s * SAMPLE_RATE)
        for path, shifts_s in self.files:
            for timed_packet in self._iter_packets(Path(path), dict(shifts_s)):
                resampler.add(*timed_packet)
                if resampler.packet_count % _PACKETS_PER_PULL == 0:
                    yield from map(_to_samples, resampler.pull_frames())
        yield from map(_to_samples, resampler.pull_frames(flush=True))
        if resampler.damaged_count > max(0.01 * resampler.packet_count, 2) and warnings is not None:
            damaged_fraction = resampler.damaged_count / resampler.packet_count
            warnings.append(
                f"The sound of {self.name} is damaged: {damaged_fraction:.0%} could not be read."
            )

    def _iter_packets(
        self, path: Path, shifts_s: dict[int, float]
    ) -> Iterator[tuple[Packet, float, float | None]]:
        with open_audio(path, self.name) as (container, track):
            videos = container.streams.video[:1] if len(shifts_s) > 1 else ()
            for stream in container.streams:  # so that unused streams are not read from the disk
                stream.discard = Discard.default if stream in (track, *videos) else Discard.all
            packet_index, shift_s, video_time_s = 0, shifts_s[0], None
            for packet in demux_packets(container, track, *videos):
                if packet.stream is track:
                    yield packet, shift_s, video_time_s
                else:
                    shift_s = shifts_s.get(packet_index, shift_s)
                    packet_index += 1
                    video_time_s = packet.pts and float(packet.pts * packet.time_base) + shift_s


@contextmanager
def open_audio(path: Path, name: str) -> Iterator[tuple[InputContainer, AudioStream]]:
    if not path.is_file():
        raise PhaselibError(f"{path} is missing.")
    options = DEMUXER_OPTIONS | {
        "format_whitelist": DEMUXER_OPTIONS["format_whitelist"] + _AUDIO_FORMATS
    }
    with ExitStack() as stack:
        try:
            container = stack.enter_context(open_container(path, options))
        except av.FFmpegError as error:
            message = f"{name} is not a sound file. Choose WAV, MP3, M4A or FLAC."
            raise PhaselibError(message) from error
        if not container.streams.audio:
            raise PhaselibError(f"{name} has no sound.")
        if not (track := select_audio_stream(container)):
            raise PhaselibError(f"The sound of {name} is in an unknown format.")
        yield container, track


def _to_samples(frame: av.AudioFrame) -> Samples:
    samples: Samples = np.asarray(frame.to_ndarray()[0], np.float32)
    return np.nan_to_num(samples)
