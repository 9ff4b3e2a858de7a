"""The decoder alone, on a published model's raw output and on noise-free evidence."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from statistics import mean, median

import numpy as np
from sklearn.metrics import confusion_matrix

from benchmarks.support.harness import Options, parse_options
from phaselib import Segment, Timeline, read_timelines
from phaselib.decoding.decoder import decode
from phaselib.decoding.prior import Prior
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.procedures import load_bundled_procedure
from phaselib.timeline import Evidence, Floats

PROCEDURE = load_bundled_procedure("cholecystectomy")
STEPS = PROCEDURE.step_ids

# The log-likelihood margin of the true step in noise-free evidence, in nats per second.
_CLEAN_MARGIN = 20.0


def main(options: Options) -> None:
    truths = read_timelines(options.cholecystectomy / "timelines.csv", PROCEDURE.id)
    raw = read_timelines(options.cholecystectomy / "tmrnet-predictions", PROCEDURE.id)
    tested = list(raw)[: 2 if options.small else None]
    decoded = {}
    for case in tested:
        others = [other for other in raw if other != case]
        counts = 1 + np.sum(
            [_compute_confusion(truths[other], raw[other]) for other in others], axis=0
        )
        confusion_rates = counts / counts.sum(axis=1, keepdims=True)
        rates = np.log(confusion_rates.T) / PROCEDURE.correlation_s
        decoded[case] = _decode(raw[case], rates, case, truths)
    for name, timelines in (("raw", raw), ("decoded", decoded)):
        print(
            f"{name:8} {mean(compute_accuracy(timelines[c], truths[c]) for c in tested):.1%} "
            "right, median "
            f"{median(len(timelines[c].segments) for c in tested):g} segments, {len(tested)} cases"
        )

    rng = np.random.default_rng(0)
    real = dict(list(truths.items())[: 3 if options.small else None])
    shuffled = {case: _shuffle_steps(truth, rng) for case, truth in real.items()}
    known = {_order(truth) for truth in truths.values()}
    unseen = {
        case: timeline for case, timeline in shuffled.items() if _order(timeline) not in known
    }
    for name, timelines in (("real orders", real), ("orders that no real case has", unseen)):
        reproduced_count = sum(
            _order(_decode(timeline, _CLEAN_MARGIN * np.eye(len(STEPS)), case, truths))
            == _order(timeline)
            for case, timeline in timelines.items()
        )
        print(f"clean evidence, {name}: {reproduced_count} of {len(timelines)} reproduced")


def _decode(
    predicted_steps: Timeline, rates: Floats, case: str, truths: Mapping[str, Timeline]
) -> Timeline:
    """Decode `rates`, one row per predicted step, with a prior that excludes `case`."""
    prior = Prior.fit(PROCEDURE, [truth for other, truth in truths.items() if other != case])
    spans_s = np.array(
        [(segment.start_s, segment.end_s) for segment in predicted_steps.segments], float
    )
    evidence = Evidence(
        STEPS, spans_s, rates[[STEPS.index(step) for step in _order(predicted_steps)]]
    )
    return decode(prior, [evidence], predicted_steps.duration_s).timeline


def _compute_confusion(truth: Timeline, predicted_steps: Timeline) -> Floats:
    seconds = np.arange(truth.duration_s)
    return np.asarray(
        confusion_matrix(
            truth.get_steps_at(seconds), predicted_steps.get_steps_at(seconds), labels=STEPS
        )
    )


def _order(timeline: Timeline) -> tuple[str, ...]:
    return tuple(segment.step for segment in timeline.segments)


def _shuffle_steps(timeline: Timeline, rng: np.random.Generator) -> Timeline:
    parts = [timeline.segments[at] for at in rng.permutation(len(timeline.segments)).tolist()]
    edges_s = pairwise(accumulate((segment.duration_s for segment in parts), initial=0.0))
    segments = (Segment(*span, segment.step) for span, segment in zip(edges_s, parts, strict=True))
    return Timeline.from_spans(timeline.procedure, segments, marks_idle=False)


if __name__ == "__main__":
    main(parse_options(__doc__))
