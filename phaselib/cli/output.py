"""Command output: progress on stderr, tables on stdout, and files."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from phaselib.errors import PhaselibError
from phaselib.progress import Progress, RemainingTimeEstimator
from phaselib.system.files import write_atomically
from phaselib.timeline import format_duration


@contextmanager
def show_progress_bar() -> Iterator[Progress]:
    """Yield a callback that draws a transient progress bar, if stderr is a terminal."""
    estimate_remaining_s = RemainingTimeEstimator()
    bar_format = "{desc} {percentage:3.0f}% {bar:30}{postfix}"
    with tqdm(
        total=1, bar_format=bar_format, leave=False, disable=None, miniters=0, file=sys.stderr
    ) as bar:

        def update_bar(stage: str, fraction: float) -> None:
            remaining_s = estimate_remaining_s(stage, fraction)
            bar.set_postfix_str(
                "" if remaining_s is None else f"{format_duration(remaining_s)} left", refresh=False
            )
            bar.n = fraction
            bar.set_description_str(stage, refresh=not bar.disable and stage != bar.desc)
            bar.update(0)

        yield update_bar


def print_table(rows: list[dict[str, str]]) -> None:
    """Print `rows` under their keys, with the first column left-aligned and the others right."""
    print_columns([list(rows[0]), *(list(row.values()) for row in rows)], 1)


def print_columns(lines: Sequence[Sequence[str]], left_aligned_count: int) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [
            *map(str.ljust, line[:left_aligned_count], widths[:left_aligned_count], strict=True)
        ]
        cells += map(str.rjust, line[left_aligned_count:], widths[left_aligned_count:], strict=True)
        print("  ".join(cells).rstrip())


def write_new_file(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically. Raise `PhaselibError` if `path` exists."""
    if path.exists():
        raise PhaselibError(f"{path} exists already. Move it, or choose another name.")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
