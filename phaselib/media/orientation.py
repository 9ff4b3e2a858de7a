"""The rotation and mirroring that a player applies to a recording's frames."""

import struct
from dataclasses import dataclass
from math import atan2, degrees
from typing import Self

import numpy as np
from av.video.frame import VideoFrame
from av.video.stream import VideoStream
from numpy.typing import NDArray

_Filter = tuple[str, str | None]
_ROTATION_FILTERS: dict[int, list[_Filter]] = {
    0: [],
    90: [("transpose", "cclock")],
    180: [("hflip", None), ("vflip", None)],
    270: [("transpose", "clock")],
}


@dataclass(frozen=True)
class Orientation:
    rotation: int = 0
    """Degrees counter-clockwise."""
    mirrored: bool = False
    """Left and right are swapped after the rotation."""

    @classmethod
    def from_frame(cls, frame: VideoFrame) -> Self:
        """Read the display matrix. `frame.rotation` reports a horizontal flip as 180 degrees."""
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return cls()
        a, b, _, c, d, *_ = struct.unpack("9i", bytes(matrix))
        mirrored = a * d < b * c
        return cls(round(-degrees(atan2(b, -a if mirrored else a)) / 90) * 90 % 360, mirrored)

    @property
    def swaps_axes(self) -> bool:
        return bool(self.rotation % 180)

    @property
    def filters(self) -> list[_Filter]:
        """The names and arguments of the FFmpeg filters that are equivalent to `apply`."""
        return [*_ROTATION_FILTERS[self.rotation], *[("hflip", None)] * self.mirrored]

    def apply(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return np.rot90(pixels, self.rotation // 90)[:, :: -1 if self.mirrored else 1].copy()

    def write_to(self, stream: VideoStream) -> None:
        stream.set_display_rotation(self.rotation, hflip=self.mirrored)
