"""Grouping the text scores of sampled frames into rectangles with a start and an end."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from phaselib.media.redaction import Box, TextRegion
from phaselib.text_detection.network import Levels
from phaselib.timeline import Floats, Span

Mask = NDArray[np.bool_]
Cells = tuple[slice, slice]
"""The rows and the columns of a rectangle of cells."""

# Scores and stillness run from 0 to 255. A line is a connected group of cells above the weak score.
# It is text if some of its cells are certain, or if some are strong and stay still.
_WEAK_SCORE, _STRONG_SCORE, _CERTAIN_SCORE = 60, 200, 250
_MIN_CELL_COUNT = 4
_MIN_STILLNESS = 150
# For the mean over all samples, in some of which faint text is lost in the scene.
_MIN_PERMANENT_STILLNESS = 80
# A cell that shows text in this fraction of the samples is masked throughout.
_PERMANENT_FRACTION = 0.75
# Gaps that are closed: between the words of a line, and between samples in which text is missed.
_MAX_GAP_COLUMNS, _MAX_GAP_SAMPLES = 3, 2
# Margins in line heights, since the network may miss a line's faint first or last letters.
_HORIZONTAL_MARGIN, _VERTICAL_MARGIN = 0.8, 0.12
_MAX_LINE_ROWS, _MAX_LINE_END_COLUMNS = 6, 8
# In grey levels: how little an inset varies while it shows, and how much it differs from the scene.
_MAX_INSET_VARIATION, _MIN_INSET_CONTRAST = 4, 12
_MIN_INSET_FILL, _MAX_INSET_AREA = 0.6, 0.6


@dataclass(frozen=True)
class TextSamples:
    """The text scores of a recording's samples, on a grid of cells."""

    times_s: Floats
    scores: Levels
    """Samples x rows x columns."""
    stillness: Levels
    """How well each cell's edges agree with the previous sample's, from 0 to 255."""
    grey_levels: Levels
    """The mean level of each cell, in the same shape."""
    mean_frame_scores: Levels
    """Rows x columns, for the mean of frames from the whole recording."""


def find_text_regions(samples: TextSamples, span: Span) -> tuple[TextRegion, ...]:
    """Return the regions in `span`. Each lasts from the sample before its text to the one after."""
    shape = samples.mean_frame_scores.shape
    edges_s = [span.start_s, *samples.times_s.clip(span.start_s, span.end_s).tolist(), span.end_s]
    stillness = samples.stillness.copy()  # against the previous sample or the next
    stillness[:-1] = np.maximum(stillness[:-1], stillness[1:])
    is_text = np.array(
        [
            _mark_text(*planes, _MIN_STILLNESS)
            for planes in zip(samples.scores, stillness, strict=True)
        ]
    )
    permanent_cells = _find_permanent_cells(samples.mean_frame_scores, is_text, stillness)
    is_possible_text = is_text | ((samples.scores > _WEAK_SCORE) & (stillness > _MIN_STILLNESS))
    for cells in permanent_cells:
        is_possible_text[:, *_to_cells(_to_box(cells, shape), shape)] = False
    regions = []
    for indices, cells in _find_components(is_possible_text, is_text):
        if (line_index := _find_continued_line(permanent_cells, cells, shape)) is not None:
            rows, columns = permanent_cells[line_index]
            columns = slice(min(columns.start, cells[1].start), max(columns.stop, cells[1].stop))
            permanent_cells[line_index] = rows, columns
        else:
            box = _to_box(_expand_to_inset(samples.grey_levels, indices, cells), shape)
            regions.append(TextRegion(edges_s[indices.start], edges_s[indices.stop + 1], box))
    regions += [TextRegion(span.start_s, span.end_s, _to_box(c, shape)) for c in permanent_cells]
    return _remove_contained(regions)


def _find_permanent_cells(
    mean_frame_scores: Levels, is_text: Mask, stillness: Levels
) -> list[Cells]:
    # The mean frame has a trace of any text in one of its frames, so there certainty is no proof.
    median_stillness = np.median(stillness, axis=0).astype(np.uint8)
    is_near_still = ndimage.maximum_filter(median_stillness, (3, 9)) > _MIN_PERMANENT_STILLNESS
    scores = mean_frame_scores.clip(max=_CERTAIN_SCORE) * is_near_still
    is_permanent = _mark_text(scores, median_stillness, _MIN_PERMANENT_STILLNESS)
    is_permanent |= is_text.mean(axis=0) >= _PERMANENT_FRACTION
    return [cells for _, cells in _find_components(is_permanent[None], is_permanent[None])]


def _find_continued_line(lines: list[Cells], cells: Cells, shape: tuple[int, ...]) -> int | None:
    """Return the index of the line whose faint end `cells` is, or None."""
    rows, columns = cells
    for index, line in enumerate(lines):
        line_rows, line_columns = _to_cells(_to_box(line, shape), shape)
        is_in_rows = line_rows.start - 1 <= rows.start and rows.stop <= line_rows.stop + 1
        gap = max(columns.start - line_columns.stop, line_columns.start - columns.stop)
        is_short = columns.stop - columns.start <= _MAX_LINE_END_COLUMNS
        if is_in_rows and gap <= _MAX_GAP_COLUMNS and is_short:
            return index
    return None


def _mark_text(scores: Levels, stillness: Levels, min_stillness: float) -> Mask:
    """Return the cells of one sample that lie in a line of text."""
    labels, line_count = ndimage.label(scores > _WEAK_SCORE)
    is_strong = scores > _STRONG_SCORE
    certain_counts = np.bincount(labels[scores > _CERTAIN_SCORE], minlength=line_count + 1)
    strong_counts = np.bincount(labels[is_strong], minlength=line_count + 1)
    stillness_sums = np.bincount(labels[is_strong], stillness[is_strong], line_count + 1)
    is_still = (strong_counts >= _MIN_CELL_COUNT) & (stillness_sums > min_stillness * strong_counts)
    return np.asarray(((certain_counts >= _MIN_CELL_COUNT) | is_still)[labels])


def _find_components(is_member: Mask, is_seed: Mask) -> Iterator[tuple[slice, Cells]]:
    """Yield the sample indices and the cells of each connected group that has enough seeds."""
    size = (_MAX_GAP_SAMPLES + 1, 1, _MAX_GAP_COLUMNS + 1)
    labels, _ = ndimage.label(ndimage.maximum_filter(is_member, size, mode="constant"))
    labels *= is_member
    for label, extent in enumerate(ndimage.find_objects(labels), 1):
        seed_counts = (is_seed[extent] & (labels[extent] == label)).sum(axis=(1, 2))
        if seed_counts.max() >= _MIN_CELL_COUNT and extent[1].stop - extent[1].start > 1:
            yield extent[0], extent[1:]


def _expand_to_inset(grey_levels: Levels, indices: slice, cells: Cells) -> Cells:
    """Return the still picture around `cells` that shows only at `indices`, or else `cells`."""
    adjacent_indices = [
        i for i in (indices.start - 2, indices.stop + 1) if 0 <= i < len(grey_levels)
    ]
    if indices.stop - indices.start < 2 or not adjacent_indices:
        return cells
    inset_levels = grey_levels[indices].astype(np.int16)
    median = np.median(inset_levels, axis=0)
    is_still = np.median(abs(np.diff(inset_levels, axis=0)), axis=0) <= _MAX_INSET_VARIATION
    is_new = abs(grey_levels[adjacent_indices] - median).min(axis=0) >= _MIN_INSET_CONTRAST
    is_inset = ndimage.binary_opening(is_still & is_new, np.ones((3, 3)))
    is_inset[cells] = True
    labels, _ = ndimage.label(is_inset)
    label = labels[cells][0, 0]
    extent: Cells = ndimage.find_objects(labels)[label - 1]
    is_rectangle = (labels[extent] == label).mean() >= _MIN_INSET_FILL
    return (
        extent if is_rectangle and labels[extent].size <= _MAX_INSET_AREA * labels.size else cells
    )


def _to_box(cells: Cells, shape: tuple[int, ...]) -> Box:
    rows, columns = cells
    line_rows = min(rows.stop - rows.start, _MAX_LINE_ROWS)
    x_margin, y_margin = 1 + _HORIZONTAL_MARGIN * line_rows, 0.5 + _VERTICAL_MARGIN * line_rows
    return Box(
        round(max((columns.start - x_margin) / shape[1], 0), 4),
        round(max((rows.start - y_margin) / shape[0], 0), 4),
        round(min((columns.stop + x_margin) / shape[1], 1), 4),
        round(min((rows.stop + y_margin) / shape[0], 1), 4),
    )


def _to_cells(box: Box, shape: tuple[int, ...]) -> Cells:
    return (
        slice(round(box.top * shape[0]), round(box.bottom * shape[0])),
        slice(round(box.left * shape[1]), round(box.right * shape[1])),
    )


def _remove_contained(regions: list[TextRegion]) -> tuple[TextRegion, ...]:
    retained: list[TextRegion] = []
    for region in sorted(regions, key=lambda region: -region.box.area * region.duration_s):
        if not any(other.covers(region) for other in retained):
            retained.append(region)
    return tuple(sorted(retained, key=lambda r: (r.start_s, r.box.top, r.box.left)))
