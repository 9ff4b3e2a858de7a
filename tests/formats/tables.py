"""One cataract operation, and helpers that write it as tables."""

import csv

import openpyxl

from phaselib.formats.annotation_loader import read_annotations
from phaselib.formats.options import ImportOptions
from phaselib.timeline import IDLE
from tests.synthetic import CATARACT

ROWS = [("Incision", 30, 60), ("Rhexis", 90, 150), ("Phaco", 210, 600), ("IOL", 660, 750)]
STEP_IDS = ["create_wound", "capsulorrhexis", "phacoemulsification", "place_lens"]
EXPECTED = [(step_id, *row[1:]) for step_id, row in zip(STEP_IDS, ROWS, strict=True)]


def write_rows(path, rows, style=None):
    """`style` is called with the worksheet before it is saved."""
    if path.suffix != ".xlsx":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return path
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(list(row))
    if style:
        style(workbook.active)
    workbook.save(path)
    return path


def read_rows(directory, rows, name="a.csv", style=None, **options):
    return read_annotations(
        write_rows(directory / name, rows, style), CATARACT, ImportOptions(**options)
    )


def list_spans(entry):
    segments = entry.get_timeline().segments
    return [(s.step, round(s.start_s, 3), round(s.end_s, 3)) for s in segments if s.step != IDLE]


def list_remedies(entry):
    return [f"{remedy.option} {remedy.value}".strip() for remedy in entry.error.remedies]
