"""How the time of `phaselib import` grows with the number of cases, on invented tables."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.support.harness import Options, parse_options, run_module
from phaselib.formats.sheet_writer import encode_csv, encode_xlsx
from phaselib.procedures import load_bundled_procedure

_STEP_NAMES = [step.name for step in load_bundled_procedure("cataract").steps if not step.optional]
_SURGEON_COUNT = 20


def _draw_times_s(case_count: int) -> list[list[int]]:
    """Return the start and the end of each step, for each case."""
    lengths_s = np.random.default_rng(0).integers(5, 90, (case_count, 2 * len(_STEP_NAMES)))
    times_s: list[list[int]] = lengths_s.cumsum(axis=1).tolist()
    return times_s


def _build_segment_rows(case_count: int) -> Iterator[list[str | int]]:
    yield ["Case", "Surgeon", "Date", "Step", "Start", "End"]
    for number, times_s in enumerate(_draw_times_s(case_count)):
        details = [f"Case {number}", f"Trainee {number % _SURGEON_COUNT}", "2024-03-01"]
        for index, name in enumerate(_STEP_NAMES):
            yield [*details, name, *times_s[2 * index : 2 * index + 2]]


def _build_step_rows(case_count: int) -> Iterator[list[str | int]]:
    cases = _draw_times_s(case_count)
    yield ["", *(cell for number in range(case_count) for cell in (f"Case {number}", ""))]
    yield ["Step", *["Start", "End"] * case_count]
    for index, name in enumerate(_STEP_NAMES):
        yield [name, *(t for times_s in cases for t in times_s[2 * index : 2 * index + 2])]


def _measure_import(directory: Path, name: str, content: bytes) -> tuple[float, float]:
    """Return the seconds of an import into an empty library, and of the same import again."""
    (path := directory / name).write_bytes(content)
    with patch.dict(os.environ, PHASELIB_LIBRARY=str(directory / f"library for {name}")):
        first, second = (
            run_module("phaselib", "import", path, "--procedure", "cataract").seconds
            for _ in range(2)
        )
    return first, second


def main(options: Options) -> None:
    tables: dict[str, Callable[[int], bytes]] = {
        "segments.csv": lambda count: encode_csv(_build_segment_rows(count)),
        "segments.xlsx": lambda count: encode_xlsx(_build_segment_rows(count), "Steps"),
        "wide.xlsx": lambda count: encode_xlsx(_build_step_rows(count), "Steps"),
    }
    case_counts = (5, 50) if options.small else (500, 5000)
    with TemporaryDirectory() as directory:
        for name, write in tables.items():
            few, many = (
                _measure_import(Path(directory), f"{n} {name}", write(n)) for n in case_counts
            )
            print(
                f"{name}: {case_counts[0]} cases in {few[0]:.1f} s, {case_counts[1]:,} in "
                f"{many[0]:.1f} s ({many[0] / few[0]:.1f}x); again in {many[1]:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main(parse_options(__doc__))
