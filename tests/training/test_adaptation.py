"""Training with adapters in the backbone, and building on the result."""

import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

import phaselib
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.training.dataset_reader import read_dataset
from phaselib.training.factory import create_trainer
from phaselib.training.trainer import Settings
from phaselib.vision.adapters import Adapters, merge_adapters
from phaselib.vision.backbone import Backbone
from tests.support import load_model, run_cli
from tests.synthetic import (
    CALOT,
    CHOLECYSTECTOMY,
    GALLBLADDER_DISSECTION,
    PREP,
    make_timeline,
    write_synthetic_video,
    write_table,
)

TRUTH = make_timeline((PREP, 64), (CALOT, 64), (GALLBLADDER_DISSECTION, 64))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cases")
    for seed, name in enumerate("abc", 1):
        write_synthetic_video(directory / f"{name}.mp4", TRUTH, seed, fps=0.25)
    write_table(directory / "timelines.csv", dict.fromkeys("abc", TRUTH))
    return read_dataset(directory, replace(CHOLECYSTECTOMY, input_size=(64, 64)))


@pytest.fixture(scope="module")
def adapted_model(dataset, tiny_backbone, tmp_path_factory):
    directory = tmp_path_factory.mktemp("adapted")
    settings = Settings(backbone=tiny_backbone, adapt=True, epochs=25)
    create_trainer(dataset.exclude_cases(["c"]), settings).fit().save(directory)
    return directory


def test_merge_adapters_gives_outputs_of_attached_adapters():
    torch.manual_seed(0)
    network, inputs = torch.nn.Sequential(torch.nn.Linear(8, 4)), torch.randn(5, 8)
    adapters, original = Adapters(network), network(inputs)
    torch.nn.init.normal_(adapters.ups[0])
    with adapters.attach():
        expected = network(inputs)
    assert torch.equal(network(inputs), original)
    merge_adapters(network, adapters.export_weights())
    torch.testing.assert_close(network(inputs), expected, atol=0.02, rtol=0)


def test_adapted_model_finds_steps_of_held_out_case(dataset, adapted_model):
    analysis = phaselib.analyze(dataset.cases[2].files[0], model=adapted_model)
    assert compute_accuracy(analysis.timeline, TRUTH) > 0.9


def test_adapted_model_does_not_share_features_with_plain_backbone(adapted_model, tiny_backbone):
    adapted, plain = load_model(adapted_model).backbone, Backbone(tiny_backbone)
    frames = 255 * torch.rand(1, 3, 64, 64)
    assert adapted.features_key != plain.features_key
    assert not torch.allclose(adapted.compute_features(frames), plain.compute_features(frames))


def test_fit_keeps_adapters_of_base_model(dataset, adapted_model, tmp_path):
    create_trainer(dataset, Settings(start_from=adapted_model)).fit().save(tmp_path)
    expected = json.loads((adapted_model / "manifest.json").read_text())["adapters_sha256"]
    assert load_model(tmp_path).backbone.adapters_sha256 == expected


def test_load_rejects_weights_that_lack_adapters(adapted_model, tmp_path):
    weights = load_file(adapted_model / "model.safetensors")
    weights.pop(next(key for key in weights if key.startswith("adapters.")))
    save_file(weights, adapted_model.copy(tmp_path / "model") / "model.safetensors")
    with pytest.raises(phaselib.PhaselibError, match="damaged or from another model"):
        load_model(tmp_path / "model")


def test_train_rejects_adapt_with_nonstandard_recipe(synthetic_dataset, capsys):
    _, _, errors = run_cli(capsys, "train", synthetic_dataset, "--adapt", "--recipe", "vgg16")
    assert "--adapt needs the standard recipe" in errors
