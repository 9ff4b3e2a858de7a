"""Step durations compared with a reference, as text and as tables."""

from collections.abc import Collection, Iterator

from phaselib.formatting import format_count, format_ordinal
from phaselib.library.department import ComparisonResult, Department, format_kind
from phaselib.procedures import Procedure
from phaselib.report.blocks import Block, Cell, Table, Text, make_case_link
from phaselib.timeline import IDLE, Occurrence, Span, Timeline, format_duration
from phaselib.workflow.cohort import MIN_REFERENCE_SIZE, PACE
from phaselib.workflow.comparison import Comparison, DurationComparison
from phaselib.workflow.durations import StepDuration, compute_idle_s
from phaselib.workflow.profile import IDLE_TIME, OPERATING_TIME

_DISPLAY_NAMES = {
    IDLE_TIME: "Idle time",
    OPERATING_TIME: "Operating time",
    PACE: "All steps together",
}
_SIMILAR_PACE_TOLERANCE = 0.05


def get_display_name(key: str, procedure: Procedure) -> str:
    return _DISPLAY_NAMES.get(key) or procedure.get_step(key).name


def get_color(key: str, procedure: Procedure) -> str | None:
    return (
        None
        if key in (OPERATING_TIME, PACE)
        else procedure.get_step(IDLE if key == IDLE_TIME else key).color
    )


def format_pace(pace: float | None) -> str:
    """Return a ratio of times in words.

    >>> [format_pace(pace) for pace in (1.86, 1.002, 0.8)]
    ['86% longer', 'The same', '20% shorter']
    """
    if pace is None:
        return ""
    percentage = round(100 * (pace - 1))
    if not percentage:
        return "The same"
    return f"{abs(percentage)}% {'longer' if percentage > 0 else 'shorter'}"


def build_summary(department: Department, result: ComparisonResult) -> Iterator[Block]:
    """Yield the opening blocks of a report: the pace, and the steps to work on."""
    subject, comparison = result.subject, result.comparison
    if (pace := comparison.pace) is None:
        yield Text(_explain_missing_pace(result), "lead")
        return
    comparison_text = (
        f"{pace:.1f} times as long as" if pace >= 1.95 else f"{pace - 1:.0%} longer than"
    )
    if pace < 1 + _SIMILAR_PACE_TOLERANCE:
        comparison_text = (
            "about as long as"
            if pace > 1 - _SIMILAR_PACE_TOLERANCE
            else f"{1 - pace:.0%} less time than"
        )
    reference_text = result.reference.label
    if result.reference.key == "staff":
        reference_text = reference_text.lower()
    else:
        reference_text = f"in the reference, {reference_text}"
    subject_text = "The steps" if subject.case else f"In {_format_case_count(result)}, the steps"
    yield Text(f"{subject_text} took {comparison_text} {reference_text}.", "lead")
    if slow_timings := department.list_improvement_targets(result):
        heading = (
            "To work on" if not subject.case or subject.case.confirmed else "To check, then work on"
        )
        yield Table(
            [heading, ""],
            [_build_advice_row(result, timing) for timing in slow_timings],
            text_column_count=2,
        )
    steps = department.procedure.steps
    timings = [
        timing
        for key in (*(s.id for s in steps), IDLE_TIME)
        if (timing := comparison.timings.get(key))
    ]
    long_keys = [timing.key for timing in timings if comparison.is_slow(timing)]
    if critical_names := [s.name for s in steps if s.safety_critical and s.id in long_keys]:
        yield Text(
            "Unusually long, but critical to safety, so not to be hurried: "
            f"{', '.join(critical_names)}. "
            "The video may show what was difficult."
        )
    explained_keys = {
        *(timing.key for timing in slow_timings),
        *(s.id for s in steps if s.safety_critical),
    }
    if other_names := [
        get_display_name(key, department.procedure)
        for key in long_keys
        if key not in explained_keys
    ]:
        yield Text(
            f"{'Also unusually' if slow_timings else 'Unusually'} long: {', '.join(other_names)}."
        )
    has_percentiles = any(timing.slower_than is not None for timing in timings)
    if has_percentiles and not (long_keys or comparison.reference.credit):
        yield Text(
            "No step stands out. With this many steps, a high percentile in one or two is ordinary."
        )


def build_caveats(result: ComparisonResult) -> Iterator[Block]:
    """Yield a note on the limits of the comparison."""
    subject, reference, comparison = result.subject, result.reference, result.comparison
    notes = [f"Only confirmed {format_kind(subject.complex)} cases are in the reference."]
    if reference.key.startswith("case:"):
        notes = []
    if comparison.reference.credit:
        notes = [
            "This reference is another hospital's, with other techniques, and with routine and "
            f"complex cases mixed. It gives no advice. Source: {comparison.reference.credit}."
        ]
    elif 0 < reference.case_count < MIN_REFERENCE_SIZE:
        notes.append(f"Percentiles and advice need {MIN_REFERENCE_SIZE} cases.")
    if comparison.with_pauses and comparison.reference.procedure.marks_idle:
        notes.append("Some labels mark no idle time, so each step includes the pause after it.")
    if not subject.case:
        notes.append("Only their own steps count, and none that a recording cut off.")
    yield Text(" ".join([*notes, "Speed is not competence."]), "note")


def build_duration_table(department: Department, result: ComparisonResult) -> Table:
    procedure, comparison, case = department.procedure, result.comparison, result.subject.case
    rows = []
    for key in (*(step.id for step in procedure.steps), IDLE_TIME, OPERATING_TIME):
        timing, reference_duration = (
            comparison.timings.get(key),
            comparison.reference_durations.get(key),
        )
        performer_text = _format_performer(department, result, key)
        name = Cell(
            get_display_name(key, procedure),
            colour=get_color(key, procedure),
            remark=performer_text,
        )
        if timing:
            subject_cell = Cell(
                format_duration(timing.subject.median),
                _make_step_link(result, key),
                remark="" if case else f"n = {timing.subject.n}",
            )
        elif reason := _explain_missing_time(result, key):
            subject_cell = Cell(remark=reason)
        else:
            continue
        reference_cells = [Cell(), Cell(), Cell("0")]
        if reference_duration:
            interquartile_text = " to ".join(
                map(format_duration, reference_duration.get_range(0.25, 0.75))
            ) * (reference_duration.n >= MIN_REFERENCE_SIZE)
            reference_cells = [
                Cell(format_duration(reference_duration.median)),
                Cell(interquartile_text),
                Cell(f"{reference_duration.n:,}"),
            ]
        rows.append(
            [name, subject_cell, *reference_cells, _build_percentile_cell(timing, comparison)]
        )
    subject_heading = "This case" if case else "Their median"
    return Table(["Step", subject_heading, "Reference", "Middle half", "n", "Percentile"], rows)


def build_case_summary(timeline: Timeline, durations: Collection[StepDuration]) -> Iterator[Block]:
    sentences = [f"The recording lasts {format_duration(timeline.trimmed_duration_s)}."]
    if (longest := max(durations, key=lambda duration: duration.total_s)).occurrences:
        duration_text = (
            f"{format_duration(longest.total_s)}, or {longest.fraction:.0%} of the operation"
        )
        sentences.append(f"{longest.step.name} took longest: {duration_text}.")
    if (idle_s := compute_idle_s(timeline)) >= 1:
        sentences.append(f"{format_duration(idle_s)} lies outside any step.")
    trimmed_span = Span(timeline.trimmed_s, timeline.duration_s)
    if out_of_view_s := sum(
        subspan.duration_s
        for span in timeline.out_of_view
        for subspan in span.intersect(trimmed_span)
    ):
        sentences.append(
            f"The operating field is not in view for {format_duration(out_of_view_s)}."
        )
    yield Text("Each step's occurrences", "heading")
    yield Text(" ".join(sentences))


def build_occurrence_table(case_id: str, durations: Collection[StepDuration]) -> Table:
    def make_time_cell(occurrence: Occurrence, seconds: float | None = None) -> Cell:
        return Cell(
            format_duration(seconds or occurrence.active_s),
            make_case_link(case_id, occurrence.start_s),
        )

    rows = []
    for duration in durations:
        name = Cell(duration.step.name, None, duration.step.color, "cut off" * duration.cut_off)
        number_cells = [
            Cell(remark="Not found" if duration.assessed else "Not assessed"),
            *[Cell()] * 5,
        ]
        if duration.occurrences:
            number_cells = [
                make_time_cell(duration.occurrences[0], duration.total_s),
                Cell(f"{duration.fraction:.0%}" if duration.fraction >= 0.005 else "<1%"),
                Cell(str(len(duration.occurrences))),
                make_time_cell(duration.shortest),
                Cell(format_duration(duration.mean_s)),
                make_time_cell(duration.longest),
            ]
        rows.append([name, *number_cells])
    return Table(["Step", "Total", "Share", "Occurrences", "Shortest", "Mean", "Longest"], rows)


def _format_case_count(result: ComparisonResult) -> str:
    subject = result.subject
    draft_count = sum(not participation.case.confirmed for participation in subject.participations)
    cases_text = format_count(len(subject.participations), f"{format_kind(subject.complex)} case")
    return cases_text + (f" ({format_count(draft_count, 'draft')})" if draft_count else "")


def _explain_missing_pace(result: ComparisonResult) -> str:
    kind = format_kind(result.subject.complex)
    if not result.subject.participations:
        return f"There is no confirmed {kind} case to count yet."
    if not result.reference.case_count:
        return f"There is no other confirmed {kind} case to compare with yet."
    return f"No whole step can be compared with the reference, {result.reference.label}."


def _build_advice_row(result: ComparisonResult, timing: DurationComparison) -> list[Cell]:
    assert timing.reference and timing.slower_than
    procedure, reference_duration = result.comparison.reference.procedure, timing.reference
    fraction_text = (
        "nearly all" if timing.slower_than >= 0.95 else f"{int(10 * timing.slower_than)} in 10"
    )
    if timing.slower_than < 0.8:
        fraction_text = "3 in 4"
    verb = "took" if result.subject.case else "usually takes"
    return [
        Cell(
            get_display_name(timing.key, procedure),
            _make_step_link(result, timing.key),
            get_color(timing.key, procedure),
        ),
        Cell(
            f"{verb} {format_duration(timing.subject.median)}, slower than {fraction_text} "
            "of the reference's "
            f"{reference_duration.n:,} cases, whose median is "
            f"{format_duration(reference_duration.median)}."
        ),
    ]


def _build_percentile_cell(timing: DurationComparison | None, comparison: Comparison) -> Cell:
    if not timing or (fraction := timing.slower_than) is None:
        return Cell()
    text = format_ordinal(min(max(round(100 * fraction), 1), 99))
    return Cell(text, gauge=fraction, warning=comparison.is_slow(timing))


def _make_step_link(result: ComparisonResult, key: str) -> str | None:
    """Return a link to the step `key` in the latest case that has it, or None if none has.

    For idle time, the link points to the longest pause.
    """
    pairs = zip(result.subject.participations, result.comparison.profiles, strict=True)
    for participation, profile in reversed(list(pairs)):
        if key in profile.get_durations_s(result.comparison.with_pauses):
            starts_s = [
                occurrence.start_s
                for occurrence in profile.occurrences
                if key in (occurrence.step, OPERATING_TIME)
            ]
            pauses = [
                segment for segment in profile.timeline.segments[1:-1] if segment.step == IDLE
            ]
            pauses_by_duration = sorted(pauses, key=lambda segment: -segment.duration_s)
            return make_case_link(
                participation.case.id,
                [*starts_s, *(segment.start_s for segment in pauses_by_duration), 0][0],
            )
    return None


def _format_performer(department: Department, result: ComparisonResult, key: str) -> str:
    if not (case := result.subject.case) or key not in case.teaching.performers:
        return ""
    return f"by {department.names.get(case.teaching.performers[key] or 0, 'someone else')}"


def _explain_missing_time(result: ComparisonResult, key: str) -> str | None:
    """Return why the subject has no duration for `key`, or None if its row should be omitted."""
    subject = result.comparison.subject
    if key in (IDLE_TIME, OPERATING_TIME) or (
        subject.procedure.get_step(key).optional and not subject.performed_counts.get(key)
    ):
        return None
    if subject.performed_counts.get(key):
        return "cut off"
    return "not done" if subject.assessed_counts.get(key) else "not assessed"
