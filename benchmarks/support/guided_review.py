"""A simulated reviewer, who goes through a draft in guided mode and knows the true starts."""

from collections.abc import Iterator
from dataclasses import dataclass

from phaselib.decoding.editing import DecoderInputs, Edit, EditState, apply_edit
from phaselib.timeline import IDLE, Timeline

# The reviewer accepts a proposed start that is this close to the true one, without seeking.
_TOLERANCE_S = 1


@dataclass(frozen=True)
class ReviewState:
    timeline: Timeline
    key_count: int
    seek_count: int
    """Moves of the playhead, each a click on the timeline or a pause during playback."""


def simulate_guided_review(
    draft: Timeline, basis: DecoderInputs, truth: Timeline
) -> Iterator[ReviewState]:
    """Yield the draft, then the state after each key. The key that enters the mode counts."""
    work, reached_s, key_count, seek_count = EditState(draft), -1.0, 1, 0
    true_starts = list(truth.list_occurrences())
    yield ReviewState(draft, 0, 0)
    while True:
        occurrences = work.timeline.list_occurrences()
        proposal = next(
            (occurrence for occurrence in occurrences if occurrence.start_s > reached_s), None
        )
        if not (proposal or true_starts):
            return
        if proposal and (
            not true_starts
            or (proposal.step != true_starts[0].step and proposal.end_s <= true_starts[0].start_s)
        ):
            earlier = [
                occurrence.step
                for occurrence in occurrences
                if occurrence.start_s < proposal.start_s
            ]
            edit = Edit("relabel", proposal.start_s, earlier[-1] if earlier else IDLE)
        else:
            expected = true_starts.pop(0)
            if proposal and abs(proposal.start_s - expected.start_s) <= _TOLERANCE_S:
                reached_s = proposal.start_s
            else:
                reached_s, seek_count = expected.start_s, seek_count + 1
            edit = Edit("starts", reached_s, expected.step)
        work, key_count = apply_edit(work, edit, basis), key_count + 1
        yield ReviewState(work.timeline, key_count, seek_count)
