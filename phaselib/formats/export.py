"""Writers of timelines, in formats that other programs read."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape

from phaselib.errors import PhaselibError
from phaselib.formats.sheet_writer import CSV_TYPE, XLSX_TYPE, encode_csv, encode_xlsx
from phaselib.formatting import deduplicate_names
from phaselib.procedures import Procedure
from phaselib.timeline import IDLE, Span, Timeline

VIA_DRAFTS_SUFFIX = ", with drafts"
TABLE_HEADER = ("case", "step", "start_s", "end_s", "status")
_VIA_VIEW = {
    "file_content_align": "center",
    "file_metadata_editor_visible": True,
    "spatial_metadata_editor_visible": True,
    "temporal_segment_metadata_editor_visible": True,
    "spatial_region_label_attribute_id": "",
    "gtimeline_visible_row_count": "4",
}


@dataclass(frozen=True)
class ExportRecord:
    name: str
    file_name: str | None
    """The file name of the case's recording."""
    procedure: Procedure
    timeline: Timeline
    confirmed: bool

    @property
    def status(self) -> str:
        return "confirmed" if self.confirmed else "draft"


@dataclass(frozen=True)
class Format:
    name: str
    suffix: str
    media_type: str
    writer: Callable[[Sequence[ExportRecord]], bytes]

    def write(self, cases: Sequence[ExportRecord]) -> bytes:
        """Return the file's content. Duplicate case names get a numeric suffix."""
        names = deduplicate_names(case.name for case in cases)
        return self.writer(
            [replace(case, name=name) for case, name in zip(cases, names, strict=True)]
        )


def _build_rows(cases: Sequence[ExportRecord]) -> Iterator[list[str | float]]:
    yield list(TABLE_HEADER)
    for case in cases:
        for segment in case.timeline.segments:
            yield [
                case.name,
                segment.step,
                round(segment.start_s, 3),
                round(segment.end_s, 3),
                case.status,
            ]


def _write_json(cases: Sequence[ExportRecord]) -> bytes:
    records = [
        {"case": case.name, "status": case.status, "duration_s": case.timeline.duration_s}
        | case.timeline.to_dict()
        for case in cases
    ]
    return json.dumps(records, indent=1).encode()


def _write_via(cases: Sequence[ExportRecord]) -> bytes:
    steps = {step.id: step.name for case in cases for step in case.procedure.steps}
    cases_by_id = {str(number): case for number, case in enumerate(cases, 1)}
    drafts_suffix = "" if all(case.confirmed for case in cases) else VIA_DRAFTS_SUFFIX
    project = {
        "project": {
            "pid": "__VIA_PROJECT_ID__",
            "rev": "__VIA_PROJECT_REV_ID__",
            "rev_timestamp": "__VIA_PROJECT_REV_TIMESTAMP__",
            "pname": f"Steps from phaselib{drafts_suffix}",
            "creator": "phaselib",
            "created": 0,
            "vid_list": list(cases_by_id),
        },
        "config": {"file": {"loc_prefix": dict.fromkeys("1234", "")}, "ui": _VIA_VIEW},
        "attribute": {
            "1": {
                "aname": "step",
                "anchor_id": "FILE1_Z2_XY0",
                "type": 4,
                "desc": "",
                "options": steps,
                "default_option_id": "",
            }
        },
        "file": {
            view_id: {
                "fid": view_id,
                "fname": case.file_name or f"{case.name}.mp4",
                "type": 4,
                "loc": 1,
                "src": "",
            }
            | {"status": case.status}
            for view_id, case in cases_by_id.items()
        },
        "metadata": {
            f"{view_id}_{index}": {
                "vid": view_id,
                "flg": 0,
                "z": z,
                "xy": [],
                "av": {"1": segment.step},
            }
            for view_id, case in cases_by_id.items()
            for index, segment in enumerate(case.timeline.segments)
            for z in [[round(segment.start_s, 3), round(segment.end_s, 3)]]
            if segment.step != IDLE
        },
        "view": {view_id: {"fid_list": [view_id]} for view_id in cases_by_id},
    }
    return json.dumps(project).encode()


def _write_vtt(cases: Sequence[ExportRecord]) -> bytes:
    if len(cases) != 1:
        raise PhaselibError(f"WebVTT chapters belong to one case, and there are {len(cases)}.")
    [case] = cases
    return format_vtt(
        (segment, case.procedure.get_step(segment.step).name + " (draft)" * (not case.confirmed))
        for segment in case.timeline.segments
        if segment.step != IDLE
    )


def format_vtt(cues: Iterable[tuple[Span, str]]) -> bytes:
    blocks = (
        (
            f"{_format_timestamp(span.start_s)} --> "
            f"{_format_timestamp(span.end_s)}\n{escape(' '.join(text.split()), False)}"
        )
        for span, text in cues
    )
    return ("\n\n".join(["WEBVTT", *blocks]) + "\n").encode()


def _format_timestamp(time_s: float) -> str:
    """Return `time_s` as a WebVTT timestamp.

    >>> _format_timestamp(3725.5)
    '01:02:05.500'
    """
    seconds, milliseconds = divmod(round(time_s * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"


FORMATS = {
    "csv": Format("Table (CSV)", ".csv", CSV_TYPE, lambda cases: encode_csv(_build_rows(cases))),
    "xlsx": Format(
        "Table (Excel)",
        ".xlsx",
        XLSX_TYPE,
        lambda cases: encode_xlsx(_build_rows(cases), "Timelines"),
    ),
    "via": Format("VIA 3 project", ".via.json", "application/json", _write_via),
    "json": Format("JSON", ".json", "application/json", _write_json),
    "vtt": Format("WebVTT chapters", ".vtt", "text/vtt", _write_vtt),
}
