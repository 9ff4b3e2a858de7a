"""The order of steps compared with a reference: scores, graphs and deviations."""

from collections import defaultdict
from collections.abc import Iterator

from phaselib.formatting import format_count, format_ordinal
from phaselib.library.department import ComparisonResult, Participation
from phaselib.report.blocks import Block, Cell, Drawing, Drawings, Table, Text, make_case_link
from phaselib.report.workflow_graph import (
    MIN_DRAWN_PROBABILITY,
    draw_workflow_graph,
    get_state_name,
)
from phaselib.timeline import format_duration
from phaselib.workflow.cohort import Cohort
from phaselib.workflow.comparison import RARE_PROBABILITY
from phaselib.workflow.deviations import Deviation
from phaselib.workflow.profile import Profile

_MAX_DEVIATION_ROWS = 30
_REMARKS = {
    "missing": "missing here",
    "extra": "not in the reference",
    "not assessed": "not assessed",
    None: "",
}


def build_deviations(result: ComparisonResult) -> Iterator[Block]:
    """Yield a table with a row for each kind of deviation, the most frequent first.

    For several cases, each row links to the latest instance.
    """
    comparison, single_case = result.comparison, result.subject.case
    deviations_by_key: dict[str, list[tuple[Participation, Profile, Deviation]]] = defaultdict(list)
    for participation, profile in zip(
        result.subject.participations, comparison.profiles, strict=True
    ):
        for deviation in comparison.list_deviations(profile):
            deviations_by_key[deviation.key].append((participation, profile, deviation))
    if not deviations_by_key:
        yield from _describe_no_deviations(result)
        return
    groups = sorted(deviations_by_key.values(), key=lambda group: -len(group))[:_MAX_DEVIATION_ROWS]
    rows = [_build_deviation_row(result, *group[-1], len(group)) for group in groups]
    yield Table(
        ["Moment" if single_case else "Latest", "Step", "What differs"], rows, text_column_count=3
    )
    if len(deviations_by_key) > len(rows):
        yield Text(f"And {len(deviations_by_key) - len(rows)} more.", "note")
    if not all(group[-1][0].case.confirmed for group in groups):
        yield Text("A question comes from a draft, which may be wrong. Check the video.", "note")


def _describe_no_deviations(result: ComparisonResult) -> Iterator[Block]:
    """Yield a statement that nothing deviates, naming deviations that the reference shares."""
    subject = result.comparison.subject
    procedure, profiles = subject.procedure, result.comparison.profiles
    common_deviations = dict.fromkeys(
        f"{procedure.get_step(deviation.step).name} was {deviation.kind}"
        for profile in profiles
        for deviation in profile.deviations
    )
    if common_deviations:
        yield Text(
            "No deviation from the reference. "
            f"As in most of its cases, {'; '.join(common_deviations)}."
        )
    elif all(step.optional or subject.assessed_counts.get(step.id) for step in procedure.steps):
        yield Text("Nothing was skipped, repeated or out of the usual order.")
    else:
        yield Text("None of the assessed steps was skipped, repeated or out of the usual order.")


def build_scores(result: ComparisonResult) -> Iterator[Block]:
    comparison = result.comparison
    if (score := comparison.wasserstein) is None:
        return
    yield Text(
        f"The order of steps differs by {score:.3f}, where 0 is the same order and 1 is as "
        "different as can be (Wasserstein score). A different order is not a worse one."
    )
    procedure = comparison.reference.procedure
    rows = [
        [
            Cell(step.name, colour=step.color),
            Cell(
                _describe_next_steps(comparison.subject, step.id), remark=_REMARKS[distance.remark]
            ),
            Cell(_describe_next_steps(comparison.reference, step.id)),
            Cell("" if distance.distance is None else f"{distance.distance:.3f}"),
        ]
        for distance in comparison.distances
        for step in [procedure.get_step(distance.step)]
    ]
    rows.append([Cell("Average"), Cell(), Cell(), Cell(f"{score:.3f}")])
    yield Table(["After", "Came", "In the reference", "Distance"], rows, text_column_count=3)


def build_graphs(result: ComparisonResult) -> Iterator[Block]:
    comparison, subject = result.comparison, result.subject
    subject_cohort, reference = comparison.subject, comparison.reference
    steps = {step for cohort in (subject_cohort, reference) for step in cohort.performed_counts}
    steps |= {target for row in subject_cohort.transition_counts.values() for target in row}
    links = {
        (source, target): make_case_link(participation.case.id, at_s)
        for participation, profile in zip(subject.participations, comparison.profiles, strict=True)
        for source, target, at_s in profile.transitions[::-1]
    }
    name = subject.name if subject.case else f"{subject.name} (n = {len(subject.participations)})"
    drawings = [
        Drawing(
            name, draw_workflow_graph(subject_cohort, steps, comparison.rare_transitions, links)
        )
    ]
    if reference.n:
        drawings.append(Drawing(result.reference.label, draw_workflow_graph(reference, steps)))
    yield Drawings(drawings, column_count=2)
    yield Text(
        "Each arrow gives the share of moves from its step. A dashed red one with a ! is unusual: "
        f"the reference makes it less than {RARE_PROBABILITY:.0%} of the time. The "
        "reference's moves "
        f"under {MIN_DRAWN_PROBABILITY:.0%} are not drawn.",
        "note",
    )


def _describe_next_steps(cohort: Cohort, step: str) -> str:
    next_states = sorted(
        cohort.transition_counts.get(step, ()),
        key=lambda state: -cohort.get_transition_probability(step, state),
    )
    descriptions = [
        get_state_name(state, cohort.procedure)
        + f" {cohort.get_transition_probability(step, state):.0%}" * (len(next_states) > 1)
        for state in next_states[:2]
    ]
    return ", ".join(descriptions + ["…"] * (len(next_states) > 2))


def _build_deviation_row(
    result: ComparisonResult,
    participation: Participation,
    profile: Profile,
    deviation: Deviation,
    case_count: int,
) -> list[Cell]:
    procedure, comparison, single_case = profile.procedure, result.comparison, result.subject.case
    predecessor_text = (
        f", after {procedure.get_step(deviation.after).name}"
        if deviation.after
        else ", as the first step"
    )
    if deviation.kind == "unusually long":
        reference_duration, durations_s = (
            comparison.reference_durations[deviation.step],
            profile.get_durations_s(comparison.with_pauses),
        )
        text, detail = "Unusually long", f": it took {format_duration(durations_s[deviation.step])}"
        context = (
            f"Reference: {format_duration(reference_duration.median)} (n = "
            f"{reference_duration.n:,})"
        )
    else:
        text, detail = {
            "skipped": ("Skipped", ""),
            "repeated": (
                f"Repeated: done a {format_ordinal(deviation.time)} time",
                predecessor_text,
            ),
            "out of order": ("Out of the usual order", predecessor_text),
        }[deviation.kind]
        reference_count = comparison.reference.deviation_counts.get(deviation.key, 0)
        assessed_count = comparison.reference.assessed_counts.get(deviation.step, 0)
        context = f"Reference: {reference_count:,} of {format_count(assessed_count, 'case')}" * (
            assessed_count > 0
        )
    if not single_case:
        subject_count = comparison.subject.assessed_counts[deviation.step]
        detail = f" in {case_count} of {format_count(subject_count, 'case')}"
    time_text = (
        format_duration(deviation.at_s)
        if single_case
        else f"{participation.case.title}, {format_duration(deviation.at_s)}"
    )
    step = procedure.get_step(deviation.step)
    return [
        Cell(time_text, make_case_link(participation.case.id, deviation.at_s)),
        Cell(step.name, colour=step.color),
        Cell(text + detail + "?" * (not participation.case.confirmed), remark=context),
    ]
