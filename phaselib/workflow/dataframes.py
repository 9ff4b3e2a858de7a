"""Timelines as pandas tables, for research."""

from collections.abc import Mapping
from math import nan
from os import PathLike

import pandas as pd

from phaselib.procedures import ProcedureRegistry
from phaselib.system.paths import resolve_library_directory
from phaselib.timeline import Timeline
from phaselib.workflow.durations import compute_step_durations

_COLUMNS = ("case", "step", "assessed", "occurrence_count", "total_s", "mean_s", "cut_off")


def tabulate_durations(
    timelines: Mapping[str, Timeline], *, library: str | PathLike[str] | None = None
) -> pd.DataFrame:
    """Return a row for each step of each timeline's procedure, in the procedure's order.

    Args:
        timelines: By case name, as `read_timelines` returns them.
        library: The directory of the library that defines custom procedures. The default is
            `PHASELIB_LIBRARY`, or else the default library.

    Returns:
        The columns `case`, `step`, `assessed`, `occurrence_count`, `total_s`, `mean_s` and
        `cut_off`. Idle time inside a step does not count. A step that was not done has a
        `total_s` of 0, and one that was not assessed has NaN.
    """
    registry = ProcedureRegistry(resolve_library_directory(library))
    procedures = {i: registry.load(i) for i in {t.procedure for t in timelines.values()}}
    rows = [
        (
            case,
            step_id,
            duration.assessed,
            len(duration.occurrences),
            float(duration.total_s) if duration.assessed else nan,
            duration.mean_s if duration.occurrences else nan,
            duration.cut_off,
        )
        for case, timeline in timelines.items()
        for step_id, duration in compute_step_durations(
            timeline, procedures[timeline.procedure]
        ).items()
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)
