"""The exported graphs, against the torch models that they come from."""

import json
import shutil
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import phaselib
from phaselib.cli import main
from phaselib.system.paths import get_cache_directory, resolve_library_directory
from phaselib.vision.backbone import Backbone
from phaselib.vision.loading import load_predictor
from phaselib.vision.model import Model
from phaselib.vision.onnx.model import OnnxModel
from phaselib.vision.registry import ModelRegistry
from tests.synthetic import STEPS, list_steps
from tests.vision.test_model import FRAMES

BLACK_FRAME = (21, np.zeros_like(FRAMES[0][1]))


def read_model(directory):
    return ModelRegistry(resolve_library_directory()).read_model(directory)


@pytest.fixture
def float_model(synthetic_model, tmp_path):
    """A model as release 0.5.0 stored it, without the key `int8`."""
    path = shutil.copytree(synthetic_model, tmp_path / "float") / "manifest.json"
    stored = json.loads(path.read_text())
    assert stored.pop("int8") is True
    path.write_text(json.dumps(stored))
    return path.parent


@pytest.fixture
def private_graphs(synthetic_model, monkeypatch, tmp_path):
    """A copy of the cached graphs of `synthetic_model`."""
    load_predictor(read_model(synthetic_model))
    directory = shutil.copytree(get_cache_directory() / "graphs", tmp_path / "cache" / "graphs")
    monkeypatch.setenv("PHASELIB_CACHE", str(directory.parent))
    return directory


@pytest.mark.parametrize("model_fixture", ["synthetic_model", "float_model"])
def test_onnx_model_predicts_same_as_torch_model(request, monkeypatch, model_fixture):
    monkeypatch.setattr("phaselib.vision.backbone.select_precision", lambda _: torch.float32)
    saved = read_model(request.getfixturevalue(model_fixture))
    actual, expected = (
        model.predict([*FRAMES, BLACK_FRAME], 22) for model in (OnnxModel(saved), Model.load(saved))
    )
    for name in ("times_s", "scores", "probabilities", "distance", "is_negative"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), 1e-2, 1e-3)


def test_int8_features_are_close_to_float32_and_cached_apart(tiny_backbone):
    backbones = Backbone(tiny_backbone), Backbone(tiny_backbone, quantize=True)
    crops = [backbones[0].cut(pixels, (224, 128), "field") for _, pixels in FRAMES[:4]]
    exact, quantized = (np.concatenate([*b.iter_features(crops)], dtype=float) for b in backbones)
    assert 0 < np.linalg.norm(exact - quantized) / np.linalg.norm(exact) < 0.1
    assert backbones[0].features_key[:16] != backbones[1].features_key[:16]


def test_iter_features_of_frame_does_not_depend_on_its_batch(tiny_backbone):
    backbone = Backbone(tiny_backbone, quantize=True)
    crops = [backbone.cut(pixels, (224, 128), "field") for _, pixels in FRAMES[:4]]
    [together], [alone] = backbone.iter_features(crops), backbone.iter_features(crops[:1])
    assert (together[0] == alone[0]).all()


def test_analyze_on_cpu_does_not_import_torch(synthetic_model, cholecystectomy_video):
    load_predictor(read_model(synthetic_model))
    script = (
        "import sys, phaselib; sys.modules['torch'] = None;"
        "print(len(phaselib.analyze(sys.argv[1], model=sys.argv[2]).timeline.segments))"
    )
    command = [sys.executable, "-c", script, cholecystectomy_video, synthetic_model]
    assert int(subprocess.check_output(command)) == len(STEPS)


def test_analyze_command_loads_model_once_for_several_recordings(
    synthetic_model, cholecystectomy_video, monkeypatch
):
    monkeypatch.setattr("phaselib.vision.loading.OnnxModel", loader := Mock(wraps=OnnxModel))
    command = ["analyze", *[str(cholecystectomy_video)] * 2, "--model", str(synthetic_model)]
    for expected_count in (1, 2):
        assert main(command) == 0
        assert loader.call_count == expected_count


def test_analyze_replaces_damaged_graphs(synthetic_model, cholecystectomy_video, private_graphs):
    for path in private_graphs.glob("*.onnx"):
        path.write_bytes(path.read_bytes()[:1000])
    timeline = phaselib.analyze(cholecystectomy_video, model=synthetic_model).timeline
    assert list_steps(timeline) == list(STEPS)


def test_load_predictor_uses_torch_if_backbone_cannot_be_exported(
    float_model, monkeypatch, tmp_path
):
    def fail_export(*_, **__):
        raise torch.onnx.OnnxExporterError

    monkeypatch.setenv("PHASELIB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(torch.onnx, "export", fail_export)
    predictor = load_predictor(read_model(float_model))
    assert isinstance(predictor, Model)
    assert predictor.predict(FRAMES, 21).scores[:, 0].argmax(axis=1).tolist() == [*range(7)] * 3
