"""Simulated ratings, questions, goals and a signed review for the sample department."""

import datetime

import numpy as np

from phaselib.library import Case, Library, View, Viewer
from phaselib.library.assessment.committee import Committee
from phaselib.library.assessment.programme import ProgrammeSettings
from phaselib.library.assessment.ratings import RaterRole, store_score
from phaselib.library.department import Department
from phaselib.library.records import CaseSummary
from phaselib.rubrics import OVERALL_ID, Rubric
from phaselib.workflow.periods import Period

_MIN_CASE_COUNT = 40
_SUPERVISORS = ("Staff A", "Staff B")
_QUESTIONS = (
    "Was my view good enough to go on at this point?",
    "I lost time here. What would you have done differently?",
)
_ANSWER = "Pause first and improve the exposure. The rest was well controlled."
_GOALS = ("Finish the main step without active help.", "Ask for a review of every fifth case.")


def add_assessments(library: Library, people: dict[str, int], rng: np.random.Generator) -> None:
    view = View(library)
    for procedure_id in view.procedures.list_ids():
        view.programme.save_settings(procedure_id, ProgrammeSettings(_MIN_CASE_COUNT))
        department, rubrics = (
            Department(view, procedure_id),
            view.ratings.list_rubrics(procedure_id),
        )
        for person in department.trainees:
            participations = department.list_participations(person.id)
            for participation in participations:
                supervisor_id = people[_SUPERVISORS[participation.number % 2]]
                view.edit([participation.case.id], supervisor_id=supervisor_id)
                if participation is not participations[-1]:  # the last one waits on Home
                    skill = min(0.1 + participation.number / 20, 0.85)
                    _rate_case(library, participation.case, supervisor_id, rubrics, skill, rng)
    drafts = [case for case in view.list_cases() if case.parts and not case.confirmed]
    for index, case in enumerate(drafts):
        _add_feedback(library, case, index)
    _sign_previous_review(view, people["Trainee A"])


def _rate_case(
    library: Library,
    case: CaseSummary,
    supervisor_id: int,
    rubrics: list[Rubric],
    skill: float,
    rng: np.random.Generator,
) -> None:
    """Store scores around `skill`, a fraction of each scale, dated on the day of the case."""
    assert case.date and case.surgeon_id
    rated_at = datetime.datetime.combine(case.date, datetime.time(17)).timestamp()
    raters: dict[RaterRole, int] = {"supervisor": supervisor_id, "self": case.surgeon_id}
    with library.begin_write() as db:
        for rubric in rubrics:
            for role, rater_id in raters.items():
                if (role == "self" and rubric.id != OVERALL_ID) or rng.random() < 0.2:
                    continue
                for item in rubric.items:
                    if (
                        item.step
                        and case.timeline
                        and item.step not in {s.step for s in case.timeline.segments}
                    ):
                        continue
                    mean = (
                        0.3 + 0.6 * case.teaching.complex
                        if item.id in ("difficulty", "grade")
                        else skill
                    )
                    mean += 0.35 * (rubric.satisfactory_total is not None)
                    fraction = np.clip(rng.normal(mean, 0.15), 0, 1)
                    score = rubric.first_score + round(float(fraction) * (len(item.levels) - 1))
                    store_score(db, case.id, role, rater_id, rubric.id, item.id, score, rated_at)


def _add_feedback(library: Library, case: Case, index: int) -> None:
    """Add a question, and to every second case also its answer, a complication and stills."""
    assert case.timeline and case.surgeon_id and case.supervisor_id
    occurrences = case.timeline.list_occurrences()
    trainee_view = View(library, Viewer(case.surgeon_id, access="trainee"))
    comment_id = trainee_view.comments.request_review(
        case, occurrences[1].end_s - 5, _QUESTIONS[index % 2], case.supervisor_id
    )
    if index % 2:
        view = View(library, Viewer(case.supervisor_id, access="educator"))
        view.comments.reply(case, comment_id, _ANSWER)
        name = view.procedures.load(case.timeline.procedure).complications[0]
        view.complications.add(case, name, occurrences[3].start_s + 4)
        for rubric in view.ratings.list_rubrics(case.procedure):
            for still_index in range(rubric.still_count):
                view.rubric_stills.add(
                    case, rubric.id, occurrences[1].end_s - 8 * (still_index + 1)
                )


def _sign_previous_review(view: View, person_id: int) -> None:
    for text in _GOALS:
        view.reviews.add_goal(person_id, text)
    [review] = Committee(view, Period.from_bounds(None, None).previous, person_id).list_reviews()
    view.reviews.sign(review, "Progressing as expected. Review again in six months.", "Staff A")
    view.reviews.set_goal_met(person_id, review.goals[0].id, True)
