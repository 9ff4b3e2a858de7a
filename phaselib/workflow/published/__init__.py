"""Statistics of public datasets, as references from other hospitals.

`python -m phaselib.workflow.published DATA` regenerates them from the datasets' timelines.
"""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from phaselib.procedures import Procedure
from phaselib.workflow.cohort import Cohort


@dataclass(frozen=True)
class Source:
    id: str
    name: str
    procedure: str
    credit: str

    @property
    def file(self) -> Path:
        return Path(__file__).with_name(f"{self.id}.json")


_CATARACT_101_CREDIT = "Cataract-101 (Schoeffmann et al. 2018, reported as CC BY-NC 4.0)"
SOURCES = (
    Source(
        "cholec80",
        "Cholec80",
        "cholecystectomy",
        "Cholec80 (Twinanda et al. 2016, CAMMA, Strasbourg, CC BY-NC-SA 4.0)",
    ),
    Source(
        "cataract-1k", "Cataract-1K", "cataract", "Cataract-1K (Ghamsarian et al. 2024, CC BY 4.0)"
    ),
    Source("cataract-101", "Cataract-101, experienced surgeons", "cataract", _CATARACT_101_CREDIT),
    Source(
        "cataract-101-low",
        "Cataract-101, less experienced surgeons",
        "cataract",
        _CATARACT_101_CREDIT,
    ),
)


@lru_cache(8)
def load_published_cohorts(procedure: Procedure) -> dict[Source, Cohort]:
    """Return the cohorts of `procedure`, except those with a step that it lacks."""
    cohorts = {
        source: Cohort.from_dict(
            procedure, json.loads(source.file.read_bytes()) | {"credit": source.credit}
        )
        for source in SOURCES
        if source.procedure == procedure.id
    }
    return {
        key: cohort
        for key, cohort in cohorts.items()
        if {*cohort.performed_counts} <= {*procedure.step_ids}
    }
