"""The evidence that a case's draft was decoded from."""

import io
import sqlite3
from collections.abc import Mapping

import numpy as np

from phaselib.decoding.prior import Prior
from phaselib.library.records import Case
from phaselib.library.storage.store import Library
from phaselib.timeline import Evidence
from phaselib.vision.registry import ModelRegistry


def get_case_prior(library: Library, case: Case) -> Prior | None:
    """Return the prior of the model that drafted `case`, or else of its procedure's newest."""
    models = ModelRegistry(library.root).list_installed(case.procedure)
    models.sort(key=lambda model: model.manifest.name != case.model)
    return models[0].manifest.prior if models else None


def store_evidence(db: sqlite3.Connection, case_id: str, evidence: Mapping[str, Evidence]) -> None:
    rows = [
        (case_id, source, _serialize_evidence(source_evidence))
        for source, source_evidence in evidence.items()
    ]
    db.executemany("REPLACE INTO evidence VALUES (?, ?, ?, 1)", rows)


def load_evidence(library: Library, case_id: str, weighted: bool = True) -> dict[str, Evidence]:
    """Return the evidence of the last analysis by source, scaled by fusion weight if `weighted`."""
    with library.begin_read() as db:
        rows = db.execute("SELECT * FROM evidence WHERE case_id = ?", (case_id,)).fetchall()
    return {
        row["source"]: _deserialize_evidence(row["arrays"]).scale(row["weight"] if weighted else 1)
        for row in rows
    }


def _serialize_evidence(evidence: Evidence) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(
        buffer, steps=evidence.steps, spans_s=evidence.spans_s, rates=evidence.rates
    )
    return buffer.getvalue()


def _deserialize_evidence(content: bytes) -> Evidence:
    with np.load(io.BytesIO(content)) as arrays:
        return Evidence(tuple(arrays["steps"].tolist()), arrays["spans_s"], arrays["rates"])


def drop_speech_evidence(db: sqlite3.Connection, case_id: str) -> None:
    db.execute("DELETE FROM evidence WHERE case_id = ? AND source = 'speech'", (case_id,))
    db.execute("UPDATE evidence SET weight = 1 WHERE case_id = ?", (case_id,))
    db.execute("UPDATE speech SET tracks = '{}' WHERE case_id = ?", (case_id,))
