"""Selecting the tiers or attributes that hold steps in an annotation tool's file."""

from collections.abc import Mapping, Sequence

from phaselib.errors import PhaselibError
from phaselib.formats.labels import LabelRow
from phaselib.procedures import Procedure


def select_step_tracks(
    tracks: Mapping[str, Sequence[LabelRow]], procedure: Procedure, noun: str, file_name: str
) -> tuple[list[str], list[str]]:
    """Return the names of the tracks that mostly hold steps, and a warning for each other one."""
    if not tracks:
        raise PhaselibError(f"{file_name} has no labelled temporal segments.")
    known_fractions = {
        name: sum(procedure.has_label(row.label.text) for row in rows) / len(rows)
        for name, rows in tracks.items()
    }
    best_name = max(tracks, key=lambda name: (known_fractions[name], len(tracks[name])))
    names = [name for name in tracks if name == best_name or known_fractions[name] > 0.5]
    unread_names = sorted(tracks.keys() - names)
    return names, [f'The {noun} "{name}" was not read as steps.' for name in unread_names]
