"""Reading ELAN annotation files (`.eaf`)."""

from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from phaselib.formats.case_names import get_recording_stem, has_recording_suffix
from phaselib.formats.labels import LabelRow, Labels
from phaselib.formats.readers.tracks import select_step_tracks
from phaselib.formats.sheet_reader import Cell, check_file_size, normalize_text
from phaselib.procedures import Procedure


def read_elan(path: Path, procedure: Procedure) -> list[Labels]:
    """Return the case in the tiers that hold steps. A tier named after a step needs no values."""
    check_file_size(path, path.stat().st_size)
    root = ElementTree.parse(path).getroot()
    descriptors = (d.attrib for d in root.iter("MEDIA_DESCRIPTOR"))
    media = next((d for d in descriptors if has_recording_suffix(d.get("MEDIA_URL", ""))), {})
    origin_ms = int(media.get("TIME_ORIGIN", 0))
    times_ms = {
        slot.get("TIME_SLOT_ID"): str(int(value) + origin_ms)
        for slot in root.iter("TIME_SLOT")
        if (value := slot.get("TIME_VALUE"))
    }
    tiers: dict[str, list[LabelRow]] = defaultdict(list)
    for tier in root.iter("TIER"):
        tier_name = tier.get("TIER_ID", "")
        for annotation in tier.iter("ALIGNABLE_ANNOTATION"):
            location = f'{path.name}, tier "{tier_name}", {annotation.get("ANNOTATION_ID")}'
            label = normalize_text(annotation.findtext("ANNOTATION_VALUE") or "")
            if procedure.has_label(tier_name) and not procedure.has_label(label):
                label = tier_name
            bounds = (times_ms.get(annotation.get(f"TIME_SLOT_REF{n}"), "") for n in (1, 2))
            tiers[tier_name].append(LabelRow(*(Cell(text, location) for text in (label, *bounds))))
    names, warnings = select_step_tracks(tiers, procedure, "tier", path.name)
    videos = [unquote(media["MEDIA_URL"]).rpartition("/")[2]] if media else []
    name = get_recording_stem(videos[0]) if videos else normalize_text(path.stem)
    rows = [row for name in names for row in tiers[name]]
    return [Labels(name, rows, fixed_unit="ms", videos=videos, warnings=warnings)]
