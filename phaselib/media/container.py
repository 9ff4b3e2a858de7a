"""Opening and demuxing untrusted video files, with user messages for those that cannot be read."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from phaselib.errors import PhaselibError
from phaselib.limits import MAX_PIXELS, check_duration, check_size
from phaselib.media.mp4_boxes import RepairedMp4, find_damaged_ranges

if TYPE_CHECKING:
    Packet = av.Packet[Any]
else:  # it is generic only in PyAV's stubs
    Packet = av.Packet

# Playlist formats are excluded, since they can refer to other files.
DEMUXER_OPTIONS = {
    "format_whitelist": "mov,matroska,mpegts,mpeg,avi,asf,flv,mxf,dv,ogg",
    "protocol_whitelist": "file",
    "fflags": "+genpts",
    "merge_pmt_versions": "1",  # continue an MPEG-TS track when its packet id changes
}
warnings.filterwarnings("ignore", r".*options: \{'merge_pmt_versions'")  # unused by other formats
# Broadcast streams restart their clock where recordings are concatenated. Players close the gap.
CLOCK_JUMP_CONTAINERS = {"mpegts", "mpeg"}
_MAX_PACKETS_TO_FIRST_FRAME = 3000
_MAX_CONSECUTIVE_ERRORS = 100


@contextmanager
def open_video(path: Path, name: str | None = None) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Yield the container of `path` and its largest video stream.

    Error messages refer to the file as `name`, or by its file name if that is None.
    """
    name = name or path.name
    if not path.is_file():
        raise PhaselibError(f"{path} is {'a folder' if path.is_dir() else 'missing'}.")
    check_size(name, path.stat().st_size)
    with path.open("rb") as file:
        header_bytes = file.read(12)
    if not header_bytes:
        raise PhaselibError(f"{name} is empty. Copy it again from the recorder.")
    with ExitStack() as stack:
        try:
            container = stack.enter_context(open_container(path, DEMUXER_OPTIONS))
        except av.FFmpegError as error:
            if header_bytes[4:8] == b"ftyp":
                raise PhaselibError(
                    f"{name} has no index, which happens when a recorder is switched off while it "
                    "records. Export it again from the recorder."
                ) from error
            raise PhaselibError(
                f"{name} is not a video recording. Choose an MP4, MOV, MKV, WebM, AVI, MPG or MTS "
                "file."
            ) from error
        stream = _select_video_stream(container, name)
        if container.format.name not in CLOCK_JUMP_CONTAINERS:
            check_duration(name, read_header_duration_s(container, stream))
        yield container, stream


@contextmanager
def open_container(path: Path, options: dict[str, str]) -> Iterator[InputContainer]:
    """Open `path` so that demuxing continues past the damaged fragments of an MP4."""
    damaged_ranges = find_damaged_ranges(path)
    location = f"file:{path.absolute()}"
    with (
        RepairedMp4(path, damaged_ranges) if damaged_ranges else nullcontext(location) as source,
        av.open(source, "r", container_options=options) as container,
    ):
        yield container


def demux_packets(container: InputContainer, *streams: av.stream.Stream) -> Iterator[Packet]:
    """Yield the non-empty packets of `streams`, skipping damaged data. I/O errors propagate."""
    error_count = 0
    while error_count < _MAX_CONSECUTIVE_ERRORS:
        try:
            for packet in container.demux(*streams):
                if packet.size:
                    error_count = 0
                    yield packet
            return
        except av.BlockingIOError:  # MPEG-TS suspends its search for a packet every 64 KB
            continue
        except av.InvalidDataError, av.EOFError:
            error_count += 1


def select_audio_stream(container: InputContainer) -> AudioStream | None:
    """Return the default audio stream, or else the first. Return None if none is decodable."""
    readable_streams = [
        stream for stream in container.streams.audio if stream.codec_context is not None
    ]
    return min(
        readable_streams, key=lambda s: not s.disposition & Disposition.default, default=None
    )


def decode_packet(stream: VideoStream, packet: Packet | None) -> list[VideoFrame]:
    """Decode `packet`, or drain the decoder if it is None. A damaged packet gives no frames."""
    try:
        return stream.codec_context.decode(packet)
    except av.FFmpegError:
        return []


def decode_first_frame(path: Path, name: str | None = None) -> VideoFrame:
    """Return the first decodable frame of `path`, which verifies that the file is a video."""
    with open_video(path, name) as (container, stream):
        for packet_index, packet in enumerate(demux_packets(container, stream)):
            if frames := decode_packet(stream, packet):
                return frames[0]
            if packet_index == _MAX_PACKETS_TO_FIRST_FRAME:
                break
        if frames := decode_packet(stream, None):
            return frames[0]
    raise PhaselibError(
        f"{name or path.name} holds no picture that can be read. Export it again from the recorder."
    )


def read_header_duration_s(container: InputContainer, stream: VideoStream) -> float:
    """Return the duration of `stream` according to the header, or 0 if the header has none."""
    if container.format.name == "avi":
        return float(stream.frames * (stream.time_base or 0))
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if tag := stream.metadata.get("DURATION"):  # Matroska stores the track's end time as a tag
        end_s = sum(float(part) * 60**power for power, part in enumerate(tag.split(":")[::-1]))
        return end_s - float((stream.start_time or 0) * (stream.time_base or 0))
    return 0


def _select_video_stream(container: InputContainer, name: str) -> VideoStream:
    videos = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not videos:
        raise PhaselibError(f"{name} has no video track.")
    readable_streams = [stream for stream in videos if stream.codec_context is not None]
    if not readable_streams:
        raise PhaselibError(f"{name} uses an unknown video codec. Export it as H.264.")
    stream = max(
        readable_streams, key=lambda video: video.codec_context.width * video.codec_context.height
    )
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > MAX_PIXELS:
        raise PhaselibError(f"{name} is {width}x{height}. The limit is 8K.")
    return stream
