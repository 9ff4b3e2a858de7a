"""Lookup of cases, people and references by name, for `compare` and `report`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from phaselib.errors import PhaselibError
from phaselib.formats.dates import MIN_DATE, parse_range_bound
from phaselib.library import Case, Library, Person, View, Viewer
from phaselib.library.department import RECENT_CASE_COUNT, ComparisonOptions, Department
from phaselib.library.storage.store import normalize_search_text
from phaselib.workflow.periods import MAX_DATE, Period
from phaselib.workflow.published import SOURCES

_BUILTIN_REFERENCE_KEYS = ("staff", "year", "number", "all", *(source.id for source in SOURCES))


@contextmanager
def skip_pot_extras() -> Iterator[None]:
    """Keep an import of POT from loading modules that would triple the command's run time.

    POT needs them only for sample data, and for solvers that phaselib does not use.
    """
    placeholders = {"sklearn": None, "networkx": None, "ot.datasets": ModuleType("ot.datasets")}
    names = placeholders.keys() - sys.modules.keys()
    sys.modules.update({name: placeholders[name] for name in names})  # type: ignore[misc]
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]


class ComparisonRequest:
    """The resolved arguments. Lookups use real names, and output uses `view`, which may not."""

    def __init__(self, arguments: Namespace) -> None:
        library = Library(arguments.library)
        self._lookup_view, self.view = (
            View(library),
            View(library, Viewer(presenting=arguments.anonymous)),
        )
        self.procedure_id = arguments.procedure and library.procedures.load(arguments.procedure).id
        subject = self._find_subject(arguments.subject) if arguments.subject else None
        self.case = self.view.get_case(subject.id) if isinstance(subject, Case) else None
        self.person_id = subject.id if isinstance(subject, Person) else None
        self.since, self.until = (
            None if text is None else parse_range_bound(text)
            for text in (arguments.since, arguments.until)
        )
        period = None
        if self.since or self.until:
            if self.case:
                raise PhaselibError("--from and --to select a surgeon's cases, not a single case.")
            period = Period(self.since or MIN_DATE, self.until or MAX_DATE)
        default_case_count = None if period else RECENT_CASE_COUNT
        self.options = ComparisonOptions(
            self._resolve_reference(arguments.against),
            arguments.complex,
            arguments.drafts,
            None if arguments.all_cases else arguments.last or default_case_count,
            period,
        )

    def get_department(self) -> Department:
        if self.case:
            if not (self.case.timeline and self.case.procedure):
                raise PhaselibError(f"{self.case.title} has no timeline.")
            return Department(self.view, self.case.procedure)
        candidates = (
            Department(self.view, procedure_id)
            for procedure_id in self.view.procedures.list_ids()
            if self.procedure_id in (None, procedure_id)
        )
        departments = [
            department
            for department in candidates
            if (
                department.list_participations(self.person_id)
                if self.person_id
                else department.trainees
            )
        ]
        if len(departments) > 1:
            procedure_ids = ", ".join(department.procedure.id for department in departments)
            raise PhaselibError(f"Name the procedure with --procedure: {procedure_ids}.")
        if not departments:
            message_prefix = "This surgeon has no" if self.person_id else "No trainee has a"
            raise PhaselibError(
                f"{message_prefix} case{' of this procedure' * bool(self.procedure_id)}."
            )
        return departments[0]

    def _find_subject(self, name: str) -> Case | Person:
        titles, normalized_name = self._lookup_view.list_titles(), normalize_search_text(name)
        case_ids = [
            case_id
            for case_id, title in titles.items()
            if name == case_id or normalize_search_text(title) == normalized_name
        ]
        matches: list[Case | Person] = [
            person
            for person in self._lookup_view.roster.list_people(include_outside=True)
            if normalize_search_text(person.name) == normalized_name
        ]
        matches += [
            case
            for case in map(self._lookup_view.get_case, case_ids)
            if case and (self.procedure_id in (None, case.procedure) or len(case_ids) == 1)
        ]
        if len(matches) > 1:
            raise PhaselibError(
                f'"{name}" could be any of {len(matches)}. Give a case by its id: '
                f"{', '.join(case_ids)}."
            )
        if not matches:
            raise PhaselibError(f'The library has no case, surgeon or reference "{name}".')
        return matches[0]

    def _resolve_reference(self, name: str | None) -> str | None:
        if name is None or name in _BUILTIN_REFERENCE_KEYS:
            return name
        for set_id, set_name in self._lookup_view.reference_sets.get_names().items():
            if (
                normalize_search_text(set_name) == normalize_search_text(name)
                or name == f"set:{set_id}"
            ):
                return f"set:{set_id}"
        for source in self._lookup_view.reference_sets.list_sources():
            if normalize_search_text(source) == normalize_search_text(name.removeprefix("source:")):
                return f"source:{source}"
        match = self._find_subject(name)
        return f"{'case' if isinstance(match, Case) else 'person'}:{match.id}"
