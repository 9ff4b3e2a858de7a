from datetime import date

import pytest

from phaselib import PhaselibError
from phaselib.library import View, Viewer
from phaselib.library.assessment.outcomes import Outcomes
from phaselib.library.department import ComparisonOptions, Department
from phaselib.report import trainees
from phaselib.report.blocks import Table
from phaselib.report.outcomes import build_complication_rates
from phaselib.workflow.profile import OPERATING_TIME
from tests.support import insert_case_row
from tests.synthetic import (
    CALOT,
    CATARACT,
    CATARACT_TIMELINE,
    CLIP,
    make_canonical_timeline,
    make_timeline,
)


@pytest.fixture
def people(view):
    roster = {"a": ("Trainee", 2), "b": ("Trainee", 2), "c": ("Trainee", 4), "s": ("Staff", None)}
    return {name: view.roster.save(None, name, *details) for name, details in roster.items()}


def make_uniform_timeline(seconds):
    return make_canonical_timeline(*[seconds] * 7)


def list_reference_titles(view, subject_id, key):
    department = Department(view, "cholecystectomy")
    subject = (
        department.make_case_subject(subject_id)
        if isinstance(subject_id, str)
        else department.make_person_subject(subject_id, ComparisonOptions())
    )
    return sorted(
        participation.case.title
        for participation in department.get_reference(subject, key).participations
    )


def test_get_reference_includes_only_other_confirmed_cases_of_same_complexity(view, people):
    ids = {
        name: insert_case_row(
            view, name, make_canonical_timeline(), people["s"], confirmed=name != "draft"
        )
        for name in ("own", "usual", "draft", "complex", "hard", "excluded")
    }
    view.edit([ids["complex"], ids["hard"]], complex=True)
    view.edit([ids["excluded"]], excluded="The camera failed")
    saved = f"set:{view.reference_sets.add('Chosen', ids.values())}"
    for key in ("staff", "all", saved, f"person:{people['s']}"):
        assert list_reference_titles(view, ids["own"], key) == ["usual"]
        assert list_reference_titles(view, ids["complex"], key) == ["hard"]
    with pytest.raises(PhaselibError, match="with itself"):
        list_reference_titles(view, ids["own"], f"case:{ids['own']}")


def test_get_reference_defaults_to_local_cohort_once_large_enough(view, people):
    case_id, defaults = insert_case_row(view, "own", make_canonical_timeline(), people["a"]), []
    for surgeon in "bbbbbsssss":
        insert_case_row(view, "other", make_canonical_timeline(), people[surgeon])
        department = Department(view, "cholecystectomy")
        defaults.append(department.get_reference(department.make_case_subject(case_id), None).key)
    assert defaults == ["cholec80"] * 4 + ["all"] * 5 + ["staff"]


def test_make_person_subject_counts_only_performed_steps_and_excludes_them_from_reference(
    view, people
):
    shared = insert_case_row(view, "shared", make_uniform_timeline(500), people["s"])
    view.performers.assign(view.get_case(shared), {CLIP: people["a"]})
    helped = insert_case_row(view, "helped", make_uniform_timeline(100), people["a"])
    view.performers.assign(view.get_case(helped), {CALOT: people["s"], CLIP: None})
    insert_case_row(view, "staff", make_uniform_timeline(50), people["s"])
    insert_case_row(view, "draft", make_uniform_timeline(900), people["a"], confirmed=False)
    department = Department(view, "cholecystectomy")
    findings = department.compare_with(
        department.make_person_subject(people["a"], ComparisonOptions()), "staff"
    )
    timings = findings.comparison.timings
    assert list_reference_titles(view, people["a"], "staff") == ["staff"]
    assert (timings[CLIP].subject.values.tolist(), timings["preparation"].subject.n) == ([500], 1)
    assert CALOT not in timings
    assert OPERATING_TIME not in timings
    assert (
        len(
            department.make_person_subject(
                people["a"], ComparisonOptions(drafts=True)
            ).participations
        )
        == 3
    )
    with pytest.raises(PhaselibError, match="has cases"):
        view.roster.remove(people["a"])


def test_get_reference_selects_peers_by_year_and_case_number_at_case_date(library, view, people):
    view.roster.save(people["c"], "c", "Trainee", 4, since=date(2026, 7, 1))
    view.roster.save(people["s"], "s", "Staff", None, since=date(2026, 1, 1))
    for day in range(1, 9):
        insert_case_row(view, f"b{day}", make_canonical_timeline(), people["b"], date(2026, 1, day))
    for year in (2024, 2025):
        insert_case_row(view, f"c{year}", make_canonical_timeline(), people["c"], date(year, 8, 1))
        insert_case_row(
            view, f"s{year + 1}", make_canonical_timeline(), people["s"], date(year + 1, 8, 1)
        )
    subject_id = insert_case_row(view, "own", make_canonical_timeline(), people["a"])
    insert_case_row(view, "own again", make_canonical_timeline(), people["a"])
    assert list_reference_titles(view, subject_id, "year") == [
        *(f"b{day}" for day in range(1, 9)),
        "c2024",
    ]
    assert list_reference_titles(view, subject_id, "number") == [
        *(f"b{n}" for n in range(1, 7)),
        "c2024",
        "c2025",
        "s2025",
    ]
    assert list_reference_titles(view, subject_id, "staff") == ["s2026"]
    for key in ("year", "staff"):
        assert len(
            list_reference_titles(View(library, Viewer(presenting=True)), subject_id, key)
        ) == len(list_reference_titles(view, subject_id, key))


def test_compare_with_uses_latest_revision(view, people):
    subject_id, other = (
        insert_case_row(view, name, make_uniform_timeline(100), people[name]) for name in "ab"
    )
    paces = []
    for seconds in (50, 200):
        view.revisions.store(view.get_case(other), make_uniform_timeline(seconds))
        department = Department(view, "cholecystectomy")
        paces.append(
            department.compare_with(department.make_case_subject(subject_id), "all").comparison.pace
        )
    assert paces == pytest.approx([2, 0.5])


def test_build_advanced_steps_uses_assessed_cases_as_denominator(view, people):
    stained = make_timeline(("create_wound", 9), ("trypan_blue", 9), procedure=CATARACT)
    blind = type(CATARACT_TIMELINE)(
        "cataract", CATARACT_TIMELINE.segments, True, not_assessed=("trypan_blue",)
    )
    ids = [
        insert_case_row(view, "x", timeline, people["a"])
        for timeline in (stained, CATARACT_TIMELINE, blind, CATARACT_TIMELINE)
    ]
    view.edit(ids[:2], complications=[])
    view.edit(ids[2:], complications=["Vitreous loss"])
    view.edit(ids[3:], complex=True)
    blocks = trainees.build_advanced_steps(
        Department(view, "cataract"), people["a"], ComparisonOptions()
    )
    [table] = [table for table in blocks if isinstance(table, Table)]
    rows = {row[0].text: [cell.text for cell in row[1:]] for row in table.rows}
    assert rows["Trypan blue"] == ["1 of 2", "0 of 1"]
    _, table, _ = build_complication_rates(Outcomes(Department(view, "cataract")), people["a"])
    assert [cell.text for cell in table.rows[1]] == ["Vitreous loss", "2 of 4", "1 of 3", "1 of 1"]
