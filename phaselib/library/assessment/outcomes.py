"""A trainee's cases, ratings and complications, which need no timeline."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import fmean

from phaselib.library.assessment.ratings import RaterRole, Rating
from phaselib.library.assessment.review_records import Estimate
from phaselib.library.department import Department
from phaselib.library.records import CaseSummary
from phaselib.rubrics import Rubric
from phaselib.workflow.periods import Period


class Outcomes:
    """The outcomes of one procedure. Excluded cases never count, and drafts always do."""

    def __init__(self, department: Department, person_id: int | None = None) -> None:
        """Load the ratings of `person_id` only, or everyone's if it is None."""
        self.department, self._person_id = department, person_id
        self.settings = department.view.programme.get_settings(department.procedure.id)

    @cached_property
    def rubrics(self) -> list[Rubric]:
        return self.department.view.ratings.list_rubrics(self.department.procedure.id)

    def list_cases(self, person_id: int, period: Period | None = None) -> list[CaseSummary]:
        """Return the cases in which the person performed any step, oldest first."""
        return [
            participation.case
            for participation in self.department.list_participations(person_id)
            if participation.steps != frozenset() and not participation.case.teaching.excluded
            if period is None or period.contains(participation.case.reference_date)
        ]

    def list_performed_cases(self, person_id: int) -> list[CaseSummary]:
        """Return the cases in which the person performed at least half of the required steps."""
        required_ids = {step.id for step in self.department.procedure.steps if not step.optional}
        return [
            participation.case
            for participation in self.department.list_participations(person_id)
            if not participation.case.teaching.excluded
            if participation.steps is None
            or 2 * len(participation.steps & required_ids) >= len(required_ids)
        ]

    def list_recorded_cases(
        self, person_id: int, period: Period | None = None
    ) -> list[CaseSummary]:
        """Return those of `list_cases` whose complications, or their absence, were recorded."""
        cases = self.list_cases(person_id, period)
        return [case for case in cases if case.teaching.complications is not None]

    def compute_cusum(
        self, person_id: int, period: Period | None = None
    ) -> list[tuple[CaseSummary, float]]:
        """Return each recorded case that has a date, in date order, with the CUSUM after it."""
        cases = self.list_recorded_cases(person_id, period or Period())
        events = [bool(case.teaching.complications) for case in cases]
        return list(zip(cases, self.settings.cusum.compute_values(events), strict=True))

    def list_ratings(
        self,
        person_id: int,
        rubric_id: str,
        period: Period | None = None,
        role: RaterRole = "supervisor",
    ) -> list[tuple[CaseSummary, Rating]]:
        """Return the ratings of the cases whose surgeon is `person_id`, oldest case first."""
        return [
            (case, rating)
            for case, rating in self._ratings.get((person_id, rubric_id, role), ())
            if period is None or period.contains(case.reference_date)
        ]

    @cached_property
    def _ratings(self) -> dict[tuple[int | None, str, RaterRole], list[tuple[CaseSummary, Rating]]]:
        store, procedure_id = self.department.view.ratings, self.department.procedure.id
        ratings_by_case = defaultdict(list)
        for rating in store.list_for_procedure(procedure_id, self._person_id):
            ratings_by_case[rating.case_id].append(rating)
        groups = defaultdict(list)
        for case in self.department.summaries:
            for rating in () if case.teaching.excluded else ratings_by_case.get(case.id, ()):
                groups[case.surgeon_id, rating.rubric_id, rating.role].append((case, rating))
        return groups


def compute_item_mean(ratings: Iterable[tuple[CaseSummary, Rating]], item_id: str) -> Estimate:
    return compute_mean(
        [rating.scores[item_id] for _, rating in ratings if item_id in rating.scores]
    )


def compute_mean(values: Sequence[float]) -> Estimate:
    return Estimate(len(values), fmean(values) if values else None)
