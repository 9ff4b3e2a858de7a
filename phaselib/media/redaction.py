"""The regions and spans of a recording that are hidden in meetings, exports and shared cases."""

from dataclasses import dataclass
from math import ceil

from phaselib.media.image import Pixels
from phaselib.serialization import stored_keys
from phaselib.timeline import Span

# Scaling and compression spread text into the neighboring pixels.
_MARGIN_PIXELS = 2


@stored_keys("left top right bottom")
@dataclass(frozen=True)
class Box:
    """A rectangle, in fractions of the upright frame's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    def __post_init__(self) -> None:
        if not (0 <= self.left < self.right <= 1 and 0 <= self.top < self.bottom <= 1):
            raise ValueError(
                f"A box needs 0 <= left < right <= 1 and 0 <= top < bottom <= 1, got {self}."
            )

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def describe_position(self) -> str:
        """Return the ninth of the frame that holds the box's center, such as "top left"."""
        row = ("top", "middle", "bottom")[min(int(1.5 * (self.top + self.bottom)), 2)]
        return f"{row} {('left', 'centre', 'right')[min(int(1.5 * (self.left + self.right)), 2)]}"

    def to_pixels(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Return left, top, right and bottom in pixels, rounded outwards and with a margin.

        >>> Box(0, 0.5, 0.25, 1).to_pixels(100, 50)
        (0, 23, 27, 50)
        """
        return (
            max(int(self.left * width) - _MARGIN_PIXELS, 0),
            max(int(self.top * height) - _MARGIN_PIXELS, 0),
            min(ceil(self.right * width) + _MARGIN_PIXELS, width),
            min(ceil(self.bottom * height) + _MARGIN_PIXELS, height),
        )


@stored_keys("box")
@dataclass(frozen=True)
class TextRegion(Span):
    """A rectangle that holds burnt-in text from `start_s` to `end_s`."""

    box: Box

    def covers(self, other: TextRegion, margin: float = 0, margin_s: float = 0) -> bool:
        """Return whether `other` lies inside this region, once that is widened by the margins."""
        box, inner = self.box, other.box
        overhang = max(
            box.left - inner.left,
            box.top - inner.top,
            inner.right - box.right,
            inner.bottom - box.bottom,
        )
        overhang_s = max(self.start_s - other.start_s, other.end_s - self.end_s)
        return overhang <= margin and overhang_s <= margin_s


@dataclass(frozen=True)
class PrivacyScan:
    """What was found in `span` of a recording that must not be shown."""

    span: Span
    text_regions: tuple[TextRegion, ...]
    out_of_view: tuple[Span, ...]
    is_scene_known: bool
    """If false, no model knows this kind of video, and `out_of_view` has only its outliers."""


@stored_keys("boxes blanks text_regions")
@dataclass(frozen=True)
class Redaction:
    boxes: tuple[Box, ...] = ()
    """The rectangles that are masked in every frame."""
    blanks: tuple[Span, ...] = ()
    """The spans from which no frame is shown."""
    text_regions: tuple[TextRegion, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.boxes or self.blanks or self.text_regions)

    def list_boxes_at(self, start_s: float, end_s: float | None = None) -> tuple[Box, ...]:
        """Return the boxes to mask at `start_s`, or at any time from then until `end_s`."""
        last_s = max(start_s, end_s or 0)
        regions = (r for r in self.text_regions if r.start_s <= last_s and start_s < r.end_s)
        return (*self.boxes, *(region.box for region in regions))

    def is_blanked(self, time_s: float) -> bool:
        return any(span.contains(time_s) for span in self.blanks)

    def list_visible_spans(self, span: Span) -> list[Span]:
        subspans = [Span(span.start_s, span.end_s)]
        for blank in self.blanks:
            subspans = [subspan for span in subspans for subspan in span.subtract(blank)]
        return subspans

    def apply_masks(self, pixels: Pixels, time_s: float) -> Pixels:
        masked_pixels = pixels.copy()
        for box in self.list_boxes_at(time_s):
            left, top, right, bottom = box.to_pixels(pixels.shape[1], pixels.shape[0])
            masked_pixels[top:bottom, left:right] = 0
        return masked_pixels
