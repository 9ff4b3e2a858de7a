import json
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from phaselib.cli.comparison_options import ComparisonRequest, skip_pot_extras
from phaselib.cli.output import print_columns
from phaselib.library.assessment.outcomes import Outcomes
from phaselib.library.department import ComparisonResult, Department
from phaselib.report import transitions
from phaselib.report.blocks import Block, Table, Text
from phaselib.report.durations import build_caveats, build_duration_table, build_summary
from phaselib.report.outcomes import build_complication_rates
from phaselib.serialization import serialize
from phaselib.workflow.complications import ANY_COMPLICATION, count_complications
from phaselib.workflow.periods import Period


@skip_pot_extras()
def run(arguments: Namespace) -> int:
    request = ComparisonRequest(arguments)
    department = request.get_department()
    if request.case:
        subject = department.make_case_subject(request.case.id)
    else:
        subject = department.make_person_subject(request.person_id or 0, request.options)
    result = department.compare_with(subject, request.options.against)
    person_id, period = request.person_id, request.options.period
    outcomes = Outcomes(department, person_id)
    if arguments.json:
        figures = _to_dict(department, result)
        if person_id and not arguments.anonymous:
            figures |= _summarize_complications(outcomes, person_id, period)
        print(json.dumps(figures))
        return 0
    print(subject.name + " (draft)" * bool(subject.case and not subject.case.confirmed))
    _print_blocks([*build_summary(department, result)])
    if subject.participations:
        _print_blocks([build_duration_table(department, result), *build_caveats(result)])
        _print_blocks([*transitions.build_deviations(result), *transitions.build_scores(result)])
    if person_id and not arguments.anonymous:
        _print_blocks(build_complication_rates(outcomes, person_id, period))
    return 0


def _summarize_complications(
    outcomes: Outcomes, person_id: int, period: Period | None
) -> dict[str, Any]:
    cases, settings = outcomes.list_recorded_cases(person_id, period), outcomes.settings
    counts = count_complications(case.teaching.complications or () for case in cases)
    return {
        "complications": {
            "recorded_count": len(cases),
            "case_count": counts.pop(ANY_COMPLICATION),
            "counts_by_type": counts,
        },
        "cusum": {
            "acceptable_rate": settings.acceptable_rate,
            "unacceptable_rate": settings.unacceptable_rate,
            "limit": settings.cusum.limit,
            "values": [value for _, value in outcomes.compute_cusum(person_id, period)],
        },
    }


def _print_blocks(blocks: Iterable[Block]) -> None:
    for block in blocks:
        print()
        if isinstance(block, Text):
            print(block.text)
        elif isinstance(block, Table):
            rows = [
                [f"{cell.text} ({cell.remark})".removesuffix(" ()").strip() for cell in row]
                for row in block.rows
            ]
            print_columns([block.headings, *rows], block.text_column_count)


def _to_dict(department: Department, result: ComparisonResult) -> dict[str, Any]:
    subject, reference, comparison = result.subject, result.reference, result.comparison
    return {
        "subject": subject.name,
        "procedure": department.procedure.id,
        "n": len(subject.participations),
        "drafts": sum(not participation.case.confirmed for participation in subject.participations),
        "reference": {
            "name": reference.name,
            "n": reference.case_count,
            "credit": comparison.reference.credit,
        },
        "pace": comparison.pace,
        "wasserstein": comparison.wasserstein,
        "with_pauses": comparison.with_pauses,
        "times": {
            key: {
                "seconds": timing.subject.median,
                "n": timing.subject.n,
                "reference_s": timing.reference and timing.reference.median,
                "reference_n": timing.reference.n if timing.reference else 0,
                "slower_than": timing.slower_than,
            }
            for key, timing in comparison.timings.items()
        },
        "to_work_on": [timing.key for timing in department.list_improvement_targets(result)],
        "distances": [serialize(distance) for distance in comparison.distances],
        "moves": comparison.subject.transition_counts,
        "reference_moves": comparison.reference.transition_counts,
        "unusual_moves": comparison.rare_transitions,
        "departures": [
            {"case": participation.case.id} | serialize(deviation)
            for participation, profile in zip(
                subject.participations, comparison.profiles, strict=True
            )
            for deviation in comparison.list_deviations(profile)
        ],
    }
