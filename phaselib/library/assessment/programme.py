"""A training programme's case minimums and CUSUM rates, for each procedure."""

import json
from dataclasses import dataclass

from phaselib.errors import PhaselibError
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.serialization import deserialize, serialize, stored_keys
from phaselib.workflow.complications import Cusum

MAX_MINIMUM = 10_000


@stored_keys("min_case_count acceptable_rate unacceptable_rate")
@dataclass(frozen=True)
class ProgrammeSettings:
    min_case_count: int = 0
    """The number of cases that a trainee must perform over the programme. 0 for no minimum."""
    acceptable_rate: float = 0.05
    unacceptable_rate: float = 0.1

    @property
    def cusum(self) -> Cusum:
        return Cusum(self.acceptable_rate, self.unacceptable_rate)


class ProgrammeStore(ViewerScopedStore):
    def get_settings(self, procedure_id: str) -> ProgrammeSettings:
        stored = self._library.get_setting("programme").get(procedure_id, {})
        return deserialize(ProgrammeSettings, stored)

    def save_settings(self, procedure_id: str, settings: ProgrammeSettings) -> None:
        self._viewer.require("educator", "change the programme's settings")
        Cusum(settings.acceptable_rate, settings.unacceptable_rate)  # validates the rates
        if not 0 <= settings.min_case_count <= MAX_MINIMUM:
            raise PhaselibError(f"The minimum must be from 0 to {MAX_MINIMUM:,} cases.")
        with self._library.begin_write() as db:
            db.execute(
                "INSERT INTO settings VALUES ('programme', ?) "
                "ON CONFLICT DO UPDATE SET value = json_patch(value, excluded.value)",
                (json.dumps({procedure_id: serialize(settings)}),),
            )
