"""Fusion of video and speech evidence: the default weighted method, and the paper's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from phaselib.decoding.decoder import decode
from phaselib.decoding.prior import Prior
from phaselib.speech.predictions import SpeechPredictions
from phaselib.speech.utterance import Utterance
from phaselib.timeline import IDLE, DecodingResult, Evidence, Span, Timeline

# People speak of a step a little before it starts, and after it has ended.
_TOLERANCE_S = 20
# The number of contradicting utterances that are ignored, and a pseudo-count of agreeing ones.
_IGNORED_CONTRADICTIONS, _PSEUDO_COUNT = 2, 10
# The fraction of contradictions at which the video's weight is lowest, and that weight.
_MAX_CONTRADICTION_FRACTION, _MIN_VIDEO_WEIGHT = 0.1, 0.15


@dataclass(frozen=True)
class FusionResult:
    timeline: Timeline
    video_weight: float


def fuse(
    prior: Prior,
    video: Evidence,
    video_timeline: Timeline,
    speech_predictions: SpeechPredictions,
    start_s: float = 0,
) -> FusionResult:
    """Return the timeline of both sources. Video that consistent speech contradicts weighs less.

    `video_timeline` is the timeline of the video alone.
    """
    if (speech := speech_predictions.to_evidence()) is None:
        return FusionResult(video_timeline, 1)
    # Speech is consistent as far as it fits an order of steps that the prior allows.
    speech_timeline = decode(
        prior,
        [speech_predictions.to_evidence(pauses=False) or speech],
        video_timeline.duration_s,
        (),
        start_s,
    ).timeline
    labeled_utterances = [
        utterance
        for utterance in speech_predictions.label_utterances()
        if utterance.step not in video_timeline.not_assessed
        and _is_consistent(utterance, speech_timeline)
    ]
    video_steps = video_timeline.remove_idle()
    contradiction_fraction = max(
        sum(not _is_consistent(utterance, video_steps) for utterance in labeled_utterances)
        - _IGNORED_CONTRADICTIONS,
        0,
    ) / (len(labeled_utterances) + _PSEUDO_COUNT)
    weight = float(
        np.interp(contradiction_fraction, [0, _MAX_CONTRADICTION_FRACTION], [1, _MIN_VIDEO_WEIGHT])
    )
    sources = [video.scale(weight), speech]
    timeline = decode(
        prior, sources, video_timeline.duration_s, (), start_s, video_timeline.out_of_view
    ).timeline
    if weight == 1 and [segment.step for segment in timeline.segments] == [
        segment.step for segment in video_timeline.segments
    ]:
        timeline = _limit_boundary_shifts(timeline, video_timeline, labeled_utterances)
    return FusionResult(video_timeline.replace_segments(timeline), weight)


def fuse_equally(video: DecodingResult, speech_predictions: SpeechPredictions) -> Timeline:
    """Return the paper's fusion: the mean of both during on-topic utterances, else video."""
    timeline = video.timeline
    columns = [video.steps.index(step) for step in speech_predictions.steps]
    for index in np.flatnonzero(speech_predictions.on_topic).tolist():
        utterance = speech_predictions.transcript[index]
        video_probabilities = video.probabilities[
            min(int(utterance.start_s), len(video.probabilities) - 1) : int(utterance.end_s) + 1
        ]
        probabilities = video_probabilities.mean(axis=0)
        probabilities[columns] += speech_predictions.contextual_probabilities[index]
        step = video.steps[probabilities.argmax()]
        if utterance.start_s < timeline.duration_s and step != IDLE:
            timeline = timeline.assign_step(Span(utterance.start_s, utterance.end_s), step)
    return timeline


def _is_consistent(utterance: Utterance, timeline: Timeline) -> bool:
    step_segments = (segment for segment in timeline.segments if segment.step == utterance.step)
    return any(
        segment.start_s - _TOLERANCE_S < utterance.start_s < segment.end_s + _TOLERANCE_S
        for segment in step_segments
    )


def _limit_boundary_shifts(
    fused: Timeline, video_timeline: Timeline, labeled_utterances: Sequence[Utterance]
) -> Timeline:
    """Return `fused` with the video's boundaries, moved only to include an utterance."""
    edges_s = [0.0]
    for (before, after), video_segment in zip(
        pairwise(fused.segments), video_timeline.segments[1:], strict=True
    ):
        earlier_s = (
            utterance.start_s
            for utterance in labeled_utterances
            if utterance.step == after.step and utterance.end_s > after.start_s
        )
        later_s = (
            utterance.end_s
            for utterance in labeled_utterances
            if utterance.step == before.step and utterance.start_s < after.start_s
        )
        if after.start_s < video_segment.start_s:
            edges_s.append(min([video_segment.start_s, *earlier_s]))
        else:
            edges_s.append(
                max([video_segment.start_s, *later_s])
                if after.start_s > video_segment.start_s
                else video_segment.start_s
            )
    spans_s = list(pairwise([*edges_s, fused.duration_s]))
    if any(end_s <= start_s for start_s, end_s in spans_s):
        return fused
    segments = (
        replace(segment, start_s=start_s, end_s=end_s)
        for segment, (start_s, end_s) in zip(fused.segments, spans_s, strict=True)
    )
    return replace(fused, segments=tuple(segments))
