"""Streaming frames through a network, without the blank ones."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from phaselib.media.image import Pixels, is_blank
from phaselib.system.concurrency import map_concurrently
from phaselib.timeline import Floats
from phaselib.vision.feature_cache import Features


def iter_frame_features(
    frames: Iterable[tuple[float, Pixels]],
    cut: Callable[[Pixels], Pixels],
    iter_features: Callable[[Iterable[Pixels]], Iterable[Features]],
    on_blank: Callable[[float], None],
) -> Iterator[tuple[Floats, Features]]:
    """Yield batches of the times of `frames`, and of the features of what `cut` returns for them.

    The time of a blank frame goes to `on_blank` instead.
    """
    pending_times_s: list[float] = []

    def iter_images() -> Iterator[Pixels]:
        for time_s, pixels in frames:
            if is_blank(pixels):
                on_blank(time_s)
            else:
                pending_times_s.append(time_s)
                yield pixels

    for batch in iter_features(map_concurrently(cut, iter_images())):
        yield np.array(pending_times_s[: len(batch)], float), batch
        del pending_times_s[: len(batch)]
