"""The checks that refuse a recording or attach warnings to its timeline."""

from collections.abc import Iterable, Iterator, Sequence

from phaselib.decoding.restarts import find_second_operation
from phaselib.errors import PhaselibError
from phaselib.media.recording import Recording
from phaselib.pipeline.frame_classifier import FrameClassifier
from phaselib.procedures import Procedure
from phaselib.timeline import Span, Timeline, format_duration
from phaselib.vision.predictions import FramePredictions

_MAX_LISTED_SPANS = 3
_MIN_READABLE_FRACTION = 0.5


class Refusal(PhaselibError):
    """The recording is readable, but does not show the procedure."""

    def __init__(self, reason: str, final: bool = False) -> None:
        super().__init__(reason)
        self.final = final
        """Whether there is nothing to analyze, even with `anyway`."""


def format_procedure_names(procedures: Sequence[Procedure]) -> str:
    names = {procedure.id: procedure.name.lower() for procedure in procedures}
    return " or ".join(names[procedure_id] for procedure_id in sorted(names))


def check_any_readable(recording: Recording, predictions: FramePredictions) -> None:
    if not len(predictions.times_s):
        raise PhaselibError(f"{recording.name} is damaged: none of its pictures could be read.")


def validate_predictions(
    recording: Recording,
    classifier: FrameClassifier,
    requested_count: int,
    unreadable_count: int,
    procedures: Sequence[Procedure],
    anyway: bool,
) -> Iterator[str]:
    """Raise if the frames in `classifier` cannot give a valid timeline, else yield warnings."""
    predictions = classifier.get_usable_predictions()
    name, names = recording.name, format_procedure_names(procedures)
    check_any_readable(recording, predictions)
    readable_fraction = (1 - unreadable_count / requested_count) * (1 - recording.gap_fraction)
    if readable_fraction < _MIN_READABLE_FRACTION:
        raise Refusal(
            f"{name} is damaged: only {readable_fraction:.0%} of it could be read, so it gets no "
            "timeline. Export it again from the recorder, or trim it to the part that plays.",
            final=True,
        )
    if predictions.blank:
        raise Refusal(
            f"{name} shows only a black or blank picture, so it gets no timeline.", final=True
        )
    if predictions.is_ood:
        if not anyway:
            raise Refusal(f"{name} does not look like {names}, so it gets no timeline.")
        yield (f"{name} does not look like {names}. It was analysed anyway, so check every step.")
    elif classifier.is_all_frozen() and not anyway:
        raise Refusal(f"{name} shows only a frozen picture, so it gets no timeline.")
    if unreadable_count:
        yield (
            f"{name} is damaged in places: {unreadable_count} of {requested_count} pictures could "
            "not be read."
        )


def check_timeline(
    recording: Recording, timeline: Timeline, procedure: Procedure, frozen_spans: Iterable[Span]
) -> Iterator[str]:
    """Yield warnings about frozen video and about a second operation."""
    if times := [
        f"{format_duration(span.start_s)} to {format_duration(span.end_s)}" for span in frozen_spans
    ]:
        suffix = f" and {len(times) - _MAX_LISTED_SPANS} more times" * (
            len(times) > _MAX_LISTED_SPANS
        )
        yield (
            f"The picture of {recording.name} is frozen from {', '.join(times[:_MAX_LISTED_SPANS])}"
            f"{suffix}. No step could be seen there."
        )
    if start_s := find_second_operation(timeline, procedure):
        yield (
            f"{recording.name} seems to hold two operations: the steps start over at "
            f"{format_duration(start_s)}. Trim it to one of them, or the times will mix both."
        )
