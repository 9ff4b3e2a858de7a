"""Timeline labels in Label Studio's JSON and JSON-MIN exports."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from phaselib.formats.case_names import get_recording_stem, has_recording_suffix
from phaselib.formats.labels import LabelRow, Labels
from phaselib.formats.sheet_reader import Cell, normalize_text

_FPS_HINT = "Label Studio counts at its project's rate, which is 24 unless it was changed."


def read_label_studio(path: Path, tasks: Sequence[Any]) -> list[Labels]:
    """Return a case for each annotation of each task. Predictions are not read."""
    cases = []
    for task in (task for task in tasks if isinstance(task, dict)):
        if "annotations" in task and isinstance(task.get("data"), dict):
            annotations = [a for a in task["annotations"] if not a.get("was_cancelled")]
            annotations = [a for a in annotations if a.get("ground_truth")] or annotations
            results = [[item.get("value", {}) for item in a["result"]] for a in annotations]
            task_data = task["data"]
        else:
            task_data = task
            results = [[v for values in task.values() if isinstance(values, list) for v in values]]
        videos = list(_find_videos(task_data))[:1]
        name = get_recording_stem(videos[0]) if videos else f"{path.stem} task {task.get('id')}"
        for values in results or [[]]:
            rows = list(_read_ranges(values, f"{path.name}, task {task.get('id')}"))
            labels = Labels(name, rows, "frame", uses_recording_fps=False, videos=videos)
            labels.fps_hint = _FPS_HINT
            cases.append(labels)
    return cases if any(labels.rows for labels in cases) else []


def _find_videos(task_data: dict[str, Any]) -> Iterator[str]:
    for url in (unquote(value) for value in task_data.values() if isinstance(value, str)):
        url = url if has_recording_suffix(url) else url.partition("?")[0]
        if has_recording_suffix(url):
            name = re.split(r"[/=]", url)[-1]
            # Label Studio prefixes eight random hexadecimal digits to the name of an upload.
            yield re.sub(r"^[0-9a-f]{8}-", "", name) if "/upload/" in url else name


def _read_ranges(values: Sequence[Any], location: str) -> Iterator[LabelRow]:
    """Yield a row for each range. Label Studio's frames count from 1, and ends are inclusive."""
    for value in (value for value in values if isinstance(value, dict)):
        for label in value.get("timelinelabels", ()):
            for frames in value["ranges"]:
                texts = (
                    normalize_text(label),
                    str(max(float(frames["start"]) - 1, 0)),
                    str(frames["end"]),
                )
                range_location = f"{location}, frames {frames['start']}-{frames['end']}"
                yield LabelRow(*(Cell(text, range_location) for text in texts))
