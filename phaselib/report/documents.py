"""The contents of the reports on a case, on a trainee and on all trainees."""

import datetime
from collections.abc import Iterator, Mapping
from dataclasses import replace

from phaselib.errors import PhaselibError
from phaselib.formatting import format_date
from phaselib.library import Case, View
from phaselib.library.assessment.outcomes import Outcomes
from phaselib.library.department import ComparisonOptions, ComparisonResult, Department, format_kind
from phaselib.library.records import Comment
from phaselib.report import outcomes, svg, trainees, transitions
from phaselib.report.blocks import Block, Cell, Drawing, Drawings, Table, Text, make_case_link
from phaselib.report.durations import (
    build_caveats,
    build_duration_table,
    build_occurrence_table,
    build_summary,
)
from phaselib.report.learning_curves import build_learning_curves
from phaselib.timeline import format_duration
from phaselib.workflow.durations import compute_step_durations

DRAFT_WARNING = "Draft: a model found these steps, and no person has checked them."

_INCLUDES_DRAFTS_WARNING = "Draft: these figures include cases that no person has checked."
_MAX_TIMELINES = 20


def format_surgeon_and_date(case: Case, names: Mapping[int, str], presenting: bool) -> list[str]:
    surgeon = names.get(case.surgeon_id or 0, "Surgeon unknown")
    return [surgeon] if presenting else [surgeon, format_date(case.date)]


def list_teaching_labels(case: Case) -> list[str]:
    teaching = case.teaching
    return [
        *["★ Teaching example"] * teaching.starred,
        *["Complex"] * teaching.complex,
        *(teaching.complications or ()),
        *["Outside data"] * bool(case.source),
        *([f"Left out of all figures: {teaching.excluded}"] if teaching.excluded else ()),
    ]


def build_case_report(view: View, case: Case, reference_key: str | None) -> Iterator[Block]:
    if not (case.timeline and case.procedure):
        raise PhaselibError(f"{case.title} has no timeline to report on.")
    department = Department(view, case.procedure)
    result = department.compare_with(department.make_case_subject(case.id), reference_key)
    details = [
        department.procedure.name,
        *format_surgeon_and_date(case, department.names, view.presenting),
        "Confirmed" if case.confirmed else "Draft",
        *list_teaching_labels(case),
    ]
    yield Text(case.title, "title")
    yield Text(" · ".join(details), "note")
    if not case.confirmed:
        yield Text(DRAFT_WARNING, "warning")
    yield from (Text(warning, "warning") for warning in case.warnings)
    yield from build_summary(department, result)
    yield Text("Timeline", "heading")
    bars = trainees.build_stacked_bars(department, result.subject.participations)
    yield replace(bars, bars=[replace(bars.bars[0], name=Cell())])
    yield from _build_durations_and_deviations(department, result)
    durations = compute_step_durations(case.timeline, department.procedure).values()
    if any(len(duration.occurrences) > 1 for duration in durations):
        yield Text("Steps done more than once", "heading")
        yield build_occurrence_table(
            case.id, [duration for duration in durations if len(duration.occurrences) > 1]
        )
    case = view.stills.prepare_export(case)
    if frames := view.stills.get_key_frames(case):
        drawings = [
            Drawing(step.name, svg.embed_image(jpeg), f"at {format_duration(at_s)}", step.color)
            for step_id, (at_s, jpeg) in frames.items()
            for step in [department.procedure.get_step(step_id)]
        ]
        yield Text("Key frames", "heading")
        yield Drawings(drawings, column_count=4)
    yield from _build_workflow(result)
    yield from outcomes.build_case_assessment(view, case)
    if (comments := view.comments.list_comments(case.id)) or case.notes:
        yield Text("Comments", "heading")
        yield from [Text(case.notes)] * bool(case.notes)
        rows = [
            [
                Cell(format_duration(comment.at_s), make_case_link(case.id, comment.at_s)),
                _build_comment_cell(comment),
            ]
            for comment in comments
        ]
        yield from [Table(["Moment", "Comment"], rows, text_column_count=2)] * bool(rows)


def build_trainee_report(
    department: Department, person_id: int, options: ComparisonOptions
) -> Iterator[Block]:
    result = department.compare_with(
        department.make_person_subject(person_id, options), options.against
    )
    subject, person = result.subject, department.people[person_id]
    yield Text(person.name, "title")
    yield Text(trainees.describe_trainee(department, person_id, options), "note")
    all_time_subject = department.make_person_subject(person_id, replace(options, last=None))
    if not all(participation.case.confirmed for participation in all_time_subject.participations):
        yield Text(_INCLUDES_DRAFTS_WARNING, "warning")
    yield from build_summary(department, result)
    if subject.participations:
        yield from _build_durations_and_deviations(department, result)
        yield Text("Learning curves", "heading")
        yield from build_learning_curves(department.compare(all_time_subject, result.reference))
        yield Text("Latest cases", "heading")
        yield trainees.build_stacked_bars(
            department, subject.participations[-_MAX_TIMELINES:][::-1]
        )
        yield from _build_workflow(result)
    yield from trainees.build_advanced_steps(department, person_id, options)
    if not department.view.presenting:
        person_outcomes = Outcomes(department, person_id)
        yield from outcomes.build_complication_rates(person_outcomes, person_id, options.period)
        yield from outcomes.build_latest_ratings(person_outcomes, person_id, options.period)
    rows = [
        [
            Cell(f"{participation.case.title}, {format_duration(comment.at_s)}"),
            _build_comment_cell(comment),
        ]
        for participation in subject.participations[-_MAX_TIMELINES:][::-1]
        for comment in department.view.comments.list_comments(participation.case.id)
    ]
    if rows:
        yield Text("Comments", "heading")
        yield Table(["Moment", "Comment"], rows, text_column_count=2)


def build_all_trainees_report(
    department: Department, options: ComparisonOptions
) -> Iterator[Block]:
    """Yield the overview, then each trainee's report, which starts on a new page."""
    if not department.trainees:
        raise PhaselibError(f"No trainee has a case of {department.procedure.name.lower()}.")
    reference = department.get_reference(department.make_trainees_subject(options), options.against)
    yield Text("All trainees", "title")
    yield Text(f"{department.procedure.name}, {format_kind(options.complex)} cases", "note")
    if options.drafts:
        yield Text(_INCLUDES_DRAFTS_WARNING, "warning")
    yield from trainees.build_overview(department, options, reference)
    for person in department.trainees:
        yield from build_trainee_report(
            department, person.id, replace(options, against=reference.key)
        )


def _build_comment_cell(comment: Comment) -> Cell:
    written_on = format_date(datetime.date.fromtimestamp(comment.written_at))
    prefix = "Reply: " * bool(comment.parent_id)
    return Cell(prefix + comment.text, remark=", ".join(filter(None, [comment.author, written_on])))


def _build_durations_and_deviations(
    department: Department, result: ComparisonResult
) -> Iterator[Block]:
    yield Text("Durations", "heading")
    yield build_duration_table(department, result)
    yield from build_caveats(result)
    yield Text("Deviations", "heading")
    yield from transitions.build_deviations(result)


def _build_workflow(result: ComparisonResult) -> Iterator[Block]:
    yield Text("Workflow", "heading")
    yield from transitions.build_graphs(result)
    yield from transitions.build_scores(result)
