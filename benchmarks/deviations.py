"""Detection of a repeated or missing clipping step, spliced into held-out operations."""

from collections.abc import Iterator

import numpy as np

from benchmarks.support.harness import Options, parse_options
from benchmarks.support.held_out import (
    STORED_EVERY_S,
    analyze_frames,
    iter_folds,
    read_stored_frames,
)
from phaselib.timeline import Span, Timeline, format_duration

CLIPPING = "clipping_cutting"

_SMALL_ONE_IN = 12


def main(options: Options) -> None:
    outcomes = []
    for case, model in iter_folds(options):
        frames = read_stored_frames(case)
        steps = case.timeline.get_steps_at(np.arange(len(frames)) * STORED_EVERY_S)
        if options.small:
            frames, steps = frames[::_SMALL_ONE_IN], steps[::_SMALL_ONE_IN]
        clipping = [pixels for pixels, step in zip(frames, steps, strict=True) if step == CLIPPING]
        others = [pixels for pixels, step in zip(frames, steps, strict=True) if step != CLIPPING]
        middle = int(np.median(np.flatnonzero(steps == "gallbladder_dissection")))
        second = Span(middle * STORED_EVERY_S, (middle + len(clipping)) * STORED_EVERY_S)
        twice = analyze_frames([*frames[:middle], *clipping, *frames[middle:]], model)
        for name, signs in (
            (
                f"second clipping of {format_duration(second.duration_s)}",
                _check_added_step(twice, second),
            ),
            ("clipping cut out", _check_missing_step(analyze_frames(others, model))),
        ):
            outcomes.append(sign := next(signs, None))
            print(f"{case.name}  {name:24} {sign or 'HIDDEN'}", flush=True)
    print(f"{sum(map(bool, outcomes))} of {len(outcomes)} show.")


def _check_added_step(timeline: Timeline, second: Span) -> Iterator[str]:
    """Check that the added clipping is found at its position, after the original one."""
    segments = [segment for segment in timeline.segments if segment.step == CLIPPING]
    suggested = [span for span in timeline.doubts if span.alternative == CLIPPING]
    for sign, spans in (("in the timeline", segments), ("as a doubt", [*segments, *suggested])):
        here = any(_compute_overlap_s(span, second) for span in spans)
        if here and any(span.end_s <= second.start_s for span in spans):
            yield sign


def _check_missing_step(timeline: Timeline) -> Iterator[str]:
    """Check that any clipping left in the timeline is mostly flagged as uncertain."""
    segments = [segment for segment in timeline.segments if segment.step == CLIPPING]
    if not segments:
        yield "in the timeline"
    elif all(
        sum(_compute_overlap_s(d, c) for d in timeline.doubts) > c.duration_s / 2 for c in segments
    ):
        yield "as a doubt"


def _compute_overlap_s(first: Span, second: Span) -> float:
    return max(min(first.end_s, second.end_s) - max(first.start_s, second.start_s), 0)


if __name__ == "__main__":
    main(parse_options(__doc__))
