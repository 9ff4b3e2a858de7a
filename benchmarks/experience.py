"""How well each measure separates Cataract-101's less experienced surgeons from the others."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.support.harness import Options, parse_options
from phaselib import Timeline, compare
from phaselib.formats.annotation_loader import read_entries
from phaselib.procedures import load_bundled_procedure
from phaselib.timeline import IDLE

_DROP_PROBABILITY = 0.3


def main(options: Options) -> None:
    directory = options.data / "cataract" / "cataract-101"
    entries = read_entries(directory, load_bundled_procedure("cataract"))[
        :: 5 if options.small else 1
    ]
    cases = [(entry.metadata, entry.get_timeline()) for entry in entries]
    rng, measures = np.random.default_rng(0), defaultdict(list)
    for surgeon, timeline in cases:
        experts = [
            other_timeline
            for other, other_timeline in cases
            if other.role == "Staff" and other != surgeon
        ]
        for name, variant in (("", timeline), (", steps absent", _drop_steps(timeline, rng))):
            comparison = compare(variant, experts)
            measures[f"pace{name}"].append(comparison.pace)
            measures[f"total time{name}"].append(
                sum(occurrence.active_s for occurrence in variant.list_occurrences())
            )
            measures[f"Wasserstein{name}"].append(comparison.wasserstein)
    low = np.array([surgeon.role != "Staff" for surgeon, _ in cases])
    print(f"{low.sum()} cases of low experience and {(~low).sum()} of high")
    print(f"{'':26} AUC    median, low  median, high")
    for name, values in measures.items():
        medians = (np.median(np.array(values, float)[side]) for side in (low, ~low))
        print(
            f"{name:26} {roc_auc_score(low, values):.3f}",
            *(f"{median:12.3f}" for median in medians),
        )


def _drop_steps(timeline: Timeline, rng: np.random.Generator) -> Timeline:
    """Remove each step's labels with probability `_DROP_PROBABILITY`."""
    steps = sorted({occurrence.step for occurrence in timeline.list_occurrences()})
    absent = {step for step in steps if rng.random() < _DROP_PROBABILITY}
    segments = (
        replace(segment, step=IDLE) if segment.step in absent else segment
        for segment in timeline.segments
    )
    return Timeline.from_spans(timeline.procedure, segments, timeline.marks_idle)


if __name__ == "__main__":
    main(parse_options(__doc__))
