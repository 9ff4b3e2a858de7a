"""Anonymization of records for presentation mode, which hides all names and user-entered text."""

from dataclasses import replace

from phaselib.formatting import format_column_name
from phaselib.library.records import Case, CaseSummary, Job, Person, TeachingNotes

_REDACTED_MESSAGE = "Leave presentation mode to read why."


def format_case_title(number: int) -> str:
    return f"Case {number}"


def anonymize_case(case: Case) -> Case:
    """Return `case` anonymized. File paths are kept for the routes, so pages must not show them."""
    return replace(
        case,
        title=format_case_title(case.number),
        notes="",
        date=None,
        parts=tuple(replace(part, name="") for part in case.parts),
        teaching=_anonymize_teaching_notes(case.teaching),
        rejection=case.rejection
        and replace(case.rejection, reason=f"No timeline. {_REDACTED_MESSAGE}"),
        warnings=(f"This case has a warning. {_REDACTED_MESSAGE}",) if case.warnings else (),
        analysis=anonymize_job(case.analysis),
        scan=anonymize_job(case.scan),
        gallery=anonymize_job(case.gallery),
        speech=anonymize_job(case.speech),
    )


def anonymize_summary(summary: CaseSummary) -> CaseSummary:
    teaching = _anonymize_teaching_notes(summary.teaching)
    return replace(summary, title=format_case_title(summary.number), date=None, teaching=teaching)


def anonymize_job(job: Job | None) -> Job | None:
    return replace(job, error=_REDACTED_MESSAGE) if job and job.error else job


def anonymize_people(people: list[Person]) -> list[Person]:
    """Return `people` named by role and letter. Letters follow the ids, so they reveal no name."""
    return [
        replace(person, name=f"{person.role} {format_column_name(index)}")
        for index, person in enumerate(sorted(people, key=lambda person: person.id))
    ]


def _anonymize_teaching_notes(teaching: TeachingNotes) -> TeachingNotes:
    return replace(teaching, complications=None, excluded=teaching.excluded and "Reason hidden")
