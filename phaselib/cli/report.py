from argparse import Namespace

from phaselib.cli.comparison_options import ComparisonRequest, skip_pot_extras
from phaselib.cli.output import write_new_file
from phaselib.errors import PhaselibError
from phaselib.library.assessment.committee import Committee
from phaselib.report import committee, documents
from phaselib.report.pdf import render_pdf
from phaselib.workflow.periods import Period


@skip_pot_extras()
def run(arguments: Namespace) -> int:
    if arguments.committee:
        return _write_committee_packet(arguments)
    if bool(arguments.subject) == arguments.all_trainees:
        raise PhaselibError("Name a case or a surgeon, or else give --all-trainees or --committee.")
    request = ComparisonRequest(arguments)
    if request.case:
        blocks = documents.build_case_report(request.view, request.case, request.options.against)
    elif request.person_id:
        blocks = documents.build_trainee_report(
            request.get_department(), request.person_id, request.options
        )
    else:
        blocks = documents.build_all_trainees_report(request.get_department(), request.options)
    write_new_file(arguments.out, render_pdf(blocks, request.view.is_sample))
    request.view.audit_log.record_export(
        "a report", [request.case.id] if request.case else (), arguments.subject or "All trainees"
    )
    print(arguments.out)
    return 0


def _write_committee_packet(arguments: Namespace) -> int:
    for option in ("anonymous", "complex", "drafts", "last"):
        if getattr(arguments, option):
            raise PhaselibError(f"--committee does not take --{option}.")
    request = ComparisonRequest(arguments)
    if request.case:
        raise PhaselibError("--committee takes a surgeon, or no name for all trainees.")
    period = Period.from_bounds(request.since, request.until)
    reviews = Committee(
        request.view, period, request.person_id, request.procedure_id, request.options.against
    ).list_reviews()
    is_workbook = arguments.out.suffix.lower() == ".xlsx"
    write_new_file(arguments.out, committee.encode_packet(request.view, reviews, is_workbook))
    print(arguments.out)
    return 0
