"""Checking that a timeline from any layout is a plausible operation and fits its recording."""

from phaselib.formats.options import AmbiguityError, ImportOptions, Remedy
from phaselib.formats.timeline_builder import TimeUnitError
from phaselib.procedures import Procedure
from phaselib.timeline import IDLE, Timeline, format_duration, is_within_duration

_MAX_FIRST_START_S = 3600
_MIN_RECORDING_FRACTION = 0.6
_UNLABELED_TAIL_S = 30
# The non-idle time may be as little as this fraction of the shortest operation.
_MIN_ACTIVE_FRACTION = 0.25
_MAX_UNKNOWN_OFFSET_S = 10
_EXCERPT_REMEDY = Remedy("it is an excerpt", "excerpt")
_ANYWAY_REMEDY = Remedy("that is right", "anyway")


def check_plausibility(
    timeline: Timeline,
    name: str,
    procedure: Procedure,
    options: ImportOptions,
    recording: tuple[str, float] | None = None,
    is_time_of_day: bool = False,
) -> None:
    """Raise `AmbiguityError` if `timeline` is implausible and `options` does not allow that.

    Args:
        recording: The file name and the duration in seconds of the case's recording.
        is_time_of_day: `timeline` counts from its first step, not from the recording's start.
    """
    if recording and not is_within_duration(timeline, recording[1]):
        raise TimeUnitError(_describe_duration_mismatch(timeline, name, *recording))
    if options.allow_implausible:
        return
    if recording:
        message, tail_s = (
            _describe_duration_mismatch(timeline, name, *recording),
            recording[1] - timeline.duration_s,
        )
        if is_time_of_day and tail_s > _MAX_UNKNOWN_OFFSET_S:
            raise AmbiguityError(
                f"{message} Times of day do not tell where in it the first step starts.",
                Remedy("the recording starts with the first step", "anyway"),
            )
        if timeline.duration_s >= _MIN_RECORDING_FRACTION * recording[1] - _UNLABELED_TAIL_S:
            return  # the recording confirms the time unit, whatever the duration
        if not (options.is_excerpt or options.allow_partial_labels):
            raise TimeUnitError(message, _EXCERPT_REMEDY)
    _check_duration(timeline, name, procedure, options.is_excerpt)
    first_start_s = timeline.segments[timeline.end_step_indices[0]].start_s
    if first_start_s >= _MAX_FIRST_START_S and not recording:
        raise TimeUnitError(
            f"{name} starts only at {format_duration(first_start_s)}.", _ANYWAY_REMEDY
        )


def _describe_duration_mismatch(
    timeline: Timeline, name: str, file_name: str, duration_s: float
) -> str:
    return (
        f"The labels of {name} last {format_duration(timeline.duration_s)}, but {file_name} lasts "
        f"{format_duration(duration_s)}."
    )


def _check_duration(timeline: Timeline, name: str, procedure: Procedure, is_excerpt: bool) -> None:
    """Raise `TimeUnitError` if the steps of `timeline` last implausibly long or short.

    The limits scale with the fraction of the required steps that `timeline` spans.
    """
    segments = [segment for segment in timeline.segments if segment.step != IDLE]
    duration_s = segments[-1].end_s - segments[0].start_s
    required_ids = [step.id for step in procedure.steps if not step.optional] or [""]
    complete_ids = {segment.step for segment in segments if not segment.cut_off}
    indices = [index for index, step_id in enumerate(required_ids) if step_id in complete_ids]
    span_fraction = (indices[-1] - indices[0] + 1) / len(required_ids) if indices else 0
    min_active_s = (
        _MIN_ACTIVE_FRACTION * procedure.min_duration_s * len(indices) / len(required_ids)
    )
    active_s = sum(segment.duration_s for segment in segments)
    if duration_s > procedure.max_duration_s * (1 + span_fraction) / 2:
        message = (
            f"{name} would last {format_duration(duration_s)}, which is far too long for its steps."
        )
        raise TimeUnitError(message, _ANYWAY_REMEDY)
    is_short = duration_s < procedure.min_duration_s * span_fraction
    if not is_excerpt and (is_short or active_s < min_active_s):
        reported_s = duration_s if is_short else active_s
        text = f"{reported_s:.2g} s" if reported_s < 1 else format_duration(reported_s)
        raise TimeUnitError(
            f"The steps of {name} would last {text}, which is far too short.", _EXCERPT_REMEDY
        )
