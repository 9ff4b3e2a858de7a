"""Ratings and complication rates as tables."""

import datetime
from collections.abc import Iterator, Sequence

from phaselib.formatting import format_count, format_date
from phaselib.library import Case, Person, View
from phaselib.library.assessment.outcomes import Outcomes, compute_item_mean
from phaselib.library.assessment.ratings import Rating
from phaselib.library.assessment.review_records import Estimate
from phaselib.library.records import CaseSummary
from phaselib.report import svg
from phaselib.report.blocks import Block, Cell, Drawing, Drawings, Table, Text, make_case_link
from phaselib.rubrics import AUTONOMY_LEVELS, OVERALL, OVERALL_ID, Rubric
from phaselib.timeline import format_duration
from phaselib.workflow.complications import (
    ANY_COMPLICATION,
    compute_wilson_interval,
    count_complications,
)
from phaselib.workflow.periods import Period

AUTONOMY_LEGEND = (
    "Autonomy: "
    + ", ".join(f"{score} {name.lower()}" for score, name in enumerate(AUTONOMY_LEVELS, 1))
    + "."
)
_MAX_LISTED_COUNT = 20


def build_mean_cell(estimate: Estimate) -> Cell:
    if estimate.value is None:
        return Cell(remark="Not rated")
    return Cell(f"{estimate.value:.1f}", remark=f"n = {estimate.count:,}")


def build_rate_cell(estimate: Estimate) -> Cell:
    """Return the event count, with the rate and its 95% interval."""
    if not estimate.count:
        return Cell(remark="Not recorded")
    event_count = round(estimate.value or 0)
    low, high = compute_wilson_interval(event_count, estimate.count)
    rate_text = f"{event_count / estimate.count:.1%} ({100 * low:.1f} to {100 * high:.1f})"
    return Cell(f"{event_count:,} of {estimate.count:,}", remark=rate_text)


def describe_rater(view: View, rating: Rating) -> str:
    name = view.roster.get_name(rating.rater_id)
    return f"{name}, self-rated" if rating.role == "self" else name or "Supervisor, not named"


def build_rating_overview(outcomes: Outcomes, people: Sequence[Person]) -> Iterator[Block]:
    rows = [
        [
            Cell(person.name, _make_trainee_link(outcomes, person.id, "ratings")),
            *(build_mean_cell(compute_item_mean(ratings, item.id)) for item in OVERALL.items),
        ]
        for person in people
        for ratings in [outcomes.list_ratings(person.id, OVERALL_ID)]
    ]
    yield Table(["Trainee", *(f"{i.name}, 1 to {len(i.levels)}" for i in OVERALL.items)], rows)
    yield Text(f"Means of all supervisors' ratings. {AUTONOMY_LEGEND}", "note")


def build_latest_ratings(
    outcomes: Outcomes, person_id: int, period: Period | None = None
) -> Iterator[Block]:
    pairs = [
        *outcomes.list_ratings(person_id, OVERALL_ID, period, "self"),
        *outcomes.list_ratings(person_id, OVERALL_ID, period),
    ]
    pairs = sorted(pairs, key=lambda pair: pair[0].index)[::-1]
    rows = [
        [
            _build_case_cell(case),
            Cell(describe_rater(outcomes.department.view, rating)),
            *(Cell(_get_level_name(OVERALL, item.id, rating)) for item in OVERALL.items),
        ]
        for case, rating in pairs[:_MAX_LISTED_COUNT]
    ]
    if rows:
        yield Text(f"Latest ratings ({len(rows)} of {len(pairs):,})", "heading")
        headings = ["Case", "Rater", *(item.name for item in OVERALL.items)]
        yield Table(headings, rows, text_column_count=len(headings))


def build_complication_overview(outcomes: Outcomes, people: Sequence[Person]) -> Iterator[Block]:
    rows = []
    for person in people:
        cases = outcomes.list_recorded_cases(person.id)
        event_count = sum(bool(case.teaching.complications) for case in cases)
        rows.append(
            [
                Cell(person.name, _make_trainee_link(outcomes, person.id, "complications")),
                build_rate_cell(Estimate(len(cases), event_count)),
                Cell(f"{len(outcomes.list_cases(person.id)) - len(cases):,}"),
            ]
        )
    yield Table(["Trainee", "Cases with a complication (95% interval)", "Not recorded"], rows)


def build_complication_rates(
    outcomes: Outcomes, person_id: int, period: Period | None = None
) -> Iterator[Block]:
    """Yield the rate of each type, over the cases in which complications were recorded."""
    cases = outcomes.list_recorded_cases(person_id, period)
    groups = [cases, *([c for c in cases if c.teaching.complex == k] for k in (False, True))]
    counts = [count_complications(c.teaching.complications or () for c in g) for g in groups]
    rows = [
        [
            Cell(name),
            *(
                build_rate_cell(Estimate(len(group), group_counts.get(name, 0)))
                for group, group_counts in zip(groups, counts, strict=True)
            ),
        ]
        for name in dict.fromkeys([ANY_COMPLICATION, *counts[0]])
    ]
    yield Text("Complications", "heading")
    yield Table(["", "All cases", "Routine", "Complex"], rows)
    unrecorded_count = len(outcomes.list_cases(person_id, period)) - len(cases)
    yield Text(
        "Brackets give the 95% interval. A complication counts for everyone who took part."
        + f" Complications were not recorded for {format_count(unrecorded_count, 'case')}."
        * bool(unrecorded_count),
        "note",
    )


def build_complication_events(outcomes: Outcomes, person_id: int) -> Iterator[Block]:
    view = outcomes.department.view
    summaries = [case for case in outcomes.list_cases(person_id) if case.teaching.complications]
    rows = [
        [_build_case_cell(summary), Cell(event.name), _build_time_cell(case.id, event.at_s)]
        for summary in summaries[::-1][:_MAX_LISTED_COUNT]
        if (case := view.get_case(summary.id))
        for event in view.complications.list_events(case) or ()
    ]
    if rows:
        yield Text("Latest complications", "heading")
        yield Table(["Case", "Complication", "Watch at"], rows, text_column_count=3)


def build_case_assessment(view: View, case: Case) -> Iterator[Block]:
    """Yield the ratings that the viewer may see, the kept frames and the complications."""
    rubrics, ratings = (
        view.ratings.list_rubrics(case.procedure),
        view.ratings.list_for_case(case.id),
    )
    rows = [
        [
            Cell(rubric.name, remark="" if rubric.is_established else "not validated"),
            Cell(
                describe_rater(view, rating),
                remark=format_date(datetime.date.fromtimestamp(rating.rated_at)),
            ),
            Cell(
                "; ".join(
                    f"{item.name}: {level}"
                    for item in rubric.items
                    if (level := _get_level_name(rubric, item.id, rating))
                )
            ),
        ]
        for rubric in rubrics
        for rating in ratings
        if rating.rubric_id == rubric.id
    ]
    if rows:
        yield Text("Ratings", "heading")
        yield Table(["Scale", "Rater", "Scores"], rows, text_column_count=3)
    names = {rubric.id: rubric.name for rubric in rubrics}
    if drawings := [
        Drawing(names[still.rubric_id], svg.embed_image(jpeg), f"at {format_duration(still.at_s)}")
        for still in view.rubric_stills.list_stills(case)
        if case.is_scanned
        and still.rubric_id in names
        and (jpeg := view.rubric_stills.get_image(case, still.id))
    ]:
        yield Text("Kept frames", "heading")
        yield Drawings(drawings, column_count=2)
    if events := view.complications.list_events(case):
        yield Text("Complications", "heading")
        rows = [[Cell(event.name), _build_time_cell(case.id, event.at_s)] for event in events]
        yield Table(["Complication", "At"], rows, text_column_count=2)


def _get_level_name(rubric: Rubric, item_id: str, rating: Rating) -> str:
    """Return the name of the item's score, or "" if it has no score on the rubric's scale."""
    if (score := rating.scores.get(item_id, -1)) not in rubric.get_score_range(item_id):
        return ""
    return next(i.levels for i in rubric.items if i.id == item_id)[score - rubric.first_score]


def _build_case_cell(case: CaseSummary) -> Cell:
    return Cell(case.title, make_case_link(case.id), remark=format_date(case.date))


def _build_time_cell(case_id: str, at_s: float | None) -> Cell:
    if at_s is None:
        return Cell(remark="No time given")
    return Cell(format_duration(at_s), make_case_link(case_id, at_s))


def _make_trainee_link(outcomes: Outcomes, person_id: int, tab: str) -> str:
    return f"/trainees?procedure={outcomes.department.procedure.id}&person={person_id}&view={tab}"
