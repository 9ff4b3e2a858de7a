"""Summarize the public timelines in a directory with `cholecystectomy/` and `cataract/`."""

import json
import sys
from pathlib import Path

from phaselib.formats.annotation_loader import read_entries
from phaselib.procedures import load_bundled_procedure
from phaselib.workflow.cohort import Cohort
from phaselib.workflow.profile import Profile
from phaselib.workflow.published import SOURCES, Source

# The relative path of each source, and the surgeons' role that selects its cases.
_LOCATIONS = {
    "cholec80": ("timelines.csv", None),
    "cataract-1k": ("cataract-1k", None),
    "cataract-101": ("cataract-101", "Staff"),
    "cataract-101-low": ("cataract-101", "Trainee"),
}


def summarize_source(source: Source, data_directory: Path) -> str:
    procedure, (relative_path, role) = (
        load_bundled_procedure(source.procedure),
        _LOCATIONS[source.id],
    )
    profiles = [
        Profile(entry.get_timeline(), procedure)
        for entry in read_entries(data_directory / source.procedure / relative_path, procedure)
        if entry.metadata.role == role
    ]
    return json.dumps(Cohort.from_profiles(procedure, profiles).to_dict(), sort_keys=True) + "\n"


if __name__ == "__main__":
    for source in SOURCES:
        source.file.write_text(summarize_source(source, Path(sys.argv[1])), "utf-8")
