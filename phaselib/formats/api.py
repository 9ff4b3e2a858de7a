"""`read_timelines`, the Python interface to annotation files."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.formats.annotation_loader import read_entries
from phaselib.formats.options import Field, ImportOptions, Remedy, describe_error
from phaselib.formats.times import TimeUnit
from phaselib.procedures import ProcedureRegistry
from phaselib.system.paths import resolve_library_directory
from phaselib.timeline import Timeline


def read_timelines(
    path: str | PathLike[str],
    procedure: str,
    fps: float | None = None,
    *,
    time_unit: TimeUnit | None = None,
    columns: Mapping[str, Field] | None = None,
    labels: Mapping[str, str] | None = None,
    header_row: int | None = None,
    fix_overlaps: bool = False,
    excerpt: bool = False,
    anyway: bool = False,
    library: str | PathLike[str] | None = None,
) -> dict[str, Timeline]:
    """Return the timeline of each case in an annotation file, or in a directory of them.

    Each keyword is the option of `phaselib import` with that name.

    Raises:
        PhaselibError: A case is invalid or ambiguous. The message names the keyword to pass.
    """
    options = ImportOptions(
        columns=columns or {},
        labels=labels or {},
        header_rows={} if header_row is None else {"": header_row},
        time_unit=time_unit,
        fps=fps,
        fix_overlaps=fix_overlaps,
        is_excerpt=excerpt,
        allow_implausible=anyway,
    )
    procedures = ProcedureRegistry(resolve_library_directory(library))
    timelines = {}
    for entry in read_entries(Path(path), procedures.load(procedure), options):
        if entry.error:
            entry.error.args = (describe_error(entry.error, _describe_keyword),)
        if entry.name in timelines:
            raise PhaselibError(f'{path} has two cases named "{entry.name}".')
        timelines[entry.name] = entry.get_timeline()
    return timelines


def _describe_keyword(remedy: Remedy) -> str:
    if remedy.option == "column":
        heading, _, field = remedy.value.rpartition("=")
        return f"pass columns={ {heading: field}!r}"
    value = "N" if remedy.value == "N" else repr(remedy.value or True)
    return f"pass {remedy.option.replace('-', '_')}={value}"
