"""Combining separately downloaded video and audio into one file, without re-encoding."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Stream

from phaselib.errors import PhaselibError
from phaselib.media.container import DEMUXER_OPTIONS, Packet, demux_packets, open_container

_OPTIONS = DEMUXER_OPTIONS | {"format_whitelist": DEMUXER_OPTIONS["format_whitelist"] + ",aac,mp3"}


def mux_tracks(paths: Sequence[Path], target: Path, name: str) -> None:
    """Write the audio and video of `paths` to `target`. Errors refer to the result as `name`."""

    def read_packets(source: InputContainer, tracks: dict[int, Stream]) -> Iterator[Packet]:
        for packet in demux_packets(source, *(source.streams[index] for index in tracks)):
            assert packet.stream
            packet.stream = tracks[packet.stream.index]
            yield packet

    try:
        with ExitStack() as stack:
            sources = [stack.enter_context(open_container(path, _OPTIONS)) for path in paths]
            # `bitexact` omits random ids, so the same URL gives the same fingerprint.
            options = {"fflags": "+bitexact"}
            output = stack.enter_context(
                av.open(f"file:{target}", "w", "matroska", container_options=options)
            )
            readers = []
            for source in sources:
                streams: list[Stream] = [*source.streams.video, *source.streams.audio]
                tracks = {s.index: output.add_stream_from_template(s, opaque=True) for s in streams}
                readers.append(read_packets(source, tracks))
            for packet in heapq.merge(*readers, key=lambda p: (p.dts or 0) * p.time_base):
                output.mux(packet)
    except ValueError as error:
        raise PhaselibError(f"The video and the sound of {name} could not be combined.") from error
