"""An H.264 MP4 as it is served: the same size and layout, with everything but media zeroed.

Only listed boxes and the samples of audio and video tracks are kept, so tags, creation times,
thumbnails, subtitle tracks and unreferenced bytes are all dropped without copying the file.
"""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from phaselib.media.mp4_boxes import Mp4Box, overlay_bytes, read_boxes
from phaselib.system.files import get_file_version

_CONTAINER_BOXES = {b"trak", b"edts", b"mdia", b"minf", b"stbl"}
_TIMESTAMPED_BOXES = {b"mvhd", b"tkhd", b"mdhd"}
_RETAINED_BOXES = {
    *(b"elst", b"vmhd", b"smhd", b"dinf", b"stsd", b"stts", b"ctts", b"cslg", b"stss", b"stps"),
    *(b"sdtp", b"sgpd", b"sbgp", b"stsc", b"stsz", b"stco", b"co64", b"hdlr"),
    *_TIMESTAMPED_BOXES,
}
_RETAINED_VIDEO_EXTENSIONS = {b"avcC", b"colr", b"pasp", b"clap", b"btrt", b"fiel", b"gama"}
_MAX_HEADER_BYTES = 2**28
_MAX_SAMPLE_COUNT = 2**24
_CHUNK_BYTES = 2**20
_SEI_UNIT_TYPE = 6
_FILLER_MESSAGE_TYPE = 3
_USER_DATA_MESSAGE_TYPES = (4, 5)
_MAX_FILLER_BYTES = 200

_Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class SanitizedMp4:
    path: Path
    file_version: tuple[int, int]
    headers: dict[int, bytes]
    """The sanitized boxes, by byte offset."""
    samples: _Integers
    """A row for each sample, in file order: its start, its end, and the size of the length prefix
    of its NAL units, which is 0 for audio."""

    @property
    def size_bytes(self) -> int:
        return self.file_version[0]

    @classmethod
    def open(cls, path: Path, keeps_audio: bool = True) -> Self | None:
        """Return None if `path` is fragmented or is not a valid MP4, and so needs transcoding."""
        file_version, headers, tracks = get_file_version(path), {}, []
        try:
            with path.open("rb") as file:
                for box in read_boxes(file, 0, file_version[0]):
                    is_retained = box.type in (b"ftyp", b"moov")
                    if box.type == b"moof" or (
                        is_retained and box.end - box.start > _MAX_HEADER_BYTES
                    ):
                        return None
                    file.seek(box.start)
                    end = box.end if is_retained else box.payload_start
                    content = bytearray(file.read(end - box.start))
                    if box.type == b"moov":
                        tracks += _sanitize_movie(content, keeps_audio)
                    elif not is_retained and box.type != b"mdat":
                        content[4:8] = b"free"
                    headers[box.start] = bytes(content)
            samples = np.concatenate(tracks)
        except ValueError, LookupError, struct.error:
            return None
        return cls(path, file_version, headers, np.asfortranarray(samples[samples[:, 0].argsort()]))

    def read_range(self, start: int, end: int) -> Iterator[bytes]:
        """Yield bytes `start` to `end`, stopping early if the file is deleted or changed.

        The file is closed between chunks, because Windows cannot delete an open file.
        """
        for offset in range(start, end, _CHUNK_BYTES):
            try:
                with self.path.open("rb") as file:
                    chunk = self._read_chunk(file, offset, min(offset + _CHUNK_BYTES, end))
                if get_file_version(self.path) != self.file_version:
                    return
            except FileNotFoundError:
                return
            yield chunk

    def _read_chunk(self, file: BinaryIO, start: int, end: int) -> bytes:
        chunk = bytearray(end - start)
        start_index, stop_index = np.searchsorted(self.samples[:, 0], [start, end]).tolist()
        for sample_start, sample_end, prefix_size in self.samples[
            max(start_index - 1, 0) : stop_index
        ].tolist():
            if start < sample_end <= self.size_bytes:
                file.seek(sample_start)
                sample = bytearray(file.read(sample_end - sample_start))
                if prefix_size:
                    _clear_user_data(sample, prefix_size)
                overlay_bytes(chunk, sample_start - start, sample)
        for offset, header in self.headers.items():
            overlay_bytes(chunk, offset - start, header)
        return bytes(chunk)


def _sanitize_movie(content: bytearray, keeps_audio: bool) -> list[_Integers]:
    """Sanitize a `moov` box in place, and return the samples of each track that it keeps."""
    original = io.BytesIO(content)
    tracks = []

    def clear_box(box: Mp4Box) -> None:
        content[box.start + 4 : box.start + 8] = b"free"
        clear_bytes(box.payload_start, box.end)

    def clear_bytes(start: int, end: int) -> None:
        content[start:end] = bytes(len(content[start:end]))

    def sanitize_children(parent: Mp4Box) -> Iterator[Mp4Box]:
        offset = parent.payload_start
        for box in read_boxes(original, offset, parent.end):
            start, offset = box.payload_start, box.end
            if box.type in _TIMESTAMPED_BOXES:
                clear_bytes(start + 4, start + (20 if content[start] else 12))
            if box.type == b"hdlr":
                clear_bytes(start + 12, box.end)  # the handler name
            if box.type == b"trak":
                sanitize_track(box)
            elif box.type in _CONTAINER_BOXES:
                yield from sanitize_children(box)
            elif box.type in _RETAINED_BOXES:
                yield box
            else:
                clear_box(box)
        clear_bytes(offset, parent.end)

    def sanitize_track(track: Mp4Box) -> None:
        boxes = {box.type: box for box in sanitize_children(track)}
        tables = {key: bytes(content[box.payload_start : box.end]) for key, box in boxes.items()}
        if b"smhd" in boxes and keeps_audio:
            tracks.append(_list_samples(tables, 0))
        elif b"vmhd" in boxes and tables[b"stsd"][12:16] in (b"avc1", b"avc3"):
            for entry in read_boxes(original, boxes[b"stsd"].payload_start + 8, boxes[b"stsd"].end):
                clear_bytes(entry.payload_start + 42, entry.payload_start + 74)  # compressor name
                for extension in read_boxes(original, entry.payload_start + 78, entry.end):
                    if extension.type not in _RETAINED_VIDEO_EXTENSIONS:
                        clear_box(extension)
            prefix_size = (tables[b"stsd"][tables[b"stsd"].index(b"avcC") + 8] & 3) + 1
            tracks.append(_list_samples(tables, prefix_size))
        else:
            clear_box(track)

    list(sanitize_children(next(read_boxes(original, 0, len(content)))))
    return tracks


def _list_samples(tables: dict[bytes, bytes], prefix_size: int) -> _Integers:
    def read_table(box_type: bytes, dtype: str, width: int = 1, offset: int = 4) -> _Integers:
        [count] = struct.unpack_from(">I", tables[box_type], offset)
        return np.frombuffer(tables[box_type], dtype, count * width, offset + 4).astype(np.int64)

    common_size, sample_count = struct.unpack_from(">II", tables[b"stsz"], 4)
    offsets = read_table(b"co64", ">u8") if b"co64" in tables else read_table(b"stco", ">u4")
    first_chunks, run_counts, _ = read_table(b"stsc", ">u4", 3).reshape(-1, 3).T
    counts = run_counts[np.searchsorted(first_chunks, np.arange(len(offsets)) + 1, "right") - 1]
    if not counts.sum() == sample_count <= _MAX_SAMPLE_COUNT:
        raise ValueError(
            f"sample_count must equal the {counts.sum()} samples in the chunks and be at most "
            f"{_MAX_SAMPLE_COUNT}, got {sample_count}."
        )
    sizes = np.full(sample_count, common_size) if common_size else read_table(b"stsz", ">u4", 1, 8)
    preceding_bytes = np.concatenate([[0], sizes.cumsum()])
    starts = (offsets - preceding_bytes[counts.cumsum() - counts]).repeat(counts) + preceding_bytes[
        :-1
    ]
    return np.column_stack([starts, starts + sizes, np.full(sample_count, prefix_size)])


def _clear_user_data(sample: bytearray, prefix_size: int) -> None:
    """Replace each SEI unit that holds user data by filler messages of the same size."""
    end = 0
    while (start := end + prefix_size) < len(sample):
        end = min(start + int.from_bytes(sample[end:start]), len(sample))
        is_sei = end - start > 3 and sample[start] & 0x1F == _SEI_UNIT_TYPE
        if is_sei and _has_user_data(bytes(sample[start + 1 : end])):
            sample[start + 1 : end] = _build_filler(end - start - 2) + b"\x80"


def _has_user_data(unit: bytes) -> bool:
    messages = unit.replace(b"\0\0\3", b"\0\0")
    while len(messages) > 1:
        # 0xFF extends the type or the size, which a timing message is too short to need.
        if messages[0] in _USER_DATA_MESSAGE_TYPES or 0xFF in messages[:2]:
            return True
        messages = messages[2 + messages[1] :]
    return False


def _build_filler(size: int) -> bytes:
    count = -(-size // _MAX_FILLER_BYTES)
    sizes = ((size + index) // count - 2 for index in range(count))
    return b"".join(bytes([_FILLER_MESSAGE_TYPE, n]) + b"\xff" * n for n in sizes)
