"""Procedures and their steps, read from bundled TOML files and a library's `procedures/`."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import inf, sqrt
from pathlib import Path
from typing import Literal, Self

from phaselib.errors import PhaselibError
from phaselib.procedures.label_matching import LabelMatcher, split_words
from phaselib.serialization import (
    deserialize,
    stored_keys,
)
from phaselib.timeline import IDLE

CropMode = Literal["field", "disc"]

# The scan also finds burnt-in text and out-of-body frames, however slow the operation is.
_MAX_SCALED_INTERVAL_S = 8


class UnknownLabelError(PhaselibError):
    def __init__(self, label: str, procedure_id: str, closest_step: str | None) -> None:
        hint = f" Closest: {closest_step}." if closest_step else ""
        super().__init__(f'"{label}" is not a {procedure_id} step.{hint}')
        self.label, self.closest = label, closest_step


@stored_keys("id name definition aliases optional upsample safety_critical labels", color="colour")
@dataclass(frozen=True)
class Step:
    id: str
    name: str
    color: str
    definition: str = ""
    aliases: tuple[str, ...] = ()
    optional: bool = False
    """Whether the step is outside the canonical order."""
    upsample: int = 1
    """How many times the papers' recipes repeat each of its frames in an epoch."""
    safety_critical: bool = False
    """Whether haste in the step risks harm. No advice urges speed in such a step."""
    labels: tuple[str, ...] = ()
    """Further names in annotation files. Unlike `aliases`, they do not train a speech model."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w+", self.id):
            raise ValueError(f'the step id "{self.id}" may hold only letters, digits and _')
        if not re.fullmatch("#[0-9A-Fa-f]{6}", self.color):
            raise ValueError(f'the colour of {self.id} must look like "#88CCEE"')
        if not (isinstance(self.upsample, int) and 1 <= self.upsample <= 100):
            raise ValueError(f"the upsample of {self.id} must be a whole number from 1 to 100")

    @property
    def all_labels(self) -> tuple[str, ...]:
        return (self.id, self.name, *self.aliases, *self.labels)


_IDLE_ALIASES = ("no label", "no tool", "no step", "not initialized")
_IDLE_STEP = Step(IDLE, "Idle", "#DDDDDD", "Time in no step.", _IDLE_ALIASES)


@stored_keys(
    "name marks_idle look_alike order crop details_only "
    "balance standardize_scores complications min_duration_s max_duration_s",
    unstored="id steps mapped",
    scan_interval_s="scan_every_s",
    correlation_s="one_look_s",
    input_size="picture_size",
)
@dataclass(frozen=True)
class Procedure:
    id: str
    name: str
    steps: tuple[Step, ...]
    """In canonical order, without idle."""
    marks_idle: bool = False
    scan_interval_s: float = 2
    """The interval between the frames of the coarse scan."""
    correlation_s: float = 4
    """Errors are correlated within this interval, so its frames weigh as one sample."""
    look_alike: tuple[tuple[str, ...], ...] = ()
    order: tuple[str, ...] = ()
    """Step ids by position in an operation, with repeats. Empty for the order of `steps`."""
    crop: CropMode = "field"
    """The standard recipe's crop: the lit field, or a dark disc in it such as a cornea."""
    input_size: tuple[int, int] = (224, 128)
    """The width and height of the standard recipe's input."""
    details_only: bool = False
    """Whether the standard head subtracts a frame's mean feature from each grid cell."""
    balance: float = 0.5
    """From 0, to train on every frame equally, to 1, to train on every step of a case equally."""
    standardize_scores: bool = False
    """Whether each step's scores are standardized over the recording."""
    complications: tuple[str, ...] = ("Bleeding", "Injury to a nearby structure", "Other")
    """The complication types that can be recorded for a case."""
    min_duration_s: float = 60
    """An imported operation that is shorter, from first step to last, is implausible."""
    max_duration_s: float = 12 * 3600
    """An imported operation that is longer is implausible."""
    mapped: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Step ids by normalized label, as a user assigned them. They override the aliases."""

    def __post_init__(self) -> None:
        ids = [step.id for step in self.steps]
        if len(ids) < 2 or len({*ids, IDLE}) != len(ids) + 1:
            raise ValueError("it needs two or more steps with different ids, none of them idle")
        if unknown := {step for group in self.look_alike for step in group} - set(ids):
            raise ValueError(f"look_alike names {min(unknown)}, which is not one of its steps")
        if unknown := set(self.order) - set(ids):
            raise ValueError(f"order names {min(unknown)}, which is not one of its steps")
        if not 0 <= self.balance <= 1:
            raise ValueError(f"balance must be from 0 to 1, not {self.balance}")
        if not all(0 < seconds < inf for seconds in (self.scan_interval_s, self.correlation_s)):
            raise ValueError("scan_every_s and one_look_s must be above 0")
        if not 0 <= self.min_duration_s < self.max_duration_s:
            raise ValueError("min_duration_s must be from 0 to below max_duration_s")
        if len(self.input_size) != 2 or any(
            step_id not in range(32, 1025) for step_id in self.input_size
        ):
            raise ValueError("picture_size needs a width and a height from 32 to 1024")
        if not all(
            isinstance(complication, str) and len(complication) > 1
            for complication in self.complications
        ):
            raise ValueError("complications must be a list of names")
        for step in self.steps if not self.mapped else ():
            for label in step.all_labels:
                if self._step_ids_by_label[normalize_label(label)] != step.id:
                    raise ValueError(f'"{label}" names two steps')

    @property
    def step_ids(self) -> tuple[str, ...]:
        """The ids of the steps in its timelines, with idle last if `marks_idle`."""
        return tuple(step.id for step in self.steps) + ((IDLE,) if self.marks_idle else ())

    def scale_scan_interval_s(self, length_ratio: float) -> float:
        """Return the scan interval for an operation of `length_ratio` times the median duration.

        The steps of a slow operation are longer, so fewer samples per minute find them.
        """
        scaled_s = min(self.scan_interval_s * sqrt(length_ratio), _MAX_SCALED_INTERVAL_S)
        return max(self.scan_interval_s, scaled_s)

    def get_step(self, step_id: str) -> Step:
        return next(step for step in (*self.steps, _IDLE_STEP) if step.id == step_id)

    def with_labels(self, steps: Mapping[str, str]) -> Self:
        """Return a copy that also maps each label in `steps` to the step that it names."""
        return replace(
            self,
            mapped={
                normalize_label(label): self.get_step_id(step_id)
                for label, step_id in steps.items()
            },
        )

    def has_label(self, label: str) -> bool:
        return self.find_step_id(label) is not None

    def find_step_id(self, label: str) -> str | None:
        """Return the id of the step that `label` matches by alias or by words, or None."""
        return self._step_ids_by_label.get(normalize_label(label)) or self._matcher.match(label)

    def get_step_id(self, label: str) -> str:
        """Return `find_step_id(label)`, or raise `UnknownLabelError` if that is None."""
        if step_id := self.find_step_id(label):
            return step_id
        raise self.make_label_error(label)

    def make_label_error(self, label: str) -> UnknownLabelError:
        return UnknownLabelError(label, self.id, self._matcher.suggest(label))

    @cached_property
    def _matcher(self) -> LabelMatcher:
        return LabelMatcher({step.id: step.all_labels for step in self.steps})

    @cached_property
    def _step_ids_by_label(self) -> dict[str, str]:
        return {
            normalize_label(label): step.id
            for step in (*self.steps, _IDLE_STEP)
            for label in step.all_labels
        } | dict(self.mapped)


@lru_cache(maxsize=4096)
def normalize_label(label: str) -> str:
    """Return `label` without case, spacing and punctuation, for comparison.

    >>> normalize_label(" Clipping / Cutting")
    'clippingcutting'
    """
    return "".join(split_words(label))


@dataclass(frozen=True)
class ProcedureRegistry:
    """The bundled procedures and those of one library, which override bundled ones by id."""

    library_directory: Path | None
    """None for the bundled procedures alone."""

    def list_ids(self) -> list[str]:
        return sorted(self._list_paths())

    def load(self, procedure_id: str) -> Procedure:
        """Return the procedure that the file of `procedure_id` defines now."""
        path = self.get_path(procedure_id)
        return _load_cached(path, path.read_bytes())

    def get_path(self, procedure_id: str) -> Path:
        paths = self._list_paths()
        if procedure_id not in paths:
            ids = ", ".join(sorted(paths))
            raise PhaselibError(f'There is no procedure "{procedure_id}". Choose from: {ids}.')
        return paths[procedure_id]

    def _list_paths(self) -> dict[str, Path]:
        directories = [Path(__file__).parent]
        if self.library_directory:
            directories.append(self.library_directory / "procedures")
        return {path.stem: path for directory in directories for path in directory.glob("*.toml")}


def load_bundled_procedure(procedure_id: str) -> Procedure:
    return ProcedureRegistry(None).load(procedure_id)


@lru_cache(16)
def _load_cached(path: Path, content: bytes) -> Procedure:
    """Parse `path` once for each distinct `content`."""
    return read_procedure(path)


def read_procedure(path: Path) -> Procedure:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        if not isinstance(step_tables := table.pop("steps", []), list):
            raise ValueError("each step must be a table under [[steps]]")
        steps = tuple(_parse_step(number, step) for number, step in enumerate(step_tables, 1))
        return deserialize(Procedure, table, id=path.stem, steps=steps)
    except UnicodeDecodeError as error:
        raise PhaselibError(f"{path} is not a valid procedure: save it as UTF-8.") from error
    except RecursionError as error:
        raise PhaselibError(f"{path} is not a valid procedure: it is nested too deeply.") from error
    except ValueError as error:
        raise PhaselibError(f"{path} is not a valid procedure: {error}.") from error


def _parse_step(number: int, table: object) -> Step:
    try:
        return deserialize(Step, table)
    except ValueError as error:
        raise ValueError(f"in step {number}, {error}") from error
