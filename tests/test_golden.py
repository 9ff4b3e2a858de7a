"""What release 0.5.0 stored still opens. `golden/generate.py` wrote the archive."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import phaselib
from phaselib.decoding.editing import Edit
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.library import Library, View
from phaselib.library.access.sessions import Sessions
from phaselib.library.cases.evidence import load_evidence
from phaselib.library.cases.scans import enqueue_missing_scans
from phaselib.media.redaction import Box
from phaselib.pipeline.speech import classify_utterances
from phaselib.progress import ignore_progress
from phaselib.speech.utterance import Utterance
from phaselib.system.paths import resolve_library_directory
from phaselib.timeline import Span
from phaselib.vision.recipes import RECIPES
from tests.support import PASSWORD, parse_json_lines, run_cli
from tests.synthetic import (
    CATARACT_TIMELINE,
    CLIP,
    GALLBLADDER_DISSECTION,
    list_steps,
    make_canonical_timeline,
)

ARCHIVE = Path(__file__).with_name("golden") / "0.5.0.tar.xz"


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    directory = tmp_path_factory.mktemp("golden")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture(autouse=True)
def _golden_backbones(golden, monkeypatch):
    monkeypatch.setenv("PHASELIB_BACKBONES", str(golden / "backbones"))


@pytest.fixture(params=["library", "backup"])
def stored_view(request, golden, tmp_path, capsys):
    """The library as it was left, and as restored from its backup, for a stored account."""
    if request.param == "library":
        shutil.copytree(golden / "library", tmp_path / "library")
    else:
        assert run_cli(capsys, "restore", golden / "backup")[0] == 0
    sessions = Sessions(Library(resolve_library_directory()))
    return View(
        Library(resolve_library_directory()),
        sessions.find(sessions.sign_in("Admin A", PASSWORD, "127.0.0.1")).viewer,
    )


def get_case(view, title):
    return next(case for case in view.list_cases() if case.title == title)


def read_rows(database_path):
    with closing(sqlite3.connect(database_path)) as db:
        db.row_factory = sqlite3.Row
        tables = [row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE type='table'")]
        return {name: [dict(row) for row in db.execute(f"SELECT * FROM {name}")] for name in tables}


def list_key_paths(value, prefix=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}/{key}"
            yield from list_key_paths(item, f"{prefix}/{key}")
    elif isinstance(value, list):
        for item in value:
            yield from list_key_paths(item, prefix)


def run_stored_command(golden, capsys, name):
    """Return the output of a command in 0.5.0, and its output now."""
    stored = json.loads((golden / "outputs.json").read_text())[name]
    arguments = [argument.replace("ROOT", str(golden)) for argument in stored["arguments"]]
    if "--out" in arguments:
        arguments[-1] += "-retrained"
    status, output, errors = run_cli(capsys, *arguments)
    assert status == 0, errors
    parse = json.loads if name == "export" else parse_json_lines
    return parse(stored["output"]), parse(output)


def test_library_keeps_every_row_when_opened(golden, tmp_path):
    shutil.copytree(golden / "library", tmp_path / "library")
    stored_rows = read_rows(tmp_path / "library/library.sqlite")
    assert all(stored_rows.values())
    Library(resolve_library_directory())
    current_rows = read_rows(tmp_path / "library/library.sqlite")
    mask_ids = {row["id"]: row.pop("mask_id") for row in stored_rows["cases"]}
    assignments = [{"case_id": key, "mask_id": value} for key, value in mask_ids.items() if value]
    assert current_rows["case_masks"] == assignments
    for job in (job for job in stored_rows["jobs"] if job["kind"] == "playback"):
        job |= {"kind": "scan", "options": "{}"}
    for table, rows in stored_rows.items():
        assert [{key: row[key] for key in rows[0]} for row in current_rows[table]] == rows


def test_library_deletes_playback_copies_and_queues_scans_when_opened(golden, tmp_path):
    shutil.copytree(golden / "library", tmp_path / "library")
    (copy := tmp_path / "library/playback" / f"{'a' * 16}.mp4").parent.mkdir(exist_ok=True)
    copy.touch()
    enqueue_missing_scans(library := Library(resolve_library_directory()))
    cases = [case for case in View(library).list_cases() if case.parts and not case.missing_parts]
    assert not copy.exists()
    assert {(case.is_scanned, case.scan.state) for case in cases} == {(False, "queued")}


def test_library_returns_case_metadata_and_teaching_notes(stored_view):
    case = get_case(stored_view, "a")
    assert case.timeline == make_canonical_timeline()
    assert (case.notes, case.date.isoformat()) == ("Größe 手術", "2025-03-04")
    assert stored_view.roster.get_names()[case.surgeon_id] == "Trainee A"
    assert case.teaching.complications == ("Bleeding",)
    assert (case.redaction.boxes, case.redaction.blanks) == ((Box(0, 0, 0.5, 0.1),), (Span(5, 9),))
    assert [comment.at_s for comment in stored_view.comments.list_comments(case.id)] == [215]
    assert get_case(stored_view, "c").teaching.complications is None
    assert get_case(stored_view, "c").trim == Span(20, 560)


def test_library_returns_uploads_transcripts_and_galleries(stored_view):
    joined = next(case for case in stored_view.list_cases() if len(case.parts) == 2)
    assert all(part.verify_path().is_file() for part in joined.parts)
    assert len(stored_view.transcripts.get_state(get_case(stored_view, "w").id).utterances) == 12
    model = stored_view.registry.get_active("cholecystectomy")
    assert stored_view.models.read_validation(model).report.cases
    assert stored_view.galleries.list_samples(get_case(stored_view, "operation"), model)


def test_editor_decodes_stored_evidence_with_unconfirmed_marks(stored_view):
    case = get_case(stored_view, "operation")
    assert "video" in load_evidence(Library(resolve_library_directory()), case.id)
    session = stored_view.editor.open(case)
    edited = stored_view.editor.edit(
        case.id, session.version, session.work, Edit("is", 300, GALLBLADDER_DISSECTION)
    )
    starts_s = {segment.step: segment.start_s for segment in edited.work.timeline.segments}
    assert starts_s[CLIP] == 200
    assert compute_accuracy(edited.work.timeline, make_canonical_timeline()) > 0.9


@pytest.mark.slow
def test_speech_model_and_procedure_file_classify_utterances(stored_view):
    utterances = [Utterance(0, 1, "Time for the wombat.")]
    predictions = classify_utterances(
        utterances,
        stored_view.procedures.load("hernia"),
        resolve_library_directory(),
        ignore_progress,
    )
    assert predictions.classes[predictions.probabilities.argmax()] == "mesh"


@pytest.mark.parametrize("name", [*RECIPES, "standard-idle"])
def test_model_of_each_recipe_predicts_stored_probabilities(golden, name):
    expected = json.loads((golden / "predictions.json").read_text())[name]
    options = {"signals": "video", "dense": True, "anyway": True}
    analysis = phaselib.analyze(
        golden / expected["recording"], None, golden / "models" / name, **options
    )
    assert analysis.predictions.times_s.tolist() == expected["times_s"]
    # CPUs with bfloat16 differ from the others by a few hundredths.
    assert np.abs(analysis.predictions.probabilities - expected["probabilities"]).mean() < 0.01


def test_model_with_idle_states_in_prior_finds_steps_and_idle_time(golden):
    timeline = phaselib.analyze(golden / "eye.mp4", model=golden / "models/standard-idle").timeline
    assert list_steps(timeline) == list_steps(CATARACT_TIMELINE)


def test_models_import_accepts_stored_model_file(golden, view):
    model = view.models.import_model(golden / "model.phaselib", "model.phaselib")
    timeline = phaselib.analyze(golden / "operation.mp4", model=model.directory).timeline
    assert compute_accuracy(timeline, make_canonical_timeline()) > 0.9


@pytest.mark.parametrize("name", ["compare", "export", "accounts"])
def test_json_output_of_stored_data_keeps_its_values(golden, tmp_path, capsys, monkeypatch, name):
    # The stored session must not have expired.
    saved_at = (golden / "library/library.sqlite").stat().st_mtime
    monkeypatch.setattr("time.time", lambda: saved_at)
    shutil.copytree(golden / "library", tmp_path / "library")
    expected, actual = run_stored_command(golden, capsys, name)
    if name == "export":  # the trim of the case "c" shortens its first and its last step
        for index in (1, -1):
            expected[2]["segments"][index]["cut_off"] = True
    assert actual == expected


@pytest.mark.parametrize("name", ["analyze", "train", "evaluate", "import", "add"])
@pytest.mark.slow
def test_json_output_of_processing_command_keeps_its_keys(golden, library, capsys, name):
    shutil.copytree(golden / "models/standard", library.root / "models/cholecystectomy")
    expected, actual = run_stored_command(golden, capsys, name)
    assert {*list_key_paths(expected)} <= {*list_key_paths(actual)}


@pytest.mark.parametrize("name", ["log", "models", "doctor"])
def test_json_output_of_library_command_keeps_its_keys(golden, tmp_path, capsys, name):
    shutil.copytree(golden / "library", tmp_path / "library")
    expected, actual = run_stored_command(golden, capsys, name)
    assert {*list_key_paths(expected)} <= {*list_key_paths(actual)}
