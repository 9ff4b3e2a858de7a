"""Subjects and references for comparisons among a library's cases of one procedure.

Pages, commands and reports all get their comparison results from this module.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from phaselib.errors import PhaselibError
from phaselib.library import Person, View
from phaselib.library.records import CaseSummary
from phaselib.procedures import Procedure
from phaselib.timeline import Span
from phaselib.workflow.cohort import MIN_REFERENCE_SIZE, Cohort
from phaselib.workflow.comparison import Comparison, DurationComparison
from phaselib.workflow.periods import Period
from phaselib.workflow.profile import Profile
from phaselib.workflow.published import load_published_cohorts

RECENT_CASE_COUNT = 10
"""Default number of a trainee's most recent cases that a comparison includes."""

# A peer's case number matches within this many cases, or this fraction of the number if larger.
_MIN_CASE_NUMBER_TOLERANCE = 5
_CASE_NUMBER_TOLERANCE_FRACTION = 0.2

_ProfileKey = tuple[str, int | None, Span | None, frozenset[str] | None]
_profile_cache: dict[Procedure, dict[_ProfileKey, Profile]] = {}


@dataclass(frozen=True, eq=False)
class Participation:
    """The steps that one person performed in one case."""

    case: CaseSummary
    person_id: int | None
    steps: frozenset[str] | None
    """Step ids, or None if the person performed the whole case."""
    number: int
    """1-based position among the person's cases, including those that comparisons skip."""


@dataclass(frozen=True)
class ComparisonOptions:
    """Selects the cases of a person to include, and the reference to compare with."""

    against: str | None = None
    """A key of `Department.list_references`, `person:ID` or `case:ID`. None for the default."""
    complex: bool = False
    drafts: bool = False
    last: int | None = RECENT_CASE_COUNT
    """Number of most recent cases to include, or None for all."""
    period: Period | None = None
    """If set, only the person's cases with a date in it are included."""


@dataclass(frozen=True, eq=False)
class Subject:
    """The case, person or group of people that is compared with a reference."""

    name: str
    participations: Sequence[Participation]
    complex: bool
    people: frozenset[int]
    """Ids of the people whose cases are excluded from references. Empty for a single case."""
    source: str | None = None
    """The subject's outside data set, whose cases then take the place of the department's."""

    @property
    def case(self) -> CaseSummary | None:
        """The case if the subject is a single case, otherwise None."""
        return None if self.people or len(self.participations) != 1 else self.participations[0].case


@dataclass(frozen=True, eq=False)
class Reference:
    """A set of library cases, or a bundled cohort, that a subject is compared with."""

    key: str
    name: str
    _participations: Sequence[Participation] = ()
    bundled: Cohort | None = None
    source: str = ""
    """Display name of the imported outside data set that the cases come from, if any."""

    @cached_property
    def participations(self) -> list[Participation]:
        """The participations in cases that the viewer can read."""
        return [
            participation for participation in self._participations if participation.case.is_visible
        ]

    @property
    def reveals_hidden_cases(self) -> bool:
        """Whether the cases hidden from the viewer are so few that statistics would reveal them."""
        cases = (participation.case for participation in self._participations)
        hidden_case_ids = {case.id for case in cases if not case.is_visible}
        return 0 < len(hidden_case_ids) < MIN_REFERENCE_SIZE

    @cached_property
    def case_count(self) -> int:
        return (
            self.bundled.n
            if self.bundled
            else len({participation.case.id for participation in self._participations})
        )

    @property
    def label(self) -> str:
        return f"{self.name} (n = {self.case_count:,})"


@dataclass(frozen=True, eq=False)
class ComparisonResult:
    subject: Subject
    reference: Reference
    comparison: Comparison


class Department:
    """A library's cases of one procedure, indexed by the people who performed them."""

    def __init__(self, view: View, procedure_id: str) -> None:
        self.view, self.procedure = view, view.procedures.load(procedure_id)
        summaries, viewer = view.list_reference_candidates(procedure_id), view.viewer
        self.summaries = [summary for summary in summaries if summary.is_visible]
        roster = view.roster.list_people(include_outside=True)
        self.names = {person.id: person.name for person in roster}
        self.people = {
            person.id: person for person in roster if viewer.is_educator or person.id == viewer.id
        }
        """The people whose statistics the viewer may see, by id."""
        self._anonymous_people = view.roster.list_anonymous_people()
        self._participations_by_person: dict[int | None, list[Participation]] = defaultdict(list)
        self._surgeon_participations: dict[str, Participation] = {}
        self._cohorts: dict[Reference, Cohort] = {}
        for case in summaries:
            for person_id, steps in self._get_steps_by_performer(case).items():
                participations = self._participations_by_person[person_id]
                participations.append(
                    Participation(case, person_id, steps, len(participations) + 1)
                )
            self._surgeon_participations[case.id] = self._participations_by_person[case.surgeon_id][
                -1
            ]
        # Profiles cache their computations, so retain each one while its revision is current.
        current_revisions = {(case.id, case.revision) for case in summaries}
        cached_profiles = list(_profile_cache.get(self.procedure, {}).items())
        self._profiles = _profile_cache[self.procedure] = {
            key: profile for key, profile in cached_profiles if key[:2] in current_revisions
        }

    @property
    def trainees(self) -> list[Person]:
        """The department's non-staff people who have a case of this procedure."""
        local_people = (person for person in self.people.values() if not person.source)
        return [
            person
            for person in local_people
            if person.role != "Staff" and person.id in self._participations_by_person
        ]

    def list_participations(self, person_id: int | None) -> list[Participation]:
        return [
            participation
            for participation in self._participations_by_person.get(person_id, ())
            if participation.case.is_visible
        ]

    def list_improvement_targets(self, result: ComparisonResult) -> list[DurationComparison]:
        """Return the durations to improve. For a case, consider only its surgeon's steps."""
        case = result.subject.case
        return result.comparison.list_improvement_targets(
            self._surgeon_participations[case.id].steps if case else None
        )

    def get_profile(self, participation: Participation) -> Profile:
        case = participation.case
        assert case.timeline
        key = (case.id, case.revision, case.trim, participation.steps)
        if key not in self._profiles:
            self._profiles[key] = Profile(case.timeline, self.procedure, participation.steps)
        return self._profiles[key]

    def make_case_subject(self, case_id: str) -> Subject:
        if not (
            (participation := self._surgeon_participations.get(case_id))
            and participation.case.timeline
            and participation.case.is_visible
        ):
            raise PhaselibError(f"That case has no timeline of {self.procedure.name.lower()}.")
        full_participation = Participation(
            participation.case, participation.person_id, None, participation.number
        )
        case = participation.case
        return Subject(
            case.title, [full_participation], case.teaching.complex, frozenset(), case.source
        )

    def make_person_subject(self, person_id: int, options: ComparisonOptions) -> Subject:
        if person_id not in self.people:
            raise PhaselibError("That surgeon is no longer on the roster.")
        participations = _filter_comparable(
            self.list_participations(person_id), options.complex, options.drafts
        )
        if period := options.period:
            participations = [p for p in participations if period.contains(p.case.reference_date)]
        person, case_count = self.people[person_id], options.last or len(participations)
        person_ids = frozenset({person_id})
        return Subject(
            person.name, participations[-case_count:], options.complex, person_ids, person.source
        )

    def make_trainees_subject(self, options: ComparisonOptions) -> Subject:
        """Return a subject for choosing one reference that has no case of any trainee."""
        person_ids = frozenset(person.id for person in self.trainees)
        return Subject("All trainees", (), options.complex, person_ids)

    def get_default_reference(self, person_id: int | None) -> tuple[Reference, Cohort]:
        """Return the default reference and its cohort for a future routine case of `person_id`."""
        subject = Subject("", (), False, frozenset(filter(None, [person_id])))
        result = self.compare_with(subject, None)
        return result.reference, result.comparison.reference

    def list_references(self, subject: Subject) -> dict[str, Reference]:
        """Return the non-empty references for `subject` by key, with the default first.

        The default is one of the department's own if that has enough cases. It is included even if
        it is empty.
        """
        excluded_case_ids = {
            participation.case.id
            for person_id in self._list_case_trainees(subject)
            for participation in self._participations_by_person[person_id]
        }
        eligible = [
            participation
            for participation in self._list_eligible(subject)
            if participation.case.id not in excluded_case_ids
        ]
        surgeon_participations = [
            participation
            for participation in eligible
            if participation is self._surgeon_participations[participation.case.id]
        ]
        same_source_participations = [
            participation
            for participation in surgeon_participations
            if participation.case.source == subject.source
        ]
        references = [
            Reference(
                "staff",
                "Staff",
                [
                    participation
                    for participation in same_source_participations
                    if self._is_staff(participation)
                ],
            )
        ]
        references += self._build_peer_references(
            subject,
            [
                participation
                for participation in eligible
                if participation.case.source == subject.source
            ],
        )
        members = self.view.reference_sets.get_members()
        for set_id, name in self.view.reference_sets.get_names().items():
            selected = [
                participation
                for participation in surgeon_participations
                if participation.case.id in members.get(set_id, ())
            ]
            references.append(Reference(f"set:{set_id}", name, selected))
        sources = sorted(
            {participation.case.source or "" for participation in surgeon_participations}
            - {"", subject.source}
        )
        for number, source in enumerate(sources, 1):
            name = f"Outside data {number}" if self.view.presenting else f"Outside data: {source}"
            selected = [
                participation
                for participation in surgeon_participations
                if participation.case.source == source
            ]
            references.append(Reference(f"source:{source}", name, selected, source=name))
        references = [reference for reference in references if not reference.reveals_hidden_cases]
        all_cases = Reference("all", "All other cases", same_source_participations)
        references.append(
            replace(all_cases, _participations=all_cases.participations)
            if all_cases.reveals_hidden_cases
            else all_cases
        )
        references += [
            Reference(source.id, f"Another hospital: {source.name}", bundled=cohort)
            for source, cohort in load_published_cohorts(self.procedure).items()
        ]
        preferred_keys = [
            "staff",
            "all",
            *(reference.key for reference in references if reference.bundled),
        ]
        candidates = (reference for reference in references if not reference.source)
        default = min(
            candidates,
            key=lambda reference: (
                reference.case_count < MIN_REFERENCE_SIZE,
                [*preferred_keys, reference.key].index(reference.key),
                -reference.case_count,
            ),
        )
        if default.case_count < MIN_REFERENCE_SIZE:
            default = next(reference for reference in references if reference.key == "all")
        return {
            reference.key: reference
            for reference in (default, *references)
            if reference.case_count or reference is default
        }

    def get_reference(
        self, subject: Subject, key: str | None, references: Mapping[str, Reference] | None = None
    ) -> Reference:
        """Return the reference for `key`, or the default reference if `key` is None.

        Pass the result of `list_references` as `references` to avoid recomputing it.
        """
        kind, _, target_id = (key or "").partition(":")
        if kind == "case":
            case_subject = self.make_case_subject(target_id)
            if target_id in (participation.case.id for participation in subject.participations):
                raise PhaselibError("A case cannot be compared with itself.")
            assert case_subject.case
            qualifiers = ["draft"] * (not case_subject.case.confirmed) + [
                "complex"
            ] * case_subject.complex
            return Reference(
                f"case:{target_id}",
                ", ".join([case_subject.name, *qualifiers]),
                case_subject.participations,
            )
        if (
            kind == "person"
            and target_id.isdecimal()
            and (person := self.people.get(int(target_id)))
        ):
            person_participations = [
                participation
                for participation in self._list_eligible(subject)
                if participation.person_id == person.id
            ]
            return Reference(f"person:{person.id}", person.name, person_participations)
        references = references or self.list_references(subject)
        if key is not None and key not in references:
            raise PhaselibError(
                f'The reference "{key}" has no other confirmed '
                f"{format_kind(subject.complex)} case. "
                f"Choose from: {', '.join(references)}."
            )
        return references[key or next(iter(references))]

    def compare(self, subject: Subject, reference: Reference) -> ComparisonResult:
        if not (cohort := reference.bundled or self._cohorts.get(reference)):
            reference_profiles = tuple(map(self.get_profile, reference._participations))
            cohort = _build_cohort(self.procedure, reference_profiles)
            cohort = replace(cohort, credit=reference.source) if reference.source else cohort
            self._cohorts[reference] = cohort
        profiles = [self.get_profile(participation) for participation in subject.participations]
        return ComparisonResult(subject, reference, Comparison(profiles, cohort))

    def compare_with(self, subject: Subject, key: str | None) -> ComparisonResult:
        return self.compare(subject, self.get_reference(subject, key))

    def _get_steps_by_performer(self, case: CaseSummary) -> dict[int | None, frozenset[str] | None]:
        """Return the step ids by person id. A value of None stands for all steps."""
        if not (performers := case.teaching.performers):
            return {case.surgeon_id: None}
        steps: dict[int | None, set[str]] = {case.surgeon_id: set()}
        for step in self.procedure.steps:
            if (person_id := performers.get(step.id, case.surgeon_id)) or step.id not in performers:
                steps.setdefault(person_id, set()).add(step.id)
        return {person_id: frozenset(step_ids) for person_id, step_ids in steps.items()}

    def _list_eligible(self, subject: Subject) -> list[Participation]:
        """Return participations in confirmed cases of `subject`'s complexity, except its own."""
        subject_participations = [
            *subject.participations,
            *(
                participation
                for person_id in subject.people
                for participation in self.list_participations(person_id)
            ),
        ]
        excluded_case_ids = {participation.case.id for participation in subject_participations}
        candidates = (
            participation
            for participations in self._participations_by_person.values()
            for participation in participations
            if participation.case.id not in excluded_case_ids
        )
        return _filter_comparable(candidates, subject.complex, include_drafts=False)

    def _list_case_trainees(self, subject: Subject) -> list[int]:
        """Return the ids of the non-staff participants in `subject`'s case, as of its date."""
        if not (case := subject.case):
            return []
        people = (
            self._anonymous_people.get(person_id or 0)
            for person_id in self._get_steps_by_performer(case)
        )
        return [
            person.id for person in people if person and not person.is_staff_on(case.reference_date)
        ]

    def _is_staff(self, participation: Participation) -> bool:
        person = self._anonymous_people.get(participation.person_id or 0)
        return bool(person and person.is_staff_on(participation.case.reference_date))

    def _get_training_year(self, participation: Participation) -> int | None:
        person = self._anonymous_people.get(participation.person_id or 0)
        return person.get_year_on(participation.case.reference_date) if person else None

    def _build_peer_references(
        self, subject: Subject, eligible: Sequence[Participation]
    ) -> list[Reference]:
        if not (
            subject.participations and (latest := subject.participations[-1]).person_id
        ) or self._is_staff(latest):
            return []
        peers = [
            participation
            for participation in eligible
            if participation.person_id not in (None, latest.person_id)
        ]

        def build_reference(
            key: str, name: str, predicate: Callable[[Participation], bool]
        ) -> Reference:
            return Reference(
                key,
                name,
                [
                    participation
                    for participation in peers
                    if predicate(participation) and not self._is_staff(participation)
                ],
            )

        relative_tolerance = round(_CASE_NUMBER_TOLERANCE_FRACTION * latest.number)
        tolerance = max(_MIN_CASE_NUMBER_TOLERANCE, relative_tolerance) * (
            len(subject.participations) == 1
        )
        case_numbers = range(
            max(subject.participations[0].number - tolerance, 1), latest.number + tolerance + 1
        )
        name = f"Peers at their cases {case_numbers[0]} to {case_numbers[-1]}"
        references = [
            build_reference(
                "number", name, lambda participation: participation.number in case_numbers
            )
        ]
        if year := self._get_training_year(latest):
            name = "Peers in the same year" if self.view.presenting else f"Peers in year {year}"
            references.append(
                build_reference(
                    "year",
                    name,
                    lambda participation: self._get_training_year(participation) == year,
                )
            )
        return [reference for reference in references[::-1] if not _identifies_one_peer(reference)]


def _identifies_one_peer(reference: Reference) -> bool:
    """Return whether the hidden cases of `reference` all belong to one person."""
    hidden_person_ids = {
        participation.person_id
        for participation in reference._participations
        if not participation.case.is_visible
    }
    return len(hidden_person_ids) == 1


def format_kind(is_complex: bool) -> str:
    return "complex" if is_complex else "routine"


def _filter_comparable(
    participations: Iterable[Participation], is_complex: bool, include_drafts: bool
) -> list[Participation]:
    return [
        participation
        for participation in participations
        if (case := participation.case).timeline
        and case.timeline.end_step_indices
        and (case.confirmed or include_drafts)
        and case.teaching.complex == is_complex
        and not case.teaching.excluded
        and participation.steps != frozenset()
    ]


@lru_cache(32)
def _build_cohort(procedure: Procedure, profiles: tuple[Profile, ...]) -> Cohort:
    return Cohort.from_profiles(procedure, profiles)
