"""Rating scales and rubrics, read from bundled TOML files and a library's `rubrics/`."""

import re
import tomllib
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.procedures import Procedure, ProcedureRegistry
from phaselib.serialization import deserialize, stored_keys

OVERALL_ID = "overall"
STEP_AUTONOMY_ID = "step-autonomy"
AUTONOMY_ID = "autonomy"
AUTONOMY_LEVELS = ("Show and tell", "Active help", "Passive help", "Supervision only")
MAX_RUBRIC_BYTES = 2**16

_MAX_ITEM_COUNT = 50
_MAX_LEVEL_COUNT = 10
_MAX_STILL_COUNT = 4
_MAX_NAME_LENGTH = 200
_ID_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]{0,59}")


@stored_keys("id name description step levels")
@dataclass(frozen=True)
class RubricItem:
    id: str
    name: str
    description: str = ""
    step: str | None = None
    """The id of the step that plays while the item is scored."""
    levels: tuple[str, ...] = ()
    """The level names in ascending order of score. Empty in a file for the rubric's levels."""


@stored_keys(
    "name procedure items description levels first_score validated satisfactory_total "
    "before_step before_s still_count",
    unstored="id",
)
@dataclass(frozen=True)
class Rubric:
    id: str
    name: str
    procedure: str
    items: tuple[RubricItem, ...]
    description: str = ""
    levels: tuple[str, ...] = ()
    first_score: int = 1
    validated: bool = False
    satisfactory_total: int | None = None
    """The least sum of all items' scores that counts as satisfactory."""
    before_step: str | None = None
    """Opening the rubric plays the `before_s` seconds before this step starts."""
    before_s: float = 120
    still_count: int = 0
    """The number of frames that a rater can keep as documentation."""

    @property
    def is_established(self) -> bool:
        """False for a rubric that must be labeled as not validated."""
        return self.validated or self.id in (OVERALL_ID, STEP_AUTONOMY_ID)

    def get_score_range(self, item_id: str) -> range:
        """Return the valid scores of an item, which are none if the rubric has no such item."""
        level_count = next((len(item.levels) for item in self.items if item.id == item_id), 0)
        return range(self.first_score, self.first_score + level_count)


OVERALL = Rubric(
    OVERALL_ID,
    "Overall",
    "",
    (
        RubricItem(AUTONOMY_ID, "Autonomy", levels=AUTONOMY_LEVELS),
        RubricItem(
            "performance",
            "Performance",
            levels=("Unprepared", "Beginning", "Intermediate", "Practice-ready", "Exceptional"),
        ),
        RubricItem(
            "difficulty", "Difficulty", levels=("Easiest third", "Average", "Hardest third")
        ),
    ),
)


def make_step_autonomy_rubric(procedure: Procedure) -> Rubric:
    items = tuple(
        RubricItem(step.id, step.name, step=step.id, levels=AUTONOMY_LEVELS)
        for step in procedure.steps
    )
    return Rubric(STEP_AUTONOMY_ID, "Autonomy by step", procedure.id, items)


@dataclass(frozen=True)
class RubricRegistry:
    """The bundled rubrics and those of one library, which override bundled ones by id."""

    library_directory: Path

    @property
    def directory(self) -> Path:
        return self.library_directory / "rubrics"

    def list_paths(self) -> dict[str, Path]:
        directories = (Path(__file__).parent, self.directory)
        return {path.stem: path for root in directories for path in sorted(root.glob("*.toml"))}

    def load_all(self) -> tuple[list[Rubric], list[str]]:
        """Return the valid rubrics, and an error message for each invalid file."""
        rubrics, error_messages = [], []
        for path in self.list_paths().values():
            try:
                rubrics.append(self.parse(path.name, path.read_bytes()))
            except PhaselibError as error:
                error_messages.append(str(error))
        return rubrics, error_messages

    def list_for_procedure(self, procedure: Procedure | None) -> list[Rubric]:
        """Return all that can be scored for a case of `procedure`, starting with `OVERALL`."""
        if procedure is None:
            return [OVERALL]
        rubrics = [rubric for rubric in self.load_all()[0] if rubric.procedure == procedure.id]
        return [OVERALL, make_step_autonomy_rubric(procedure), *rubrics]

    def parse(self, file_name: str, content: bytes) -> Rubric:
        """Validate a rubric file. Its id is the lower-case stem of `file_name`, with hyphens."""
        rubric_id = re.sub(r"\W+", "-", Path(file_name).stem.lower(), flags=re.ASCII).strip("-")
        try:
            rubric = _parse_content(rubric_id, content)
            procedure = ProcedureRegistry(self.library_directory).load(rubric.procedure)
            items = tuple(
                replace(item, step=item.step and procedure.get_step_id(item.step))
                for item in rubric.items
            )
            before_step = rubric.before_step and procedure.get_step_id(rubric.before_step)
            return replace(rubric, items=items, before_step=before_step)
        except UnicodeDecodeError as error:
            raise PhaselibError(f"{file_name} is not a valid rubric: save it as UTF-8.") from error
        except (ValueError, RecursionError, PhaselibError) as error:
            cause = str(error).rstrip(".")
            raise PhaselibError(f"{file_name} is not a valid rubric: {cause}.") from error


@lru_cache(64)
def _parse_content(rubric_id: str, content: bytes) -> Rubric:
    if len(content) > MAX_RUBRIC_BYTES:
        raise ValueError(f"it is larger than {MAX_RUBRIC_BYTES // 1024} KB")
    if not _ID_PATTERN.fullmatch(rubric_id) or rubric_id in (OVERALL_ID, STEP_AUTONOMY_ID):
        raise ValueError("give the file another name, of up to 60 Latin letters and digits")
    rubric = deserialize(Rubric, tomllib.loads(content.decode("utf-8-sig")), id=rubric_id)
    items = tuple(replace(item, levels=item.levels or rubric.levels) for item in rubric.items)
    if not 1 <= len(items) <= _MAX_ITEM_COUNT:
        raise ValueError(f"it needs 1 to {_MAX_ITEM_COUNT} [[items]], not {len(items)}")
    item_ids = [item.id for item in items]
    for item in items:
        if item_ids.count(item.id) > 1:
            raise ValueError(f'two items have the id "{item.id}"')
        if not 2 <= len(item.levels) <= _MAX_LEVEL_COUNT:
            raise ValueError(
                f'the item "{item.id}" needs 2 to {_MAX_LEVEL_COUNT} levels, not {len(item.levels)}'
            )
    for name in (rubric.name, *(text for item in items for text in (item.name, *item.levels))):
        if not 0 < len(name.strip()) <= _MAX_NAME_LENGTH:
            raise ValueError(f"each name and level needs 1 to {_MAX_NAME_LENGTH} characters")
    min_total = rubric.first_score * len(items)
    max_total = min_total + sum(len(item.levels) - 1 for item in items)
    for key, value, minimum, maximum in (
        ("first_score", rubric.first_score, 0, 10),
        ("still_count", rubric.still_count, 0, _MAX_STILL_COUNT),
        ("before_s", rubric.before_s, 1, 3600),
        ("satisfactory_total", rubric.satisfactory_total, min_total, max_total),
    ):
        if value is not None and not minimum <= value <= maximum:
            raise ValueError(f"{key} must be from {minimum} to {maximum}, not {value}")
    return replace(rubric, items=items)
