"""Detecting a file's layout, and reading its cases as rows of text."""

import csv
import json
import re
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree.ElementTree import ParseError

from phaselib.errors import PhaselibError
from phaselib.formats.labels import LabelRow, Labels, Notice
from phaselib.formats.options import ImportOptions
from phaselib.formats.readers.cataract_datasets import read_cataract_1k, read_cataract_101
from phaselib.formats.readers.elan import read_elan
from phaselib.formats.readers.frame_labels import read_frame_list
from phaselib.formats.readers.label_studio import read_label_studio
from phaselib.formats.readers.via import read_via_csv, read_via_project
from phaselib.formats.sheet_reader import (
    WORKBOOK_SUFFIXES,
    Cell,
    Sheet,
    normalize_text,
    read_sheets,
    read_text,
)
from phaselib.formats.tables.case_tables import CaseTableReader
from phaselib.formats.tables.mapping import Layout, TableMapping
from phaselib.formats.tables.mapping_inference import UnknownLayoutError, infer_mapping
from phaselib.formats.tables.segment_tables import SegmentTableReader
from phaselib.formats.tables.table_reader import TableReader
from phaselib.formats.tables.wide_tables import WideTableReader
from phaselib.procedures import Procedure

ANNOTATION_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".eaf", *WORKBOOK_SUFFIXES)
UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".numbers")
_READERS: dict[Layout, type[TableReader]] = {
    "segment_rows": SegmentTableReader,
    "step_rows": WideTableReader,
    "case_rows": CaseTableReader,
    "log": CaseTableReader,
}
_MALFORMED_FILE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass
class FileContent:
    cases: list[Labels] = field(default_factory=list)
    mappings: list[TableMapping] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    error: PhaselibError | None = None
    """The reason why `cases` is empty."""


def read_file(
    path: Path, procedure: Procedure, options: ImportOptions, is_explicit: bool = True
) -> FileContent:
    """Read the cases of `path` in any known layout.

    `is_explicit` is False for a file that was discovered in a directory. Tentative layouts in such
    a file are not read.
    """
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        raise PhaselibError(f"{path.name} cannot be read as it is. Save it as XLSX or CSV.")
    try:
        return _read_any_layout(path, procedure, options, is_explicit)
    except (*_MALFORMED_FILE_ERRORS, csv.Error, ParseError) as error:
        line_text = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise PhaselibError(f"{path.name} is damaged{line_text}. Export it again.") from error


def read_tables(
    path: Path,
    procedure: Procedure | None,
    options: ImportOptions,
    is_explicit: bool = True,
    is_log: bool = False,
) -> FileContent:
    """Infer and apply the mapping of each sheet in `path`. With `is_log`, read no steps."""
    contents = []
    for sheets in read_sheets(path):
        contents.append(_read_sheets(path, sheets, procedure, options, is_explicit, is_log))
        if contents[-1].cases:
            return contents[-1]
    # The correct separator is the one that gives the most columns.
    return max(contents, key=lambda content: sum(len(m.columns) for m in content.mappings))


def _read_any_layout(
    path: Path, procedure: Procedure, options: ImportOptions, is_explicit: bool
) -> FileContent:
    suffix, cases = path.suffix.lower(), None
    if suffix == ".eaf":
        return FileContent(read_elan(path, procedure))
    if suffix in (".json", ".jsonl"):
        cases = _read_json(path, procedure)
        return FileContent(cases, error=None if cases else _build_no_labels_error(path))
    if suffix not in WORKBOOK_SUFFIXES:
        cases = read_via_csv(path, procedure) or read_frame_list(path, procedure)
    if cases and not cases[0].error:  # otherwise it may be a table with a misleading name
        return FileContent(cases)
    content = read_tables(path, procedure, options, is_explicit)
    is_table = any(labels.rows for labels in content.cases) and "frame" not in {
        column.unit for mapping in content.mappings for column in mapping.columns
    }
    return FileContent(cases) if cases and not is_table else content


def _read_sheets(
    path: Path,
    sheets: list[Sheet],
    procedure: Procedure | None,
    options: ImportOptions,
    is_explicit: bool,
    is_log: bool,
) -> FileContent:
    content, errors = FileContent(), []
    for sheet in sheets:
        if sheet.is_hidden:
            content.notices.append(Notice(sheet.name, "all of it (hidden)"))
        elif not is_log and (cases := read_cataract_101(sheet) or read_cataract_1k(sheet)):
            content.cases += cases
        else:
            content.mappings.append(infer_mapping(sheet, None if is_log else procedure, options))
    has_certain_layout = any(
        m.layout not in (None, "log") and not m.is_tentative for m in content.mappings
    )
    reads_tentative = is_explicit and not (has_certain_layout or content.cases)
    for mapping in content.mappings:
        try:
            if mapping.error:
                raise mapping.error
            if mapping.is_tentative and not reads_tentative:
                raise UnknownLayoutError("its times may be a summary, so import it by itself")
            assert mapping.layout
            reader = _READERS[mapping.layout](mapping, procedure, options)
            content.cases += reader.read_cases()
            content.notices += reader.list_notices()
        except UnknownLayoutError as error:
            errors.append(error)
            reason = "in no known layout" if mapping.error else error
            content.notices.append(Notice(mapping.sheet.name, f"all of it ({reason})"))
        except PhaselibError as error:
            content.cases.append(Labels(mapping.sheet.name, error=error))
    if not content.cases:
        content.error = errors[0] if errors else _build_no_labels_error(path)
    return content


def _build_no_labels_error(path: Path) -> UnknownLayoutError:
    return UnknownLayoutError(f"{path.name} is in no layout that phaselib knows, or has no rows.")


def _read_json(path: Path, procedure: Procedure) -> list[Labels]:
    """Read a VIA project, Label Studio tasks, or exported timelines, as JSON or JSON Lines."""
    text, documents, index = read_text(path).strip(), [], 0
    while index < len(text):
        document, index = json.JSONDecoder().raw_decode(text, index)
        documents += document if isinstance(document, list) else [document]
        index = next(re.compile(r"\s*").finditer(text, index)).end()
    timelines = [d for d in documents if isinstance(d, dict) and "segments" in d]
    if documents and not timelines:
        return read_via_project(path, documents[0], procedure) or read_label_studio(path, documents)
    return [_read_exported_timeline(path, timeline) for timeline in timelines]


def _read_exported_timeline(path: Path, stored: dict[str, Any]) -> Labels:
    name = normalize_text(
        str(stored.get("case") or PureWindowsPath(stored.get("file", path.name)).stem)
    )
    rows = [
        LabelRow(*(Cell(str(segment[key]), location) for key in ("step", "start_s", "end_s")))
        for segment_number, segment in enumerate(stored["segments"], 1)
        for location in [f"{path.name}, {name}, segment {segment_number}"]
    ]
    is_analysis = "model" in stored and "status" not in stored
    return Labels(
        name,
        rows,
        fixed_unit="s",
        marks_idle=stored.get("marks_idle"),
        is_draft=is_analysis or stored.get("status") == "draft",
        is_export="not_assessed" in stored,
        not_assessed=tuple(map(str, stored["not_assessed"])) if "not_assessed" in stored else None,
    )
