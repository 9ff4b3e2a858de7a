"""A simulated reviewer who labels the true step at each time that the decoder queries."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter

import numpy as np

from benchmarks.support.harness import Options, parse_options
from benchmarks.support.held_out import iter_folds, read_cholecystectomy_cases, train_weak_model
from phaselib import read_timelines
from phaselib.decoding.editing import DecoderInputs, Edit, EditState, apply_edit
from phaselib.decoding.prior import Prior
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.media.recording import probe_recording
from phaselib.pipeline.video import analyze_video
from phaselib.procedures import load_bundled_procedure
from phaselib.timeline import Evidence, Floats, Timeline
from phaselib.training.cross_validation import list_testable_cases

MARKS = 8

# The true step gains one nat per second. These are the added errors' size and duration.
_ERROR, _ERROR_S = 0.55, 6


def main(options: Options) -> None:
    rng = np.random.default_rng(0)
    sets: dict[str, list[tuple[str, Timeline, DecoderInputs]]] = defaultdict(list)
    weak = train_weak_model(options)
    weaker = [
        (case, weak)
        for case in list_testable_cases(read_cholecystectomy_cases(options))[
            : 1 if options.small else None
        ]
    ]
    for name, models in (("unseen operations", iter_folds(options)), ("a weaker model", weaker)):
        for case, model in models:
            clip = next(options.cholecystectomy.glob("clips/*.mp4"))
            analysis = analyze_video(
                probe_recording(clip) if options.small else case.probe(), model
            )
            basis = DecoderInputs(model.manifest.prior, list(analysis.evidence.values()))
            sets[name].append((case.name, case.timeline, basis))
    sets["Cataract-1K, simulated evidence"] = list(_build_cataract_cases(options, rng))
    for name, cases in sets.items():
        print(f"\n{name}\n{'marks':24}", *(f"{count:6}" for count in range(MARKS + 1)))
        review_curves, slowest_s = zip(
            *(_simulate_guided_review(truth, basis) for _, truth, basis in cases), strict=True
        )
        even = [_simulate_even_review(truth, basis) for _, truth, basis in cases]
        rows = {
            "next doubt, mean": np.mean(review_curves, 0),
            "next doubt, worst": np.min(review_curves, 0),
        }
        rows |= {"evenly spaced, mean": np.mean(even, 0), "evenly spaced, worst": np.min(even, 0)}
        if len(cases) < 10:
            rows |= {
                f"next doubt, {c[0]}": review_curve
                for c, review_curve in zip(cases, review_curves, strict=True)
            }
        for label, scores in rows.items():
            print(f"{label:24}", *(f"{100 * score:6.2f}" for score in scores))
        print(f"{len(cases)} cases; the slowest mark took {max(slowest_s):.2f} s")


def _decode_draft(truth: Timeline, basis: DecoderInputs) -> EditState:
    return EditState(basis.decode(truth.duration_s).timeline)


def _apply_true_label(
    work: EditState, at_s: float, truth: Timeline, basis: DecoderInputs
) -> EditState:
    return apply_edit(work, Edit("is", at_s, str(truth.get_steps_at(at_s))), basis)


def _simulate_guided_review(truth: Timeline, basis: DecoderInputs) -> tuple[list[float], float]:
    works, slowest_s = [_decode_draft(truth, basis)], 0.0
    for _ in range(MARKS):
        ask_at_s = basis.decode(truth.duration_s, works[-1].constraints).review_times_s
        start_time = perf_counter()
        works.append(
            _apply_true_label(works[-1], ask_at_s[0], truth, basis) if ask_at_s else works[-1]
        )
        slowest_s = max(slowest_s, perf_counter() - start_time)
    return [compute_accuracy(state.timeline, truth) for state in works], slowest_s


def _simulate_even_review(truth: Timeline, basis: DecoderInputs) -> list[float]:
    """Spread each number of labels evenly over the whole recording."""
    scores, draft = [], _decode_draft(truth, basis)
    for count in range(MARKS + 1):
        work = draft
        for index in range(count):
            work = _apply_true_label(
                work, int((index + 0.5) * truth.duration_s / count), truth, basis
            )
        scores.append(compute_accuracy(work.timeline, truth))
    return scores


def _build_cataract_cases(
    options: Options, rng: np.random.Generator
) -> Iterator[tuple[str, Timeline, DecoderInputs]]:
    procedure = load_bundled_procedure("cataract")
    truths = read_timelines(options.data / "cataract" / "cataract-1k", procedure.id)
    for name, truth in list(truths.items())[: 1 if options.small else None]:
        prior = Prior.fit(
            procedure, [timeline for other, timeline in truths.items() if other != name]
        )
        starts_s = np.arange(round(truth.duration_s), dtype=float)
        right = truth.get_steps_at(starts_s + 0.5)[:, None] == np.array(procedure.step_ids)
        clean = Evidence(procedure.step_ids, np.column_stack([starts_s, starts_s + 1]), 1.0 * right)
        yield name, truth, DecoderInputs(prior, [_with_errors(clean, rng)])


def _with_errors(evidence: Evidence, rng: np.random.Generator) -> Evidence:
    """Add temporally correlated errors, like those of a real model."""
    times_s = evidence.spans_s.mean(axis=1)
    knots_s = np.arange(0, times_s[-1] + _ERROR_S, _ERROR_S)
    drift: list[Floats] = [
        np.interp(times_s, knots_s, rng.normal(0, _ERROR, len(knots_s))) for _ in evidence.steps
    ]
    return replace(evidence, rates=evidence.rates + np.column_stack(drift))


if __name__ == "__main__":
    main(parse_options(__doc__))
