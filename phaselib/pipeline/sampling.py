"""Selection of frames to sample: a coarse scan, then refinement where the timeline is uncertain."""

from itertools import pairwise

import numpy as np

from phaselib.media.recording import Recording
from phaselib.timeline import IDLE, DecodingResult, Floats, Timeline
from phaselib.vision.loading import Predictor
from phaselib.vision.predictions import FramePredictions

_MIN_SAMPLE_COUNT = 40
_MAX_GAP_FACTOR = 1.5
_MIN_CONFIDENCE = 0.97
# The budget of a refinement round, in keyframes. It grows with the fraction of the scan's gaps that
# hold a boundary, since that is the fraction of the timeline that refinement can correct.
_BOUNDARY_FRACTIONS, _BUDGETS = (0.02, 0.08), (8, 60)
# Decoding this many intermediate frames costs as much as one sample.
_DECODED_FRAMES_PER_SAMPLE = 30


def sample_uniform(recording: Recording, interval_s: float, tolerance_s: float = 0) -> Floats:
    """Return times `interval_s` apart, each moved by at most `tolerance_s` to a keyframe."""
    return _snap_to_keyframes(
        recording, np.arange(recording.start_s, recording.duration_s, interval_s), tolerance_s
    )


def sample_coarse(recording: Recording, interval_s: float) -> Floats:
    """Return times about `interval_s` apart, or closer in a short recording, on keyframes."""
    spacing_s = min(
        interval_s, max((recording.duration_s - recording.start_s) / _MIN_SAMPLE_COUNT, 1)
    )
    times_s = sample_uniform(recording, spacing_s, 0.75 * spacing_s)
    # Snapping can widen a gap so far that a short step would fit into it.
    is_wide = np.diff(times_s) > _MAX_GAP_FACTOR * interval_s
    return np.union1d(
        times_s, recording.snap_to_frame_times((times_s[:-1] + times_s[1:])[is_wide] / 2)
    )


def sample_preview(recording: Recording, count: int) -> Floats:
    """Return `count` times spread over the recording, away from its ends."""
    spacing_s = (recording.duration_s - recording.start_s) / count
    times_s = recording.start_s + (np.arange(count) + 0.5) * spacing_s
    return _snap_to_keyframes(recording, times_s, spacing_s / 2)


def sample_refinement(
    recording: Recording, sampled_times_s: Floats, decoding: DecodingResult, interval_s: float
) -> Floats:
    """Return times in the gaps of `sampled_times_s` that hold a boundary or are uncertain.

    The most uncertain come first.
    """
    edges_s = np.append(sampled_times_s, recording.duration_s)
    uncertainty = 1 - decoding.probabilities.max(axis=1)
    for uncertain_span in decoding.timeline.doubts:
        uncertainty[int(uncertain_span.start_s) : int(uncertain_span.end_s)] += 1 - _MIN_CONFIDENCE
    boundaries_s = np.array([segment.start_s for segment in decoding.timeline.segments[1:]])
    gaps = []
    for start_s, end_s in pairwise(edges_s):
        boundary_distance_s = abs(boundaries_s - (start_s + end_s) / 2).min(initial=np.inf)
        has_boundary = boundary_distance_s <= (end_s - start_s) / 2
        priority = uncertainty[int(start_s) : int(end_s) + 1].max(initial=0) + (
            boundary_distance_s <= interval_s
        )
        part_count = round(
            (end_s - start_s) / (interval_s / 4 if has_boundary else interval_s / 2) - 0.01
        )
        if priority >= 1 - _MIN_CONFIDENCE and part_count > 1:
            inside_s = np.linspace(start_s, end_s, part_count + 1)[1:-1]
            gaps.append(
                (
                    priority,
                    _snap_to_keyframes(recording, inside_s, (end_s - start_s) / part_count / 2),
                )
            )
    gap_count = (recording.duration_s - recording.start_s) / interval_s
    budget = float(np.interp(len(boundaries_s) / gap_count, _BOUNDARY_FRACTIONS, _BUDGETS))
    selected_times_s: list[float] = []
    for _, times_s in sorted(gaps, key=lambda gap: -gap[0]):
        if budget > 0 and len(new_s := np.setdiff1d(times_s, sampled_times_s)):
            selected_times_s.extend(new_s)
            budget -= (
                len(new_s) + recording.count_frames_to_decode(new_s) / _DECODED_FRAMES_PER_SAMPLE
            )
    return np.unique(selected_times_s)


def select_unconfirmed(
    times_s: Floats, predictions: FramePredictions, timeline: Timeline, model: Predictor
) -> Floats:
    """Return `times_s`, except those between two frames that both confirm one step of `timeline`.

    A frame confirms the step if it is in view and no other step is likelier. Idle time is never
    confirmed, since short steps lie inside it.
    """
    steps, labels = model.manifest.steps, timeline.get_steps_at(predictions.times_s)
    scores = predictions.log_likelihoods(steps, model.procedure, individual_weight=0)
    is_likeliest = scores == scores.max(axis=1, keepdims=True)
    is_confirmed = (is_likeliest & (labels[:, None] == np.array(steps))).any(axis=1)
    is_confirmed &= predictions.in_view & (labels != IDLE)
    is_gap_confirmed = is_confirmed[:-1] & is_confirmed[1:] & (labels[:-1] == labels[1:])
    gap_indices = np.searchsorted(predictions.times_s, times_s)
    is_skipped = np.pad(is_gap_confirmed, 1)[gap_indices]
    return np.asarray(times_s[~is_skipped])


def _snap_to_keyframes(recording: Recording, times_s: Floats, tolerance_s: float) -> Floats:
    snapped_s = recording.snap_to_keyframes(times_s, tolerance_s)
    return np.unique(recording.snap_to_frame_times(snapped_s))
