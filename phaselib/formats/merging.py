"""Merging the entries that several files, sheets or rows have for one case."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.formats.case_names import make_name_key, normalize_name
from phaselib.formats.entry import AnnotatedCase


def merge_entries(entries: Sequence[AnnotatedCase]) -> list[AnnotatedCase]:
    """Return one entry for each case. A log row joins the case with the same name or video."""
    groups: dict[tuple[str, Path | None], list[AnnotatedCase]] = defaultdict(list)
    for entry in entries:
        if not entry.is_log_only:
            groups[entry.name.casefold(), entry.recording].append(entry)
    log_entries = [entry for entry in entries if entry.is_log_only]
    unclaimed_groups = list(groups.values())
    for normalize in (normalize_name, make_name_key):
        log_entries, unclaimed_groups = _join_log(log_entries, unclaimed_groups, normalize)
    log_groups: dict[str, list[AnnotatedCase]] = defaultdict(list)
    for entry in log_entries:
        log_groups[entry.name.casefold()].append(entry)
    return [_merge_group(group) for group in (*groups.values(), *log_groups.values())]


def _join_log(
    log_entries: list[AnnotatedCase],
    groups: list[list[AnnotatedCase]],
    normalize: Callable[[str], str],
) -> tuple[list[AnnotatedCase], list[list[AnnotatedCase]]]:
    """Append each of `log_entries` to the only one of `groups` whose name or video matches.

    Returns:
        The log entries that matched no single group, and the groups that received no entry.
    """
    indices_by_name: dict[str, set[int]] = defaultdict(set)
    for index, (first_entry, *_) in enumerate(groups if log_entries else ()):
        for name in filter(None, (first_entry.name, first_entry.video_name)):
            indices_by_name[normalize(name)].add(index)
    unmatched_entries, claimed_indices = [], set()
    for entry in log_entries:
        matches = (indices_by_name.get(normalize(n)) for n in (entry.video_name, entry.name) if n)
        if len(indices := next(filter(None, matches), set())) == 1:
            groups[min(indices)].append(entry)
            claimed_indices |= indices
        else:
            unmatched_entries.append(entry)
    return unmatched_entries, [g for i, g in enumerate(groups) if i not in claimed_indices]


def _merge_group(group: list[AnnotatedCase]) -> AnnotatedCase:
    if len(group) == 1:
        return group[0]
    labeled_entries = [entry for entry in group if not entry.is_log_only]
    merged_entry = _choose_timeline(labeled_entries) if labeled_entries else group[0]
    for entry in group:
        error = merged_entry.metadata_error or entry.metadata_error
        if not error and (field := merged_entry.metadata.find_conflict(entry.metadata)):
            sources = " and ".join(dict.fromkeys(entry.source.name for entry in group))
            error = PhaselibError(
                f"{merged_entry.name} has two different values for its {field} in {sources}."
            )
        merged_entry = replace(
            merged_entry,
            metadata=merged_entry.metadata.fill_from(entry.metadata),
            metadata_error=error,
        )
    video_names = {entry.video_name for entry in group if entry.video_name}
    if len({*map(normalize_name, video_names)}) > 1 and not (
        labeled_entries and merged_entry.recording
    ):
        warnings = (*merged_entry.warnings, "It names several videos, so none was attached.")
        return replace(merged_entry, recording=None, video_name=None, warnings=warnings)
    return replace(
        merged_entry, video_name=merged_entry.video_name or min(video_names, default=None)
    )


def _choose_timeline(versions: list[AnnotatedCase]) -> AnnotatedCase:
    """Return the one of `versions` whose timeline to use, or an entry with an error.

    Files in the recording's directory take precedence, and among those, files named after the case.
    The remaining versions must have equal timelines.
    """
    adjacent_entries = [
        entry
        for entry in versions
        if entry.recording and entry.source.parent == entry.recording.parent
    ]
    name_matches = [
        entry
        for entry in adjacent_entries
        if make_name_key(entry.name) in make_name_key(entry.source.stem)
    ]
    best_entry, *other_entries = sorted(
        name_matches or adjacent_entries or versions, key=lambda entry: entry.is_draft
    )
    for other in other_entries:
        if other.timeline != best_entry.timeline:
            has_same_file_name = best_entry.source.name == other.source.name
            paths = dict.fromkeys(entry.source for entry in (best_entry, other))
            sources = " and ".join(
                str(p) if has_same_file_name and len(paths) > 1 else p.name for p in paths
            )
            conflict_error = PhaselibError(
                f"{best_entry.name} is labelled twice, in different ways, in {sources}."
            )
            return replace(
                best_entry, timeline=None, error=best_entry.error or other.error or conflict_error
            )
    unused_names = [
        entry.source.name for entry in versions if entry.timeline != best_entry.timeline
    ]
    warnings = (
        f"Its labels in {best_entry.source.name} were taken over those in {n}."
        for n in unused_names
    )
    return replace(best_entry, warnings=(*best_entry.warnings, *warnings))
