"""Write `0.5.0.tar.xz`, the files that release 0.5.0 stores, from synthetic data.

Run this in a checkout of that release (9adafa2), whose internal API it calls:

    PYTHONPATH=. python generate.py OUTPUT_FILE

The archive is a record of that release and is never regenerated.
"""

import contextlib
import datetime
import hashlib
import io
import json
import os
import shutil
import sqlite3
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

ROOT = Path("/tmp/golden")
# Large tensors repeat their first values with this prime period, so that the archive is small.
TILE_PERIOD = 1021
MIN_TILED_SIZE = 30_000


def tile_large_tensors(tensors):
    for tensor in tensors.values():
        if tensor.numel() >= MIN_TILED_SIZE:
            pattern = tensor.flatten()[:TILE_PERIOD].clone()
            values = pattern.repeat(tensor.numel() // TILE_PERIOD + 1)[: tensor.numel()]
            tensor.copy_(values.view_as(tensor))


def run_command(outputs, name, *arguments):
    from phaselib.cli import main

    arguments = [str(argument) for argument in arguments]
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as output:
        assert main(arguments) == 0, arguments
    outputs[name] = {"arguments": arguments, "output": output.buffer.getvalue().decode()}


def write_recordings():
    from tests.drawing import BED, CALOT, EYE, PREP, film, film_eye, sketch, textbook, write_table

    lesson = sketch((PREP, 32), (CALOT, 32), (BED, 32))
    for directory, timeline in (("full", textbook()), ("short", lesson), ("eyes", EYE)):
        (ROOT / directory).mkdir()
        for seed, name in enumerate("abc", 1):
            path = ROOT / directory / f"{name}.mp4"
            if timeline is EYE:
                film_eye(path, seed)
            else:
                film(path, timeline, seed + len(timeline.segments), fps=0.25, crf="30")
        write_table(ROOT / directory / "timelines.csv", dict.fromkeys("abc", timeline))
    film(ROOT / "operation.mp4", textbook(), 20, fps=0.25, crf="30")
    film_eye(ROOT / "eye.mp4", 21)


def write_models(outputs):
    import torch
    from phaselib.training.folder import read_dataset
    from phaselib.training.trainers import trainer_for
    from safetensors.torch import load_file, save_file
    from tests.drawing import CHOLECYSTECTOMY

    from phaselib import analyze
    from phaselib.training import papers, sequences
    from phaselib.training.trainer import Settings
    from phaselib.vision.model import stored_weights
    from phaselib.vision.recipes import RECIPES, STANDARD
    from tests.support import supply_backbone

    standard = ("--backbone", supply_backbone("test_convnext"), "--json", "--out")
    run_command(outputs, "train", "train", ROOT / "full", *standard, ROOT / "models/standard")
    run_command({}, "", "train", ROOT / "eyes", *standard, ROOT / "models/standard-idle")
    vgg_path = ROOT / "backbones" / supply_backbone("vgg11") / "model.safetensors"
    weights = {name: tensor.clone() for name, tensor in load_file(vgg_path).items()}
    tile_large_tensors(weights)
    save_file(weights, vgg_path)
    papers.PaperTrainer.size, papers._SAMPLE, sequences.MOST_EPOCHS = (64, 64), 32, 1
    dataset = read_dataset(ROOT / "short", replace(CHOLECYSTECTOMY, picture_size=(64, 64)))
    for recipe in (recipe for recipe in RECIPES.values() if recipe != STANDARD):
        settings = Settings(recipe, "vgg11", epochs=1 if recipe.fine_tuned else None)
        model = trainer_for(dataset, settings).fit()
        with torch.no_grad():
            tile_large_tensors(model.head.state_dict())
        digest = hashlib.sha256(stored_weights(model.head)).hexdigest()[:8]
        manifest = replace(model.manifest, name=model.manifest.name[:-8] + digest)
        replace(model, manifest=manifest).save(ROOT / "models" / recipe.id)
    predictions = {}
    for directory in (ROOT / "models").iterdir():
        path = ROOT / ("eye.mp4" if directory.name == "standard-idle" else "short/a.mp4")
        looks = analyze(path, model=directory, signals="video", dense=True, anyway=True).looks
        predictions[directory.name] = {
            "recording": path.relative_to(ROOT).as_posix(),
            "times_s": looks.times_s.tolist(),
            "probabilities": looks.chances.tolist(),
        }
    (ROOT / "predictions.json").write_text(json.dumps(predictions))


def write_library(outputs):
    from phaselib.editing import Edit
    from phaselib.library.sessions import Sessions
    from phaselib.media.veil import Box
    from tests.drawing import CLIP, PREP, film, sketch

    from phaselib.library import Details, Library, View
    from phaselib.procedures import load_procedure
    from phaselib.timeline import Span
    from tests.support import PASSWORD, add_procedure, dub, enter, run_jobs, tone

    view = View(library := Library())
    shutil.copytree(ROOT / "models/standard", library.root / "models/cholecystectomy")
    procedure = ("--procedure", "cholecystectomy")
    run_command(outputs, "import", "import", ROOT / "full", *procedure, "--json")
    run_command(outputs, "add", "add", ROOT / "operation.mp4", *procedure, "--json")
    run_command({}, "", "train", *procedure, "--backbone", "test_convnext")
    view.models.adopt(view.catalogue.installed("cholecystectomy")[0])
    for case in view.cases():
        view.prepare_playback(case)
    run_jobs(library, "playback")
    cases = {case.title: case for case in view.cases()}
    trainee_id = view.roster.save(None, "Trainee A", "Trainee", 2, datetime.date(2024, 8, 1))
    staff_id = view.roster.save(None, "Staff A", "Staff", None)
    mask_id = view.masks.save(None, "Theatre 1", [Box(0, 0, 0.5, 0.1)], True)
    view.edit(
        [cases["a"].id],
        surgeon_id=trainee_id,
        date=datetime.date(2025, 3, 4),
        notes="Größe 手術",
        complex=True,
        complications=["Bleeding"],
        mask_id=mask_id,
        blanked=[Span(5, 9)],
    )
    view.edit([cases["b"].id], surgeon_id=staff_id, excluded="Converted")
    view.parts.trim(cases["c"], Span(20, 560))
    view.teaching.set_performers(cases["a"], {CLIP: staff_id, PREP: None})
    view.teaching.comment(cases["a"], 215, "Good view before clipping.")
    view.playlists.add("Meeting", [(cases["a"], Span(210, 240), "Clipping")])
    view.reference_sets.add("Chosen", [cases["b"].id, cases["c"].id])
    draft = cases["operation"]
    session = view.editor.open(draft)
    view.editor.edit(draft.id, session.revision, session.work, Edit("starts", 200, CLIP))
    view.galleries.job_for(draft, view.catalogue.current("cholecystectomy"))
    upload_ids = []
    for seed in (30, 31):
        path = film(ROOT / f"part{seed}.mp4", sketch((CLIP, 10)), seed, crf="30")
        upload_ids.append(view.uploads.take(path, path.name, Details("cholecystectomy")).case_id)
    run_jobs(library, "analysis", "gallery")
    joined_id = view.parts.join(upload_ids)
    run_jobs(library, "analysis", "playback")
    view.transcripts.attach(joined_id, dub(None, ROOT / "tone.flac", {0: tone(1)}), "tone.flac")

    hernia = load_procedure(add_procedure(library.root))
    texts = "Bring the orange gizmo.", "Time for the wombat.", "Fetch me the sock."
    truth = sketch(*((step, 100) for step in hernia.step_ids), procedure=hernia)
    for name in "wxyz":
        case_id = enter(view, name, truth)
        rows = [
            (case_id, start_s, start_s + 2, texts[start_s // 100] if start_s % 50 else "Nice hat.")
            for start_s in range(0, 300, 25)
        ]
        with library.writing() as db:
            db.execute("INSERT INTO speech (case_id, transcribed) VALUES (?, 1)", (case_id,))
            db.executemany("INSERT INTO utterances VALUES (NULL, ?, ?, ?, ?, NULL)", rows)
    view.speech_models.train(hernia.id)
    run_jobs(library, "training")
    view.speech_models.adopt(hernia.id)

    deleted_id = view.intake.add_in_place(ROOT / "eye.mp4", Details("cataract")).case_id
    view.uploads.append(view.uploads.begin("unfinished.mp4", 100, "key"), 0, b"x" * 10)
    view.accounts.add("Admin A", "administrator", PASSWORD)
    view.sharing.share(cases["b"], [view.accounts.add("Trainee A", "trainee", PASSWORD)])
    view.accounts.save_settings(8, ["videos.example.org"])
    Sessions(library).sign_in("Admin A", PASSWORD, "127.0.0.1")
    with contextlib.suppress(Exception):
        Sessions(library).sign_in("Trainee A", "not the password", "127.0.0.1")
    model = ("--model", ROOT / "models/standard")
    run_command(outputs, "analyze", "analyze", ROOT / "operation.mp4", *model, "--json")
    run_command(outputs, "evaluate", "evaluate", ROOT / "short", "--backbone", "test_convnext",
                "--folds", "1", "--test", "a", "--json")  # fmt: skip
    run_command(outputs, "compare", "compare", "a", "--against", "cholec80", "--json")
    run_command(outputs, "export", "export", *procedure, "--format", "json")
    run_command(outputs, "accounts", "accounts", "--json")
    run_command(outputs, "log", "accounts", "log", "--json")
    run_command(outputs, "models", "models", "--json")
    run_command(outputs, "doctor", "doctor", "--json")
    run_command({}, "", "models", "export", "library/cholecystectomy", ROOT / "model.phaselib")
    with library.writing() as db:  # a deletion whose process was killed before it removed files
        db.execute("DELETE FROM cases WHERE id = ?", (deleted_id,))
    run_command({}, "", "backup", ROOT / "backup")
    with contextlib.closing(sqlite3.connect(library.root / "library.sqlite")) as db:
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            assert db.execute(f"SELECT 1 FROM {table}").fetchone(), f"{table} is empty"


def main(output_path):
    shutil.rmtree(ROOT, ignore_errors=True)
    for name in ("library", "backbones", "cache"):
        (ROOT / name).mkdir(parents=True)
        os.environ[f"PHASELIB_{name.upper()}"] = str(ROOT / name)
    outputs = {}
    write_recordings()
    write_models(outputs)
    write_library(outputs)
    text = json.dumps(outputs, indent=1).replace(str(ROOT), "ROOT")
    text = text.replace(str(Path.cwd()), "CHECKOUT").replace(str(Path.home()), "HOME")
    (ROOT / "outputs.json").write_text(text)
    for cache in ("cache", "library/features"):
        shutil.rmtree(ROOT / cache)
    with tarfile.open(output_path, "w:xz") as archive:
        archive.add(ROOT, ".")


if __name__ == "__main__":
    main(sys.argv[1])
