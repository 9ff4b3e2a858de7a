"""One frame of a Grad-CAM gallery."""

from dataclasses import dataclass
from typing import Literal

from phaselib.serialization import stored_keys

Kind = Literal["typical", "doubtful"]


@stored_keys("step kind time_s maps", probabilities="chances")
@dataclass(frozen=True)
class GradCamSample:
    step: str
    kind: Kind
    time_s: float
    probabilities: dict[str, float]
    """The model's probability of each step, before decoding."""
    maps: dict[str, list[list[int]]]
    """Grad-CAM for each step, as in `gradcam.Maps`, with the largest value scaled to 1000."""
