"""Builds the sample library. As a program, it takes the directory and prints its progress."""

import datetime
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from phaselib.demo import model
from phaselib.demo.assessments import add_assessments
from phaselib.demo.simulation import simulate
from phaselib.demo.synthetic_video import NAME_BOX, write_synthetic_video
from phaselib.errors import get_user_message
from phaselib.formats.entry import AnnotatedCase
from phaselib.jobs import worker
from phaselib.library import Case, CaseDetails, Library, View
from phaselib.library.records import JobKind
from phaselib.library.storage.job_queue import JobQueue
from phaselib.procedures import Procedure, load_bundled_procedure
from phaselib.progress import Progress, scale_progress
from phaselib.timeline import Span, Timeline
from phaselib.workflow.published import load_published_cohorts

# Name, training year, case count, and the factor on durations in the first case.
_ROSTER = (
    ("Staff A", None, 9, 1.0),
    ("Staff B", None, 9, 1.0),
    ("Trainee D", 2, 7, 2.0),
    ("Trainee C", 3, 12, 1.5),
    ("Trainee B", 3, 14, 2.1),
    ("Trainee A", 2, 18, 2.3),
)
_VIDEO_CASE_STATUSES = {"Staff B": "confirmed", "Trainee B": "draft", "Trainee A": "draft"}
"""The surgeons whose last case has a recording, with that case's status."""
_FRAME_RATES = {"cholecystectomy": Fraction(1, 4), "cataract": Fraction(1)}
_COMMENTS = ("Good, steady hands here.", "Stop and find the view again before going on.")


@dataclass(frozen=True)
class _CasePlan:
    title: str
    surgeon: str
    details: CaseDetails
    timeline: Timeline
    complex: bool
    is_shared: bool
    has_video: bool


def build(library: Library, progress: Progress) -> None:
    view, rng = View(library), np.random.default_rng(0)
    people = {
        name: view.roster.save(None, name, "Trainee" if year else "Staff", year)
        for name, year, *_ in sorted(_ROSTER)
    }
    view.masks.save(None, "Theatre 1", [NAME_BOX], for_new_cases=True)
    model.write_random_backbone(library)
    for index, procedure in enumerate(map(load_bundled_procedure, _FRAME_RATES)):
        report_progress = scale_progress(
            progress, index / len(_FRAME_RATES), (index + 1) / len(_FRAME_RATES)
        )
        plan = sorted(
            _plan_cases(procedure, people, rng),
            key=lambda planned: (planned.has_video, planned.details.date),
        )
        report_progress("Training a model on drawn recordings", 0.1)
        model.train(library, procedure, [planned.timeline for planned in plan])
        for case_number, planned in enumerate(plan):
            if planned.has_video:
                report_progress(
                    "Drawing and analysing recordings", 1 - (len(plan) - case_number) / 12
                )
                case = _add_video_case(library, procedure, planned, case_number)
                _annotate(view, case, procedure)
            else:
                case_id = view.importer.add(
                    AnnotatedCase(planned.title, library.root, planned.timeline),
                    planned.details,
                )
                _add_teaching_notes(view, case_id, planned, procedure, people["Staff A"], rng)
    add_assessments(library, people, rng)
    progress("Making a gallery", 0.97)
    newest = view.list_cases(limit=1)[0]
    active_model = view.registry.get_active(newest.procedure or "")
    assert active_model
    view.galleries.request_job(newest, active_model)
    _run_next_job(library, "gallery")
    library.sample_note.write_text("Every case in this library is simulated.\n", "utf-8")


def _plan_cases(
    procedure: Procedure, people: dict[str, int], rng: np.random.Generator
) -> Iterator[_CasePlan]:
    cohort = next(iter(load_published_cohorts(procedure).values()))
    optional = [step.id for step in procedure.steps if step.optional]
    for name, year, case_count, initial_factor in _ROSTER:
        step_factors = {
            key: rng.lognormal(0, 0.25 * bool(year)) for key in cohort.get_durations(False)
        }
        for case_number in range(1, case_count + 1):
            level = float(initial_factor ** (1 - 0.27 * np.log(case_number)))
            is_complex, is_last = case_number % 8 == 5, case_number == case_count
            duration_factors = {
                key: level * step_factor * (1.3 if is_complex else 1)
                for key, step_factor in step_factors.items()
            }
            extra = str(rng.choice(optional)) if optional and is_complex else None
            age = datetime.timedelta(round(330 * (1 - case_number / case_count)) + case_count % 5)
            yield _CasePlan(
                f"{procedure.id.capitalize()} {name[0]}{name[-1]}-{case_number}",
                name,
                CaseDetails(procedure.id, people[name], datetime.date.today() - age),
                simulate(cohort, duration_factors, rng, extra),
                is_complex and not is_last,
                is_shared=bool(year == 2 and case_number <= 3),
                has_video=is_last and name in _VIDEO_CASE_STATUSES,
            )


def _add_video_case(library: Library, procedure: Procedure, planned: _CasePlan, seed: int) -> Case:
    view = View(library)
    with library.create_temporary_directory() as directory:
        path = write_synthetic_video(
            directory / "drawn.mp4", procedure, planned.timeline, _FRAME_RATES[procedure.id], seed
        )
        case_id = view.uploads.add_file(path, f"{planned.title}.mp4", planned.details).case_id
    _run_next_job(library, "analysis")
    case = view.get_case(case_id)
    assert case and case.timeline, case and case.rejection
    if _VIDEO_CASE_STATUSES[planned.surgeon] == "confirmed":
        view.revisions.store(case, planned.timeline)
    return case


def _run_next_job(library: Library, kind: JobKind) -> None:
    """Run the next job of `kind` in this process, which avoids importing torch for each."""
    if job := JobQueue(library).claim(kind):
        worker.run(library, job)


def _add_teaching_notes(
    view: View,
    case_id: str,
    planned: _CasePlan,
    procedure: Procedure,
    supervisor: int,
    rng: np.random.Generator,
) -> None:
    if rng.random() < (0.4 if planned.complex else 0.05):
        view.edit([case_id], complications=[str(rng.choice(procedure.complications[:3]))])
    else:
        view.edit([case_id], complications=[])
    if planned.complex:
        view.edit([case_id], complex=True)
    if planned.is_shared and (case := view.get_case(case_id)):
        view.performers.assign(case, {step.id: supervisor for step in procedure.steps[2:4]})


def _annotate(view: View, case: Case, procedure: Procedure) -> None:
    assert case.timeline
    occurrences = case.timeline.list_occurrences()
    for text, occurrence in zip(_COMMENTS, occurrences[2::2], strict=False):
        view.comments.save_comment(case, occurrence.start_s + 2, text)
    span = Span(occurrences[2].start_s, min(occurrences[2].end_s, occurrences[2].start_s + 30))
    view.playlists.add(f"{procedure.name}: next meeting", [(case, span, "")])


def _print_progress(stage: str, fraction: float) -> None:
    print(json.dumps([stage, fraction]), flush=True)


if __name__ == "__main__":
    try:
        build(Library(Path(sys.argv[1])), _print_progress)
    except Exception as error:
        if not (message := get_user_message(error)):
            raise
        _print_progress(message, 1)
        sys.exit(1)
