"""Temporal segments of the VGG Image Annotator 3, from a project or from its CSV export."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from phaselib.formats.export import VIA_DRAFTS_SUFFIX
from phaselib.formats.labels import LabelRow, Labels
from phaselib.formats.readers.tracks import select_step_tracks
from phaselib.formats.sheet_reader import Cell, normalize_text, read_text
from phaselib.procedures import Procedure

_HEADER = re.compile(r"^\W*CSV_HEADER\s*=\s*(.*)$", re.MULTILINE)
_ATTRIBUTES = re.compile(r"^#\s*ATTRIBUTE\s*=\s*(\{.*\})", re.MULTILINE)


@dataclass(frozen=True)
class _Item:
    location: str
    file: str
    times_s: list[Any]
    values: Mapping[str, Any]
    """The value of each attribute, by its id."""


def read_via_project(path: Path, project: Any, procedure: Procedure) -> list[Labels] | None:
    if not (isinstance(project, dict) and {"metadata", "file", "view"} <= project.keys()):
        return None
    items = []
    for key, item in project["metadata"].items():
        file = project["file"][str(project["view"][str(item["vid"])]["fid_list"][0])]
        location = f"{path.name}, segment {key}"
        items.append(_Item(location, file["fname"] or file["src"], item["z"], item["av"]))
    cases = _build_cases(path, items, project.get("attribute", {}), procedure)
    if str(project.get("project", {}).get("pname")).endswith(VIA_DRAFTS_SUFFIX):
        files = (file for file in project["file"].values() if file.get("status") == "confirmed")
        confirmed_names = {normalize_text(PureWindowsPath(file["fname"]).stem) for file in files}
        for labels in cases:
            labels.is_draft = labels.name not in confirmed_names
    return cases


def read_via_csv(path: Path, procedure: Procedure) -> list[Labels] | None:
    text = read_text(path)
    if not (header := _HEADER.search(text)):
        return None
    attributes = json.loads(match[1]) if (match := _ATTRIBUTES.search(text)) else {}
    return _build_cases(path, list(_parse_rows(path, text, header[1])), attributes, procedure)


def _parse_rows(path: Path, text: str, header: str) -> Iterator[_Item]:
    columns = re.findall(r"\w+", header)
    for line_number, line in enumerate(text.splitlines(), 1):
        if re.match(r'"?#|\W*$', line):
            continue
        separator = next(iter(re.findall("[,;\t]", line)), ",")
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        row = dict(zip(columns, cells, strict=False))
        if "temporal_coordinates" in row:
            times_s = json.loads(row["temporal_coordinates"] or "[]")
        else:
            times_s = [row["temporal_segment_start"], row["temporal_segment_end"]]
        file = json.loads(row["file_list"])[0]
        yield _Item(f"{path.name}, row {line_number}", file, times_s, json.loads(row["metadata"]))


def _build_cases(
    path: Path, items: list[_Item], attributes: Mapping[str, Any], procedure: Procedure
) -> list[Labels]:
    """Return the cases in the attributes that mostly hold steps. Single-time items are skipped."""
    tracks: dict[str, list[LabelRow]] = defaultdict(list)
    files: dict[str, list[str]] = defaultdict(list)
    for item in items:
        for key, value in item.values.items() if len(item.times_s) > 1 else ():
            attribute = attributes.get(key, {})
            label = attribute.get("options", {}).get(str(value), value)
            texts = (label, item.times_s[0], item.times_s[-1])
            row = LabelRow(*(Cell(normalize_text(str(text)), item.location) for text in texts))
            if row.label.text:
                tracks[track_name := attribute.get("aname", key)].append(row)
                files[track_name].append(item.file)
    track_names, warnings = select_step_tracks(tracks, procedure, "attribute", path.name)
    cases: dict[str, Labels] = {}
    for track_name in track_names:
        for file, row in zip(files[track_name], tracks[track_name], strict=True):
            labels = Labels(
                normalize_text(PureWindowsPath(file).stem), fixed_unit="s", warnings=warnings
            )
            cases.setdefault(file, labels).rows.append(row)
    return list(cases.values())
