"""Refitting the standard model on ten analysed cases, timed as whole processes."""

from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.support.domain_shifts import DOMAIN_SHIFTS
from benchmarks.support.harness import Options, parse_options, run_module
from benchmarks.support.held_out import (
    STORED_EVERY_S,
    read_cholecystectomy_cases,
    read_stored_frames,
    write_recording,
)
from phaselib.library import Library, View
from phaselib.timeline import Segment, Timeline, format_duration
from phaselib.training.cross_validation import list_testable_cases


def main(options: Options) -> None:
    """Time the refit. The cases are domain-shifted copies, so no score is reported."""
    count, max_frame_count = (3, 12) if options.small else (10, None)
    with TemporaryDirectory() as name:
        directory, truths = Path(name), {}
        pairs = islice(
            product(
                DOMAIN_SHIFTS.values(), list_testable_cases(read_cholecystectomy_cases(options))
            ),
            count,
        )
        for number, (domain_shift, case) in enumerate(pairs):
            frames = [
                domain_shift(stored_frame)
                for stored_frame in read_stored_frames(case, max_frame_count)
            ]
            path = write_recording(frames, directory / f"case{number}.mp4")
            truths[path.stem] = _cut(case.timeline, len(frames) * STORED_EVERY_S)
        command = ("phaselib", "--library", directory / "library")
        analysis = run_module(*command, "add", *directory.glob("*.mp4"))
        view = View(Library(directory / "library"))
        for other_case in view.list_cases():
            view.revisions.store(other_case, truths[other_case.title])
        refit = run_module(*command, "train", "--out", directory / "model")
        print(
            f"{count} cases, "
            f"{format_duration(sum(timeline.duration_s for timeline in truths.values()))} in all"
        )
        print(f"  analysing them      {analysis.seconds:6.1f} s")
        print(f"  refitting           {refit.seconds:6.1f} s  {refit.peak_mb:.0f} MB")
        if not options.small:
            print(f"  with its check too  {run_module(*command, 'train').seconds:6.1f} s")


def _cut(timeline: Timeline, end_s: float) -> Timeline:
    retained_segments = (segment for segment in timeline.segments if segment.start_s < end_s)
    segments = (
        Segment(segment.start_s, min(segment.end_s, end_s), segment.step)
        for segment in retained_segments
    )
    return Timeline.from_spans(timeline.procedure, segments, timeline.marks_idle)


if __name__ == "__main__":
    main(parse_options(__doc__))
