import json
import sys
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from phaselib.cli import EXIT_BAD_INPUT
from phaselib.cli.table_options import (
    check_columns_exist,
    describe_flag,
    parse_columns,
    parse_pairs,
    quote_argument,
)
from phaselib.errors import PhaselibError
from phaselib.formats.annotation_loader import Annotations, read_annotations
from phaselib.formats.entry import AnnotatedCase
from phaselib.formats.options import ImportOptions, describe_error
from phaselib.formats.path_pattern import PathPattern
from phaselib.formats.summary import summarize_errors, summarize_notices, summarize_warnings
from phaselib.formatting import format_count
from phaselib.library import CaseDetails, Library, View
from phaselib.library.ingest.annotation_import import Outcome
from phaselib.procedures import Procedure, ProcedureRegistry, UnknownLabelError
from phaselib.timeline import format_duration

_STATUS_BY_ACTION = {"failed": "failed", "nothing": "skipped"}
_MAX_SUGGESTED_LABELS = 40


def run(arguments: Namespace) -> int:
    """Import each case. Continue after a failure, and then exit with status 2."""
    procedure = ProcedureRegistry(arguments.library).load(arguments.procedure)
    view = View(Library(arguments.library))
    options = _build_options(arguments, view)
    pattern = arguments.pattern and PathPattern(arguments.pattern, options.date_order)
    annotations = read_annotations(arguments.path, procedure, options, arguments.sheet)
    check_columns_exist(parse_columns(arguments.column), annotations.mappings)
    entries = pattern.apply(annotations.entries, arguments.path) if pattern else annotations.entries
    entries = [_apply_origin(entry, arguments) for entry in entries]
    describe = partial(_describe_error, annotations, procedure, arguments)
    if arguments.preview and not arguments.json:
        for description in dict.fromkeys(
            mapping.describe() for mapping in annotations.mappings if mapping.layout
        ):
            print(description)
    outcomes = []
    for outcome in view.importer.import_entries(
        entries, CaseDetails(procedure.id), arguments.replace, arguments.preview
    ):
        outcomes.append(outcome)
        if arguments.json:
            result = {"error": describe(outcome.error)} if outcome.error else _to_dict(outcome)
            print(json.dumps({"case": outcome.entry.name, "status": _get_status(outcome)} | result))
        elif not outcome.error:
            print(f"{_get_status(outcome):8} {_describe_outcome(outcome)}")
    if not arguments.json:
        _print_summary(outcomes, arguments)
    errors = [(outcome.entry.name, outcome.error) for outcome in outcomes if outcome.error]
    sys.stdout.flush()
    for message in (*summarize_errors(errors, describe), *summarize_notices(annotations.notices)):
        print(" ".join(message.splitlines()), file=sys.stderr)
    if not entries:
        raise PhaselibError(f"{arguments.path} holds no case in a layout that phaselib knows.")
    if arguments.save_mapping:
        signatures = {mapping.signature for mapping in annotations.mappings}
        view.import_mappings.save(procedure.id, arguments.save_mapping, options, signatures)
    return EXIT_BAD_INPUT if errors else 0


def _build_options(arguments: Namespace, view: View) -> ImportOptions:
    """Return the import options. Flags override the saved mapping."""
    saved_options = ImportOptions()
    if arguments.mapping:
        saved_options = view.import_mappings.get_options(arguments.procedure, arguments.mapping)
    labels = parse_pairs(arguments.label, "--label", '"Lens in=place_lens"')
    return ImportOptions(
        columns={**saved_options.columns, **parse_columns(arguments.column)},
        labels={**saved_options.labels, **labels},
        header_rows=saved_options.header_rows
        if arguments.header_row is None
        else {"": arguments.header_row},
        time_unit=arguments.time_unit or saved_options.time_unit,
        fps=saved_options.fps if arguments.fps is None else arguments.fps,
        date_order=arguments.dates or saved_options.date_order,
        fix_overlaps=arguments.fix_overlaps or saved_options.fix_overlaps,
        read_hidden_rows=arguments.hidden_rows,
        is_excerpt=arguments.excerpt,
        allow_implausible=arguments.anyway,
    )


def _apply_origin(entry: AnnotatedCase, arguments: Namespace) -> AnnotatedCase:
    source_name = None if arguments.own else arguments.outside or entry.source_name
    return replace(
        entry, source_name=source_name, is_draft=entry.is_draft and not arguments.confirm
    )


def _get_status(outcome: Outcome) -> str:
    return _STATUS_BY_ACTION.get(outcome.action, "added")


def _to_dict(outcome: Outcome) -> dict[str, Any]:
    entry = outcome.entry
    return {
        "id": outcome.case_id,
        "recording": entry.recording and str(entry.recording),
        "warnings": [*_list_warnings(outcome), *filter(None, [_describe_change(outcome)])],
        "outside": entry.source_name,
    }


def _list_warnings(outcome: Outcome) -> list[str]:
    draft_warning = "It is a draft. Confirm it on its Timeline, or with --confirm."
    return [*outcome.warnings, *[draft_warning] * outcome.entry.is_draft]


def _describe_change(outcome: Outcome) -> str:
    noun = {"labels": "steps", "details": "details"}.get(outcome.action)
    return f"These are now the {noun} of {outcome.case_description}." if noun else ""


def _describe_outcome(outcome: Outcome) -> str:
    entry, timeline = outcome.entry, outcome.entry.timeline
    details = [
        (
            f"{format_count(len(timeline.list_occurrences()), 'step')} in "
            f"{format_duration(timeline.duration_s)}"
        )
        if timeline
        else "no steps",
        f"with {entry.recording.name}" if entry.recording else "",
        entry.metadata.surgeon,
        str(entry.metadata.date or ""),
    ]
    change = _describe_change(outcome)
    return f"{entry.name}: {', '.join(filter(None, details))}" + f". {change}" * bool(change)


def _print_summary(outcomes: list[Outcome], arguments: Namespace) -> None:
    warnings = (
        (outcome.entry.name, warning) for outcome in outcomes for warning in _list_warnings(outcome)
    )
    lines = summarize_warnings(warnings)
    if not arguments.replace and any(
        outcome.has_conflict and not outcome.error for outcome in outcomes
    ):
        lines.append("To take the file's details in place of the library's, pass --replace.")
    for name in sorted(
        {outcome.entry.source_name for outcome in outcomes if outcome.entry.source_name}
    ):
        lines.append(f'These cases are kept apart from your own, as the reference "{name}".')
    counts = Counter(map(_get_status, outcomes))
    totals = ", ".join(f"{counts[status]:,} {status}" for status in ("added", "skipped", "failed"))
    lines.append(f"{format_count(len(outcomes), 'case')}: {totals}.")
    print(*lines, *["This was a preview. Nothing was stored."] * arguments.preview, sep="\n")


def _describe_error(
    annotations: Annotations, procedure: Procedure, arguments: Namespace, error: PhaselibError
) -> str:
    if not isinstance(error, UnknownLabelError):
        return describe_error(error, partial(describe_flag, arguments))
    labels = [label for label, step_id in annotations.step_ids_by_label.items() if not step_id]
    pairs = (
        f"{label}={procedure.make_label_error(label).closest or 'STEP'}"
        for label in labels[:_MAX_SUGGESTED_LABELS]
    )
    flags = " ".join(f"--label {quote_argument(pair)}" for pair in pairs)
    return f"{error} Map it with {flags}. The step ignore leaves a label's rows out."
