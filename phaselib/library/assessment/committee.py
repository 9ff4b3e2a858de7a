"""Each trainee's figures for a period and the period before it, over all procedures."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean, median

from phaselib.errors import PhaselibError
from phaselib.library import Person, View
from phaselib.library.assessment.outcomes import Outcomes, compute_item_mean, compute_mean
from phaselib.library.assessment.ratings import RaterRole
from phaselib.library.assessment.review_records import (
    Estimate,
    Measure,
    ProcedureFigures,
    StepFigures,
    TraineeReview,
)
from phaselib.library.department import ComparisonOptions, Department, Reference
from phaselib.rubrics import AUTONOMY_ID, OVERALL, OVERALL_ID, STEP_AUTONOMY_ID, Rubric
from phaselib.workflow.cohort import MIN_REFERENCE_SIZE
from phaselib.workflow.complications import ANY_COMPLICATION, count_complications
from phaselib.workflow.periods import Period


class Committee:
    def __init__(
        self,
        view: View,
        period: Period,
        person_id: int | None = None,
        procedure_id: str | None = None,
        against: str | None = None,
    ) -> None:
        """Review the person `person_id`, or all trainees if it is None."""
        view.reviews.check_readable(person_id)
        self._view, self.period, self._against = view, period, against
        self._periods = (period.previous, period)
        self._outcomes = [
            Outcomes(Department(view, other_id), person_id)
            for other_id in view.procedures.list_ids()
            if procedure_id in (None, other_id)
        ]
        self._references: dict[str, Reference] = {}
        self.people = [
            person
            for person in view.roster.list_people()
            if (person.id == person_id if person_id else person.role != "Staff")
        ]
        if person_id and not self.people:
            raise PhaselibError("That surgeon is no longer on the roster.")

    def list_reviews(self, include_steps: bool = True) -> list[TraineeReview]:
        if not self.people:
            raise PhaselibError("There is no trainee on the roster.")
        return [self._get_review(person, include_steps) for person in self.people]

    def _get_review(self, person: Person, include_steps: bool) -> TraineeReview:
        """Return the signed review of this period if there is one, or else the current figures."""
        if signed_review := self._view.reviews.get_signed(person.id, self.period):
            return signed_review
        year = person.get_year_on(self.period.until)
        return TraineeReview(
            person.id,
            person.name,
            person.role + (f", year {year}" if year else ""),
            self.period,
            tuple(
                self._compute_figures(outcomes, person.id, include_steps)
                for outcomes in self._outcomes
                if outcomes.department.list_participations(person.id)
                or outcomes.settings.min_case_count
            ),
            self._view.reviews.list_goals(person.id),
        )

    def _compute_figures(
        self, outcomes: Outcomes, person_id: int, include_steps: bool
    ) -> ProcedureFigures:
        dates = [case.reference_date for case in outcomes.list_performed_cases(person_id)]
        previous_count, current_count = (sum(map(p.contains, dates)) for p in self._periods)
        reference_label, steps = (
            self._compute_steps(outcomes, person_id) if include_steps else ("", ())
        )
        return ProcedureFigures(
            outcomes.department.procedure.name,
            previous_count,
            current_count,
            sum(map(Period(until=self.period.until).contains, dates)),
            outcomes.settings.min_case_count,
            dates.count(None),
            (
                *self._compute_rating_measures(outcomes, person_id),
                *self._compute_complication_measures(outcomes, person_id),
            ),
            reference_label,
            steps,
        )

    def _compute_rating_measures(self, outcomes: Outcomes, person_id: int) -> Iterator[Measure]:
        def estimate_item(item_id: str, role: RaterRole, period: Period) -> Estimate:
            ratings = outcomes.list_ratings(person_id, OVERALL_ID, period, role)
            return compute_item_mean(ratings, item_id)

        def estimate_rubric(rubric: Rubric, period: Period) -> Estimate:
            all_scores = [
                rating.scores.values()
                for _, rating in outcomes.list_ratings(person_id, rubric.id, period)
            ]
            if rubric.satisfactory_total is None:
                return compute_mean([fmean(scores) for scores in all_scores])
            totals = [sum(scores) for scores in all_scores if len(scores) == len(rubric.items)]
            return Estimate(
                len(totals), sum(total >= rubric.satisfactory_total for total in totals)
            )

        def estimate_periods(estimate: Callable[[Period], Estimate]) -> tuple[Estimate, Estimate]:
            return estimate(self._periods[0]), estimate(self._periods[1])

        roles: dict[RaterRole, str] = {"supervisor": "", "self": ", self-rated"}
        for role, suffix in roles.items():
            for item in OVERALL.items if role == "supervisor" else OVERALL.items[:2]:
                previous, current = estimate_periods(partial(estimate_item, item.id, role))
                if previous.count or current.count or (item.id == AUTONOMY_ID and not suffix):
                    scale = f"1 to {len(item.levels)}"
                    yield Measure(item.name + suffix, "mean", previous, current, scale)
        for rubric in outcomes.rubrics:
            if rubric.id in (OVERALL_ID, STEP_AUTONOMY_ID):
                continue
            previous, current = estimate_periods(partial(estimate_rubric, rubric))
            if not (previous.count or current.count):
                continue
            note = "" if rubric.is_established else ", not validated"
            if rubric.satisfactory_total is None:
                max_score = max(rubric.get_score_range(item.id)[-1] for item in rubric.items)
                scale = f"{rubric.first_score} to {max_score}{note}"
                yield Measure(rubric.name, "mean", previous, current, scale)
            else:
                yield Measure(rubric.name, "rate", previous, current, f"satisfactory{note}")

    def _compute_complication_measures(
        self, outcomes: Outcomes, person_id: int
    ) -> Iterator[Measure]:
        previous_cases, current_cases = (
            [
                case.teaching.complications or ()
                for case in outcomes.list_recorded_cases(person_id, period)
            ]
            for period in self._periods
        )
        previous, current = map(count_complications, (previous_cases, current_cases))
        for name in dict.fromkeys([ANY_COMPLICATION, *current, *previous]):
            yield Measure(
                name,
                "rate",
                Estimate(len(previous_cases), previous.get(name, 0)),
                Estimate(len(current_cases), current.get(name, 0)),
            )

    def _compute_steps(
        self, outcomes: Outcomes, person_id: int
    ) -> tuple[str, tuple[StepFigures, ...]]:
        """Return the reference's label and each step's figures. Times are of routine cases."""
        department = outcomes.department
        options = ComparisonOptions(
            last=None, period=Period(self._periods[0].since, self.period.until)
        )
        if department.procedure.id not in self._references:
            self._references[department.procedure.id] = department.get_reference(
                department.make_trainees_subject(options), self._against
            )
        reference = self._references[department.procedure.id]
        subject = department.make_person_subject(person_id, options)
        comparison = department.compare(subject, reference).comparison
        durations_by_period = [
            [
                profile.get_durations_s(comparison.with_pauses)
                for participation, profile in zip(
                    subject.participations, comparison.profiles, strict=True
                )
                if period.contains(participation.case.reference_date)
            ]
            for period in self._periods
        ]
        ratings_by_period = [
            outcomes.list_ratings(person_id, STEP_AUTONOMY_ID, period) for period in self._periods
        ]
        steps = []
        for step in department.procedure.steps:
            autonomies = [compute_item_mean(ratings, step.id) for ratings in ratings_by_period]
            times = [
                Estimate(len(values), median(values) if values else None)
                for cases in durations_by_period
                for values in [[durations[step.id] for durations in cases if step.id in durations]]
            ]
            # The trainee reads the signed review, and a smaller reference would reveal its cases.
            distribution = comparison.reference_durations.get(step.id)
            reference_s = (
                Estimate(distribution.n, distribution.median)
                if distribution and distribution.n >= MIN_REFERENCE_SIZE
                else Estimate()
            )
            if any(estimate.count for estimate in (*autonomies, *times)):
                steps.append(
                    StepFigures(
                        step.name,
                        step.color,
                        autonomies[0],
                        autonomies[1],
                        times[0],
                        times[1],
                        reference_s,
                    )
                )
        credit = comparison.reference.credit
        return reference.label + (f". Source: {credit}" if credit else ""), tuple(steps)
