"""Damaged models and procedure files, training cases' identity, and failing GPUs."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import phaselib
from phaselib import PhaselibError
from phaselib.evaluation.report import CaseScore, Report, StepScore, ValidationResult
from phaselib.procedures import read_procedure
from phaselib.system.paths import get_bundled_path
from phaselib.training.cross_validation import list_held_out_cases
from phaselib.training.dataset import LabeledCase
from phaselib.vision import devices
from phaselib.vision.backbone import Backbone, _run_on_gpu
from phaselib.vision.manifest import Manifest
from tests.support import insert_case_row, run_cli
from tests.synthetic import STEPS, list_steps, make_canonical_timeline

VALID_STEPS = "".join(
    f'[[steps]]\nid = "{step}"\nname = "{step}"\ncolour = "#336699"\n' for step in "ab"
)


@pytest.fixture
def adopted_model(view, synthetic_model, tmp_path):
    """A model in use, whose exported file is `good.phaselib`."""
    model = view.models.install(
        lambda path: shutil.copytree(synthetic_model, path, dirs_exist_ok=True)
    )
    view.models.activate(model)
    view.models.export(model, tmp_path / "good.phaselib")
    return model


@pytest.mark.parametrize(
    ("fault", "cause"), [("weights", "model.safetensors is damaged"), ("manifest", "no manifest")]
)
def test_damaged_model_is_reported_and_repaired_by_import(
    adopted_model, cholecystectomy_video, tmp_path, capsys, fault, cause
):
    if fault == "weights":
        content = (path := adopted_model.directory / "model.safetensors").read_bytes()
        path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\xff"))
    else:
        (adopted_model.directory / "manifest.json").unlink()
    with pytest.raises(PhaselibError, match=cause):
        phaselib.analyze(cholecystectomy_video, "cholecystectomy")
    assert cause in run_cli(capsys, "doctor")[1]
    assert run_cli(capsys, "models", "import", tmp_path / "good.phaselib")[0] == 0
    assert (
        phaselib.analyze(cholecystectomy_video, "cholecystectomy").model
        == adopted_model.manifest.name
    )


def test_delete_removes_case_timeline_from_model_validation(view, synthetic_model):
    case_ids = [insert_case_row(view, name, make_canonical_timeline()) for name in "ab"]
    scores = [
        CaseScore(
            key,
            1,
            1,
            1,
            1,
            1,
            False,
            truth=make_canonical_timeline(),
            timeline=make_canonical_timeline(),
        )
        for key in case_ids
    ]
    report = Report(
        "cholecystectomy", scores, [], StepScore("", 0, *[None] * 8, [], []), [], [], []
    )
    model = view.models.install(
        lambda path: shutil.copytree(synthetic_model, path, dirs_exist_ok=True),
        ValidationResult(report, "", scores),
    )
    view.delete(case_ids[:1])
    check = view.models.read_validation(model)
    assert [bool(s.truth or s.timeline) for s in check.report.cases + check.incumbent_scores] == [
        0,
        1,
    ] * 2


def test_list_held_out_cases_accepts_new_case_named_like_training_case(cholecystectomy_video):
    manifest = Manifest.read(get_bundled_path("model_weights") / "cholecystectomy")
    cases = [
        LabeledCase(name, make_canonical_timeline(), (cholecystectomy_video,))
        for name in ("video01", "video67")
    ]
    cases.append(replace(cases[0], name="0123456789abcdef", title="video01"))
    assert list_held_out_cases(manifest, cases) == cases


def test_list_held_out_cases_rejects_renamed_and_reencoded_training_cases(
    synthetic_model, synthetic_dataset, cholecystectomy_video
):
    renamed = LabeledCase("other", make_canonical_timeline(), (synthetic_dataset / "case0.mp4",))
    reencoded = LabeledCase(
        "case0", make_canonical_timeline(50, 120, 60, 100, 50, 60, 50), (cholecystectomy_video,)
    )
    assert list_held_out_cases(Manifest.read(synthetic_model), [renamed, reencoded]) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"name = {'[' * 5000}", "nested too deeply"),
        (f"name = 3\n{VALID_STEPS}", "name must be text"),
        (f'name = "a"\nscan_every_s = "often"\n{VALID_STEPS}', "scan_every_s must be a number"),
        (f'name = "a"\n{VALID_STEPS}color = "red"', 'in step 2, the key "color" is unknown'),
        (f'name = "a"\n{VALID_STEPS}aliases = "prep"', "aliases must be a list"),
        ('name = "a"\nsteps = ["a", "b"]', "in step 1, it must be a table"),
        (VALID_STEPS, 'the key "name" is missing'),
    ],
    ids=range(7),
)
def test_read_procedure_names_invalid_key(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(PhaselibError, match=cause):
        read_procedure(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (None, "not readable JSON"),
        ({"name": 7}, "name must be text"),
        ({"size": "large"}, "size must be a list of 2"),
        ({"format": "two"}, "format must be a whole number"),
        ({"prior": []}, "in prior, it must be a table of keys and values, not"),
    ],
)
def test_manifest_read_names_invalid_key(synthetic_model, tmp_path, changes, cause):
    stored = json.loads((synthetic_model / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(
        json.dumps(stored | changes) if changes else "[" * 10**6
    )
    with pytest.raises(PhaselibError, match=cause):
        Manifest.read(tmp_path)


@pytest.fixture
def _fresh_device_state(monkeypatch):
    monkeypatch.setattr(devices, "_failures", [])
    monkeypatch.setattr(devices, "_used_accelerators", set())
    monkeypatch.setattr(devices, "_has_cuda", lambda: True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU must be one that fails")
@pytest.mark.usefixtures("_fresh_device_state")
@pytest.mark.parametrize(("device", "warning_count"), [("", 1), ("cpu", 0)])
def test_analyze_uses_cpu_when_gpu_is_unsupported(
    synthetic_model, cholecystectomy_video, monkeypatch, device, warning_count
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("PHASELIB_DEVICE", device)
    analysis = phaselib.analyze(cholecystectomy_video, model=synthetic_model)
    assert list_steps(analysis.timeline) == list(STEPS)
    assert sum("GPU could not be used" in text for text in analysis.warnings) == warning_count


@pytest.mark.usefixtures("_fresh_device_state")
def test_analyze_restarts_on_cpu_when_gpu_is_out_of_memory(
    synthetic_model, cholecystectomy_video, monkeypatch
):
    errors, forward = [torch.OutOfMemoryError("CUDA out of memory. Tried more.")], Backbone._forward

    def fail_once(self, batch):
        if errors:
            raise errors.pop()
        return forward(self, batch)

    devices._used_accelerators.add("cuda")
    # The CPU stands in for the GPU, until that fails.
    for name in ("backbone.should_use_onnx", "loading.should_analyze_with_onnx"):
        monkeypatch.setattr(f"phaselib.vision.{name}", lambda: not errors)
    monkeypatch.setattr("phaselib.vision.model._loaded_backbones", {})
    monkeypatch.setattr(Backbone, "_forward", fail_once)
    analysis = phaselib.analyze(cholecystectomy_video, model=synthetic_model)
    assert list_steps(analysis.timeline) == list(STEPS)
    assert "The GPU could not be used, so the CPU was. CUDA out of memory." in analysis.warnings


@pytest.mark.parametrize(
    ("device", "core_count", "expected"),
    [("auto", 8, True), ("auto", 4, False), ("cuda", 8, False)],
)
def test_analysis_skips_gpu_by_default_if_cpu_has_many_cores(
    monkeypatch, device, core_count, expected
):
    monkeypatch.setenv("PHASELIB_DEVICE", device)
    monkeypatch.setattr("os.process_cpu_count", lambda: core_count)
    monkeypatch.setattr(devices, "_has_cuda", lambda: True)
    monkeypatch.setattr(devices, "select_device", lambda: torch.device("cuda"))
    assert devices.should_analyze_with_onnx() == expected


def test_gpu_batches_have_one_size_and_return_only_real_frames():
    batch_sizes = []

    def forward(batch):
        batch_sizes.append(len(batch))
        return batch

    frames = np.random.default_rng(0).integers(256, size=(37, 2, 2, 3), dtype=np.uint8)
    actual = np.concatenate([*_run_on_gpu(forward, [frames[:32], frames[32:]])])
    assert batch_sizes == [32, 32]
    assert np.array_equal(actual, frames)


def test_analyze_rejects_unknown_device(synthetic_model, cholecystectomy_video, monkeypatch):
    monkeypatch.setenv("PHASELIB_DEVICE", "gpu")
    with pytest.raises(PhaselibError, match='must be auto, cpu, mps, cuda or cuda:N, not "gpu"'):
        phaselib.analyze(cholecystectomy_video, model=synthetic_model)
