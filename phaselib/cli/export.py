import sys
from argparse import Namespace

from phaselib.cli.output import write_new_file
from phaselib.errors import PhaselibError
from phaselib.formats.export import FORMATS
from phaselib.library import CaseFilter, Library, View


def run(arguments: Namespace) -> int:
    output_path, view = arguments.out, View(Library(arguments.library))
    formats_by_suffix = (
        key
        for key, export_format in FORMATS.items()
        if str(output_path).lower().endswith(export_format.suffix)
    )
    format_name = arguments.format or next(formats_by_suffix, None if output_path else "csv")
    if format_name is None or (format_name == "xlsx" and not output_path):
        raise PhaselibError("Name a --format, and for xlsx a file to write with --out.")
    procedure = arguments.procedure and view.procedures.load(arguments.procedure).id
    titles = view.list_titles(CaseFilter(procedure=procedure))
    case_ids = [] if arguments.cases else list(titles)
    for name in arguments.cases:
        if not (
            matching_ids := [
                case_id for case_id, title in titles.items() if name in (case_id, title)
            ]
        ):
            raise PhaselibError(f'The library has no case "{name}".')
        case_ids += matching_ids
    content = view.export(case_ids, FORMATS[format_name])
    if output_path:
        write_new_file(output_path, content)
    else:
        sys.stdout.buffer.write(content)
    return 0
