"""The box structure of MP4 and QuickTime files, which FFmpeg does not expose."""

import io
import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_FRAGMENT_SIGNATURE = b"\0\0\0\x10mfhd"  # the first child of every `moof` box


@dataclass(frozen=True)
class Mp4Box:
    type: bytes
    start: int
    payload_start: int
    end: int


def read_boxes(file: BinaryIO, start: int, end: int) -> Iterator[Mp4Box]:
    """Yield the boxes from byte `start` to byte `end`, stopping at the first invalid header."""
    while start + 8 <= end:
        file.seek(start)
        size, box_type, large_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        header_size = 16 if size == 1 else 8
        size = {0: end - start, 1: large_size}.get(size, size)
        if not header_size <= size <= end - start or min(box_type) < 0x20:
            return
        yield Mp4Box(box_type, start, start + header_size, start + size)
        start += size


def is_fragmented(path: Path) -> bool:
    with path.open("rb") as file:
        return any(box.type == b"moof" for box in read_boxes(file, 0, path.stat().st_size))


def find_damaged_ranges(path: Path) -> list[range]:
    """Return the byte ranges between a fragmented MP4's invalid boxes and its next fragments."""
    damaged_ranges: list[range] = []
    with path.open("rb") as file:
        size, offset, has_fragments = path.stat().st_size, 0, False
        while True:
            for box in read_boxes(file, offset, size):
                offset, has_fragments = box.end, has_fragments or box.type == b"moof"
            if not has_fragments or offset + 8 > size:
                return damaged_ranges
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                fragment_offset = content.find(_FRAGMENT_SIGNATURE, offset + 16) - 8
            if not 0 < fragment_offset - offset < 2**32:
                return damaged_ranges
            damaged_ranges.append(range(offset, offset := fragment_offset))


class RepairedMp4(io.FileIO):
    """A file whose `damaged_ranges` read as `free` boxes. FFmpeg would stop at the first."""

    def __init__(self, path: Path, damaged_ranges: list[range]) -> None:
        super().__init__(path)
        self._headers = {r.start: struct.pack(">I4s", len(r), b"free") for r in damaged_ranges}

    def read(self, size: int | None = -1, /) -> bytes:
        start, content = self.tell(), bytearray(super().read(size))
        for offset, header in self._headers.items():
            overlay_bytes(content, offset - start, header)
        return bytes(content)


def overlay_bytes(target: bytearray, offset: int, content: bytes | bytearray) -> None:
    """Copy `content` into `target` at `offset`, dropping what falls outside `target`.

    >>> overlay_bytes(target := bytearray(b"...."), -1, b"abc"); target
    bytearray(b'bc..')
    """
    start, end = max(offset, 0), min(offset + len(content), len(target))
    if start < end:
        target[start:end] = content[start - offset : end - offset]
