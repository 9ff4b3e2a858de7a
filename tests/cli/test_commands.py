import json
import shutil
import subprocess
import sys

import pytest

from phaselib.library import View
from tests.support import run_cli
from tests.synthetic import STEPS


def test_analyze_with_json_prints_line_per_recording_and_stores_nothing(
    cholecystectomy_video, synthetic_model, tmp_path
):
    (tmp_path / "empty.mp4").touch()
    files = [cholecystectomy_video, tmp_path / "empty.mp4", cholecystectomy_video]
    command = [
        sys.executable,
        "-m",
        "phaselib",
        "analyze",
        *files,
        "--model",
        synthetic_model,
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    first, second = map(json.loads, done.stdout.splitlines())
    assert first == second
    assert (first["procedure"], first["duration_s"], first["warnings"]) == (
        "cholecystectomy",
        590,
        [],
    )
    assert [segment["step"] for segment in first["segments"]] == list(STEPS)
    assert first["segments"][-1]["end_s"] == 590
    assert 0.5 < first["segments"][0]["confidence"] <= 1
    assert (done.returncode, done.stderr) == (
        2,
        "empty.mp4 is empty. Copy it again from the recorder.\n",
    )
    assert not (tmp_path / "library").exists()


def test_analyze_without_json_prints_table(capsys, cholecystectomy_video, synthetic_model):
    status, out, _ = run_cli(capsys, "analyze", cholecystectomy_video, "--model", synthetic_model)
    assert status == 0
    assert out.startswith("operation.mp4: Laparoscopic cholecystectomy, 9:50 (draft, from video)")
    assert "Clipping and cutting" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("analyze nowhere.mp4", "nowhere.mp4 is missing"),
        ("analyze . ", "is a folder"),
        ("analyze a.mp4 --procedure hernia", 'no procedure "hernia"'),
        ("analyze a.mp4 --model .", "is not a model"),
        ("analyze", "required: FILE"),
        ("add nowhere", "nowhere does not exist"),
        ("add .", "holds no recordings"),
        ("serve --host 0.0.0.0", "has no accounts"),
        ("serve --port 99999", "is not a port"),
        ("analyze a.mp4 --model vgg16-lstm9", "train --recipe vgg16-lstm9"),
        ("train", "no confirmed case"),
        ("train . --out model", "holds no steps"),
        ("train . --recipe resnet", "invalid choice"),
        ("analyse case.mp4", "maybe you meant 'analyze'"),
        ("evaluate . --folds 0", "not a whole number above 0"),
        ("import nowhere.csv --procedure cataract", "does not exist"),
        ("import . --procedure cataract --label phako", "needs two parts"),
        ("import . --procedure cataract --label a=b", '"b" is not a cataract step'),
        ("import . --procedure cataract --fps 0", "not possible"),
        ("export", "no timeline to export"),
        ("models use best", "is not a model"),
        ("models import nowhere", "No such file"),
    ],
)
def test_command_with_invalid_input_prints_one_line_and_exits_2(
    capsys, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    status, _, error = run_cli(capsys, *arguments.split())
    assert status == 2
    assert cause in error
    assert error.count("\n") == 1


def test_add_continues_after_invalid_file_and_skips_duplicate(
    capsys, library_with_models, cholecystectomy_video, tmp_path
):
    archive = tmp_path / "archive"
    archive.mkdir()
    (archive / "a.mp4").write_text("not a video")
    shutil.copy(cholecystectomy_video, archive / "b.mp4")
    shutil.copy(cholecystectomy_video, archive / "c.mp4")
    status, out, error = run_cli(
        capsys, "--library", library_with_models.root, "add", archive, "--json"
    )
    lines = [json.loads(line) for line in out.splitlines()]
    assert [(line["file"], line["status"]) for line in lines] == [
        (str(archive / "a.mp4"), "failed"),
        (str(archive / "b.mp4"), "added"),
        (str(archive / "c.mp4"), "skipped"),
    ]
    assert status == 2
    assert error.startswith("a.mp4 is not a video recording")
    [case] = View(library_with_models).list_cases()
    assert case.procedure == "cholecystectomy"
    assert (case.status, case.parts[0].path) == ("draft", (archive / "b.mp4").resolve())


def test_evaluate_without_model_holds_out_each_case(
    capsys, synthetic_dataset, tiny_backbone, tmp_path
):
    options = ("--backbone", tiny_backbone, "--json", "--report", tmp_path / "report.html")
    status, out, error = run_cli(capsys, "evaluate", synthetic_dataset, *options)
    assert "This should take about" in error
    assert (tmp_path / "report.html").read_text("utf-8").count("Plotly.newPlot(  ") == 4
    report = json.loads(out)
    assert status == 0
    assert [row["case"] for row in report["cases"]] == ["case0", "case1", "case2"]
    assert report["mean"]["accuracy"] > 0.93
    assert report["mean"]["segments"] == 7
    assert report["worst"] == min(report["cases"], key=lambda row: row["accuracy"])["case"]


def test_evaluate_with_model_scores_only_held_out_cases(
    capsys, synthetic_dataset, synthetic_model, cholecystectomy_video, tmp_path
):
    status, _, error = run_cli(capsys, "evaluate", synthetic_dataset, "--model", synthetic_model)
    assert status == 2
    assert "was trained on every recording" in error
    data = shutil.copytree(synthetic_dataset, tmp_path / "data")
    shutil.copy(cholecystectomy_video, data)
    (data / "operation-phase.txt").write_text("0\tprep\n1500\tcalot\n3000\tcalot\n")
    status, out, _ = run_cli(capsys, "evaluate", data, "--model", synthetic_model)
    assert status == 0
    assert "Worst: operation" in out
    assert "case0" not in out


def test_command_with_closed_stdout_exits_141_without_traceback():
    command = [sys.executable, "-u", "-m", "phaselib", "models"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_train_rejects_output_directory_that_holds_model(
    capsys, synthetic_dataset, synthetic_model
):
    status, _, error = run_cli(
        capsys,
        "train",
        synthetic_dataset,
        "--procedure",
        "cholecystectomy",
        "--out",
        synthetic_model,
    )
    assert status == 2
    assert "already holds a model" in error


@pytest.mark.parametrize(
    ("modules", "heavy"),
    [
        ("phaselib.cli", "numpy"),
        (
            "phaselib.web.app, phaselib.web.views.model_validation, phaselib.decoding.decoder, ot",
            "torch",
        ),
        ("phaselib.jobs.worker, phaselib.cli.import_, phaselib.cli.train", "torch"),
        (
            "phaselib.jobs.worker, phaselib.jobs.training, phaselib.cli.add, phaselib.cli.report",
            "streamlit",
        ),
    ],
)
@pytest.mark.slow
def test_module_import_defers_heavy_dependency(modules, heavy):
    script = f"import sys, {modules}; print({heavy!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
