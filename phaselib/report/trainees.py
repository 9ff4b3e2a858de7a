"""The trainee overview, each trainee's advanced steps, and the case log."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import log

from phaselib.formats.sheet_writer import Rows
from phaselib.formatting import format_count, format_date
from phaselib.library import Person
from phaselib.library.assessment.outcomes import Outcomes
from phaselib.library.department import (
    ComparisonOptions,
    ComparisonResult,
    Department,
    Participation,
    Reference,
    format_kind,
)
from phaselib.report.blocks import (
    Bar,
    Bars,
    Block,
    Cell,
    Table,
    Text,
    make_case_link,
    serialize_segments,
)
from phaselib.report.durations import format_pace, get_display_name
from phaselib.report.learning_curves import describe_trend, fit_curve, list_points
from phaselib.rubrics import OVERALL, OVERALL_ID
from phaselib.timeline import format_duration
from phaselib.workflow.cohort import PACE
from phaselib.workflow.comparison import DurationComparison
from phaselib.workflow.periods import Period
from phaselib.workflow.profile import IDLE_TIME, OPERATING_TIME

_MAX_SHADED_RATIO = 3


def _describe_role(department: Department, person: Person) -> str:
    """Return the role of `person`, with the training year except in presentation mode.

    In a small department, the year would identify the person.
    """
    shows_year = person.training_year and not department.view.presenting
    return person.role + (f", year {person.training_year}" if shows_year else "")


def build_overview(
    department: Department, options: ComparisonOptions, reference: Reference
) -> Iterator[Block]:
    rows = []
    for person in department.trainees:
        participations = department.list_participations(person.id)
        drafts = [
            participation.case
            for participation in participations
            if participation.case.timeline and not participation.case.confirmed
        ]
        recent_result, all_time_result = (
            department.compare(
                department.make_person_subject(person.id, comparison_options), reference
            )
            for comparison_options in (options, replace(options, last=None))
        )
        pace, last_case = recent_result.comparison.pace, participations[-1].case
        url = f"/trainees?procedure={department.procedure.id}&person={person.id}"
        rows.append(
            [
                Cell(person.name, url, remark=_describe_role(department, person)),
                Cell(describe_trend(fit_curve(list_points(all_time_result, PACE)))),
                Cell(format_pace(pace), remark=f"n = {len(recent_result.subject.participations)}"),
                Cell(_format_confirmed_count(participations)),
                Cell(str(len(drafts)), make_case_link(drafts[0].id)) if drafts else Cell("0"),
                Cell(
                    format_date(last_case.date) if last_case.date else last_case.title,
                    make_case_link(last_case.id),
                ),
            ]
        )
    headings = [
        "Trainee",
        "Trend",
        f"Time against {reference.name}",
        "Cases",
        "Drafts waiting",
        "Last case",
    ]
    yield Table(headings, rows, text_column_count=2)
    cases_text = f"last {options.last}" if options.last else "counted"
    if options.period:
        yield Text(f"Times and trends are of the cases {_describe_period(options.period)}.", "note")
    yield Text(
        (
            f"The time compares a trainee's own steps with {reference.label}, as the "
            f"median of their {cases_text} {format_kind(options.complex)} cases. "
            "The trend runs from their first case to their last. Speed is not competence."
        )
        + " Drafts are counted, and no person has checked those." * options.drafts
        + (f" Source: {reference.bundled.credit}." if reference.bundled else ""),
        "note",
    )


def build_step_comparison(results: Sequence[ComparisonResult]) -> Table:
    """Return each subject's median time for each step, relative to the reference's."""
    procedure = results[0].comparison.reference.procedure
    keys = [step.id for step in procedure.steps if not step.optional]
    keys += [IDLE_TIME] * any(IDLE_TIME in result.comparison.timings for result in results)

    def build_cell(timing: DurationComparison | None) -> Cell:
        if not (timing and timing.ratio):
            return Cell()
        heat = min(max(log(timing.ratio, _MAX_SHADED_RATIO), -1), 1)
        return Cell(f"{timing.ratio - 1:+.0%}", remark=f"n = {timing.subject.n}", heat=heat)

    rows = [
        [Cell(result.subject.name), *(build_cell(result.comparison.timings.get(k)) for k in keys)]
        for result in results
    ]
    return Table(["Trainee", *(get_display_name(key, procedure) for key in keys)], rows)


def describe_trainee(department: Department, person_id: int, options: ComparisonOptions) -> str:
    return " · ".join(
        [
            _describe_role(department, department.people[person_id]),
            f"{department.procedure.name}, {format_kind(options.complex)} cases",
            _format_confirmed_count(department.list_participations(person_id)),
            *(
                [f"Figures of the cases {_describe_period(options.period)}"]
                if options.period
                else []
            ),
        ]
    )


def _describe_period(period: Period) -> str:
    return period.label if period.label[0].isalpha() else f"from {period.label}"


def _format_confirmed_count(participations: Sequence[Participation]) -> str:
    confirmed_count = sum(participation.case.confirmed for participation in participations)
    return f"{confirmed_count:,} of {len(participations):,} confirmed"


def build_advanced_steps(
    department: Department, person_id: int, options: ComparisonOptions
) -> Iterator[Block]:
    """Yield the counts of advanced steps in all the person's counted cases."""
    participations_by_kind = [
        department.make_person_subject(
            person_id, replace(options, complex=is_complex, last=None)
        ).participations
        for is_complex in (False, True)
    ]

    def build_fraction_cell(count: int, total_count: int) -> Cell:
        return (
            Cell(f"{count} of {total_count}", remark=f"{count / total_count:.0%}")
            if total_count
            else Cell(remark="Not assessed")
        )

    rows = []
    for step in (step for step in department.procedure.steps if step.optional):
        profiles_by_kind = (
            [department.get_profile(participation) for participation in participations]
            for participations in participations_by_kind
        )
        counts = (
            (
                sum(step.id in profile.present_steps for profile in profiles),
                sum(step.id in profile.assessed for profile in profiles),
            )
            for profiles in profiles_by_kind
        )
        rows.append(
            [Cell(step.name, colour=step.color), *(build_fraction_cell(*count) for count in counts)]
        )
    rows = [
        [
            name,
            *(
                cell if participations else Cell(remark="No cases")
                for cell, participations in zip(cells, participations_by_kind, strict=True)
            ),
        ]
        for name, *cells in rows
    ]
    if rows:
        yield Text("Advanced steps", "heading")
        yield Table(["", "Routine cases", "Complex cases"], rows)
        yield Text(
            "Each is counted among the cases in which it was looked for and theirs to do.", "note"
        )
    if excluded_count := sum(
        bool(participation.case.teaching.excluded)
        for participation in department.list_participations(person_id)
    ):
        yield Text(f"Left out: {format_count(excluded_count, 'excluded case')}.", "note")


def build_stacked_bars(
    department: Department,
    participations: Sequence[Participation],
    normalized: bool = False,
    second_group_index: int | None = None,
) -> Bars:
    timelines = [
        (participation.case, participation.case.timeline)
        for participation in participations
        if participation.case.timeline
    ]
    longest_s = max((timeline.duration_s for _, timeline in timelines), default=0)
    bars = [
        Bar(
            Cell(case.title, make_case_link(case.id), remark="" if case.confirmed else "draft"),
            serialize_segments(timeline, department.procedure),
            timeline.duration_s if normalized else longest_s,
            format_duration(timeline.trimmed_duration_s),
        )
        for case, timeline in timelines
    ]
    present_steps = {segment.step for _, timeline in timelines for segment in timeline.segments}
    steps = (
        department.procedure.get_step(step_id)
        for step_id in department.procedure.step_ids
        if step_id in present_steps
    )
    return Bars(bars, [Cell(step.name, colour=step.color) for step in steps], second_group_index)


def build_case_log(department: Department, person_id: int | None) -> Rows:
    """Yield the headings, then a row for each person and case, with their own steps' seconds."""
    procedure = department.procedure
    keys = [
        *(step.id for step in procedure.steps),
        *[IDLE_TIME] * procedure.marks_idle,
        OPERATING_TIME,
    ]
    yield [
        *("Case", "Surgeon", "Their case number", "Date", "Training year", "Status", "Kind"),
        *("Share", "Complications", "Excluded because"),
        *(f"{get_display_name(key, procedure)} (s)" for key in keys),
        "Supervisor",
        *(item.name for item in OVERALL.items),
    ]
    outcomes, get_name = Outcomes(department, person_id), cache(department.view.roster.get_name)
    for surgeon_id in (
        [person_id]
        if person_id
        else [*department.people, *[None] * department.view.viewer.is_educator]
    ):
        person = department.people.get(surgeon_id or 0)
        # The supervisor's own rating is sorted last, so that it overrides the others.
        ratings = sorted(
            outcomes.list_ratings(surgeon_id or 0, OVERALL_ID),
            key=lambda pair: (pair[1].rater_id == pair[0].supervisor_id, pair[1].rated_at),
        )
        scores_by_case = {case.id: rating.scores for case, rating in ratings}
        for participation in (
            participation
            for participation in department.list_participations(surgeon_id)
            if person_id or not participation.case.source
        ):
            case, teaching = participation.case, participation.case.teaching
            durations_s = (
                department.get_profile(participation).get_durations_s(False)
                if case.timeline
                else {}
            )
            yield [
                case.title,
                person.name if person else None,
                participation.number if person else None,
                case.date,
                person.get_year_on(case.date)
                if person and not department.view.presenting
                else None,
                "confirmed" if case.confirmed else "draft" if case.timeline else "no timeline",
                format_kind(teaching.complex),
                "all steps" if participation.steps is None else "some steps",
                None
                if teaching.complications is None
                else ", ".join(teaching.complications) or "none",
                teaching.excluded,
                *(round(durations_s[name], 1) if name in durations_s else None for name in keys),
                get_name(case.supervisor_id),
                *(scores_by_case.get(case.id, {}).get(item.id) for item in OVERALL.items),
            ]
